//! Computes candle's products of float activations and quantized weights.
//!
//! candle asks for these by a kernel's name (`adapters::quantized`) or through a C function
//! ([`ffi`](crate::ffi)), and both routes end here. [`linear`] computes a product, and [`deferred`]
//! carries the activations to it from candle's preceding call.
//!
//! Sizes have BLAS's names: the activations are `m`×`k`, the weights `n`×`k`, and the output `m`×`n`.

pub(crate) mod deferred;
mod linear;

pub(crate) use linear::Linear;
use redroc::hip::DeviceAddress;
use redroc_ops::{DType, Layout, Tensor, TensorMut};

use crate::Result;

/// A dense, row-major matrix of floats in GPU memory: a product's activations, or its output.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RawMatrix {
    pub address: DeviceAddress,
    pub dtype: DType,
    /// The numbers of rows and of columns.
    pub shape: [usize; 2],
}

impl RawMatrix {
    /// # Safety
    ///
    /// As for [`Tensor::from_raw`].
    pub unsafe fn tensor<'a>(self) -> Result<Tensor<'a>> {
        // SAFETY: the caller's promise.
        Ok(unsafe { Tensor::from_raw(self.address, self.dtype, Layout::contiguous(&self.shape)?) }?)
    }

    /// # Safety
    ///
    /// As for [`TensorMut::from_raw`].
    pub unsafe fn tensor_mut<'a>(self) -> Result<TensorMut<'a>> {
        // SAFETY: the caller's promise.
        Ok(unsafe { TensorMut::from_raw(self.address, self.dtype, Layout::contiguous(&self.shape)?) }?)
    }
}
