//! The element types of a neural network's tensors, with the names that MIOpen and redroc's own kernels have for them.
//!
//! An operation asks for [`Element`] if it exists in all three types, and for [`Float`] if MIOpen lacks it in `bf16`.

use std::fmt::Debug;

use half::{bf16, f16};
use redroc_sys::miopen::miopenDataType_t;

use crate::hip::Pod;

/// What the operations need to know of a type. It is not exported, so no other crate can add an element type.
pub trait Sealed {
    /// The type's code in MIOpen's descriptors.
    const TYPE: miopenDataType_t;
    /// The type's name in `kernels/common.h`.
    const KERNEL_TYPE: &str;
}

/// `f32`, `f16` or `bf16`.
pub trait Element: Sealed + Pod + Debug + Send + Sync {}

/// `f32` or `f16`, for the operations that MIOpen lacks in `bf16`.
pub trait Float: Element {}

macro_rules! element {
    ($($type:ty = $name:ident),*) => {$(
        impl Sealed for $type {
            const TYPE: miopenDataType_t = miopenDataType_t::$name;
            const KERNEL_TYPE: &str = stringify!($type);
        }

        impl Element for $type {}
    )*};
}

element!(f32 = miopenFloat, f16 = miopenHalf, bf16 = miopenBFloat16);

impl Float for f32 {}
impl Float for f16 {}
