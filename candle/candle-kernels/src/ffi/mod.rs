//! The quantized and mixture-of-experts products that upstream links as C functions.
//!
//! They return nothing, so an error stays with the stream, whose next launch, copy or wait reports it.
//!
//! The functions that quantize activations launch nothing, and leave their buffer as it is. They
//! note where the activations are, for the product that their thread calls next.
//!
//! # Safety
//!
//! `stream` must come from [`Stream::as_raw`](crate::Stream::as_raw). Each pointer must have, on that
//! stream's GPU, what the sizes beside it say, and all other work on that memory must be on that
//! stream. Activations must stay as they are from when they are quantized until their product is called.

#![allow(missing_docs, non_snake_case, clippy::missing_safety_doc, reason = "these are upstream's signatures")]

mod experts;
mod linear;

use std::ffi::c_void;

pub use experts::*;
pub use linear::*;
use redroc::hip::DeviceAddress;

use crate::Result;

type In = *const c_void;
type Out = *mut c_void;

fn address<T>(pointer: *const T) -> DeviceAddress {
    DeviceAddress(pointer.addr())
}

fn sizes<T: Copy + Into<i64>, const N: usize>(sizes: [T; N]) -> Result<[usize; N]> {
    let sizes = sizes.map(T::into);
    ensure!(sizes.iter().all(|&size| size >= 0), "one of the sizes {sizes:?} is negative");
    Ok(sizes.map(|size| size as usize))
}
