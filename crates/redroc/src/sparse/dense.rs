//! Converts dense matrices to sparse ones on the GPU, and back.
//!
//! rocSPARSE's two functions for these have no stage argument. They tell the stage from which of their last two
//! arguments, the workspace's size and its address, are null.

use std::ptr::null_mut;

use redroc_sys::rocsparse::{rocsparse_dense_to_sparse_alg, rocsparse_sparse_to_dense_alg};

use super::descriptor::{checked_dense_shape, describe_dense};
use super::format::Format;
use super::geometry::{FormatKind, Geometry};
use super::storage::{Storage, UnsizedResult};
use super::{Csr, Index, RocSparse, Scalar, SparseMatrix, check};
use crate::hip::{HipViewMut, Rows};
use crate::matrix::{Matrix, MatrixMut};
use crate::{Error, Result};

impl RocSparse {
    /// A sparse matrix of the elements of `a` that are not zero. It waits for the stream, to learn their number.
    ///
    /// For another format, convert the result.
    ///
    /// # Errors
    ///
    /// If `a` is a batch, or its number of non-zeros changes during the call; and the
    /// [common errors](crate::sparse#errors).
    pub fn dense_to_csr<T: Scalar, I: Index>(&self, a: Matrix<T>) -> Result<Csr<T, I>> {
        // `routine` keeps all of the steps out of any graph capture, and starts each error with the method's name.
        self.stream().routine("dense_to_csr", || {
            let (rows, cols) = checked_dense_shape("a", a)?;
            let geometry = Geometry { kind: FormatKind::Csr, rows, cols }.checked()?;

            let is_empty = rows == 0 || cols == 0;
            let storage =
                if is_empty { Storage::zeroed(self.stream(), geometry, 0) } else { self.compress(a, geometry) };
            storage.map(SparseMatrix::new)
        })
    }

    /// Converts a dense matrix that is not empty. `geometry` must be that of `a` in CSR.
    fn compress<T: Scalar, I: Index>(&self, a: Matrix<T>, geometry: Geometry) -> Result<Storage<T, I>> {
        let a_descriptor = describe_dense(a)?;
        // The result before its entries have been counted: only its row offsets are allocated.
        let pending = UnsizedResult::<T, I>::new(self.stream(), geometry)?;
        let dense_to_sparse = |handle, bytes: *mut usize, workspace| {
            let source = a_descriptor.raw();
            let target = pending.descriptor.raw();
            let algorithm = rocsparse_dense_to_sparse_alg::rocsparse_dense_to_sparse_alg_default;
            // SAFETY: `a` lies within its buffer. Entries are written only once there is room for them all.
            unsafe { call!(rocsparse::rocsparse_dense_to_sparse(handle, source, target, algorithm, bytes, workspace)) }
        };

        // With no workspace the function reports the size of one, with no size it counts, and with both it writes. An
        // allocated workspace is never empty, so its address is never null.
        let workspace = self.allocate_workspace(&[], |handle, bytes| dense_to_sparse(handle, bytes, null_mut()))?;
        let count_entries = |handle| dense_to_sparse(handle, null_mut(), workspace.raw());
        let write_entries = |handle| dense_to_sparse(handle, &mut workspace.len(), workspace.raw());

        // `submit` locks the stream, and orders its call after the earlier work on each buffer whose `span` it is
        // given.
        let [offsets, ..] = pending.offsets_only.spans();
        self.submit(&[a.view.span(), offsets, workspace.span()], count_entries)?;
        let result = pending.allocate(self.stream())?;
        if result.entry_count() == 0 {
            return Ok(result);
        }

        let [outer, inner, values] = result.spans();
        self.submit(&[a.view.span(), outer, inner, values, workspace.span()], |handle| {
            // Since the first count, another thread may have replayed a graph that writes to `a`, and more entries
            // would overrun the result. Nothing can write to `a` during this call, so a second count settles it.
            count_entries(handle)?;
            if pending.counted_entries()? != result.entry_count() {
                return Err(Error::invalid("`a` changed while it was being converted"));
            }
            write_entries(handle)
        })?;
        Ok(result)
    }

    /// Writes every element of `a` into `b`, with zeros where nothing is stored.
    ///
    /// # Errors
    ///
    /// - If `b` is a batch, or does not have the shape of `a`.
    /// - [`Unsupported`](crate::ErrorKind::Unsupported) for a BSR matrix before ROCm 6.1, since that is first
    ///   converted.
    /// - The [common errors](crate::sparse#errors).
    pub fn to_dense<F: Format, T: Scalar, I: Index>(&self, a: &SparseMatrix<F, T, I>, b: MatrixMut<T>) -> Result<()> {
        self.stream().routine("to_dense", || {
            let a = &a.storage;
            let b = b.into_matrix();
            check::shape("b", checked_dense_shape("b", b)?, a.geometry.shape())?;

            if a.entry_count() == 0 {
                return self.zero_dense(b);
            }
            match a.geometry.kind {
                FormatKind::Bsr { .. } => self.expand(&self.convert(a, FormatKind::Csr)?, b),
                _ => self.expand(a, b),
            }
        })
    }

    /// Zeroes a single matrix, but not the gaps that its leading dimension leaves. `b` must come from a mutable borrow.
    pub(super) fn zero_dense<T: Scalar>(&self, b: Matrix<T>) -> Result<()> {
        // A run is a contiguous column (or row, if row-major). `width` is its length, and `height` the number of runs.
        let (width, height) = b.layout().runs();
        let pitch = b.layout().ld;
        self.stream().fill_2d(&mut HipViewMut(b.view), Rows { width, height, pitch }, T::zeroed())
    }

    /// Writes `a`, which has entries and is not in BSR, into `b`, which has its shape and comes from a mutable borrow.
    fn expand<T: Scalar, I: Index>(&self, a: &Storage<T, I>, b: Matrix<T>) -> Result<()> {
        let source = a.shared_descriptor()?;
        let target = describe_dense(b)?;
        let algorithm = rocsparse_sparse_to_dense_alg::rocsparse_sparse_to_dense_alg_default;
        // SAFETY: `a` is valid, and `b` has its shape, lies within its buffer and is borrowed mutably.
        let sparse_to_dense = |handle, bytes: *mut usize, workspace| unsafe {
            call!(rocsparse::rocsparse_sparse_to_dense(handle, source, target.raw(), algorithm, bytes, workspace))
        };

        let workspace =
            self.allocate_workspace(&a.spans(), |handle, bytes| sparse_to_dense(handle, bytes, null_mut()))?;
        let [outer, inner, values] = a.spans();
        self.submit(&[outer, inner, values, b.view.span(), workspace.span()], |handle| {
            sparse_to_dense(handle, &mut workspace.len(), workspace.raw())
        })
    }
}
