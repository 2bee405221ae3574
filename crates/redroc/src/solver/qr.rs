//! QR factorisation, and least squares.

use redroc_sys::rocblas::{rocblas_operation, rocblas_side};

use super::failure::Cause;
use super::range::Scaling;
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
    #[doc(alias = "geqrf")]
    pub fn qr<T: Scalar>(&self, a: Matrix<T>) -> Result<Qr<T>> {
        self.stream().routine("qr", || {
            let mut factors = self.general(a)?;
            let (scaling, (m, n)) = (self.moderate(&mut factors)?, factors.size());
            let tau = OwnedMatrix::zeros(self.stream(), (m.min(n), 1), factors.batch())?;
            // SAFETY: both are new, with the sizes that go with an m×n matrix.
            unsafe { raw::geqrf(self, m, n, &factors.raw(), &tau.raw()) }?;
            Ok(Qr { solver: self.clone(), factors, tau, scaling })
        })
    }

    /// The X that minimises ‖AX − B‖, or, if `a` is wider than tall, the least X with AX = B.
    ///
    /// It fails with [`ErrorKind::Singular`](crate::ErrorKind::Singular) if `b` is not empty and a zero
    /// pivot shows that `a` lacks full rank.
    #[doc(alias = "gels")]
    pub fn least_squares<T: Scalar>(&self, a: Matrix<T>, b: Matrix<T>) -> Result<OwnedMatrix<T>> {
        self.stream().routine("least_squares", || {
            let mut a = self.general(a)?;
            let ((m, n), info) = (a.size(), self.info(&a)?);
            let b = a.partner("b", b, Some(m), None)?;
            let (scaling, both) = (self.moderate(&mut a)?, self.resized(&b, (m.max(n), b.cols))?);
            // SAFETY: all three are new, and `both` has room for B and for X.
            unsafe { raw::gels(self, raw::PLAIN, m, n, b.cols, &a.raw(), &both.raw(), &info.raw()) }?;
            self.check(&info, Cause::RankDeficient)?;
            self.solution(both, n, &scaling)
        })
    }

    /// The first `n` rows of what was solved with a scaled matrix, as they are for the matrix itself.
    fn solution<T: Scalar>(&self, solved: OwnedMatrix<T>, n: i32, scaling: &Scaling) -> Result<OwnedMatrix<T>> {
        let (rows, cols) = solved.size();
        let mut x = if rows == n { solved } else { self.resized(&solved.raw(), (n, cols))? };
        scaling.repeat(self, &mut x).map(|()| x)
    }
}

impl<T: Scalar> Qr<T> {
    /// Forms Q, which has m rows. It does not wait.
    #[doc(alias = "orgqr", alias = "ungqr")]
    pub fn q(&self, basis: Basis) -> Result<OwnedMatrix<T>> {
        let Self { solver, factors, tau, .. } = self;
        solver.stream().routine("q", || {
            let (m, k) = (factors.size().0, tau.size().0);
            let cols = if basis == Basis::Full { m } else { k };
            if k == 0 {
                return solver.identity((m, cols), factors.batch());
            }
            let q = solver.resized(&factors.raw(), (m, cols))?;
            // SAFETY: `q` is new and starts with the k reflections, and k ≤ cols ≤ m.
            unsafe { raw::ungqr(solver, m, cols, k, &q.raw(), &tau.raw()) }.map(|()| q)
        })
    }

    /// Forms R, which is min(m, n)×n with zeros below the diagonal. It does not wait.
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
    /// It waits, and fails with [`ErrorKind::Singular`](crate::ErrorKind::Singular) if R has a zero on
    /// its diagonal.
    pub fn solve(&self, b: Matrix<T>) -> Result<OwnedMatrix<T>> {
        let Self { solver, factors, scaling, .. } = self;
        solver.stream().routine("solve", || {
            let (m, n) = factors.size();
            if m < n {
                return Err(Error::invalid(format!("`a` is {m}×{n}, wider than tall; `least_squares` takes that")));
            }
            let b = factors.partner("b", b, Some(m), None)?;
            self.require_full_rank()?;
            let mut x = solver.resized(&b, (m, b.cols))?;
            self.reflect(Side::Left, raw::adjoint::<T>(), x.as_matrix_mut())?;
            let (left, upper, r) = (rocblas_side::rocblas_side_left, raw::fill(Fill::Upper), factors.raw());
            let diagonal = Diagonal::NonUnit.raw();
            // SAFETY: `x` is new, and both have at least n rows.
            unsafe { raw::trsm(solver, left, upper, raw::PLAIN, diagonal, n, b.cols, &raw::one(), &r, &x.raw()) }?;
            solver.solution(x, n, scaling)
        })
    }

    fn require_full_rank(&self) -> Result<()> {
        let (diagonals, k) = (self.solver.diagonals(&self.factors)?, self.tau.member_len());
        let failures = diagonals.chunks(k.max(1)).enumerate().filter_map(|(member, diagonal)| {
            let pivot = diagonal.iter().position(|&element| element == T::zeroed())?;
            Some(Failure { member, element: Some((pivot, pivot)) })
        });
        Cause::RankDeficient.refuse(failures.collect(), self.factors.batch())
    }

    fn reflect(&self, side: Side, op: rocblas_operation, c: MatrixMut<T>) -> Result<()> {
        let Self { solver, factors, tau, .. } = self;
        let (m, k) = (Some(factors.size().0), tau.size().0);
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
