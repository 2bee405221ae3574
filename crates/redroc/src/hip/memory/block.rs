//! The memory behind one buffer, and its release once the GPU has finished with it.
//!
//! A [`Block`] is the unit of ordering: it remembers the stream that last had work on any part of it, and before a
//! stream enqueues more, it *claims* the block: it orders itself after that last stream. When the last owner drops the
//! block, its [`Origin`] says where the memory goes. That last stream's work may still be running, so the release
//! either waits for it, or leaves the memory's next user to be ordered after it.

use std::any::Any;
use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::HipMemPool;
use super::allocator::{Allocation, Heap};
use crate::hip::process::is_forked_child;
use crate::hip::stream::LastStream;
use crate::hip::{HipContext, HipStream, release};
use crate::{Error, ErrorKind, Result};

/// Every allocation is aligned to at least this many bytes. The allocator relies on HIP's allocations for that, and
/// cuts them only at multiples of it.
pub(super) const ALIGNMENT: usize = 256;

/// Where a block's memory came from, and so where it goes.
pub(super) enum Origin {
    /// There is nothing to free: the block is empty, or only borrows its memory.
    Unowned,
    /// This crate's caching allocator.
    Allocator(Allocation),
    /// `hipMallocManaged`.
    Managed,
    /// Coherent pinned memory, straight from HIP.
    Coherent,
    Pool(Arc<HipMemPool>),
    /// Other code's memory, which lasts as long as this owner.
    Foreign(Box<dyn Any + Send + Sync>),
}

/// The memory of one buffer. It is shared by that buffer and by the graphs that captured it.
pub struct Block {
    pub(in crate::hip) address: usize,
    /// The GPU that holds it; none for memory that the host and all GPUs reach.
    gpu: Option<usize>,
    origin: Origin,
    pub(in crate::hip) last_stream: LastStream,
    /// How many guards give the host access to it.
    pub(super) host_guards: AtomicUsize,
}

/// The bytes that `len` elements take. It fails if `T` needs more than [`ALIGNMENT`], or the size exceeds `isize::MAX`.
pub(super) fn bytes_of<T>(len: usize) -> Result<usize> {
    if align_of::<T>() > ALIGNMENT {
        return Err(Error::invalid(format!(
            "`{}` needs more alignment than the {ALIGNMENT} bytes that GPU memory has",
            std::any::type_name::<T>()
        )));
    }
    len.checked_mul(size_of::<T>()).filter(|&bytes| bytes <= isize::MAX as usize).ok_or_else(|| {
        Error::new(
            ErrorKind::OutOfMemory,
            format!("cannot allocate {len} elements of {} bytes: the size overflows", size_of::<T>()),
        )
    })
}

/// The address that an allocating call gave. It is checked, since HIP has been known to report success with null.
pub(super) fn non_null_address(pointer: *mut c_void) -> Result<usize> {
    if pointer.is_null() {
        return Err(Error::new(ErrorKind::OutOfMemory, "HIP gave a null pointer"));
    }
    Ok(pointer.expose_provenance())
}

impl Block {
    pub(super) fn new(address: usize, gpu: Option<usize>, origin: Origin, last_stream: Arc<HipStream>) -> Arc<Self> {
        let last_stream = LastStream::new(last_stream);
        Arc::new(Self { address, gpu, origin, last_stream, host_guards: AtomicUsize::new(0) })
    }

    /// A block without memory.
    pub(in crate::hip) fn empty(stream: &Arc<HipStream>) -> Arc<Self> {
        Self::new(0, None, Origin::Unowned, stream.clone())
    }

    /// Whether the host is reading or writing the block through a guard.
    pub(in crate::hip) fn is_lent_to_host(&self) -> bool {
        self.host_guards.load(SeqCst) > 0
    }

    /// Checks that a GPU's kernels can reach this block.
    #[inline]
    pub(in crate::hip) fn check_reachable(&self, context: &HipContext) -> Result<()> {
        match self.gpu {
            Some(gpu) if gpu != context.ordinal() && matches!(self.origin, Origin::Pool(_)) => {
                Err(Error::invalid(format!(
                    "the buffer is in a pool of GPU {gpu}, which GPU {} cannot reach even with peer access; copy it",
                    context.ordinal()
                )))
            }
            Some(gpu) if !context.reaches(gpu) => Err(Error::invalid(format!(
                "the buffer is on GPU {gpu}, but the stream on GPU {}; copy it, or call `enable_peer_access`",
                context.ordinal()
            ))),
            _ => Ok(()),
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let address = self.address;
        let stream = self.last_stream.get();
        // `now_or_later` runs its closure at once, or on another thread if this one is inside a stream callback, where
        // HIP cannot be called.
        match std::mem::replace(&mut self.origin, Origin::Unowned) {
            Origin::Unowned => {}
            // Another thread may have held the cache's lock at the fork, and would never release it here. The block is
            // leaked.
            Origin::Allocator(_) if is_forked_child() => {}
            // This need not wait: the cache remembers the stream, and orders the memory's next user after it.
            Origin::Allocator(allocation) => allocation.give_back(stream),
            // `free` waits for the listed stream, and then calls `hipFree`.
            Origin::Managed => release::now_or_later(move || Heap::Device.free(address, [&*stream])),
            Origin::Coherent => release::now_or_later(move || Heap::Pinned.free(address, [&*stream])),
            Origin::Pool(pool) => release::now_or_later(move || pool.free(address, &stream)),
            Origin::Foreign(owner) => release::now_or_later(move || {
                let _ = stream.wait_until_idle();
                drop(owner);
            }),
        }
    }
}
