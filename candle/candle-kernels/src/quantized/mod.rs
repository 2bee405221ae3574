//! Submits candle's products of float activations and quantized weights.
//!
//! candle asks for these by a kernel's name (`adapters::quantized`) or through a C function
//! ([`ffi`](crate::ffi)), and both routes end here. [`deferred`] carries the activations to a
//! product from candle's preceding call.
//!
//! Sizes have BLAS's names: the activations are `m`×`k`, the weights `n`×`k`, and the output `m`×`n`.

pub(crate) mod deferred;

use redroc::hip::DeviceAddress;
use redroc_fusion::{Kind, Operand, Operation};
use redroc_ops::{BlockFormat, DType, Layout, Tensor, TensorMut};

use crate::{Result, Stream};

/// The bytes of quantized weights of this shape. Rows are not padded, so a block may span two.
pub(crate) fn block_bytes(format: BlockFormat, shape: &[usize]) -> Result<usize> {
    Ok(Layout::contiguous(shape)?.len().div_ceil(format.weights()).saturating_mul(format.bytes()))
}

/// Submits `out = x·weightsᵀ`.
///
/// # Safety
///
/// As for [`Queue::submit`](redroc_fusion::Queue::submit).
#[inline]
pub(crate) unsafe fn submit_product(
    stream: &Stream,
    x: RawMatrix,
    weights: DeviceAddress,
    format: BlockFormat,
    out: RawMatrix,
) -> Result<()> {
    let layout = Layout::contiguous(&[block_bytes(format, &[out.shape[1], x.shape[1]])?])?;
    let inputs = [x.operand()?, Operand { address: weights, dtype: DType::U8, layout }];
    // SAFETY: the caller's promise.
    Ok(unsafe { stream.queue().submit(Operation::new(Kind::QuantizedProduct(format), inputs, out.operand()?)) }?)
}

/// A dense, row-major matrix of floats in GPU memory: a product's activations, or its output.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RawMatrix {
    pub address: DeviceAddress,
    pub dtype: DType,
    /// The numbers of rows and of columns.
    pub shape: [usize; 2],
}

impl RawMatrix {
    pub fn bytes(self) -> usize {
        self.shape[0].saturating_mul(self.shape[1]).saturating_mul(self.dtype.size())
    }

    fn operand(self) -> Result<Operand> {
        Ok(Operand { address: self.address, dtype: self.dtype, layout: Layout::contiguous(&self.shape)? })
    }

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
