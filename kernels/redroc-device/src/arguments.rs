//! The fields of an argument block. The host fills them in `launch`, and the GPU reads them here.
//!
//! # Safety
//!
//! Each `get` may be called once in each thread, on a block that the launcher filled.

#![allow(missing_docs, clippy::missing_safety_doc)]

use core::marker::PhantomData;

use crate::value::layout_of;
use crate::{Atomic, Number, Output, Output2d, Pod, Value};

/// Room for what the runtime tells every kernel.
#[repr(C)]
pub struct Header([u64; 2]);

impl Header {
    pub const EMPTY: Self = Self([0; 2]);
}

pub trait Field {
    /// A digest of its kind and its element.
    const LAYOUT: u64;
    /// Along how many axes a launch may extend.
    const AXES: usize = 3;
}

pub const fn fewest_axes(mut axes: &[usize]) -> usize {
    let mut fewest = 3;
    while let [first, rest @ ..] = axes {
        (fewest, axes) = (if *first < fewest { *first } else { fewest }, rest);
    }
    fewest
}

#[repr(C)]
pub struct ByValue<T>(pub(crate) T);

impl<T: Value> Field for ByValue<T> {
    const LAYOUT: u64 = {
        assert!(align_of::<T>() <= 16, "HIP aligns a kernel's arguments to 16 bytes at most");
        T::LAYOUT
    };
}

impl<T> ByValue<T> {
    #[inline(always)]
    pub unsafe fn get(&self) -> T {
        // SAFETY: a `Field` holds a `Value`, which is `Copy`. A bound here would repeat that error.
        unsafe { core::ptr::read(&self.0) }
    }
}

macro_rules! buffers {
    ($(
        $name:ident<$bound:ident>($($size:ident),*) in $axes:literal: |$start:ident| -> $ty:ty $get:block
    )*) => {$(
        #[repr(C)]
        pub struct $name<T> {
            pub(crate) start: *mut T,
            $(pub(crate) $size: usize,)*
        }

        impl<T: $bound> Field for $name<T> {
            const LAYOUT: u64 = layout_of::<T>(stringify!($name), &[]);
            const AXES: usize = $axes;
        }

        impl<T> $name<T> {
            #[inline(always)]
            pub unsafe fn get(&self) -> $ty {
                let Self { start: $start, $($size),* } = *self;
                // SAFETY: the launcher passes no null. Otherwise an `Option<&T>` would test for it.
                unsafe { core::hint::assert_unchecked(!$start.is_null()) };
                $get
            }
        }
    )*};
}

buffers! {
    Input<Pod>(len) in 3: |start| -> &[T] {
        // SAFETY: the buffer holds these elements, and the launcher borrowed it, so nothing writes it.
        unsafe { core::slice::from_raw_parts(start, len) }
    }
    Atomics<Number>(len) in 3: |start| -> &[Atomic<T>] {
        // SAFETY: the buffer holds these elements, and the launcher borrowed it exclusively.
        unsafe { core::slice::from_raw_parts(start.cast(), len) }
    }
    Elements<Pod>(len) in 1: |start| -> Output<'_, T> { Output { start, len, borrow: PhantomData } }
    Rows<Pod>(width, height) in 2: |start| -> Output2d<'_, T> {
        Output2d { start, width, height, borrow: PhantomData }
    }
    ConstPointer<Pod>() in 3: |start| -> *const T { start }
    MutPointer<Pod>() in 3: |start| -> *mut T { start }
}
