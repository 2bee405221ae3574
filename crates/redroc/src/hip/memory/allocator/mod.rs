//! Keeps freed memory for reuse, since HIP takes long to allocate and waits for the GPU to free.
//!
//! Each context has a cache for its device memory and one for pinned memory. `cache` decides what goes
//! where and how much may be kept, and this file makes the calls into HIP that follow from that.
//! `other_streams` moves memory between streams, and `pressure` gives it back when the GPU runs short.
//!
//! Cached memory keeps its last stream. Its next owner inherits that, so reuse is ordered like any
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
use parking_lot::{Mutex, MutexGuard};
pub(crate) use pressure::prepare_library_retry;
use settings::Settings;

use super::block::{Block, Origin};
use crate::hip::stream::{outside_callback, refuse_in_callback};
use crate::hip::{HipContext, HipStream};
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

/// A context's caches, one per heap.
pub(in crate::hip) struct Allocators {
    /// If not, a segment goes back to HIP as soon as its buffer is dropped.
    caching: bool,
    caches: [Mutex<Cache<HipStream>>; 2],
    /// When a library call is next to look at the GPU's free memory.
    next_pressure_check: Mutex<Instant>,
}

impl Allocators {
    /// For a GPU with this much memory.
    pub fn from_environment(device_bytes: usize) -> Result<Self> {
        let settings = Settings::from_environment()?;
        let device = Cache::new(device_bytes, settings.device_limit);
        let pinned = Cache::new(usize::MAX, settings.pinned_limit);
        Ok(Self {
            caching: settings.caching,
            caches: [device, pinned].map(Mutex::new),
            next_pressure_check: Mutex::new(Instant::now()),
        })
    }

    /// No other lock is taken, and no call into HIP is made, while this one is held.
    fn cache(&self, heap: Heap) -> MutexGuard<'_, Cache<HipStream>> {
        self.caches[heap as usize].lock()
    }
}

/// What a block owes to the allocator.
pub(super) struct Loan {
    context: Arc<HipContext>,
    heap: Heap,
    placement: Placement,
}

impl Loan {
    /// Returns the memory, whose latest work is on `last`.
    pub fn give_back(self, last: Arc<HipStream>) {
        let Self { context, heap, placement } = self;
        let mut cache = context.allocators.cache(heap);
        cache.give_back(placement, last);
        // Buffers can exceed a limit that was lowered under them.
        let unwanted =
            if context.allocators.caching { cache.held_bytes().saturating_sub(cache.limit) } else { usize::MAX };
        if unwanted > 0 {
            let evicted = cache.evict(unwanted);
            drop(cache);
            outside_callback(move || heap.free_segments(evicted));
        }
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
        let block = |placement: Placement, last: Arc<Self>| {
            let gpu = matches!(heap, Heap::Device).then(|| context.ordinal());
            let loan = Loan { context: context.clone(), heap, placement };
            Block::new(placement.address, gpu, Origin::Allocator(loan), last)
        };

        let requested = if context.allocators.caching { bytes.next_multiple_of(GRANULE) } else { bytes };
        let own = context.allocators.cache(heap).take(self, requested);
        if let Some(placement) = own {
            return Ok(block(placement, self.clone()));
        }
        if let Some((placement, last)) = self.take_from_other_stream(heap, requested) {
            return Ok(block(placement, last));
        }
        match self.take_from_hip(heap, requested) {
            Ok(placement) => Ok(block(placement, self.clone())),
            Err(error) => Err(error.while_(context.describe_failed_request(heap, bytes))),
        }
    }

    /// Serves a request from a new segment. If there is no room for one, the cache is emptied first.
    #[cold]
    fn take_from_hip(self: &Arc<Self>, heap: Heap, requested: usize) -> Result<Placement> {
        let context = self.context();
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
    /// Allocates a segment, after evicting whatever it would put over the bound.
    fn new_segment(&self, heap: Heap, segment_bytes: usize, requested: usize) -> Result<Placement> {
        // Evicting and reserving under one lock keeps two threads from counting on the same room.
        let mut cache = self.allocators.cache(heap);
        let excess = cache.excess_with(segment_bytes, requested);
        let evicted = cache.evict(excess);
        let refusal = (!cache.reserve(segment_bytes))
            .then(|| format!("the allocator holds {} bytes, and its limit is {}", cache.held_bytes(), cache.limit));
        drop(cache);
        heap.free_segments(evicted);
        if let Some(message) = refusal {
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        if let Heap::Device = heap {
            self.leave_room_for(segment_bytes);
        }

        let address = heap.allocate(self, segment_bytes);
        let mut cache = self.allocators.cache(heap);
        if address.is_err() {
            cache.cancel_reservation(segment_bytes);
        }
        Ok(cache.add_segment(address?, segment_bytes, requested))
    }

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
        refuse_in_callback()?;
        let mut cache = self.allocators.cache(heap);
        cache.limit = bytes.unwrap_or(usize::MAX);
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
        refuse_in_callback()?;
        for heap in [Heap::Device, Heap::Pinned] {
            let mut cache = self.allocators.cache(heap);
            let evicted = cache.evict(usize::MAX);
            let gap_streams: Vec<Arc<HipStream>> = cache.streams();
            let clock = cache.clock();
            drop(cache);
            heap.free_segments(evicted);
            // The gaps that remain must not keep a stream alive, since its owner may be about to destroy it.
            for stream in &gap_streams {
                stream.wait_until_idle()?;
                let default_stream = self.default_stream();
                self.allocators.cache(heap).hand_over(stream, &default_stream, clock);
            }
        }
        self.check_for_fault()
    }
}
