//! Defines [`ArrayBase`], the one type behind N-dimensional GPU arrays and their views.
//!
//! An array is a buffer, a layout that picks elements from it, and the state of its stream. The buffer's type, a
//! [`Storage`], decides whether the array owns or borrows its elements, and whether it may write them.
//!
//! The other modules reach `redroc-ops` through three helpers here. [`Array::from_operation`] allocates a result and
//! lets an operation write it, [`ArrayBase::apply`] does so for an operation that reads an array, and
//! [`ArrayBase::write`] lets an operation write in place.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use redroc::Result;
use redroc::hip::{DevicePtr, DevicePtrMut, HipSlice, HipStream, HipView, HipViewMut};
use redroc_ops::{Layout, Tensor, TensorMut};

use crate::stream_state::StreamState;
use crate::{Element, ensure};

/// Elements of `T` on a GPU, in a buffer `S` that the array owns or borrows.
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
/// assert_eq!(norm(&a)?, 6.0);
/// assert_eq!(norm(&a.index_axis(0, 1)?)?, 3.0);
/// # Ok::<(), redroc::Error>(())
/// ```
pub struct ArrayBase<T, S> {
    pub(crate) buffer: S,
    pub(crate) layout: Layout,
    pub(crate) state: Arc<StreamState>,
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
    /// The buffer of a view of such an array: a [`HipView`]. A view of an [`ArrayView`] borrows the same buffer
    /// directly, and may outlive the first view, so calls can be chained.
    type View<'s>: Storage<T> + Copy
    where
        Self: 's;

    /// Borrows the whole buffer.
    #[doc(hidden)]
    fn lend(&self) -> Self::View<'_>;
}

/// The buffer of an [`Array`] or an [`ArrayViewMut`].
pub trait StorageMut<T: Element>: Storage<T> + DevicePtrMut<T> {
    /// Borrows a range of the buffer, to write.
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
    pub(crate) fn new(buffer: S, layout: Layout, state: Arc<StreamState>) -> Self {
        Self { buffer, layout, state, element: PhantomData }
    }
}

impl<T: Element> Array<T> {
    /// A row-major array whose elements are not initialised.
    ///
    /// # Safety
    ///
    /// Every element must be written before any is read.
    pub(crate) unsafe fn uninit(state: &Arc<StreamState>, shape: &[usize]) -> Result<Self> {
        let layout = Layout::contiguous(shape)?;
        // SAFETY: the caller's promise.
        let buffer = unsafe { state.stream.alloc(layout.len()) }?;
        Ok(Self::new(buffer, layout, state.clone()))
    }

    /// Allocates an array for an operation of `redroc-ops`, which must write all of its output or fail.
    pub(crate) fn from_operation(
        state: &Arc<StreamState>,
        shape: &[usize],
        operation: impl FnOnce(&Arc<HipStream>, &mut TensorMut) -> Result<()>,
    ) -> Result<Self> {
        // SAFETY: the array is dropped unless the operation wrote it.
        let mut array = unsafe { Self::uninit(state, shape) }?;
        array.write(operation)?;
        Ok(array)
    }
}

/// # Shape and memory
impl<T: Element, S: Storage<T>> ArrayBase<T, S> {
    /// Sees a buffer, or a view of one, as a row-major array.
    ///
    /// # Errors
    ///
    /// Fails unless the shape has exactly as many elements as the buffer.
    pub fn from_buffer(stream: &Arc<HipStream>, shape: impl AsRef<[usize]>, buffer: S) -> Result<Self> {
        let layout = row_major_layout(shape.as_ref(), buffer.as_view().len())?;
        Ok(Self::new(buffer, layout, StreamState::of(stream)))
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The stride of each axis, in elements.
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

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.layout.is_empty()
    }

    /// The stream that the array's operations run on.
    pub fn stream(&self) -> &Arc<HipStream> {
        &self.state.stream
    }

