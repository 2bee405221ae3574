//! The one type behind arrays and their views.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use redroc::Result;
use redroc::hip::{DevicePtr, DevicePtrMut, HipSlice, HipStream, HipView, HipViewMut};
use redroc_ops::{Layout, Tensor, TensorMut};

use crate::home::Home;
use crate::{Element, invalid};

/// Elements of `T` on a GPU, in a buffer `S` that it owns or borrows.
///
/// Use it as an [`Array`], an [`ArrayView`] or an [`ArrayViewMut`]. To take any of them, be generic:
///
/// ```
/// use redroc_array::{Array, ArrayBase, Storage};
///
/// fn norm(x: &ArrayBase<f32, impl Storage<f32>>) -> redroc::Result<f32> {
///     Ok(x.square()?.sum()?.sqrt())
/// }
///
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// let a = Array::full(&stream, [4, 9], 1.0)?;
/// assert_eq!((norm(&a)?, norm(&a.index_axis(0, 1)?)?), (6.0, 3.0));
/// # Ok::<(), redroc::Error>(())
/// ```
pub struct ArrayBase<T, S> {
    pub(crate) buffer: S,
    pub(crate) layout: Layout,
    pub(crate) home: Arc<Home>,
    element: PhantomData<T>,
}

/// An array that owns its elements. Its methods are those of [`ArrayBase`].
pub type Array<T> = ArrayBase<T, HipSlice<T>>;
/// Borrowed elements, to read.
pub type ArrayView<'a, T> = ArrayBase<T, HipView<'a, T>>;
/// Borrowed elements, to read or write.
pub type ArrayViewMut<'a, T> = ArrayBase<T, HipViewMut<'a, T>>;

/// The buffer of an array or a view. It cannot be implemented outside this crate.
pub trait Storage<T: Element>: DevicePtr<T> {
    /// The buffer of a view of it: a [`HipView`]. A view of an [`ArrayView`] borrows what that does,
    /// and may outlive it, so calls can be chained.
    type View<'s>: Storage<T> + Copy
    where
        Self: 's;

    #[doc(hidden)]
    fn lend(&self) -> Self::View<'_>;
}

/// The buffer of an [`Array`] or an [`ArrayViewMut`].
pub trait StorageMut<T: Element>: Storage<T> + DevicePtrMut<T> {
    #[doc(hidden)]
    fn part_mut(&mut self, range: Range<usize>) -> Result<HipViewMut<'_, T>>;
}

impl<T: Element> Storage<T> for HipSlice<T> {
    type View<'s> = HipView<'s, T>;

    fn lend(&self) -> HipView<'_, T> {
        self.as_view()
    }
}

impl<T: Element> Storage<T> for HipViewMut<'_, T> {
    type View<'s>
        = HipView<'s, T>
    where
        Self: 's;

    fn lend(&self) -> HipView<'_, T> {
        self.as_view()
    }
}

impl<T: Element> Storage<T> for HipView<'_, T> {
    type View<'s>
        = Self
    where
        Self: 's;

    fn lend(&self) -> Self {
        *self
    }
}

impl<T: Element> StorageMut<T> for HipSlice<T> {
    fn part_mut(&mut self, range: Range<usize>) -> Result<HipViewMut<'_, T>> {
        self.slice_mut(range)
    }
}

impl<T: Element> StorageMut<T> for HipViewMut<'_, T> {
    fn part_mut(&mut self, range: Range<usize>) -> Result<HipViewMut<'_, T>> {
        self.slice_mut(range)
    }
}

impl<T, S> ArrayBase<T, S> {
    pub(crate) fn new(buffer: S, layout: Layout, home: Arc<Home>) -> Self {
        Self { buffer, layout, home, element: PhantomData }
    }
}

impl<T: Element> Array<T> {
    /// A row-major array that nothing has written.
    ///
    /// # Safety
    ///
    /// Every element must be written before any is read.
    pub(crate) unsafe fn unset(home: &Arc<Home>, shape: &[usize]) -> Result<Self> {
        let layout = Layout::contiguous(shape)?;
        // SAFETY: the caller's promise.
        Ok(Self::new(unsafe { home.stream.alloc(layout.len()) }?, layout, home.clone()))
    }

    /// The result of an operation of `redroc-ops`, which writes all of its output or fails.
    pub(crate) fn result(
        home: &Arc<Home>,
        shape: &[usize],
        operation: impl FnOnce(&Arc<HipStream>, &mut TensorMut) -> Result<()>,
    ) -> Result<Self> {
        // SAFETY: it is dropped unless the operation wrote it.
        let mut array = unsafe { Self::unset(home, shape) }?;
        array.write(operation).map(|()| array)
    }
}

