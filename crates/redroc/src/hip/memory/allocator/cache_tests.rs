//! Tests the caching allocator's bookkeeping, `Cache`, with made-up addresses and streams. That needs no GPU, and so
//! affords far more steps. The counts of steps are arbitrary.
//!
//! The cache holds *segments*, each one allocation from HIP, and gives each buffer a *block* of one. Its *bound* is to
//! hold at most 3/2 of the peak of the live bytes, plus `SLACK`. It keeps freed memory for the stream that freed it,
//! and gives a segment whole to a request of at least 8/9 of its size. Smaller requests may split a segment, whose
//! freed gaps join up again.
//!
//! A request may split a segment only if all of these hold:
//!
//! - It asks for at least 1 MiB, and for at least 1/16 of the segment.
//! - All split segments together stay within *the limit on split bytes*. That limit is 3/8 of the peak plus `SLACK`,
//!   or 1/16 of the heap's capacity if that is less.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::cache::{Cache, GRANULE, Placement, SLACK};

const MIB: usize = 1 << 20;

/// Drives a cache as the allocator does, and checks the bound and the blocks at each step.
struct Model {
    cache: Cache<u8>,
    streams: [Arc<u8>; 3],
    next_address: usize,
    /// The size of each segment that has not been evicted, by address.
    segments: BTreeMap<usize, usize>,
    /// The sum of `segments`.
    held: usize,
    /// The requested size of each live block, by address.
    blocks: BTreeMap<usize, usize>,
    /// The sum of `blocks`.
    live: usize,
    /// The most that `live` has been.
    peak: usize,
}

impl Model {
    fn new() -> Self {
        Self {
            // Neither the memory's size nor the user's limit applies.
            cache: Cache::new(usize::MAX, usize::MAX),
            streams: [0, 1, 2].map(Arc::new),
            next_address: GRANULE,
            segments: BTreeMap::new(),
            held: 0,
            blocks: BTreeMap::new(),
            live: 0,
            peak: 0,
        }
    }

    fn evict(&mut self, bytes: usize) {
        for segment in self.cache.evict(bytes) {
            let bytes = self.segments.remove(&segment.address).unwrap();
            assert_eq!(self.blocks.range(segment.address..segment.address + bytes).next(), None);
            self.held -= bytes;
        }
    }

    fn new_segment(&mut self, stream: usize, requested: usize) -> Placement {
        let segment_bytes = self.cache.segment_size_for(&self.streams[stream], requested);
        self.evict(self.cache.excess_with(segment_bytes, requested));
        assert!(self.cache.reserve(segment_bytes));

        // Segments touch, so that joining across their ends would show.
        let address = self.next_address;
        self.next_address += segment_bytes;
        self.segments.insert(address, segment_bytes);
        self.held += segment_bytes;
        self.cache.add_segment(address, segment_bytes, requested)
    }

    /// Allocates on the stream with this index.
    fn allocate(&mut self, stream: usize, bytes: usize) -> Placement {
        let requested = bytes.next_multiple_of(GRANULE);
        let cached = self.cache.take(&self.streams[stream], requested);
        let placement = cached.unwrap_or_else(|| self.new_segment(stream, requested));

        // The block must be aligned, lie in one segment, and overlap no other block.
        let end = placement.address + requested;
        let (segment, segment_bytes) = self.segments.range(..=placement.address).next_back().unwrap();
        assert!(end <= segment + segment_bytes && placement.address.is_multiple_of(GRANULE));
        let nearest = self.blocks.range(..end).next_back();
        assert!(nearest.is_none_or(|(address, bytes)| address + bytes <= placement.address), "blocks overlap");
        self.blocks.insert(placement.address, requested);

        self.live += requested;
        self.peak = self.peak.max(self.live);
        let stats = self.cache.stats();
        assert_eq!(stats.in_use + stats.cached, self.held);
        assert!(self.held <= self.peak + self.peak / 2 + SLACK, "{} held for a peak of {}", self.held, self.peak);
        placement
    }

    /// Frees a block whose latest work is on the stream with this index.
    fn free(&mut self, stream: usize, placement: Placement) {
        self.live -= self.blocks.remove(&placement.address).unwrap();
        self.cache.give_back(placement, self.streams[stream].clone());
    }

    /// The fraction of requests that *missed*: that needed a new segment.
    fn miss_rate(&self) -> f64 {
        let stats = self.cache.stats();
        stats.misses as f64 / (stats.hits + stats.misses) as f64
    }
}

#[test]
fn growing_buffers_stay_within_the_bound_and_rarely_miss() {
    // Like a key-value cache, each of 16 buffers is replaced at every step by one that is 16 KiB longer. A new segment
    // gets an eighth of room to grow, so misses get rarer as the buffers grow. `most_misses` is a fraction of requests.
    // Growing by 9/8 at each miss, a buffer misses about ln(steps) / ln(9/8) times: 51 times in 400 steps (0.13), and
    // 70 times in 4000 (0.018). The limits leave a margin above those rates.
    for (steps, most_misses) in [(400, 0.15), (4000, 0.025)] {
        let mut model = Model::new();
        let mut layers: Vec<_> = (0..16).map(|_| model.allocate(0, 1)).collect();
        for step in 1..=steps {
            for layer in &mut layers {
                let longer = model.allocate(0, step * 16384);
                model.free(0, std::mem::replace(layer, longer));
            }
        }
        assert!(model.miss_rate() < most_misses, "{}", model.miss_rate());
    }
}

