//! The range and precision of the element types.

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
