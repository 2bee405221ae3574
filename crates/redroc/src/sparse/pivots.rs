//! Keeps pivots within the range that rocSPARSE can divide by.
//!
//! It divides by a complex number through the square of its magnitude. That overflows or vanishes beyond the
//! middle half of the exponents, and the quotient is then zero or NaN. A real pivot needs only a reciprocal.
//! So a matrix whose pivots are out of range is divided by a power of two, which loses no bits.

use super::{Index, RocSparse, Scalar, check};
use crate::hip::library::scaling::{complex_times_power_of_two, exponent_of, largest_part};
use crate::hip::{DevicePtrMut, HipSlice, HipView};
use crate::{Error, Result};

/// rocSPARSE divides rightly by a number whose exponent is within this of zero.
fn divisible_exponents<T: Scalar>() -> i32 {
    if T::COMPLEX { T::__EXPONENT_RANGE / 2 - 2 } else { T::__EXPONENT_RANGE }
}

/// The exponent of the power of two by which to divide a matrix with these pivots: 0 if they are in range, and
/// otherwise one that centres them. Zeros and values that are not finite play no part.
pub(super) fn centring_exponent<T: Scalar>(pivots: &[T]) -> i32 {
    let sizes = pivots.iter().map(|pivot| largest_part(pivot.widen())).filter(|size| *size > 0.0 && size.is_finite());
    let (least, largest) =
        sizes.fold((f64::INFINITY, 0.0), |(least, largest), size| (size.min(least), size.max(largest)));
    let [least, largest] = [least, largest].map(exponent_of);
    if least.abs().max(largest.abs()) <= divisible_exponents::<T>() {
        return 0;
    }
    // The power's reciprocal becomes a factor of α, so it must leave that some room.
    let limit = T::__EXPONENT_RANGE - 16;
    ((least + largest) / 2).clamp(-limit, limit)
}

/// Refuses the first pivot that rocSPARSE cannot divide by, once that has been divided by two to the `exponent`.
///
/// Its solver takes a zero pivot for a one, and an infinite one would turn its row's unknown into a zero.
pub(super) fn require_divisible<T: Scalar>(pivots: &[T], exponent: i32) -> Result<()> {
    pivots.iter().enumerate().try_for_each(|(row, &pivot)| require_divisible_pivot(row, pivot, exponent))
}

pub(super) fn require_divisible_pivot<T: Scalar>(row: usize, pivot: T, exponent: i32) -> Result<()> {
    let fault = if pivot == T::zeroed() {
        return Err(check::bad_pivot(row, "zero"));
    } else if !pivot.widen().is_finite() {
        "not finite: the matrix has a NaN or an infinity, or its elimination overflows"
    } else if (exponent_of(largest_part(pivot.widen())) - exponent).abs() > divisible_exponents::<T>() {
        "too far in size from the others for rocSPARSE to divide by them all; scale the matrix's rows"
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("the pivot of row {row} is {fault}")))
}

/// Checks pivots for a solve, and gives the exponent of the power of two by which to divide their matrix.
pub(super) fn solving_exponent<T: Scalar>(pivots: &[T]) -> Result<i32> {
    let exponent = centring_exponent(pivots);
    require_divisible(pivots, exponent).map(|()| exponent)
}

pub(super) fn times_power_of_two<T: Scalar>(value: T, exponent: i32) -> T {
    T::from_wide(complex_times_power_of_two(value.widen(), exponent))
}

/// The α that gives the same solution with a matrix that has been divided by two to the `exponent`.
pub(super) fn scaled_alpha<T: Scalar>(alpha: T, exponent: i32) -> Result<T> {
    if (exponent_of(largest_part(alpha.widen())) - exponent).abs() <= T::__EXPONENT_RANGE {
        return Ok(times_power_of_two(alpha, -exponent));
    }
    Err(Error::invalid("`alpha` divided by the matrix's pivots is out of range; scale `b` instead"))
}

impl RocSparse {
    /// Waits for the values at these positions, which must be distinct and within `values`.
    pub(super) fn pivots<T: Scalar, I: Index>(&self, values: HipView<T>, positions: &HipSlice<I>) -> Result<Vec<T>> {
        let mut pivots = self.stream().uninitialised(positions.len())?;
        self.gather(values, positions, pivots.as_view_mut())?;
        self.stream().clone_dtoh(&pivots)
    }

    /// A copy of `values`, divided by two to the `exponent`. Few matrices need it, so the host does the work.
    #[cold]
    pub(super) fn divided<T: Scalar>(&self, values: HipView<T>, exponent: i32) -> Result<HipSlice<T>> {
        let values = self.stream().clone_dtoh(&values)?;
        self.stream().clone_htod(&Vec::from_iter(values.into_iter().map(|value| times_power_of_two(value, -exponent))))
    }
}
