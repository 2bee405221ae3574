//! rocFFT's transforms, against rustfft. Run it with `cargo redroc --gpus 2 test --features fft`.
//!
//! Each new length, precision or kind compiles kernels, so the tests share a few small ones.

mod host;
mod properties;
mod refusals;
mod several_gpus;
mod streams;
mod values;

use std::sync::Arc;

use redroc::hip::{HipContext, HipStream};

fn stream() -> Arc<HipStream> {
    HipContext::new(0).unwrap().new_stream().unwrap()
}
