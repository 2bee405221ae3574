//! The host's half of a launch: it fills the argument block, and hands it to the runtime.

#![allow(missing_docs)]

pub use std::sync::Arc;

pub use redroc::Result;
use redroc::hip::__embedded::Buffers;
pub use redroc::hip::__embedded::{Code, Kernel, Signature};
pub use redroc::hip::{DevicePtr, DevicePtrMut, HipStream, LaunchConfig};

use crate::Pod;
use crate::arguments::{Atomics, ByValue, ConstPointer, Elements, Input, MutPointer, Rows};

/// An argument block whose kernel was compiled.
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

pub struct Launch<'a> {
    kernel: &'static Kernel,
    buffers: Buffers<'a>,
}

impl<'a> Launch<'a> {
    pub fn of<B: Instance>() -> Self {
        Self { kernel: B::kernel(), buffers: Buffers::default() }
    }

    fn add<T: Pod>(&mut self, buffer: &'a impl DevicePtr<T>) -> (*mut T, usize) {
        let view = buffer.as_view();
        (self.buffers.add(view), view.len())
    }

    /// # Safety
    ///
    /// The block must be the one that this was made `of`, with fields that were made with it. An
    /// `unsafe` kernel's own conditions must hold.
    pub unsafe fn enqueue<B>(self, stream: &Arc<HipStream>, config: LaunchConfig, mut block: B) -> Result<()> {
        // SAFETY: the caller's promise. Each field that may be written took its buffer by `&mut`.
        unsafe { self.kernel.launch(stream, config, (&raw mut block).cast(), &self.buffers) }
    }
}

impl<T> ByValue<T> {
    pub fn new(_: &mut Launch, value: T) -> Result<Self> {
        Ok(Self(value))
    }
}

macro_rules! buffers {
    ($($name:ident { $($len:ident)? } from $buffer:ty;)*) => {$(
        impl<T: Pod> $name<T> {
            pub fn new<'a>(launch: &mut Launch<'a>, buffer: $buffer) -> Result<Self> {
                let (start, len) = launch.add(buffer);
                let _ = len;
                Ok(Self { start, $($len: len)? })
            }
        }
    )*};
}

buffers! {
    Input { len } from &'a impl DevicePtr<T>;
    Atomics { len } from &'a mut impl DevicePtrMut<T>;
    Elements { len } from &'a mut impl DevicePtrMut<T>;
    ConstPointer {} from &'a impl DevicePtr<T>;
    MutPointer {} from &'a mut impl DevicePtrMut<T>;
}

impl<T: Pod> Rows<T> {
    pub fn new<'a>(launch: &mut Launch<'a>, (buffer, width): (&'a mut impl DevicePtrMut<T>, usize)) -> Result<Self> {
        let (start, len) = launch.add(buffer);
        match len.is_multiple_of(width) {
            true => Ok(Self { start, width, height: len.checked_div(width).unwrap_or(0) }),
            false => {
                Err(launch.kernel.refusal(std::format!("an output of {len} elements is no whole rows of {width}")))
            }
        }
    }
}

/// What the file that `redroc-build` writes expands to.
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
        // A generic constant is evaluated only when machine code is made.
        fn kernels_were_not_built<T>() -> &'static $crate::__private::Code {
            const { assert!(size_of::<T>() > 0, "{}", $message) };
            unreachable!()
        }
        kernels_were_not_built::<()>()
    }};
}
