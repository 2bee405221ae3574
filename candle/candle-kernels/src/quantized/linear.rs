//! Multiplies candle's activations by one matrix of quantized weights, in one of three ways.
//!
//! | Product | Method |
//! | --- | --- |
//! | A few rows, as in decoding | The matrix-vector kernel of `redroc-ops` reads the quantized blocks directly. |
//! | Many rows, as in prefill | The weights are dequantized to `bf16`, and rocBLAS multiplies. |
//! | Unrounded activations | The weights are dequantized to `f32`, for the float matrix-vector kernel. |
//!
//! The last two dequantize one *strip* of consecutive rows of the weights at a time, which bounds
//! their workspace. Each strip yields a range of the output's columns.

use std::ops::Range;

use half::bf16;
use redroc::blas::GemmEx;
use redroc::hip::{DeviceAddress, HipSlice};
use redroc::matrix::{self, Matrix, MatrixMut};
use redroc_ops::{BlockFormat, DType, Element, Layout, Quantized, Tensor, TensorMut};

use super::RawMatrix;
use crate::{Result, Stream, ensure};

/// The most rows of activations that the quantized matrix-vector kernel is used for.
/// That kernel reads the weights again for every four rows, so with many rows rocBLAS is faster. 8 is also where candle
/// changes from its matrix-vector functions to its matrix-matrix ones.
const MAX_MATVEC_ROWS: usize = 8;
/// The approximate size of a dequantized strip.
/// Any size is correct: a larger strip takes more memory, and a smaller one more launches.
const STRIP_BYTES: usize = 32 << 20;
/// A strip's number of rows is a multiple of this. Every format's block size divides it, so each strip
/// starts at the start of a block, whatever the length of a row.
const STRIP_ROW_MULTIPLE: usize = 256;

/// `out = x·weightsᵀ`, where `x` is `m`×`k`, the weights are `n`×`k`, and `out` is `m`×`n`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Linear {
    pub x: RawMatrix,
    /// The first quantized block. Rows are not padded, so a block may hold the end of one row and the start of the next.
    pub weights: DeviceAddress,
    pub format: BlockFormat,
    pub out: RawMatrix,
}

impl Linear {
    /// Enqueues the product, by the method that suits its shape.
    ///
    /// # Safety
    ///
    /// The operands must lie within live memory on the stream's GPU, and `out` must overlap neither
    /// of the others. All other work on that memory must be on this stream.
    pub unsafe fn run(&self, stream: &Stream) -> Result<()> {
        let [m, k] = self.x.shape;
        let [_, n] = self.out.shape;
        // With `k` of 0 there is nothing to dequantize.
        let has_many_rows = m > MAX_MATVEC_ROWS && k > 0;
        // The matrix-vector kernel needs each row to be whole blocks.
        let blocks_span_rows = !k.is_multiple_of(self.format.weights());
        if has_many_rows || blocks_span_rows {
            // SAFETY: the caller's promise.
            return unsafe { self.run_on_rocblas(stream) };
        }

        // SAFETY: the caller's promise.
        unsafe {
            let weights = Quantized::from_raw(self.weights, self.format, &[n, k])?;
            Ok(redroc_ops::matvec_quantized(stream.hip(), &self.x.tensor()?, &weights, &mut self.out.tensor_mut()?)?)
        }
    }

