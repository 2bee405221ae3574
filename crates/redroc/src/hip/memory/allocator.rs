//! Keeps freed blocks for reuse, since HIP takes long to allocate and waits for the GPU to free.
//!
//! A cached block keeps its last stream. Its next owner inherits that, so reuse is ordered like any
//! other use of a buffer, and needs no call into HIP while it stays on one stream.

use std::ffi::c_void;
use std::sync::Arc;

use parking_lot::Mutex;
use redroc_sys::hip::hipHostMallocPortable;

use super::block::{Block, Origin, allocated};
use crate::hip::call::forget_last_error;
use crate::hip::stream::{outside_callback, refuse_in_callback};
use crate::hip::{HipContext, HipStream};
use crate::{Error, ErrorKind, Result};

const SMALLEST: usize = 512;
/// Each doubling of size has 2³ classes, so rounding up wastes at most an eighth.
const CLASS_BITS: u32 = 3;
/// Taking a busy stream's block makes two streams wait on each other, so it is put off until this
/// many blocks of a size are cached.
const PLENTY: usize = 8;

/// What the allocator holds of a GPU's memory, in bytes as HIP was asked for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct AllocatorStats {
    /// In live buffers.
    pub in_use: usize,
    /// The most that was ever in use at once.
    pub peak_in_use: usize,
    /// Kept for reuse.
    pub cached: usize,
    /// How many allocations the cache served.
    pub hits: u64,
    /// How many went to HIP.
    pub misses: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Heap {
    Device,
    Pinned,
}

impl Heap {
    fn allocate(self, context: &HipContext, bytes: usize) -> Result<usize> {
        context.bind_to_thread()?;
        let pointer = match self {
            // SAFETY: this call takes the result's place and a size.
            Self::Device => unsafe { get!(|pointer| hip::hipMalloc(pointer, bytes)) },
            // SAFETY: as above.
            Self::Pinned => unsafe { get!(|pointer| hip::hipHostMalloc(pointer, bytes, hipHostMallocPortable)) },
        };
        allocated(pointer.inspect_err(|_| forget_last_error())?)
    }

    /// Frees a block that is no longer anyone's. It can fail only once the GPU has faulted.
    pub(super) fn free(self, address: usize, last: &HipStream) {
        // HIP waits too, but only for the GPU that holds the memory.
        let _ = last.wait_until_idle();
        let pointer: *mut c_void = std::ptr::with_exposed_provenance_mut(address);
        let _ = match self {
            // SAFETY: the block came from this heap, and no work on it remains.
            Self::Device => unsafe { call!(hip::hipFree(pointer)) },
            // SAFETY: as above.
            Self::Pinned => unsafe { call!(hip::hipHostFree(pointer)) },
        };
    }
}

struct Cached {
    address: usize,
    last: Arc<HipStream>,
}

#[derive(Default)]
struct Cache {
    /// By size class, oldest first.
    classes: Vec<Vec<Cached>>,
    stats: AllocatorStats,
}

impl Cache {
    fn class(&mut self, class: usize) -> &mut Vec<Cached> {
        if self.classes.len() <= class {
            self.classes.resize_with(class + 1, Vec::new);
        }
        &mut self.classes[class]
    }

    /// Takes the newest block of a class that was last used on this stream.
    fn take(&mut self, class: usize, bytes: usize, stream: &Arc<HipStream>) -> Option<Cached> {
        let blocks = self.class(class);
        let block = blocks.remove(blocks.iter().rposition(|block| Arc::ptr_eq(&block.last, stream))?);
        self.stats.cached -= bytes;
        self.stats.hits += 1;
        self.lend(bytes);
        Some(block)
    }

    fn lend(&mut self, bytes: usize) {
        self.stats.in_use += bytes;
        self.stats.peak_in_use = self.stats.peak_in_use.max(self.stats.in_use);
    }
}

/// A size's class, and the size of that class's blocks.
fn class_of(bytes: usize) -> (usize, usize) {
    let last = bytes.max(SMALLEST) - 1;
    let shift = last.ilog2() - CLASS_BITS;
    (((shift as usize) << CLASS_BITS) + (last >> shift), ((last >> shift) + 1) << shift)
}

/// A context's caches, one per heap.
pub(in crate::hip) struct Allocators {
    caching: bool,
    caches: [Mutex<Cache>; 2],
}

/// What a block owes to the allocator.
pub(super) struct Loan {
    context: Arc<HipContext>,
    heap: Heap,
    bytes: usize,
    /// None if it goes straight back to HIP.
    class: Option<usize>,
}

impl Loan {
    pub fn give_back(self, address: usize, last: Arc<HipStream>) {
        let Self { heap, bytes, class, .. } = self;
        let mut cache = self.context.allocators.caches[heap as usize].lock();
        cache.stats.in_use -= bytes;
        if let Some(class) = class {
            cache.stats.cached += bytes;
            cache.class(class).push(Cached { address, last });
        } else {
            drop(cache);
            outside_callback(move || heap.free(address, &last));
        }
    }
}

