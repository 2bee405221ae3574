//! Buffers that both the host and the GPUs can reach: pinned memory and managed memory.
//!
//! The host may touch a [`HipHostSlice`] only through a guard, [`HostRead`] or [`HostWrite`]. Getting a guard waits for
//! the buffer's earlier work, and the guard's borrow then keeps conflicting work from being enqueued. A graph's replay
//! borrows nothing, so the buffer's allocation, its `Block`, also counts its guards, and a replay is refused while
//! there are any.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use bytemuck::Pod;
use redroc_sys::hip::hipMemAttachGlobal;

use super::allocator::{Heap, allocate_coherent};
use super::block::{Block, Origin, bytes_of, non_null_address};
use super::view::{DeviceAddress, DevicePtr, DevicePtrMut, HipView, HipViewMut, mutable_buffer_methods, sealed};
use crate::hip::{HipStream, Pending};
use crate::{Error, ErrorKind, Result};

/// A buffer of pinned or managed memory. Kernels and copies use it like any other, and copies to or
/// from it do not block the host.
///
/// ```
/// let stream = redroc::hip::HipContext::new(0)?.new_stream()?;
/// let mut host = stream.alloc_pinned::<u32>(3)?;
/// stream.fill(&mut host, 5)?;
/// assert_eq!(*host.read()?, [5, 5, 5]);
/// # Ok::<(), redroc::Error>(())
/// ```
pub struct HipHostSlice<T> {
    block: Arc<Block>,
    len: usize,
    element: PhantomData<T>,
}

impl HipStream {
    /// Allocates `len` zeroed elements of host memory that is locked in place for the GPUs' use.
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::OutOfMemory`] if the host cannot pin that much, or the
    ///   [limit](crate::hip::HipContext::set_pinned_memory_limit) would be exceeded.
    /// - [`ErrorKind::InvalidArgument`] if `T` needs an alignment above 256 bytes.
    /// - The [common errors](crate::hip#common-errors).
    pub fn alloc_pinned<T: Pod>(self: &Arc<Self>, len: usize) -> Result<HipHostSlice<T>> {
        self.uninitialised_pinned(len)?.zeroed()
    }

    /// Like [`alloc_pinned`](Self::alloc_pinned), for memory that the GPUs do not cache, so that a copy from it flushes
    /// nothing. It bypasses the allocator, and so suits a staging buffer that lives long. This is for `candle-rocm`.
    ///
    /// # Errors
    ///
    /// As for `alloc_pinned`, except that no limit applies.
    #[doc(hidden)]
    pub fn __alloc_coherent<T: Pod>(self: &Arc<Self>, len: usize) -> Result<HipHostSlice<T>> {
        let bytes = bytes_of::<T>(len)?;
        if bytes == 0 {
            return Ok(HipHostSlice::new(Block::empty(self), len));
        }
        let address = self.context().with_retry(|| allocate_coherent(self.context(), bytes))?;
        HipHostSlice::new(Block::new(address, None, Origin::Coherent, self.clone()), len).zeroed()
    }

    fn uninitialised_pinned<T: Pod>(self: &Arc<Self>, len: usize) -> Result<HipHostSlice<T>> {
        let block = self.allocate(Heap::Pinned, bytes_of::<T>(len)?)?;
        Ok(HipHostSlice::new(block, len))
    }

    /// Allocates `len` zeroed elements that the driver moves between host and GPU as they are used.
    /// Where the system cannot do that, HIP gives pinned memory.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::OutOfMemory`] if there is no room, [`ErrorKind::InvalidArgument`] if `T` needs an alignment above
    /// 256 bytes, and the [common errors](crate::hip#common-errors).
    pub fn alloc_managed<T: Pod>(self: &Arc<Self>, len: usize) -> Result<HipHostSlice<T>> {
        let bytes = bytes_of::<T>(len)?;
        if bytes == 0 {
            return Ok(HipHostSlice::new(Block::empty(self), len));
        }

        let allocate = || {
            // `get!` checks the status, and returns what the call writes through `pointer`.
            // SAFETY: this call takes the result's place and integers.
            let pointer = unsafe { get!(|pointer| hip::hipMallocManaged(pointer, bytes, hipMemAttachGlobal)) }?;
            non_null_address(pointer)
        };
        let address = self
            .context()
            .with_retry(allocate)
            .map_err(|error| error.prefixed(format_args!("cannot allocate {bytes} managed bytes")))?;
        // `None`: the memory belongs to no one GPU.
        HipHostSlice::new(Block::new(address, None, Origin::Managed, self.clone()), len).zeroed()
    }

    /// Starts copying a buffer to the host, without blocking. The copy owns its host memory.
    ///
    /// # Errors
    ///
    /// As for [`alloc_pinned`](Self::alloc_pinned), since the copy goes through pinned memory, and
    /// [`ErrorKind::InvalidArgument`] while the stream is capturing.
    pub fn clone_dtoh_async<T: Pod + Send + Sync>(
        self: &Arc<Self>,
        src: &impl DevicePtr<T>,
    ) -> Result<Pending<Vec<T>>> {
        let mut staging = self.uninitialised_pinned::<T>(src.as_view().len())?;
        let copied = self.outside_capture("copying to the host", || {
            self.memcpy_dtod(src, &mut staging)?;
            self.record_event()
        })?;
        // The closure runs only once the event `copied` has completed. It owns `staging` until then.
        Ok(Pending::new(copied, move || {
            let mut values = host_vec(staging.len)?;
            // SAFETY: the copy has filled the buffer, and nothing else has it.
            values.copy_from_slice(unsafe { staging.elements().as_ref() });
            Ok(values)
        }))
    }
}

