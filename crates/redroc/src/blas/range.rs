//! The floating-point limits of BLAS's element types, as `f64`.
//!
//! The norm in `blas` and the scaling in `solver` use them to decide when squares would overflow or underflow.

use super::Scalar;

/// The range and precision of a real type, or of each part of a complex one.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// The distance from 1 to the next larger number.
    pub epsilon: f64,
    /// The smallest positive number that is not subnormal.
    pub least_normal: f64,
    /// The largest finite number.
    pub largest: f64,
}

impl Limits {
    /// The limits of `T::Real`.
    pub const fn of<T: Scalar>() -> Self {
        if size_of::<T::Real>() == size_of::<f32>() {
            Self { epsilon: f32::EPSILON as f64, least_normal: f32::MIN_POSITIVE as f64, largest: f32::MAX as f64 }
        } else {
            Self { epsilon: f64::EPSILON, least_normal: f64::MIN_POSITIVE, largest: f64::MAX }
        }
    }

    /// The smallest norm that an unscaled sum of squares gets right. Below it, underflow in the squares loses more
    /// accuracy than rounding does.
    pub fn least_unscaled_norm(self) -> f64 {
        (self.least_normal / self.epsilon).sqrt()
    }
}
