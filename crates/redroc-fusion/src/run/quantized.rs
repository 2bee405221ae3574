//! Runs a product of activations and one matrix of quantized weights by itself, in one of three ways.
//!
//! | Product | Method |
//! | --- | --- |
//! | A few rows, as in decoding | The matrix-vector kernel of `redroc-ops` reads the quantized blocks directly. |
//! | Many rows, as in prefill | The weights are dequantized to `bf16`, and rocBLAS multiplies. |
//! | Unrounded activations | The weights are dequantized to `f32`, for the float matrix-vector kernel. |
//!
//! The last two dequantize one *strip* of consecutive rows of the weights at a time, which bounds their workspace. Each
//! strip yields a range of the output's columns.
//!
//! The activations `x` are `m`×`k`, the weights `n`×`k`, and the output `m`×`n`. The weights' rows are not padded, so a
//! block may hold the end of one row and the start of the next.

use std::ops::Range;
use std::sync::Arc;

use half::bf16;
use redroc::Result;
use redroc::blas::GemmEx;
use redroc::hip::{DeviceAddress, HipSlice, HipStream};
use redroc::matrix::{self, Matrix, MatrixMut};
use redroc_ops::{__invalid as invalid, BlockFormat, DType, Element, Layout, Quantized, Tensor, TensorMut};

use super::Runner;
use crate::operation::FEW_ROWS;
use crate::{Operand, ensure};

/// The approximate size of a dequantized strip.
/// Any size is correct: a larger strip takes more memory, and a smaller one more launches.
const STRIP_BYTES: usize = 32 << 20;
/// A strip's number of rows is a multiple of this. Every format's block size divides it, so each strip
/// starts at the start of a block, whatever the length of a row.
const STRIP_ROW_MULTIPLE: usize = 256;

/// The weights of a product whose operands have been checked.
struct Weights {
    address: DeviceAddress,
    format: BlockFormat,
    n: usize,
    k: usize,
}

impl Weights {
    /// Checks that the shapes agree, that `w` has all the blocks, and that the output is one run of memory.
    fn check(x: &Tensor, w: &Operand, format: BlockFormat, out: &Operand) -> Result<Self> {
        let (&[m, k], &[out_rows, n]) = (x.shape(), out.layout.shape()) else {
            return Err(invalid("a quantized product takes matrices"));
        };
        let bytes = Layout::contiguous(&[n, k])?.len().div_ceil(format.weights()).saturating_mul(format.bytes());
        let are_runs = [w, out].iter().all(|operand| operand.layout.is_contiguous() && operand.layout.offset() == 0);
        ensure!(
            out_rows == m && are_runs && w.span() >= bytes,
            "{m}×{k} activations and {} bytes of {format} weights have no dense product of {out_rows}×{n}",
            w.span()
        );
        Ok(Self { address: w.address, format, n, k })
    }

    /// Dequantizes each strip to `T`, and calls `visit` with the strip and its range of rows. Every strip uses the same
    /// buffer.
    ///
    /// # Safety
    ///
    /// The weights must be live memory of the stream's GPU, which no other stream writes.
    unsafe fn for_each_strip<T: Element>(
        &self,
        stream: &Arc<HipStream>,
        mut visit: impl FnMut(&HipSlice<T>, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let &Self { format, n, k, .. } = self;
        // Take the fewest strips of `STRIP_BYTES` that hold the weights, and share the rows evenly among them.
        let strip_count = (n * k).div_ceil(STRIP_BYTES / size_of::<T>());
        let strip_rows = n.div_ceil(strip_count.max(1)).max(1).next_multiple_of(STRIP_ROW_MULTIPLE);
        // SAFETY: `visit` reads only the rows that were just dequantized.
        let mut strip = unsafe { stream.alloc::<T>(strip_rows.min(n) * k) }?;

        for first_row in (0..n).step_by(strip_rows) {
            let rows = first_row..n.min(first_row + strip_rows);
            let len = rows.len() * k;
            let first_block = first_row * k / format.weights();
            let address = DeviceAddress(self.address.0 + first_block * format.bytes());
            // SAFETY: the caller's promise, and these rows are among the weights' `n`.
            let blocks = unsafe { Quantized::from_raw(address, format, &[len]) }?;

            let mut dequantized = TensorMut::new(&mut strip, Layout::contiguous(&[len])?)?;
            redroc_ops::dequantize(stream, &blocks, &mut dequantized)?;
            visit(&strip, rows)?;
        }
        Ok(())
    }
}

impl Runner {
    /// Enqueues the product, by the method that suits its shape.
    ///
    /// # Safety
    ///
    /// As for [`run_now`](Self::run_now).
    pub(super) unsafe fn multiply_quantized(
        &mut self,
        x: &Tensor,
        w: &Operand,
        format: BlockFormat,
        out: &Operand,
    ) -> Result<()> {
        let weights = Weights::check(x, w, format, out)?;
        let Weights { n, k, .. } = weights;
        // The matrix-vector kernel reads the weights again for every four rows, and needs each row to be whole blocks.
        // With `k` of 0 there is nothing to dequantize.
        if (x.shape()[0] > FEW_ROWS && k > 0) || !k.is_multiple_of(format.weights()) {
            // SAFETY: the caller's promise.
            return unsafe { self.multiply_on_rocblas(x, &weights, out) };
        }
        // SAFETY: the caller's promise, and `w` has the blocks.
        unsafe {
            let blocks = Quantized::from_raw(w.address, format, &[n, k])?;
            let mut out = TensorMut::from_raw(out.address, out.dtype, out.layout.clone())?;
            redroc_ops::matvec_quantized(&self.stream, x, &blocks, &mut out)
        }
    }

