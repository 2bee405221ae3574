//! Copies GPU arrays to and from the host, between streams, and between element types.
//!
//! A transfer moves one contiguous range of memory. So an `ndarray` view with gaps is first gathered on the host, and
//! an array with gaps is first copied to a row-major one on the GPU.

use std::sync::Arc;

use ndarray::{ArrayD, ArrayRef, Dimension};
use redroc::hip::{HipHostSlice, HipStream, HipView, Pending};
use redroc::{Error, ErrorKind, Result};

use crate::array::row_major_layout;
use crate::{Array, ArrayBase, Element, Storage, ensure, invalid};

/// # From the host
///
/// ```
/// # use redroc_array::Array;
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// let host = ndarray::array![[1, 2, 3], [4, 5, 6]];
/// let a = Array::from_ndarray(&stream, &host)?;
/// assert_eq!(a.t().to_ndarray()?, host.t().into_dyn());
/// assert_eq!(pollster::block_on(a.to_vec_async()?)?, [1, 2, 3, 4, 5, 6]);
/// # Ok::<(), redroc::Error>(())
/// ```
impl<T: Element> Array<T> {
    /// Uploads values in row-major order. It returns once the copy is done.
    ///
    /// # Errors
    ///
    /// Fails unless the shape has exactly as many elements as `values`, or if the allocation or the copy fails.
    #[doc(alias = "from_vec", alias = "from_shape_vec")]
    pub fn from_slice(stream: &Arc<HipStream>, shape: impl AsRef<[usize]>, values: &[T]) -> Result<Self> {
        // This only checks the number of elements, before anything is uploaded.
        row_major_layout(shape.as_ref(), values.len())?;
        Self::from_buffer(stream, shape, stream.clone_htod(values)?)
    }

    /// Uploads an `ndarray` array or view, of any layout. It returns once the copy is done.
    ///
    /// # Errors
    ///
    /// Fails if the host has no room to gather a view that is not row-major, or if the allocation or the copy
    /// fails.
    pub fn from_ndarray<D: Dimension>(stream: &Arc<HipStream>, array: &ArrayRef<T, D>) -> Result<Self> {
        if let Some(values) = array.as_slice() {
            return Self::from_slice(stream, array.shape(), values);
        }
        let mut values = Vec::new();
        let no_room =
            |_| Error::new(ErrorKind::OutOfMemory, format!("the host has no room for the shape {:?}", array.shape()));
        values.try_reserve_exact(array.len()).map_err(no_room)?;
        array.iter().for_each(|&value| values.push(value));
        Self::from_slice(stream, array.shape(), &values)
    }

    /// Starts an upload from [pinned memory](HipStream::alloc_pinned), and does not wait.
    ///
    /// The array can be used at once, and `values` can be dropped. Writing to `values` waits for the copy.
    ///
    /// # Errors
    ///
    /// Fails as [`from_slice`](Self::from_slice) does.
    #[doc(alias = "from_slice_async")]
    pub fn from_pinned(stream: &Arc<HipStream>, shape: impl AsRef<[usize]>, values: &HipHostSlice<T>) -> Result<Self> {
        row_major_layout(shape.as_ref(), values.len())?;
        // The GPU can read pinned memory, so this counts as a device copy, which is only enqueued.
        Self::from_buffer(stream, shape, stream.clone_dtod(values)?)
    }
}

/// # Copies
impl<T: Element, S: Storage<T>> ArrayBase<T, S> {
    /// A row-major copy.
    ///
    /// # Errors
    ///
    /// Fails only as [any operation](crate#errors) can.
    #[doc(alias = "clone", alias = "contiguous")]
    pub fn to_owned(&self) -> Result<Array<T>> {
        self.cast()
    }

    /// A row-major copy with elements of another type, converted as by `as`. A conversion to a 16-bit float
    /// goes by way of `f32`.
    ///
    /// # Errors
    ///
    /// Fails only as [any operation](crate#errors) can.
    pub fn cast<U: Element>(&self) -> Result<Array<U>> {
        self.apply(self.shape(), redroc_ops::copy)
    }

    /// A row-major copy on another stream, which may be another GPU's.
    ///
    /// # Errors
    ///
    /// Fails if memory cannot be allocated, or if the copy cannot be enqueued.
    pub fn to_stream(&self, stream: &Arc<HipStream>) -> Result<Array<T>> {
        let buffer = self.read_contiguous(|elements| stream.clone_dtod(elements))?;
        Array::from_buffer(stream, self.shape(), buffer)
    }

    /// Downloads the elements and waits for them, in row-major order.
    ///
    /// # Errors
    ///
    /// Fails if memory cannot be allocated, if the copy fails, or if earlier work on the stream has failed.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.read_contiguous(|elements| self.stream().clone_dtoh(elements))
    }

    /// Starts a download of the elements as they are now, in row-major order.
    ///
    /// # Errors
    ///
    /// Fails if memory cannot be allocated, or if the copy cannot be enqueued. Later failures come from the future.
    pub fn to_vec_async(&self) -> Result<Pending<Vec<T>>> {
        self.read_contiguous(|elements| self.stream().clone_dtoh_async(elements))
    }

    /// Downloads the elements and waits for them, in the array's shape.
    ///
    /// # Errors
    ///
    /// Fails as [`to_vec`](Self::to_vec) does.
    pub fn to_ndarray(&self) -> Result<ArrayD<T>> {
        ArrayD::from_shape_vec(self.shape(), self.to_vec()?).map_err(invalid)
    }

    /// Starts a download of the elements as they are now, in the array's shape.
    ///
    /// # Errors
    ///
    /// Fails as [`to_vec_async`](Self::to_vec_async) does.
    pub fn to_ndarray_async(&self) -> Result<impl Future<Output = Result<ArrayD<T>>> + Send + 'static + use<T, S>> {
        let shape = self.shape().to_vec();
        let values = self.to_vec_async()?;
        Ok(async { ArrayD::from_shape_vec(shape, values.await?).map_err(invalid) })
    }

    /// Waits for the element at an index, which has one entry for each axis.
    ///
    /// # Errors
    ///
    /// Fails if the index is not within the shape, or as [`to_vec`](Self::to_vec) does.
    pub fn get(&self, index: impl AsRef<[usize]>) -> Result<T> {
        let index = index.as_ref();
        let shape = self.shape();
        let is_within = index.len() == shape.len() && index.iter().zip(shape).all(|(position, len)| position < len);
        ensure!(is_within, "the index {index:?} is not within the shape {shape:?}");

        // Each step removes the first axis that is left, until the layout has one element.
        let mut element = self.layout.clone();
        for &position in index {
            element = element.index_axis(0, position)?;
        }
        Ok(self.view_with(element).to_vec()?[0])
    }

    /// Calls `read` with the elements in row-major order with no gaps, from a temporary copy if need be.
    fn read_contiguous<R>(&self, read: impl FnOnce(&HipView<T>) -> Result<R>) -> Result<R> {
        match self.as_buffer() {
            Some(elements) => read(&elements),
            None => read(&self.to_owned()?.buffer.lend()),
        }
    }
}
