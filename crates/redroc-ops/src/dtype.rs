//! The element types of tensors: [`DType`] names one at run time, and [`Element`] links a Rust type to its `DType`.
//!
//! The crate-private methods hold the rules that all operations share, such as which type arithmetic is done
//! in. `include/common.h` defines the same types for the kernels.

use std::fmt;

use half::{bf16, f16};

/// The size of the widest load or store that a thread can make.
pub(crate) const PACK_BYTES: usize = 16;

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
    /// Its name, which is also that of its C++ type.
    pub(crate) const fn name(self) -> &'static str {
        match self {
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
        }
    }

    /// Bytes per element.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Self::U8 | Self::F8E4M3 => 1,
            Self::I16 | Self::F16 | Self::BF16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }

    /// Whether this is a floating-point type.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F8E4M3 | Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// The type that arithmetic on these elements is done in: `f32` for the narrower floats, or else their own.
    pub(crate) const fn compute_type(self) -> Self {
        if self.is_float() && self.size() < 4 { Self::F32 } else { self }
    }

    /// The compute type for a mix of two types: the wider float if there is one, or an integer that holds both.
    pub(crate) fn promote(self, other: Self) -> Self {
        match (self.compute_type(), other.compute_type()) {
            (a, b) if a == b => a,
            (Self::F64, _) | (_, Self::F64) => Self::F64,
            (Self::F32, _) | (_, Self::F32) => Self::F32,
            (Self::U8, wider) | (wider, Self::U8) => wider,
            (Self::I16, Self::I32) | (Self::I32, Self::I16) => Self::I32,
            _ => Self::I64,
        }
    }

    /// The compute type of an elementwise expression with this output and these inputs.
    pub(crate) fn promote_all(self, inputs: impl IntoIterator<Item = Self>) -> Self {
        inputs.into_iter().fold(self.compute_type(), Self::promote)
    }

    /// The integer type of the same size. Operations that only move elements use it, so that all types of one
    /// size share their kernels.
    pub(crate) const fn same_size_integer(self) -> Self {
        match self.size() {
            1 => Self::U8,
            2 => Self::I16,
            4 => Self::I32,
            _ => Self::I64,
        }
    }

    /// Whether this is a type that indices are written in (`u32`, `i32` or `i64`), and holds all of `0..count`.
    pub(crate) const fn holds_indices(self, count: usize) -> bool {
        match self {
            Self::I32 => count as u64 <= 1 << 31,
            Self::U32 => count as u64 <= 1 << 32,
            _ => matches!(self, Self::I64),
        }
    }

    /// How many elements fill the widest load or store.
    pub(crate) const fn max_vector_width(self) -> usize {
        PACK_BYTES / self.size()
    }
}

/// The names are also those of the C++ types, so a `DType` can be printed as a template argument.
impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The exact value of an element of any type. Expressions keep their constants in this form.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Integer(i64),
    Float(f64),
}

/// Keeps other crates from implementing [`Element`]: it is public, but has no public path.
pub trait Sealed {
    /// The exact value.
    fn number(self) -> Number;
}

/// A Rust type that has a [`DType`]. It cannot be implemented outside this crate.
pub trait Element: Sealed + bytemuck::Pod + Send + Sync + PartialOrd + fmt::Debug + fmt::Display {
    /// The `DType` of this Rust type.
    const DTYPE: DType;
}

/// Implements [`Element`] for each `Rust type => DType variant as Number variant`.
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
