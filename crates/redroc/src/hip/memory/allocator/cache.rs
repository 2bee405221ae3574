//! The caching allocator's bookkeeping for one heap, of GPU memory or of pinned host memory. It makes no call into HIP:
//! the [parent module](super) allocates and frees the memory that this one decides on.
//!
//! A *segment* is one allocation from HIP, and a *block* is the part of it that one buffer has. A
//! segment is used in one of two ways:
//!
//! ```text
//! whole:  |#################..|    one block, which needs at least 8/9 of the segment
//! split:  |#####|....|###|....|    several blocks, with gaps that join up again as blocks are freed
//! ```
//!
//! Only a segment without blocks can go back to HIP, so one small block could strand a large split
//! segment. The total size of the split segments is therefore limited, which gives a bound that holds
//! for any order of requests. With `peak` as the most bytes that buffers ever needed at once:
//!
//! ```text
//! whole segments in use   ≤  9/8 · peak
//! split segments          ≤  3/8 · peak + SLACK
//! unused segments         are released, oldest first, until the sum is ≤ 3/2 · peak + SLACK
//! ```
//!
//! The 3/2 is the bound that users are promised. The 9/8 lets a block waste an eighth of its size, and the 3/8 is what
//! then remains of the 3/2.
//!
//! Every free range remembers the stream that last used it, since that work may still be running. Only that stream can
//! reuse the range without waiting, and only ranges of one stream are joined.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::AllocatorStats;
use super::free_list::{FreeList, FreeRange, RangeKind};

/// The allocator rounds each request up to a multiple of this before it asks the cache, which keeps the blocks of a
/// split segment aligned. It must be a multiple of the 256 bytes to which every buffer is aligned.
pub(super) const GRANULE: usize = 512;
/// What may be cached however little is in use. `allocator_stats` promises 64 MiB, and the other 16 MiB are a margin
/// for rounding.
pub(super) const SLACK: usize = 48 << 20;
/// A smaller request always gets a segment to itself. HIP packs small allocations already, and a kernel that overruns
/// such a buffer then runs out of its allocation, which the emulator detects, and not into a neighbouring block. The
/// exact threshold, 1 MiB, is a tuning choice.
const SMALLEST_SPLIT: usize = 1 << 20;
/// A request does not split a segment that is more than this many times the request's size. The value is a tuning
/// choice, on which the module's bound does not depend.
const LARGEST_SPLIT_RATIO: usize = 16;
/// Split segments take at most this fraction of the capacity, since their gaps may be of no use to a large request when
/// memory is short. The 1/16 is a tuning choice, on which the module's bound does not depend.
const SPLIT_FRACTION_OF_CAPACITY: usize = 16;

/// The largest segment that a request may have whole: 9/8 of its size, rounded down to a granule.
fn largest_whole_fit(bytes: usize) -> usize {
    bytes + bytes / 8 / GRANULE * GRANULE
}

/// The memory that one buffer has.
#[derive(Clone, Copy, Debug)]
pub(super) struct Placement {
    /// The address of its segment.
    segment: usize,
    pub address: usize,
    /// The size of the block, which is at least `requested`.
    bytes: usize,
    /// The buffer's size, rounded up to a multiple of [`GRANULE`].
    requested: usize,
}

/// A segment's address with its bits inverted. A leak checker takes any address that a static leads to as
/// still in use, so a table of plain addresses would hide every lost buffer.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SegmentKey(usize);

impl SegmentKey {
    fn of(address: usize) -> Self {
        Self(!address)
    }
}

/// One allocation from HIP.
struct Segment {
    bytes: usize,
    /// How many live blocks it has.
    blocks: usize,
    /// Whether it counts towards [`Cache::split_bytes`]. That lasts until it is a single free range again.
    is_split: bool,
    /// Its key in [`Cache::unused`], while it has no blocks.
    unused_since: u64,
}

