//! QR factorisation.

use std::collections::BTreeSet;

use redroc_sys::rocblas::{rocblas_operation, rocblas_side};

use super::failure::Cause;
use super::range::{MODERATE, Scaling};
use super::{Failure, OwnedMatrix, RocSolver, raw};
use crate::blas::operand::RawMatrix;
use crate::blas::{Diagonal, Fill, Scalar, Side};
use crate::matrix::{Matrix, MatrixMut};
use crate::{Error, Result};

/// How many orthonormal vectors a factor of an m×n matrix has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Basis {
    /// min(m, n), which is enough to rebuild the matrix.
    Thin,
    /// As many as make the factor square.
    Full,
}

/// A = QR, for one m×n matrix or each of a batch. It comes from [`RocSolver::qr`].
///
/// Q is kept as reflections. rocSOLVER forms and applies those for one member at a time.
#[derive(Debug)]
pub struct Qr<T: Scalar> {
    solver: RocSolver,
    /// The scaled R, and the reflections below it.
    factors: OwnedMatrix<T>,
    tau: OwnedMatrix<T>,
    scaling: Scaling,
}

impl RocSolver {
    /// Factors `a`, of any shape and rank.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `a` is not finite.
    #[doc(alias = "geqrf")]
    pub fn qr<T: Scalar>(&self, a: Matrix<T>) -> Result<Qr<T>> {
        self.stream().routine("qr", || {
            let mut factors = self.general(a)?;
            let mut scaling = self.moderate(&mut factors, MODERATE)?;
            let mut tau = self.triangularise(&mut factors)?;
            self.avoid_zero_tau(&mut tau)?;

            let mut doubtful = self.doubtful(&factors.raw())?;
            doubtful.extend(self.lost_columns(&factors, &scaling)?);
            let source = RawMatrix::batch("a", a)?;
            for member in doubtful {
                scaling.relax::<T>(member, factors.member_len());
                let qr = self.careful_qr(self.member(&source, member)?, scaling.of_member(member))?;
                self.set_member(&mut factors, member, &qr.factors)?;
                self.set_member(&mut tau, member, &qr.tau)?;
            }
            Ok(Qr { solver: self.clone(), factors, tau, scaling })
        })
    }

    /// Runs `geqrf`, and gives τ. The caller must look for [doubtful](Self::doubtful) members.
    pub(super) fn triangularise<T: Scalar>(&self, a: &mut OwnedMatrix<T>) -> Result<OwnedMatrix<T>> {
        let (m, n) = a.size();
        let tau = OwnedMatrix::zeros(self.stream(), (m.min(n), 1), a.batch())?;
        // SAFETY: `a` is writable, and `tau` is new and has the size that goes with an m×n matrix.
        unsafe { raw::geqrf(self, m, n, &a.raw(), &tau.raw()) }.map(|()| tau)
    }

    /// Scales a single matrix, and factors it with [our own reflectors](super::reflectors).
    pub(super) fn careful_qr<T: Scalar>(&self, mut factors: OwnedMatrix<T>, scaling: Scaling) -> Result<Qr<T>> {
        scaling.repeat(self, &mut factors)?;
        let tau = self.reduce_to_triangle(&mut factors)?;
        Ok(Qr { solver: self.clone(), factors, tau, scaling })
    }

    /// The members with a pivot that may be zero only through underflow. QR must be accurate in each column,
    /// however small that is beside the others.
    fn lost_columns<T: Scalar>(&self, factors: &OwnedMatrix<T>, scaling: &Scaling) -> Result<Vec<usize>> {
        if !self.diagonals(&factors.raw())?.contains(&T::zeroed()) {
            return Ok(Vec::new());
        }
        let elements = self.stream().clone_dtoh(factors.buffer())?;
        let rows = factors.size().0 as usize;
        let has_lost_column = |(member, elements): &(usize, &[T])| {
            let mut from_diagonal = elements.chunks(rows).take(rows).enumerate().map(|(col, column)| &column[col..]);
            // rocSOLVER leaves what is below a zero pivot as it was.
            from_diagonal.any(|column| {
                column[0] == T::zeroed() && (scaling.shrinks(*member) || column.iter().any(|x| *x != T::zeroed()))
            })
        };
        let members = elements.chunks(factors.member_len()).enumerate();
        Ok(members.filter(has_lost_column).map(|(member, _)| member).collect())
    }
}

