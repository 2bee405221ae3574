//! SpMM: the product of a sparse matrix and a dense one.

use std::ptr::null_mut;

use redroc_sys::rocsparse::{rocsparse_spmm_alg, rocsparse_spmm_stage};

use super::descriptor::{AS_IS, TRANSPOSED, dense, dense_shape, scalar};
use super::format::{Format, Kind};
use super::handle::ROCM_6_4;
use super::{Coo, Index, Operand, RocSparse, Scalar, check};
use crate::hip::HipSlice;
use crate::matrix::{Layout, Matrix, MatrixMut};
use crate::{Error, ErrorKind, Result};

/// Some SpMM kernels take a launch's second dimension from the columns.
const MOST_COLUMNS: usize = 65_535;

impl RocSparse {
    /// `c = alpha * a * b + beta * c`. If `beta` is zero, what `c` held does not matter.
    ///
    /// `b` and `c` may each be in either order. A BSR matrix needs ROCm 6.4 or later.
    pub fn spmm<'a, F: Format, T: Scalar, I: Index>(
        &self,
        alpha: T,
        a: impl Into<Operand<'a, F, T, I>>,
        b: Matrix<T>,
        beta: T,
        c: MatrixMut<T>,
    ) -> Result<()> {
        let a = a.into();
        self.stream().routine("spmm", || self.multiply(alpha, a, b, beta, c.into_matrix()))
    }

    /// `c` must be borrowed mutably.
    fn multiply<F: Format, T: Scalar, I: Index>(
        &self,
        alpha: T,
        a: Operand<F, T, I>,
        b: Matrix<T>,
        beta: T,
        c: Matrix<T>,
    ) -> Result<()> {
        let (m, k) = a.shape();
        let (b_rows, n) = dense_shape("b", b)?;
        let storage = &a.matrix.storage;
        check::shape("b", (b_rows, n), (k, n))?;
        check::shape("c", dense_shape("c", c)?, (m, n))?;
        check::at_most("columns in `b`", n, MOST_COLUMNS)?;
        if matches!(storage.form.kind, Kind::Bsr { .. }) && self.version < ROCM_6_4 {
            return Err(Error::new(ErrorKind::Unsupported, "BSR needs ROCm 6.4 or later here"));
        }
        if m == 0 || n == 0 {
            return Ok(());
        }
        if storage.entries() == 0 {
            return self.times_nothing(m, n, |a, b| {
                self.multiply(T::zeroed(), a.into(), Matrix::new(b, Layout::row_major(1, n))?, beta, c)
            });
        }

        // Older kernels multiply by a zero `beta`, which keeps a NaN.
        if self.version < ROCM_6_4 && beta == T::zeroed() {
            self.clear(c)?;
        }
        // Older releases want both in one order.
        let (b, op_b) = if b.layout().order == c.layout().order { (b, AS_IS) } else { (b.t(), TRANSPOSED) };
        let op_a = a.operation;
        let left = storage.raw()?;
        let right = dense(b)?;
        let result = dense(c)?;
        let alpha = scalar(&alpha);
        let beta = scalar(&beta);
        let how = rocsparse_spmm_alg::rocsparse_spmm_alg_default;
        let stage = |handle, stage, bytes: &mut usize, work| {
            let a = left;
            let b = right.raw();
            let c = result.raw();
            // SAFETY: `a` is valid, `b` and `c` fit it and their buffers, and the workspace is as asked.
            unsafe {
                call!(rocsparse::rocsparse_spmm(
                    handle,
                    op_a,
                    op_b,
                    alpha,
                    a,
                    b,
                    beta,
                    c,
                    T::DATA,
                    how,
                    stage,
                    bytes,
                    work
                ))
            }
        };
        let [outer, inner, values] = storage.spans();
        let work = self.workspace(&storage.spans(), |handle, bytes| {
            stage(handle, rocsparse_spmm_stage::rocsparse_spmm_stage_buffer_size, bytes, null_mut())
        })?;
        self.run(&[outer, inner, values, b.view.span(), c.view.span(), work.span()], |handle| {
            stage(handle, rocsparse_spmm_stage::rocsparse_spmm_stage_preprocess, &mut work.len(), work.raw())?;
            stage(handle, rocsparse_spmm_stage::rocsparse_spmm_stage_compute, &mut work.len(), work.raw())
        })
    }

    /// Gives an `m`×1 matrix with one stored zero, and a row of `n` zeros. They stand in for a product
    /// with no entries, where some releases return without scaling the output.
    pub(super) fn times_nothing<T: Scalar>(
        &self,
        m: usize,
        n: usize,
        product: impl FnOnce(&Coo<T>, &HipSlice<T>) -> Result<()>,
    ) -> Result<()> {
        product(&Coo::from_host(self.stream(), (m, 1), &[0], &[0], &[T::zeroed()])?, &self.stream().alloc_zeros(n)?)
    }
}
