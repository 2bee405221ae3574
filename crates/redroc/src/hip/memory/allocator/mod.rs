//! Keeps freed memory for reuse, since HIP takes long to allocate and waits for the GPU to free.
//!
//! Each context has a cache for its device memory and one for pinned memory. [`cache`] decides what goes
//! where and how much may be kept, and this file makes the calls into HIP that follow from that. A request is served
//! from the first of these that can:
//!
//! 1. cached memory that the same stream last used,
//! 2. cached memory of [another stream](other_streams),
//! 3. a new *segment*, which is one allocation from HIP.
//!
//! [`pressure`] gives cached memory back when the GPU runs short.
//!
//! Cached memory keeps its last stream. The memory's next owner inherits that stream, so reuse is ordered like any
//! other use of a buffer, and needs no call into HIP while it stays on one stream.

mod cache;
#[cfg(test)]
mod cache_tests;
mod free_list;
mod heap;
mod other_streams;
mod pressure;
mod settings;

use std::sync::Arc;
use std::time::Instant;

use cache::{Cache, GRANULE, Placement};
pub(super) use heap::Heap;
pub(in crate::hip) use heap::allocate_coherent;
pub(crate) use pressure::prepare_library_retry;
use settings::Settings;

use super::block::{Block, Origin};
use crate::hip::call::check_may_use_gpu;
use crate::hip::lock::{Mutex, MutexGuard, Rank};
use crate::hip::{HipContext, HipStream, release};
use crate::{Error, ErrorKind, Result};

/// What the allocator holds of one kind of memory, in bytes as HIP was asked for them.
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

/// A context's caches, one for each *heap*: device memory and pinned memory.
pub(in crate::hip) struct Allocators {
    /// Whether freed memory is kept. If not, a segment goes back to HIP as soon as its buffer is dropped.
    caching: bool,
    /// Indexed by [`Heap`].
    caches: [Mutex<Cache<HipStream>>; 2],
    /// When a library call is next to look at the GPU's free memory.
    next_pressure_check: Mutex<Instant>,
}

impl Allocators {
    /// Empty caches for a GPU with this much memory, under the limits that the environment sets.
    pub fn from_environment(device_bytes: usize) -> Result<Self> {
        let settings = Settings::from_environment()?;
        let device = Cache::new(device_bytes, settings.device_limit);
        // The size of the host's memory is not known here, so only the user's limit applies.
        let pinned = Cache::new(usize::MAX, settings.pinned_limit);
        Ok(Self {
            caching: settings.caching,
            caches: [device, pinned].map(|cache| Mutex::new(Rank::AllocatorCache, cache)),
            next_pressure_check: Mutex::new(Rank::PressureCheck, Instant::now()),
        })
    }

    /// Locks a heap's cache. No call into HIP may be made under this lock, since every allocation and drop needs it.
    fn cache(&self, heap: Heap) -> MutexGuard<'_, Cache<HipStream>> {
        self.caches[heap as usize].lock()
    }
}

/// The memory that the allocator gave to one buffer's *block*, which is a whole segment or a piece of one, and where to
/// return it.
pub(super) struct Allocation {
    context: Arc<HipContext>,
    heap: Heap,
    placement: Placement,
}

impl Allocation {
    /// Returns the memory to its cache. The latest work on it is on `last_stream`.
    pub fn give_back(self, last_stream: Arc<HipStream>) {
        let Self { context, heap, placement } = self;
        let mut cache = context.allocators.cache(heap);
        cache.give_back(placement, last_stream);

        let bytes_to_evict = if context.allocators.caching {
            // Live buffers can exceed a limit that was lowered after they were allocated.
            cache.held_bytes().saturating_sub(cache.limit)
        } else {
            usize::MAX
        };
        if bytes_to_evict > 0 {
            // Evicting takes segments without blocks out of the cache, for HIP to free.
            let evicted = cache.evict(bytes_to_evict);
            drop(cache);
            // HIP cannot be called inside a stream callback, so in a callback the freeing moves to another thread.
            release::now_or_later(move || heap.free_segments(evicted));
        }
    }
}

impl HipStream {
    /// Allocates a block of at least `bytes`, which must be at most `isize::MAX`. Its contents are unspecified.
    pub(super) fn allocate(self: &Arc<Self>, heap: Heap, bytes: usize) -> Result<Arc<Block>> {
        check_may_use_gpu()?;
        if bytes == 0 {
            return Ok(Block::empty(self));
        }
        let context = self.context();
        let new_block = |placement: Placement, last_stream: Arc<Self>| {
            let gpu = match heap {
                Heap::Device => Some(context.ordinal()),
                Heap::Pinned => None,
            };
            let allocation = Allocation { context: context.clone(), heap, placement };
            Block::new(placement.address, gpu, Origin::Allocator(allocation), last_stream)
        };

        // With `REDROC_ALLOCATOR=direct`, nothing is cached, and HIP is asked for the exact size.
        let requested = if context.allocators.caching { bytes.next_multiple_of(GRANULE) } else { bytes };
        let from_this_stream = context.allocators.cache(heap).take(self, requested);
        if let Some(placement) = from_this_stream {
            return Ok(new_block(placement, self.clone()));
        }
        if let Some((placement, last_stream)) = self.take_from_other_stream(heap, requested) {
            return Ok(new_block(placement, last_stream));
        }
        match self.take_from_hip(heap, requested) {
            Ok(placement) => Ok(new_block(placement, self.clone())),
            Err(error) => Err(error.prefixed(context.describe_failed_request(heap, bytes))),
        }
    }

