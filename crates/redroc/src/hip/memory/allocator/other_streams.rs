//! Reuses cached memory that another stream last used, which needs calls into HIP to order the two.

use std::sync::Arc;

use super::Heap;
use super::cache::Placement;
use crate::hip::HipStream;

/// Taking from a busy stream makes this one wait for it. So that is put off until the cache is full, or the busy
/// stream has this many segments of the size, as when it consumes what this stream produces.
const PLENTY: usize = 8;
/// Cached memory keeps its stream alive. Once it remembers more streams than this, those that the program has
/// dropped give their memory up.
const MOST_STREAMS: usize = 16;

/// Another stream that has memory for a request.
struct Offer {
    stream: Arc<HipStream>,
    bytes: usize,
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
        let allocators = &self.context().allocators;
        let streams: Vec<Arc<Self>> = allocators.cache(heap).streams();
        if streams.len() > MOST_STREAMS {
            streams.iter().for_each(|other| self.adopt_if_abandoned(heap, other));
        }
        let offers = self.offers(heap, &streams, requested);
        if offers.is_empty() {
            return None;
        }
        // A capturing stream can neither give nor take, and asking it whether it is idle fails.
        self.is_idle().ok()?;
        offers.into_iter().take(MOST_STREAMS).find_map(|Offer { stream: other, is_worth_waiting_for, .. }| {
            if !other.is_idle().ok()? && !is_worth_waiting_for {
                return None;
            }
            let placement = allocators.cache(heap).take(&other, requested)?;
            // Work may have come since the question, so this orders the two streams in any case.
            let is_ordered = other.record_event().and_then(|event| self.order_after(&event)).is_ok();
            Some((placement, if is_ordered { self.clone() } else { other }))
        })
    }

    /// The best fit first.
    fn offers(&self, heap: Heap, streams: &[Arc<Self>], requested: usize) -> Vec<Offer> {
        let cache = self.context().allocators.cache(heap);
        let cache_is_full = cache.excess_with(requested, requested) > 0;
        let offer = |stream: &Arc<Self>| {
            let bytes = cache.best_fit(stream, requested)?.bytes;
            let is_worth_waiting_for = cache_is_full || cache.has_whole_fits(stream, requested, PLENTY);
            Some(Offer { stream: stream.clone(), bytes, is_worth_waiting_for })
        };
        let mut offers: Vec<Offer> = streams.iter().filter_map(offer).collect();
        offers.sort_by_key(|offer| offer.bytes);
        offers
    }

    /// Takes all of an idle stream's memory if nothing but the cache and the caller refers to that stream.
    fn adopt_if_abandoned(self: &Arc<Self>, heap: Heap, other: &Arc<Self>) {
        let allocators = &self.context().allocators;
        let cache = allocators.cache(heap);
        let is_abandoned = Arc::strong_count(other) == cache.range_count(other) + 1;
        let clock = cache.clock();
        drop(cache);
        if is_abandoned && matches!(other.is_idle(), Ok(true)) {
            allocators.cache(heap).hand_over(other, self, clock);
        }
    }
}
