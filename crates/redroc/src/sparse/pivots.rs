//! Checks the pivots of a sparse solve or factorisation, and scales them into the range that rocSPARSE can divide by.
//!
//! rocSPARSE divides by a complex number through the square of its magnitude. That square overflows or vanishes outside
//! the middle half of the exponents, and the quotient is then zero or NaN. A real pivot only needs to have a
//! reciprocal.
//!
//! So a matrix whose pivots are out of range is divided by a power of two, which loses no bits. The *scale exponent*
//! `e` is that power, and is 0 for nearly every matrix. A solve of `a x = alpha b` then becomes
//! `(a / 2^e) x = (alpha / 2^e) b`, which has the same solution.

use super::descriptor::{ZERO_BASED, describe_vector};
use super::{Index, RocSparse, Scalar, check};
use crate::hip::library::create;
use crate::hip::library::scaling::{complex_times_power_of_two, exponent_of, largest_part};
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice, HipView, HipViewMut};
use crate::{Error, Result};

/// `alpha` is divided by the scale too, so a scale exponent stays this far inside the type's range to leave `alpha`
/// room. The 16 is a margin: any `alpha` from 2⁻¹⁶ to 2¹⁶ then stays in range.
const ALPHA_HEADROOM_BITS: i32 = 16;

/// rocSPARSE divides correctly by a number whose binary exponent is within this distance of zero.
fn max_divisor_exponent<T: Scalar>() -> i32 {
    // `__EXPONENT_RANGE` is the negated exponent of the smallest normal number: 126 in single precision, and 1022 in
    // double. Squaring doubles the exponent, which halves the range. The 2 is a margin, since a magnitude's exponent is
    // only estimated, from the larger of |re| and |im|.
    if T::COMPLEX { T::__EXPONENT_RANGE / 2 - 2 } else { T::__EXPONENT_RANGE }
}

/// The binary exponent of a value, or of the larger part of a complex one. It is 0 for zero and for an infinity.
fn binary_exponent<T: Scalar>(value: T) -> i32 {
    exponent_of(largest_part(value.widen()))
}

/// The scale exponent for a matrix with these pivots: 0 if all are in range, and otherwise the middle of their binary
/// exponents. Zeros and values that are not finite are ignored.
pub(super) fn choose_scale_exponent<T: Scalar>(pivots: &[T]) -> i32 {
    let mut smallest = f64::INFINITY;
    let mut largest = 0.0;
    for pivot in pivots {
        let size = largest_part(pivot.widen());
        if size > 0.0 && size.is_finite() {
            smallest = size.min(smallest);
            largest = size.max(largest);
        }
    }

    // If every pivot was ignored, these are the exponents of infinity and zero, which both count as 0.
    let lowest_exponent = exponent_of(smallest);
    let highest_exponent = exponent_of(largest);
    if lowest_exponent.abs().max(highest_exponent.abs()) <= max_divisor_exponent::<T>() {
        return 0;
    }
    let limit = T::__EXPONENT_RANGE - ALPHA_HEADROOM_BITS;
    ((lowest_exponent + highest_exponent) / 2).clamp(-limit, limit)
}

/// Chooses the scale exponent for a solve, and checks that rocSPARSE can divide by every pivot at that scale.
pub(super) fn checked_scale_exponent<T: Scalar>(pivots: &[T]) -> Result<i32> {
    let scale_exponent = choose_scale_exponent(pivots);
    check_pivots(pivots, scale_exponent)?;
    Ok(scale_exponent)
}

/// Runs [`check_pivot`] on the pivot of each row, and returns the first error.
pub(super) fn check_pivots<T: Scalar>(pivots: &[T], scale_exponent: i32) -> Result<()> {
    pivots.iter().enumerate().try_for_each(|(row, &pivot)| check_pivot(row, pivot, scale_exponent))
}

