//! Factors general matrices as A = PLU with rocSOLVER, and solves linear systems with the factors.
//!
//! Each routine copies its input, refuses NaNs and infinities, and factors the copy with `getrf`, through the
//! work-round in `pivoting`. rocSOLVER reports a zero pivot but not an overflow, so the factors are then checked for
//! both. The solves are `getrs`. Each call does a whole batch, and writes LAPACK's status code for each *member* (each
//! matrix) to `info`.

use redroc_sys::rocblas::rocblas_operation;

use super::failure::{Cause, successful_ranges};
use super::{Failure, OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::Scalar;
use crate::matrix::{Matrix, MatrixMut};

/// The most rows that `getri` is used for. Its kernels give each row a thread and lack a barrier, so they are only
/// right while all rows are in one wave, which has at least 32 lanes. A larger matrix is inverted by solving AX = I.
const MAX_GETRI_ORDER: i32 = 32;

/// A = PLU, for one m×n matrix or each of a batch. No pivot is zero, and the factors are finite.
///
/// It comes from [`RocSolver::lu`] or [`RocSolver::lu_unpivoted`]. Solving and inverting need a square matrix.
#[derive(Debug)]
pub struct Lu<T: Scalar> {
    solver: RocSolver,
    factors: OwnedMatrix<T>,
    /// LAPACK's `ipiv`: row numbers from 1. Kernels index with them unchecked, so users only ever get a copy.
    pivots: OwnedMatrix<i32>,
}

impl RocSolver {
    /// Factors `a` with partial pivoting.
    ///
    /// # Errors
    ///
    /// [`Singular`](crate::ErrorKind::Singular) if a pivot is exactly zero,
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `a` is not finite or its factors overflow, and the
    /// [common errors](super#errors).
    #[doc(alias = "getrf")]
    pub fn lu<T: Scalar>(&self, a: Matrix<T>) -> Result<Lu<T>> {
        // `routine` fails during a graph capture, lets none begin, and starts each error with the method's name.
        self.stream().routine("lu", || {
            let (mut lu, mut info) = self.prepare_lu(self.working_copy(a)?)?;
            // This is `getrf`, with padding or one member at a time where an older rocSOLVER's kernel has a race.
            // SAFETY: `prepare_lu` sized the pivots and `info` for these factors.
            unsafe { self.factor_with_pivots(&mut lu.factors, &mut lu.pivots, &mut info) }?;
            let (cause, failures) = self.lu_failures(&lu.factors, &info, Cause::Singular)?;
            cause.error_if_any(failures, lu.factors.batch())?;
            Ok(lu)
        })
    }

    /// Factors `a` without exchanging rows, which is faster, and stable if its diagonal is dominant.
    ///
    /// # Errors
    ///
    /// As for [`lu`](Self::lu).
    #[doc(alias = "getrf_npvt")]
    pub fn lu_unpivoted<T: Scalar>(&self, a: Matrix<T>) -> Result<Lu<T>> {
        self.stream().routine("lu_unpivoted", || {
            let (mut lu, info) = self.prepare_lu(self.working_copy(a)?)?;
            let (m, n) = lu.factors.size();
            // The call writes through the `raw()` pointers.
            // SAFETY: the factors are a new m×n copy, and `info` has a code for each member.
            unsafe { raw::getrf_npvt(self, m, n, &lu.factors.raw(), &info.raw()) }?;
            let (cause, failures) = self.lu_failures(&lu.factors, &info, Cause::ZeroPivot)?;
            cause.error_if_any(failures, lu.factors.batch())?;

            // `getrs` has no form without pivots, so each member gets pivots that exchange every row with itself.
            let identity_pivots: Vec<_> = (1..=m.min(n)).cycle().take(lu.pivots.buffer().len()).collect();
            self.stream().memcpy_htod(&identity_pivots, lu.pivots.buffer_mut())?;
            Ok(lu)
        })
    }

    /// B ← A⁻¹B, for a square `a` whose factors are not wanted.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `a` is not square, or if `b` does not have as many
    /// rows and members as `a`.
    ///
    /// Otherwise as for [`lu`](Self::lu), though nothing is factored if `b` is empty. When some members have a zero
    /// pivot or overflow, the others are solved all the same, and those that failed keep their `b`.
    #[doc(alias = "gesv")]
    pub fn solve<T: Scalar>(&self, a: Matrix<T>, b: MatrixMut<T>) -> Result<()> {
        self.stream().routine("solve", || {
            let (Lu { mut factors, mut pivots, .. }, mut info) = self.prepare_lu(self.square_working_copy(a)?)?;
            let n = factors.order()?;
            // `b` must have n rows and as many members as `a`. `None` allows any number of columns.
            let b = factors.matching_operand("b", b.as_matrix(), Some(n), None)?;
            if b.is_empty() {
                return Ok(());
            }

            // SAFETY: `prepare_lu` sized the pivots and `info` for these factors.
            unsafe { self.factor_with_pivots(&mut factors, &mut pivots, &mut info) }?;
            let (cause, failures) = self.lu_failures(&factors, &info, Cause::Singular)?;

            for members in successful_ranges(&failures, b.batch) {
                let a = factors.raw().members(members.clone());
                let pivots = pivots.raw().members(members.clone());
                let b = b.members(members);
                // `with_col_major` passes a row-major `b` through a column-major copy, which it then writes back.
                // SAFETY: all three have these members, and `b` is writable and was matched to the n×n factors.
                unsafe { self.with_col_major(&b, |b| raw::getrs(self, raw::NO_TRANSPOSE, n, b.cols, &a, &pivots, b)) }?;
            }
            cause.error_if_any(failures, b.batch)
        })
    }

    /// The members that met a zero pivot or overflowed, with the cause for the first such member.
    ///
    /// `zero_pivot` is the cause to give for a zero pivot, which depends on whether rows were exchanged.
    fn lu_failures<T: Scalar>(
        &self,
        factors: &OwnedMatrix<T>,
        info: &OwnedMatrix<i32>,
        zero_pivot: Cause,
    ) -> Result<(Cause, Vec<Failure>)> {
        let overflows = self.overflowed_members(factors)?.into_iter().map(|failure| (Cause::Overflow, failure));
        let zeros = self.bad_pivots(info)?.into_iter().map(|failure| (zero_pivot, failure));
        let mut found: Vec<(Cause, Failure)> = overflows.chain(zeros).collect();

        // An overflow can lead to a zero pivot, and a zero pivot to an overflow. Elimination goes column by column, so
        // each member keeps the failure that comes first by columns.
        found.sort_by_key(|(_, failure)| (failure.member, failure.element.map(|(row, col)| (col, row))));
        found.dedup_by_key(|(_, failure)| failure.member);

        let cause = found.first().map_or(zero_pivot, |&(cause, _)| cause);
        Ok((cause, found.into_iter().map(|(_, failure)| failure).collect()))
    }

    /// Checks that a working copy is finite, and allocates its pivots and `info`.
    ///
    /// The pivots start as zeros, which are not valid row numbers, so the `Lu` must not be used until they are written.
    fn prepare_lu<T: Scalar>(&self, factors: OwnedMatrix<T>) -> Result<(Lu<T>, OwnedMatrix<i32>)> {
        self.require_finite(&factors)?;
        let (m, n) = factors.size();
        let info = self.new_info(&factors)?;
        let pivots = OwnedMatrix::zeros(self.stream(), (m.min(n), 1), factors.batch())?;
        Ok((Lu { solver: self.clone(), factors, pivots }, info))
    }
}

impl<T: Scalar> Lu<T> {
    /// U on and above the diagonal, and L below it. L's diagonal is all ones, and is not stored.
    pub fn factors(&self) -> &OwnedMatrix<T> {
        &self.factors
    }

    /// A copy of the pivots, min(m, n) for each member: step i exchanged row i with row `pivots[i]`,
    /// both counted from 0.
    ///
    /// # Errors
    ///
    /// Only the [common errors](super#errors).
    pub fn pivots(&self) -> Result<Vec<usize>> {
        let stream = self.solver.stream();
        let pivots = stream.routine("pivots", || stream.clone_dtoh(self.pivots.buffer()))?;
        Ok(pivots.into_iter().map(|row| (row as usize).saturating_sub(1)).collect())
    }

    /// B ← A⁻¹B. It does not wait.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if A is not square or `b` does not have as many rows and
    /// members as A, and the [common errors](super#errors).
    #[doc(alias = "getrs")]
    pub fn solve(&self, b: MatrixMut<T>) -> Result<()> {
        self.substitute("solve", raw::NO_TRANSPOSE, b)
    }

    /// B ← A⁻ᵀB. It does not wait.
    ///
    /// # Errors
    ///
    /// As for [`solve`](Self::solve).
    pub fn solve_t(&self, b: MatrixMut<T>) -> Result<()> {
        self.substitute("solve_t", raw::TRANSPOSE, b)
    }

    /// B ← A⁻ᴴB. It does not wait.
    ///
    /// # Errors
    ///
    /// As for [`solve`](Self::solve).
    pub fn solve_h(&self, b: MatrixMut<T>) -> Result<()> {
        self.substitute("solve_h", raw::adjoint::<T>(), b)
    }

    /// A⁻¹. It does not wait. To apply it, [`solve`](Self::solve) is faster and more accurate.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if A is not square, and the
    /// [common errors](super#errors).
    #[doc(alias = "getri")]
    pub fn inverse(&self) -> Result<OwnedMatrix<T>> {
        let Self { solver, factors, pivots } = self;
        solver.stream().routine("inverse", || {
            let n = factors.order()?;
            if n > MAX_GETRI_ORDER {
                let inverse = solver.identity((n, n), factors.batch())?;
                // SAFETY: the pivots were made for these n×n factors, and `inverse` is new and as large.
                unsafe { raw::getrs(solver, raw::NO_TRANSPOSE, n, n, &factors.raw(), &pivots.raw(), &inverse.raw()) }?;
                return Ok(inverse);
            }

            let inverse = solver.duplicate(&factors.raw())?;
            // `info` need not be read, since an `Lu` has no zero pivot.
            let info = solver.new_info(factors)?;
            // SAFETY: the pivots were made for these n×n factors, and `inverse` and `info` are new.
            unsafe { raw::getri(solver, n, &inverse.raw(), &pivots.raw(), &info.raw()) }?;
            Ok(inverse)
        })
    }

    /// B ← op(A)⁻¹B, by forward and back substitution. `name` is the public method's, for errors.
    fn substitute(&self, name: &str, op: rocblas_operation, b: MatrixMut<T>) -> Result<()> {
        let Self { solver, factors, pivots } = self;
        solver.stream().routine(name, || {
            let n = factors.order()?;
            let b = factors.matching_operand("b", b.as_matrix(), Some(n), None)?;
            // SAFETY: the pivots were made for these n×n factors, and `b` is writable and was matched to them.
            unsafe {
                solver.with_col_major(&b, |b| raw::getrs(solver, op, n, b.cols, &factors.raw(), &pivots.raw(), b))
            }
        })
    }
}
