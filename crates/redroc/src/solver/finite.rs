//! Finds the members (the matrices of a batch) that have a NaN or an infinity, in rocSOLVER's inputs and results.
//!
//! Given such a value, rocSOLVER's routines differ: some fail, some report success, and the SVD of releases before ROCm
//! 5.6 hangs. So every input is checked first. LU factors and least-squares solutions are checked too, for overflow.
//!
//! The usual case costs one `asum` on the device: if the sum of the magnitudes is finite, so is every element.
//! Otherwise the batch is downloaded and searched, both to name the element and because finite elements can have a sum
//! that overflows.

use num_complex::Complex64;

use super::failure::Cause;
use super::{Failure, OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::Scalar;
use crate::blas::operand::RawMatrix;
use crate::blas::range::Limits;

impl RocSolver {
    /// Fails if a member of the input `a` has a NaN or an infinity.
    pub(super) fn require_finite<T: Scalar>(&self, a: &OwnedMatrix<T>) -> Result<()> {
        Cause::NotFinite.error_if_any(self.non_finite_members(a)?, a.batch())
    }

    /// Like [`require_finite`](Self::require_finite), and returns the sum of |re| + |im| over each member. A sum is
    /// infinite if it overflowed.
    pub(super) fn require_finite_and_sum<T: Scalar>(&self, a: &OwnedMatrix<T>) -> Result<Vec<f64>> {
        let sums = self.magnitude_sums(&a.raw())?;
        if !sums.iter().all(|sum| sum.is_finite()) {
            Cause::NotFinite.error_if_any(self.search_on_host(a, Complex64::is_finite)?, a.batch())?;
        }
        Ok(sums)
    }

    /// The members that have a NaN or an infinity.
    pub(super) fn non_finite_members<T: Scalar>(&self, a: &OwnedMatrix<T>) -> Result<Vec<Failure>> {
        if self.has_finite_sum(a)? {
            return Ok(Vec::new());
        }
        self.search_on_host(a, Complex64::is_finite)
    }

    /// The members of `factors` that have overflowed. That includes a finite complex element whose |re| + |im| is out
    /// of range, since dividing by it overflows.
    pub(super) fn overflowed_members<T: Scalar>(&self, factors: &OwnedMatrix<T>) -> Result<Vec<Failure>> {
        if self.has_finite_sum(factors)? {
            return Ok(Vec::new());
        }
        self.search_on_host(factors, |element| element.l1_norm() <= Limits::of::<T>().largest)
    }

    /// Whether the magnitudes of all elements have a finite sum.
    fn has_finite_sum<T: Scalar>(&self, a: &OwnedMatrix<T>) -> Result<bool> {
        // One sum over the whole buffer is quicker than one for each member, if rocBLAS can count that far.
        // `summed` views the whole buffer as one matrix of a single column.
        let summed = match i32::try_from(a.buffer().len()) {
            Ok(len) => RawMatrix { rows: len, cols: 1, ld: len, batch: 1, stride: 0, ..a.raw() },
            Err(_) => a.raw(),
        };
        Ok(self.magnitude_sums(&summed)?.iter().all(|sum| sum.is_finite()))
    }

    /// Waits for the sum of |re| + |im| over each member of `a`, which must have no padding. An empty `a` has no sums.
    fn magnitude_sums<T: Scalar>(&self, a: &RawMatrix<T>) -> Result<Vec<f64>> {
        if a.is_empty() {
            return Ok(Vec::new());
        }
        // One 1×1 matrix for each member.
        let sums = OwnedMatrix::<T::Real>::uninitialised(self.stream(), (1, 1), a.batch)?;
        // SAFETY: `a` has no padding, and `sums` has an element for each member.
        unsafe { raw::asum(self, a, &sums.raw()) }?;
        self.download_reals(&sums)
    }

    /// Downloads `a`, and finds in each member the first element, by columns, that is not `acceptable` once it is
    /// widened to `Complex64`.
    #[cold]
    fn search_on_host<T: Scalar>(
        &self,
        a: &OwnedMatrix<T>,
        acceptable: impl Fn(Complex64) -> bool,
    ) -> Result<Vec<Failure>> {
        let elements = self.stream().clone_dtoh(a.buffer())?;
        let rows = a.rows() as usize;

        let mut failures = Vec::new();
        for (member, elements) in elements.chunks(a.member_len()).enumerate() {
            if let Some(index) = elements.iter().position(|element| !acceptable(element.__widen())) {
                failures.push(Failure { member, element: Some((index % rows, index / rows)) });
            }
        }
        Ok(failures)
    }
}
