//! Owned buffers in a GPU's memory.
//!
//! A [`HipSlice`] is a [`Block`], which is an allocation that remembers its last stream, with an element type and a
//! length. Streams allocate them from the caching allocator, or they wrap other code's memory. A safe way to get one
//! always writes its elements first.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;

use super::allocator::Heap;
use super::block::{Block, Origin, bytes_of};
use super::view::{DeviceAddress, DevicePtr, DevicePtrMut, HipView, HipViewMut, mutable_buffer_methods, sealed};
use crate::Result;
use crate::hip::HipStream;

/// A buffer in a GPU's memory. Dropping it is safe at any time, and with the default allocator
/// does not wait.
pub struct HipSlice<T> {
    block: Arc<Block>,
    len: usize,
    element: PhantomData<T>,
}

impl HipStream {
    /// Allocates `len` elements that are all zero.
    ///
    /// # Errors
    ///
    /// - [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if the GPU has no room, or the
    ///   [memory limit](crate::hip::HipContext::set_memory_limit) would be exceeded.
    /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `T` needs an alignment above 256 bytes.
    /// - The [common errors](crate::hip#common-errors).
    pub fn alloc_zeros<T: Pod>(self: &Arc<Self>, len: usize) -> Result<HipSlice<T>> {
        self.zeroed(self.uninitialised(len)?)
    }

    /// Allocates `len` elements without setting them. A cached block costs no call into HIP.
    ///
    /// # Safety
    ///
    /// Each element must be written before it is read: it holds whatever was there before.
    ///
    /// # Errors
    ///
    /// As for [`alloc_zeros`](Self::alloc_zeros).
    pub unsafe fn alloc<T: Pod>(self: &Arc<Self>, len: usize) -> Result<HipSlice<T>> {
        self.uninitialised(len)
    }

    /// [`alloc`](Self::alloc) for this crate's own use. The caller writes every element before a user gets the buffer.
    pub(crate) fn uninitialised<T: Pod>(self: &Arc<Self>, len: usize) -> Result<HipSlice<T>> {
        let block = self.allocate(Heap::Device, bytes_of::<T>(len)?)?;
        Ok(HipSlice::new(block, len))
    }

    /// Gives a new buffer zeros as its first contents.
    pub(super) fn zeroed<T: Pod>(self: &Arc<Self>, slice: HipSlice<T>) -> Result<HipSlice<T>> {
        self.initialise(slice, |slice| self.memset_zeros(slice))
    }

    /// Has `write` give a new buffer its first contents.
    ///
    /// A stream that is capturing a graph only records that write, and the buffer could be read before the graph first
    /// runs. So in a capture the buffer is also zeroed at once, on another stream.
    pub(super) fn initialise<T: Pod>(
        &self,
        mut slice: HipSlice<T>,
        write: impl FnOnce(&mut HipSlice<T>) -> Result<()>,
    ) -> Result<HipSlice<T>> {
        let was_captured = self.was_captured(|| write(&mut slice))?;
        let span = slice.as_view().span;
        if was_captured && span.bytes > 0 {
            let side_stream = self.context().new_stream()?;
            // SAFETY: the block has these bytes, and a capturing stream has no work in flight.
            unsafe { call!(hip::hipMemsetD8Async(span.pointer(), 0, span.bytes, side_stream.as_raw())) }?;
            side_stream.synchronize()?;
        }
        Ok(slice)
    }
}

impl<T: Pod> HipSlice<T> {
    /// The block must hold `len` elements.
    pub(super) fn new(block: Arc<Block>, len: usize) -> Self {
        Self { block, len, element: PhantomData }
    }

    /// Wraps device memory that other code allocated. `owner` is dropped, which may free the memory,
    /// once the buffer is gone and its work is done.
    ///
    /// # Safety
    ///
    /// `address` must be aligned, and hold `len` elements on the stream's GPU for as long as `owner`
    /// lives. Other code's work on them must be done, or be on `stream`.
    pub unsafe fn from_raw(
        stream: &Arc<HipStream>,
        address: DeviceAddress,
        len: usize,
        owner: impl Any + Send + Sync,
    ) -> Self {
        let gpu = Some(stream.context().ordinal());
        Self::new(Block::new(address.0, gpu, Origin::Foreign(Box::new(owner)), stream.clone()), len)
    }

    /// Wraps device memory that stays its owner's, for the length of a few calls. Unlike one from
    /// [`from_raw`](Self::from_raw), this buffer does not wait when it is dropped.
    ///
    /// # Safety
    ///
    /// `address` must be aligned, and hold `len` elements on the stream's GPU until the work on the
    /// buffer is done, replays included. Other work on them must be done, or be ordered with it: it is
    /// enough that all of it is on `stream`.
    pub unsafe fn borrow_raw(stream: &Arc<HipStream>, address: DeviceAddress, len: usize) -> Self {
        let gpu = Some(stream.context().ordinal());
        Self::new(Block::new(address.0, gpu, Origin::Unowned, stream.clone()), len)
    }

    /// The same buffer with elements of another type, whose size it must suit.
    pub(in crate::hip) fn into_reinterpreted<U: Pod>(self) -> Result<HipSlice<U>> {
        let len = self.reinterpret::<U>()?.len();
        Ok(HipSlice::new(self.block, len))
    }

    /// The stream that it was last used on.
    pub fn stream(&self) -> Arc<HipStream> {
        self.block.last_stream.get()
    }

    // Defines `len`, `slice`, `reinterpret` and the other methods that all writable buffers have.
    mutable_buffer_methods!();
}

impl<T> sealed::Sealed<T> for HipSlice<T> {}
impl<T> sealed::Writable for HipSlice<T> {}

impl<T: Pod> DevicePtr<T> for HipSlice<T> {
    #[inline]
    fn as_view(&self) -> HipView<'_, T> {
        HipView::whole(&self.block, self.len)
    }
}

impl<T: Pod> DevicePtrMut<T> for HipSlice<T> {}

impl<T: Pod> fmt::Debug for HipSlice<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_view().debug("HipSlice", f)
    }
}
