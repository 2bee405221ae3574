//! Matrices that own their memory.

use std::sync::Arc;

use crate::blas::check::to_i32;
use crate::blas::operand::{Form, RawMatrix};
use crate::hip::library::check::square;
use crate::hip::{DevicePtr, HipSlice, HipStream, HipViewMut, Pod};
use crate::matrix::{Layout, Matrix, MatrixMut, Order};
use crate::{Error, Result};

const FITS: &str = "the buffer was made for this layout";

/// A matrix, or a batch of them, that owns its buffer. It is column-major, with no padding.
#[derive(Debug)]
pub struct OwnedMatrix<T: Pod> {
    buffer: HipSlice<T>,
    /// One member's elements can be counted in an `i32`.
    size: (i32, i32),
    batch: usize,
}

impl<T: Pod> OwnedMatrix<T> {
    /// The shape and strides.
    pub fn layout(&self) -> Layout {
        Layout::col_major(self.size.0 as usize, self.size.1 as usize).batched(self.batch, self.member_len())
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

    /// Its elements: column after column, and member after member.
    pub fn buffer(&self) -> &HipSlice<T> {
        &self.buffer
    }

    /// Like [`buffer`](Self::buffer), to keep.
    pub fn into_buffer(self) -> HipSlice<T> {
        self.buffer
    }

    /// The caller must write every element before anything reads it.
    pub(super) fn uninitialised(stream: &Arc<HipStream>, size: (i32, i32), batch: usize) -> Result<Self> {
        let (rows, cols) = size;
        let len = rows.checked_mul(cols).and_then(|len| batch.checked_mul(len as usize)).ok_or_else(|| {
            Error::invalid(format!("a batch of {batch} {rows}×{cols} matrices is too large for rocSOLVER"))
        })?;
        to_i32("batch", batch)?;
        Ok(Self { buffer: stream.uninitialised(len)?, size, batch })
    }

    pub(super) fn zeros(stream: &Arc<HipStream>, size: (i32, i32), batch: usize) -> Result<Self> {
        let mut matrix = Self::uninitialised(stream, size, batch)?;
        stream.memset_zeros(&mut matrix.buffer).map(|()| matrix)
    }

    pub(super) fn size(&self) -> (i32, i32) {
        self.size
    }

    pub(super) fn batch(&self) -> usize {
        self.batch
    }

    pub(super) fn member_len(&self) -> usize {
        (self.size.0 * self.size.1) as usize
    }

    pub(super) fn buffer_mut(&mut self) -> &mut HipSlice<T> {
        &mut self.buffer
    }

    pub(super) fn member_mut(&mut self, member: usize) -> Result<HipViewMut<'_, T>> {
        let len = self.member_len();
        self.buffer.slice_mut(member * len..(member + 1) * len)
    }

    pub(super) fn raw(&self) -> RawMatrix<'_, T> {
        let view = self.buffer.as_view();
        let (rows, cols) = self.size;
        let form = Form::of(Order::ColMajor);
        let ld = rows.max(1);
        let stride = self.member_len() as i64;
        RawMatrix { span: view.span(), data: view.raw(), rows, cols, ld, form, batch: self.batch, stride }
    }

    /// Its order, if it is square.
    pub(super) fn order(&self) -> Result<i32> {
        square("`a`", self.size)
    }

    /// Checks that an operand has `rows` rows and `cols` columns, and a member for each of these.
    pub(super) fn partner<'a>(
        &self,
        name: &str,
        operand: Matrix<'a, T>,
        rows: Option<i32>,
        cols: Option<i32>,
    ) -> Result<RawMatrix<'a, T>> {
        let operand = RawMatrix::batch(name, operand)?;
        if operand.batch != self.batch {
            let members = operand.batch;
            let needed = self.batch;
            return Err(Error::invalid(format!("`{name}` is a batch of {members}, but `a` is a batch of {needed}")));
        }
        let rows = rows.unwrap_or(operand.rows);
        let cols = cols.unwrap_or(operand.cols);
        operand.require_shape(name, rows, cols)
    }
}
