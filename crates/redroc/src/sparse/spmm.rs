//! SpMM: the product of a sparse matrix and a dense one on the GPU.
//!
//! This wraps the three stages of `rocsparse_spmm`: sizing the workspace, preprocessing, and computing. It makes every
//! supported release give the same result for a matrix with no entries, for a `beta` of zero, and for dense matrices in
//! different orders.

use std::ptr::null_mut;

use redroc_sys::rocsparse::{rocsparse_spmm_alg, rocsparse_spmm_stage as Stage};

use super::descriptor::{NO_TRANSPOSE, TRANSPOSE, checked_dense_shape, describe_dense, scalar_ptr};
use super::format::Format;
use super::geometry::FormatKind;
use super::handle::Version;
use super::{Coo, Index, Operand, RocSparse, Scalar, check};
use crate::hip::HipSlice;
use crate::matrix::{Layout, Matrix, MatrixMut};
use crate::{ErrorKind, Result};

/// Some SpMM kernels take the second dimension of their grid from the number of dense columns, and some GPUs limit that
/// dimension to this.
const MAX_DENSE_COLUMNS: usize = 65_535;

impl RocSparse {
    /// `c = alpha * a * b + beta * c`. If `beta` is zero, the old values of `c` do not matter.
    ///
    /// `b` and `c` may each be row-major or column-major.
    ///
    /// # Errors
    ///
    /// - If `b` or `c` is a batch, the shapes do not fit the product, or `b` has over 65,535 columns.
    /// - [`ErrorKind::Unsupported`] for a BSR matrix before ROCm 6.4.
    /// - The [common errors](crate::sparse#errors).
    pub fn spmm<'a, F: Format, T: Scalar, I: Index>(
        &self,
        alpha: T,
        a: impl Into<Operand<'a, F, T, I>>,
        b: Matrix<T>,
        beta: T,
        c: MatrixMut<T>,
    ) -> Result<()> {
        let a = a.into();
        // `routine` keeps all of the steps out of any graph capture, and starts each error with the method's name.
        self.stream().routine("spmm", || self.multiply_dense(alpha, a, b, beta, c.into_matrix()))
    }

    /// The body of [`spmm`](Self::spmm). `c` must come from a mutable borrow.
    fn multiply_dense<F: Format, T: Scalar, I: Index>(
        &self,
        alpha: T,
        a: Operand<F, T, I>,
        b: Matrix<T>,
        beta: T,
        c: Matrix<T>,
    ) -> Result<()> {
        let storage = &a.matrix.storage;
        let (m, k) = a.shape();
        let (b_rows, n) = checked_dense_shape("b", b)?;
        check::shape("b", (b_rows, n), (k, n))?;
        check::shape("c", checked_dense_shape("c", c)?, (m, n))?;
        check::at_most("columns in `b`", n, MAX_DENSE_COLUMNS)?;
        if matches!(storage.geometry.kind, FormatKind::Bsr { .. }) && self.version < Version::ROCM_6_4 {
            crate::install_checks::refuse(ErrorKind::Unsupported, "BSR needs ROCm 6.4 or later here")?;
        }

        if m == 0 || n == 0 {
            return Ok(());
        }
        if storage.entry_count() == 0 {
            // Some releases would return without scaling `c` by `beta`, so factors that store a zero stand in.
            let (zero_a, zero_row) = self.zero_factors(m, n)?;
            let zero_b = Matrix::new(&zero_row, Layout::row_major(1, n))?;
            return self.multiply_dense(T::zeroed(), (&zero_a).into(), zero_b, beta, c);
        }

        // Before ROCm 6.4, the kernels multiply the old values by a `beta` of zero, which keeps a NaN.
        if self.version < Version::ROCM_6_4 && beta == T::zeroed() {
            self.zero_dense(c)?;
        }
        // Older releases want `b` and `c` in one order. The transpose of `b` is the same memory in the other order,
        // and rocSPARSE is told to transpose that back.
        let is_same_order = b.layout().order == c.layout().order;
        let (b, b_operation) = if is_same_order { (b, NO_TRANSPOSE) } else { (b.t(), TRANSPOSE) };

        let a_descriptor = storage.shared_descriptor()?;
        let b_descriptor = describe_dense(b)?;
        let c_descriptor = describe_dense(c)?;
        // SAFETY: `a` is valid, `b` and `c` fit it and their buffers, and the workspace has the size asked for.
        let run_stage = |handle, stage, bytes: &mut usize, workspace| unsafe {
            call!(rocsparse::rocsparse_spmm(
                handle,
                a.operation,
                b_operation,
                scalar_ptr(&alpha),
                a_descriptor,
                b_descriptor.raw(),
                scalar_ptr(&beta),
                c_descriptor.raw(),
                T::DATA,
                rocsparse_spmm_alg::rocsparse_spmm_alg_default,
                stage,
                bytes,
                workspace
            ))
        };

        let workspace = self.allocate_workspace(&storage.spans(), |handle, bytes| {
            run_stage(handle, Stage::rocsparse_spmm_stage_buffer_size, bytes, null_mut())
        })?;
        let [outer, inner, values] = storage.spans();
        // `submit` locks the stream, and orders the calls after the earlier work on these buffers.
        self.submit(&[outer, inner, values, b.view.span(), c.view.span(), workspace.span()], |handle| {
            run_stage(handle, Stage::rocsparse_spmm_stage_preprocess, &mut workspace.len(), workspace.raw())?;
            run_stage(handle, Stage::rocsparse_spmm_stage_compute, &mut workspace.len(), workspace.raw())
        })
    }

    /// Two factors whose product is an `m`×`n` zero: an `m`×1 sparse matrix with one stored zero, and a row of `n`
    /// zeros.
    ///
    /// For a sparse matrix with no entries, some releases return without scaling the output by `beta`. SpMM and SpMV
    /// multiply these factors instead.
    pub(super) fn zero_factors<T: Scalar>(&self, m: usize, n: usize) -> Result<(Coo<T>, HipSlice<T>)> {
        // The one entry is at row 0, column 0.
        let column = Coo::from_host(self.stream(), (m, 1), &[0], &[0], &[T::zeroed()])?;
        let row = self.stream().alloc_zeros(n)?;
        Ok((column, row))
    }
}
