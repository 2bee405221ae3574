//! Atomic numbers, which any thread of a kernel may change.
//!
//! [`Atomic`] is only the safe wrapper. Each operation is a method of the sealed supertrait of [`Number`], which calls
//! the intrinsic for its type.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;

use crate::{Integer, Number};

/// A number in a buffer or in shared memory that all threads of one GPU may use at once.
///
/// Operations are relaxed; order them with [`block::barrier`](crate::block::barrier) or
/// [`grid::fence`](crate::grid::fence). `core`'s atomics also work, but they also synchronise with the host
/// and with other GPUs, which costs more. Each `fetch_` method returns the previous value.
// It holds a `MaybeUninit`, since it also views shared memory, which is uninitialised when a kernel starts.
#[derive(Debug)]
#[repr(transparent)]
pub struct Atomic<T>(UnsafeCell<MaybeUninit<T>>);

// SAFETY: every access is atomic.
unsafe impl<T: Number> Sync for Atomic<T> {}

/// Defines read-modify-write methods, from lines of `method => operation of the sealed trait;`.
macro_rules! updates {
    ($($(#[$doc:meta])* $name:ident => $operation:ident;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name(&self, value: T) -> T {
            // SAFETY: the place is live and aligned, and every access to it is atomic.
            unsafe { T::$operation(self.as_ptr(), value) }
        }
    )*};
}

impl<T: Number> Atomic<T> {
    /// Views other memory as atomic.
    ///
    /// # Safety
    ///
    /// The pointer must be aligned, and valid in a buffer or in shared memory for `'a`. No non-atomic access may race
    /// with the atomic ones.
    #[inline(always)]
    pub unsafe fn from_ptr<'a>(pointer: *mut T) -> &'a Self {
        // SAFETY: the caller's promise.
        unsafe { &*pointer.cast() }
    }

    #[inline(always)]
    fn as_ptr(&self) -> *mut T {
        self.0.get().cast()
    }

    /// Reads the number.
    #[inline(always)]
    pub fn load(&self) -> T {
        // SAFETY: the place is live and aligned, and every access to it is atomic.
        unsafe { T::atomic_load(self.as_ptr()) }
    }

    /// Writes the number.
    #[inline(always)]
    pub fn store(&self, value: T) {
        // SAFETY: as for `load`.
        unsafe { T::atomic_store(self.as_ptr(), value) }
    }

    /// Writes `new` if the number has the same bits as `current`, and returns the previous value.
    ///
    /// # Errors
    ///
    /// If the bits differ. Nothing is written then, and the error holds the value that was found.
    #[inline(always)]
    pub fn compare_exchange(&self, current: T, new: T) -> Result<T, T> {
        // SAFETY: as for `load`.
        unsafe { T::atomic_compare_exchange(self.as_ptr(), current, new) }
    }

    updates! {
        /// Writes the number, and returns the previous value.
        swap => atomic_swap;
        /// Adds `value` to the number. Integers wrap.
        fetch_add => atomic_add;
        /// Lowers the number to `value`, if that is less. A NaN is ignored.
        fetch_min => atomic_min;
        /// Raises the number to `value`, if that is more. A NaN is ignored.
        fetch_max => atomic_max;
    }
}

impl<T: Integer> Atomic<T> {
    updates! {
        /// Clears the bits that `value` lacks.
        fetch_and => atomic_and;
        /// Sets the bits of `value`.
        fetch_or => atomic_or;
        /// Flips the bits of `value`.
        fetch_xor => atomic_xor;
    }
}
