//! The types of a matrix's elements.

use half::{bf16, f16};
use redroc_sys::hip::hipDataType;

use crate::hip::Pod;

/// An element type, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DataType {
    pub(super) raw: hipDataType,
    pub(super) name: &'static str,
}

pub trait Sealed {
    const TYPE: DataType;
    const __ONE: Self;
    /// The C++ name of its kernel in `relu.hip`.
    const __RELU_KERNEL: &str;

    /// Whether it has a minus sign, and is no NaN.
    fn __is_negative(&self) -> bool;
}

/// What hipBLASLt multiplies: `f32`, [`f16`](struct@f16) and [`bf16`]. Sums are always kept in `f32`.
pub trait Element: Pod + Sealed {}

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