#[test]
fn random_sizes_on_random_streams_stay_within_the_bound_and_all_comes_back() {
    // The number of seeds is arbitrary. So are the chances below, of 0.8 to refill a slot and 0.01 to hand memory over.
    for seed in 0..24 {
        let mut rng = SmallRng::seed_from_u64(seed);
        let mut model = Model::new();
        // One to three streams, and from 2 to 128 buffers at a time.
        let streams = 1 + seed as usize % 3;
        let mut slots = vec![None; 1 << rng.random_range(1..8)];
        // Sizes are spread evenly in their logarithm, from a floor of up to 64 MiB to 512 MiB. So they fall on both
        // sides of `SMALLEST_SPLIT`, which is 1 MiB.
        let log2_smallest: f64 = rng.random_range(0.0..26.0);
        for _ in 0..3000 {
            let slot = rng.random_range(0..slots.len());
            if let Some(placement) = slots[slot].take() {
                model.free(rng.random_range(0..streams), placement);
            }
            if rng.random_bool(0.8) {
                let bytes = rng.random_range(log2_smallest..29.0).exp2() as usize;
                slots[slot] = Some(model.allocate(rng.random_range(0..streams), bytes));
            }
            if rng.random_bool(0.01) {
                model.cache.hand_over(&model.streams[1], &model.streams[0], model.cache.clock());
            }
        }
        slots.into_iter().flatten().for_each(|placement| model.free(0, placement));
        model.evict(usize::MAX);
        assert_eq!((model.held, model.cache.held_bytes(), model.cache.unused_bytes()), (0, 0, 0));
        // Each free range holds a reference to its stream, so none may be left.
        assert!(model.streams.iter().all(|stream| Arc::strong_count(stream) == 1));
    }
}

#[test]
fn small_survivors_cannot_strand_large_segments() {
    let mut model = Model::new();
    // Each round frees a segment that is larger than any before, and then leaves one piece of 40 MiB alive. A piece is
    // over 1/16 of that segment (`LARGEST_SPLIT_RATIO`), so only the limit on split bytes keeps a survivor out of every
    // such segment. `allocate` checks the bound.
    for round in 0..100 {
        let large = model.allocate(0, 512 * MIB + round * MIB);
        model.free(0, large);
        let pieces: Vec<_> = (0..8).map(|_| model.allocate(0, 40 * MIB)).collect();
        pieces.into_iter().skip(1).for_each(|piece| model.free(0, piece));
    }
    assert_eq!(model.live, 100 * 40 * MIB);
}

#[test]
fn a_segment_is_split_and_joined_again() {
    let mut model = Model::new();
    // 30 MiB is within `SLACK` (48 MiB), so the segment may be split, and each third is above `SMALLEST_SPLIT`.
    let whole = model.allocate(0, 30 * MIB);
    model.free(0, whole);
    let thirds = [(); 3].map(|()| model.allocate(0, 10 * MIB));
    assert_eq!(thirds.map(|third| third.address - whole.address), [0, 10 * MIB, 20 * MIB]);
    // The middle third is freed last, and must join both its neighbours.
    [0, 2, 1].into_iter().for_each(|index| model.free(0, thirds[index]));
    assert_eq!(model.allocate(0, 30 * MIB).address, whole.address);
    assert_eq!(model.cache.stats().misses, 1);
}

#[test]
fn gaps_of_two_streams_join_only_when_handed_over() {
    let mut model = Model::new();
    let whole = model.allocate(0, 20 * MIB);
    model.free(0, whole);
    let halves = [(); 2].map(|()| model.allocate(0, 10 * MIB));
    model.free(0, halves[0]);
    let before_second = model.cache.clock();
    model.free(1, halves[1]);

    let [first, second, _] = &model.streams;
    // `hand_over(from, to, clock)` moves only what `from` had freed by that time. The second half was freed later, so
    // it stays with its stream.
    model.cache.hand_over(second, first, before_second);
    assert!(model.cache.best_fit(first, 20 * MIB).is_none());
    model.cache.hand_over(second, first, model.cache.clock());
    assert_eq!(model.allocate(0, 20 * MIB).address, whole.address);
}

#[test]
fn a_repeated_step_stops_missing() {
    let mut model = Model::new();
    // Like a model's weights, this stays live. It raises the peak, and with it what the cache may hold. The size only
    // has to leave room for all the segments of a step.
    let _weights = model.allocate(0, 2000 * MIB);
    let mut misses = Vec::new();
    // Each step makes the same 300 requests, of 256 bytes to 64 MiB, and keeps the latest six alive.
    for _ in 0..6 {
        let mut rng = SmallRng::seed_from_u64(1);
        let mut live = std::collections::VecDeque::new();
        for _ in 0..300 {
            live.push_back(model.allocate(0, rng.random_range(8.0..26.0f64).exp2() as usize));
            if live.len() > 6 {
                model.free(0, live.pop_front().unwrap());
            }
        }
        live.into_iter().for_each(|placement| model.free(0, placement));
        misses.push(model.cache.stats().misses);
    }
    // The counts are running totals, so the last two steps had no miss.
    assert_eq!(misses[3], misses[5], "{misses:?}");
}
