//! From dense matrices to sparse ones, and back.

use std::ptr::null_mut;

use redroc_sys::rocsparse::{rocsparse_dense_to_sparse_alg, rocsparse_sparse_to_dense_alg};

use super::descriptor::{dense, dense_shape};
use super::format::{Form, Format, Kind};
use super::storage::{Storage, Unsized};
use super::{Csr, Index, RocSparse, Scalar, SparseMatrix, check};
use crate::hip::{HipViewMut, Rows};
use crate::matrix::{Matrix, MatrixMut};
use crate::{Error, Result};

impl RocSparse {
    /// The elements of `a` that are not zero. It waits for their count.
    ///
    /// For another format, convert the result.
    pub fn dense_to_csr<T: Scalar, I: Index>(&self, a: Matrix<T>) -> Result<Csr<T, I>> {
        self.stream()
            .routine("dense_to_csr", || {
                let (rows, cols) = dense_shape("a", a)?;
                let form = Form { kind: Kind::Csr, rows, cols }.checked()?;
                if rows == 0 || cols == 0 { Storage::blank(self.stream(), form, 0) } else { self.compress(a, form) }
            })
            .map(SparseMatrix::new)
    }

    fn compress<T: Scalar, I: Index>(&self, a: Matrix<T>, form: Form) -> Result<Storage<T, I>> {
        let source = dense(a)?;
        let target = Unsized::<T, I>::new(self.stream(), form)?;
        let algorithm = rocsparse_dense_to_sparse_alg::rocsparse_dense_to_sparse_alg_default;
        // With no workspace it gives the size of one, with no size it counts, and with both it writes.
        let stage = |handle, bytes: *mut usize, work| {
            let from = source.raw();
            let to = target.descriptor.raw();
            // SAFETY: `a` lies within its buffer. Entries are written only once there is room for them all.
            unsafe { call!(rocsparse::rocsparse_dense_to_sparse(handle, from, to, algorithm, bytes, work)) }
        };
        let work = self.workspace(&[], |handle, bytes| stage(handle, bytes, null_mut()))?;
        let offsets = target.start.spans()[0];
        self.run(&[a.view.span(), offsets, work.span()], |handle| stage(handle, null_mut(), work.raw()))?;

        let result = target.allocate(self.stream())?;
        if result.entries() == 0 {
            return Ok(result);
        }
        let [outer, inner, values] = result.spans();
        self.run(&[a.view.span(), outer, inner, values, work.span()], |handle| {
            // Another thread may have replayed a graph that writes to `a`, but cannot during this call.
            stage(handle, null_mut(), work.raw())?;
            if target.counted()? != result.entries() {
                return Err(Error::invalid("`a` changed while it was being converted"));
            }
            stage(handle, &mut work.len(), work.raw())
        })?;
        Ok(result)
    }

    /// Writes every element of `a` into `b`, with zeros where nothing is stored.
    ///
    /// A BSR matrix is first converted, which needs ROCm 6.1 or later.
    pub fn to_dense<F: Format, T: Scalar, I: Index>(&self, a: &SparseMatrix<F, T, I>, b: MatrixMut<T>) -> Result<()> {
        self.stream().routine("to_dense", || {
            let a = &a.storage;
            let b = b.into_matrix();
            check::shape("b", dense_shape("b", b)?, a.form.shape())?;
            match a.form.kind {
                _ if a.entries() == 0 => self.clear(b),
                Kind::Bsr { .. } => self.expand(&self.convert(a, Kind::Csr)?, b),
                _ => self.expand(a, b),
            }
        })
    }

    /// Zeroes a single matrix, which must be borrowed mutably.
    pub(super) fn clear<T: Scalar>(&self, b: Matrix<T>) -> Result<()> {
        let (width, height) = b.layout().runs();
        let pitch = b.layout().ld;
        self.stream().fill_2d(&mut HipViewMut(b.view), Rows { width, height, pitch }, T::zeroed())
    }

    fn expand<T: Scalar, I: Index>(&self, a: &Storage<T, I>, b: Matrix<T>) -> Result<()> {
        let from = a.raw()?;
        let to = dense(b)?;
        let [outer, inner, values] = a.spans();
        let algorithm = rocsparse_sparse_to_dense_alg::rocsparse_sparse_to_dense_alg_default;
        // SAFETY: `a` is valid, and `b` has its shape, lies within its buffer and is borrowed mutably.
        let stage = |handle, bytes: *mut usize, work| unsafe {
            call!(rocsparse::rocsparse_sparse_to_dense(handle, from, to.raw(), algorithm, bytes, work))
        };
        let work = self.workspace(&a.spans(), |handle, bytes| stage(handle, bytes, null_mut()))?;
        self.run(&[outer, inner, values, b.view.span(), work.span()], |handle| {
            stage(handle, &mut work.len(), work.raw())
        })
    }
}
