//! Buffers in GPU memory, and views of them.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::sync::{Arc, OnceLock};

use redroc::hip::{DeviceAddress, HipSlice};

use super::{CudaStream, DeviceRepr, DriverError, Result, ValidAsZeroBits, sys};

/// Where a buffer or a view starts.
#[derive(Clone, Copy)]
pub struct Region {
    pub(super) address: DeviceAddress,
    /// The bytes from there to the end of the allocation. candle's strided copies read past the end
    /// of the view that they pass.
    pub(super) room: usize,
}

impl Region {
    /// Of a buffer whose allocation failed in a call that could not say so.
    const LOST: Self = Self { address: DeviceAddress::NULL, room: 0 };
}

struct Allocation {
    memory: HipSlice<u8>,
    region: Region,
}

impl Allocation {
    /// # Safety
    ///
    /// Each byte must be written before it is read.
    #[inline]
    unsafe fn new<T>(stream: &CudaStream, len: usize) -> Result<Self> {
        let too_large = || format!("cannot allocate {len} elements of {} bytes: the size overflows", size_of::<T>());
        let room = len.checked_mul(size_of::<T>()).ok_or_else(|| DriverError::new(too_large()))?;
        // SAFETY: the caller's promise.
        let (memory, address) = unsafe { stream.inner().alloc(room) }?;
        Ok(Self { region: Region { address, room }, memory })
    }
}

/// A buffer in a GPU's memory. Dropping it is safe at any time, and does not wait.
pub struct CudaSlice<T> {
    /// Unset while the elements are on the host alone, and `None` if they are lost.
    device: OnceLock<Option<Allocation>>,
    /// candle uploads the dimensions and strides of every strided operation, which are planned on
    /// the host here. So `usize`s stay there until something needs their address.
    pub(super) sizes: Option<Box<[usize]>>,
    len: usize,
    stream: Arc<CudaStream>,
    element: PhantomData<T>,
}

impl<T> Drop for CudaSlice<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(Some(allocation)) = self.device.take() {
            self.stream.inner().free(allocation.memory);
        }
    }
}

impl CudaStream {
    /// Allocates `len` elements without setting them.
    ///
    /// # Safety
    ///
    /// Each element must be written before it is read.
    #[inline]
    pub unsafe fn alloc<T: DeviceRepr>(self: &Arc<Self>, len: usize) -> Result<CudaSlice<T>> {
        // SAFETY: the caller's promise.
        let device = Some(unsafe { Allocation::new::<T>(self, len) }?).into();
        Ok(CudaSlice { device, sizes: None, len, stream: self.clone(), element: PhantomData })
    }

    /// Allocates `len` elements that are all zero.
    pub fn alloc_zeros<T: DeviceRepr + ValidAsZeroBits>(self: &Arc<Self>, len: usize) -> Result<CudaSlice<T>> {
        // SAFETY: the next line writes it all.
        let mut slice = unsafe { self.alloc(len) }?;
        self.memset_zeros(&mut slice).map(|()| slice)
    }
}

impl<T> CudaSlice<T> {
    /// `T` must be `usize`.
    pub(super) fn on_host(stream: &Arc<CudaStream>, sizes: Box<[usize]>) -> Self {
        let len = sizes.len();
        let stream = stream.clone();
        Self { device: OnceLock::new(), sizes: Some(sizes), len, stream, element: PhantomData }
    }

    #[cold]
    fn upload(&self) -> Option<Allocation> {
        let bytes: &[u8] = bytemuck::cast_slice(self.sizes.as_deref()?);
        // SAFETY: the upload writes it all.
        let allocation = unsafe { Allocation::new::<u8>(&self.stream, bytes.len()) };
        let uploaded = allocation.and_then(|new| self.stream.upload(bytes, new.region).map(|()| new));
        uploaded.map_err(|error| self.stream.inner().fail(error.into())).ok()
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
        sealed::Writable::will_write(self);
        CudaViewMut(self.slice(range))
    }

    /// The whole buffer, as a view.
    #[inline]
    pub fn as_view(&self) -> CudaView<'_, T> {
        CudaView { region: *sealed::Located::region(self), len: self.len, stream: &self.stream, element: PhantomData }
    }
}

impl<T: DeviceRepr> CudaSlice<T> {
    /// A copy on the same GPU.
    pub fn try_clone(&self) -> Result<Self> {
        match (&self.sizes, self.device.get()) {
            (Some(sizes), None) => Ok(Self::on_host(&self.stream, sizes.clone())),
            _ => self.stream.clone_dtod(self),
        }
    }
}

