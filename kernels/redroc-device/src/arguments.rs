//! The types in which a Rust kernel's arguments travel from the host to the GPU.
//!
//! For each kernel, `#[kernel]` generates a `#[repr(C)]` struct, the *argument block*: a [`Header`], and
//! then one field for each parameter. The launcher builds the block on the host, with the `new`
//! functions in `launch.rs`. HIP copies its bytes to the GPU, where each field's `get` makes the
//! kernel's argument.
//!
//! | Parameter | Field |
//! | --- | --- |
//! | a [`Value`] | [`ByValue`] |
//! | `&[T]` | [`Input`] |
//! | `&[Atomic<T>]` | [`Atomics`] |
//! | [`Output<T>`] | [`Elements`] |
//! | [`Output2d<T>`] | [`Rows`] |
//! | `*const T`, `*mut T` | [`ConstPointer`], [`MutPointer`] |
//!
//! # Safety
//!
//! Each `get` may be called once in each thread, on a block that the launcher filled.

#![allow(missing_docs, clippy::missing_safety_doc)]

use core::marker::PhantomData;

use crate::value::layout_of;
use crate::{Atomic, Number, Output, Output2d, Pod, Value};

/// A grid's axes: x, y and z.
const ALL_AXES: usize = 3;

/// The start of every block. `redroc` fills it in at each launch, with where to report a panic, the
/// kernel's number, and the size of dynamic shared memory.
#[repr(C)]
pub struct Header([u64; 2]);

impl Header {
    pub const EMPTY: Self = Self([0; 2]);
}

/// A type that can be a field of an argument block.
pub trait Field {
    /// A digest of the field's kind and element type. It is part of the kernel's digest, which the launcher
    /// compares between the host's build and the GPU's.
    const LAYOUT: u64;
    /// The most axes along which a launch may have several threads. An output divides its elements among
    /// the threads along only some axes, and threads along another would get the same elements.
    const AXES: usize = ALL_AXES;
}

/// The strictest of several fields' [`Field::AXES`].
pub const fn fewest_axes(mut axes: &[usize]) -> usize {
    let mut fewest = ALL_AXES;
    while let [first, rest @ ..] = axes {
        if *first < fewest {
            fewest = *first;
        }
        axes = rest;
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

// With a `T: Value` bound here too, a parameter that is no `Value` would get the same error twice.
impl<T> ByValue<T> {
    #[inline(always)]
    pub unsafe fn get(&self) -> T {
        // SAFETY: this is a `Field` only if `T` is a `Value`, which is `Copy`.
        unsafe { core::ptr::read(&self.0) }
    }
}

/// Defines a field that holds a buffer's address, `start`, and the listed sizes.
///
/// `axes` is the field's `Field::AXES`: 1 allows several threads along x alone, and 2 along x and y. `get` has the form
/// of a closure, and its body may use the sizes too.
macro_rules! buffer_field {
    ($name:ident<T: $bound:ident>, sizes: [$($size:ident),*], axes: $axes:expr, get: |$start:ident| -> $ty:ty $get:block) => {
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
                // Without this hint, an `Option<&T>` made from the pointer would test it for null.
                // SAFETY: the launcher never passes null.
                unsafe { core::hint::assert_unchecked(!$start.is_null()) };
                $get
            }
        }
    };
}

buffer_field! {
    Input<T: Pod>, sizes: [len], axes: ALL_AXES,
    get: |start| -> &[T] {
        // SAFETY: the buffer holds these elements, and the launcher borrowed it, so nothing writes it.
        unsafe { core::slice::from_raw_parts(start, len) }
    }
}

buffer_field! {
    Atomics<T: Number>, sizes: [len], axes: ALL_AXES,
    get: |start| -> &[Atomic<T>] {
        // SAFETY: the buffer holds these elements, and the launcher borrowed it exclusively.
        unsafe { core::slice::from_raw_parts(start.cast(), len) }
    }
}

buffer_field! {
    Elements<T: Pod>, sizes: [len], axes: 1,
    get: |start| -> Output<'_, T> { Output { start, len, borrow: PhantomData } }
}

buffer_field! {
    Rows<T: Pod>, sizes: [width, height], axes: 2,
    get: |start| -> Output2d<'_, T> { Output2d { start, width, height, borrow: PhantomData } }
}

buffer_field! {
    ConstPointer<T: Pod>, sizes: [], axes: ALL_AXES,
    get: |start| -> *const T { start }
}

buffer_field! {
    MutPointer<T: Pod>, sizes: [], axes: ALL_AXES,
    get: |start| -> *mut T { start }
}
