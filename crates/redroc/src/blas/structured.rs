//! Banded matrices, and triangles in full, banded and packed storage.

use redroc_sys::rocblas::{rocblas_diagonal, rocblas_fill};

use super::Scalar;
use super::check::{fits, inexpressible, int, square};
use super::operand::{Form, RawMatrix};
use crate::hip::{DevicePtr, DevicePtrMut, HipView};
pub use crate::matrix::{Diagonal, Fill};
use crate::matrix::{Matrix, MatrixMut, Order};
use crate::{Error, Result};

impl Diagonal {
    pub(crate) fn raw(self) -> rocblas_diagonal {
        match self {
            Self::NonUnit => rocblas_diagonal::rocblas_diagonal_non_unit,
            Self::Unit => rocblas_diagonal::rocblas_diagonal_unit,
        }
    }
}

/// Where the diagonals of a banded matrix lie in a buffer.
///
/// Element (i, j) is at `j * ld + above + i - j` if column-major, and at `i * ld + below + j - i` if
/// row-major. The buffer must hold the unused corners too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Band {
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub cols: usize,
    /// The number of diagonals below the main one.
    pub below: usize,
    /// The number of diagonals above the main one.
    pub above: usize,
    /// Whether columns or rows are contiguous.
    pub order: Order,
    /// Elements from one column or row to the next: at least `below + above + 1`.
    pub ld: usize,
}

/// A banded matrix to read. It is known to lie within its buffer.
#[derive(Clone, Copy, Debug)]
pub struct Banded<'a, T> {
    pub(super) view: HipView<'a, T>,
    pub(super) form: Form,
    /// The rows and columns of the matrix that BLAS sees.
    pub(super) size: (i32, i32),
    /// Its diagonals below and above the main one.
    pub(super) width: (i32, i32),
    pub(super) ld: i32,
}

impl<'a, T: Scalar> Banded<'a, T> {
    /// Checks that the band fits the buffer, at whose start it begins.
    pub fn new(buffer: &'a impl DevicePtr<T>, band: Band) -> Result<Self> {
        let Band { rows, cols, below, above, order, ld } = band;
        let view = buffer.as_view();
        let form = Form::of(order);
        let width = below as u128 + above as u128 + 1;
        if (ld as u128) < width {
            return Err(Error::invalid(format!(
                "a band of {width} diagonals needs a leading dimension of at least {width}, not {ld}"
            )));
        }
        let runs = form.stored(rows, cols).1 as u128;
        let needed = if rows == 0 || cols == 0 { 0 } else { (runs - 1) * ld as u128 + width };
        fits(view.len(), needed, format_args!("a {rows}×{cols} band with leading dimension {ld}"))?;
        // Kernels add a width to a row or column number.
        int("band", (needed as usize).max(rows.max(cols).saturating_add(ld)))?;
        let size = form.stored(rows as i32, cols as i32);
        let width = form.stored(below as i32, above as i32);
        Ok(Self { view, form, size, width, ld: ld as i32 })
    }

    /// Its transpose, over the same memory.
    #[must_use]
    pub fn t(self) -> Self {
        Self { form: self.form.t(), ..self }
    }

    /// Its conjugate transpose, over the same memory.
    #[must_use]
    pub fn h(self) -> Self {
        Self { form: self.form.t().conj::<T>(), ..self }
    }

