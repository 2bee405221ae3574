//! Matrices over device buffers, as the linear-algebra modules (`blas`, `blaslt`, `solver` and `sparse`) take them.
//!
//! A [`Layout`] is plain numbers: a shape, a storage order, a leading dimension and a batch stride. [`Matrix::new`] and
//! [`MatrixMut::new`] check a layout against a buffer, once. The libraries rely on that check to stay in bounds.
//!
//! ```
//! use redroc::matrix::{Layout, Matrix};
//!
//! let stream = redroc::hip::HipContext::new(0)?.default_stream();
//! let buffer = stream.alloc_zeros::<f32>(6)?;
//! let a = Matrix::new(&buffer, Layout::row_major(2, 3))?;
//! assert_eq!(a.t().layout(), Layout::col_major(3, 2));
//! # Ok::<(), redroc::Error>(())
//! ```

use crate::hip::{DevicePtr, DevicePtrMut, HipView, Pod};
use crate::{Error, Result};

/// The storage order of a matrix: whether its columns or its rows are contiguous in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// The elements of a column are contiguous, as in Fortran and BLAS.
    ColMajor,
    /// The elements of a row are contiguous, as in C and `ndarray`.
    RowMajor,
}

/// Which triangle of a square matrix holds its values. The other is never read or written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fill {
    /// The diagonal and what is above it.
    Upper,
    /// The diagonal and what is below it.
    Lower,
}

/// What is on a triangular matrix's diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Diagonal {
    /// The stored values.
    NonUnit,
    /// Ones, whatever is stored.
    Unit,
}

/// Where the elements of a matrix, or of a batch of equally shaped matrices, lie in a buffer.
///
/// Element (i, j) of matrix b is at `b * stride + j * ld + i` if column-major, and at `b * stride + i * ld + j` if
/// row-major.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[must_use]
pub struct Layout {
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub cols: usize,
    /// Whether columns or rows are contiguous.
    pub order: Order,
    /// The leading dimension: elements from one column to the next, or from one row if row-major.
    pub ld: usize,
    /// The number of matrices.
    pub batch: usize,
    /// Elements from one matrix to the next. Zero repeats one matrix, which only an input may do.
    pub stride: usize,
}

impl Layout {
    /// One column-major matrix without padding.
    pub const fn col_major(rows: usize, cols: usize) -> Self {
        Self { rows, cols, order: Order::ColMajor, ld: rows, batch: 1, stride: 0 }
    }

    /// One row-major matrix without padding.
    pub const fn row_major(rows: usize, cols: usize) -> Self {
        Self::col_major(cols, rows).t()
    }

    /// The same layout with another leading dimension.
    pub const fn with_ld(self, ld: usize) -> Self {
        Self { ld, ..self }
    }

    /// A batch of such matrices, `stride` elements apart.
    pub const fn batched(self, batch: usize, stride: usize) -> Self {
        Self { batch, stride, ..self }
    }

    /// The same memory, read as the transpose.
    pub const fn t(self) -> Self {
        let order = match self.order {
            Order::ColMajor => Order::RowMajor,
            Order::RowMajor => Order::ColMajor,
        };
        Self { rows: self.cols, cols: self.rows, order, ..self }
    }

    /// The length of one run, and the number of runs in one matrix.
    ///
    /// A *run* is a stretch of contiguous elements: a column of a column-major matrix, or a row of a row-major matrix.
    pub(crate) fn runs(self) -> (usize, usize) {
        match self.order {
            Order::ColMajor => (self.rows, self.cols),
            Order::RowMajor => (self.cols, self.rows),
        }
    }

    /// How many elements one matrix spans, from its first to its last, with padding. A `u128` cannot overflow here.
    fn extent(self) -> u128 {
        match self.runs() {
            (0, _) | (_, 0) => 0,
            (run_len, run_count) => (run_count as u128 - 1) * self.ld as u128 + run_len as u128,
        }
    }

    /// How many elements the whole batch spans.
    fn batch_extent(self) -> u128 {
        let extent = self.extent();
        if extent == 0 || self.batch == 0 {
            return 0;
        }
        let last_matrix_start = (self.batch as u128 - 1) * self.stride as u128;
        last_matrix_start.saturating_add(extent)
    }

