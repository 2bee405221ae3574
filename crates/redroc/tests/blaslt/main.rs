//! Tests redroc's safe API for hipBLASLt, AMD's library of fused matrix products, through the real library and against
//! plain loops on the host.
//!
//! Most tests describe a product as a [`case::Case`], which runs it on the GPU and on the host. [`sweep`] tries awkward
//! data, such as extreme scales and NaNs.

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

/// A new handle, on a new stream of the first GPU.
fn handle() -> HipBlasLt {
    HipBlasLt::new(stream()).unwrap()
}
