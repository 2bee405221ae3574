//! Sparse matrices, and their transposes as operands.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use redroc_sys::rocsparse::rocsparse_operation;

use super::descriptor::{ADJOINT, AS_IS, TRANSPOSED};
use super::format::{self, Blocks, Form, Format, Kind, Unblocked};
use super::handle::Analysis;
use super::pattern::Pattern;
use super::spmv::Balanced;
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
    /// From [`RocSparse::analyse`](super::RocSparse::analyse).
    pub(super) analysis: Option<Analysis<Balanced>>,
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
    /// It refuses wrong lengths, indices out of range, offsets that do not rise from 0 to the number
    /// of entries, and unsorted or duplicate entries. The error gives the position.
    pub fn from_host(stream: &Arc<HipStream>, shape: F::Shape, outer: &[I], inner: &[I], values: &[T]) -> Result<Self> {
        let pattern = Pattern::bounded(Form::of::<F>(shape)?, outer, inner, values.len())?;
        pattern.check_order()?;
        Storage::upload(stream, &pattern, stream.clone_htod(values)?).map(Self::new)
    }

    /// Like [`from_host`](Self::from_host), but sorts the entries and sums duplicates.
    pub fn from_unsorted_host(
        stream: &Arc<HipStream>,
        shape: F::Shape,
        outer: &[I],
        inner: &[I],
        values: &[T],
    ) -> Result<Self> {
        let (pattern, values) = Pattern::bounded(Form::of::<F>(shape)?, outer, inner, values.len())?.sorted(values);
        Storage::upload(stream, &pattern, stream.clone_htod(&values)?).map(Self::new)
    }

    /// Like [`from_host`](Self::from_host), but copies device buffers. It waits, since the indices are
    /// checked on the host.
    pub fn from_device(
        stream: &Arc<HipStream>,
        shape: F::Shape,
        outer: &impl DevicePtr<I>,
        inner: &impl DevicePtr<I>,
        values: &impl DevicePtr<T>,
    ) -> Result<Self> {
        // The copy that was checked is what goes back: a graph could still write to the caller's buffers.
        let outer = stream.clone_dtoh(outer)?;
        let inner = stream.clone_dtoh(inner)?;
        let pattern = Pattern::bounded(Form::of::<F>(shape)?, &outer, &inner, values.as_view().len())?;
        pattern.check_order()?;
        Storage::upload(stream, &pattern, stream.clone_dtod(values)?).map(Self::new)
    }

    /// Like [`from_device`](Self::from_device), but sorts the entries and sums duplicates, on the host.
    pub fn from_unsorted_device(
        stream: &Arc<HipStream>,
        shape: F::Shape,
        outer: &impl DevicePtr<I>,
        inner: &impl DevicePtr<I>,
        values: &impl DevicePtr<T>,
    ) -> Result<Self> {
        let outer = stream.clone_dtoh(outer)?;
        let inner = stream.clone_dtoh(inner)?;
        Self::from_unsorted_host(stream, shape, &outer, &inner, &stream.clone_dtoh(values)?)
    }

    /// A matrix that shares this one's structure, and has other values. Nothing is copied.
    pub fn with_values<U: Scalar>(&self, values: HipSlice<U>) -> Result<SparseMatrix<F, U, I>> {
        check::length("values", values.len(), self.nnz())?;
        Ok(SparseMatrix::new(self.storage.with_values(values)))
    }

    /// The number of rows, of elements.
    pub fn rows(&self) -> usize {
        self.storage.form.shape().0
    }

    /// The number of columns, of elements.
    pub fn cols(&self) -> usize {
        self.storage.form.shape().1
    }

    /// The number of stored values.
    pub fn nnz(&self) -> usize {
        self.storage.values.len()
    }

    /// Its offsets, or for COO its row indices.
    pub fn outer(&self) -> HipView<'_, I> {
        self.storage.outer.as_view()
    }

    /// Its column indices, or for CSC its row indices.
    pub fn inner(&self) -> HipView<'_, I> {
        self.storage.inner.as_view()
    }

    /// Its values.
    pub fn values(&self) -> HipView<'_, T> {
        self.storage.values.as_view()
    }

    /// Its values, to change. An analysis stays valid.
    pub fn values_mut(&mut self) -> HipViewMut<'_, T> {
        self.storage.values.as_view_mut()
    }
}

impl<F: Unblocked, T: Scalar, I: Index> SparseMatrix<F, T, I> {
    /// Its transpose, for a product. Nothing is copied.
    #[must_use]
    pub fn t(&self) -> Operand<'_, F, T, I> {
        Operand { matrix: self, operation: TRANSPOSED }
    }

    /// Its conjugate transpose, for a product. Nothing is copied.
    #[must_use]
    pub fn h(&self) -> Operand<'_, F, T, I> {
        Operand { matrix: self, operation: ADJOINT }
    }
}

impl<T: Scalar, I: Index> Bsr<T, I> {
    /// Its shape in blocks.
    pub fn blocks(&self) -> Blocks {
        let form = self.storage.form;
        let order = if let Kind::Bsr { order, .. } = form.kind { order } else { Order::RowMajor };
        Blocks { block_rows: form.rows, block_cols: form.cols, size: form.block(), order }
    }
}

impl<F: Format, T: Scalar, I: Index> fmt::Debug for SparseMatrix<F, T, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.storage.form.kind;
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
    pub(super) fn shape(&self) -> (usize, usize) {
        let (rows, cols) = self.matrix.storage.form.shape();
        if self.operation == AS_IS { (rows, cols) } else { (cols, rows) }
    }
}

impl<'a, F: Format, T: Scalar, I: Index> From<&'a SparseMatrix<F, T, I>> for Operand<'a, F, T, I> {
    fn from(matrix: &'a SparseMatrix<F, T, I>) -> Self {
        Self { matrix, operation: AS_IS }
    }
}

impl<F: Format, T: Scalar, I: Index> Clone for Operand<'_, F, T, I> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<F: Format, T: Scalar, I: Index> Copy for Operand<'_, F, T, I> {}