impl<T: Scalar> Qr<T> {
    /// Forms Q, which has m rows. It does not wait.
    #[doc(alias = "orgqr", alias = "ungqr")]
    pub fn q(&self, basis: Basis) -> Result<OwnedMatrix<T>> {
        let Self { solver, factors, tau, .. } = self;
        solver.stream().routine("q", || {
            let m = factors.size().0;
            let k = tau.size().0;
            let cols = if basis == Basis::Full { m } else { k };
            if k == 0 {
                return solver.identity((m, cols), factors.batch());
            }
            let q = solver.resized(&factors.raw(), (m, cols))?;
            // SAFETY: `q` is new and starts with the k reflections, and k ≤ cols ≤ m.
            unsafe { raw::ungqr(solver, m, cols, k, &q.raw(), &tau.raw()) }.map(|()| q)
        })
    }

    /// Forms R, which is min(m, n)×n with zeros below the diagonal.
    ///
    /// It may wait only if many members are so large or small that they were scaled.
    pub fn r(&self) -> Result<OwnedMatrix<T>> {
        let Self { solver, factors, tau, scaling } = self;
        solver.stream().routine("r", || {
            let mut r = solver.resized(&factors.raw(), (tau.size().0, factors.size().1))?;
            solver.keep_triangle(&mut r, Fill::Upper)?;
            scaling.restore(solver, &mut r).map(|()| r)
        })
    }

    /// C ← QC or CQ, with the full m×m Q, which is not formed. It does not wait.
    #[doc(alias = "ormqr", alias = "unmqr")]
    pub fn apply_q(&self, side: Side, c: MatrixMut<T>) -> Result<()> {
        self.solver.stream().routine("apply_q", || self.reflect(side, raw::PLAIN, c))
    }

    /// C ← QᴴC or CQᴴ. It does not wait.
    pub fn apply_qh(&self, side: Side, c: MatrixMut<T>) -> Result<()> {
        self.solver.stream().routine("apply_qh", || self.reflect(side, raw::adjoint::<T>(), c))
    }

    /// The X that minimises ‖AX − B‖. A must not be wider than tall.
    ///
    /// It waits.
    ///
    /// # Errors
    ///
    /// [`Singular`](crate::ErrorKind::Singular) if R has a zero on its diagonal, or if `b` is finite and X is not.
    pub fn solve(&self, b: Matrix<T>) -> Result<OwnedMatrix<T>> {
        let Self { solver, factors, .. } = self;
        solver.stream().routine("solve", || {
            let (m, n) = factors.size();
            if m < n {
                return Err(Error::invalid(format!("`a` is {m}×{n}, wider than tall; `least_squares` takes that")));
            }
            let b = factors.partner("b", b, Some(m), None)?;
            let x = self.least_residual(&b)?;
            Cause::RankDeficient.refuse(self.unsolved(&b, &x)?, factors.batch()).map(|()| x)
        })
    }

