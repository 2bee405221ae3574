//! The host's half of launching a Rust kernel. Only the launchers that `#[kernel]` generates call it.
//!
//! A launcher starts a [`Launch`], and builds each field of the kernel's argument block (see
//! `arguments.rs`) with that field's `new`, which also registers any buffer with the launch. Then
//! [`Launch::enqueue`] hands the block to `redroc`, which loads the embedded code and orders the kernel
//! after earlier work on those buffers.

#![allow(missing_docs)]

pub use std::sync::Arc;

pub use redroc::Result;
use redroc::hip::__embedded::Buffers;
pub use redroc::hip::__embedded::{Code, Kernel, Signature};
pub use redroc::hip::{DevicePtr, DevicePtrMut, HipStream, LaunchConfig};

use crate::Pod;
use crate::arguments::{Atomics, ByValue, ConstPointer, Elements, Input, MutPointer, Rows};

/// The argument block of a kernel that was compiled for the GPU. A generic kernel's block implements this trait only
/// for the listed instances.
///
/// # Safety
///
/// Only `#[kernel]` may implement it.
#[diagnostic::on_unimplemented(
    message = "this kernel was not compiled for these generic arguments",
    note = "add them to its `#[kernel(instances(…))]`"
)]
pub unsafe trait Instance {
    fn kernel() -> &'static Kernel;
}

/// A kernel, and the buffers among its arguments so far.
pub struct Launch<'a> {
    kernel: &'static Kernel,
    buffers: Buffers<'a>,
}

impl<'a> Launch<'a> {
    /// Starts a launch of the kernel whose argument block is `B`.
    pub fn of<B: Instance>() -> Self {
        Self { kernel: B::kernel(), buffers: Buffers::default() }
    }

    /// Registers a buffer, and returns its address and its length.
    fn add<T: Pod>(&mut self, buffer: &'a impl DevicePtr<T>) -> (*mut T, usize) {
        let view = buffer.as_view();
        (self.buffers.add(view), view.len())
    }

    /// Enqueues the kernel.
    ///
    /// # Errors
    ///
    /// If the kernel's code cannot be loaded on this GPU or does not match the host's signature, if
    /// `config` or a buffer does not suit the kernel or the stream, or if HIP fails.
    ///
    /// # Safety
    ///
    /// `B` must be the type that was given to [`of`](Self::of), and the block's fields must have been
    /// made with this launch. An `unsafe` kernel's own conditions must hold.
    pub unsafe fn enqueue<B>(self, stream: &Arc<HipStream>, config: LaunchConfig, mut block: B) -> Result<()> {
        // SAFETY: the caller's promise. Each field that may be written took its buffer by `&mut`.
        unsafe { self.kernel.launch(stream, config, (&raw mut block).cast(), &self.buffers) }
    }
}

impl<T> ByValue<T> {
    /// # Errors
    ///
    /// Never. Every field's `new` has one form, so that `#[kernel]` can treat them alike.
    pub fn new(_: &mut Launch, value: T) -> Result<Self> {
        Ok(Self(value))
    }
}

/// Defines `new` for each field that is made from one buffer. `{ len }` marks a field that keeps the length.
macro_rules! buffer_constructors {
    ($($name:ident { $($len:ident)? } from $buffer:ty;)*) => {$(
        impl<T: Pod> $name<T> {
            /// # Errors
            ///
            /// Never. The buffer is checked when the launch is enqueued.
            pub fn new<'a>(launch: &mut Launch<'a>, buffer: $buffer) -> Result<Self> {
                let (start, _len) = launch.add(buffer);
                Ok(Self { start, $($len: _len)? })
            }
        }
    )*};
}

buffer_constructors! {
    Input { len } from &'a impl DevicePtr<T>;
    Atomics { len } from &'a mut impl DevicePtrMut<T>;
    Elements { len } from &'a mut impl DevicePtrMut<T>;
    ConstPointer {} from &'a impl DevicePtr<T>;
    MutPointer {} from &'a mut impl DevicePtrMut<T>;
}

impl<T: Pod> Rows<T> {
    /// # Errors
    ///
    /// If the buffer's length is not a multiple of `width`.
    pub fn new<'a>(launch: &mut Launch<'a>, (buffer, width): (&'a mut impl DevicePtrMut<T>, usize)) -> Result<Self> {
        let (start, len) = launch.add(buffer);
        if !len.is_multiple_of(width) {
            return Err(launch.kernel.refusal(std::format!("an output of {len} elements is no whole rows of {width}")));
        }
        // A width of 0 passes the check only for an empty buffer, which has no rows.
        Ok(Self { start, width, height: len.checked_div(width).unwrap_or(0) })
    }
}

/// Gives a reference to the static that holds a crate's GPU code. The file that `redroc-build` generates calls it.
///
/// - `define` creates the static, for the crate's first kernel.
/// - `refer` links to that static, for every other kernel.
/// - `fail` stands in after a failed build for the GPU. It passes `cargo check`, and stops `cargo build`.
///
/// `define` takes the static's symbol, each GPU's code object, the bitcode from which other GPUs compile at run time,
/// that bitcode's LLVM version, and each kernel's digest of its parameters.
#[doc(hidden)]
#[macro_export]
macro_rules! __code {
    (define $symbol:literal, $objects:expr, $bitcode:expr, $llvm:expr, $layouts:expr) => {{
        // SAFETY: all of it comes from `redroc-build`.
        #[unsafe(export_name = $symbol)]
        static CODE: $crate::__private::Code =
            unsafe { $crate::__private::Code::new($objects, $bitcode, $llvm, $layouts) };
        &CODE
    }};
    (refer $symbol:literal) => {{
        #[allow(improper_ctypes)]
        unsafe extern "Rust" {
            #[link_name = $symbol]
            safe static CODE: $crate::__private::Code;
        }
        &CODE
    }};
    (fail $message:literal) => {{
        // The assertion always fails, since `T` is `()`. But a constant that depends on a generic parameter is
        // evaluated only when machine code is made, which `cargo check` does not do.
        fn kernels_were_not_built<T>() -> &'static $crate::__private::Code {
            const { assert!(size_of::<T>() > 0, "{}", $message) };
            unreachable!()
        }
        kernels_were_not_built::<()>()
    }};
}
