//! Turns general matrices into rocBLAS's operands, by expressing row-major order and conjugation in column-major terms.
//!
//! BLAS reads every matrix by columns. Call what it sees in memory the *stored matrix*. For a column-major matrix that
//! is the matrix itself, and for a row-major matrix it is the transpose. A [`Form`] records how the caller's matrix
//! differs from the stored matrix, and becomes the `trans` argument of a routine:
//!
//! | Transposed | Conjugated | `trans` |
//! | --- | --- | --- |
//! | no | no | N |
//! | yes | no | T |
//! | yes | yes | C |
//! | no | yes | BLAS has none, so the call is refused |
//!
//! An output has no `trans` argument. So for a row-major output, a routine transposes its whole equation: C = AB
//! becomes Cᵀ = BᵀAᵀ. [`RawMatrix`] holds a checked operand as the C functions take it, for `blas` and `solver`.

use redroc_sys::rocblas::rocblas_operation;

use super::Scalar;
use super::check::{shape, single, to_i32, unsupported};
use crate::hip::Pod;
use crate::hip::library::Span;
use crate::matrix::{Matrix, MatrixMut, Order};
use crate::{Error, Result};

/// The operation that turns the stored matrix into the caller's matrix: `op` in BLAS's `op(A)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Form {
    pub transposed: bool,
    /// Never set for a real type.
    pub conjugated: bool,
}

impl Form {
    /// The form of an unconjugated matrix that is stored in this order.
    pub fn of(order: Order) -> Self {
        Self { transposed: order == Order::RowMajor, conjugated: false }
    }

    /// The form of the transpose.
    pub fn t(self) -> Self {
        Self { transposed: !self.transposed, ..self }
    }

    /// The form of the conjugate.
    pub fn conj<T: Scalar>(self) -> Self {
        Self { conjugated: T::COMPLEX && !self.conjugated, ..self }
    }

    /// Converts a pair of values for the rows and the columns of the caller's matrix to the pair for the stored matrix,
    /// or back.
    pub fn swap_if_transposed<V>(self, for_rows: V, for_cols: V) -> (V, V) {
        if self.transposed { (for_cols, for_rows) } else { (for_rows, for_cols) }
    }

    /// The `trans` argument for the operand `name`. Conjugation without transposition is an error.
    #[inline]
    pub fn operation(self, name: &str) -> Result<rocblas_operation> {
        match (self.transposed, self.conjugated) {
            (false, false) => Ok(rocblas_operation::rocblas_operation_none),
            (true, false) => Ok(rocblas_operation::rocblas_operation_transpose),
            (true, true) => Ok(rocblas_operation::rocblas_operation_conjugate_transpose),
            (false, true) => Err(Self::conjugate_only_error(name)),
        }
    }

    /// Checks that a matrix with this symmetry equals its stored matrix, for a routine with no `trans` argument.
    ///
    /// A symmetric matrix equals its transpose, and a Hermitian matrix equals its conjugate transpose.
    pub fn check_symmetry<T: Scalar>(self, name: &str, symmetry: Symmetry) -> Result<()> {
        // Transposing a Hermitian matrix conjugates it, so the form must conjugate it back. Otherwise it must not.
        let transpose_conjugates = T::COMPLEX && symmetry == Symmetry::Hermitian && self.transposed;
        if self.conjugated == transpose_conjugates { Ok(()) } else { Err(Self::conjugate_only_error(name)) }
    }

    #[cold]
    fn conjugate_only_error(name: &str) -> Error {
        unsupported(format!(
            "this needs `{name}` conjugated but not transposed, which BLAS cannot do; store it in the other order \
             (`geam` converts)"
        ))
    }
}

/// Which routine of a pair such as `symv` and `hemv` is meant. For real types the two are the same.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Symmetry {
    Symmetric,
    Hermitian,
}

/// An input matrix that may be conjugated. Any [`Matrix`] converts into an `Operand`, and [`Matrix::h`] gives one for
/// the conjugate transpose.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a, T> {
    matrix: Matrix<'a, T>,
    conjugated: bool,
}

