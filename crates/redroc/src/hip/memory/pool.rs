//! HIP's own stream-ordered memory pools, which a program may choose in place of this crate's allocator.
//!
//! A pool's allocations and frees are enqueued on a stream like other work. Its buffers are [`HipSlice`]s like any
//! other. They keep the pool alive, and their memory goes back through [`HipMemPool::free`].

use std::sync::Arc;

use bytemuck::Pod;
use redroc_sys::hip::{
    hipMemAllocationType, hipMemLocation, hipMemLocationType, hipMemPool_t, hipMemPoolAttr, hipMemPoolDestroy,
    hipMemPoolProps, ihipMemPoolHandle_t,
};

use super::allocator::Heap;
use super::block::{Block, Origin, bytes_of, non_null_address};
use super::{DeviceAddress, HipSlice};
use crate::hip::handle::Handle;
use crate::hip::{HipContext, HipStream};
use crate::{Error, ErrorKind, Result};

/// A pool behind `hipMallocFromPoolAsync`, as an alternative to the default allocator.
#[derive(Debug)]
pub struct HipMemPool {
    handle: Handle<ihipMemPoolHandle_t>,
    context: Arc<HipContext>,
}

impl HipContext {
    /// Creates a memory pool that keeps up to `keep_bytes` of freed memory.
    ///
    /// # Safety
    ///
    /// Users report that some HIP releases' pools give out overlapping buffers, or clear live ones.
    /// The caller answers for the pools of the ROCm that the program runs on.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Unsupported`] if this GPU or this HIP has no pools, and the
    /// [common errors](crate::hip#common-errors).
    pub unsafe fn new_pool(self: &Arc<Self>, keep_bytes: usize) -> Result<Arc<HipMemPool>> {
        let properties = hipMemPoolProps {
            // In a pool's description, "pinned" means memory that does not migrate. `location` puts it on the GPU.
            allocType: hipMemAllocationType::hipMemAllocationTypePinned,
            location: hipMemLocation { type_: hipMemLocationType::hipMemLocationTypeDevice, id: self.ordinal() as i32 },
            ..Default::default()
        };
        self.bind_to_thread()?;
        // `get!` checks the status, and returns what the call writes through `raw`.
        // SAFETY: this call takes the result's place and a description.
        let raw = unsafe { get!(|raw| hip::hipMemPoolCreate(raw, &properties)) }?;
        // SAFETY: the pool is new.
        let handle = unsafe { Handle::owned(raw, hipMemPoolDestroy) };

        let keep_bytes = keep_bytes as u64;
        let threshold = (&raw const keep_bytes).cast_mut().cast();
        // SAFETY: this attribute is a `u64`, which is only read.
        unsafe { call!(hip::hipMemPoolSetAttribute(raw, hipMemPoolAttr::hipMemPoolAttrReleaseThreshold, threshold)) }?;
        Ok(Arc::new(HipMemPool { handle, context: self.clone() }))
    }
}

impl HipMemPool {
    /// Allocates `len` elements that are all zero, in a stream's order.
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::OutOfMemory`] if the GPU has no room.
    /// - [`ErrorKind::InvalidArgument`] if the stream is capturing or is on another GPU, or if `T` needs an alignment
    ///   above 256 bytes.
    /// - The [common errors](crate::hip#common-errors).
    pub fn alloc_zeros<T: Pod>(self: &Arc<Self>, stream: &Arc<HipStream>, len: usize) -> Result<HipSlice<T>> {
        stream.context().check_owns(&self.context, "the pool")?;
        let bytes = bytes_of::<T>(len)?;
        if bytes == 0 {
            return stream.alloc_zeros(len);
        }

        let address = self
            .allocate(stream, bytes)
            .map_err(|error| error.prefixed(format_args!("cannot allocate {bytes} bytes from the pool")))?;
        let block = Block::new(address, Some(self.context.ordinal()), Origin::Pool(self.clone()), stream.clone());
        stream.zeroed(HipSlice::new(block, len))
    }

    /// Enqueues an allocation, and gives its address. The stream must be on the pool's GPU.
    fn allocate(&self, stream: &HipStream, bytes: usize) -> Result<usize> {
        self.make_room_for(bytes)?;
        let queue = stream.lock()?;
        queue.refuse_in_capture("allocating from a pool")?;
        // SAFETY: the pool and the stream are live, and on the same GPU.
        let pointer =
            unsafe { get!(|pointer| hip::hipMallocFromPoolAsync(pointer, bytes, self.as_raw(), stream.as_raw())) }?;
        non_null_address(pointer)
    }

    /// Has the default allocator give up cached memory if the pool must grow, and fails if `bytes` still cannot fit.
    ///
    /// HIP 7.2's pool crashes or hangs once it has failed to grow, so it is not asked for what cannot fit.
    fn make_room_for(&self, bytes: usize) -> Result<()> {
        let used = self.byte_count(hipMemPoolAttr::hipMemPoolAttrUsedMemCurrent)?;
        let spare = self.reserved_bytes()?.saturating_sub(used);
        if bytes <= spare {
            return Ok(());
        }
        self.context.leave_room_for(bytes);
        let available = spare + self.context.memory_info()?.free;
        if bytes > available {
            return Err(Error::new(ErrorKind::OutOfMemory, format!("only {available} are free")));
        }
        Ok(())
    }

    /// Frees a dropped block whose latest work is on `last_stream`.
    pub(super) fn free(&self, address: usize, last_stream: &HipStream) {
        if self.free_in_stream_order(address, last_stream).is_err() {
            // This waits for the stream, and then frees at once.
            Heap::Device.free(address, [last_stream]);
        }
    }

    /// Enqueues the free. It fails only if HIP has not been asked, as when the stream is capturing or on another GPU.
    fn free_in_stream_order(&self, address: usize, last_stream: &HipStream) -> Result<()> {
        last_stream.context().check_owns(&self.context, "the pool")?;
        let queue = last_stream.lock()?;
        queue.refuse_in_capture("freeing")?;
        // SAFETY: the block is no longer anyone's, and all its work is on or before this stream.
        let _ = unsafe { call!(hip::hipFreeAsync(DeviceAddress(address).as_ptr(), last_stream.as_raw())) };
        Ok(())
    }

    /// The bytes that the pool has taken from the GPU, whether in use or kept.
    ///
    /// # Errors
    ///
    /// Only the [common errors](crate::hip#common-errors).
    pub fn reserved_bytes(&self) -> Result<usize> {
        self.byte_count(hipMemPoolAttr::hipMemPoolAttrReservedMemCurrent)
    }

    fn byte_count(&self, attribute: hipMemPoolAttr) -> Result<usize> {
        let mut bytes = 0u64;
        // SAFETY: each attribute that counts bytes is a `u64`.
        unsafe { call!(hip::hipMemPoolGetAttribute(self.as_raw(), attribute, (&raw mut bytes).cast())) }?;
        Ok(bytes as usize)
    }

    /// Gives back the freed memory that no stream is still using.
    ///
    /// # Errors
    ///
    /// Only the [common errors](crate::hip#common-errors).
    pub fn trim(&self) -> Result<()> {
        // The 0 is the number of bytes that the pool may keep.
        // SAFETY: the pool is live.
        unsafe { call!(hip::hipMemPoolTrimTo(self.as_raw(), 0)) }
    }

    /// HIP's handle, valid while this pool lives.
    pub fn as_raw(&self) -> hipMemPool_t {
        self.handle.raw()
    }
}
