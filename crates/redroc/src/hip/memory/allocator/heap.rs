//! The two kinds of memory that the allocator caches, and HIP's calls to allocate and free each.

use std::ffi::c_void;

use redroc_sys::hip::{hipHostMallocMapped, hipHostMallocPortable};

use super::cache::Evicted;
use crate::Result;
use crate::hip::call::forget_last_error;
use crate::hip::memory::block::non_null_address;
use crate::hip::{HipContext, HipStream};

/// A kind of memory. Each has a cache of its own.
#[derive(Clone, Copy)]
pub(in crate::hip::memory) enum Heap {
    /// The GPU's memory.
    Device,
    /// Host memory that is locked in place, and that every GPU can reach.
    Pinned,
}

/// Gets *coherent* pinned memory from HIP, and gives its address. [`Heap::Pinned`] frees it, but never caches it.
///
/// A GPU keeps such memory out of its caches, so it and the host see each other's writes with no flush. Buffers are not
/// coherent by default, since kernels then read them slowly, and not every atomic operation works on them.
pub(in crate::hip) fn allocate_coherent(context: &HipContext, bytes: usize) -> Result<usize> {
    // `Mapped` makes the memory coherent, as `Coherent` does, and unlike that flag it means the same to CUDA.
    let flags = hipHostMallocMapped | hipHostMallocPortable;
    context.bind_to_thread()?;
    // SAFETY: this call takes the result's place and integers.
    let pointer = unsafe { get!(|pointer| hip::hipHostMalloc(pointer, bytes, flags)) };
    non_null_address(pointer.inspect_err(|_| forget_last_error())?)
}

impl Heap {
    /// Gets memory from HIP, and gives its address.
    pub(super) fn allocate(self, context: &HipContext, bytes: usize) -> Result<usize> {
        context.bind_to_thread()?;
        let pointer = match self {
            // `get!` checks the status, and returns what the call writes through `pointer`.
            // SAFETY: this call takes the result's place and a size.
            Self::Device => unsafe { get!(|pointer| hip::hipMalloc(pointer, bytes)) },
            // SAFETY: as above.
            Self::Pinned => unsafe { get!(|pointer| hip::hipHostMalloc(pointer, bytes, hipHostMallocPortable)) },
        };
        // The caller deals with a failure, so HIP's last error is cleared. A null pointer counts as out of memory.
        non_null_address(pointer.inspect_err(|_| forget_last_error())?)
    }

    /// Frees an allocation that is no longer anyone's, and whose latest work is on these streams.
    ///
    /// It can fail only once the GPU has faulted, which every other call reports too.
    pub fn free<'a>(self, address: usize, streams: impl IntoIterator<Item = &'a HipStream>) {
        // HIP's free waits too, but only for the GPU that holds the memory, and these streams may be another GPU's.
        for stream in streams {
            let _ = stream.wait_until_idle();
        }
        let pointer: *mut c_void = std::ptr::with_exposed_provenance_mut(address);
        let _ = match self {
            // SAFETY: the allocation came from this heap, and no work on it remains.
            Self::Device => unsafe { call!(hip::hipFree(pointer)) },
            // SAFETY: as above.
            Self::Pinned => unsafe { call!(hip::hipHostFree(pointer)) },
        };
    }

    /// Gives evicted segments back to HIP. This waits for their streams, so no stream or cache may be locked.
    pub(super) fn free_segments(self, segments: Vec<Evicted<HipStream>>) {
        for segment in segments {
            self.free(segment.address, segment.streams.iter().map(AsRef::as_ref));
        }
    }
}
