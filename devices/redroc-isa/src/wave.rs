//! One emulated wave's registers, and the reads and writes of operands that every *handler* is built from. A handler is
//! the function that executes an *op*, which is an instruction or one step of it.
//!
//! As on the hardware, a 64-lane wave is two *halves* of 32 lanes that take each vector instruction in turn. Vector
//! operations are therefore written, and compiled, for one width only: a handler loops over [`Wave::halves`], and
//! works on arrays of [`Lanes`] in loops that the compiler vectorises.
//!
//! Each half has these vector registers:
//!
//! ```text
//! 0         256              512           518      520       528
//! | v0-v255 | CDNA's a0-a255 | TEMPORARIES | unused | staging |
//! ```
//!
//! An index into the halves is written `half & 1`, which spares a bounds check.

use std::ops::Range;

use crate::Isa;
use crate::decode::{EXEC, INLINE_FLOATS, Operand, Special, VCC};
use crate::host::{PRIVATE_APERTURE, SHARED_APERTURE};

/// The lanes in one half of a wave.
pub(crate) const LANES: usize = 32;

/// A value for each lane of one half. By default, one vector register.
pub(crate) type Lanes<T = u32> = [T; LANES];

/// The first vector register that the architecture lacks.
pub(crate) const FIRST_TEMPORARY: u16 = 512;

/// Pairs of registers that carry values between the ops of one instruction.
pub(crate) const TEMPORARIES: [Operand; 3] =
    [Operand::Vector(FIRST_TEMPORARY), Operand::Vector(FIRST_TEMPORARY + 2), Operand::Vector(FIRST_TEMPORARY + 4)];

/// A pair of scalar registers that the architecture lacks. It keeps `exec`, the mask of active lanes, while a DPP
/// instruction (which reads from other lanes) narrows it.
pub(crate) const SAVED_EXEC: u8 = 128;

/// The first of the registers in which one op stages its operands: a pair for each source and for the destination.
/// They start after room for the longest operand that a temporary can stand for.
pub(crate) const FIRST_STAGING: usize = 520;

/// The vector registers of one half.
pub(crate) type VectorRegisters = [Lanes; FIRST_STAGING + 8];

/// How an operand's bits are to be read, which decides what its constants and modifiers mean.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DataType {
    /// No operand.
    Nothing,
    /// A lane's bit of a scalar mask.
    Bit,
    /// A 16-bit integer of either signedness.
    B16,
    F16,
    Bf16,
    /// A 32-bit integer of either signedness.
    B32,
    F32,
    U64,
    /// Differs from `U64` in that a 32-bit literal is sign-extended.
    I64,
    F64,
}

impl DataType {
    /// Whether a value takes half of a register.
    #[inline(always)]
    pub fn is_16_bit(self) -> bool {
        matches!(self, Self::B16 | Self::F16 | Self::Bf16)
    }

    /// Whether a value takes a pair of registers.
    #[inline(always)]
    pub fn is_64_bit(self) -> bool {
        matches!(self, Self::U64 | Self::I64 | Self::F64)
    }
}

/// The `MODE` register, which controls floating-point arithmetic.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mode(pub u32);

impl Mode {
    // The lowest bit of each field. The first two fields have four bits, and the others one.
    pub const ROUNDING: u32 = 0;
    pub const DENORMALS: u32 = 4;
    pub const DX10_CLAMP: u32 = 8;
    pub const IEEE: u32 = 9;
    pub const FP16_OVERFLOW: u32 = 23;

    /// The bits that an instruction set's register lacks.
    pub fn absent_bits(isa: Isa) -> u32 {
        if isa.features().has_nan_modes { 0 } else { (1 << Self::DX10_CLAMP) | (1 << Self::IEEE) }
    }

    /// The mode with those bits set to what the hardware always does: `clamp` makes NaN zero, and `omod` is obeyed.
    pub fn as_in(self, isa: Isa) -> Self {
        let absent = Self::absent_bits(isa);
        Self(self.0 & !absent | (absent & (1 << Self::DX10_CLAMP)))
    }

    /// One type's two bits of a four-bit field: the low two for `f32`, and the high two for the other types.
    #[inline]
    fn setting(self, field: u32, data_type: DataType) -> u32 {
        let shift = if data_type == DataType::F32 { 0 } else { 2 };
        (self.0 >> (field + shift)) & 3
    }

    /// 0 to 3, for rounding to nearest, up, down, or towards zero.
    #[inline]
    pub fn rounding(self, data_type: DataType) -> u32 {
        self.setting(Self::ROUNDING, data_type)
    }

    #[inline]
    pub fn rounds_to_nearest(self, data_type: DataType) -> bool {
        self.rounding(data_type) == 0
    }

    /// Whether denormal sources of this type count as zero.
    #[inline]
    pub fn flushes_inputs(self, data_type: DataType) -> bool {
        matches!(data_type, DataType::F16 | DataType::F32 | DataType::F64)
            && self.setting(Self::DENORMALS, data_type) & 1 == 0
    }

