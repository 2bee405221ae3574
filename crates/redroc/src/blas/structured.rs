//! BLAS operands of which only a part is stored: banded matrices, and triangles in full, banded and packed storage.
//!
//! Each constructor checks the operand against its buffer, and restates it for the *stored matrix*: the column-major
//! matrix that BLAS sees in the same memory. For a row-major operand that is the transpose, so rows and columns change
//! places, and so do the upper and lower triangles. The operand's [`Form`] records the way back. `.t()` and `.h()`
//! change only the form.

use redroc_sys::rocblas::{rocblas_diagonal, rocblas_fill};

use super::Scalar;
use super::check::{buffer_holds, square, to_i32, unsupported};
use super::operand::{Form, RawMatrix};
use crate::hip::{DevicePtr, DevicePtrMut, HipView};
pub use crate::matrix::{Diagonal, Fill};
use crate::matrix::{Matrix, MatrixMut, Order};
use crate::{Error, Result};

impl Diagonal {
    /// The `diag` argument of a triangular routine.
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
    pub(super) stored_rows: i32,
    pub(super) stored_cols: i32,
    /// The stored matrix's diagonals below the main one: BLAS's `kl`.
    pub(super) below: i32,
    /// The stored matrix's diagonals above the main one: BLAS's `ku`.
    pub(super) above: i32,
    pub(super) ld: i32,
}

impl<'a, T: Scalar> Banded<'a, T> {
    /// Views `buffer` as a banded matrix that starts at the buffer's first element.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `ld` is less than the number of diagonals, if the
    /// buffer is too short, or if the band's indices would pass 2³¹ − 1.
    pub fn new(buffer: &'a impl DevicePtr<T>, band: Band) -> Result<Self> {
        let Band { rows, cols, below, above, order, ld } = band;
        let view = buffer.as_view();
        let form = Form::of(order);
        let diagonals = below as u128 + above as u128 + 1;
        if (ld as u128) < diagonals {
            return Err(Error::invalid(format!(
                "a band of {diagonals} diagonals needs a leading dimension of at least {diagonals}, not {ld}"
            )));
        }

        let (stored_rows, stored_cols) = form.swap_if_transposed(rows, cols);
        let needed = if rows == 0 || cols == 0 { 0 } else { (stored_cols as u128 - 1) * ld as u128 + diagonals };
        buffer_holds(view.len(), needed, format_args!("a {rows}×{cols} band with leading dimension {ld}"))?;

        // The kernels add a bandwidth, which is less than `ld`, to a row or column number.
        let largest_index = rows.max(cols).saturating_add(ld);
        // `to_i32` fails above `i32::MAX`. Its result is not needed: the check makes the casts below lossless.
        to_i32("band", largest_index.max(needed as usize))?;

        let (below, above) = form.swap_if_transposed(below as i32, above as i32);
        Ok(Self {
            view,
            form,
            stored_rows: stored_rows as i32,
            stored_cols: stored_cols as i32,
            below,
            above,
            ld: ld as i32,
        })
    }

    /// The transpose, over the same memory.
    #[must_use]
    pub fn t(self) -> Self {
        Self { form: self.form.t(), ..self }
    }

    /// The conjugate transpose, over the same memory.
    #[must_use]
    pub fn h(self) -> Self {
        Self { form: self.form.t().conj::<T>(), ..self }
    }

    /// The band as a triangle, for the triangular, symmetric and Hermitian routines.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the band has diagonals on both sides of the main one,
    /// or is not square.
    pub fn triangle(self) -> Result<Triangle<'a, T>> {
        let Self { view, form, stored_rows, stored_cols, below, above, ld } = self;
        let (fill, k) = match (below, above) {
            (0, k) => (rocblas_fill::rocblas_fill_upper, k),
            (k, 0) => (rocblas_fill::rocblas_fill_lower, k),
            _ => return Err(Error::invalid("a triangle's band must have `below` or `above` zero")),
        };
        let n = square("a triangle", form.swap_if_transposed(stored_rows, stored_cols))?;
        Ok(Triangle { view, n, form, fill, storage: Storage::Banded { k, ld } })
    }
}

/// BLAS's three ways of storing a triangle. `ld` is the leading dimension.
#[derive(Clone, Copy, Debug)]
pub(super) enum Storage {
    /// Within a whole square matrix, whose other triangle is unused.
    Full { ld: i32 },
    /// As a [`Band`] of the main diagonal and `k` others.
    Banded { k: i32, ld: i32 },
    /// Column after column, with no gaps.
    Packed,
}

