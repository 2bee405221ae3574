//! Tests `redroc::fft`, the safe API over AMD's rocFFT, against rustfft and the definition of the DFT. Run it with
//! `cargo redroc --gpus 2 test --features fft`.
//!
//! [`host`] has the reference, and runs a transform against it. Each new length, precision or kind compiles kernels, so
//! the tests share a few small ones.
//!
//! `sweep` tries awkward data, such as extreme scales and NaNs.

#[path = "../common/mod.rs"]
mod common;
mod host;
mod properties;
mod refusals;
mod several_gpus;
mod streams;
mod sweep;
mod values;

use common::handles::stream;