    /// The members that have a zero on the diagonal of R, or whose finite `b` gave an `x` that is not finite.
    /// Each is named with its smallest pivot.
    pub(super) fn unsolved(&self, b: &RawMatrix<T>, x: &OwnedMatrix<T>) -> Result<Vec<Failure>> {
        let Self { solver, factors, tau, .. } = self;
        let members = |failures: Vec<Failure>| BTreeSet::from_iter(failures.iter().map(|failure| failure.member));
        let mut overflowed = members(solver.not_finite(x)?);
        if !overflowed.is_empty() {
            overflowed = &overflowed - &members(solver.not_finite(&solver.resized(b, (b.rows, b.cols))?)?);
        }
        let diagonals = solver.diagonals(&factors.raw())?;
        let failures = diagonals.chunks(tau.member_len().max(1)).enumerate().filter_map(|(member, diagonal)| {
            let sizes = diagonal.iter().map(|element| element.__widen().l1_norm());
            let (pivot, size) = sizes.enumerate().min_by(|first, second| first.1.total_cmp(&second.1))?;
            (size == 0.0 || overflowed.contains(&member)).then_some(Failure { member, element: Some((pivot, pivot)) })
        });
        Ok(failures.collect())
    }

    /// The X that minimises ‖AX − B‖, which is R⁻¹QᴴB. A must not be wider than tall, and `b` must have as
    /// many members.
    pub(super) fn least_residual(&self, b: &RawMatrix<T>) -> Result<OwnedMatrix<T>> {
        let (m, n) = self.factors.size();
        let mut x = self.solver.resized(b, (m, b.cols))?;
        let solution_scaling = self.solver.scale_right_hand_sides(&mut x, &self.scaling)?;
        self.reflect(Side::Left, raw::adjoint::<T>(), x.as_matrix_mut())?;
        self.divide_by_r(raw::PLAIN, &mut x)?;
        solution_scaling.restore(&self.solver, self.solver.first_rows(x, n)?)
    }

    /// The least X with AᴴX = B, which is QR⁻ᴴB. A and `b` are as for [`least_residual`](Self::least_residual).
    pub(super) fn least_norm(&self, b: &RawMatrix<T>) -> Result<OwnedMatrix<T>> {
        let mut x = self.solver.resized(b, (self.factors.size().0, b.cols))?;
        let solution_scaling = self.solver.scale_right_hand_sides(&mut x, &self.scaling)?;
        self.divide_by_r(raw::adjoint::<T>(), &mut x)?;
        self.reflect(Side::Left, raw::PLAIN, x.as_matrix_mut())?;
        solution_scaling.restore(&self.solver, x)
    }

    /// Multiplies the first n rows of `x` by R⁻¹ or R⁻ᴴ.
    fn divide_by_r(&self, op: rocblas_operation, x: &mut OwnedMatrix<T>) -> Result<()> {
        let (m, n) = self.factors.size();
        let x = self.factors.partner("b", x.as_matrix(), Some(m), None)?;
        let left = rocblas_side::rocblas_side_left;
        let upper = raw::fill(Fill::Upper);
        let diagonal = Diagonal::NonUnit.raw();
        let r = self.factors.raw();
        // SAFETY: `x` is writable, and both have m rows.
        unsafe { raw::trsm(&self.solver, left, upper, op, diagonal, n.min(m), x.cols, &raw::one(), &r, &x) }
    }

    fn reflect(&self, side: Side, op: rocblas_operation, c: MatrixMut<T>) -> Result<()> {
        let Self { solver, factors, tau, .. } = self;
        let m = Some(factors.size().0);
        let k = tau.size().0;
        let (side, c) = match side {
            Side::Left => (rocblas_side::rocblas_side_left, factors.partner("c", c.as_matrix(), m, None)?),
            Side::Right => (rocblas_side::rocblas_side_right, factors.partner("c", c.as_matrix(), None, m)?),
        };
        // SAFETY: `c` was matched to the k reflections. rocSOLVER changes those and puts them back, all
        // under the stream's lock.
        let reflect = |c: &RawMatrix<T>| unsafe {
            raw::unmqr(solver, side, op, c.rows, c.cols, k, &factors.raw(), &tau.raw(), c)
        };
        // SAFETY: `c` is writable.
        unsafe { solver.by_columns(&c, reflect) }
    }
}
