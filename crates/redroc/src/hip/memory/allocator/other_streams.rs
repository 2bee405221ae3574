//! Lets an allocation reuse cached memory that another stream last used, which needs calls into HIP to order the two
//! streams.
//!
//! This is the allocator's second choice, after the stream's own cached memory and before a new allocation. Each other
//! stream makes an [`Offer`] of its *best fit*, the free range of its own that would serve the request. The smallest
//! offer of an idle stream is taken, or that of a busy stream if it is worth the wait.

use std::sync::Arc;

use super::Heap;
use super::cache::Placement;
use crate::hip::HipStream;

/// Taking from a busy stream makes the requesting stream wait for it. So that is put off until the cache is full, or
/// the busy stream has this many unused segments (allocations from HIP) of the size, as when it consumes what the
/// requesting stream produces. The exact number is a tuning choice, which trades memory against waiting.
const SEGMENTS_WORTH_A_WAIT: usize = 8;
/// Cached memory keeps its stream alive. Once the cache remembers more streams than this, those that the program has
/// dropped give their memory up. This is also the most offers that one request tries. The exact number is a tuning
/// choice, which bounds the work of one request.
const MOST_STREAMS: usize = 16;

/// Another stream that has memory for a request.
struct Offer {
    stream: Arc<HipStream>,
    /// The size of the stream's best fit.
    bytes: usize,
    /// Whether to take the memory even if the stream is busy.
    is_worth_waiting_for: bool,
}

impl HipStream {
    /// Serves a request from another stream's memory. Also gives the stream that the block counts as last used on.
    #[cold]
    pub(super) fn take_from_other_stream(
        self: &Arc<Self>,
        heap: Heap,
        requested: usize,
    ) -> Option<(Placement, Arc<Self>)> {
        let streams: Vec<Arc<Self>> = self.context().allocators.cache(heap).streams();
        if streams.len() > MOST_STREAMS {
            for other in &streams {
                self.adopt_if_abandoned(heap, other);
            }
        }

        let offers = self.offers(heap, &streams, requested);
        if offers.is_empty() {
            return None;
        }
        // A capturing stream can neither give nor take memory. Asking such a stream whether it is idle fails.
        self.is_idle().ok()?;
        offers.into_iter().take(MOST_STREAMS).find_map(|offer| self.accept(heap, offer, requested))
    }

    /// Takes an offer's memory, unless its stream is capturing or too busy, or another thread was quicker.
    fn accept(self: &Arc<Self>, heap: Heap, offer: Offer, requested: usize) -> Option<(Placement, Arc<Self>)> {
        let other = offer.stream;
        let is_idle = other.is_idle().ok()?;
        if !is_idle && !offer.is_worth_waiting_for {
            return None;
        }
        let placement = self.context().allocators.cache(heap).take(&other, requested)?;

        // The other stream may have got work since it was asked, so the two are ordered in any case. If that fails,
        // the block stays with the other stream, and its first use orders them.
        let is_ordered = other.record_event().and_then(|event| self.order_after(&event)).is_ok();
        let last_stream = if is_ordered { self.clone() } else { other };
        Some((placement, last_stream))
    }

    /// What each of `streams` can offer for a request, the best fit first.
    fn offers(&self, heap: Heap, streams: &[Arc<Self>], requested: usize) -> Vec<Offer> {
        let cache = self.context().allocators.cache(heap);
        // "Full" means that a new segment for this request would take the cache over its bound, and force an eviction.
        let cache_is_full = cache.excess_with(requested, requested) > 0;

        let mut offers = Vec::new();
        for stream in streams {
            let Some(fit) = cache.best_fit(stream, requested) else { continue };
            let is_worth_waiting_for = cache_is_full || cache.has_whole_fits(stream, requested, SEGMENTS_WORTH_A_WAIT);
            offers.push(Offer { stream: stream.clone(), bytes: fit.bytes, is_worth_waiting_for });
        }
        offers.sort_by_key(|offer| offer.bytes);
        offers
    }

    /// Takes all of an idle stream's memory if nothing but the cache and the caller refers to that stream.
    fn adopt_if_abandoned(self: &Arc<Self>, heap: Heap, other: &Arc<Self>) {
        let allocators = &self.context().allocators;
        let cache = allocators.cache(heap);
        // Each free range holds one reference to its stream, and the caller holds one more.
        let is_abandoned = Arc::strong_count(other) == cache.range_count(other) + 1;
        // The cache's clock counts frees. `hand_over` moves only what was freed before this reading, whose work is done
        // if the stream is then found idle.
        let clock = cache.clock();
        drop(cache);
        if is_abandoned && matches!(other.is_idle(), Ok(true)) {
            allocators.cache(heap).hand_over(other, self, clock);
        }
    }
}
