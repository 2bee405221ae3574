//! Reduces dense matrices to bidiagonal form, A = QBPᴴ, which is the first step of an SVD.
//!
//! The input is copied, [scaled](super::scaling), and reduced by rocSOLVER's `gebrd`. That stores B on two diagonals,
//! the Householder reflectors of Q below them, and those of P above. The members (the matrices of the batch) in which
//! squares may have underflowed are called *unreliable*, and are reduced again, by the slower fallback in
//! [`reflectors`](super::reflectors). B is then scaled back.

use std::collections::BTreeSet;

use redroc_sys::rocsolver::rocblas_storev;

use super::scaling::SAFE_MEAN_MAGNITUDES;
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
    /// The reduced m×n matrices, of which only the reflectors are used.
    reflectors: OwnedMatrix<T>,
    /// The scalars of Q's reflectors.
    tau_q: OwnedMatrix<T>,
    /// The scalars of P's reflectors.
    tau_p: OwnedMatrix<T>,
    diagonal: HipSlice<T::Real>,
    off_diagonal: HipSlice<T::Real>,
}

/// The side of the main diagonal on which the bidiagonal form of an m×n matrix has its second diagonal.
pub(super) fn bidiagonal_fill((m, n): (i32, i32)) -> Fill {
    if m >= n { Fill::Upper } else { Fill::Lower }
}

impl RocSolver {
    /// Reduces `a`, of any shape, to bidiagonal form.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `a` is not finite, and the
    /// [common errors](super#errors).
    #[doc(alias = "gebrd")]
    pub fn bidiagonal<T: Scalar>(&self, a: Matrix<T>) -> Result<Bidiagonal<T>> {
        // `routine` fails during a graph capture, lets none begin, and starts each error with the method's name.
        self.stream().routine("bidiagonal", || {
            let mut reduced = self.working_copy(a)?;
            // rocSOLVER squares elements without scaling them. So each very large or small member is divided by a power
            // of two, which `scaling` remembers. This also refuses NaNs and infinities.
            let scaling = self.scale_into_range(&mut reduced, SAFE_MEAN_MAGNITUDES)?;
            let (m, n) = reduced.size();
            let k = m.min(n);

            let mut diagonal = OwnedMatrix::zeros(self.stream(), (k, 1), reduced.batch())?;
            // B's second diagonal has k − 1 elements. It gets one to spare: when k is 1, an empty buffer's address
            // would be null, which old releases of rocSOLVER refuse.
            let off_diagonal = OwnedMatrix::zeros(self.stream(), (k, 1), reduced.batch())?;
            let mut tau_q = OwnedMatrix::zeros(self.stream(), (k, 1), reduced.batch())?;
            let mut tau_p = OwnedMatrix::zeros(self.stream(), (k, 1), reduced.batch())?;
            // One call does the whole batch. It writes through the `raw()` pointers, so its outputs need no `mut`.
            // SAFETY: the operands are all new, with the sizes that go with an m×n matrix.
            unsafe {
                raw::gebrd(self, m, n, &reduced.raw(), &diagonal.raw(), &off_diagonal.raw(), &tau_q.raw(), &tau_p.raw())
            }?;
            let mut off_diagonal = self.first_rows(off_diagonal, (k - 1).max(0))?;
            // rocSOLVER divides by τ, a reflector's scalar, when it forms Q and P. So each zero becomes a tiny number.
            self.avoid_zero_tau(&mut tau_q)?;
            self.avoid_zero_tau(&mut tau_p)?;

            // Redo each unreliable member from the caller's matrix, and replace all its parts.
            let source = RawMatrix::batch("a", a)?;
            for member in self.unreliable_bidiagonals(&reduced)? {
                let mut single = self.copy_member(&source, member)?;
                scaling.of_member(member).apply(self, &mut single)?;
                let [single_tau_q, single_tau_p] = self.reduce_to_bidiagonal(&mut single)?;
                self.set_member(&mut reduced, member, &single)?;
                self.set_member(&mut tau_q, member, &single_tau_q)?;
                self.set_member(&mut tau_p, member, &single_tau_p)?;

                // `beside` is the block whose main diagonal is B's second diagonal.
                let beside = single.raw().beside_diagonal(bidiagonal_fill((m, n)));
                self.set_member(&mut diagonal, member, &self.real_diagonal(&single.raw())?)?;
                self.set_member(&mut off_diagonal, member, &self.real_diagonal(&beside)?)?;
            }

            scaling.undo(self, &mut diagonal)?;
            scaling.undo(self, &mut off_diagonal)?;
            Ok(Bidiagonal {
                solver: self.clone(),
                reflectors: reduced,
                tau_q,
                tau_p,
                diagonal: diagonal.into_buffer(),
                off_diagonal: off_diagonal.into_buffer(),
            })
        })
    }

    /// The [unreliable](Self::unreliable_members) members of a batch that rocSOLVER has reduced to bidiagonal form.
    pub(super) fn unreliable_bidiagonals<T: Scalar>(&self, reduced: &OwnedMatrix<T>) -> Result<BTreeSet<usize>> {
        // Each element of B is the norm that one reflector computed, so both diagonals are checked for the safe range.
        let mut unreliable = self.unreliable_members(&reduced.raw())?;
        unreliable.extend(self.unreliable_members(&reduced.raw().beside_diagonal(bidiagonal_fill(reduced.size())))?);
        Ok(unreliable)
    }

    /// The real parts of a single matrix's diagonal.
    fn real_diagonal<T: Scalar>(&self, a: &RawMatrix<T>) -> Result<OwnedMatrix<T::Real>> {
        // `__widen` converts to `Complex64`, and `__narrow` rounds its real part back.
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
        bidiagonal_fill(self.reflectors.size())
    }

    /// Forms Q, which is m×k. It does not wait.
    ///
    /// # Errors
    ///
    /// Only the [common errors](super#errors).
    #[doc(alias = "orgbr", alias = "ungbr")]
    pub fn q(&self) -> Result<OwnedMatrix<T>> {
        let (m, n) = self.reflectors.size();
        self.solver.stream().routine("q", || {
            // `ungbr` overwrites a copy of the reflectors with Q. It takes Q's rows and columns, and then A's columns.
            let q = self.solver.resized(&self.reflectors.raw(), (m, m.min(n)))?;
            let storage = rocblas_storev::rocblas_column_wise;
            // SAFETY: `q` is new, and holds the reflectors from the left of an m×n matrix.
            unsafe { raw::ungbr(&self.solver, storage, m, m.min(n), n, &q.raw(), &self.tau_q.raw()) }?;
            Ok(q)
        })
    }

    /// Forms Pᴴ, which is k×n. It does not wait.
    ///
    /// # Errors
    ///
    /// Only the [common errors](super#errors).
    pub fn ph(&self) -> Result<OwnedMatrix<T>> {
        let (m, n) = self.reflectors.size();
        self.solver.stream().routine("ph", || {
            let ph = self.solver.resized(&self.reflectors.raw(), (m.min(n), n))?;
            let storage = rocblas_storev::rocblas_row_wise;
            // The sizes are Pᴴ's rows and columns, and then A's rows.
            // SAFETY: `ph` is new, and holds the reflectors from the right of an m×n matrix.
            unsafe { raw::ungbr(&self.solver, storage, m.min(n), n, m, &ph.raw(), &self.tau_p.raw()) }?;
            Ok(ph)
        })
    }
}
