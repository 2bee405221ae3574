//! LU factorisation, and general linear systems.

use redroc_sys::rocblas::rocblas_operation;

use super::failure::{Cause, survivors};
use super::{Failure, OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::Scalar;
use crate::matrix::{Matrix, MatrixMut};

/// `getri`'s kernels give each row a thread and lack a barrier, so they are only right within one wave.
const LARGEST_GETRI: i32 = 32;

/// A = PLU, for one m×n matrix or each of a batch. No pivot is zero, and the factors are finite.
///
/// It comes from [`RocSolver::lu`] or [`RocSolver::lu_unpivoted`]. Only a square one can solve.
#[derive(Debug)]
pub struct Lu<T: Scalar> {
    solver: RocSolver,
    factors: OwnedMatrix<T>,
    /// Row numbers from 1, which kernels do not check. They are never lent out.
    pivots: OwnedMatrix<i32>,
}

impl RocSolver {
    /// Factors `a` with partial pivoting.
    ///
    /// # Errors
    ///
    /// [`Singular`](crate::ErrorKind::Singular) if a pivot is exactly zero, and
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `a` is not finite or its factors overflow.
    #[doc(alias = "getrf")]
    pub fn lu<T: Scalar>(&self, a: Matrix<T>) -> Result<Lu<T>> {
        self.stream().routine("lu", || {
            let (mut lu, mut info) = self.start_lu(self.general(a)?)?;
            // SAFETY: `start_lu` made them for each other.
            unsafe { self.factor_with_pivots(&mut lu.factors, &mut lu.pivots, &mut info) }?;
            let (cause, failures) = self.lu_failures(&lu.factors, &info, Cause::Singular)?;
            cause.refuse(failures, lu.factors.batch()).map(|()| lu)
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
            let (mut lu, info) = self.start_lu(self.general(a)?)?;
            let (m, n) = lu.factors.size();
            // SAFETY: both are new, and the matrix is m×n.
            unsafe { raw::getrf_npvt(self, m, n, &lu.factors.raw(), &info.raw()) }?;
            let (cause, failures) = self.lu_failures(&lu.factors, &info, Cause::ZeroPivot)?;
            cause.refuse(failures, lu.factors.batch())?;
            // `getrs` has no form without pivots, so each row is exchanged with itself.
            let unmoved: Vec<_> = (1..=m.min(n)).cycle().take(lu.pivots.buffer().len()).collect();
            self.stream().memcpy_htod(&unmoved, lu.pivots.buffer_mut()).map(|()| lu)
        })
    }

    /// B ← A⁻¹B, for a square `a` whose factors are not wanted.
    ///
    /// # Errors
    ///
    /// As for [`lu`](Self::lu), though nothing is factored if `b` is empty. The members that have factors
    /// are solved all the same, and the others keep their `b`.
    #[doc(alias = "gesv")]
    pub fn solve<T: Scalar>(&self, a: Matrix<T>, b: MatrixMut<T>) -> Result<()> {
        self.stream().routine("solve", || {
            let (Lu { mut factors, mut pivots, .. }, mut info) = self.start_lu(self.square(a)?)?;
            let n = factors.order()?;
            let b = factors.partner("b", b.as_matrix(), Some(n), None)?;
            if b.is_empty() {
                return Ok(());
            }
            // SAFETY: `start_lu` made them for each other.
            unsafe { self.factor_with_pivots(&mut factors, &mut pivots, &mut info) }?;
            let (cause, failures) = self.lu_failures(&factors, &info, Cause::Singular)?;
            for run in survivors(&failures, b.batch) {
                let a = factors.raw().members(run.clone());
                let pivots = pivots.raw().members(run.clone());
                // SAFETY: all have these members, and `b` is writable and was matched to the n×n factors.
                unsafe {
                    self.by_columns(&b.members(run), |b| raw::getrs(self, raw::PLAIN, n, b.cols, &a, &pivots, b))
                }?;
            }
            cause.refuse(failures, b.batch)
        })
    }

    /// The members that met a zero pivot or overflowed, and the cause for the first of them.
    fn lu_failures<T: Scalar>(
        &self,
        factors: &OwnedMatrix<T>,
        info: &OwnedMatrix<i32>,
        zero_pivot: Cause,
    ) -> Result<(Cause, Vec<Failure>)> {
        let overflows = self.overflowed(factors)?.into_iter().map(|failure| (Cause::Overflow, failure));
        let zeros = self.bad_pivots(info)?.into_iter().map(|failure| (zero_pivot, failure));
        // Each can lead to the other, so the one that comes first by columns is the cause.
        let mut found: Vec<(Cause, Failure)> = overflows.chain(zeros).collect();
        found.sort_by_key(|(_, failure)| (failure.member, failure.element.map(|(row, col)| (col, row))));
        found.dedup_by_key(|(_, failure)| failure.member);
        let cause = found.first().map_or(zero_pivot, |&(cause, _)| cause);
        Ok((cause, found.into_iter().map(|(_, failure)| failure).collect()))
    }

    /// Room for the pivots and the outcome. The result must not be used until the pivots are written.
    fn start_lu<T: Scalar>(&self, factors: OwnedMatrix<T>) -> Result<(Lu<T>, OwnedMatrix<i32>)> {
        self.require_finite(&factors)?;
        let (m, n) = factors.size();
        let info = self.info(&factors)?;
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
    pub fn pivots(&self) -> Result<Vec<usize>> {
        let pivots =
            self.solver.stream().routine("pivots", || self.solver.stream().clone_dtoh(self.pivots.buffer()))?;
        Ok(pivots.into_iter().map(|row| (row as usize).saturating_sub(1)).collect())
    }

    /// B ← A⁻¹B. It does not wait.
    #[doc(alias = "getrs")]
    pub fn solve(&self, b: MatrixMut<T>) -> Result<()> {
        self.substitute("solve", raw::PLAIN, b)
    }

    /// B ← A⁻ᵀB. It does not wait.
    pub fn solve_t(&self, b: MatrixMut<T>) -> Result<()> {
        self.substitute("solve_t", raw::TRANSPOSE, b)
    }

    /// B ← A⁻ᴴB. It does not wait.
    pub fn solve_h(&self, b: MatrixMut<T>) -> Result<()> {
        self.substitute("solve_h", raw::adjoint::<T>(), b)
    }

    /// A⁻¹. It does not wait. To apply it, [`solve`](Self::solve) is faster and more accurate.
    #[doc(alias = "getri")]
    pub fn inverse(&self) -> Result<OwnedMatrix<T>> {
        let Self { solver, factors, pivots } = self;
        solver.stream().routine("inverse", || {
            let n = factors.order()?;
            if n > LARGEST_GETRI {
                let inverse = solver.identity((n, n), factors.batch())?;
                // SAFETY: the pivots were made for these n×n factors, and `inverse` is new and as large.
                unsafe { raw::getrs(solver, raw::PLAIN, n, n, &factors.raw(), &pivots.raw(), &inverse.raw()) }?;
                return Ok(inverse);
            }
            // `info` stays zero, since no pivot is.
            let inverse = solver.resized(&factors.raw(), (n, n))?;
            let info = solver.info(factors)?;
            // SAFETY: the pivots were made for these n×n factors, and the rest is new.
            unsafe { raw::getri(solver, n, &inverse.raw(), &pivots.raw(), &info.raw()) }.map(|()| inverse)
        })
    }

    fn substitute(&self, name: &str, op: rocblas_operation, b: MatrixMut<T>) -> Result<()> {
        let Self { solver, factors, pivots } = self;
        solver.stream().routine(name, || {
            let n = factors.order()?;
            let b = factors.partner("b", b.as_matrix(), Some(n), None)?;
            // SAFETY: the pivots were made for these n×n factors, and `b` is writable and was matched to them.
            unsafe { solver.by_columns(&b, |b| raw::getrs(solver, op, n, b.cols, &factors.raw(), &pivots.raw(), b)) }
        })
    }
}