    /// Serves a request from a new segment. If there is no room, this empties the cache and tries once more.
    #[cold]
    fn take_from_hip(self: &Arc<Self>, heap: Heap, requested: usize) -> Result<Placement> {
        let context = self.context();
        // This may be an eighth more than the request, for a buffer that seems to be growing. The second try below
        // leaves that room out.
        let segment_bytes = context.allocators.cache(heap).segment_size_for(self, requested);
        match context.new_segment(heap, segment_bytes, requested) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory && context.allocators.caching => {
                context.trim()?;
                context.new_segment(heap, requested, requested)
            }
            outcome => outcome,
        }
    }
}

impl HipContext {
    /// Allocates a segment for a request of `requested` bytes. It first evicts enough for the cache to stay within its
    /// bound.
    fn new_segment(&self, heap: Heap, segment_bytes: usize, requested: usize) -> Result<Placement> {
        // Evicting and reserving under one lock keeps two threads from counting on the same room.
        let mut cache = self.allocators.cache(heap);
        let excess = cache.excess_with(segment_bytes, requested);
        let evicted = cache.evict(excess);
        let reserved = if cache.reserve(segment_bytes) {
            Ok(())
        } else {
            let message = format!("the allocator holds {} bytes, and its limit is {}", cache.held_bytes(), cache.limit);
            Err(Error::new(ErrorKind::OutOfMemory, message))
        };
        drop(cache);

        heap.free_segments(evicted);
        reserved?;
        if let Heap::Device = heap {
            // Evicts more if the GPU is nearly full, since HIP and the maths libraries also allocate for themselves.
            self.leave_room_for(segment_bytes);
        }

        match heap.allocate(self, segment_bytes) {
            Ok(address) => Ok(self.allocators.cache(heap).add_segment(address, segment_bytes, requested)),
            Err(error) => {
                self.allocators.cache(heap).cancel_reservation(segment_bytes);
                Err(error)
            }
        }
    }

    /// The start of the error for an allocation that failed.
    fn describe_failed_request(&self, heap: Heap, bytes: usize) -> String {
        match (heap, self.memory_info()) {
            (Heap::Device, Ok(memory)) => format!(
                "cannot allocate {bytes} bytes on GPU {}, which has {} of {} free",
                self.ordinal(),
                memory.free,
                memory.total
            ),
            _ => format!("cannot allocate {bytes} bytes"),
        }
    }

    /// What the allocator holds of this GPU's memory.
    ///
    /// `in_use + cached` stays within 1.5 times the most bytes that buffers ever needed at once, plus 64 MiB.
    /// Buffers count in multiples of 512 bytes. An allocation that would pass that bound first frees
    /// cached memory, which waits for the GPU.
    pub fn allocator_stats(&self) -> AllocatorStats {
        self.allocators.cache(Heap::Device).stats()
    }

    /// What the allocator holds of pinned host memory for this GPU's streams, under the same bound.
    pub fn pinned_allocator_stats(&self) -> AllocatorStats {
        self.allocators.cache(Heap::Pinned).stats()
    }

    /// Limits the device memory that the allocator holds, in buffers and in its cache together.
    ///
    /// An allocation that does not fit under the limit fails with [`ErrorKind::OutOfMemory`]. Live buffers
    /// stay, even if they exceed it. What the maths libraries allocate for themselves does not count.
    /// `None` lifts the limit, which starts as that in `REDROC_MEMORY_LIMIT`.
    ///
    /// # Errors
    ///
    /// Fails inside a stream's callback, since it may have to free memory.
    pub fn set_memory_limit(&self, bytes: Option<usize>) -> Result<()> {
        self.set_limit(Heap::Device, bytes)
    }

    /// Like [`set_memory_limit`](Self::set_memory_limit), for pinned host memory. The limit starts as that in
    /// `REDROC_PINNED_MEMORY_LIMIT`.
    ///
    /// # Errors
    ///
    /// Fails inside a stream's callback, since it may have to free memory.
    pub fn set_pinned_memory_limit(&self, bytes: Option<usize>) -> Result<()> {
        self.set_limit(Heap::Pinned, bytes)
    }

    fn set_limit(&self, heap: Heap, bytes: Option<usize>) -> Result<()> {
        check_may_use_gpu()?;
        let mut cache = self.allocators.cache(heap);
        cache.limit = bytes.unwrap_or(usize::MAX);
        // With no new segment and no request, this is by how much the cache is over its bound now.
        let excess = cache.excess_with(0, 0);
        let evicted = cache.evict(excess);
        drop(cache);
        heap.free_segments(evicted);
        Ok(())
    }

    /// Gives cached device and pinned memory back to HIP, waiting for work that still uses it.
    ///
    /// Only memory that shares one of HIP's allocations with a live buffer stays cached. The allocator
    /// trims by itself before it reports that memory has run out.
    ///
    /// # Errors
    ///
    /// Fails inside a stream's callback, and after a kernel has faulted.
    pub fn trim(&self) -> Result<()> {
        check_may_use_gpu()?;
        for heap in [Heap::Device, Heap::Pinned] {
            let mut cache = self.allocators.cache(heap);
            let evicted = cache.evict(usize::MAX);
            let gap_streams: Vec<Arc<HipStream>> = cache.streams();
            // The cache's clock counts frees. Memory that is freed after this reading may have newer work than the
            // waits below cover, so `hand_over` leaves it with its stream.
            let clock = cache.clock();
            drop(cache);
            heap.free_segments(evicted);

            // Gaps between live blocks remain. They must not keep their streams alive, since an owner may be about to
            // destroy one, so they move to the default stream.
            for stream in &gap_streams {
                stream.wait_until_idle()?;
                let default_stream = self.default_stream();
                self.allocators.cache(heap).hand_over(stream, &default_stream, clock);
            }
        }
        self.check_for_fault()
    }
}
