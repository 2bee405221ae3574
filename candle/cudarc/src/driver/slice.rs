//! The GPU buffers that hold candle's tensors, and views of them.
//!
//! A [`CudaSlice`] normally owns a buffer of the stream's queue. Two other states exist for candle's sake:
//!
//! - **On the host.** candle uploads a buffer of dimensions and strides for every strided operation,
//!   but the functions that stand in for its kernels plan their launches on the host. So `clone_htod` keeps `usize`s in
//!   host memory, and they are uploaded only if something asks for their address.
//! - **Lost.** `clone` and that delayed upload cannot return an error. If either fails, the buffer has
//!   a length and no memory. The stream reports a [late error](super#late-errors), and every use of the buffer fails.
//!
//! A view borrows a buffer, and holds only an address and a length.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::sync::{Arc, OnceLock};

use redroc::hip::DeviceAddress;

use super::buffer::Region;
use super::buffer::sealed::{Located, Writable};
use super::{CudaStream, DevicePtr, DevicePtrMut, DeviceRepr, DeviceSlice, DriverError, Result, ValidAsZeroBits};

impl Region {
    /// Makes a buffer in the stream's queue. It is the caller's to free.
    ///
    /// # Safety
    ///
    /// Each byte must be written before it is read.
    #[inline]
    unsafe fn alloc<T>(stream: &CudaStream, len: usize) -> Result<Self> {
        let Some(bytes) = len.checked_mul(size_of::<T>()) else {
            let size = size_of::<T>();
            return Err(DriverError::new(format!(
                "cannot allocate {len} elements of {size} bytes: the size overflows"
            )));
        };
        // SAFETY: the caller's promise.
        Ok(Self { address: unsafe { stream.queue().alloc(bytes) }?, room: bytes })
    }

    /// Makes a buffer, and enqueues a copy of `bytes` into it.
    fn with_contents(stream: &CudaStream, bytes: &[u8]) -> Result<Self> {
        // SAFETY: the upload writes every byte.
        let region = unsafe { Self::alloc::<u8>(stream, bytes.len()) }?;
        stream.upload(bytes, region).inspect_err(|_| stream.queue().free(region.address))?;
        Ok(region)
    }
}

/// A buffer in a GPU's memory. Dropping it is safe at any time, and does not wait.
pub struct CudaSlice<T> {
    /// Unset while the elements are only on the host, and `None` if the buffer is lost.
    allocation: OnceLock<Option<Region>>,
    /// The elements of a buffer from [`on_host`](Self::on_host), until the GPU may write them.
    pub(super) host_sizes: Option<Box<[usize]>>,
    len: usize,
    stream: Arc<CudaStream>,
    element: PhantomData<T>,
}

impl<T> Drop for CudaSlice<T> {
    #[inline]
    fn drop(&mut self) {
        // Only a buffer that has reached the GPU, and is not lost, has memory to free.
        if let Some(Some(allocation)) = self.allocation.take() {
            self.stream.queue().free(allocation.address);
        }
    }
}

impl CudaStream {
    /// Allocates `len` elements without setting them.
    ///
    /// # Errors
    ///
    /// If the size is 512 GiB or more. The memory may be taken later, and a lack of it is then reported by the
    /// operation that writes it.
    ///
    /// # Safety
    ///
    /// Each element must be written before it is read.
    #[inline]
    pub unsafe fn alloc<T: DeviceRepr>(self: &Arc<Self>, len: usize) -> Result<CudaSlice<T>> {
        // SAFETY: the caller's promise.
        let allocation = OnceLock::from(Some(unsafe { Region::alloc::<T>(self, len) }?));
        Ok(CudaSlice { allocation, host_sizes: None, len, stream: self.clone(), element: PhantomData })
    }

    /// Allocates `len` elements that are all zero.
    ///
    /// # Errors
    ///
    /// As for [`alloc`](Self::alloc) and [`memset_zeros`](Self::memset_zeros).
    pub fn alloc_zeros<T: DeviceRepr + ValidAsZeroBits>(self: &Arc<Self>, len: usize) -> Result<CudaSlice<T>> {
        // SAFETY: the next line writes every element.
        let mut slice = unsafe { self.alloc(len) }?;
        self.memset_zeros(&mut slice)?;
        Ok(slice)
    }
}

impl<T> CudaSlice<T> {
    /// A buffer whose elements stay on the host until their address is needed. `T` must be `usize`.
    pub(super) fn on_host(stream: &Arc<CudaStream>, sizes: Box<[usize]>) -> Self {
        Self {
            allocation: OnceLock::new(),
            len: sizes.len(),
            host_sizes: Some(sizes),
            stream: stream.clone(),
            element: PhantomData,
        }
    }

    /// A buffer with no memory.
    fn lost(stream: &Arc<CudaStream>, len: usize) -> Self {
        Self { allocation: OnceLock::from(None), host_sizes: None, len, stream: stream.clone(), element: PhantomData }
    }

    /// Copies the elements from the host to the GPU. A failure becomes a late error, and gives `None`.
    #[cold]
    fn upload_host_sizes(&self) -> Option<Region> {
        let bytes: &[u8] = bytemuck::cast_slice(self.host_sizes.as_deref()?);
        match Region::with_contents(&self.stream, bytes) {
            Ok(allocation) => Some(allocation),
            Err(error) => {
                self.stream.inner().fail(error.into());
                None
            }
        }
    }