    /// Rounds both operands to `bf16`, and has rocBLAS multiply them. `bf16` has the range of `f32`, and is finer than
    /// the bytes that ggml rounds activations to.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run).
    unsafe fn run_on_rocblas(&self, stream: &Stream) -> Result<()> {
        ensure!(self.out.dtype == DType::F32, "a product of over {MAX_MATVEC_ROWS} rows must be written as f32");
        let [m, k] = self.x.shape;
        let [_, n] = self.out.shape;
        let blas = stream.blas()?;

        // SAFETY: the caller's promise.
        let x = unsafe { self.x.tensor() }?;
        // Making the tensor checks the output's alignment and size.
        // SAFETY: the caller's promise.
        let out_len = unsafe { self.out.tensor() }?.layout().len();
        // SAFETY: the caller's promise.
        let mut out = unsafe { HipSlice::<f32>::borrow_raw(stream.hip(), self.out.address, out_len) };

        // SAFETY: the copy on the next line writes every element.
        let mut x_bf16 = unsafe { stream.hip().alloc::<bf16>(x.layout().len()) }?;
        redroc_ops::copy(stream.hip(), &x, &mut TensorMut::new(&mut x_bf16, x.layout().clone())?)?;

        // Read in column-major order, a row-major matrix is its own transpose. So this computes outᵀ = weights·xᵀ.
        let multiply = |strip: &HipSlice<bf16>, columns: Range<usize>| {
            let strip_t = Matrix::new(strip, matrix::Layout::col_major(k, columns.len()))?;
            let x_t = Matrix::new(&x_bf16, matrix::Layout::col_major(k, m))?;
            // The strip's results are a band of the output's columns. The leading dimension `n` steps over the rest of
            // each output row.
            let mut from_first_column = out.slice_mut(columns.start..)?;
            let out_t = MatrixMut::new(&mut from_first_column, matrix::Layout::col_major(columns.len(), m).with_ld(n))?;
            // α is 1 and β is 0, so the product overwrites the output.
            Ok(blas.gemm_ex(1.0, strip_t.t(), x_t, 0.0, out_t)?)
        };
        // SAFETY: the caller's promise.
        unsafe { self.for_each_strip(stream, multiply) }
    }

    /// Enqueues the product without rounding the activations, which must be one row of `f32`.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run).
    pub unsafe fn run_unrounded(&self, stream: &Stream) -> Result<()> {
        let [_, k] = self.x.shape;
        let multiply = |strip: &HipSlice<f32>, columns: Range<usize>| {
            let strip_t = Tensor::new(strip, Layout::contiguous(&[columns.len(), k])?.permute(&[1, 0])?)?;
            // The strip's range of axis 1, the columns, with a step of 1.
            let out_layout = Layout::contiguous(&self.out.shape)?.slice(1, columns, 1)?;
            // SAFETY: the caller's promise.
            let x = unsafe { self.x.tensor() }?;
            // SAFETY: the caller's promise, and the layout selects a part of `out`.
            let mut out = unsafe { TensorMut::from_raw(self.out.address, self.out.dtype, out_layout) }?;
            Ok(redroc_ops::matvec(stream.hip(), &x, &strip_t, &mut out)?)
        };
        // SAFETY: the caller's promise.
        unsafe { self.for_each_strip(stream, multiply) }
    }

    /// Dequantizes each strip of the weights to `T`, and calls `visit` with the strip and its range of rows.
    /// Every strip uses the same buffer.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run).
    unsafe fn for_each_strip<T: Element>(
        &self,
        stream: &Stream,
        mut visit: impl FnMut(&HipSlice<T>, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let [_, k] = self.x.shape;
        let [_, n] = self.out.shape;
        let format = self.format;

        // Take the fewest strips of `STRIP_BYTES` that hold the weights, and share the rows evenly among them.
        let strip_count = Layout::contiguous(&[n, k])?.len().div_ceil(STRIP_BYTES / size_of::<T>());
        let strip_rows = n.div_ceil(strip_count.max(1)).max(1).next_multiple_of(STRIP_ROW_MULTIPLE);
        // SAFETY: `visit` reads only the rows that were just dequantized.
        let mut strip = unsafe { stream.hip().alloc::<T>(strip_rows.min(n) * k) }?;

        for first_row in (0..n).step_by(strip_rows) {
            let rows = first_row..n.min(first_row + strip_rows);
            let len = rows.len() * k;
            let first_block = first_row * k / format.weights();
            let address = DeviceAddress(self.weights.0 + first_block * format.bytes());
            // SAFETY: the caller's promise, and these rows are among the weights' `n`.
            let blocks = unsafe { Quantized::from_raw(address, format, &[len]) }?;

            let mut dequantized = TensorMut::new(&mut strip, Layout::contiguous(&[len])?)?;
            redroc_ops::dequantize(stream.hip(), &blocks, &mut dequantized)?;
            visit(&strip, rows)?;
        }
        Ok(())
    }
}