impl Allocators {
    pub fn from_environment() -> Result<Self> {
        let caching = match std::env::var_os("REDROC_ALLOCATOR")
            .unwrap_or_default()
            .to_string_lossy()
            .trim()
            .to_ascii_lowercase()
            .as_str()
        {
            "" | "caching" => true,
            "direct" => false,
            other => {
                return Err(Error::invalid(format!(
                    "REDROC_ALLOCATOR is `{other}`, but must be `caching` or `direct`"
                )));
            }
        };
        Ok(Self { caching, caches: Default::default() })
    }
}

impl HipStream {
    /// A block of at least `bytes`, which is at most `isize::MAX`, with anything in it.
    pub(super) fn allocate(self: &Arc<Self>, heap: Heap, bytes: usize) -> Result<Arc<Block>> {
        refuse_in_callback()?;
        if bytes == 0 {
            return Ok(Block::empty(self));
        }
        let context = self.context();
        let cache = &context.allocators.caches[heap as usize];
        let block = |address: usize, bytes: usize, class: Option<usize>, last: Arc<Self>| {
            let gpu = matches!(heap, Heap::Device).then(|| context.ordinal());
            Block::new(address, gpu, Origin::Allocator(Loan { context: context.clone(), heap, bytes, class }), last)
        };
        let fresh = |bytes: usize, class: Option<usize>| {
            let address = heap.allocate(context, bytes)?;
            let mut cache = cache.lock();
            cache.stats.misses += 1;
            cache.lend(bytes);
            Ok(block(address, bytes, class, self.clone()))
        };

        if context.allocators.caching {
            let (class, rounded) = class_of(bytes);
            let own = cache.lock().take(class, rounded, self);
            if let Some(Cached { address, last }) = own.or_else(|| self.take_from_others(cache, class, rounded)) {
                return Ok(block(address, rounded, Some(class), last));
            }
            match fresh(rounded, Some(class)) {
                Err::<_, Error>(error) if error.kind() == ErrorKind::OutOfMemory => context.trim()?,
                outcome => return outcome,
            };
            if let Ok(block) = fresh(rounded, Some(class)) {
                return Ok(block);
            }
        }
        fresh(bytes, None).map_err(|error| match (heap, context.memory_info()) {
            (Heap::Device, Ok(memory)) => error.while_(format_args!(
                "cannot allocate {bytes} bytes on GPU {}, which has {} of {} free",
                context.ordinal(),
                memory.free,
                memory.total
            )),
            _ => error.while_(format_args!("cannot allocate {bytes} bytes")),
        })
    }

    /// Takes a block from a stream that is idle, or from a busy one if there are plenty.
    #[cold]
    fn take_from_others(self: &Arc<Self>, cache: &Mutex<Cache>, class: usize, bytes: usize) -> Option<Cached> {
        let owners: Vec<Arc<Self>> =
            cache.lock().class(class).iter().take(PLENTY).map(|block| block.last.clone()).collect();
        // A capturing stream can neither give nor take, and asking it whether it is idle fails.
        self.is_idle().ok()?;
        owners.iter().find_map(|owner| {
            let idle = owner.is_idle().ok()?;
            (idle || owners.len() == PLENTY).then_some(())?;
            let mut block = cache.lock().take(class, bytes, owner)?;
            // Work may have come since the question, so this orders the two streams in any case.
            if owner.record_event().and_then(|event| self.order_after(&event)).is_ok() {
                block.last = self.clone();
            }
            Some(block)
        })
    }
}

impl HipContext {
    /// What the allocator holds of this GPU's memory.
    pub fn allocator_stats(&self) -> AllocatorStats {
        self.allocators.caches[Heap::Device as usize].lock().stats
    }

    /// Gives all cached device and pinned memory back to HIP, waiting for work that still uses it.
    ///
    /// The allocator does this itself before it reports that memory has run out.
    pub fn trim(&self) -> Result<()> {
        refuse_in_callback()?;
        for heap in [Heap::Device, Heap::Pinned] {
            let classes = {
                let mut cache = self.allocators.caches[heap as usize].lock();
                cache.stats.cached = 0;
                std::mem::take(&mut cache.classes)
            };
            classes.into_iter().flatten().for_each(|block| heap.free(block.address, &block.last));
        }
        self.check_for_fault()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_class_has_one_size_which_wastes_at_most_an_eighth() {
        let mut sizes = std::collections::HashMap::new();
        let edges = (9..63).flat_map(|power| {
            (0..8).flat_map(move |step| [0, 1].map(|more| (1usize << power) + (step << (power - 3)) + more))
        });
        for bytes in (1..5000).chain(edges).chain([isize::MAX as usize]) {
            let (class, rounded) = class_of(bytes);
            assert!(rounded >= bytes && rounded - bytes <= SMALLEST.max(bytes / 8), "{bytes} became {rounded}");
            assert_eq!(*sizes.entry(class).or_insert(rounded), rounded);
        }
    }
}