    /// A view of some of the elements.
    ///
    /// # Panics
    ///
    /// If the range is not within the buffer, as in cudarc.
    #[inline]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> CudaView<'_, T> {
        self.as_view().slice(range)
    }

    /// Like [`slice`](Self::slice), to write.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> CudaViewMut<'_, T> {
        self.will_write();
        CudaViewMut { view: self.slice(range) }
    }

    /// The whole buffer, as a view.
    #[inline]
    pub fn as_view(&self) -> CudaView<'_, T> {
        CudaView { region: *self.region(), len: self.len, stream: &self.stream, element: PhantomData }
    }
}

impl<T: DeviceRepr> CudaSlice<T> {
    /// A copy on the same GPU.
    ///
    /// # Errors
    ///
    /// As for [`CudaStream::clone_dtod`].
    pub fn try_clone(&self) -> Result<Self> {
        let is_only_on_host = self.allocation.get().is_none();
        match &self.host_sizes {
            Some(sizes) if is_only_on_host => Ok(Self::on_host(&self.stream, sizes.clone())),
            _ => self.stream.clone_dtod(self),
        }
    }
}

/// If memory runs out, the stream's next launch or copy says so, and the clone cannot be used.
impl<T: DeviceRepr> Clone for CudaSlice<T> {
    fn clone(&self) -> Self {
        self.try_clone().unwrap_or_else(|error| {
            self.stream.inner().fail(error.into());
            Self::lost(&self.stream, self.len)
        })
    }
}

/// Part of a buffer, to read.
pub struct CudaView<'a, T> {
    region: Region,
    len: usize,
    stream: &'a Arc<CudaStream>,
    element: PhantomData<&'a [T]>,
}

/// Part of a buffer, to read or write.
pub struct CudaViewMut<'a, T> {
    view: CudaView<'a, T>,
}

impl<T> CudaView<'_, T> {
    /// A view of some of the elements, or `None` if the range is not within this view.
    #[inline]
    pub fn try_slice(&self, range: impl RangeBounds<usize>) -> Option<Self> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.checked_add(1)?,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.checked_add(1)?,
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len,
        };
        if start > end || end > self.len {
            return None;
        }

        // The `min` matters only for a lost buffer, whose views must stay null and empty.
        let skipped_bytes = (start * size_of::<T>()).min(self.region.room);
        let address = DeviceAddress(self.region.address.0 + skipped_bytes);
        let room = self.region.room - skipped_bytes;
        Some(Self { region: Region { address, room }, len: end - start, ..*self })
    }

    /// A view of some of the elements.
    ///
    /// # Panics
    ///
    /// If the range is not within this view, as in cudarc.
    #[inline]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Self {
        let bounds = (range.start_bound().cloned(), range.end_bound().cloned());
        self.try_slice(bounds).unwrap_or_else(|| panic!("{bounds:?} is not within {} elements", self.len))
    }
}

impl<T> Located<T> for CudaSlice<T> {
    #[inline]
    fn region(&self) -> &Region {
        match self.allocation.get_or_init(|| self.upload_host_sizes()) {
            Some(region) => region,
            None => &Region::LOST,
        }
    }
}

impl<T> Located<T> for CudaView<'_, T> {
    #[inline]
    fn region(&self) -> &Region {
        &self.region
    }
}

impl<T> Located<T> for CudaViewMut<'_, T> {
    #[inline]
    fn region(&self) -> &Region {
        &self.view.region
    }
}

impl<T> Writable for CudaSlice<T> {
    #[inline]
    fn will_write(&mut self) {
        // A write may cover only some elements, so all must reach the GPU before the host's copy goes. `region` is
        // called for that upload.
        self.region();
        self.host_sizes = None;
    }
}

/// `slice_mut` has already prepared the buffer.
impl<T> Writable for CudaViewMut<'_, T> {}

impl<T> DevicePtrMut<T> for CudaSlice<T> {}
impl<T> DevicePtrMut<T> for CudaViewMut<'_, T> {}

/// Implements what the buffer and both views have in common. As in cudarc, the methods of [`DeviceSlice`] are also
/// inherent. After `through` comes the field that has `len` and `stream`, if the type itself has not.
macro_rules! device_slice {
    ($name:ident<$($lifetime:lifetime,)? T> $(through $field:ident)?) => {
        impl<T> $name<$($lifetime,)? T> {
            /// The number of elements.
            #[inline]
            pub fn len(&self) -> usize {
                self$(.$field)?.len
            }

            /// Whether it has no elements.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// The stream of the GPU that holds the elements.
            #[inline]
            pub fn stream(&self) -> &Arc<CudaStream> {
                &self$(.$field)?.stream
            }
        }

        impl<T> DeviceSlice<T> for $name<$($lifetime,)? T> {
            fn len(&self) -> usize {
                self.len()
            }

            fn stream(&self) -> &Arc<CudaStream> {
                self.stream()
            }
        }

        impl<T> DevicePtr<T> for $name<$($lifetime,)? T> {}

        impl<T> fmt::Debug for $name<$($lifetime,)? T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}([{}; {}])", stringify!($name), std::any::type_name::<T>(), self.len())
            }
        }
    };
}

device_slice!(CudaSlice<T>);
device_slice!(CudaView<'_, T>);
device_slice!(CudaViewMut<'_, T> through view);
