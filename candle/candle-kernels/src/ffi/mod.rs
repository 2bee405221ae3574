//! Replaces the quantized and mixture-of-experts products that *upstream*, the published candle-kernels, links as C
//! functions.
//!
//! The functions return nothing, so an error stays with the stream, whose next launch, copy or wait reports it.
//!
//! In all of them, `x` is the activations, of `m` rows and `k` columns, and `w` is the weights, of `n`
//! rows and `k` columns. `out` receives `x·wᵀ`.
//!
//! The functions that quantize activations launch nothing, and leave their scratch `buffer` unwritten.
//! They record where the activations are, and the product that their thread calls next reads them there.
//!
//! # Safety
//!
//! `stream` must come from [`Stream::as_raw`](crate::Stream::as_raw). Each pointer must be to memory on
//! that stream's GPU that is as large as the sizes say, and all other work on that memory must be on that
//! stream. Activations must not change between the call that quantizes them and the call of their product.

#![allow(missing_docs, non_snake_case, clippy::missing_safety_doc, reason = "these are upstream's signatures")]

mod experts;
mod linear;

use std::ffi::c_void;

pub use experts::*;
pub use linear::*;
use redroc::hip::DeviceAddress;

use crate::{Result, ensure};

/// A pointer to GPU memory that is read.
type In = *const c_void;
/// A pointer to GPU memory that is written, or a stream's handle.
type Out = *mut c_void;

fn address<T>(pointer: *const T) -> DeviceAddress {
    DeviceAddress(pointer.addr())
}

/// Converts C's signed sizes, and refuses negative ones.
fn unsigned_sizes<T: Copy + Into<i64>, const N: usize>(sizes: [T; N]) -> Result<[usize; N]> {
    let sizes = sizes.map(T::into);
    ensure!(sizes.iter().all(|&size| size >= 0), "one of the sizes {sizes:?} is negative");
    Ok(sizes.map(|size| size as usize))
}
