//! One allocation, and its release once the GPU has finished with it.

use std::any::Any;
use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::HipMemPool;
use super::allocator::{Heap, Loan};
use crate::hip::process::is_forked_child;
use crate::hip::stream::{LastUse, outside_callback};
use crate::hip::{HipContext, HipStream};
use crate::{Error, ErrorKind, Result};

/// Every allocation is aligned to at least this.
pub(super) const ALIGNMENT: usize = 256;

/// Where a block's memory came from, and so where it goes.
pub(super) enum Origin {
    /// It has no bytes of its own.
    Nowhere,
    Allocator(Loan),
    Managed,
    Pool(Arc<HipMemPool>),
    /// It lasts as long as this owner.
    Foreign(Box<dyn Any + Send + Sync>),
}

/// Shared by a buffer and by the graphs that captured it.
pub struct Block {
    pub(in crate::hip) address: usize,
    /// The GPU that holds it; none for memory that the host and all GPUs reach.
    gpu: Option<usize>,
    origin: Origin,
    pub(in crate::hip) last: LastUse,
    /// How many guards give the host access to it.
    pub(super) host_guards: AtomicUsize,
}

/// The size of `len` elements, if memory could hold them.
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

/// Checks what an allocating call gave, since HIP has been known to report success with null.
pub(super) fn allocated(pointer: *mut c_void) -> Result<usize> {
    match pointer.is_null() {
        true => Err(Error::new(ErrorKind::OutOfMemory, "HIP gave a null pointer")),
        false => Ok(pointer.expose_provenance()),
    }
}

impl Block {
    pub(super) fn new(address: usize, gpu: Option<usize>, origin: Origin, last: Arc<HipStream>) -> Arc<Self> {
        Arc::new(Self { address, gpu, origin, last: LastUse::new(last), host_guards: AtomicUsize::new(0) })
    }

    pub(in crate::hip) fn empty(stream: &Arc<HipStream>) -> Arc<Self> {
        Self::new(0, None, Origin::Nowhere, stream.clone())
    }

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
        let stream = self.last.stream();
        match std::mem::replace(&mut self.origin, Origin::Nowhere) {
            Origin::Nowhere => {}
            // Another thread may have held the cache's lock at the fork.
            Origin::Allocator(_) if is_forked_child() => {}
            Origin::Allocator(loan) => loan.give_back(stream),
            Origin::Managed => outside_callback(move || Heap::Device.free(address, [&*stream])),
            Origin::Pool(pool) => outside_callback(move || pool.free(address, &stream)),
            Origin::Foreign(owner) => outside_callback(move || {
                let _ = stream.wait_until_idle();
                drop(owner);
            }),
        }
    }
}
