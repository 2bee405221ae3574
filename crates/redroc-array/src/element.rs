//! The traits for the types that a GPU array can hold.
//!
//! [`Integer`] and [`Float`] let a method exist for only one kind, so that a square root of integers does not
//! compile. [`Sealed`] has what this crate needs to compute with an element on the host.

use half::{bf16, f16};

use crate::matmul::Multiply;

/// Keeps other crates from implementing [`Element`]: it is public, but has no public path. Its members are still in
/// scope in users' generic code, so their names start with underscores, to clash with no other trait's.
pub trait Sealed {
    const __ZERO: Self;
    const __ONE: Self;

    /// The value, which is exact for a float.
    fn __as_f64(&self) -> f64;

    /// The value, which is exact for an integer.
    fn __as_i64(&self) -> i64;
}

/// What an array can hold: an [`Integer`] or a [`Float`]. It cannot be implemented outside this crate.
pub trait Element: redroc_ops::Element + Sealed {}

/// `u8`, `i16`, `u32`, `i32` or `i64`. Their arithmetic wraps, and dividing by zero gives 0.
pub trait Integer: Element {}

/// [`f16`](struct@f16), [`bf16`], `f32` or `f64`. The first two are computed in `f32`, and rounded once for
/// each operation.
pub trait Float: Element + Multiply {}

/// Implements the traits for some types of one kind. `widen` converts them exactly to `i64` or `f64`.
macro_rules! elements {
    ($($kind:ident: $($type:ty)*, zero = $zero:expr, one = $one:expr, widen = $widen:expr;)*) => {$($(
        impl Element for $type {}
        impl $kind for $type {}

        impl Sealed for $type {
            const __ZERO: Self = $zero;
            const __ONE: Self = $one;

            fn __as_f64(&self) -> f64 {
                $widen(*self) as f64
            }

            fn __as_i64(&self) -> i64 {
                $widen(*self) as i64
            }
        }
    )*)*};
}

elements! {
    Integer: u8 i16 u32 i32 i64, zero = 0, one = 1, widen = i64::from;
    Float: f32 f64, zero = 0.0, one = 1.0, widen = f64::from;
    Float: f16 bf16, zero = Self::from_f32_const(0.0), one = Self::from_f32_const(1.0), widen = f64::from;
}
