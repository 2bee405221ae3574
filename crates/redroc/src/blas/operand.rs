//! Full matrices, and how their order and conjugation are told to BLAS.

use redroc_sys::rocblas::rocblas_operation;

use super::Scalar;
use super::check::{inexpressible, int, shape, single};
use crate::hip::Pod;
use crate::hip::library::Span;
use crate::matrix::{Matrix, MatrixMut, Order};
use crate::{Error, Result};

/// How a matrix differs from the column-major one that BLAS sees in its memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Form {
    pub transposed: bool,
    /// Never set for a real type.
    pub conjugated: bool,
}

impl Form {
    pub fn of(order: Order) -> Self {
        Self { transposed: order == Order::RowMajor, conjugated: false }
    }

    pub fn t(self) -> Self {
        Self { transposed: !self.transposed, ..self }
    }

    pub fn conj<T: Scalar>(self) -> Self {
        Self { conjugated: T::COMPLEX && !self.conjugated, ..self }
    }

    /// Two things that go with rows and columns, in the order of the matrix that BLAS sees.
    pub fn stored<V>(self, rows: V, cols: V) -> (V, V) {
        if self.transposed { (cols, rows) } else { (rows, cols) }
    }

    #[inline]
    pub fn operation(self, name: &str) -> Result<rocblas_operation> {
        match (self.transposed, self.conjugated) {
            (false, false) => Ok(rocblas_operation::rocblas_operation_none),
            (true, false) => Ok(rocblas_operation::rocblas_operation_transpose),
            (true, true) => Ok(rocblas_operation::rocblas_operation_conjugate_transpose),
            (false, true) => Err(Self::lone_conjugate(name)),
        }
    }

    /// Checks that the stored matrix serves for this one, given that it has the symmetry.
    pub fn check_symmetry<T: Scalar>(self, name: &str, symmetry: Symmetry) -> Result<()> {
        // Transposing a Hermitian matrix conjugates it.
        let by_order = T::COMPLEX && symmetry == Symmetry::Hermitian && self.transposed;
        if self.conjugated == by_order { Ok(()) } else { Err(Self::lone_conjugate(name)) }
    }

    #[cold]
    pub fn lone_conjugate(name: &str) -> Error {
        inexpressible(format!(
            "this needs `{name}` conjugated but not transposed, which BLAS cannot do; store it in the other order \
             (`geam` converts)"
        ))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Symmetry {
    Symmetric,
    Hermitian,
}

/// A [`Matrix`], which converts into this, or its conjugate transpose from [`Matrix::h`].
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
    /// Its conjugate transpose, over the same memory.
    #[must_use]
    pub fn h(self) -> Operand<'a, T> {
        Operand { matrix: self.t(), conjugated: T::COMPLEX }
    }
}

/// A full matrix, or a batch, as rocBLAS takes it.
pub(crate) struct RawMatrix<'a, T> {
    pub span: Span<'a>,
    pub data: *mut T,
    pub rows: i32,
    pub cols: i32,
    pub ld: i32,
    pub form: Form,
    pub batch: usize,
    pub stride: i64,
}

impl<'a, T: Pod> RawMatrix<'a, T> {
    #[inline]
    pub fn batch(name: &str, operand: impl Into<Operand<'a, T>>) -> Result<Self> {
        let Operand { matrix, conjugated } = operand.into();
        let layout = matrix.layout();
        let (run, runs) = layout.runs();
        // Distances that are never stepped may be anything, but rocBLAS checks them all the same.
        let ld = if run == 0 || runs <= 1 { run.max(1) } else { layout.ld };
        let stride = if layout.batch > 1 && run > 0 && runs > 0 { layout.stride } else { 0 };
        int(name, runs.saturating_sub(1).saturating_mul(ld).saturating_add(run))?;
        Ok(Self {
            span: matrix.view.span(),
            data: matrix.view.raw(),
            rows: int(name, layout.rows)?,
            cols: int(name, layout.cols)?,
            ld: int(name, ld)?,
            form: Form { conjugated, ..Form::of(layout.order) },
            batch: layout.batch,
            stride: int(name, stride)?.into(),
        })
    }

    pub fn single(name: &str, operand: impl Into<Operand<'a, T>>) -> Result<Self> {
        Self::batch(name, operand).and_then(|matrix| single(name, matrix.batch).map(|()| matrix))
    }

    pub fn output(name: &str, matrix: &'a MatrixMut<T>) -> Result<Self> {
        Self::single(name, matrix.as_matrix())
    }

    #[inline]
    pub fn shaped(self, name: &str, rows: i32, cols: i32) -> Result<Self> {
        shape(name, (self.rows, self.cols), (rows, cols)).map(|()| self)
    }

    /// Its part in the transposed equation if `output` is row-major, since BLAS writes by columns.
    #[inline]
    pub fn facing(self, output: Form) -> Self {
        if output.transposed { Self { rows: self.cols, cols: self.rows, form: self.form.t(), ..self } } else { self }
    }
}
