//! Copies to and from the host, and between streams.

use std::sync::Arc;

use ndarray::{ArrayD, ArrayRef, Dimension};
use redroc::hip::{HipHostSlice, HipStream, HipView, Pending};
use redroc::{Error, ErrorKind, Result};

use crate::array::layout_of;
use crate::{Array, ArrayBase, Element, Storage, invalid};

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
    #[doc(alias = "from_vec", alias = "from_shape_vec")]
    pub fn from_slice(stream: &Arc<HipStream>, shape: impl AsRef<[usize]>, values: &[T]) -> Result<Self> {
        layout_of(shape.as_ref(), values.len())?;
        Self::from_buffer(stream, shape, stream.clone_htod(values)?)
    }

    /// Uploads an `ndarray` array or view, of any layout. It returns once the copy is done.
    pub fn from_ndarray<D: Dimension>(stream: &Arc<HipStream>, array: &ArrayRef<T, D>) -> Result<Self> {
        if let Some(values) = array.as_slice() {
            return Self::from_slice(stream, array.shape(), values);
        }
        let mut values = Vec::new();
        let full =
            |_| Error::new(ErrorKind::OutOfMemory, format!("the host has no room for the shape {:?}", array.shape()));
        values.try_reserve_exact(array.len()).map_err(full)?;
        array.iter().for_each(|&value| values.push(value));
        Self::from_slice(stream, array.shape(), &values)
    }

    /// Starts an upload from [pinned memory](HipStream::alloc_pinned), and does not wait.
    ///
    /// The array can be used at once, and `values` can be dropped. Changing them waits for the copy.
    #[doc(alias = "from_slice_async")]
    pub fn from_pinned(stream: &Arc<HipStream>, shape: impl AsRef<[usize]>, values: &HipHostSlice<T>) -> Result<Self> {
        layout_of(shape.as_ref(), values.len())?;
        Self::from_buffer(stream, shape, stream.clone_dtod(values)?)
    }
}

/// # Copies
impl<T: Element, S: Storage<T>> ArrayBase<T, S> {
    /// A row-major copy.
    #[doc(alias = "clone", alias = "contiguous")]
    pub fn to_owned(&self) -> Result<Array<T>> {
        self.cast()
    }

    /// A row-major copy with elements of another type, converted as by `as`. To a 16-bit float, they go by way of `f32`.
    pub fn cast<U: Element>(&self) -> Result<Array<U>> {
        self.derive(self.shape(), redroc_ops::copy)
    }

    /// A row-major copy on another stream, which may be another GPU's.
    pub fn to_stream(&self, stream: &Arc<HipStream>) -> Result<Array<T>> {
        Array::from_buffer(stream, self.shape(), self.densely(|elements| stream.clone_dtod(elements))?)
    }

    /// Waits for its elements, in row-major order.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.densely(|elements| self.stream().clone_dtoh(elements))
    }

    /// Starts a download of its elements as they are now, in row-major order.
    pub fn to_vec_async(&self) -> Result<Pending<Vec<T>>> {
        self.densely(|elements| self.stream().clone_dtoh_async(elements))
    }

    /// Waits for its elements, in its shape.
    pub fn to_ndarray(&self) -> Result<ArrayD<T>> {
        ArrayD::from_shape_vec(self.shape(), self.to_vec()?).map_err(invalid)
    }

    /// Starts a download of its elements as they are now, in its shape.
    pub fn to_ndarray_async(&self) -> Result<impl Future<Output = Result<ArrayD<T>>> + Send + 'static + use<T, S>> {
        let shape = self.shape().to_vec();
        let values = self.to_vec_async()?;
        Ok(async { ArrayD::from_shape_vec(shape, values.await?).map_err(invalid) })
    }

    /// Waits for the element at an index, which has one entry for each axis.
    pub fn get(&self, index: impl AsRef<[usize]>) -> Result<T> {
        let index = index.as_ref();
        let shape = self.shape();
        if index.len() != shape.len() || index.iter().zip(shape).any(|(index, len)| index >= len) {
            return Err(invalid(format_args!("the index {index:?} is not within the shape {shape:?}")));
        }
        let layout = index.iter().try_fold(self.layout.clone(), |layout, &index| layout.index_axis(0, index))?;
        Ok(self.lend(layout).to_vec()?[0])
    }

    /// Lends its elements in row-major order, from a copy if need be.
    fn densely<R>(&self, read: impl FnOnce(&HipView<T>) -> Result<R>) -> Result<R> {
        match self.as_buffer() {
            Some(elements) => read(&elements),
            None => read(&self.to_owned()?.buffer.lend()),
        }
    }
}
