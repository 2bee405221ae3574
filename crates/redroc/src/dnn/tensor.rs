//! A shape tied to a buffer.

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
    /// Never lent as `&mut B`, through which it could be swapped for a shorter one.
    buffer: B,
    shape: Shape,
    element: PhantomData<T>,
}

impl<T: Element> Tensor<T> {
    /// Allocates a tensor of zeros.
    pub fn zeros(stream: &Arc<HipStream>, shape: Shape) -> Result<Self> {
        Self::new(stream.alloc_zeros(shape.len())?, shape)
    }

    /// Uploads `values`, which are in the order of the shape's layout.
    pub fn from_host(stream: &Arc<HipStream>, shape: Shape, values: &[T]) -> Result<Self> {
        Self::new(stream.clone_htod(values)?, shape)
    }

    pub(super) fn uninitialised(stream: &Arc<HipStream>, shape: Shape) -> Result<Self> {
        Self::new(stream.uninitialised(shape.len())?, shape)
    }
}

impl<T: Element, B: DevicePtr<T>> Tensor<T, B> {
    /// Ties a shape to a buffer with just as many elements.
    pub fn new(buffer: B, shape: Shape) -> Result<Self> {
        let len = buffer.as_view().len();
        let needed = shape.len();
        require!(len == needed, "the buffer holds {len} elements, but a {shape} tensor has {needed}");
        Ok(Self { buffer, shape, element: PhantomData })
    }

    /// Its sizes and layout.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// Its elements, in the order of its layout.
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

    pub(super) fn operand(&self) -> Operand<'_, T> {
        Operand { view: self.as_view(), shape: self.shape }
    }

    /// The argument `name`, which must have this shape.
    pub(super) fn expect(&self, name: &str, shape: Shape) -> Result<Operand<'_, T>> {
        require!(self.shape == shape, "`{name}` is {}, but the other arguments call for {shape}", self.shape);
        Ok(self.operand())
    }
}

impl<T, B: fmt::Debug> fmt::Debug for Tensor<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tensor").field(&self.shape).field(&self.buffer).finish()
    }
}

/// A tensor on its way to MIOpen or to a kernel. The public function's signature decides whether it may be written.
#[derive(Clone, Copy, Debug)]
pub(super) struct Operand<'a, T> {
    pub view: HipView<'a, T>,
    shape: Shape,
}

impl<'a, T: Element> Operand<'a, T> {
    pub fn shape(&self) -> Shape {
        self.shape
    }

    pub fn span(&self) -> Span<'a> {
        self.view.span()
    }

    pub fn raw(&self) -> *mut c_void {
        self.view.raw()
    }

    pub fn describe(&self) -> Result<Descriptor<miopenTensorDescriptor>> {
        self.shape.describe::<T>()
    }
}