/// A segment that has left the cache. HIP may have it back once these streams have done their work.
pub(super) struct Evicted<S> {
    pub address: usize,
    pub streams: Vec<Arc<S>>,
}

/// The segments of one heap. `S` is the type of a stream, of which only the identity matters here.
pub(super) struct Cache<S> {
    segments: BTreeMap<SegmentKey, Segment>,
    free: FreeList<S>,
    /// The addresses of the segments without blocks, by the `clock` at which each lost its last block.
    unused: BTreeMap<u64, usize>,
    /// Counts the blocks that have been freed, and so orders them in time.
    clock: u64,
    /// The bytes of all segments, with those that are reserved and not yet allocated.
    held_bytes: usize,
    /// The bytes of the segments in `unused`.
    unused_bytes: usize,
    /// The bytes of the split segments.
    split_bytes: usize,
    /// What the live buffers asked for, without the waste of their blocks.
    requested_bytes: usize,
    /// The `peak` of the module's bound.
    peak_requested_bytes: usize,
    /// The size of the memory itself. Nothing is cached beyond it, even where HIP would spill elsewhere.
    physical_bytes: usize,
    /// The user's limit on `held_bytes`.
    pub limit: usize,
    stats: AllocatorStats,
}

impl<S> Cache<S> {
    pub fn new(physical_bytes: usize, limit: usize) -> Self {
        Self {
            segments: BTreeMap::new(),
            free: FreeList::default(),
            unused: BTreeMap::new(),
            clock: 0,
            held_bytes: 0,
            unused_bytes: 0,
            split_bytes: 0,
            requested_bytes: 0,
            peak_requested_bytes: 0,
            physical_bytes,
            limit,
            stats: AllocatorStats::default(),
        }
    }

    pub fn stats(&self) -> AllocatorStats {
        self.stats
    }

    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// The bytes that eviction could give back.
    pub fn unused_bytes(&self) -> usize {
        self.unused_bytes
    }

    /// The present time, for a later [`hand_over`](Self::hand_over). No range that is free now was freed after it.
    pub fn clock(&self) -> u64 {
        self.clock
    }

    /// The streams that free ranges remember.
    pub fn streams(&self) -> Vec<Arc<S>> {
        self.free.streams()
    }

    /// How many free ranges remember a stream.
    pub fn range_count(&self, stream: &Arc<S>) -> usize {
        [RangeKind::Segment, RangeKind::Gap].into_iter().flat_map(|kind| self.free.at_least(stream, kind, 0)).count()
    }

    /// Whether a stream has at least `count` unused segments that a request could have whole. `count` is not zero.
    pub fn has_whole_fits(&self, stream: &Arc<S>, requested: usize, count: usize) -> bool {
        // The segments come smallest first, so if this one is small enough, all before it are.
        let last = self.free.at_least(stream, RangeKind::Segment, requested).nth(count - 1);
        last.is_some_and(|range| range.bytes <= largest_whole_fit(requested))
    }

    /// The most that the cache may hold, whatever the peak.
    fn capacity(&self) -> usize {
        self.physical_bytes.min(self.limit)
    }

    /// What the peak of the requested bytes will be once this request has been served.
    fn peak_with(&self, requested: usize) -> usize {
        self.peak_requested_bytes.max(self.requested_bytes.saturating_add(requested))
    }

    /// Whether a request may take a part of an unused segment.
    fn may_split(&self, segment_bytes: usize, requested: usize) -> bool {
        // The module's bound on split segments: 3/8 · peak + SLACK.
        let limit_by_peak = self.peak_with(requested) / 8 * 3 + SLACK;
        let limit_by_capacity = self.capacity() / SPLIT_FRACTION_OF_CAPACITY;
        let is_large_enough = requested >= segment_bytes / LARGEST_SPLIT_RATIO;
        is_large_enough && self.split_bytes + segment_bytes <= limit_by_peak.min(limit_by_capacity)
    }