    /// The band as a triangle. It must be square, with diagonals on one side of the main one only.
    pub fn triangle(self) -> Result<Triangle<'a, T>> {
        let Self { view, form, size, width, ld } = self;
        let (fill, k) = match width {
            (0, k) => (Fill::Upper, k),
            (k, 0) => (Fill::Lower, k),
            _ => return Err(Error::invalid("a triangle's band must have `below` or `above` zero")),
        };
        let n = square("a triangle", form.stored(size.0, size.1))?;
        Ok(Triangle { view, n, form, fill: stored(fill, false), storage: Storage::Banded { k, ld } })
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Storage {
    Full { ld: i32 },
    Banded { k: i32, ld: i32 },
    Packed,
}

/// One triangle of a square matrix, to read as a triangular, symmetric or Hermitian matrix.
///
/// It comes from [`Matrix::triangle`], [`Banded::triangle`] or [`Triangle::packed`], and its storage
/// picks the BLAS routine: [`trmv`](super::Trmv::trmv) is also `tbmv` and `tpmv`.
#[derive(Clone, Copy, Debug)]
pub struct Triangle<'a, T> {
    pub(super) view: HipView<'a, T>,
    pub(super) n: i32,
    pub(super) form: Form,
    /// Of the matrix that BLAS sees.
    pub(super) fill: rocblas_fill,
    pub(super) storage: Storage,
}

/// One triangle of a symmetric or Hermitian matrix, to update.
///
/// It comes from [`MatrixMut::triangle`] or [`TriangleMut::packed`].
#[derive(Debug)]
pub struct TriangleMut<'a, T>(pub(super) Triangle<'a, T>);

impl<'a, T: Scalar> Triangle<'a, T> {
    /// The triangle of an n×n matrix whose columns, or rows, follow each other with no gaps.
    pub fn packed(buffer: &'a impl DevicePtr<T>, n: usize, fill: Fill, order: Order) -> Result<Self> {
        let view = buffer.as_view();
        let form = Form::of(order);
        let needed = n as u128 * (n as u128 + 1) / 2;
        fits(view.len(), needed, format_args!("a packed {n}×{n} triangle"))?;
        // Kernels form n(n + 1) before they halve it.
        int("n", (needed as usize).saturating_mul(2))?;
        Ok(Self { view, n: n as i32, form, fill: stored(fill, form.transposed), storage: Storage::Packed })
    }

    /// Its transpose, over the same memory: an upper triangle becomes a lower one.
    #[must_use]
    pub fn t(self) -> Self {
        Self { form: self.form.t(), ..self }
    }

    /// Its conjugate transpose, over the same memory.
    #[must_use]
    pub fn h(self) -> Self {
        Self { form: self.form.t().conj::<T>(), ..self }
    }

    /// The leading dimension, for a routine that takes full storage only.
    pub(super) fn full_ld(&self, name: &str) -> Result<i32> {
        match self.storage {
            Storage::Full { ld } => Ok(ld),
            _ => Err(inexpressible(format!("`{name}` must be in full storage, not banded or packed"))),
        }
    }
}

impl<'a, T: Scalar> TriangleMut<'a, T> {
    /// As [`Triangle::packed`].
    pub fn packed(buffer: &'a mut impl DevicePtrMut<T>, n: usize, fill: Fill, order: Order) -> Result<Self> {
        Triangle::packed(buffer, n, fill, order).map(Self)
    }

    /// The same triangle for a shorter time, to pass to a call and keep.
    pub fn reborrow(&mut self) -> TriangleMut<'_, T> {
        TriangleMut(self.0)
    }
}

impl<'a, T: Scalar> Matrix<'a, T> {
    /// One of its triangles. It must be square, and not a batch.
    pub fn triangle(self, fill: Fill) -> Result<Triangle<'a, T>> {
        let RawMatrix { rows, cols, ld, form, .. } = RawMatrix::single("matrix", self)?;
        let n = square("a triangle", (rows, cols))?;
        let fill = stored(fill, form.transposed);
        Ok(Triangle { view: self.view, n, form, fill, storage: Storage::Full { ld } })
    }
}

impl<'a, T: Scalar> MatrixMut<'a, T> {
    /// One of its triangles. It must be square, and not a batch.
    pub fn triangle(self, fill: Fill) -> Result<TriangleMut<'a, T>> {
        self.into_matrix().triangle(fill).map(TriangleMut)
    }
}

fn stored(fill: Fill, transposed: bool) -> rocblas_fill {
    if (fill == Fill::Upper) != transposed {
        rocblas_fill::rocblas_fill_upper
    } else {
        rocblas_fill::rocblas_fill_lower
    }
}