    /// Whether denormal results of this type become zero.
    #[inline]
    pub fn flushes_outputs(self, data_type: DataType) -> bool {
        matches!(data_type, DataType::F16 | DataType::F32 | DataType::F64)
            && self.setting(Self::DENORMALS, data_type) & 2 == 0
    }

    /// Whether the `clamp` modifier turns NaN into zero.
    pub fn clamps_nan_to_zero(self) -> bool {
        (self.0 >> Self::DX10_CLAMP) & 1 != 0
    }

    /// Whether conversions to 8-bit floats stop at the largest value.
    pub fn saturates(self) -> bool {
        (self.0 >> Self::FP16_OVERFLOW) & 1 != 0
    }

    /// Whether signalling NaNs are treated as IEEE 754 asks.
    #[inline]
    pub fn ieee(self) -> bool {
        (self.0 >> Self::IEEE) & 1 != 0
    }
}

/// The state of one wave.
#[repr(C, align(64))]
pub(crate) struct Wave {
    /// Each half's vector registers.
    pub vectors: [VectorRegisters; 2],
    /// Indexed by any `u8`, so that access needs no bounds check. The architecture has only the first 128.
    pub scalars: [u32; 256],
    /// The scalar condition code.
    pub scc: bool,
    pub is_wave64: bool,
    pub mode: Mode,
    /// The address of the instruction after the current block, unless a branch changes it.
    pub pc: u64,
    /// This wave's index in its workgroup.
    pub index: usize,
}

impl Wave {
    /// A wave of zeros, made directly on the heap.
    pub fn new() -> Box<Self> {
        // SAFETY: every field is valid as zeros.
        unsafe { Box::new_zeroed().assume_init() }
    }

    /// `0..1` for a 32-lane wave, and `0..2` for a 64-lane wave.
    #[inline]
    pub fn halves(&self) -> Range<usize> {
        0..1 + usize::from(self.is_wave64)
    }

    #[inline]
    pub fn lane_count(&self) -> usize {
        LANES * self.halves().end
    }

    /// A bit for each active lane of one half.
    #[inline]
    pub fn active_lanes(&self, half: usize) -> u32 {
        self.scalars[usize::from(EXEC) + (half & 1)]
    }

    /// A bit for each active lane of the whole wave.
    #[inline]
    pub fn exec(&self) -> u64 {
        self.lane_mask(Operand::Scalar(EXEC))
    }

    /// Reads a bit per lane, from one scalar register or from a pair.
    #[inline]
    pub fn lane_mask(&self, operand: Operand) -> u64 {
        if self.is_wave64 { self.scalar(operand, DataType::U64) } else { self.scalar(operand, DataType::B32) }
    }

    /// Writes a bit per lane, to one scalar register or to a pair.
    #[inline]
    pub fn set_lane_mask(&mut self, operand: Operand, bits: u64) {
        let data_type = if self.is_wave64 { DataType::U64 } else { DataType::B32 };
        self.set_scalar(operand, data_type, bits);
    }

    /// Reads an operand that is the same for every lane: a scalar register or a constant.
    #[inline(always)]
    pub fn scalar(&self, operand: Operand, data_type: DataType) -> u64 {
        let is_64_bit = data_type.is_64_bit();
        let bits = match operand {
            Operand::Scalar(register) if is_64_bit => {
                let low = self.scalars[usize::from(register)];
                let high = self.scalars[usize::from(register.wrapping_add(1))];
                u64::from(low) | (u64::from(high) << 32)
            }
            Operand::Scalar(register) => self.scalars[usize::from(register)].into(),
            Operand::Integer(value) => value as u64,
            Operand::Literal(bits) => match data_type {
                // A literal has only 32 bits, which are the high word of a double.
                DataType::F64 => u64::from(bits) << 32,
                DataType::I64 => bits as i32 as u64,
                _ => bits.into(),
            },
            other => self.rare_scalar(other, data_type, is_64_bit),
        };
        if is_64_bit { bits } else { bits & 0xffff_ffff }
    }

    /// The cases of [`Self::scalar`] that are not inlined into every handler.
    fn rare_scalar(&self, operand: Operand, data_type: DataType, is_64_bit: bool) -> u64 {
        match operand {
            Operand::Float(index) => {
                let value = INLINE_FLOATS[usize::from(index)];
                match data_type {
                    _ if is_64_bit => value.to_bits(),
                    DataType::F16 => half::f16::from_f32(value as f32).to_bits().into(),
                    // A `bf16` is the high half of an `f32`.
                    DataType::Bf16 => ((value as f32).to_bits() >> 16).into(),
                    _ => (value as f32).to_bits().into(),
                }
            }
            // An aperture is the range of flat addresses that reaches shared or private (scratch) memory.
            Operand::Special(Special::SharedBase) => SHARED_APERTURE,
            Operand::Special(Special::SharedLimit) => SHARED_APERTURE | 0xffff_ffff,
            Operand::Special(Special::PrivateBase) => PRIVATE_APERTURE,
            Operand::Special(Special::PrivateLimit) => PRIVATE_APERTURE | 0xffff_ffff,
            // `vcc` is the default lane mask for carries and comparisons.
            Operand::Special(Special::VccIsZero) => (self.lane_mask(Operand::Scalar(VCC)) == 0).into(),
            Operand::Special(Special::ExecIsZero) => (self.exec() == 0).into(),
            Operand::Special(Special::Scc) => self.scc.into(),
            _ => 0,
        }
    }

