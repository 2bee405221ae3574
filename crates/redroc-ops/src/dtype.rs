//! Element types.

use std::fmt;

use half::{bf16, f16};

/// The type of a tensor's elements. It prints as the type's name, such as `bf16`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// `u8`
    U8,
    /// `i16`
    I16,
    /// `u32`
    U32,
    /// `i32`
    I32,
    /// `i64`
    I64,
    /// OCP's 8-bit float with 4 exponent bits. It has no infinity, so conversion to it saturates at ±448.
    F8E4M3,
    /// [`half::f16`](struct@half::f16)
    F16,
    /// [`half::bf16`]
    BF16,
    /// `f32`
    F32,
    /// `f64`
    F64,
}

impl DType {
    /// Bytes per element.
    pub const fn size(self) -> usize {
        match self {
            Self::U8 | Self::F8E4M3 => 1,
            Self::I16 | Self::F16 | Self::BF16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }

    /// Whether it is a floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F8E4M3 | Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// The type that arithmetic on it is done in.
    pub(crate) const fn computed(self) -> Self {
        if self.is_float() && self.size() < 4 { Self::F32 } else { self }
    }

    /// The type that arithmetic on both is done in: the wider float, or an integer that holds both.
    pub(crate) fn promote(self, other: Self) -> Self {
        match (self.computed(), other.computed()) {
            (a, b) if a == b => a,
            (Self::F64, _) | (_, Self::F64) => Self::F64,
            (Self::F32, _) | (_, Self::F32) => Self::F32,
            (Self::U8, wider) | (wider, Self::U8) => wider,
            (Self::I16, Self::I32) | (Self::I32, Self::I16) => Self::I32,
            _ => Self::I64,
        }
    }

    /// One integer type for each size, so that moving bits needs few kernels.
    pub(crate) const fn bits(self) -> Self {
        match self.size() {
            1 => Self::U8,
            2 => Self::I16,
            4 => Self::I32,
            _ => Self::I64,
        }
    }

    /// Whether it is one of the types that indices are written in, and holds each of `count`.
    pub(crate) const fn holds_indices(self, count: usize) -> bool {
        match self {
            Self::I32 => count as u64 <= 1 << 31,
            Self::U32 => count as u64 <= 1 << 32,
            _ => matches!(self, Self::I64),
        }
    }

    /// How many fill one 16-byte access.
    pub(crate) const fn per_pack(self) -> usize {
        16 / self.size()
    }
}

/// The kernels use the same names.
impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::U8 => "u8",
            Self::I16 => "i16",
            Self::U32 => "u32",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::F8E4M3 => "f8e4m3",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
        })
    }
}

/// Any element's value, exactly.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Integer(i64),
    Float(f64),
}

pub trait Sealed {
    fn number(self) -> Number;
}

/// A Rust type that has a [`DType`]. It cannot be implemented outside this crate.
pub trait Element: Sealed + bytemuck::Pod + Send + Sync + PartialOrd + fmt::Debug + fmt::Display {
    /// Which one.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($type:ty => $dtype:ident as $number:ident),*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }

        impl Sealed for $type {
            fn number(self) -> Number {
                Number::$number(self.into())
            }
        }
    )*};
}

elements!(
    u8 => U8 as Integer, i16 => I16 as Integer, u32 => U32 as Integer, i32 => I32 as Integer, i64 => I64 as Integer,
    f16 => F16 as Float, bf16 => BF16 as Float, f32 => F32 as Float, f64 => F64 as Float
);
