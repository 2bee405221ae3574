//! Reduction to bidiagonal form.

use redroc_sys::rocsolver::rocblas_storev;

use super::{OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::{Fill, Scalar};
use crate::hip::HipSlice;
use crate::matrix::Matrix;

/// A = QBPᴴ, for one m×n matrix or each of a batch. It comes from [`RocSolver::bidiagonal`].
///
/// B is real, bidiagonal and k×k, where k = min(m, n). Q and P have k orthonormal columns.
#[derive(Debug)]
pub struct Bidiagonal<T: Scalar> {
    solver: RocSolver,
    reflections: OwnedMatrix<T>,
    tau_q: OwnedMatrix<T>,
    tau_p: OwnedMatrix<T>,
    diagonal: HipSlice<T::Real>,
    off_diagonal: HipSlice<T::Real>,
}

impl RocSolver {
    /// Reduces `a`, of any shape, to bidiagonal form.
    #[doc(alias = "gebrd")]
    pub fn bidiagonal<T: Scalar>(&self, a: Matrix<T>) -> Result<Bidiagonal<T>> {
        self.stream().routine("bidiagonal", || {
            let mut a = self.general(a)?;
            let (scaling, (m, n)) = (self.moderate(&mut a)?, a.size());
            let (stream, k, batch) = (self.stream(), m.min(n), a.batch());
            // `e` has an element to spare, since old releases refuse a null one when k is 1.
            let (mut d, e) = (OwnedMatrix::zeros(stream, (k, 1), batch)?, OwnedMatrix::zeros(stream, (k, 1), batch)?);
            let (tau_q, tau_p) =
                (OwnedMatrix::zeros(stream, (k, 1), batch)?, OwnedMatrix::zeros(stream, (k, 1), batch)?);
            // SAFETY: all are new, with the sizes that go with an m×n matrix.
            unsafe { raw::gebrd(self, m, n, &a.raw(), &d.raw(), &e.raw(), &tau_q.raw(), &tau_p.raw()) }?;
            let mut e = self.resized(&e.raw(), ((k - 1).max(0), 1))?;
            scaling.restore(self, &mut d)?;
            scaling.restore(self, &mut e)?;
            let (diagonal, off_diagonal) = (d.into_buffer(), e.into_buffer());
            Ok(Bidiagonal { solver: self.clone(), reflections: a, tau_q, tau_p, diagonal, off_diagonal })
        })
    }
}

impl<T: Scalar> Bidiagonal<T> {
    /// B's diagonal: k values for each member.
    pub fn diagonal(&self) -> &HipSlice<T::Real> {
        &self.diagonal
    }

    /// B's other diagonal: k − 1 values for each member.
    pub fn off_diagonal(&self) -> &HipSlice<T::Real> {
        &self.off_diagonal
    }

    /// The side that B's other diagonal is on: the upper, unless A is wider than tall.
    pub fn fill(&self) -> Fill {
        let (m, n) = self.reflections.size();
        if m >= n { Fill::Upper } else { Fill::Lower }
    }

    /// Forms Q, which is m×k. It does not wait.
    #[doc(alias = "orgbr", alias = "ungbr")]
    pub fn q(&self) -> Result<OwnedMatrix<T>> {
        let (m, n) = self.reflections.size();
        self.solver.stream().routine("q", || {
            let q = self.solver.resized(&self.reflections.raw(), (m, m.min(n)))?;
            let storage = rocblas_storev::rocblas_column_wise;
            // SAFETY: `q` is new, and holds the reflections from the left of an m×n matrix.
            unsafe { raw::ungbr(&self.solver, storage, m, m.min(n), n, &q.raw(), &self.tau_q.raw()) }.map(|()| q)
        })
    }

    /// Forms Pᴴ, which is k×n. It does not wait.
    pub fn ph(&self) -> Result<OwnedMatrix<T>> {
        let (m, n) = self.reflections.size();
        self.solver.stream().routine("ph", || {
            let ph = self.solver.resized(&self.reflections.raw(), (m.min(n), n))?;
            let storage = rocblas_storev::rocblas_row_wise;
            // SAFETY: `ph` is new, and holds the reflections from the right of an m×n matrix.
            unsafe { raw::ungbr(&self.solver, storage, m.min(n), n, m, &ph.raw(), &self.tau_p.raw()) }.map(|()| ph)
        })
    }
}