/// One triangle of a square matrix, to read as a triangular, symmetric or Hermitian matrix.
///
/// It comes from [`Matrix::triangle`], [`Banded::triangle`] or [`Triangle::packed`], and its storage
/// picks the BLAS routine: [`trmv`](super::Trmv::trmv) is also `tbmv` and `tpmv`.
#[derive(Clone, Copy, Debug)]
pub struct Triangle<'a, T> {
    pub(super) view: HipView<'a, T>,
    /// The order of the matrix: its number of rows, and of columns.
    pub(super) n: i32,
    pub(super) form: Form,
    /// The triangle of the stored matrix that holds the values: BLAS's `uplo`.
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
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the buffer has fewer than n(n + 1)/2 elements, or if
    /// n(n + 1) is above 2³¹ − 1.
    pub fn packed(buffer: &'a impl DevicePtr<T>, n: usize, fill: Fill, order: Order) -> Result<Self> {
        let view = buffer.as_view();
        let form = Form::of(order);
        let needed = n as u128 * (n as u128 + 1) / 2;
        buffer_holds(view.len(), needed, format_args!("a packed {n}×{n} triangle"))?;
        // Kernels form n(n + 1) before they halve it.
        to_i32("n", (needed as usize).saturating_mul(2))?;
        Ok(Self { view, n: n as i32, form, fill: stored_fill(fill, form), storage: Storage::Packed })
    }

    /// The transpose, over the same memory: an upper triangle becomes a lower one.
    #[must_use]
    pub fn t(self) -> Self {
        Self { form: self.form.t(), ..self }
    }

    /// The conjugate transpose, over the same memory.
    #[must_use]
    pub fn h(self) -> Self {
        Self { form: self.form.t().conj::<T>(), ..self }
    }

    /// The leading dimension, for a routine that takes full storage only.
    pub(super) fn full_ld(&self, name: &str) -> Result<i32> {
        match self.storage {
            Storage::Full { ld } => Ok(ld),
            _ => Err(unsupported(format!("`{name}` must be in full storage, not banded or packed"))),
        }
    }
}

impl<'a, T: Scalar> TriangleMut<'a, T> {
    /// Like [`Triangle::packed`], for a triangle to update.
    ///
    /// # Errors
    ///
    /// As for [`Triangle::packed`].
    pub fn packed(buffer: &'a mut impl DevicePtrMut<T>, n: usize, fill: Fill, order: Order) -> Result<Self> {
        Triangle::packed(buffer, n, fill, order).map(Self)
    }

    /// Borrows the triangle for a shorter time, so that it can be passed to a call and used again afterwards.
    pub fn reborrow(&mut self) -> TriangleMut<'_, T> {
        TriangleMut(self.0)
    }
}

impl<'a, T: Scalar> Matrix<'a, T> {
    /// One triangle of the matrix, for the triangular, symmetric and Hermitian routines.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the matrix is a batch, is not square, or spans more
    /// than 2³¹ − 1 elements.
    pub fn triangle(self, fill: Fill) -> Result<Triangle<'a, T>> {
        let RawMatrix { rows, cols, ld, form, .. } = RawMatrix::single("matrix", self)?;
        let n = square("a triangle", (rows, cols))?;
        let fill = stored_fill(fill, form);
        Ok(Triangle { view: self.view, n, form, fill, storage: Storage::Full { ld } })
    }
}

impl<'a, T: Scalar> MatrixMut<'a, T> {
    /// One triangle of the matrix, for the symmetric and Hermitian updates.
    ///
    /// # Errors
    ///
    /// As for [`Matrix::triangle`].
    pub fn triangle(self, fill: Fill) -> Result<TriangleMut<'a, T>> {
        self.into_matrix().triangle(fill).map(TriangleMut)
    }
}

/// The triangle of the stored matrix that holds the triangle `fill` of the caller's matrix.
fn stored_fill(fill: Fill, form: Form) -> rocblas_fill {
    match (fill, form.transposed) {
        (Fill::Upper, false) | (Fill::Lower, true) => rocblas_fill::rocblas_fill_upper,
        (Fill::Lower, false) | (Fill::Upper, true) => rocblas_fill::rocblas_fill_lower,
    }
}
