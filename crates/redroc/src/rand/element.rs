//! The types that a random number generator can produce, and rocRAND's function for each.
//!
//! rocRAND has one function for each distribution and element type. The public traits say which types exist, and their
//! sealed supertraits forward to those functions, so that each fill is written once.

use half::f16;
use redroc_sys::rocrand::{__half, rocrand_generator};

use crate::Result;
use crate::hip::Pod;

/// A type that [`fill_with_uniform`](super::RocRand::fill_with_uniform) produces: `u8`, `u16`,
/// `u32`, `u64`, `f16`, `f32` or `f64`.
pub trait UniformElement: Pod + sealed::Uniform {}

/// A type that has normal and log-normal distributions: `f16`, `f32` or `f64`.
pub trait NormalElement: UniformElement + sealed::Normal {}

/// The parts of the traits that other crates can neither name nor implement.
///
/// # Safety
///
/// Every function here needs a live generator that no other thread is using, and `n` elements at
/// `out` that the generator's stream may write.
mod sealed {
    use super::{Result, rocrand_generator};

    pub trait Uniform: Sized {
        /// Whether only a generator of 64-bit words (its raw uniform integers) can produce the type.
        const WIDE: bool = false;

        unsafe fn uniform(generator: rocrand_generator, out: *mut Self, n: usize) -> Result<()>;
    }

    pub trait Normal: Into<f64> {
        /// Two template arguments for the kernel of `quantile.hip`: this type, and the type to compute it in.
        const KERNEL_TYPES: &str;

        unsafe fn normal(generator: rocrand_generator, out: *mut Self, n: usize, mean: Self, std: Self) -> Result<()>;

        unsafe fn log_normal(
            generator: rocrand_generator,
            out: *mut Self,
            n: usize,
            mean: Self,
            std: Self,
        ) -> Result<()>;
    }
}

/// Implements [`UniformElement`] for a type, given rocRAND's function for it.
macro_rules! uniform {
    ($type:ty, $function:ident $(, wide: $wide:literal)?) => {
        impl UniformElement for $type {}

        impl sealed::Uniform for $type {
            $(const WIDE: bool = $wide;)?

            unsafe fn uniform(generator: rocrand_generator, out: *mut Self, n: usize) -> Result<()> {
                // SAFETY: the caller vouches for the generator and the elements.
                unsafe { call!(rocrand::$function(generator, out.cast(), n)) }
            }
        }
    };
}

uniform!(u8, rocrand_generate_char);
uniform!(u16, rocrand_generate_short);
uniform!(u32, rocrand_generate);
uniform!(u64, rocrand_generate_long_long, wide: true);
uniform!(f16, rocrand_generate_uniform_half);
uniform!(f32, rocrand_generate_uniform);
uniform!(f64, rocrand_generate_uniform_double);

/// Implements [`NormalElement`] for a type, given the type to compute it in, its conversion to the C type of a mean or
/// a standard deviation, and rocRAND's function for each method.
macro_rules! normal {
    ($type:ty, $computed:ty, $to_c:path, $($method:ident: $function:ident),*) => {
        impl NormalElement for $type {}

        impl sealed::Normal for $type {
            const KERNEL_TYPES: &str = stringify!($type, $computed);

            $(
            unsafe fn $method(raw: rocrand_generator, out: *mut Self, n: usize, mean: Self, std: Self) -> Result<()> {
                // SAFETY: the caller vouches for the generator and the elements.
                unsafe { call!(rocrand::$function(raw, out.cast(), n, $to_c(mean), $to_c(std))) }
            }
            )*
        }
    };
}

normal!(f16, f32, c_half, normal: rocrand_generate_normal_half, log_normal: rocrand_generate_log_normal_half);
normal!(f32, f32, f32::from, normal: rocrand_generate_normal, log_normal: rocrand_generate_log_normal);
normal!(f64, f64, f64::from, normal: rocrand_generate_normal_double, log_normal: rocrand_generate_log_normal_double);

/// The same bits, as the type that rocRAND declares.
fn c_half(value: f16) -> __half {
    __half { __x: value.to_bits() }
}