    /// The free range of a stream that should serve a request: a segment to have whole, or else the smallest gap, or
    /// else a segment to split.
    pub fn best_fit(&self, stream: &Arc<S>, requested: usize) -> Option<FreeRange> {
        let segment = self.free.at_least(stream, RangeKind::Segment, requested).next();
        if segment.is_some_and(|range| range.bytes <= largest_whole_fit(requested)) {
            return segment;
        }
        if requested < SMALLEST_SPLIT {
            return None;
        }
        let gap = self.free.at_least(stream, RangeKind::Gap, requested).next();
        gap.or(segment.filter(|range| self.may_split(range.bytes, requested)))
    }

    /// Serves a request from the memory that was last used on a stream.
    pub fn take(&mut self, stream: &Arc<S>, requested: usize) -> Option<Placement> {
        let range = self.best_fit(stream, requested)?;
        let is_whole = range.kind == RangeKind::Segment && range.bytes <= largest_whole_fit(requested);
        // A whole fit takes the segment's spare bytes too. Otherwise the rest of the range stays free, as a gap.
        let bytes = if is_whole { range.bytes } else { requested };
        self.free.take_front(range, bytes);

        let segment = self.segments.get_mut(&SegmentKey::of(range.segment)).expect("a free range lies in a segment");
        if segment.blocks == 0 {
            self.unused.remove(&segment.unused_since);
            self.unused_bytes -= segment.bytes;
        }
        segment.blocks += 1;
        if !is_whole && !segment.is_split {
            segment.is_split = true;
            self.split_bytes += segment.bytes;
        }
        self.stats.cached -= bytes;
        self.stats.hits += 1;
        Some(self.count_in_use(Placement { segment: range.segment, address: range.address, bytes, requested }))
    }

    /// Adds a block that is being given out to the statistics and the peak.
    fn count_in_use(&mut self, placement: Placement) -> Placement {
        self.peak_requested_bytes = self.peak_with(placement.requested);
        self.requested_bytes += placement.requested;
        self.stats.in_use += placement.bytes;
        self.stats.peak_in_use = self.stats.peak_in_use.max(self.stats.in_use);
        placement
    }

    /// Takes back a block whose latest work is on `stream`.
    pub fn give_back(&mut self, placement: Placement, stream: Arc<S>) {
        self.clock += 1;
        self.requested_bytes -= placement.requested;
        self.stats.in_use -= placement.bytes;
        self.stats.cached += placement.bytes;

        let segment = self.segments.get_mut(&SegmentKey::of(placement.segment)).expect("a block keeps its segment");
        segment.blocks -= 1;
        if segment.blocks == 0 {
            segment.unused_since = self.clock;
            self.unused.insert(self.clock, placement.segment);
            self.unused_bytes += segment.bytes;
        }
        self.add_free_range(placement.segment, placement.address, placement.bytes, stream, self.clock);
    }

    /// Lists a range as free. If that joins its segment into one range again, the segment stops counting as split.
    fn add_free_range(&mut self, segment_address: usize, address: usize, bytes: usize, stream: Arc<S>, freed_at: u64) {
        let segment = self.segments.get_mut(&SegmentKey::of(segment_address)).expect("a free range lies in a segment");
        let bounds = segment_address..segment_address + segment.bytes;
        let kind = self.free.insert(bounds, address..address + bytes, stream, freed_at);
        if kind == RangeKind::Segment && segment.is_split {
            segment.is_split = false;
            self.split_bytes -= segment.bytes;
        }
    }

    /// Moves the ranges that `from` had freed by the time `clock` to another stream. Their work must be done.
    pub fn hand_over(&mut self, from: &Arc<S>, to: &Arc<S>, clock: u64) {
        for range in self.free.remove_freed_by(from, clock) {
            self.add_free_range(range.segment, range.address, range.bytes, to.clone(), clock);
        }
    }

