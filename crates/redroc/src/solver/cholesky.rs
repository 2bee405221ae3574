//! Cholesky factorisation, and positive definite systems.

use super::failure::Cause;
use super::{OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::{Fill, Scalar};
use crate::matrix::{Matrix, MatrixMut};

/// A = LLᴴ or A = UᴴU, for one matrix or each of a batch. It comes from [`RocSolver::cholesky`].
#[derive(Debug)]
pub struct Cholesky<T: Scalar> {
    solver: RocSolver,
    factor: OwnedMatrix<T>,
    fill: Fill,
}

impl RocSolver {
    /// Factors the symmetric or Hermitian matrix that is given by one triangle of `a`.
    ///
    /// It fails with [`ErrorKind::NotPositiveDefinite`](crate::ErrorKind::NotPositiveDefinite) if it is not.
    #[doc(alias = "potrf")]
    pub fn cholesky<T: Scalar>(&self, a: Matrix<T>, fill: Fill) -> Result<Cholesky<T>> {
        self.routine("cholesky", || {
            let factor = self.triangle(a, fill)?;
            self.require_finite(&factor)?;
            let (n, info) = (factor.order()?, self.info(&factor)?);
            // SAFETY: both are new, and the matrix is n×n.
            unsafe { raw::potrf(self, raw::fill(fill), n, &factor.raw(), &info.raw()) }?;
            self.check(&info, Cause::Indefinite).map(|()| Cholesky { solver: self.clone(), factor, fill })
        })
    }

    /// B ← A⁻¹B, for a positive definite matrix whose factor is not wanted.
    ///
    /// It reads `a` and fails as [`cholesky`](Self::cholesky) does, unless `b` is empty. The members
    /// that are positive definite are then solved all the same, and the others keep their `b`.
    #[doc(alias = "posv")]
    pub fn solve_positive_definite<T: Scalar>(&self, a: Matrix<T>, fill: Fill, b: MatrixMut<T>) -> Result<()> {
        self.routine("solve_positive_definite", || {
            let a = self.triangle(a, fill)?;
            let (n, info) = (a.order()?, self.info(&a)?);
            let b = a.partner("b", b.as_matrix(), Some(n), None)?;
            self.require_finite(&a)?;
            // SAFETY: `b` is writable and was matched to the n×n matrix, and the rest is new.
            unsafe { self.by_columns(&b, |b| raw::posv(self, raw::fill(fill), n, b.cols, &a.raw(), b, &info.raw())) }?;
            self.check(&info, Cause::Indefinite)
        })
    }
}

impl<T: Scalar> Cholesky<T> {
    /// L or U, as [`fill`](Self::fill) says, with zeros in the other triangle.
    pub fn factor(&self) -> &OwnedMatrix<T> {
        &self.factor
    }

    /// The triangle that was read, and that the factor fills.
    pub fn fill(&self) -> Fill {
        self.fill
    }

    /// B ← A⁻¹B. It does not wait.
    #[doc(alias = "potrs")]
    pub fn solve(&self, b: MatrixMut<T>) -> Result<()> {
        let Self { solver, factor, fill } = self;
        solver.routine("solve", || {
            let n = factor.order()?;
            let b = factor.partner("b", b.as_matrix(), Some(n), None)?;
            // SAFETY: `b` is writable, and was matched to the n×n factor.
            unsafe { solver.by_columns(&b, |b| raw::potrs(solver, raw::fill(*fill), n, b.cols, &factor.raw(), b)) }
        })
    }
}
