//! Exact scaling by powers of two, on the host.
//!
//! Multiplying by a power of two changes only a float's exponent. So the maths libraries' wrappers use such a factor to
//! bring very large or small values near 1 before a computation that would overflow or underflow, and to undo that
//! afterwards.

use num_complex::Complex64;

/// The exponent of a power of two that is within a factor of two of `size`, or 0 if there is none.
pub(crate) fn exponent_of(size: f64) -> i32 {
    let exponent = size.abs().log2().floor();
    if exponent.is_finite() { exponent as i32 } else { 0 }
}

/// `value` times 2 to the `exponent`, even where that power itself is out of range.
pub(crate) fn times_power_of_two(value: f64, exponent: i32) -> f64 {
    // Each of the three factors is in range, even if the exponent spans all of `f64`, subnormals included. That span,
    // from 2^-1074 to 2^1023, is about 2100, and half of it would exceed the largest exponent, 1023.
    let third = exponent / 3;
    value * 2f64.powi(third) * 2f64.powi(third) * 2f64.powi(exponent - 2 * third)
}

/// [`times_power_of_two`] for both parts.
pub(crate) fn complex_times_power_of_two(value: Complex64, exponent: i32) -> Complex64 {
    Complex64::new(times_power_of_two(value.re, exponent), times_power_of_two(value.im, exponent))
}

/// The size of a complex number to within √2, with no risk of overflow.
pub(crate) fn largest_part(value: Complex64) -> f64 {
    value.re.abs().max(value.im.abs())
}