    /// The size of segment to allocate for a request that the cache cannot serve.
    ///
    /// A cached segment that is only just too small suggests a buffer that grows, as a key-value cache does,
    /// so the new one gets room to grow. Any other request, such as a model's weights, wastes nothing.
    pub fn segment_size_for(&self, stream: &Arc<S>, requested: usize) -> usize {
        // At most an eighth and one granule smaller than the request.
        let just_too_small = (requested - requested / 8).saturating_sub(GRANULE);
        let nearest = self.free.at_least(stream, RangeKind::Segment, just_too_small).next();
        let is_growing = nearest.is_some_and(|range| range.bytes < requested);
        if is_growing { largest_whole_fit(requested) } else { requested }
    }

    /// By how many bytes a new segment for a request would take the cache over its bound.
    pub fn excess_with(&self, segment_bytes: usize, requested: usize) -> usize {
        let peak = self.peak_with(requested);
        // The module's bound on all segments: 3/2 · peak + SLACK.
        let bound = peak.saturating_add(peak / 2).saturating_add(SLACK).min(self.capacity());
        self.held_bytes.saturating_add(segment_bytes).saturating_sub(bound)
    }

    /// Counts a segment that is about to be allocated, unless that would break the user's limit.
    /// [`add_segment`](Self::add_segment) or [`cancel_reservation`](Self::cancel_reservation) must follow.
    pub fn reserve(&mut self, segment_bytes: usize) -> bool {
        match self.held_bytes.checked_add(segment_bytes) {
            Some(held_bytes) if held_bytes <= self.limit => {
                self.held_bytes = held_bytes;
                true
            }
            _ => false,
        }
    }

    /// Undoes [`reserve`](Self::reserve), for a segment that HIP could not allocate.
    pub fn cancel_reservation(&mut self, segment_bytes: usize) {
        self.held_bytes -= segment_bytes;
    }

    /// Adds a new segment, and gives it whole to the request that it was reserved for.
    pub fn add_segment(&mut self, address: usize, bytes: usize, requested: usize) -> Placement {
        self.segments.insert(SegmentKey::of(address), Segment { bytes, blocks: 1, is_split: false, unused_since: 0 });
        self.stats.misses += 1;
        self.count_in_use(Placement { segment: address, address, bytes, requested })
    }

    /// Removes at least `bytes` of unused segments if there are that many, the longest unused first.
    #[must_use]
    pub fn evict(&mut self, bytes: usize) -> Vec<Evicted<S>> {
        let goal = self.held_bytes.saturating_sub(bytes);
        let mut evicted = Vec::new();
        while self.held_bytes > goal
            && let Some((_, &address)) = self.unused.first_key_value()
        {
            evicted.push(self.remove_segment(address));
        }
        evicted
    }

    /// Removes every unused segment whose streams all meet a condition.
    #[must_use]
    pub fn evict_where(&mut self, condition: impl Fn(&S) -> bool) -> Vec<Evicted<S>> {
        let qualifies = |&address: &usize| {
            let bounds = address..address + self.segments[&SegmentKey::of(address)].bytes;
            self.free.streams_within(bounds).all(|stream| condition(stream))
        };
        let addresses: Vec<usize> = self.unused.values().copied().filter(qualifies).collect();
        addresses.into_iter().map(|address| self.remove_segment(address)).collect()
    }

    /// Takes an unused segment out of the cache.
    fn remove_segment(&mut self, address: usize) -> Evicted<S> {
        let segment = self.segments.remove(&SegmentKey::of(address)).expect("an unused segment is listed");
        self.unused.remove(&segment.unused_since);
        self.unused_bytes -= segment.bytes;
        self.held_bytes -= segment.bytes;
        self.stats.cached -= segment.bytes;
        if segment.is_split {
            self.split_bytes -= segment.bytes;
        }
        Evicted { address, streams: self.free.remove_within(address..address + segment.bytes) }
    }
}