/// Refuses a pivot that rocSPARSE cannot divide by, even after the pivot is divided by 2^`scale_exponent`.
///
/// rocSPARSE's solver would take a zero pivot for a one, and an infinite pivot would turn its row's unknown into zero.
pub(super) fn check_pivot<T: Scalar>(row: usize, pivot: T, scale_exponent: i32) -> Result<()> {
    let refuse = |fault| Err(Error::invalid(format!("the pivot of row {row} is {fault}")));
    if pivot == T::zeroed() {
        return Err(check::bad_pivot(row, "zero"));
    }
    if !pivot.widen().is_finite() {
        return refuse("not finite: the matrix has a NaN or an infinity, or its elimination overflows");
    }
    if (binary_exponent(pivot) - scale_exponent).abs() > max_divisor_exponent::<T>() {
        return refuse("too far in size from the others for rocSPARSE to divide by them all; scale the matrix's rows");
    }
    Ok(())
}

/// `value` × 2^`exponent`.
pub(super) fn times_power_of_two<T: Scalar>(value: T, exponent: i32) -> T {
    T::from_wide(complex_times_power_of_two(value.widen(), exponent))
}

/// The `alpha` that gives the same solution with a matrix that has been divided by 2^`scale_exponent`.
pub(super) fn scaled_alpha<T: Scalar>(alpha: T, scale_exponent: i32) -> Result<T> {
    if (binary_exponent(alpha) - scale_exponent).abs() > T::__EXPONENT_RANGE {
        return Err(Error::invalid("`alpha` divided by the matrix's pivots is out of range; scale `b` instead"));
    }
    Ok(times_power_of_two(alpha, -scale_exponent))
}

impl RocSparse {
    /// A copy of `values`, divided by 2^`scale_exponent`. Few matrices need one, so the host does the work.
    #[cold]
    pub(super) fn scaled_copy<T: Scalar>(&self, values: HipView<T>, scale_exponent: i32) -> Result<HipSlice<T>> {
        let mut on_host = self.stream().clone_dtoh(&values)?;
        for value in &mut on_host {
            *value = times_power_of_two(*value, -scale_exponent);
        }
        self.stream().clone_htod(&on_host)
    }

    /// Copies the values at the diagonal's `positions` to the host, which waits for the stream.
    /// The positions must be distinct, and within `values`.
    pub(super) fn download_pivots<T: Scalar, I: Index>(
        &self,
        values: HipView<T>,
        positions: &HipSlice<I>,
    ) -> Result<Vec<T>> {
        let mut pivots = self.stream().uninitialised(positions.len())?;
        self.gather(values, positions, pivots.as_view_mut())?;
        self.stream().clone_dtoh(&pivots)
    }

    /// `picked[i] = values[positions[i]]`, on the device. The positions must be distinct, and within `values`.
    pub(super) fn gather<T: Scalar, I: Index>(
        &self,
        values: HipView<T>,
        positions: &HipSlice<I>,
        picked: HipViewMut<T>,
    ) -> Result<()> {
        let positions = positions.as_view();
        let picked = picked.as_view();
        check::length("picked", picked.len(), positions.len())?;
        if positions.is_empty() {
            return Ok(());
        }

        // rocSPARSE gathers from a dense vector into a sparse one, whose indices are the positions.
        let dense = describe_vector(values)?;
        // SAFETY: the call only stores its arguments, and writes a new descriptor, which nothing else destroys.
        let sparse = unsafe {
            create!(
                rocsparse::rocsparse_create_spvec_descr(
                    values.len() as i64,
                    positions.len() as i64,
                    positions.raw(),
                    picked.raw(),
                    I::INDEX,
                    ZERO_BASED,
                    T::DATA
                ),
                rocsparse_destroy_spvec_descr
            )
        }?;
        // `submit` locks the stream, and orders the call after the earlier work on these buffers.
        // SAFETY: the positions came from the structure that `values` belong to, and `picked` has room for each.
        self.submit(&[values.span(), positions.span(), picked.span()], |handle| unsafe {
            call!(rocsparse::rocsparse_gather(handle, dense.raw(), sparse.raw()))
        })
    }
}
