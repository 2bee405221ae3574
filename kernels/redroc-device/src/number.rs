//! The numbers that atomics and reductions work on.

use core::ops::{Add, AddAssign, Div, Mul, MulAssign, Sub, SubAssign};

use bytemuck::cast;

use crate::intrinsics::*;
use crate::{Pod, Value};

/// For each `unsafe` function, `place` must be live and aligned, and be accessed only atomically.
#[allow(clippy::missing_safety_doc)]
mod sealed {
    pub trait Number: Sized {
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

macro_rules! updates {
    ($($name:ident => $intrinsic:ident),*) => {$(
        #[inline(always)]
        unsafe fn $name(place: *mut Self, value: Self) -> Self {
            // SAFETY: the caller's promise.
            cast(unsafe { $intrinsic(place.cast(), cast(value)) })
        }
    )*};
}

macro_rules! numbers {
    (
        $load:ident, $store:ident, $exchange:ident, $swap:ident;
        $($ty:ident: $plus:ident, $add:ident, $min:ident, $max:ident;)*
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
    redroc_load32, redroc_store32, redroc_cmpxchg32, redroc_xchg32;
    u32: wrapping_add, redroc_add32, redroc_umin32, redroc_umax32;
    i32: wrapping_add, redroc_add32, redroc_min32, redroc_max32;
    f32: add, redroc_fadd32, redroc_fmin32, redroc_fmax32;
}

numbers! {
    redroc_load64, redroc_store64, redroc_cmpxchg64, redroc_xchg64;
    u64: wrapping_add, redroc_add64, redroc_umin64, redroc_umax64;
    i64: wrapping_add, redroc_add64, redroc_min64, redroc_max64;
    f64: add, redroc_fadd64, redroc_fmin64, redroc_fmax64;
}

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