/// A zeroed vector. Where `vec!` would abort for lack of memory, this fails.
pub(super) fn host_vec<T: Pod>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| {
        Error::new(
            ErrorKind::OutOfMemory,
            format!("the host has no room for {len} elements of {} bytes", size_of::<T>()),
        )
    })
}

impl<T: Pod> HipHostSlice<T> {
    fn new(block: Arc<Block>, len: usize) -> Self {
        Self { block, len, element: PhantomData }
    }

    fn elements(&self) -> NonNull<[T]> {
        // An empty block has no address.
        let start = NonNull::new(DeviceAddress(self.block.address).as_ptr()).unwrap_or(NonNull::dangling());
        NonNull::slice_from_raw_parts(start, self.len)
    }

    /// Zeroes a new buffer from the host.
    fn zeroed(self) -> Result<Self> {
        // A cached block's earlier work may be in flight.
        self.block.last_stream.get().wait_until_idle()?;
        // SAFETY: the block holds these elements, and no work on it remains.
        unsafe { self.elements().cast::<T>().write_bytes(0, self.len) };
        Ok(self)
    }

    /// Waits for the stream that last used the buffer, and lends the elements to the host.
    ///
    /// # Errors
    ///
    /// As for [`HipStream::synchronize`] on that stream.
    pub fn read(&self) -> Result<HostRead<'_, T>> {
        // The count rises before the wait. A graph's replay reads the count under the stream's lock, which the wait
        // takes too. So either the replay sees this guard and is refused, or the wait covers the replay.
        self.block.host_guards.fetch_add(1, SeqCst);
        // Made before the wait, so that its destructor lowers the count again if the wait fails.
        let guard = HostRead(self);
        self.block.last_stream.get().synchronize()?;
        Ok(guard)
    }

    /// Like [`read`](Self::read), to change the elements.
    ///
    /// # Errors
    ///
    /// As for `read`.
    pub fn write(&mut self) -> Result<HostWrite<'_, T>> {
        self.read().map(HostWrite)
    }

    // Defines `len`, `slice`, `reinterpret` and the other methods that all writable buffers have.
    mutable_buffer_methods!();
}

/// The host's access to a [`HipHostSlice`]. A graph that uses the buffer cannot replay meanwhile.
pub struct HostRead<'a, T: Pod>(&'a HipHostSlice<T>);

/// The host's exclusive access to a [`HipHostSlice`].
pub struct HostWrite<'a, T: Pod>(HostRead<'a, T>);

impl<T: Pod> Deref for HostRead<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: earlier work is done. New work that writes needs `&mut`, or is a graph's replay,
        // which the count of guards holds off.
        unsafe { self.0.elements().as_ref() }
    }
}

impl<T: Pod> Drop for HostRead<'_, T> {
    fn drop(&mut self) {
        self.0.block.host_guards.fetch_sub(1, SeqCst);
    }
}

impl<T: Pod> Deref for HostWrite<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: Pod> DerefMut for HostWrite<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        let Self(HostRead(buffer)) = self;
        // SAFETY: as for reading, and `write` borrowed the buffer exclusively.
        unsafe { buffer.elements().as_mut() }
    }
}

impl<T> sealed::Sealed<T> for HipHostSlice<T> {}
impl<T> sealed::Writable for HipHostSlice<T> {}

impl<T: Pod> DevicePtr<T> for HipHostSlice<T> {
    fn as_view(&self) -> HipView<'_, T> {
        HipView::whole(&self.block, self.len)
    }
}

impl<T: Pod> DevicePtrMut<T> for HipHostSlice<T> {}

impl<T: Pod> fmt::Debug for HipHostSlice<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_view().debug("HipHostSlice", f)
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for HostRead<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for HostWrite<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
