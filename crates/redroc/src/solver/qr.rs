//! QR factorisation of dense matrices on the GPU, and least squares with the factors.
//!
//! The input is copied, [scaled](super::scaling), and factored by rocSOLVER's `geqrf`. That stores R on and above the
//! diagonal, and Q as Householder reflectors: their vectors below the diagonal, and their scalars in τ. The diagonal of
//! R then shows the members (the matrices of the batch) in which squares may have underflowed. Each of those
//! *unreliable* members is factored again, by the slower fallback in [`reflectors`](super::reflectors).
//!
//! [`Qr`] keeps the factors of the scaled matrix. Q does not depend on the scale, and R and the solutions are scaled
//! back when they are asked for.

use std::collections::BTreeSet;

use redroc_sys::rocblas::{rocblas_operation, rocblas_side};

use super::failure::Cause;
use super::scaling::{SAFE_MEAN_MAGNITUDES, Scaling};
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
/// Q is kept as reflectors. rocSOLVER forms and applies them for one member at a time.
#[derive(Debug)]
pub struct Qr<T: Scalar> {
    solver: RocSolver,
    /// The scaled R, and the reflectors below it.
    factors: OwnedMatrix<T>,
    /// The scalar of each reflector: min(m, n) for each member, none of them zero.
    tau: OwnedMatrix<T>,
    scaling: Scaling,
}

impl RocSolver {
    /// Factors `a`, of any shape and rank.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `a` is not finite, and the
    /// [common errors](super#errors).
    #[doc(alias = "geqrf")]
    pub fn qr<T: Scalar>(&self, a: Matrix<T>) -> Result<Qr<T>> {
        // `routine` keeps all of the steps out of any graph capture, and starts each error with the method's name.
        self.stream().routine("qr", || {
            let mut factors = self.working_copy(a)?;
            // rocSOLVER squares elements without scaling them. So each very large or small member is divided by a power
            // of two, which `scaling` remembers. This also refuses NaNs and infinities.
            let mut scaling = self.scale_into_range(&mut factors, SAFE_MEAN_MAGNITUDES)?;
            let mut tau = self.run_geqrf(&mut factors)?;
            // rocSOLVER divides by τ when it applies the reflectors, so each zero becomes a tiny number.
            self.avoid_zero_tau(&mut tau)?;

            let mut unreliable = self.unreliable_members(&factors.raw())?;
            unreliable.extend(self.members_with_underflowed_pivot(&factors, &scaling)?);
            let source = RawMatrix::batch("a", a)?;
            for member in unreliable {
                // The fallback needs less scaling down than rocSOLVER, which lets more small elements survive.
                scaling.limit_shrinking::<T>(member, factors.member_len());
                let original = self.copy_member(&source, member)?;
                let qr = self.fallback_qr(original, scaling.of_member(member))?;
                self.set_member(&mut factors, member, &qr.factors)?;
                self.set_member(&mut tau, member, &qr.tau)?;
            }
            Ok(Qr { solver: self.clone(), factors, tau, scaling })
        })
    }

    /// Runs `geqrf`, and returns τ. The caller must look for [unreliable](Self::unreliable_members) members.
    pub(super) fn run_geqrf<T: Scalar>(&self, a: &mut OwnedMatrix<T>) -> Result<OwnedMatrix<T>> {
        let (m, n) = a.size();
        let tau = OwnedMatrix::zeros(self.stream(), (m.min(n), 1), a.batch())?;
        // Each `raw` function works on the whole batch, and writes through the pointers that `.raw()` gives.
        // SAFETY: `a` is writable, and `tau` is new and has the size that goes with an m×n matrix.
        unsafe { raw::geqrf(self, m, n, &a.raw(), &tau.raw()) }?;
        Ok(tau)
    }

    /// Applies `scaling` to an unscaled single matrix, and factors it with
    /// [reflectors made on the host](super::reflectors).
    pub(super) fn fallback_qr<T: Scalar>(&self, mut factors: OwnedMatrix<T>, scaling: Scaling) -> Result<Qr<T>> {
        scaling.apply(self, &mut factors)?;
        let tau = self.reduce_to_triangle(&mut factors)?;
        Ok(Qr { solver: self.clone(), factors, tau, scaling })
    }

    /// The members with a pivot (a diagonal element of R) that may be zero only through underflow.
    ///
    /// QR must be accurate in each column, however small that column is beside the others. So here, unlike in
    /// [`unreliable_members`](Self::unreliable_members), a zero is not accepted without a look at its column.
    fn members_with_underflowed_pivot<T: Scalar>(
        &self,
        factors: &OwnedMatrix<T>,
        scaling: &Scaling,
    ) -> Result<Vec<usize>> {
        if !self.diagonals(&factors.raw())?.contains(&T::zeroed()) {
            return Ok(Vec::new());
        }
        let elements = self.stream().clone_dtoh(factors.buffer())?;
        let rows = factors.rows() as usize;

        let mut members = Vec::new();
        for (member, elements) in elements.chunks(factors.member_len()).enumerate() {
            if has_underflowed_pivot(elements, rows, scaling.shrinks(member)) {
                members.push(member);
            }
        }
        Ok(members)
    }
}

