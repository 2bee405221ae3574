//! The Rust types that the emulator's instruction handlers compute in, and their bits in registers.
//!
//! A handler is written over ordinary types such as `u16` or `f32`. [`Value`] ties each type to the [`DataType`] by
//! which its operands are read, and converts it to and from raw bits. [`Float`] adds what lets an operation be written
//! once for `f16`, `f32` and `f64`.
//!
//! The host's arithmetic always rounds to nearest. For the other rounding modes, values go through the software floats
//! of `rustc_apfloat`, whose 128-bit `Quad` holds any of the three types exactly.

use std::ops::{Add, Mul, Neg, Sub};

use half::{bf16, f16};
use rustc_apfloat::{FloatConvert, Round, ieee};

use crate::wave::{DataType, Mode};

/// A type that an operand can have. `()` stands for no operand, and `bool` for a lane's bit of a mask.
pub(super) trait Value: Copy + Default {
    const TYPE: DataType;
    /// Makes a value from as many low bits as the type has.
    fn from_raw(bits: u64) -> Self;
    /// The value's bits, zero-extended.
    fn raw(self) -> u64;
}

/// Implements [`Value`]. Each line has a type, its [`DataType`], and the bodies of `from_raw` and of `raw`.
macro_rules! values {
    ($($type:ty: $data_type:ident, |$bits:pat_param| $from:expr, |$value:pat_param| $raw:expr;)*) => {$(
        impl Value for $type {
            const TYPE: DataType = DataType::$data_type;

            #[inline(always)]
            fn from_raw($bits: u64) -> Self {
                $from
            }

            #[inline(always)]
            fn raw(self) -> u64 {
                let $value = self;
                $raw
            }
        }
    )*};
}

values! {
    (): Nothing, |_| {}, |()| 0;
    bool: Bit, |bits| bits & 1 != 0, |value| value.into();
    u16: B16, |bits| bits as u16, |value| value.into();
    i16: B16, |bits| bits as i16, |value| (value as u16).into();
    f16: F16, |bits| f16::from_bits(bits as u16), |value| value.to_bits().into();
    bf16: Bf16, |bits| bf16::from_bits(bits as u16), |value| value.to_bits().into();
    u32: B32, |bits| bits as u32, |value| value.into();
    i32: B32, |bits| bits as i32, |value| (value as u32).into();
    f32: F32, |bits| f32::from_bits(bits as u32), |value| value.to_bits().into();
    u64: U64, |bits| bits, |value| value;
    i64: I64, |bits| bits as i64, |value| value as u64;
    f64: F64, |bits| f64::from_bits(bits), |value| value.to_bits();
}

/// Two 16-bit values in one word, the first in its low half.
pub(super) fn pack<T: Value>(low: T, high: T) -> u32 {
    (low.raw() | (high.raw() << 16)) as u32
}

/// The low (`index` 0) or the high (1) 16-bit value of a word.
#[inline(always)]
pub(super) fn unpack<T: Value>(word: u32, index: usize) -> T {
    T::from_raw((word >> (16 * index)).into())
}

