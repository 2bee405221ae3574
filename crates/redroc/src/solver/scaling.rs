//! Scales very large or small matrices into the range in which rocSOLVER is accurate.
//!
//! Unlike LAPACK, rocSOLVER squares elements without scaling them. The squares overflow or underflow long before the
//! elements do, so orthogonal factorisations of such matrices come out wrong, with no error.
//!
//! [`RocSolver::scale_into_range`] therefore divides each such member (each matrix of the batch) by a power of two that
//! brings its mean magnitude to about 1. That changes only exponents, so it is exact unless an element underflows. The
//! orthogonal factors do not depend on the scale. The other results, such as R or the singular values, are multiplied
//! back with the [`Scaling`] that was returned.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use num_complex::Complex64;
use redroc_sys::rocblas::rocblas_side;

use super::{OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::operand::RawMatrix;
use crate::blas::range::Limits;
use crate::blas::scalar::Element;
use crate::blas::{Scal, Scalar};
use crate::hip::library::scaling::{exponent_of, times_power_of_two};

/// The mean magnitudes that need no scaling: 2⁻¹⁶ to 2¹⁶. Squares stay in range even in `f32`, and even if a single one
/// of 2³¹ elements makes up the whole sum. That element is at most 2¹⁶ · 2³¹ = 2⁴⁷, and its square of 2⁹⁴ is below the
/// 2¹²⁸ at which `f32` overflows.
pub(super) const SAFE_MEAN_MAGNITUDES: RangeInclusive<f64> = 1.0 / 65_536.0..=65_536.0;

/// Applying a Householder reflector produces no number that is this many powers of two above the sum of the matrix's
/// magnitudes. The update is A − τv(vᴴA), where |τ| ≤ 2 and no element of v exceeds 1. So it grows that sum by a small
/// factor, which 2⁴ must cover.
const REFLECTOR_GROWTH_BITS: i32 = 4;

/// Up to this many segments are scaled by one `scal` each, which needs no upload. More share one batched `dgmm`. Both
/// give the same result, so the limit affects only speed.
const MAX_SEPARATE_CALLS: usize = 8;

/// A request to multiply one segment of a buffer by 2^`exponent`. The segments are its members, or its columns.
#[derive(Clone, Copy)]
pub(super) struct SegmentFactor {
    /// The segment's index, counted through the whole batch.
    pub segment: usize,
    pub exponent: i32,
}

impl SegmentFactor {
    fn value(self) -> Complex64 {
        times_power_of_two(1.0, self.exponent).into()
    }
}

/// How the members of a batch were scaled.
#[derive(Debug, Default)]
pub(super) struct Scaling {
    /// For each member that was scaled, the exponent of the power of two that it was divided by.
    exponents: BTreeMap<usize, i32>,
}

impl Scaling {
    /// Divides each member of `matrix` by its power of two, as the input was divided.
    pub fn apply<T: Scalar>(&self, solver: &RocSolver, matrix: &mut OwnedMatrix<T>) -> Result<()> {
        // A sign of −1 negates each exponent, and so divides.
        self.multiply(solver, matrix, -1)
    }

    /// Multiplies each member of `result` by its power of two, for a result that is proportional to the input.
    pub fn undo<T: Scalar>(&self, solver: &RocSolver, result: &mut OwnedMatrix<T>) -> Result<()> {
        self.multiply(solver, result, 1)
    }

    /// The scaling of one member, for a batch that holds only that member.
    pub fn of_member(&self, member: usize) -> Self {
        match self.exponents.get(&member) {
            Some(&exponent) => Self { exponents: BTreeMap::from([(0, exponent)]) },
            None => Self::default(),
        }
    }

    /// Each scaled member, with the exponent of the power of two that it was divided by.
    pub fn exponents(&self) -> &BTreeMap<usize, i32> {
        &self.exponents
    }

    /// Whether a member was made smaller, which may have turned its smallest elements into zeros.
    pub fn shrinks(&self, member: usize) -> bool {
        self.exponents.get(&member).is_some_and(|&exponent| exponent > 0)
    }

    /// Changes the scaling of a member of `len` elements, so that it is shrunk only as far as keeps its sums from
    /// overflowing.
    ///
    /// The fallback QR (the slower one in `reflectors`, for members that rocSOLVER gets wrong) squares nothing without
    /// scaling, so it needs no further shrinking, and small elements then survive.
    pub fn limit_shrinking<T: Scalar>(&mut self, member: usize, len: usize) {
        // The exponent of the largest mean magnitude at which a sum of `len` elements still has room for a reflector's
        // growth.
        let largest_safe_exponent = exponent_of(Limits::of::<T>().largest / len as f64) - REFLECTOR_GROWTH_BITS;
        if let Some(exponent) = self.exponents.get_mut(&member)
            && *exponent > 0
        {
            // The old exponent was that of the member's mean. Only its excess over the safe one is now divided out.
            *exponent = (*exponent - largest_safe_exponent).max(0);
        }
    }

    /// Multiplies each scaled member by 2^(`sign` · its exponent).
    fn multiply<T: Scalar>(&self, solver: &RocSolver, matrix: &mut OwnedMatrix<T>, sign: i32) -> Result<()> {
        let factor =
            |(&member, &exponent): (&usize, &i32)| SegmentFactor { segment: member, exponent: sign * exponent };
        let factors: Vec<_> = self.exponents.iter().map(factor).collect();
        solver.scale_segments(matrix, matrix.member_len(), &factors)
    }
}

impl RocSolver {
    /// Scales each member whose mean magnitude is outside `safe_means`, to make that mean about 1. A zero matrix is
    /// left alone. Fails if `a` has a NaN or an infinity.
    pub(super) fn scale_into_range<T: Scalar>(
        &self,
        a: &mut OwnedMatrix<T>,
        safe_means: RangeInclusive<f64>,
    ) -> Result<Scaling> {
        // The sum of |re| + |im| over each member. A sum that overflowed is infinite, and gets `max_exponent` below.
        let sums = self.require_finite_and_sum(a)?;
        let len = a.member_len() as f64;
        // Up to this exponent, both a power of two and its reciprocal are normal numbers.
        let max_exponent = -Limits::of::<T>().least_normal.log2();

        let mut scaling = Scaling::default();
        for (member, sum) in sums.into_iter().enumerate() {
            // A member of all zeros has no logarithm to scale by, and needs no scaling.
            if sum != 0.0 && !safe_means.contains(&(sum / len)) {
                let mean_exponent = sum.log2() - len.log2();
                scaling.exponents.insert(member, mean_exponent.clamp(-max_exponent, max_exponent) as i32);
            }
        }
        scaling.apply(self, a)?;
        Ok(scaling)
    }

    /// Cuts the buffer of `matrix` into segments of `len` elements, and multiplies some of them by powers of two. Each
    /// power must be within the range of `T`.
    pub(super) fn scale_segments<T: Scalar>(
        &self,
        matrix: &mut OwnedMatrix<T>,
        len: usize,
        factors: &[SegmentFactor],
    ) -> Result<()> {
        if len == 0 {
            return Ok(());
        }
        if factors.len() > MAX_SEPARATE_CALLS {
            return self.scale_segments_in_one_call(matrix, len, factors);
        }
        for factor in factors {
            let start = factor.segment * len;
            let mut segment = matrix.buffer_mut().slice_mut(start..start + len)?;
            Scal::<T>::scal_real(self.blas(), T::Real::__narrow(factor.value()), &mut segment)?;
        }
        Ok(())
    }

    /// Views each segment as a matrix of one column, which `dgmm` multiplies by a diagonal matrix of one element.
    fn scale_segments_in_one_call<T: Scalar>(
        &self,
        matrix: &mut OwnedMatrix<T>,
        len: usize,
        factors: &[SegmentFactor],
    ) -> Result<()> {
        let count = matrix.buffer().len() / len;
        let mut diagonals: Vec<T> = vec![raw::one(); count];
        for factor in factors {
            diagonals[factor.segment] = T::__narrow(factor.value());
        }
        // A batch of `count` matrices, each 1×1. A segment with no factor is multiplied by 1.
        let diagonals = self.upload(&diagonals, (1, 1), count)?;

        let rows = len as i32;
        let segments = RawMatrix { rows, cols: 1, ld: rows, batch: count, stride: rows.into(), ..matrix.raw() };
        // SAFETY: the segments lie within `matrix`, which is writable, and each has a diagonal. `dgmm` works element by
        // element, so its output may be its input.
        unsafe { raw::dgmm(self, rocblas_side::rocblas_side_right, rows, 1, &segments, &diagonals.raw(), &segments) }
    }
}
