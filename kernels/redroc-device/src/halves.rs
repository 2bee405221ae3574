//! Fast conversions between `f32` and the 16-bit floats, for use in kernels.
//!
//! On the GPU, `f16` converts with one instruction, which `redroc-build` supplies. A `bf16` is the high
//! half of an `f32`, so widening one is a shift.

use half::{bf16, f16};

use crate::{Pod, Value};

mod sealed {
    pub trait Sealed {}
}

/// [`struct@f16`] or [`bf16`]. Widen these when loading, compute in `f32`, and narrow when storing.
///
/// `half`'s own operators and conversions give the same values, but convert `f16` in software.
pub trait Half: sealed::Sealed + Pod + Value {
    /// The same number as an `f32`, exactly.
    fn widen(self) -> f32;
    /// The nearest number of this type, with ties to even.
    fn narrow(wide: f32) -> Self;
}

#[cfg(target_arch = "amdgpu")]
unsafe extern "C" {
    safe fn redroc_widen(bits: u32) -> f32;
    safe fn redroc_narrow(wide: f32) -> u32;
}

impl sealed::Sealed for f16 {}
impl sealed::Sealed for bf16 {}

impl Half for f16 {
    #[inline(always)]
    fn widen(self) -> f32 {
        cfg_select! {
            target_arch = "amdgpu" => redroc_widen(self.to_bits().into()),
            _ => self.to_f32(),
        }
    }

    #[inline(always)]
    fn narrow(wide: f32) -> Self {
        cfg_select! {
            target_arch = "amdgpu" => Self::from_bits(redroc_narrow(wide) as u16),
            _ => Self::from_f32(wide),
        }
    }
}

impl Half for bf16 {
    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from_bits(u32::from(self.to_bits()) << 16)
    }

    #[inline(always)]
    fn narrow(wide: f32) -> Self {
        Self::from_f32(wide)
    }
}
