//! Defines what can be passed to a kernel in a launch.
//!
//! HIP takes each argument as a pointer to its bytes, and copies them during the launch call. So an argument is always
//! a reference: to a scalar or struct, or to the address inside a buffer or view. [`KernelArg`] is the public name of
//! those references, and [`Sealed`] turns each into an [`Argument`] for `launch` to check.

use std::sync::Arc;

use bytemuck::{NoUninit, Pod};

use crate::hip::memory::Block;
use crate::hip::{DeviceAddress, DevicePtr, HipHostSlice, HipSlice, HipView, HipViewMut};

/// One argument, as HIP takes it.
pub struct Argument<'a> {
    /// The value; for a pointer parameter, the address.
    pub(super) bytes: &'a [u8],
    pub(super) is_pointer: bool,
    /// The allocation that a buffer lies in, whose earlier work the launch must follow.
    pub(super) block: Option<&'a Arc<Block>>,
    /// For error messages. It is a function so that a launch that succeeds does not compute the name.
    pub(super) type_name: fn() -> &'static str,
}

/// The methods of [`KernelArg`]. Other crates cannot name this trait, and so cannot implement either.
pub trait Sealed<'a> {
    fn argument(self) -> Argument<'a>;
}

/// Something to pass to a kernel. It cannot be implemented outside this crate.
///
/// | For a parameter such as | pass |
/// | --- | --- |
/// | `const float*` | `&buffer`: a slice or a view |
/// | `float*` | `&mut buffer` |
/// | any pointer | `&`[`DeviceAddress`], which may be null |
/// | `int`, `bool`, a struct | `&value`, of a type without padding ([`NoUninit`]) |
#[diagnostic::on_unimplemented(
    note = "a kernel takes `&buffer` or `&mut buffer` for device memory, and `&value` for a plain value",
    note = "host data must be copied first, with `clone_htod`"
)]
pub trait KernelArg<'a>: Sealed<'a> {}

impl<'a, T: NoUninit> KernelArg<'a> for &'a T {}

impl<'a, T: NoUninit> Sealed<'a> for &'a T {
    #[inline]
    fn argument(self) -> Argument<'a> {
        Argument {
            bytes: bytemuck::bytes_of(self),
            is_pointer: false,
            block: None,
            type_name: std::any::type_name::<T>,
        }
    }
}

#[inline]
fn pointer<'a>(address: &'a usize, block: Option<&'a Arc<Block>>) -> Argument<'a> {
    Argument { bytes: bytemuck::bytes_of(address), is_pointer: true, block, type_name: || "pointer" }
}

impl<'a> KernelArg<'a> for &'a DeviceAddress {}

impl<'a> Sealed<'a> for &'a DeviceAddress {
    fn argument(self) -> Argument<'a> {
        pointer(&self.0, None)
    }
}

/// Implements `KernelArg` for references to buffers. Each rule lists some reference types, and then the expression
/// that makes their `Argument` from a shared reference.
macro_rules! buffer_arguments {
    ($($($reference:ty),+ => |$buffer:ident| $argument:expr;)*) => {$($(
        impl<'a, T: Pod> KernelArg<'a> for $reference {}

        impl<'a, T: Pod> Sealed<'a> for $reference {
            #[inline]
            fn argument(self) -> Argument<'a> {
                let $buffer = &*self;
                $argument
            }
        }
    )+)*};
}

buffer_arguments! {
    &'a HipSlice<T>, &'a mut HipSlice<T>, &'a HipHostSlice<T>, &'a mut HipHostSlice<T> => |whole| {
        // A view's `span` is its range of bytes within a block. An owned buffer starts at its block's address. That
        // field outlives the temporary view, so HIP can be given a pointer to it.
        let block = whole.as_view().span.block;
        pointer(&block.address, Some(block))
    };
    &'a HipView<'_, T> => |view| pointer(&view.span.address, Some(view.span.block));
    &'a HipViewMut<'_, T>, &'a mut HipViewMut<'_, T> => |view| {
        let HipViewMut(HipView { span, .. }) = view;
        pointer(&span.address, Some(span.block))
    };
}
