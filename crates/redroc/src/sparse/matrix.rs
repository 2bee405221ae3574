//! The public type of a sparse matrix, and its transposes as operands of a product.
//!
//! Every constructor validates the indices on the host, as a [`Pattern`], and uploads them into a [`Storage`] that
//! nothing can change afterwards. So no routine has to validate a matrix again. [`SparseMatrix`] adds only the format
//! as a type, which decides the routines that take the matrix.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use redroc_sys::rocsparse::rocsparse_operation;

use super::descriptor::{CONJUGATE_TRANSPOSE, NO_TRANSPOSE, TRANSPOSE};
use super::format::{self, Blocks, Format, Unblocked, checked_geometry};
use super::geometry::FormatKind;
use super::handle::Analysis;
use super::pattern::Pattern;
use super::spmv::AdaptiveDescriptor;
use super::storage::Storage;
use super::{Index, Scalar, check};
use crate::Result;
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice, HipStream, HipView, HipViewMut};
use crate::matrix::Order;

/// A matrix in compressed sparse rows.
pub type Csr<T, I = i32> = SparseMatrix<format::Csr, T, I>;
/// A matrix in compressed sparse columns.
pub type Csc<T, I = i32> = SparseMatrix<format::Csc, T, I>;
/// A matrix of coordinates, ordered by row and then by column.
pub type Coo<T, I = i32> = SparseMatrix<format::Coo, T, I>;
/// A matrix in compressed sparse rows of dense, square blocks.
pub type Bsr<T, I = i32> = SparseMatrix<format::Bsr, T, I>;

/// A sparse matrix on a GPU, known to be valid. Its values can be changed, but not its structure.
///
/// It is made of three arrays:
///
/// | Format | `outer` | `inner` | `values` |
/// | --- | --- | --- | --- |
/// | [`Csr`] | Where each row starts, then the end | Each entry's column | One for each entry |
/// | [`Csc`] | Where each column starts, then the end | Each entry's row | One for each entry |
/// | [`Coo`] | Each entry's row | Each entry's column | One for each entry |
/// | [`Bsr`] | Where each row of blocks starts, then the end | Each block's column | `size * size` for each block |
///
/// Entries ascend by `outer` and then by `inner`, and no place has two. Stored values may be zero.
pub struct SparseMatrix<F: Format, T: Scalar, I: Index = i32> {
    /// The result of [`RocSparse::analyse`](super::RocSparse::analyse), if that has been called.
    pub(super) analysis: Option<Analysis<AdaptiveDescriptor>>,
    pub(super) storage: Storage<T, I>,
    format: PhantomData<F>,
}

impl<F: Format, T: Scalar, I: Index> SparseMatrix<F, T, I> {
    /// The storage must be in format `F`.
    pub(super) fn new(storage: Storage<T, I>) -> Self {
        Self { analysis: None, storage, format: PhantomData }
    }

    /// Validates host arrays and uploads them.
    ///
    /// # Errors
    ///
    /// - If an array has the wrong length, an index is out of range, or the offsets do not rise from 0 to the number
    ///   of entries. The message gives the position.
    /// - If entries are unsorted, or two are at one place.
    /// - If the block size is zero, or the matrix is beyond the [limits of size](crate::sparse#limits-of-size).
    /// - As for [`HipStream::clone_htod`].
    pub fn from_host(stream: &Arc<HipStream>, shape: F::Shape, outer: &[I], inner: &[I], values: &[T]) -> Result<Self> {
        let pattern = Pattern::in_bounds(checked_geometry::<F>(shape)?, outer, inner, values.len())?;
        pattern.check_sorted()?;
        Storage::upload(stream, &pattern, stream.clone_htod(values)?).map(Self::new)
    }

    /// Like [`from_host`](Self::from_host), but sorts the entries and sums duplicates.
    ///
    /// # Errors
    ///
    /// As for `from_host`, except for unsorted and duplicate entries.
    pub fn from_unsorted_host(
        stream: &Arc<HipStream>,
        shape: F::Shape,
        outer: &[I],
        inner: &[I],
        values: &[T],
    ) -> Result<Self> {
        let unsorted = Pattern::in_bounds(checked_geometry::<F>(shape)?, outer, inner, values.len())?;
        let (pattern, values) = unsorted.sort_and_sum(values);
        Storage::upload(stream, &pattern, stream.clone_htod(&values)?).map(Self::new)
    }

    /// Like [`from_host`](Self::from_host), but copies device buffers. It waits for the stream, since the indices are
    /// checked on the host.
    ///
    /// # Errors
    ///
    /// As for `from_host` and for [`HipStream::clone_dtoh`].
    pub fn from_device(
        stream: &Arc<HipStream>,
        shape: F::Shape,
        outer: &impl DevicePtr<I>,
        inner: &impl DevicePtr<I>,
        values: &impl DevicePtr<T>,
    ) -> Result<Self> {
        let outer = stream.clone_dtoh(outer)?;
        let inner = stream.clone_dtoh(inner)?;
        let pattern = Pattern::in_bounds(checked_geometry::<F>(shape)?, &outer, &inner, values.as_view().len())?;
        pattern.check_sorted()?;

        // The indices are uploaded from the copy that was checked, since a graph could still write to the originals.
        Storage::upload(stream, &pattern, stream.clone_dtod(values)?).map(Self::new)
    }

