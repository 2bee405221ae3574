//! The element types that hipBLASLt multiplies, behind the sealed trait [`Element`].
//!
//! The hidden supertrait [`Sealed`] gives generic code hipBLASLt's name for the type, and what the bias and ReLU passes
//! need.

use half::{bf16, f16};
use redroc_sys::hip::hipDataType;

use crate::hip::Pod;

/// An element type as a value, so that it can be part of a cache key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DataType {
    pub(super) raw: hipDataType,
    /// The Rust name, for messages.
    pub(super) name: &'static str,
}

/// The private part of [`Element`], which other crates can neither name nor implement.
pub trait Sealed {
    const TYPE: DataType;
    /// The number 1, for the pass that spreads a bias over the result. The `__` keeps this name and the next two clear
    /// of the user's own, since a `T: Element` bound brings them into scope.
    const __ONE: Self;
    /// The C++ name of the type's kernel in `relu.hip`. Its template arguments are an unsigned integer of the same
    /// size, and the bits of the type's infinity.
    const __RELU_KERNEL: &str;

    /// Whether the sign bit is set and the value is not a NaN. ReLU replaces exactly these values by zero.
    fn __is_negative(&self) -> bool;
}

/// What hipBLASLt multiplies: `f32`, [`f16`](struct@f16) and [`bf16`]. Sums are always kept in `f32`.
pub trait Element: Pod + Sealed {}

/// Implements [`Element`] for each row `type: hipBLASLt's name, the number one, ReLU kernel;`.
macro_rules! elements {
    ($($type:ident: $raw:ident, $one:expr, $relu:literal;)*) => {$(
        impl Sealed for $type {
            const TYPE: DataType = DataType { raw: hipDataType::$raw, name: stringify!($type) };
            const __ONE: Self = $one;
            const __RELU_KERNEL: &str = $relu;

            fn __is_negative(&self) -> bool {
                self.is_sign_negative() && !self.is_nan()
            }
        }

        impl Element for $type {}
    )*};
}

elements! {
    f32: HIP_R_32F, 1.0, "relu<unsigned, 0x7f800000>";
    f16: HIP_R_16F, f16::ONE, "relu<unsigned short, 0x7c00>";
    bf16: HIP_R_16BF, bf16::ONE, "relu<unsigned short, 0x7f80>";
}
