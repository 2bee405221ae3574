//! The number types that a kernel's atomics and reductions work on.
//!
//! The public traits are bounds for generic kernels. Their sealed supertraits map each operation to the intrinsic for
//! the type, and [`Atomic`](crate::Atomic) wraps those. An operation that only moves bits uses the unsigned intrinsic
//! of the same width, through `cast`.

use core::ops::{Add, AddAssign, Div, Mul, MulAssign, Sub, SubAssign};

use bytemuck::cast;

use crate::intrinsics::*;
use crate::{Pod, Value};

/// For each `unsafe` function, `place` must be live and aligned, and be accessed only atomically.
#[allow(clippy::missing_safety_doc)]
mod sealed {
    pub trait Number: Sized {
        /// Addition, which wraps for integers.
        fn plus(self, other: Self) -> Self;
        unsafe fn atomic_load(place: *mut Self) -> Self;
        unsafe fn atomic_store(place: *mut Self, value: Self);
        unsafe fn atomic_compare_exchange(place: *mut Self, current: Self, new: Self) -> Result<Self, Self>;
        unsafe fn atomic_swap(place: *mut Self, value: Self) -> Self;
        unsafe fn atomic_add(place: *mut Self, value: Self) -> Self;
        unsafe fn atomic_min(place: *mut Self, value: Self) -> Self;
        unsafe fn atomic_max(place: *mut Self, value: Self) -> Self;
    }

    pub trait Integer {
        unsafe fn atomic_and(place: *mut Self, value: Self) -> Self;
        unsafe fn atomic_or(place: *mut Self, value: Self) -> Self;
        unsafe fn atomic_xor(place: *mut Self, value: Self) -> Self;
    }
}

/// `u32`, `i32`, `u64`, `i64`, `f32` or `f64`. It cannot be implemented outside this crate.
pub trait Number:
    sealed::Number
    + Pod
    + Value
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
{
    /// Zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;
}

/// A [`Number`] that is an integer.
pub trait Integer: Number + Ord + sealed::Integer {}

/// Defines read-modify-write methods of the sealed traits, from pairs of `method => intrinsic`.
macro_rules! updates {
    ($($name:ident => $intrinsic:ident),*) => {$(
        #[inline(always)]
        unsafe fn $name(place: *mut Self, value: Self) -> Self {
            // SAFETY: the caller's promise.
            cast(unsafe { $intrinsic(place.cast(), cast(value)) })
        }
    )*};
}

/// Implements [`Number`] for the types of one width. The first line has the intrinsics that they share.
macro_rules! numbers {
    (
        load: $load:ident, store: $store:ident, compare_exchange: $exchange:ident, swap: $swap:ident;
        $($ty:ident { plus: $plus:ident, add: $add:ident, min: $min:ident, max: $max:ident })*
    ) => {$(
        impl Number for $ty {
            const ZERO: Self = 0 as _;
            const ONE: Self = 1 as _;
        }

        impl sealed::Number for $ty {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.$plus(other)
            }

            #[inline(always)]
            unsafe fn atomic_load(place: *mut Self) -> Self {
                // SAFETY: the caller's promise.
                cast(unsafe { $load(place.cast()) })
            }

            #[inline(always)]
            unsafe fn atomic_store(place: *mut Self, value: Self) {
                // SAFETY: the caller's promise.
                unsafe { $store(place.cast(), cast(value)) }
            }

            #[inline(always)]
            unsafe fn atomic_compare_exchange(place: *mut Self, current: Self, new: Self) -> Result<Self, Self> {
                let bits = cast(current);
                // SAFETY: the caller's promise.
                let old = unsafe { $exchange(place.cast(), bits, cast(new)) };
                if old == bits { Ok(current) } else { Err(cast(old)) }
            }

            updates!(atomic_swap => $swap, atomic_add => $add, atomic_min => $min, atomic_max => $max);
        }
    )*};
}

numbers! {
    load: redroc_load32, store: redroc_store32, compare_exchange: redroc_cmpxchg32, swap: redroc_xchg32;
    u32 { plus: wrapping_add, add: redroc_add32, min: redroc_umin32, max: redroc_umax32 }
    i32 { plus: wrapping_add, add: redroc_add32, min: redroc_min32, max: redroc_max32 }
    f32 { plus: add, add: redroc_fadd32, min: redroc_fmin32, max: redroc_fmax32 }
}

numbers! {
    load: redroc_load64, store: redroc_store64, compare_exchange: redroc_cmpxchg64, swap: redroc_xchg64;
    u64 { plus: wrapping_add, add: redroc_add64, min: redroc_umin64, max: redroc_umax64 }
    i64 { plus: wrapping_add, add: redroc_add64, min: redroc_min64, max: redroc_max64 }
    f64 { plus: add, add: redroc_fadd64, min: redroc_fmin64, max: redroc_fmax64 }
}

/// Implements [`Integer`] for the types of one width, from that width's bitwise intrinsics.
macro_rules! integers {
    ($and:ident, $or:ident, $xor:ident: $($ty:ident),*) => {$(
        impl Integer for $ty {}

        impl sealed::Integer for $ty {
            updates!(atomic_and => $and, atomic_or => $or, atomic_xor => $xor);
        }
    )*};
}

integers!(redroc_and32, redroc_or32, redroc_xor32: u32, i32);
integers!(redroc_and64, redroc_or64, redroc_xor64: u64, i64);