/// If memory runs out, the stream's next launch or copy says so, and the clone cannot be used.
impl<T: DeviceRepr> Clone for CudaSlice<T> {
    fn clone(&self) -> Self {
        self.try_clone().unwrap_or_else(|error| {
            self.stream.inner().fail(error.into());
            Self { device: None.into(), sizes: None, len: self.len, stream: self.stream.clone(), element: PhantomData }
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
pub struct CudaViewMut<'a, T>(CudaView<'a, T>);

impl<T> CudaView<'_, T> {
    /// A view of some of the elements, or `None` if the range is not within them.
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
        let len = end.checked_sub(start).filter(|_| end <= self.len)?;
        // Only a lost buffer has less room than that.
        let skipped = (start * size_of::<T>()).min(self.region.room);
        let address = DeviceAddress(self.region.address.0 + skipped);
        let room = self.region.room - skipped;
        Some(Self { region: Region { address, room }, len, ..*self })
    }

    /// A view of some of the elements.
    ///
    /// # Panics
    ///
    /// If the range is not within them, as in cudarc.
    #[inline]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Self {
        let bounds = (range.start_bound().cloned(), range.end_bound().cloned());
        self.try_slice(bounds).unwrap_or_else(|| panic!("{bounds:?} is not within {} elements", self.len))
    }
}

/// In cudarc this orders other streams after the work on a buffer. One stream needs nothing.
#[derive(Debug, Default)]
pub struct SyncOnDrop<'a>(PhantomData<&'a ()>);

pub(super) mod sealed {
    /// Unsafe code trusts what buffers report, so only this crate's may be buffers.
    pub trait Located<T> {
        fn region(&self) -> &super::Region;
    }

    pub trait Writable {
        fn will_write(&mut self) {}
    }
}

/// A buffer or a view. It cannot be implemented outside this crate.
pub trait DeviceSlice<T>: sealed::Located<T> {
    /// The number of elements.
    fn len(&self) -> usize;

    /// Whether it has no elements.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The stream of the GPU that holds it.
    fn stream(&self) -> &Arc<CudaStream>;
}

/// A buffer that a GPU can read.
pub trait DevicePtr<T>: DeviceSlice<T> {
    /// Its address, for work on its own GPU's stream. With another stream, that one's next call fails.
    #[inline]
    fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (sys::CUdeviceptr, SyncOnDrop<'a>) {
        (stream.bare_address(self), SyncOnDrop::default())
    }
}

/// A buffer that a GPU may also write.
pub trait DevicePtrMut<T>: DeviceSlice<T> + sealed::Writable {
    /// Its address, for work on its own GPU's stream. With another stream, that one's next call fails.
    #[inline]
    fn device_ptr_mut<'a>(&'a mut self, stream: &'a CudaStream) -> (sys::CUdeviceptr, SyncOnDrop<'a>) {
        self.will_write();
        (stream.bare_address(self), SyncOnDrop::default())
    }
}

macro_rules! buffers {
    ($($name:ident<$($lifetime:lifetime,)? T>: |$this:ident| $fields:expr, $region:expr;)*) => {$(
        impl<T> $name<$($lifetime,)? T> {
            /// The number of elements.
            #[inline]
            pub fn len(&self) -> usize {
                let $this = self;
                $fields.len
            }

            /// Whether it has no elements.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// The stream of the GPU that holds it.
            #[inline]
            pub fn stream(&self) -> &Arc<CudaStream> {
                let $this = self;
                &$fields.stream
            }
        }

        impl<T> sealed::Located<T> for $name<$($lifetime,)? T> {
            #[inline]
            fn region(&self) -> &Region {
                let $this = self;
                $region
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
    )*};
}

buffers! {
    CudaSlice<T>: |slice| slice,
        slice.device.get_or_init(|| slice.upload()).as_ref().map_or(&Region::LOST, |memory| &memory.region);
    CudaView<'_, T>: |view| view, &view.region;
    CudaViewMut<'_, T>: |view| view.0, &view.0.region;
}

impl<T> sealed::Writable for CudaSlice<T> {
    #[inline]
    fn will_write(&mut self) {
        sealed::Located::region(self);
        self.sizes = None;
    }
}

impl<T> sealed::Writable for CudaViewMut<'_, T> {}
impl<T> DevicePtrMut<T> for CudaSlice<T> {}
impl<T> DevicePtrMut<T> for CudaViewMut<'_, T> {}
