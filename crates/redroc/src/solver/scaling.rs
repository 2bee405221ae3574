//! Keeps a matrix's values within the range that rocSOLVER can work in.
//!
//! Given a NaN or an infinity, its routines differ: some fail, some report success, and the SVD of
//! releases before ROCm 5.6 hangs.
//!
//! Unlike LAPACK it squares elements without scaling them, so orthogonal factorisations of very
//! small or large matrices come out wrong with no error.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use num_complex::Complex64;
use redroc_sys::rocblas::rocblas_side;

use super::failure::Cause;
use super::{Failure, OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::operand::RawMatrix;
use crate::blas::range::Limits;
use crate::blas::scalar::Element;
use crate::blas::{Scal, Scalar};
use crate::hip::library::scaling::{exponent_of, times_power_of_two};

/// The mean magnitudes that need no scaling. Even in `f32`, with all of the weight in one of 2³¹
/// elements, squares stay in range.
pub(super) const MODERATE: RangeInclusive<f64> = 1.0 / 65_536.0..=65_536.0;

/// A reflection makes no number this many powers of two larger than the sum of a matrix's magnitudes.
const REFLECTION_GROWTH: i32 = 4;

/// Up to this many parts of a matrix are scaled by a call each, which needs no upload.
const MOST_SEPARATE_CALLS: usize = 8;

/// The members that were scaled, each with the exponent of the power of two that it was divided by.
#[derive(Debug, Default)]
pub(super) struct Scaling(BTreeMap<usize, i32>);

impl Scaling {
    /// Scales a result that grows with the matrix back to the matrix's own size.
    pub fn restore<T: Scalar>(&self, solver: &RocSolver, result: &mut OwnedMatrix<T>) -> Result<()> {
        self.apply(solver, result, 1)
    }

    /// Scales as the matrix was scaled.
    pub fn repeat<T: Scalar>(&self, solver: &RocSolver, result: &mut OwnedMatrix<T>) -> Result<()> {
        self.apply(solver, result, -1)
    }

    /// The scaling of one member, as a batch of its own.
    pub fn of_member(&self, member: usize) -> Self {
        Self(self.0.get(&member).map(|&exponent| (0, exponent)).into_iter().collect())
    }

    /// Each scaled member, with its exponent.
    pub fn exponents(&self) -> &BTreeMap<usize, i32> {
        &self.0
    }

    /// Whether a member was made smaller, which may have turned its least elements into zeros.
    pub fn shrinks(&self, member: usize) -> bool {
        self.0.get(&member).is_some_and(|&exponent| exponent > 0)
    }

    /// Shrinks a member of `len` elements no more than its sums need, for an algorithm that squares nothing.
    pub fn relax<T: Scalar>(&mut self, member: usize, len: usize) {
        let harmless = exponent_of(Limits::of::<T>().largest / len as f64) - REFLECTION_GROWTH;
        if let Some(exponent) = self.0.get_mut(&member).filter(|exponent| **exponent > 0) {
            *exponent = (*exponent - harmless).max(0);
        }
    }

    fn apply<T: Scalar>(&self, solver: &RocSolver, matrix: &mut OwnedMatrix<T>, sign: i32) -> Result<()> {
        let exponents = Vec::from_iter(self.0.iter().map(|(&member, &exponent)| (member, sign * exponent)));
        solver.scale_parts(matrix, matrix.member_len(), &exponents)
    }
}

impl RocSolver {
    /// Multiplies parts of `matrix` by powers of two, given as a part's index and an exponent. The parts are its
    /// members or its columns, and have `len` elements each. Each power must be within the range of `T`.
    pub(super) fn scale_parts<T: Scalar>(
        &self,
        matrix: &mut OwnedMatrix<T>,
        len: usize,
        exponents: &[(usize, i32)],
    ) -> Result<()> {
        let power = |exponent: i32| Complex64::from(times_power_of_two(1.0, exponent));
        if len == 0 {
            return Ok(());
        }
        if exponents.len() <= MOST_SEPARATE_CALLS {
            return exponents.iter().try_for_each(|&(index, exponent)| {
                let mut part = matrix.buffer_mut().slice_mut(index * len..(index + 1) * len)?;
                Scal::<T>::scal_real(self.blas(), T::Real::__narrow(power(exponent)), &mut part)
            });
        }

        // Each part is a column, which is multiplied from the right by a diagonal matrix of one element.
        let count = matrix.buffer().len() / len;
        let mut factors: Vec<T> = vec![raw::one(); count];
        for &(index, exponent) in exponents {
            factors[index] = T::__narrow(power(exponent));
        }
        let factors = self.upload(&factors, (1, 1), count)?;
        let rows = len as i32;
        let parts = RawMatrix { rows, cols: 1, ld: rows, batch: count, stride: rows.into(), ..matrix.raw() };
        // SAFETY: the parts lie within `matrix`, which is writable, and each has a factor. `dgmm` works element by
        // element, so its output may be its input.
        unsafe { raw::dgmm(self, rocblas_side::rocblas_side_right, rows, 1, &parts, &factors.raw(), &parts) }
    }

    /// Refuses a matrix with a NaN or an infinity.
    pub(super) fn require_finite<T: Scalar>(&self, a: &OwnedMatrix<T>) -> Result<()> {
        Cause::NotFinite.refuse(self.not_finite(a)?, a.batch())
    }

    /// The members that have a NaN or an infinity.
    pub(super) fn not_finite<T: Scalar>(&self, a: &OwnedMatrix<T>) -> Result<Vec<Failure>> {
        if self.has_finite_sum(a)? { Ok(Vec::new()) } else { self.search(a, Complex64::is_finite) }
    }

    /// The members of `factors` that have overflowed, or have a complex element that overflows as a divisor.
    pub(super) fn overflowed<T: Scalar>(&self, factors: &OwnedMatrix<T>) -> Result<Vec<Failure>> {
        let in_range = |element: Complex64| element.l1_norm() <= Limits::of::<T>().largest;
        if self.has_finite_sum(factors)? { Ok(Vec::new()) } else { self.search(factors, in_range) }
    }

    /// Like [`require_finite`](Self::require_finite), and scales each member whose mean magnitude is not
    /// within `means`, to make that about 1.
    pub(super) fn moderate<T: Scalar>(&self, a: &mut OwnedMatrix<T>, means: RangeInclusive<f64>) -> Result<Scaling> {
        let sums = self.sums(&a.raw())?;
        if !sums.iter().all(|sum| sum.is_finite()) {
            Cause::NotFinite.refuse(self.search(a, Complex64::is_finite)?, a.batch())?;
        }
        // The largest exponent whose power has a reciprocal that is a normal number.
        let limit = -Limits::of::<T>().least_normal.log2();
        let mut scaling = Scaling::default();
        for (member, sum) in sums.into_iter().enumerate() {
            let len = a.member_len() as f64;
            if sum != 0.0 && !means.contains(&(sum / len)) {
                scaling.0.insert(member, (sum.log2() - len.log2()).clamp(-limit, limit) as i32);
            }
        }
        scaling.repeat(self, a).map(|()| scaling)
    }

    /// Whether the magnitudes of all elements have a finite sum.
    fn has_finite_sum<T: Scalar>(&self, a: &OwnedMatrix<T>) -> Result<bool> {
        // One sum over the whole batch is quicker than one for each member.
        let parts = match i32::try_from(a.buffer().len()) {
            Ok(len) => RawMatrix { rows: len, cols: 1, ld: len, batch: 1, stride: 0, ..a.raw() },
            Err(_) => a.raw(),
        };
        Ok(self.sums(&parts)?.iter().all(|sum| sum.is_finite()))
    }

    /// The sum of the magnitudes in each member of `parts`, which has no padding.
    fn sums<T: Scalar>(&self, parts: &RawMatrix<T>) -> Result<Vec<f64>> {
        if parts.is_empty() {
            return Ok(Vec::new());
        }
        let sums = OwnedMatrix::<T::Real>::uninitialised(self.stream(), (1, 1), parts.batch)?;
        // SAFETY: the parts have no padding, and `sums` has an element for each.
        unsafe { raw::asum(self, parts, &sums.raw()) }?;
        self.download_reals(&sums)
    }

    /// Looks on the host for each member's first element that is not `acceptable`.
    #[cold]
    fn search<T: Scalar>(&self, a: &OwnedMatrix<T>, acceptable: impl Fn(Complex64) -> bool) -> Result<Vec<Failure>> {
        let elements = self.stream().clone_dtoh(a.buffer())?;
        let rows = a.size().0 as usize;
        let failures = elements.chunks(a.member_len()).enumerate().filter_map(|(member, elements)| {
            let at = elements.iter().position(|element| !acceptable(element.__widen()))?;
            Some(Failure { member, element: Some((at % rows, at / rows)) })
        });
        Ok(failures.collect())
    }
}
