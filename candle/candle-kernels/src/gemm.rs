//! Submits candle's matrix products. The `cudarc` stand-in makes a [`Product`] from each cuBLAS call.

use redroc::hip::DeviceAddress;
use redroc::matrix::{Layout, Order};
use redroc_fusion::{Kind, Operation};

use crate::launch::strided_layout;
use crate::{DType, Result, Stream};

/// A batch of matrices in GPU memory.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    /// The address of the first element.
    pub address: DeviceAddress,
    /// The shape, order, leading dimension and batch stride.
    pub layout: Layout,
}

impl Operand {
    /// The transposes of the matrices, as a tensor with the shape `[batch, cols, rows]`.
    #[inline(always)]
    fn transposed(&self, dtype: DType) -> Result<redroc_fusion::Operand> {
        let Layout { rows, cols, order, ld, batch, stride, .. } = self.layout;
        // `ld`, the leading dimension, goes from one column to the next in column-major order, and otherwise from one
        // row to the next. `stride` goes from one matrix of the batch to the next.
        let strides = if order == Order::ColMajor { [stride, ld, 1] } else { [stride, 1, ld] };
        Ok(redroc_fusion::Operand {
            address: self.address,
            dtype,
            layout: strided_layout(&[batch, cols, rows], &strides)?,
        })
    }
}

/// C ← αAB + βC for each matrix of a batch. `f16` and `bf16` products are summed in `f32`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "these are BLAS's names")]
pub struct Product {
    pub dtype: DType,
    pub alpha: f64,
    pub a: Operand,
    pub b: Operand,
    pub beta: f64,
    pub c: Operand,
}

impl Product {
    /// Submits the product.
    ///
    /// # Errors
    ///
    /// If `dtype` is not `f16`, `bf16`, `f32` or `f64`, if the elements of `c` overlap each other, if the shapes do not
    /// agree, or if a matrix is not within its buffer. What fails later is reported when `c` is read.
    ///
    /// # Safety
    ///
    /// As for [`Queue::submit`](redroc_fusion::Queue::submit).
    #[inline]
    pub unsafe fn run(&self, stream: &Stream) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.__run_rounding(stream, false) }
    }

    /// Like [`run`](Self::run). If it `may_round`, factors of `f32` may be multiplied in less precision.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run).
    #[doc(hidden)]
    #[inline]
    pub unsafe fn __run_rounding(&self, stream: &Stream, may_round: bool) -> Result<()> {
        let &Self { dtype, alpha, a, b, beta, c } = self;
        // candle's tensors are row-major, so it asks for Cᵀ = BᵀAᵀ. This turns that back.
        let inputs = [b.transposed(dtype)?, a.transposed(dtype)?];
        let operation = Operation::new(Kind::Product { alpha, beta, may_round }, inputs, c.transposed(dtype)?);
        // SAFETY: the caller's promise.
        Ok(unsafe { stream.queue().submit(operation) }?)
    }
}
