//! Runs a batch of matrix products by itself.
//!
//! A *thin* product, whose result has very few rows or very few columns, runs on the matrix-vector kernel of
//! `redroc-ops`. Every other product runs on rocBLAS.

use half::{bf16, f16};
use redroc::Result;
use redroc::blas::{Gemm, GemmEx, RocBlas};
use redroc::hip::{DeviceAddress, HipSlice, Pod};
use redroc::matrix::{Layout, Matrix, MatrixMut};
use redroc_ops::{__invalid as invalid, DType, Tensor, TensorMut};

use super::Runner;
use crate::operation::is_common_float;
use crate::{Operand, ensure};

/// The most rows or columns of a thin product. It is the number of rows in one pass of the matrix-vector kernel. So up
/// to this many, `redroc-ops` reads the large matrix once, and takes a fraction of rocBLAS's time on the host.
pub(crate) const MAX_THIN_SIDE: usize = 4;

impl Runner {
    /// The stream's rocBLAS handle. The first call loads the library.
    pub(super) fn blas(&mut self) -> Result<RocBlas> {
        let blas = match self.blas.take() {
            Some(blas) => blas,
            None => RocBlas::new(self.stream.clone())?,
        };
        Ok(self.blas.insert(blas).clone())
    }

    /// `out = alpha·x·w + beta·out`. `f16` and `bf16` products are summed in `f32`.
    ///
    /// # Safety
    ///
    /// As for [`run_now`](Self::run_now).
    pub(super) unsafe fn multiply(
        &mut self,
        alpha: f64,
        x: &Operand,
        w: &Operand,
        beta: f64,
        out: &Operand,
    ) -> Result<()> {
        let dtype = out.dtype;
        let are_batches = [x, w, out].iter().all(|operand| operand.layout.ndim() == 3 && operand.dtype == dtype);
        ensure!(are_batches, "a product takes batches of matrices that have one type");
        let [m, n] = [1, 2].map(|axis| out.layout.shape()[axis]);
        if m.min(n) <= MAX_THIN_SIDE && alpha == 1.0 && beta == 0.0 && is_common_float(dtype) {
            // SAFETY: the caller's promise.
            return unsafe { self.multiply_thin(x, w, out, n < m) };
        }

        let blas = self.blas()?;
        let operands = [x, w, out];
        let [narrow_alpha, narrow_beta] = [alpha as f32, beta as f32];
        // SAFETY: the caller's promise, and each type is the operands' own.
        unsafe {
            match dtype {
                DType::F16 => {
                    self.with_matrices::<f16>(operands, |a, b, c| blas.gemm_ex(narrow_alpha, a, b, narrow_beta, c))
                }
                DType::BF16 => {
                    self.with_matrices::<bf16>(operands, |a, b, c| blas.gemm_ex(narrow_alpha, a, b, narrow_beta, c))
                }
                DType::F32 => {
                    self.with_matrices::<f32>(operands, |a, b, c| blas.gemm(narrow_alpha, a, b, narrow_beta, c))
                }
                DType::F64 => self.with_matrices::<f64>(operands, |a, b, c| blas.gemm(alpha, a, b, beta, c)),
                other => Err(invalid(format_args!("gemm: there is none for {other}"))),
            }
        }
    }

    /// The kernel takes a few rows on the left. So a product with `few_columns` is computed as `outᵀ = wᵀ·xᵀ`.
    ///
    /// # Safety
    ///
    /// As for [`run_now`](Self::run_now).
    unsafe fn multiply_thin(&self, x: &Operand, w: &Operand, out: &Operand, few_columns: bool) -> Result<()> {
        let order = if few_columns { [0, 2, 1] } else { [0, 1, 2] };
        let [vectors, matrix] = if few_columns { [w, x] } else { [x, w] };
        // SAFETY: the caller's promise.
        unsafe {
            let vectors = Tensor::from_raw(vectors.address, out.dtype, vectors.layout.permute(&order)?)?;
            let matrix = Tensor::from_raw(matrix.address, out.dtype, matrix.layout.permute(&order)?)?;
            let mut out = TensorMut::from_raw(out.address, out.dtype, out.layout.permute(&order)?)?;
            redroc_ops::matvec(&self.stream, &vectors, &matrix, &mut out)
        }
    }

    /// Calls `gemm` with `wᵀ`, `xᵀ` and `outᵀ`, since a row-major result is its own transpose in BLAS's order.
    ///
    /// # Safety
    ///
    /// As for [`run_now`](Self::run_now), and `T` must be the operands' type.
    unsafe fn with_matrices<T: Pod>(
        &self,
        [x, w, out]: [&Operand; 3],
        gemm: impl for<'a> FnOnce(Matrix<'a, T>, Matrix<'a, T>, MatrixMut<'a, T>) -> Result<()>,
    ) -> Result<()> {
        let [x_buffer, w_buffer, mut out_buffer] = [x, w, out].map(|Operand { address, layout, .. }| {
            let start = DeviceAddress(address.0 + layout.offset() * size_of::<T>());
            // SAFETY: the caller's promise.
            unsafe { HipSlice::<T>::borrow_raw(&self.stream, start, layout.buffer_len() - layout.offset()) }
        });
        let a = Matrix::new(&w_buffer, blas_layout(w)?.t())?;
        let b = Matrix::new(&x_buffer, blas_layout(x)?.t())?;
        gemm(a, b, MatrixMut::new(&mut out_buffer, blas_layout(out)?.t())?)
    }
}

/// A batch of matrices in BLAS's terms. An axis that takes no step has no stride to go by.
fn blas_layout(operand: &Operand) -> Result<Layout> {
    let layout = &operand.layout;
    let [batch, rows, columns] = [0, 1, 2].map(|axis| layout.shape()[axis]);
    if layout.is_empty() {
        return Ok(Layout::row_major(rows, columns).with_ld(columns.max(1)).batched(batch, 0));
    }
    let refusal = || invalid(format_args!("gemm: no matrix of BLAS's has the strides {:?}", layout.strides()));
    let stride = |axis: usize| usize::try_from(layout.strides()[axis]).map_err(|_| refusal());

    let matrix = if columns == 1 || stride(2)? == 1 {
        Layout::row_major(rows, columns).with_ld(if rows == 1 { columns } else { stride(1)? })
    } else if rows == 1 || stride(1)? == 1 {
        Layout::col_major(rows, columns).with_ld(stride(2)?)
    } else {
        return Err(refusal());
    };
    Ok(matrix.batched(batch, if batch == 1 { 0 } else { stride(0)? }))
}
