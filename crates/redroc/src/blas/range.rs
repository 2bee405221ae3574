//! The range of the element types, and exact scaling by powers of two.

use num_complex::Complex64;

use super::Scalar;

/// The range and precision of a real type, or of each part of a complex one.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// The distance from 1 to the next larger number.
    pub epsilon: f64,
    pub least_normal: f64,
    pub largest: f64,
}

impl Limits {
    pub const fn of<T: Scalar>() -> Self {
        if size_of::<T::Real>() == 4 {
            Self { epsilon: f32::EPSILON as f64, least_normal: f32::MIN_POSITIVE as f64, largest: f32::MAX as f64 }
        } else {
            Self { epsilon: f64::EPSILON, least_normal: f64::MIN_POSITIVE, largest: f64::MAX }
        }
    }

    /// The least norm that a plain sum of squares gets right. Below it, underflow costs more than rounding.
    pub fn least_plain_norm(self) -> f64 {
        (self.least_normal / self.epsilon).sqrt()
    }
}

/// The exponent of a power of two that is within a factor of two of `size`, or 0 if there is none.
pub(crate) fn exponent_of(size: f64) -> i32 {
    let exponent = size.abs().log2().floor();
    if exponent.is_finite() { exponent as i32 } else { 0 }
}

/// `value` times 2 to the `exponent`, even where that power itself is out of range.
pub(crate) fn times_power_of_two(value: f64, exponent: i32) -> f64 {
    let third = exponent / 3;
    value * 2f64.powi(third) * 2f64.powi(third) * 2f64.powi(exponent - 2 * third)
}

pub(crate) fn complex_times_power_of_two(value: Complex64, exponent: i32) -> Complex64 {
    Complex64::new(times_power_of_two(value.re, exponent), times_power_of_two(value.im, exponent))
}

/// The size of a complex number to within √2, with no risk of overflow.
pub(crate) fn largest_part(value: Complex64) -> f64 {
    value.re.abs().max(value.im.abs())
}