    /// Rounds both operands to `bf16`, and has rocBLAS multiply them. `bf16` has the range of `f32`, and is finer than
    /// the bytes that ggml rounds activations to.
    ///
    /// # Safety
    ///
    /// As for [`run_now`](Self::run_now).
    unsafe fn multiply_on_rocblas(&mut self, x: &Tensor, weights: &Weights, out: &Operand) -> Result<()> {
        ensure!(out.dtype == DType::F32, "a product of over {FEW_ROWS} rows must be written as f32");
        let m = x.shape()[0];
        let &Weights { n, k, .. } = weights;
        let blas = self.blas()?;
        let stream = &self.stream;
        // SAFETY: the caller's promise.
        let mut out = unsafe { HipSlice::<f32>::borrow_raw(stream, out.address, out.layout.len()) };

        // SAFETY: the copy on the next line writes every element.
        let mut x_bf16 = unsafe { stream.alloc::<bf16>(x.layout().len()) }?;
        redroc_ops::copy(stream, x, &mut TensorMut::new(&mut x_bf16, Layout::contiguous(x.shape())?)?)?;

        // Read in column-major order, a row-major matrix is its own transpose. So this computes outᵀ = weights·xᵀ.
        let multiply = |strip: &HipSlice<bf16>, columns: Range<usize>| {
            let strip_t = Matrix::new(strip, matrix::Layout::col_major(k, columns.len()))?;
            let x_t = Matrix::new(&x_bf16, matrix::Layout::col_major(k, m))?;
            // The strip's results are a band of the output's columns. The leading dimension `n` steps over the rest of
            // each output row.
            let mut from_first_column = out.slice_mut(columns.start..)?;
            let out_t = MatrixMut::new(&mut from_first_column, matrix::Layout::col_major(columns.len(), m).with_ld(n))?;
            // α is 1 and β is 0, so the product overwrites the output.
            blas.gemm_ex(1.0, strip_t.t(), x_t, 0.0, out_t)
        };
        // SAFETY: the caller's promise.
        unsafe { weights.for_each_strip(stream, multiply) }
    }
}

/// Enqueues what a [`QuantizedProduct`](crate::Kind::QuantizedProduct) computes, but with activations of `f32` that are
/// not rounded.
///
/// # Errors
///
/// If the operands do not have those types and shapes, or a kernel cannot be compiled or launched.
///
/// # Safety
///
/// The addresses must be real, of live memory on the stream's GPU that no other stream uses. The output must overlap no
/// input.
pub unsafe fn multiply_by_dequantized(
    stream: &Arc<HipStream>,
    x: &Tensor,
    w: &Operand,
    format: BlockFormat,
    out: &Operand,
) -> Result<()> {
    let weights = Weights::check(x, w, format, out)?;
    let multiply = |strip: &HipSlice<f32>, columns: Range<usize>| {
        let strip_t = Tensor::new(strip, Layout::contiguous(&[columns.len(), weights.k])?.permute(&[1, 0])?)?;
        // SAFETY: the caller's promise, and the layout selects the strip's columns of `out`.
        let mut band = unsafe { TensorMut::from_raw(out.address, out.dtype, out.layout.slice(1, columns, 1)?) }?;
        redroc_ops::matvec(stream, x, &strip_t, &mut band)
    };
    // SAFETY: the caller's promise.
    unsafe { weights.for_each_strip(stream, multiply) }
}