impl<'a, T> From<Matrix<'a, T>> for Operand<'a, T> {
    fn from(matrix: Matrix<'a, T>) -> Self {
        Self { matrix, conjugated: false }
    }
}

impl<'a, T: Scalar> Matrix<'a, T> {
    /// The conjugate transpose, over the same memory.
    #[must_use]
    pub fn h(self) -> Operand<'a, T> {
        Operand { matrix: self.t(), conjugated: T::COMPLEX }
    }
}

/// A general matrix, or a batch, as rocBLAS takes it. Each matrix spans at most `i32::MAX` elements.
pub(crate) struct RawMatrix<'a, T> {
    /// The buffer's memory, which a call lists so that it runs after other streams' work on that memory.
    pub span: Span<'a>,
    /// The first element of the first matrix.
    pub data: *mut T,
    /// The rows of the caller's matrix. They are the columns of the stored matrix if `form` is transposed.
    pub rows: i32,
    /// The columns of the caller's matrix.
    pub cols: i32,
    /// The leading dimension of the stored matrix, which is at least 1.
    pub ld: i32,
    pub form: Form,
    /// The number of matrices.
    pub batch: usize,
    /// Elements from one matrix to the next. Zero repeats one matrix.
    pub stride: i64,
}

impl<'a, T: Pod> RawMatrix<'a, T> {
    /// Converts the argument `name`, which may be a batch. Fails if a size or the extent does not fit an `i32`.
    #[inline]
    pub fn batch(name: &str, operand: impl Into<Operand<'a, T>>) -> Result<Self> {
        let Operand { matrix, conjugated } = operand.into();
        let layout = matrix.layout();
        // `runs` gives the length of a contiguous row or column, and their number: the stored matrix's shape.
        let (stored_rows, stored_cols) = layout.runs();
        let is_empty = stored_rows == 0 || stored_cols == 0;

        // A leading dimension or stride that leads to no element may be anything, but rocBLAS would still check it.
        let ld = if is_empty || stored_cols == 1 { stored_rows.max(1) } else { layout.ld };
        let stride = if is_empty || layout.batch <= 1 { 0 } else { layout.stride };

        let extent = stored_cols.saturating_sub(1).saturating_mul(ld).saturating_add(stored_rows);
        // Only a check: some of rocBLAS's kernels index a matrix with 32 bits.
        to_i32(name, extent)?;
        Ok(Self {
            span: matrix.view.span(),
            data: matrix.view.raw(),
            rows: to_i32(name, layout.rows)?,
            cols: to_i32(name, layout.cols)?,
            ld: to_i32(name, ld)?,
            form: Form { conjugated, ..Form::of(layout.order) },
            batch: layout.batch,
            stride: to_i32(name, stride)?.into(),
        })
    }

    /// Converts the argument `name`, which must be one matrix and not a batch.
    pub fn single(name: &str, operand: impl Into<Operand<'a, T>>) -> Result<Self> {
        let matrix = Self::batch(name, operand)?;
        single(name, matrix.batch)?;
        Ok(matrix)
    }

    /// Like [`single`](Self::single), for a matrix that the routine writes.
    pub fn output(name: &str, matrix: &'a MatrixMut<T>) -> Result<Self> {
        Self::single(name, matrix.as_matrix())
    }

    /// Returns the matrix if it is `rows` by `cols`, and otherwise an error about the argument `name`.
    #[inline]
    pub fn require_shape(self, name: &str, rows: i32, cols: i32) -> Result<Self> {
        shape(name, (self.rows, self.cols), (rows, cols))?;
        Ok(self)
    }

    /// Transposes this operand if the routine's `output` is row-major, as part of transposing the whole equation.
    #[inline]
    pub fn transpose_if_row_major(self, output: Form) -> Self {
        if output.transposed { Self { rows: self.cols, cols: self.rows, form: self.form.t(), ..self } } else { self }
    }
}