    /// The elements, for a kernel or a library, if they are row-major with no gaps. Every operation's
    /// result is laid out like that.
    pub fn as_buffer(&self) -> Option<HipView<'_, T>> {
        self.buffer.as_view().slice(self.dense_range()?).ok()
    }

    /// The elements, for an operation of [`redroc_ops`].
    ///
    /// # Errors
    ///
    /// Fails if the layout reaches past the buffer, which is true of no array that this crate makes.
    pub fn tensor(&self) -> Result<Tensor<'_>> {
        Tensor::new(&self.buffer, self.layout.clone())
    }

    /// The range of the buffer that the elements fill, if they are row-major with no gaps.
    fn dense_range(&self) -> Option<Range<usize>> {
        let start = self.layout.offset();
        self.layout.is_contiguous().then(|| start..start + self.len())
    }

    /// The shape, or an error if it lacks this axis. `redroc-ops` checks axes too, but only after the result has been
    /// allocated.
    pub(crate) fn shape_having_axis(&self, axis: usize) -> Result<&[usize]> {
        ensure!(axis < self.ndim(), "the shape {:?} has no axis {axis}", self.shape());
        Ok(self.shape())
    }

    /// The shape, with another length along an axis.
    pub(crate) fn shape_with(&self, axis: usize, len: usize) -> Result<Vec<usize>> {
        let mut shape = self.shape_having_axis(axis)?.to_vec();
        shape[axis] = len;
        Ok(shape)
    }

    /// Runs an operation of `redroc-ops` that reads this array, and writes a new array of the given shape.
    pub(crate) fn apply<U: Element>(
        &self,
        shape: &[usize],
        operation: impl FnOnce(&Arc<HipStream>, &Tensor, &mut TensorMut) -> Result<()>,
    ) -> Result<Array<U>> {
        Array::from_operation(&self.state, shape, |stream, out| operation(stream, &self.tensor()?, out))
    }
}

impl<T: Element, S: StorageMut<T>> ArrayBase<T, S> {
    /// Like [`as_buffer`](Self::as_buffer), to write.
    pub fn as_buffer_mut(&mut self) -> Option<HipViewMut<'_, T>> {
        let range = self.dense_range()?;
        self.buffer.part_mut(range).ok()
    }

    /// Like [`tensor`](Self::tensor), to write.
    ///
    /// # Errors
    ///
    /// Fails if the layout reaches past the buffer or has overlapping axes, which is true of no writable array that
    /// this crate makes.
    pub fn tensor_mut(&mut self) -> Result<TensorMut<'_>> {
        TensorMut::new(&mut self.buffer, self.layout.clone())
    }

    /// Runs an operation of `redroc-ops` that writes this array.
    pub(crate) fn write(
        &mut self,
        operation: impl FnOnce(&Arc<HipStream>, &mut TensorMut) -> Result<()>,
    ) -> Result<()> {
        operation(&self.state.stream, &mut TensorMut::new(&mut self.buffer, self.layout.clone())?)
    }
}

/// The row-major layout of a shape that must have `len` elements.
pub(crate) fn row_major_layout(shape: &[usize], len: usize) -> Result<Layout> {
    let layout = Layout::contiguous(shape)?;
    ensure!(layout.len() == len, "the shape {shape:?} has {} elements, but there are {len}", layout.len());
    Ok(layout)
}

impl<T, S: Copy> Clone for ArrayBase<T, S> {
    fn clone(&self) -> Self {
        Self::new(self.buffer, self.layout.clone(), self.state.clone())
    }
}

/// Shows the type and the layout, and fetches nothing.
impl<T: Element, S: Storage<T>> fmt::Debug for ArrayBase<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array<{}>(shape {:?}, strides {:?})", T::DTYPE, self.shape(), self.strides())
    }
}

// Arrays and views must stay `Send` and `Sync`.
const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(Array<f32>, ArrayView<f32>, ArrayViewMut<f32>)>()
};