/// # Shape and memory
impl<T: Element, S: Storage<T>> ArrayBase<T, S> {
    /// Sees a buffer, or a view of one, as a row-major array. The shape must have as many elements.
    pub fn from_buffer(stream: &Arc<HipStream>, shape: impl AsRef<[usize]>, buffer: S) -> Result<Self> {
        let layout = layout_of(shape.as_ref(), buffer.as_view().len())?;
        Ok(Self::new(buffer, layout, Home::of(stream)))
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The step along each axis, in elements.
    pub fn strides(&self) -> &[isize] {
        self.layout.strides()
    }

    /// The number of axes.
    pub fn ndim(&self) -> usize {
        self.layout.ndim()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.layout.is_empty()
    }

    /// The stream that its operations run on.
    pub fn stream(&self) -> &Arc<HipStream> {
        &self.home.stream
    }

    /// Its elements, for a kernel or a library, if they are row-major with no gaps. Those of every
    /// operation's result are.
    pub fn as_buffer(&self) -> Option<HipView<'_, T>> {
        self.buffer.as_view().slice(self.dense_range()?).ok()
    }

    /// Its elements, for an operation of [`redroc_ops`].
    pub fn tensor(&self) -> Result<Tensor<'_>> {
        Tensor::new(&self.buffer, self.layout.clone())
    }

    fn dense_range(&self) -> Option<Range<usize>> {
        self.layout.is_contiguous().then(|| self.layout.offset()..self.layout.offset() + self.len())
    }

    /// Its shape, if that has this axis. A result is allocated before its operation checks anything.
    pub(crate) fn shape_along(&self, axis: usize) -> Result<&[usize]> {
        match axis < self.ndim() {
            true => Ok(self.shape()),
            false => Err(invalid(format_args!("the shape {:?} has no axis {axis}", self.shape()))),
        }
    }

    /// Its shape, with another length along an axis.
    pub(crate) fn shape_with(&self, axis: usize, len: usize) -> Result<Vec<usize>> {
        let mut shape = self.shape_along(axis)?.to_vec();
        shape[axis] = len;
        Ok(shape)
    }

    /// The result, in this shape, of an operation that reads it.
    pub(crate) fn derive<U: Element>(
        &self,
        shape: &[usize],
        operation: impl FnOnce(&Arc<HipStream>, &Tensor, &mut TensorMut) -> Result<()>,
    ) -> Result<Array<U>> {
        Array::result(&self.home, shape, |stream, out| operation(stream, &self.tensor()?, out))
    }
}

impl<T: Element, S: StorageMut<T>> ArrayBase<T, S> {
    /// Like [`as_buffer`](Self::as_buffer), to write.
    pub fn as_buffer_mut(&mut self) -> Option<HipViewMut<'_, T>> {
        let range = self.dense_range()?;
        self.buffer.part_mut(range).ok()
    }

    /// Like [`tensor`](Self::tensor), to write.
    pub fn tensor_mut(&mut self) -> Result<TensorMut<'_>> {
        TensorMut::new(&mut self.buffer, self.layout.clone())
    }

    pub(crate) fn write(
        &mut self,
        operation: impl FnOnce(&Arc<HipStream>, &mut TensorMut) -> Result<()>,
    ) -> Result<()> {
        operation(&self.home.stream, &mut TensorMut::new(&mut self.buffer, self.layout.clone())?)
    }
}

/// The row-major layout of a shape that must have `len` elements.
pub(crate) fn layout_of(shape: &[usize], len: usize) -> Result<Layout> {
    match Layout::contiguous(shape)? {
        layout if layout.len() == len => Ok(layout),
        layout => Err(invalid(format_args!("the shape {shape:?} has {} elements, but there are {len}", layout.len()))),
    }
}

impl<T, S: Copy> Clone for ArrayBase<T, S> {
    fn clone(&self) -> Self {
        Self::new(self.buffer, self.layout.clone(), self.home.clone())
    }
}

/// Shows the type and the layout, and fetches nothing.
impl<T: Element, S: Storage<T>> fmt::Debug for ArrayBase<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array<{}>(shape {:?}, strides {:?})", T::DTYPE, self.shape(), self.strides())
    }
}

const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(Array<f32>, ArrayView<f32>, ArrayViewMut<f32>)>()
};
