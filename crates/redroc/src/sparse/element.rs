//! The types of values and of indices.

use std::fmt::{Debug, Display};
use std::ops::Add;

use num_complex::{Complex32, Complex64};
use redroc_sys::rocsparse::{rocsparse_datatype, rocsparse_indextype};

use crate::hip::Pod;

pub trait Element {
    const DATA: rocsparse_datatype;
    const ONE: Self;

    fn widen(self) -> Complex64;
}

/// The type of a matrix's values: `f32`, `f64`, `Complex32` or `Complex64`.
pub trait Scalar: Element + Pod + Debug + PartialEq + Add<Output = Self> + Send + Sync {}

macro_rules! scalar {
    ($type:ty, $data:ident, $one:expr, $widen:expr) => {
        impl Element for $type {
            const DATA: rocsparse_datatype = rocsparse_datatype::$data;
            const ONE: Self = $one;

            fn widen(self) -> Complex64 {
                $widen(self)
            }
        }

        impl Scalar for $type {}
    };
}

scalar!(f32, rocsparse_datatype_f32_r, 1.0, |x| f64::from(x).into());
scalar!(f64, rocsparse_datatype_f64_r, 1.0, Complex64::from);
scalar!(Complex32, rocsparse_datatype_f32_c, Self::ONE, |z: Self| Complex64::new(z.re.into(), z.im.into()));
scalar!(Complex64, rocsparse_datatype_f64_c, Self::ONE, Complex64::from);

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