/// An IEEE 754 binary format.
pub(super) trait Float:
    Value + PartialOrd + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Neg<Output = Self>
{
    /// The same format in software, for the rounding modes that Rust lacks.
    type Soft: rustc_apfloat::Float + FloatConvert<ieee::Quad>;
    const FRACTION_BITS: u32;
    const EXPONENT_BITS: u32;
    /// A mask of the sign bit.
    const SIGN: u64 = 1 << (Self::FRACTION_BITS + Self::EXPONENT_BITS);
    /// A mask of the bit that makes a NaN quiet.
    const QUIET: u64 = 1 << (Self::FRACTION_BITS - 1);
    /// The exponent field of infinities and NaNs.
    const MAX_EXPONENT: i32 = (1 << Self::EXPONENT_BITS) - 1;
    const BIAS: i32 = Self::MAX_EXPONENT / 2;

    /// The exact value.
    fn widen(self) -> f64;
    /// Rounds once, to nearest.
    fn narrow(value: f64) -> Self;
    /// `self × b + c`, rounded once, to nearest.
    fn fma(self, b: Self, c: Self) -> Self;
    /// Rounds once, in the given direction.
    fn from_quad(value: ieee::Quad, round: Round) -> Self;

    /// The exponent field, which is zero for zeros and denormals.
    #[inline(always)]
    fn biased_exponent(self) -> i32 {
        (self.raw() >> Self::FRACTION_BITS) as i32 & Self::MAX_EXPONENT
    }

    /// Whether any of these bits is set. A narrow type is tested in 32 bits, so that more lanes fit a host register.
    #[inline(always)]
    fn has_any(self, bits: u64) -> bool {
        if size_of::<Self>() <= 4 { self.raw() as u32 & bits as u32 != 0 } else { self.raw() & bits != 0 }
    }

    #[inline(always)]
    fn has_sign_bit(self) -> bool {
        self.has_any(Self::SIGN)
    }

    #[inline(always)]
    fn is_nan(self) -> bool {
        // The right side is infinity's bits, and only a NaN's magnitude is above them.
        self.raw() & !Self::SIGN > (Self::MAX_EXPONENT as u64) << Self::FRACTION_BITS
    }

    #[inline(always)]
    fn is_signalling(self) -> bool {
        self.is_nan() & !self.has_any(Self::QUIET)
    }

    /// The quiet form of a NaN.
    #[inline(always)]
    fn quieted(self) -> Self {
        Self::from_raw(self.raw() | Self::QUIET)
    }

    /// The value, with a denormal replaced by a zero of its sign.
    #[inline(always)]
    fn flushed(self) -> Self {
        if self.biased_exponent() == 0 { Self::from_raw(self.raw() & Self::SIGN) } else { self }
    }

    /// Applies a function in `f64`, and rounds its result to nearest.
    #[inline(always)]
    fn via_f64(self, function: impl Fn(f64) -> f64) -> Self {
        Self::narrow(function(self.widen()))
    }

    fn to_soft(self) -> Self::Soft {
        rustc_apfloat::Float::from_bits(self.raw().into())
    }

    fn from_soft(value: Self::Soft) -> Self {
        Self::from_raw(rustc_apfloat::Float::to_bits(value) as u64)
    }

    fn to_quad(self) -> ieee::Quad {
        // The argument receives whether the conversion lost bits, which a widening never does.
        self.to_soft().convert(&mut false).value
    }

    /// The rounding that a wave's mode sets for this type.
    fn rounding(mode: Mode) -> Round {
        const BY_SETTING: [Round; 4] =
            [Round::NearestTiesToEven, Round::TowardPositive, Round::TowardNegative, Round::TowardZero];
        BY_SETTING[mode.rounding(Self::TYPE) as usize]
    }
}

/// Implements [`Float`]. Each line has a type, its software form, its fraction and exponent bits, and the functions for
/// `narrow` and `fma`.
macro_rules! floats {
    ($($type:ty: $soft:ty, $fraction:literal, $exponent:literal, $narrow:expr, $fma:expr;)*) => {$(
        impl Float for $type {
            type Soft = $soft;
            const FRACTION_BITS: u32 = $fraction;
            const EXPONENT_BITS: u32 = $exponent;

            #[inline(always)]
            fn widen(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn narrow(value: f64) -> Self {
                $narrow(value)
            }

            #[inline(always)]
            fn fma(self, b: Self, c: Self) -> Self {
                $fma(self, b, c)
            }

            fn from_quad(value: ieee::Quad, round: Round) -> Self {
                Self::from_soft(value.convert_r(round, &mut false).value)
            }
        }
    )*};
}

floats! {
    f16: ieee::Half, 10, 5, narrow_to_f16, fma_f16;
    f32: ieee::Single, 23, 8, |value| value as f32, f32::mul_add;
    f64: ieee::Double, 52, 11, std::convert::identity, f64::mul_add;
}

/// Rounds to `f16` by way of `f32`. The first step rounds to odd: it truncates, and sets the last bit if that was
/// inexact. The second rounding then gives what a single one would.
#[inline(always)]
fn narrow_to_f16(value: f64) -> f16 {
    const DROPPED_BITS: u32 = f64::FRACTION_BITS - f32::FRACTION_BITS;
    const DROPPED: u64 = (1 << DROPPED_BITS) - 1;
    let bits = value.to_bits();
    let odd = bits & !DROPPED | (u64::from(bits & DROPPED != 0) << DROPPED_BITS);
    f16::from_f32(f64::from_bits(odd) as f32)
}

/// An `f64` holds enough of the exact result to round it correctly.
#[inline(always)]
fn fma_f16(a: f16, b: f16, c: f16) -> f16 {
    narrow_to_f16(a.widen() * b.widen() + c.widen())
}
