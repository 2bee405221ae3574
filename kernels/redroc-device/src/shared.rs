//! Arrays in the memory that the threads of a block share, which AMD calls the local data share (LDS).
//!
//! Stable Rust cannot put a variable in that address space. So [`shared!`](crate::shared!) expands to a
//! call of the marker `redroc_shared`, which `redroc-build` replaces with the address of a new variable.

use core::ops::Deref;

use crate::intrinsics::{redroc_dynamic_shared, redroc_dynamic_shared_bytes};
use crate::{Atomic, Number, Pod};

/// An array in a block's shared memory, from [`shared!`](crate::shared!) or [`Shared::dynamic`]. Its
/// values are unspecified until they are written.
///
/// An array of [`Number`]s is a slice of [`Atomic`]s, so no use of it is a data race.
#[derive(Clone, Copy, Debug)]
pub struct Shared<T> {
    /// A raw pointer also makes the type neither `Send` nor `Sync`. So no `static` can carry the array to
    /// another block or launch.
    elements: *mut [T],
}

/// Declares an array in shared memory, and gives it as a [`Shared`].
///
/// Each use of the macro in the source is one array, however often it runs.
/// In this example, each thread of a block of 256 gets the value of the thread at the opposite end.
///
/// ```
/// use redroc_device::prelude::*;
///
/// fn mirrored(own: f32) -> f32 {
///     let values = shared!([f32; 256]);
///     values[thread::rank()].store(own);
///     block::barrier();
///     values[255 - thread::rank()].load()
/// }
/// ```
#[macro_export]
macro_rules! shared {
    ([$element:ty; $len:expr]) => {{
        // The address of this static identifies the array, even after inlining has copied the call.
        static __SHARED_KEY: u8 = 0;
        // SAFETY: `redroc-build` replaces the call with memory of this size and alignment.
        unsafe {
            $crate::Shared::from_array(
                $crate::__private::redroc_shared(
                    &raw const __SHARED_KEY,
                    const { ::core::mem::size_of::<[$element; $len]>() },
                    const { ::core::mem::align_of::<$element>() },
                )
                .cast::<[$element; $len]>(),
            )
        }
    }};
}

impl<T: Pod> Shared<T> {
    /// # Safety
    ///
    /// The array must be in shared memory.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn from_array<const N: usize>(elements: *mut [T; N]) -> Self {
        Self { elements }
    }

    /// As many elements as fit in the launch's `shared_mem_bytes`. Every call gives the same memory.
    ///
    /// A kernel that uses the memory as both 32- and 64-bit numbers needs a [`barrier`](crate::block::barrier)
    /// between those uses. Otherwise a load may mix the bytes of several stores.
    #[inline(always)]
    pub fn dynamic() -> Self {
        const { assert!(size_of::<T>() > 0, "the element needs a size") };
        const { assert!(align_of::<T>() <= 16, "dynamic shared memory is aligned to 16 bytes") };
        let len = redroc_dynamic_shared_bytes() as usize / size_of::<T>();
        Self { elements: core::ptr::slice_from_raw_parts_mut(redroc_dynamic_shared().cast(), len) }
    }

    /// The number of elements.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.elements.len()
    }

    /// Whether it has no elements.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A pointer to the first element, for non-atomic accesses, which the compiler can merge into wider ones.
    ///
    /// A read must be of a written element, and a barrier must lie between a write and another thread's access.
    #[inline(always)]
    pub fn as_ptr(&self) -> *mut T {
        self.elements.cast()
    }
}

impl<T: Number> Deref for Shared<T> {
    type Target = [Atomic<T>];

    #[inline(always)]
    fn deref(&self) -> &[Atomic<T>] {
        // SAFETY: the memory lasts as long as the block, and an `Atomic` need not be initialised.
        unsafe { &*(self.elements as *const [Atomic<T>]) }
    }
}
