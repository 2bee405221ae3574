//! The types of values and of indices.

use std::fmt::{Debug, Display};
use std::ops::Add;

use num_complex::{Complex, Complex64};
use redroc_sys::rocsparse::{rocsparse_datatype, rocsparse_indextype};

use crate::hip::Pod;

pub trait Element {
    const DATA: rocsparse_datatype;
    const COMPLEX: bool;
    const UNITY: Self;
    /// The smallest normal number is two to the negative of this power.
    const __EXPONENT_RANGE: i32;

    fn widen(self) -> Complex64;
    /// Real types drop the imaginary part.
    fn from_wide(z: Complex64) -> Self;
}

/// The type of a matrix's values: `f32`, `f64`, `Complex32` or `Complex64`.
pub trait Scalar: Element + Pod + Debug + PartialEq + Add<Output = Self> + Send + Sync {}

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

pub trait Integer {
    const INDEX: rocsparse_indextype;
    /// The most values that a matrix may store. rocSPARSE's binary searches add two positions, and
    /// its kernels number their threads in 32 bits whatever the index type.
    const MOST_VALUES: usize;

    /// For a number within a matrix's limits.
    fn of(number: usize) -> Self;
    /// For a validated index or offset.
    fn get(self) -> usize;
}

/// The type of a matrix's indices and offsets: `i32` or `i64`. Both count from 0.
pub trait Index: Integer + Pod + Debug + Display + Ord + Into<i64> + Send + Sync {}

macro_rules! index {
    ($type:ty, $index:ident, $most:expr) => {
        impl Integer for $type {
            const INDEX: rocsparse_indextype = rocsparse_indextype::$index;
            const MOST_VALUES: usize = $most;

            #[inline]
            fn of(number: usize) -> Self {
                number as Self
            }

            #[inline]
            fn get(self) -> usize {
                self as usize
            }
        }

        impl Index for $type {}
    };
}

index!(i32, rocsparse_indextype_i32, 1_000_000_000);
index!(i64, rocsparse_indextype_i64, 4_000_000_000);
