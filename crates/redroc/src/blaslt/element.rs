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
}

/// What hipBLASLt multiplies: `f32`, [`f16`](struct@f16) and [`bf16`]. Sums are always kept in `f32`.
pub trait Element: Pod + Sealed {}

macro_rules! elements {
    ($($type:ident: $raw:ident, $one:expr;)*) => {$(
        impl Sealed for $type {
            const TYPE: DataType = DataType { raw: hipDataType::$raw, name: stringify!($type) };
            const __ONE: Self = $one;
        }

        impl Element for $type {}
    )*};
}

elements! {
    f32: HIP_R_32F, 1.0;
    f16: HIP_R_16F, f16::ONE;
    bf16: HIP_R_16BF, bf16::ONE;
}