/// Whether `geqrf`'s output for one matrix has a zero pivot in a column that may not have been zero.
///
/// rocSOLVER leaves what is below a zero pivot as it was, so an element there that is not zero shows that the squares
/// underflowed. If the matrix `was_shrunk`, the scaling itself may have zeroed the whole column.
fn has_underflowed_pivot<T: Scalar>(factors: &[T], rows: usize, was_shrunk: bool) -> bool {
    let is_zero = |element: &T| *element == T::zeroed();
    // Only the first `rows` columns have a diagonal element.
    factors.chunks(rows).take(rows).enumerate().any(|(col, column)| {
        let below_pivot = &column[col + 1..];
        is_zero(&column[col]) && (was_shrunk || !below_pivot.iter().all(is_zero))
    })
}

impl<T: Scalar> Qr<T> {
    /// Forms Q, which has m rows. It does not wait.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if a full Q would have more than 2³¹ − 1 elements, and
    /// the [common errors](super#errors).
    #[doc(alias = "orgqr", alias = "ungqr")]
    pub fn q(&self, basis: Basis) -> Result<OwnedMatrix<T>> {
        let Self { solver, factors, tau, .. } = self;
        solver.stream().routine("q", || {
            let m = factors.rows();
            let k = tau.rows();
            let cols = if basis == Basis::Full { m } else { k };
            // An empty A has no reflectors, and the product of none is the identity.
            if k == 0 {
                return solver.identity((m, cols), factors.batch());
            }
            let q = solver.resized(&factors.raw(), (m, cols))?;
            // SAFETY: `q` is new and starts with the k reflectors, and k ≤ cols ≤ m.
            unsafe { raw::ungqr(solver, m, cols, k, &q.raw(), &tau.raw()) }?;
            Ok(q)
        })
    }

    /// Forms R, which is min(m, n)×n with zeros below the diagonal.
    ///
    /// It may wait only if many members are so large or small that they were scaled.
    ///
    /// # Errors
    ///
    /// Only the [common errors](super#errors).
    pub fn r(&self) -> Result<OwnedMatrix<T>> {
        let Self { solver, factors, tau, scaling } = self;
        solver.stream().routine("r", || {
            let mut r = solver.resized(&factors.raw(), (tau.rows(), factors.cols()))?;
            solver.keep_triangle(&mut r, Fill::Upper)?;
            scaling.undo(solver, &mut r)?;
            Ok(r)
        })
    }

    /// C ← QC or CQ, with the full m×m Q, which is not formed. It does not wait.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `c` does not have m rows (m columns, from the right)
    /// or as many members as A, and the [common errors](super#errors).
    #[doc(alias = "ormqr", alias = "unmqr")]
    pub fn apply_q(&self, side: Side, c: MatrixMut<T>) -> Result<()> {
        self.solver.stream().routine("apply_q", || self.reflect(side, raw::NO_TRANSPOSE, c))
    }

    /// C ← QᴴC or CQᴴ. It does not wait.
    ///
    /// # Errors
    ///
    /// As for [`apply_q`](Self::apply_q).
    pub fn apply_qh(&self, side: Side, c: MatrixMut<T>) -> Result<()> {
        self.solver.stream().routine("apply_qh", || self.reflect(side, raw::adjoint::<T>(), c))
    }

    /// The X that minimises ‖AX − B‖. It waits for the stream.
    ///
    /// # Errors
    ///
    /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if A is wider than tall, or if `b` does not have as
    ///   many rows and members as A.
    /// - [`Singular`](crate::ErrorKind::Singular) if R has a zero on its diagonal, or if `b` is finite and X is not.
    /// - The [common errors](super#errors).
    pub fn solve(&self, b: Matrix<T>) -> Result<OwnedMatrix<T>> {
        let Self { solver, factors, .. } = self;
        solver.stream().routine("solve", || {
            let (m, n) = factors.size();
            if m < n {
                return Err(Error::invalid(format!("`a` is {m}×{n}, wider than tall; `least_squares` takes that")));
            }
            // `b` must have as many members as A, m rows, and any number of columns.
            let b = factors.matching_operand("b", b, Some(m), None)?;
            let x = self.solve_overdetermined(&b)?;
            Cause::RankDeficient.error_if_any(self.rank_failures(&b, &x)?, factors.batch())?;
            Ok(x)
        })
    }

