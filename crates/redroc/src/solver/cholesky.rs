//! Factors positive definite matrices by Cholesky's method with rocSOLVER, and solves linear systems with the factor.
//!
//! In ROCm 6.4 and 7.2, the kernel of `potrf` lacks a barrier between reading a pivot and overwriting it with its root.
//! That gives wrong factors with no error, once a second wave uses what it read. So rocSOLVER only factors diagonal
//! blocks of up to [`BLOCK`] rows, and this file does the rest by recursion on halves, with rocBLAS. For a lower
//! triangle:
//!
//! ```text
//! [ A₁₁     ]    1. factor A₁₁ = L₁₁L₁₁ᴴ   (recursion, down to potrf)
//! [ A₂₁ A₂₂ ]    2. L₂₁ = A₂₁L₁₁⁻ᴴ         (trsm)
//!                3. A₂₂ ← A₂₂ − L₂₁L₂₁ᴴ    (herk)
//!                4. factor A₂₂             (recursion)
//! ```
//!
//! An upper triangle takes the conjugate transpose of each step. Every step runs on all members (the matrices of the
//! batch) at once, and the pivots are checked at the end.

use std::ops::Range;

use redroc_sys::rocblas::rocblas_side;

use super::failure::{Cause, successful_ranges};
use super::{Failure, OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::operand::RawMatrix;
use crate::blas::{Diagonal, Fill, Scalar};
use crate::matrix::{Matrix, MatrixMut};

/// The most rows that `potrf` is given: the lanes of the smaller of the two wave sizes, 32 and 64. Up to this size,
/// only one wave uses the pivot that it read.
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
    /// # Errors
    ///
    /// [`NotPositiveDefinite`](crate::ErrorKind::NotPositiveDefinite) if the matrix is not positive definite,
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `a` is not square or the triangle is not finite, and
    /// the [common errors](super#errors).
    #[doc(alias = "potrf")]
    pub fn cholesky<T: Scalar>(&self, a: Matrix<T>, fill: Fill) -> Result<Cholesky<T>> {
        // `routine` fails during a graph capture, lets none begin, and starts each error with the method's name.
        self.stream().routine("cholesky", || {
            let mut factor = self.triangle_working_copy(a, fill)?;
            self.require_finite(&factor)?;
            let failures = self.factor_in_blocks(&mut factor, fill)?;
            Cause::Indefinite.error_if_any(failures, factor.batch())?;
            Ok(Cholesky { solver: self.clone(), factor, fill })
        })
    }

    /// B ← A⁻¹B, for a positive definite matrix whose factor is not wanted. A is given by one triangle of `a`.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `b` does not have as many rows and members as `a`.
    ///
    /// Otherwise as for [`cholesky`](Self::cholesky), though nothing is factored if `b` is empty. When some members are
    /// not positive definite, the others are solved all the same, and those that failed keep their `b`.
    #[doc(alias = "posv")]
    pub fn solve_positive_definite<T: Scalar>(&self, a: Matrix<T>, fill: Fill, b: MatrixMut<T>) -> Result<()> {
        self.stream().routine("solve_positive_definite", || {
            let mut a = self.triangle_working_copy(a, fill)?;
            let n = a.order()?;
            let batch = a.batch();
            let uplo = raw::fill(fill);
            // `b` must have n rows and as many members as `a`. `None` allows any number of columns.
            let b = a.matching_operand("b", b.as_matrix(), Some(n), None)?;
            self.require_finite(&a)?;
            if b.is_empty() {
                return Ok(());
            }

            let failures = self.factor_in_blocks(&mut a, fill)?;
            for members in successful_ranges(&failures, batch) {
                let a = a.raw().members(members.clone());
                let b = b.members(members);
                // `potrs` solves with the factor, in place. `with_col_major` passes a row-major `b` through a copy.
                // SAFETY: both have these members, and `b` is writable and was matched to the n×n factor.
                unsafe { self.with_col_major(&b, |b| raw::potrs(self, uplo, n, b.cols, &a, b)) }?;
            }
            Cause::Indefinite.error_if_any(failures, batch)
        })
    }

    /// Overwrites the triangle `fill` of each member with its factor, and returns the members that are not positive
    /// definite.
    fn factor_in_blocks<T: Scalar>(&self, a: &mut OwnedMatrix<T>, fill: Fill) -> Result<Vec<Failure>> {
        let n = a.order()?;
        let batch = a.batch();
        if a.buffer().is_empty() {
            return Ok(Vec::new());
        }

        // `potrf` writes LAPACK's status codes, in which zero means success, through `info.raw()`. `info` has the codes
        // of all members for the first diagonal block, then those for the second, and so on.
        let blocks = (n as usize).div_ceil(BLOCK as usize);
        let info = OwnedMatrix::zeros(self.stream(), (1, 1), blocks * batch)?;
        // SAFETY: `a` is n×n and writable, and `info` has `batch` codes for each block.
        unsafe { self.factor_diagonal_block(&a.raw(), fill, 0..n, &info.raw()) }?;

        let codes = self.stream().clone_dtoh(info.buffer())?;
        let diagonals = self.diagonals(&a.raw())?;
        let mut failures = Vec::new();
        for (member, diagonal) in diagonals.chunks(n as usize).enumerate() {
            // This member's code for each diagonal block.
            let block_codes = codes[member..].iter().copied().step_by(batch);
            if let Some(pivot) = first_bad_pivot(block_codes, diagonal) {
                failures.push(Failure::at_pivot(member, pivot));
            }
        }
        Ok(failures)
    }

    /// Factors the square on the diagonal that has these rows, by the recursion in the module's comment.
    ///
    /// # Safety
    ///
    /// `a` must be writable and column-major and have that square, which must start at a multiple of
    /// [`BLOCK`]. `info` must have as many members as `a` for each block up to its end.
    unsafe fn factor_diagonal_block<T: Scalar>(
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
            // SAFETY: the caller vouches for the square, and for this block's codes in `info`.
            return unsafe { raw::potrf(self, uplo, end - start, &square, &info) };
        }

        // The first half is rounded up to whole blocks, so that the second half starts at a multiple of `BLOCK` too.
        let half = (end - start) / 2;
        let middle = start + (half + BLOCK - 1) / BLOCK * BLOCK;
        let a11 = a.block(start..middle, start..middle);
        let a22 = a.block(middle..end, middle..end);
        let adjoint = raw::adjoint::<T>();
        let diagonal = Diagonal::NonUnit.raw();
        // The panel is A₂₁, or A₁₂ in an upper triangle. `side` is where `trsm` applies the inverse of the first
        // factor, and `op` says whether `herk` subtracts panel·panelᴴ or panelᴴ·panel.
        let (side, op, panel) = match fill {
            Fill::Lower => (rocblas_side::rocblas_side_right, raw::NO_TRANSPOSE, a.block(middle..end, start..middle)),
            Fill::Upper => (rocblas_side::rocblas_side_left, adjoint, a.block(start..middle, middle..end)),
        };
        // SAFETY: the three blocks lie apart within the square, and each call has their own sizes.
        unsafe {
            self.factor_diagonal_block(a, fill, start..middle, info)?;
            raw::trsm(self, side, uplo, adjoint, diagonal, panel.rows, panel.cols, &raw::one(), &a11, &panel)?;
            raw::herk(self, uplo, op, a22.rows, a11.rows, &(-1.0).into(), &panel, &raw::one(), &a22)?;
            self.factor_diagonal_block(a, fill, middle..end, info)
        }
    }
}