    /// Checks that the runs (contiguous columns or rows) of a matrix do not overlap, and that the batch lies within
    /// `buffer_len` elements.
    fn check_fits(self, buffer_len: usize) -> Result<()> {
        let Self { rows, cols, ld, batch, stride, .. } = self;
        let (run_len, _) = self.runs();
        if ld < run_len {
            return Err(Error::invalid(format!(
                "a {rows}×{cols} matrix needs a leading dimension of at least {run_len}, not {ld}"
            )));
        }

        let needed = self.batch_extent();
        if needed > buffer_len as u128 {
            let batch_note = if batch > 1 { format!(", {batch} times with stride {stride},") } else { String::new() };
            return Err(Error::invalid(format!(
                "the buffer holds {buffer_len} elements, \
                 but a {rows}×{cols} matrix with leading dimension {ld}{batch_note} needs {needed}"
            )));
        }
        Ok(())
    }

    /// Checks that no two matrices of the batch share an element. Two arrangements are accepted, drawn here for
    /// matrices `a` and `b` with two runs each:
    ///
    /// ```text
    /// consecutive:  aaa.aaa.bbb.bbb     each matrix ends before the next starts
    /// interleaved:  aaa.bbb.aaa.bbb     one run of every matrix fits within the leading dimension
    /// ```
    fn check_disjoint(self) -> Result<()> {
        if self.batch <= 1 {
            return Ok(());
        }
        let (run_len, _) = self.runs();
        let run_len = run_len as u128;
        let stride = self.stride as u128;
        let last_matrix_start = (self.batch as u128 - 1) * stride;

        let is_consecutive = stride >= self.extent();
        let is_interleaved = stride >= run_len && last_matrix_start + run_len <= self.ld as u128;
        if is_consecutive || is_interleaved {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the matrices of an output batch overlap: each spans {} elements, but the stride is {stride}",
            self.extent()
        )))
    }
}

/// A matrix, or a batch of them, to read. It is known to lie within its buffer.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a, T> {
    /// The whole buffer. The matrix starts at its first element.
    pub(crate) view: HipView<'a, T>,
    layout: Layout,
}

/// A matrix, or a batch of them, to read and write. No two of its elements share memory.
#[derive(Debug)]
pub struct MatrixMut<'a, T>(Matrix<'a, T>);

impl<'a, T: Pod> Matrix<'a, T> {
    /// Views `buffer` as a matrix that starts at the buffer's first element.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the leading dimension is shorter than a column (a row,
    /// if row-major), or if the layout reaches past the end of the buffer.
    pub fn new(buffer: &'a impl DevicePtr<T>, layout: Layout) -> Result<Self> {
        let view = buffer.as_view();
        layout.check_fits(view.len())?;
        Ok(Self { view, layout })
    }

    /// The shape and strides.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The transpose, over the same memory.
    #[must_use]
    pub fn t(self) -> Self {
        Self { layout: self.layout.t(), ..self }
    }
}

impl<'a, T: Pod> MatrixMut<'a, T> {
    /// Views `buffer` as a writable matrix that starts at the buffer's first element.
    ///
    /// # Errors
    ///
    /// As for [`Matrix::new`]. Also [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the matrices of a batch
    /// neither follow each other nor lie side by side within the leading dimension, since they might then overlap.
    pub fn new(buffer: &'a mut impl DevicePtrMut<T>, layout: Layout) -> Result<Self> {
        let matrix = Matrix::new(buffer, layout)?;
        layout.check_disjoint()?;
        Ok(Self(matrix))
    }

    /// The shape and strides.
    pub fn layout(&self) -> Layout {
        self.0.layout
    }

    /// The transpose, over the same memory.
    #[must_use]
    pub fn t(self) -> Self {
        Self(self.0.t())
    }

    /// The same matrix, to read.
    pub fn as_matrix(&self) -> Matrix<'_, T> {
        self.0
    }

    /// The same matrix, to read, for as long as the buffer is borrowed.
    pub fn into_matrix(self) -> Matrix<'a, T> {
        self.0
    }

    /// Borrows the matrix for a shorter time, so that it can be passed to a call and used again afterwards.
    pub fn reborrow(&mut self) -> MatrixMut<'_, T> {
        MatrixMut(self.0)
    }
}
