//! Matrices over buffers, checked once and shared by the linear-algebra libraries.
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

/// Which of a matrix's elements are next to each other in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// Those of a column, as in Fortran and BLAS.
    ColMajor,
    /// Those of a row, as in C and `ndarray`.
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

/// Where the elements of a matrix, or of a batch of equal matrices, lie in a buffer.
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

    /// With another leading dimension.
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

    /// The length of its contiguous runs, and how many of them a matrix has.
    pub(crate) fn runs(self) -> (usize, usize) {
        if self.order == Order::ColMajor { (self.rows, self.cols) } else { (self.cols, self.rows) }
    }

    /// The elements from a matrix's first to its last, wide enough not to overflow.
    fn extent(self) -> u128 {
        match self.runs() {
            (0, _) | (_, 0) => 0,
            (len, count) => (count as u128 - 1) * self.ld as u128 + len as u128,
        }
    }

    fn check(self, len: usize) -> Result<()> {
        let Self { rows, cols, ld, batch, stride, .. } = self;
        let run = self.runs().0;
        let extent = self.extent();
        if ld < run {
            return Err(Error::invalid(format!(
                "a {rows}×{cols} matrix needs a leading dimension of at least {run}, not {ld}"
            )));
        }
        let needed =
            if extent == 0 || batch == 0 { 0 } else { extent.saturating_add((batch as u128 - 1) * stride as u128) };
        if needed > len as u128 {
            let many = if batch > 1 { format!(", {batch} times with stride {stride},") } else { String::new() };
            return Err(Error::invalid(format!(
                "the buffer holds {len} elements, but a {rows}×{cols} matrix with leading dimension {ld}{many} needs {needed}"
            )));
        }
        Ok(())
    }

    /// A batch's matrices must follow each other, or lie side by side within the leading dimension.
    fn check_disjoint(self) -> Result<()> {
        let run = self.runs().0 as u128;
        let stride = self.stride as u128;
        let side_by_side = || stride >= run && (self.batch as u128 - 1) * stride + run <= self.ld as u128;
        if self.batch <= 1 || stride >= self.extent() || side_by_side() {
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
    pub(crate) view: HipView<'a, T>,
    layout: Layout,
}

/// A matrix, or a batch of them, to read and write. No two of its elements share memory.
#[derive(Debug)]
pub struct MatrixMut<'a, T>(Matrix<'a, T>);

impl<'a, T: Pod> Matrix<'a, T> {
    /// Checks that the layout fits the buffer, at whose start it begins.
    pub fn new(buffer: &'a impl DevicePtr<T>, layout: Layout) -> Result<Self> {
        let view = buffer.as_view();
        layout.check(view.len()).map(|()| Self { view, layout })
    }

    /// Its shape and strides.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Its transpose, over the same memory.
    #[must_use]
    pub fn t(self) -> Self {
        Self { layout: self.layout.t(), ..self }
    }
}

impl<'a, T: Pod> MatrixMut<'a, T> {
    /// Checks that the layout fits the buffer, and that its elements do not overlap.
    pub fn new(buffer: &'a mut impl DevicePtrMut<T>, layout: Layout) -> Result<Self> {
        let matrix = Matrix::new(buffer, layout)?;
        layout.check_disjoint().map(|()| Self(matrix))
    }

    /// Its shape and strides.
    pub fn layout(&self) -> Layout {
        self.0.layout
    }

    /// Its transpose, over the same memory.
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

    /// The same matrix for a shorter time, to pass to a call and keep.
    pub fn reborrow(&mut self) -> MatrixMut<'_, T> {
        MatrixMut(self.0)
    }
}
