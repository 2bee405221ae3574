//! The tensor that the neural-network operations take: a shape tied to a buffer.
//!
//! [`Tensor`] checks once that its buffer has as many elements as its shape. An operation therefore only has to
//! compare shapes to know that its kernel stays in bounds. Operations pass tensors on as [`Operand`]s, which drop
//! the buffer's type.

use std::ffi::c_void;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use redroc_sys::miopen::miopenTensorDescriptor;

use super::check::require;
use super::handle::Descriptor;
use super::{Element, Shape};
use crate::Result;
use crate::hip::library::Span;
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice, HipStream, HipView, HipViewMut};

/// A dense tensor that exactly fills its buffer, which is a [`HipSlice`] or a view of part of one.
pub struct Tensor<T, B = HipSlice<T>> {
    /// Never lent as `&mut B`, through which a caller could swap it for a shorter buffer.
    buffer: B,
    shape: Shape,
    element: PhantomData<T>,
}

impl<T: Element> Tensor<T> {
    /// Allocates a tensor of zeros.
    ///
    /// # Errors
    ///
    /// As for [`HipStream::alloc_zeros`].
    pub fn zeros(stream: &Arc<HipStream>, shape: Shape) -> Result<Self> {
        Self::new(stream.alloc_zeros(shape.len())?, shape)
    }

    /// Uploads `values`, which are in the order of the shape's layout.
    ///
    /// # Errors
    ///
    /// If `values` does not have `shape.len()` elements, and as for [`HipStream::clone_htod`].
    pub fn from_host(stream: &Arc<HipStream>, shape: Shape, values: &[T]) -> Result<Self> {
        Self::new(stream.clone_htod(values)?, shape)
    }

    /// Allocates a tensor whose every element must be written before it is read.
    pub(super) fn uninitialised(stream: &Arc<HipStream>, shape: Shape) -> Result<Self> {
        Self::new(stream.uninitialised(shape.len())?, shape)
    }
}

impl<T: Element, B: DevicePtr<T>> Tensor<T, B> {
    /// Ties a shape to a buffer with just as many elements.
    ///
    /// # Errors
    ///
    /// If `buffer` does not have exactly `shape.len()` elements.
    pub fn new(buffer: B, shape: Shape) -> Result<Self> {
        let len = buffer.as_view().len();
        let needed = shape.len();
        // `require!` returns an `InvalidArgument` error unless its condition holds.
        require!(len == needed, "the buffer holds {len} elements, but a {shape} tensor has {needed}");
        Ok(Self { buffer, shape, element: PhantomData })
    }

    /// The tensor's sizes and layout.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The tensor's elements, in the order of its layout.
    pub fn as_view(&self) -> HipView<'_, T> {
        self.buffer.as_view()
    }

    /// Like [`as_view`](Self::as_view), to write.
    pub fn as_view_mut(&mut self) -> HipViewMut<'_, T>
    where
        B: DevicePtrMut<T>,
    {
        self.buffer.as_view_mut()
    }

    /// Gives the buffer back.
    pub fn into_buffer(self) -> B {
        self.buffer
    }

    /// The tensor as an argument of MIOpen or of a kernel.
    pub(super) fn operand(&self) -> Operand<'_, T> {
        Operand { view: self.as_view(), shape: self.shape }
    }

    /// Like [`operand`](Self::operand), but refuses any shape other than `shape`. The error calls the tensor `name`.
    pub(super) fn expect_shape(&self, name: &str, shape: Shape) -> Result<Operand<'_, T>> {
        require!(self.shape == shape, "`{name}` is {}, but the other arguments call for {shape}", self.shape);
        Ok(self.operand())
    }
}

impl<T, B: fmt::Debug> fmt::Debug for Tensor<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tensor").field(&self.shape).field(&self.buffer).finish()
    }
}

/// A borrowed tensor, as an argument of MIOpen or of a kernel.
///
/// Inputs and outputs have this one type. An operand may be written only if the public function that made it owns
/// the tensor or borrows it mutably.
#[derive(Clone, Copy, Debug)]
pub(super) struct Operand<'a, T> {
    pub view: HipView<'a, T>,
    shape: Shape,
}

impl<'a, T: Element> Operand<'a, T> {
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The memory to list in [`Miopen::submit`](super::Miopen::submit).
    pub fn span(&self) -> Span<'a> {
        self.view.span()
    }

    /// The device address of the first element.
    pub fn raw(&self) -> *mut c_void {
        self.view.raw()
    }

    /// Creates MIOpen's descriptor of the tensor's shape and element type.
    pub fn describe(&self) -> Result<Descriptor<miopenTensorDescriptor>> {
        self.shape.describe::<T>()
    }
}