    /// Writes a scalar register, or a pair for a 64-bit type. Does nothing for any other operand.
    #[inline(always)]
    pub fn set_scalar(&mut self, operand: Operand, data_type: DataType, bits: u64) {
        if let Operand::Scalar(register) = operand {
            self.scalars[usize::from(register)] = bits as u32;
            if data_type.is_64_bit() {
                self.scalars[usize::from(register.wrapping_add(1))] = (bits >> 32) as u32;
            }
        }
    }

    /// Reads one word of any operand for one half, without modifiers. Word 0 is the operand's first register.
    #[inline(always)]
    pub fn word(&self, operand: Operand, word: usize, half: usize, data_type: DataType) -> Lanes {
        match operand {
            Operand::Vector(first) => self.vectors[half & 1][usize::from(first) + word],
            // A scalar register or a constant gives every lane the low or the high word of its value.
            uniform => [(self.scalar(uniform, data_type) >> (32 * (word & 1))) as u32; LANES],
        }
    }

    /// Reads a 64-bit operand for one half, without modifiers.
    #[inline(always)]
    pub fn double_word(&self, operand: Operand, half: usize, data_type: DataType) -> Lanes<u64> {
        let low = self.word(operand, 0, half, data_type);
        let high = self.word(operand, 1, half, data_type);
        per_lane(|lane| u64::from(low[lane]) | (u64::from(high[lane]) << 32))
    }

    /// Writes one word of a vector operand, in the lanes of one half that `mask` has. Does nothing for any other
    /// operand.
    #[inline(always)]
    pub fn set_word(&mut self, operand: Operand, word: usize, half: usize, mask: u32, values: &Lanes) {
        if let Operand::Vector(first) = operand {
            let register = &mut self.vectors[half & 1][usize::from(first) + word];
            if mask == u32::MAX {
                *register = *values;
            } else {
                blend(register, mask, values);
            }
        }
    }

    /// Reads one word of an operand in both halves, whatever the wave's size.
    #[inline(always)]
    pub fn all_lanes(&self, operand: Operand, word: usize) -> [u32; 2 * LANES] {
        bytemuck::cast([self.word(operand, word, 0, DataType::B32), self.word(operand, word, 1, DataType::B32)])
    }

    /// Reads one word of an operand from the given lanes of the whole wave. A lane that `readable` lacks gives zero, as
    /// does a number from 64 up.
    #[inline(never)]
    pub fn gather(&self, operand: Operand, word: usize, sources: &Lanes, readable: u64) -> Lanes {
        let values = self.all_lanes(operand, word);
        let gathered = per_lane(|lane| values[sources[lane] as usize % (2 * LANES)]);
        per_lane(|lane| if has_lane(readable, sources[lane]) { gathered[lane] } else { 0 })
    }

    /// Writes `value(lane)` to one word of a vector operand, in the lanes of the whole wave that `mask` has.
    #[inline(always)]
    pub fn set_lanes(&mut self, operand: Operand, word: usize, mask: u64, value: impl Fn(usize) -> u32) {
        for half in self.halves() {
            let first_lane = LANES * half;
            let values = per_lane(|lane| value(first_lane + lane));
            self.set_word(operand, word, half, (mask >> first_lane) as u32, &values);
        }
    }
}

/// Copies the lanes that `mask` has. It has no branch, so that it vectorises.
#[inline]
fn blend(register: &mut Lanes, mask: u32, values: &Lanes) {
    for lane in 0..LANES {
        // Zero where the mask has the lane, and all ones where it does not.
        let keep = ((mask >> lane) & 1).wrapping_sub(1);
        register[lane] = register[lane] & keep | values[lane] & !keep;
    }
}

/// Computes a value for each lane of a half, in a loop that the compiler vectorises.
#[inline(always)]
pub(crate) fn per_lane<T: Copy + Default>(mut value: impl FnMut(usize) -> T) -> Lanes<T> {
    let mut values = [T::default(); LANES];
    for (lane, slot) in values.iter_mut().enumerate() {
        *slot = value(lane);
    }
    values
}

/// Whether a mask of a whole wave has this lane. It works on 32-bit words, so that more lanes fit a host register.
#[inline(always)]
pub(crate) fn has_lane(mask: u64, lane: u32) -> bool {
    let word = if lane < 32 { mask as u32 } else { (mask >> 32) as u32 };
    (lane < 64) & (word.wrapping_shr(lane) & 1 != 0)
}

/// A bit for each lane of a half that passes `test`.
#[inline(always)]
pub(crate) fn lanes_where(test: impl Fn(usize) -> bool) -> u32 {
    let mut mask = 0;
    for lane in 0..LANES {
        mask |= u32::from(test(lane)) << lane;
    }
    mask
}

/// The positions of a mask's set bits, lowest first.
#[inline(always)]
pub(crate) fn set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        // Clears the lowest set bit.
        mask &= mask.wrapping_sub(1);
        lane
    })
}