    /// Like [`from_device`](Self::from_device), but sorts the entries and sums duplicates, on the host.
    ///
    /// # Errors
    ///
    /// As for `from_device`, except for unsorted and duplicate entries.
    pub fn from_unsorted_device(
        stream: &Arc<HipStream>,
        shape: F::Shape,
        outer: &impl DevicePtr<I>,
        inner: &impl DevicePtr<I>,
        values: &impl DevicePtr<T>,
    ) -> Result<Self> {
        let outer = stream.clone_dtoh(outer)?;
        let inner = stream.clone_dtoh(inner)?;
        let values = stream.clone_dtoh(values)?;
        Self::from_unsorted_host(stream, shape, &outer, &inner, &values)
    }

    /// A matrix that shares this one's structure, and has other values. Nothing is copied.
    ///
    /// # Errors
    ///
    /// If `values` does not have [`nnz`](Self::nnz) elements.
    pub fn with_values<U: Scalar>(&self, values: HipSlice<U>) -> Result<SparseMatrix<F, U, I>> {
        check::length("values", values.len(), self.nnz())?;
        Ok(SparseMatrix::new(self.storage.with_values(values)))
    }

    /// The number of rows. In BSR too, this counts elements and not blocks.
    pub fn rows(&self) -> usize {
        let (rows, _) = self.storage.geometry.shape();
        rows
    }

    /// The number of columns. In BSR too, this counts elements and not blocks.
    pub fn cols(&self) -> usize {
        let (_, cols) = self.storage.geometry.shape();
        cols
    }

    /// The number of stored values.
    pub fn nnz(&self) -> usize {
        self.storage.values.len()
    }

    /// The offsets, or for COO the row indices.
    pub fn outer(&self) -> HipView<'_, I> {
        self.storage.outer.as_view()
    }

    /// The column indices, or for CSC the row indices.
    pub fn inner(&self) -> HipView<'_, I> {
        self.storage.inner.as_view()
    }

    /// The stored values.
    pub fn values(&self) -> HipView<'_, T> {
        self.storage.values.as_view()
    }

    /// The stored values, to change. An analysis stays valid.
    pub fn values_mut(&mut self) -> HipViewMut<'_, T> {
        self.storage.values.as_view_mut()
    }
}

impl<F: Unblocked, T: Scalar, I: Index> SparseMatrix<F, T, I> {
    /// The transpose, for a product. Nothing is copied.
    #[must_use]
    pub fn t(&self) -> Operand<'_, F, T, I> {
        Operand { matrix: self, operation: TRANSPOSE }
    }

    /// The conjugate transpose, for a product. Nothing is copied.
    #[must_use]
    pub fn h(&self) -> Operand<'_, F, T, I> {
        Operand { matrix: self, operation: CONJUGATE_TRANSPOSE }
    }
}

impl<T: Scalar, I: Index> Bsr<T, I> {
    /// The matrix's shape in blocks.
    pub fn blocks(&self) -> Blocks {
        let geometry = self.storage.geometry;
        // A `Bsr` matrix always has this kind, so the `else` is never taken.
        let order = if let FormatKind::Bsr { order, .. } = geometry.kind { order } else { Order::RowMajor };
        Blocks { block_rows: geometry.rows, block_cols: geometry.cols, size: geometry.block_size(), order }
    }
}

impl<F: Format, T: Scalar, I: Index> fmt::Debug for SparseMatrix<F, T, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.storage.geometry.kind;
        let value = std::any::type_name::<T>();
        let index = std::any::type_name::<I>();
        write!(f, "{kind:?}({}×{}, {} values of {value}, {index} indices)", self.rows(), self.cols(), self.nnz())
    }
}

/// A sparse matrix as a factor of a product: `&a`, `a.t()` or `a.h()`.
#[derive(Debug)]
pub struct Operand<'a, F: Format, T: Scalar, I: Index> {
    pub(super) matrix: &'a SparseMatrix<F, T, I>,
    pub(super) operation: rocsparse_operation,
}

impl<F: Format, T: Scalar, I: Index> Operand<'_, F, T, I> {
    /// The rows and columns after any transposition.
    pub(super) fn shape(&self) -> (usize, usize) {
        let (rows, cols) = self.matrix.storage.geometry.shape();
        if self.operation == NO_TRANSPOSE { (rows, cols) } else { (cols, rows) }
    }
}

impl<'a, F: Format, T: Scalar, I: Index> From<&'a SparseMatrix<F, T, I>> for Operand<'a, F, T, I> {
    fn from(matrix: &'a SparseMatrix<F, T, I>) -> Self {
        Self { matrix, operation: NO_TRANSPOSE }
    }
}

impl<F: Format, T: Scalar, I: Index> Clone for Operand<'_, F, T, I> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<F: Format, T: Scalar, I: Index> Copy for Operand<'_, F, T, I> {}
