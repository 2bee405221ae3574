//! The Rust types that operations compute in, and their bits in registers.

use std::ops::{Add, Mul, Neg, Sub};

use half::{bf16, f16};
use rustc_apfloat::{FloatConvert, Round, ieee};

use crate::wave::{DataType, Mode};

pub(super) trait Value: Copy + Default {
    const TYPE: DataType;
    /// Takes as many low bits as the type has.
    fn from_raw(bits: u64) -> Self;
    fn raw(self) -> u64;
}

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
    (low.raw() | high.raw() << 16) as u32
}

pub(super) trait Float:
    Value + PartialOrd + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Neg<Output = Self>
{
    /// The same format in software, for the rounding modes that Rust lacks.
    type Soft: rustc_apfloat::Float + FloatConvert<ieee::Quad>;
    const FRACTION_BITS: u32;
    const EXPONENT_BITS: u32;
    const SIGN: u64 = 1 << (Self::FRACTION_BITS + Self::EXPONENT_BITS);
    const QUIET: u64 = 1 << (Self::FRACTION_BITS - 1);
    const MAX_EXPONENT: i32 = (1 << Self::EXPONENT_BITS) - 1;
    const BIAS: i32 = Self::MAX_EXPONENT / 2;

    fn wide(self) -> f64;
    /// Rounds once, to nearest.
    fn narrow(value: f64) -> Self;
    fn fused(self, b: Self, c: Self) -> Self;
    fn round_soft(value: ieee::Quad, round: Round) -> Self;

    /// The exponent field.
    #[inline(always)]
    fn exponent(self) -> i32 {
        (self.raw() >> Self::FRACTION_BITS) as i32 & Self::MAX_EXPONENT
    }

    #[inline(always)]
    fn negative(self) -> bool {
        self.raw() & Self::SIGN != 0
    }

    #[inline(always)]
    fn nan(self) -> bool {
        self.raw() & !Self::SIGN > (Self::MAX_EXPONENT as u64) << Self::FRACTION_BITS
    }

    #[inline(always)]
    fn signalling(self) -> bool {
        self.nan() && self.raw() & Self::QUIET == 0
    }

    #[inline(always)]
    fn quiet(self) -> Self {
        Self::from_raw(self.raw() | Self::QUIET)
    }

    /// With a denormal replaced by zero.
    #[inline(always)]
    fn flushed(self) -> Self {
        if self.exponent() == 0 { Self::from_raw(self.raw() & Self::SIGN) } else { self }
    }

    /// Applies a function of real numbers.
    #[inline(always)]
    fn map(self, function: impl Fn(f64) -> f64) -> Self {
        Self::narrow(function(self.wide()))
    }

    fn soft(self) -> Self::Soft {
        rustc_apfloat::Float::from_bits(self.raw().into())
    }

    fn from_soft(value: Self::Soft) -> Self {
        Self::from_raw(rustc_apfloat::Float::to_bits(value) as u64)
    }

    fn quad(self) -> ieee::Quad {
        self.soft().convert(&mut false).value
    }

    fn round(mode: Mode) -> Round {
        [Round::NearestTiesToEven, Round::TowardPositive, Round::TowardNegative, Round::TowardZero]
            [mode.rounding(Self::TYPE) as usize]
    }
}

macro_rules! floats {
    ($($type:ty: $soft:ty, $fraction:literal, $exponent:literal, $narrow:expr, $fused:expr;)*) => {$(
        impl Float for $type {
            type Soft = $soft;
            const FRACTION_BITS: u32 = $fraction;
            const EXPONENT_BITS: u32 = $exponent;

            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn narrow(value: f64) -> Self {
                $narrow(value)
            }

            #[inline(always)]
            fn fused(self, b: Self, c: Self) -> Self {
                $fused(self, b, c)
            }

            fn round_soft(value: ieee::Quad, round: Round) -> Self {
                Self::from_soft(value.convert_r(round, &mut false).value)
            }
        }
    )*};
}

floats! {
    f16: ieee::Half, 10, 5, narrow_to_half, fused_half;
    f32: ieee::Single, 23, 8, |value| value as f32, f32::mul_add;
    f64: ieee::Double, 52, 11, std::convert::identity, f64::mul_add;
}

/// Goes through `f32` by rounding to odd, which keeps the second rounding from doing harm.
#[inline(always)]
fn narrow_to_half(value: f64) -> f16 {
    const DROPPED: u64 = (1 << 29) - 1;
    let bits = value.to_bits();
    let odd = bits & !DROPPED | u64::from(bits & DROPPED != 0) << 29;
    f16::from_f32(f64::from_bits(odd) as f32)
}

/// An `f64` holds enough of the exact result to round it correctly.
#[inline(always)]
fn fused_half(a: f16, b: f16, c: f16) -> f16 {
    narrow_to_half(a.wide() * b.wide() + c.wide())
}
