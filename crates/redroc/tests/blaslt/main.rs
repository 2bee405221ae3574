//! hipBLASLt, through the real library, against plain loops on the host.

mod case;
#[path = "../common/mod.rs"]
mod common;
mod failures;
mod handles;
mod products;
mod shapes;
mod sweep;

use common::handles::stream;
use redroc::blaslt::HipBlasLt;

fn handle() -> HipBlasLt {
    HipBlasLt::new(stream()).unwrap()
}