/// The first bad pivot of one member, from 0, given `potrf`'s code for each of its blocks and its factor's diagonal.
fn first_bad_pivot<T: Scalar>(block_codes: impl Iterator<Item = i32>, diagonal: &[T]) -> Option<usize> {
    // A code that is not zero is the number of the bad pivot within its block, from 1.
    let failed_block = block_codes.enumerate().find(|&(_, code)| code != 0);
    let reported = failed_block.map(|(block, code)| block * BLOCK as usize + code.unsigned_abs() as usize - 1);

    // Only an indefinite matrix overflows. That leads to a pivot that is NaN, for which `potrf` in old releases of
    // rocSOLVER gives no code. `__widen` converts any element type to `Complex64`.
    let not_finite = diagonal.iter().position(|pivot| !pivot.__widen().is_finite());
    reported.into_iter().chain(not_finite).min()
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
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `b` does not have as many rows and members as A, and
    /// the [common errors](super#errors).
    #[doc(alias = "potrs")]
    pub fn solve(&self, b: MatrixMut<T>) -> Result<()> {
        let Self { solver, factor, fill } = self;
        solver.stream().routine("solve", || {
            let n = factor.order()?;
            let b = factor.matching_operand("b", b.as_matrix(), Some(n), None)?;
            // SAFETY: `b` is writable, and was matched to the n×n factor.
            unsafe { solver.with_col_major(&b, |b| raw::potrs(solver, raw::fill(*fill), n, b.cols, &factor.raw(), b)) }
        })
    }
}
