//! hipBLASLt, through the real library, against plain loops on the host.

mod case;
mod failures;
mod handles;
mod products;
mod shapes;

use std::sync::Arc;

use redroc::blaslt::HipBlasLt;
use redroc::hip::{HipContext, HipStream};

fn stream() -> Arc<HipStream> {
    HipContext::new(0).unwrap().new_stream().unwrap()
}

fn handle() -> HipBlasLt {
    HipBlasLt::new(&stream()).unwrap()
}
