//! Cholesky factorisation, and positive definite systems.

use std::ops::Range;

use redroc_sys::rocblas::rocblas_side;

use super::failure::{Cause, survivors};
use super::{Failure, OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::operand::RawMatrix;
use crate::blas::{Diagonal, Fill, Scalar};
use crate::matrix::{Matrix, MatrixMut};

/// The largest order that rocSOLVER is given to factor.
///
/// In ROCm 6.4 and 7.2 its kernel lacks a barrier between reading a pivot and overwriting it with its
/// root, which gives wrong factors with no error. Up to this order, only one wave uses what it read.
const BLOCK: i32 = 32;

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
        self.stream().routine("cholesky", || {
            let mut factor = self.triangle(a, fill)?;
            self.require_finite(&factor)?;
            Cause::Indefinite.refuse(self.factor_in_blocks(&mut factor, fill)?, factor.batch())?;
            Ok(Cholesky { solver: self.clone(), factor, fill })
        })
    }

    /// B ← A⁻¹B, for a positive definite matrix whose factor is not wanted.
    ///
    /// It reads `a` and fails as [`cholesky`](Self::cholesky) does, unless `b` is empty. The members
    /// that are positive definite are then solved all the same, and the others keep their `b`.
    #[doc(alias = "posv")]
    pub fn solve_positive_definite<T: Scalar>(&self, a: Matrix<T>, fill: Fill, b: MatrixMut<T>) -> Result<()> {
        self.stream().routine("solve_positive_definite", || {
            let mut a = self.triangle(a, fill)?;
            let n = a.order()?;
            let batch = a.batch();
            let uplo = raw::fill(fill);
            let b = a.partner("b", b.as_matrix(), Some(n), None)?;
            self.require_finite(&a)?;
            if b.is_empty() {
                return Ok(());
            }
            let failures = self.factor_in_blocks(&mut a, fill)?;
            for run in survivors(&failures, batch) {
                let a = a.raw().members(run.clone());
                let b = b.members(run);
                // SAFETY: both have these members, and `b` is writable and was matched to the n×n factor.
                unsafe { self.by_columns(&b, |b| raw::potrs(self, uplo, n, b.cols, &a, b)) }?;
            }
            Cause::Indefinite.refuse(failures, batch)
        })
    }

    /// Overwrites a triangle with its factor, and gives the members that have none.
    fn factor_in_blocks<T: Scalar>(&self, a: &mut OwnedMatrix<T>, fill: Fill) -> Result<Vec<Failure>> {
        let n = a.order()?;
        let batch = a.batch();
        if a.buffer().is_empty() {
            return Ok(Vec::new());
        }
        let info = OwnedMatrix::zeros(self.stream(), (1, 1), (n as usize).div_ceil(BLOCK as usize) * batch)?;
        // SAFETY: `a` is n×n and writable, and `info` has a run of members for each block.
        unsafe { self.factor_rows(&a.raw(), fill, 0..n, &info.raw()) }?;
        let codes = self.stream().clone_dtoh(info.buffer())?;
        let diagonals = self.diagonals(&a.raw())?;
        let failure = |member: usize| {
            let first_code = codes[member..].iter().step_by(batch).enumerate().find(|(_, code)| **code != 0);
            let reported = first_code.map(|(block, code)| block * BLOCK as usize + code.unsigned_abs() as usize - 1);
            // Only an indefinite matrix overflows. The NaN that follows is a pivot that old releases accept.
            let diagonal = &diagonals[member * n as usize..][..n as usize];
            let not_finite = diagonal.iter().position(|pivot| !pivot.__widen().is_finite());
            let pivot = reported.into_iter().chain(not_finite).min()?;
            Some(Failure { member, element: Some((pivot, pivot)) })
        };
        Ok((0..batch).filter_map(failure).collect())
    }

    /// Factors the square on the diagonal that has these rows, by halves.
    ///
    /// # Safety
    ///
    /// `a` must be writable and column-major and have that square, which must start at a multiple of
    /// [`BLOCK`]. `info` must have as many members as `a` for each block up to its end.
    unsafe fn factor_rows<T: Scalar>(
        &self,
        a: &RawMatrix<T>,
        fill: Fill,
        rows: Range<i32>,
        info: &RawMatrix<i32>,
    ) -> Result<()> {
        let Range { start, end } = rows;
        let uplo = raw::fill(fill);
        if end - start <= BLOCK {
            let first = (start / BLOCK) as usize * a.batch;
            let square = a.block(start..end, start..end);
            let info = info.members(first..first + a.batch);
            // SAFETY: the caller's promise.
            return unsafe { raw::potrf(self, uplo, end - start, &square, &info) };
        }
        let middle = start + ((end - start) / 2 + BLOCK - 1) / BLOCK * BLOCK;
        let head = a.block(start..middle, start..middle);
        let tail = a.block(middle..end, middle..end);
        let adjoint = raw::adjoint::<T>();
        let diagonal = Diagonal::NonUnit.raw();
        let (side, op, panel) = match fill {
            Fill::Lower => (rocblas_side::rocblas_side_right, raw::PLAIN, a.block(middle..end, start..middle)),
            Fill::Upper => (rocblas_side::rocblas_side_left, adjoint, a.block(start..middle, middle..end)),
        };
        // SAFETY: the three blocks lie apart within the square, and each call has their own sizes.
        unsafe {
            self.factor_rows(a, fill, start..middle, info)?;
            raw::trsm(self, side, uplo, adjoint, diagonal, panel.rows, panel.cols, &raw::one(), &head, &panel)?;
            raw::herk(self, uplo, op, tail.rows, head.rows, &(-1.0).into(), &panel, &raw::one(), &tail)?;
            self.factor_rows(a, fill, middle..end, info)
        }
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
        solver.stream().routine("solve", || {
            let n = factor.order()?;
            let b = factor.partner("b", b.as_matrix(), Some(n), None)?;
            // SAFETY: `b` is writable, and was matched to the n×n factor.
            unsafe { solver.by_columns(&b, |b| raw::potrs(solver, raw::fill(*fill), n, b.cols, &factor.raw(), b)) }
        })
    }
}
