//! Keeps a matrix's values within the range that rocSOLVER can work in.
//!
//! Given a NaN or an infinity, its routines differ: some fail, some report success, and the SVD of
//! releases before ROCm 5.6 hangs.
//!
//! Unlike LAPACK it squares elements without scaling them, so orthogonal factorisations of very
//! small or large matrices come out wrong with no error.

use std::ops::RangeInclusive;

use super::failure::Cause;
use super::{Failure, OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::operand::RawMatrix;
use crate::blas::{Real, Scal, Scalar};

/// The mean magnitudes that need no scaling. Even in `f32`, with all of the weight in one of 2³¹
/// elements, squares stay in range.
const MODERATE: RangeInclusive<f64> = 1.0 / 65_536.0..=65_536.0;

/// The members that were scaled, each with the power of two that it was divided by.
#[derive(Debug)]
pub(super) struct Scaling(Vec<(usize, i32)>);

fn power_of_two<R: Real>(exponent: i32) -> R {
    let base = R::from(if exponent < 0 { 0.5 } else { 2.0 });
    (0..exponent.abs()).fold(R::from(1.0), |power, _| power * base)
}

impl Scaling {
    /// Scales a result that grows with the matrix back to the matrix's own size.
    pub fn restore<T: Scalar>(&self, solver: &RocSolver, result: &mut OwnedMatrix<T>) -> Result<()> {
        self.apply(solver, result, 1)
    }

    /// Scales as the matrix was scaled, which also restores a solution.
    pub fn repeat<T: Scalar>(&self, solver: &RocSolver, result: &mut OwnedMatrix<T>) -> Result<()> {
        self.apply(solver, result, -1)
    }

    fn apply<T: Scalar>(&self, solver: &RocSolver, matrix: &mut OwnedMatrix<T>, sign: i32) -> Result<()> {
        let len = matrix.member_len();
        self.0.iter().try_for_each(|&(member, exponent)| {
            let mut member = matrix.buffer_mut().slice_mut(member * len..(member + 1) * len)?;
            Scal::<T>::scal_real(solver.blas(), power_of_two(sign * exponent), &mut member)
        })
    }
}

impl RocSolver {
    /// Refuses a matrix with a NaN or an infinity.
    pub(super) fn require_finite<T: Scalar>(&self, a: &OwnedMatrix<T>) -> Result<()> {
        // One sum over the whole batch is quicker than one for each member.
        let parts = match i32::try_from(a.buffer().len()) {
            Ok(len) => RawMatrix { rows: len, cols: 1, ld: len, batch: 1, stride: 0, ..a.raw() },
            Err(_) => a.raw(),
        };
        self.finite_sums(a, &parts).map(drop)
    }

    /// Like [`require_finite`](Self::require_finite), and brings each member to a moderate size.
    pub(super) fn moderate<T: Scalar>(&self, a: &mut OwnedMatrix<T>) -> Result<Scaling> {
        // The largest exponent whose power has a reciprocal that is a normal number.
        let limit = f64::from(if size_of::<T::Real>() == 4 { f32::MAX_EXP } else { f64::MAX_EXP } - 2);
        let means = self.finite_sums(a, &a.raw())?.into_iter().map(|sum| sum / a.member_len() as f64);
        let extreme = means.enumerate().filter(|(_, mean)| *mean != 0.0 && !MODERATE.contains(mean));
        let scaling =
            Scaling(extreme.map(|(member, mean)| (member, mean.log2().clamp(-limit, limit) as i32)).collect());
        scaling.repeat(self, a).map(|()| scaling)
    }

    /// The sum of the magnitudes in each of `parts`, which cover `a`. It is infinite only by overflow.
    fn finite_sums<T: Scalar>(&self, a: &OwnedMatrix<T>, parts: &RawMatrix<T>) -> Result<Vec<f64>> {
        if parts.is_empty() {
            return Ok(Vec::new());
        }
        let sums = OwnedMatrix::<T::Real>::uninitialised(self.stream(), (1, 1), parts.batch)?;
        // SAFETY: the parts have no padding, and `sums` has an element for each.
        unsafe { raw::asum(self, parts, &sums.raw()) }?;
        let sums: Vec<f64> = self.stream().clone_dtoh(sums.buffer())?.into_iter().map(Into::into).collect();
        if sums.iter().all(|sum| sum.is_finite()) { Ok(sums) } else { self.search(a).map(|()| sums) }
    }

    /// Looks for the elements that are not finite, on the host.
    #[cold]
    fn search<T: Scalar>(&self, a: &OwnedMatrix<T>) -> Result<()> {
        let is_finite = |element: &T| {
            let parts: &[T::Real] = bytemuck::cast_slice(std::slice::from_ref(element));
            parts.iter().all(|&part| f64::is_finite(part.into()))
        };
        let (elements, rows) = (self.stream().clone_dtoh(a.buffer())?, a.size().0 as usize);
        let failures = elements.chunks(a.member_len()).enumerate().filter_map(|(member, elements)| {
            let at = elements.iter().position(|element| !is_finite(element))?;
            Some(Failure { member, element: Some((at % rows, at / rows)) })
        });
        Cause::NotFinite.refuse(failures.collect(), a.batch())
    }
}
