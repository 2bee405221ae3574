//! [`OwnedMatrix`], a batch of column-major matrices that owns its GPU buffer.
//!
//! It is the type of the solver's results, and also of everything that rocSOLVER works on: copies of the input, and
//! vectors such as pivots, τ (the scalars of Householder reflectors) and `info` (LAPACK's status codes), which are
//! batches of one-column matrices. A *member* is one matrix of the batch.

use std::sync::Arc;

use crate::blas::check::to_i32;
use crate::blas::operand::{Form, RawMatrix};
use crate::hip::library::check::square;
use crate::hip::{DevicePtr, HipSlice, HipStream, HipViewMut, Pod};
use crate::matrix::{Layout, Matrix, MatrixMut, Order};
use crate::{Error, Result};

/// Why the checks of [`Matrix::new`] cannot fail on an `OwnedMatrix`.
const FITS: &str = "the buffer was made for this layout";

/// A matrix, or a batch of them, that owns its buffer. It is column-major, with no padding.
#[derive(Debug)]
pub struct OwnedMatrix<T: Pod> {
    buffer: HipSlice<T>,
    /// `rows * cols` fits an `i32`.
    rows: i32,
    cols: i32,
    /// The number of members, which fits an `i32`.
    batch: usize,
}

impl<T: Pod> OwnedMatrix<T> {
    /// The shape and strides.
    pub fn layout(&self) -> Layout {
        Layout::col_major(self.rows as usize, self.cols as usize).batched(self.batch, self.member_len())
    }

    /// The same matrix, to read.
    pub fn as_matrix(&self) -> Matrix<'_, T> {
        Matrix::new(&self.buffer, self.layout()).expect(FITS)
    }

    /// The same matrix, to read and write.
    pub fn as_matrix_mut(&mut self) -> MatrixMut<'_, T> {
        let layout = self.layout();
        MatrixMut::new(&mut self.buffer, layout).expect(FITS)
    }

    /// The elements: column after column, and member after member.
    pub fn buffer(&self) -> &HipSlice<T> {
        &self.buffer
    }

    /// Takes the buffer, whose elements are as in [`buffer`](Self::buffer).
    pub fn into_buffer(self) -> HipSlice<T> {
        self.buffer
    }

    /// Allocates `batch` members with `size` rows and columns. The caller must write every element before anything
    /// reads it.
    pub(super) fn uninitialised(stream: &Arc<HipStream>, size: (i32, i32), batch: usize) -> Result<Self> {
        let (rows, cols) = size;
        let len = rows.checked_mul(cols).and_then(|len| batch.checked_mul(len as usize)).ok_or_else(|| {
            Error::invalid(format!("a batch of {batch} {rows}×{cols} matrices is too large for rocSOLVER"))
        })?;
        to_i32("batch", batch)?;
        Ok(Self { buffer: stream.uninitialised(len)?, rows, cols, batch })
    }

    pub(super) fn zeros(stream: &Arc<HipStream>, size: (i32, i32), batch: usize) -> Result<Self> {
        let mut matrix = Self::uninitialised(stream, size, batch)?;
        stream.memset_zeros(&mut matrix.buffer)?;
        Ok(matrix)
    }

    pub(super) fn rows(&self) -> i32 {
        self.rows
    }

    pub(super) fn cols(&self) -> i32 {
        self.cols
    }

    /// The rows and the columns.
    pub(super) fn size(&self) -> (i32, i32) {
        (self.rows, self.cols)
    }

    pub(super) fn batch(&self) -> usize {
        self.batch
    }

    /// The number of elements in one member, which is also the stride of the batch.
    pub(super) fn member_len(&self) -> usize {
        (self.rows * self.cols) as usize
    }

    pub(super) fn buffer_mut(&mut self) -> &mut HipSlice<T> {
        &mut self.buffer
    }

    pub(super) fn member_mut(&mut self, member: usize) -> Result<HipViewMut<'_, T>> {
        let len = self.member_len();
        self.buffer.slice_mut(member * len..(member + 1) * len)
    }

    /// The batch as the C functions take it. They can write through the result, though this borrow is shared.
    pub(super) fn raw(&self) -> RawMatrix<'_, T> {
        let view = self.buffer.as_view();
        let (rows, cols) = self.size();
        let form = Form::of(Order::ColMajor);
        // rocBLAS needs a leading dimension of at least 1, even for a matrix without rows.
        let ld = rows.max(1);
        let stride = self.member_len() as i64;
        RawMatrix { span: view.span(), data: view.raw(), rows, cols, ld, form, batch: self.batch, stride }
    }

    /// The n of an n×n matrix. Fails if the matrix, which is the caller's `a`, is not square.
    pub(super) fn order(&self) -> Result<i32> {
        square("`a`", self.size())
    }

    /// Converts the argument `name`, such as the right-hand sides for this matrix. It must have as many members as this
    /// batch, and the `rows` and `cols` that are given.
    pub(super) fn matching_operand<'a>(
        &self,
        name: &str,
        operand: Matrix<'a, T>,
        rows: Option<i32>,
        cols: Option<i32>,
    ) -> Result<RawMatrix<'a, T>> {
        let operand = RawMatrix::batch(name, operand)?;
        if operand.batch != self.batch {
            let message = format!("`{name}` is a batch of {}, but `a` is a batch of {}", operand.batch, self.batch);
            return Err(Error::invalid(message));
        }
        let rows = rows.unwrap_or(operand.rows);
        let cols = cols.unwrap_or(operand.cols);
        operand.require_shape(name, rows, cols)
    }
}
