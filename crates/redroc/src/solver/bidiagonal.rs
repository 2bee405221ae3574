//! Reduction to bidiagonal form.

use std::collections::BTreeSet;

use redroc_sys::rocsolver::rocblas_storev;

use super::range::MODERATE;
use super::{OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::operand::RawMatrix;
use crate::blas::scalar::Element;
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

/// The side of the main diagonal on which the bidiagonal form of an m×n matrix has its other one.
pub(super) fn fill_for((m, n): (i32, i32)) -> Fill {
    if m >= n { Fill::Upper } else { Fill::Lower }
}

impl RocSolver {
    /// Reduces `a`, of any shape, to bidiagonal form.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `a` is not finite.
    #[doc(alias = "gebrd")]
    pub fn bidiagonal<T: Scalar>(&self, a: Matrix<T>) -> Result<Bidiagonal<T>> {
        self.stream().routine("bidiagonal", || {
            let mut reduced = self.general(a)?;
            let scaling = self.moderate(&mut reduced, MODERATE)?;
            let (m, n) = reduced.size();
            let k = m.min(n);
            let mut d = OwnedMatrix::zeros(self.stream(), (k, 1), reduced.batch())?;
            // `e` has an element to spare, since old releases refuse a null one when k is 1.
            let e = OwnedMatrix::zeros(self.stream(), (k, 1), reduced.batch())?;
            let mut tau_q = OwnedMatrix::zeros(self.stream(), (k, 1), reduced.batch())?;
            let mut tau_p = OwnedMatrix::zeros(self.stream(), (k, 1), reduced.batch())?;
            // SAFETY: all are new, with the sizes that go with an m×n matrix.
            unsafe { raw::gebrd(self, m, n, &reduced.raw(), &d.raw(), &e.raw(), &tau_q.raw(), &tau_p.raw()) }?;
            let mut e = self.first_rows(e, (k - 1).max(0))?;
            self.avoid_zero_tau(&mut tau_q)?;
            self.avoid_zero_tau(&mut tau_p)?;

            let source = RawMatrix::batch("a", a)?;
            for member in self.doubtful_bidiagonals(&reduced)? {
                let mut single = self.member(&source, member)?;
                scaling.of_member(member).repeat(self, &mut single)?;
                let [single_tau_q, single_tau_p] = self.reduce_to_bidiagonal(&mut single)?;
                self.set_member(&mut reduced, member, &single)?;
                self.set_member(&mut tau_q, member, &single_tau_q)?;
                self.set_member(&mut tau_p, member, &single_tau_p)?;
                let beside = single.raw().beside_diagonal(fill_for((m, n)));
                self.set_member(&mut d, member, &self.real_diagonal(&single.raw())?)?;
                self.set_member(&mut e, member, &self.real_diagonal(&beside)?)?;
            }
            scaling.restore(self, &mut d)?;
            scaling.restore(self, &mut e)?;
            Ok(Bidiagonal {
                solver: self.clone(),
                reflections: reduced,
                tau_q,
                tau_p,
                diagonal: d.into_buffer(),
                off_diagonal: e.into_buffer(),
            })
        })
    }

    /// The [doubtful](Self::doubtful) members of a batch that rocSOLVER has reduced to bidiagonal form.
    pub(super) fn doubtful_bidiagonals<T: Scalar>(&self, reduced: &OwnedMatrix<T>) -> Result<BTreeSet<usize>> {
        let mut doubtful = self.doubtful(&reduced.raw())?;
        doubtful.extend(self.doubtful(&reduced.raw().beside_diagonal(fill_for(reduced.size())))?);
        Ok(doubtful)
    }

    /// The real parts of a single matrix's diagonal.
    fn real_diagonal<T: Scalar>(&self, a: &RawMatrix<T>) -> Result<OwnedMatrix<T::Real>> {
        let parts = self.diagonals(a)?.into_iter().map(|element| T::Real::__narrow(element.__widen()));
        self.upload_column(&Vec::from_iter(parts))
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
        fill_for(self.reflections.size())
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