    /// The members that have a zero on the diagonal of R, or whose finite `b` gave an `x` that is not finite. Each is
    /// named with its smallest pivot, as measured by |re| + |im|.
    pub(super) fn rank_failures(&self, b: &RawMatrix<T>, x: &OwnedMatrix<T>) -> Result<Vec<Failure>> {
        let overflowed = self.overflowed_solutions(b, x)?;
        let diagonals = self.solver.diagonals(&self.factors.raw())?;
        let pivots_per_member = self.tau.member_len().max(1);

        let mut failures = Vec::new();
        for (member, diagonal) in diagonals.chunks(pivots_per_member).enumerate() {
            let sizes = diagonal.iter().map(|element| element.__widen().l1_norm());
            let smallest = sizes.enumerate().min_by(|(_, first), (_, second)| first.total_cmp(second));
            if let Some((pivot, size)) = smallest
                && (size == 0.0 || overflowed.contains(&member))
            {
                failures.push(Failure::at_pivot(member, pivot));
            }
        }
        Ok(failures)
    }

    /// The members whose solution `x` is not finite although their `b` is.
    fn overflowed_solutions(&self, b: &RawMatrix<T>, x: &OwnedMatrix<T>) -> Result<BTreeSet<usize>> {
        let solver = &self.solver;
        let mut members: BTreeSet<_> = solver.non_finite_members(x)?.iter().map(|failure| failure.member).collect();
        if !members.is_empty() {
            for failure in solver.non_finite_members(&solver.duplicate(b)?)? {
                members.remove(&failure.member);
            }
        }
        Ok(members)
    }

    /// The X that minimises ‖AX − B‖, which is R⁻¹QᴴB. A must not be wider than tall, and `b` must have as
    /// many members.
    pub(super) fn solve_overdetermined(&self, b: &RawMatrix<T>) -> Result<OwnedMatrix<T>> {
        let (m, n) = self.factors.size();
        // `x` starts as a copy of B. Where A was scaled, its columns are scaled too, and `restore` undoes both at the
        // end.
        let mut x = self.solver.resized(b, (m, b.cols))?;
        let solution_scaling = self.solver.scale_right_hand_sides(&mut x, &self.scaling)?;
        self.reflect(Side::Left, raw::adjoint::<T>(), x.as_matrix_mut())?;
        self.divide_by_r(raw::NO_TRANSPOSE, &mut x)?;
        solution_scaling.restore(&self.solver, self.solver.first_rows(x, n)?)
    }

    /// The X of least norm with AᴴX = B, which is QR⁻ᴴB. A must not be wider than tall, so Aᴴ is the wide matrix. `b`
    /// must have as many members.
    pub(super) fn solve_underdetermined(&self, b: &RawMatrix<T>) -> Result<OwnedMatrix<T>> {
        // `x` starts as B, padded with zeros from n rows to m, which is the size that Q applies to.
        let mut x = self.solver.resized(b, (self.factors.rows(), b.cols))?;
        let solution_scaling = self.solver.scale_right_hand_sides(&mut x, &self.scaling)?;
        self.divide_by_r(raw::adjoint::<T>(), &mut x)?;
        self.reflect(Side::Left, raw::NO_TRANSPOSE, x.as_matrix_mut())?;
        solution_scaling.restore(&self.solver, x)
    }

    /// Multiplies the first n rows of `x` by R⁻¹ or R⁻ᴴ.
    fn divide_by_r(&self, op: rocblas_operation, x: &mut OwnedMatrix<T>) -> Result<()> {
        let (m, n) = self.factors.size();
        let x = self.factors.matching_operand("b", x.as_matrix(), Some(m), None)?;
        let left = rocblas_side::rocblas_side_left;
        let upper = raw::fill(Fill::Upper);
        let diagonal = Diagonal::NonUnit.raw();
        let r = self.factors.raw();
        // SAFETY: `x` is writable, and `x` and `r` both have m rows.
        unsafe { raw::trsm(&self.solver, left, upper, op, diagonal, n.min(m), x.cols, &raw::one(), &r, &x) }
    }

    /// C ← op(Q)·C or C·op(Q), by applying the reflectors.
    fn reflect(&self, side: Side, op: rocblas_operation, c: MatrixMut<T>) -> Result<()> {
        let Self { solver, factors, tau, .. } = self;
        let m = Some(factors.rows());
        let k = tau.rows();
        let (side, c) = match side {
            Side::Left => (rocblas_side::rocblas_side_left, factors.matching_operand("c", c.as_matrix(), m, None)?),
            Side::Right => (rocblas_side::rocblas_side_right, factors.matching_operand("c", c.as_matrix(), None, m)?),
        };

        // SAFETY: `c` was matched to the k reflectors. rocSOLVER changes the reflectors and restores them, all under
        // the stream's lock, so a shared borrow of them is enough.
        let reflect = |c: &RawMatrix<T>| unsafe {
            raw::unmqr(solver, side, op, c.rows, c.cols, k, &factors.raw(), &tau.raw(), c)
        };
        // `with_col_major` passes a row-major `c` through a column-major copy, and writes that back.
        // SAFETY: `c` is writable.
        unsafe { solver.with_col_major(&c, reflect) }
    }
}
