//! The types of elements.

use half::{bf16, f16};

use crate::matmul::Multiply;

pub trait Sealed {
    const __ZERO: Self;
    const __ONE: Self;

    /// Exact for a float.
    fn __as_f64(&self) -> f64;
    /// Exact for an integer.
    fn __as_i64(&self) -> i64;
}

/// What an array can hold: an [`Integer`] or a [`Float`]. It cannot be implemented outside this crate.
pub trait Element: redroc_ops::Element + Sealed {}

/// `u8`, `i16`, `u32`, `i32` or `i64`. Their arithmetic wraps, and dividing by zero gives 0.
pub trait Integer: Element {}

/// [`f16`](struct@f16), [`bf16`], `f32` or `f64`. The first two are computed in `f32`, and rounded once for
/// each operation.
pub trait Float: Element + Multiply {}

macro_rules! elements {
    ($($kind:ident: $($type:ty)*, $zero:expr, $one:expr, $number:expr;)*) => {$($(
        impl Element for $type {}
        impl $kind for $type {}

        impl Sealed for $type {
            const __ZERO: Self = $zero;
            const __ONE: Self = $one;

            fn __as_f64(&self) -> f64 {
                $number(*self) as f64
            }

            fn __as_i64(&self) -> i64 {
                $number(*self) as i64
            }
        }
    )*)*};
}

elements! {
    Integer: u8 i16 u32 i32 i64, 0, 1, i64::from;
    Float: f32 f64, 0.0, 1.0, f64::from;
    Float: f16 bf16, Self::from_f32_const(0.0), Self::from_f32_const(1.0), f64::from;
}
