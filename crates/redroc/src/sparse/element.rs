//! The types of a sparse matrix's values and of its indices.
//!
//! [`Scalar`] and [`Index`] are what users name. Their supertraits [`Element`] and [`Integer`] hold what this module's
//! routines need to know of each type. Those are not exported, so no other crate can add a type.

use std::fmt::{Debug, Display};
use std::ops::Add;

use num_complex::{Complex, Complex64};
use redroc_sys::rocsparse::{rocsparse_datatype, rocsparse_indextype};

use crate::hip::Pod;

/// The hidden part of [`Scalar`].
pub trait Element {
    /// The type's code in rocSPARSE's descriptors.
    const DATA: rocsparse_datatype;
    const COMPLEX: bool;
    /// The number 1.
    const UNITY: Self;
    /// The smallest normal number is 2 to the negative of this power: 126 for `f32`, and 1022 for `f64`.
    const __EXPONENT_RANGE: i32;

    /// Converts exactly to the one type that arithmetic on the host is written for.
    fn widen(self) -> Complex64;
    /// Rounds back from [`widen`](Self::widen)'s type. Real types drop the imaginary part.
    fn from_wide(z: Complex64) -> Self;
}

/// The type of a matrix's values: `f32`, `f64`, `Complex32` or `Complex64`.
pub trait Scalar: Element + Pod + Debug + PartialEq + Add<Output = Self> + Send + Sync {}

/// Implements the traits for a real type and for its complex counterpart.
macro_rules! scalars {
    ($real:ty, $real_data:ident, $complex_data:ident) => {
        impl Element for $real {
            const DATA: rocsparse_datatype = rocsparse_datatype::$real_data;
            const COMPLEX: bool = false;
            const UNITY: Self = 1.0;
            const __EXPONENT_RANGE: i32 = 1 - <$real>::MIN_EXP;

            fn widen(self) -> Complex64 {
                f64::from(self).into()
            }

            fn from_wide(z: Complex64) -> Self {
                z.re as $real
            }
        }

        impl Element for Complex<$real> {
            const DATA: rocsparse_datatype = rocsparse_datatype::$complex_data;
            const COMPLEX: bool = true;
            const UNITY: Self = Self::ONE;
            const __EXPONENT_RANGE: i32 = 1 - <$real>::MIN_EXP;

            fn widen(self) -> Complex64 {
                Complex::new(self.re.into(), self.im.into())
            }

            fn from_wide(z: Complex64) -> Self {
                Self::new(z.re as $real, z.im as $real)
            }
        }

        impl Scalar for $real {}
        impl Scalar for Complex<$real> {}
    };
}

scalars!(f32, rocsparse_datatype_f32_r, rocsparse_datatype_f32_c);
scalars!(f64, rocsparse_datatype_f64_r, rocsparse_datatype_f64_c);

/// The hidden part of [`Index`].
pub trait Integer {
    /// The type's code in rocSPARSE's descriptors.
    const INDEX: rocsparse_indextype;
    /// The most values that a matrix may store. rocSPARSE's binary searches add two positions, and
    /// its kernels number their threads in 32 bits whatever the index type.
    const MAX_STORED_VALUES: usize;

    /// Converts without a check, so the number must be within a matrix's limits of size.
    fn cast_from_usize(number: usize) -> Self;
    /// Converts without a check, so `self` must be an index or an offset that has been validated.
    fn cast_to_usize(self) -> usize;
}

/// The type of a matrix's indices and offsets: `i32` or `i64`. Both count from 0.
pub trait Index: Integer + Pod + Debug + Display + Ord + Into<i64> + Send + Sync {}

/// Implements the traits for an index type, given rocSPARSE's code for it and its `MAX_STORED_VALUES`.
macro_rules! index {
    ($type:ty, $index:ident, $max_values:expr) => {
        impl Integer for $type {
            const INDEX: rocsparse_indextype = rocsparse_indextype::$index;
            const MAX_STORED_VALUES: usize = $max_values;

            #[inline]
            fn cast_from_usize(number: usize) -> Self {
                number as Self
            }

            #[inline]
            fn cast_to_usize(self) -> usize {
                self as usize
            }
        }

        impl Index for $type {}
    };
}

// The limits are round numbers: below 2³⁰, so that the sum of two positions fits an `i32`, and below 2³² threads.
index!(i32, rocsparse_indextype_i32, 1_000_000_000);
index!(i64, rocsparse_indextype_i64, 4_000_000_000);
