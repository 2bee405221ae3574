//! Indexes the caching allocator's free ranges: by address to join them, and by size to reuse them.
//!
//! A *segment* is one allocation from HIP, and the [cache](super::cache) decides how segments are used. Every free
//! range belongs to the stream that last used it. The index by size sorts by stream first, so one search finds a
//! stream's smallest range that is large enough. `S` is the type of a stream, of which only the identity matters here.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

/// How much of its segment a free range is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RangeKind {
    /// All of it.
    Segment,
    /// A part.
    Gap,
}

/// A free range. The order of the fields is the order in which ranges are searched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FreeRange {
    /// The [`identity`] of the stream that last used it.
    stream: usize,
    pub kind: RangeKind,
    pub bytes: usize,
    pub address: usize,
    /// The address of its segment.
    pub segment: usize,
}

impl FreeRange {
    /// A key that sorts before every range of this stream and kind that has at least `bytes`.
    fn search_key(stream: usize, kind: RangeKind, bytes: usize) -> Self {
        Self { stream, kind, bytes, address: 0, segment: 0 }
    }
}

/// A free range, with what is not part of its sort key.
struct Entry<S> {
    range: FreeRange,
    /// Keeps the stream alive, and so keeps its identity from being reused.
    stream: Arc<S>,
    /// The cache's clock when its latest part was freed.
    freed_at: u64,
}

/// Two indices, each of which lists every free range.
pub(super) struct FreeList<S> {
    by_address: BTreeMap<usize, Entry<S>>,
    by_size: BTreeSet<FreeRange>,
}

impl<S> Default for FreeList<S> {
    fn default() -> Self {
        Self { by_address: BTreeMap::new(), by_size: BTreeSet::new() }
    }
}

/// A stream's address, as a key to sort by.
fn identity<S>(stream: &Arc<S>) -> usize {
    Arc::as_ptr(stream).addr()
}

impl<S> FreeList<S> {
    fn add(&mut self, entry: Entry<S>) {
        self.by_size.insert(entry.range);
        self.by_address.insert(entry.range.address, entry);
    }

    fn remove(&mut self, range: FreeRange) -> Entry<S> {
        self.by_size.remove(&range);
        self.by_address.remove(&range.address).expect("both indices list every range")
    }

    /// A stream's ranges of a kind that have at least `bytes`, the smallest first.
    pub fn at_least(&self, stream: &Arc<S>, kind: RangeKind, bytes: usize) -> impl Iterator<Item = FreeRange> {
        let key = FreeRange::search_key(identity(stream), kind, bytes);
        self.by_size.range(key..).copied().take_while(move |range| range.stream == key.stream && range.kind == kind)
    }

    /// Removes the first `bytes` of a range, and keeps the rest as a gap.
    pub fn take_front(&mut self, range: FreeRange, bytes: usize) {
        let entry = self.remove(range);
        if bytes < range.bytes {
            let address = range.address + bytes;
            let rest = FreeRange { kind: RangeKind::Gap, bytes: range.bytes - bytes, address, ..range };
            self.add(Entry { range: rest, ..entry });
        }
    }

    /// Adds a part of a segment, joined with the touching ranges of the same stream. Gives the kind of the result.
    pub fn insert(
        &mut self,
        segment: Range<usize>,
        mut part: Range<usize>,
        stream: Arc<S>,
        mut freed_at: u64,
    ) -> RangeKind {
        // Only ranges inside the same segment are candidates, even if another segment happens to touch this one.
        if part != segment {
            let before = self.by_address.range(segment.start..part.start).next_back();
            let after = self.by_address.range(part.end..segment.end).next();
            let neighbours = [before, after].map(|found| found.map(|(_, entry)| entry.range));
            for neighbour in neighbours.into_iter().flatten() {
                let end = neighbour.address + neighbour.bytes;
                let touches = end == part.start || neighbour.address == part.end;
                if touches && neighbour.stream == identity(&stream) {
                    freed_at = freed_at.max(self.remove(neighbour).freed_at);
                    part = part.start.min(neighbour.address)..part.end.max(end);
                }
            }
        }

        let kind = if part == segment { RangeKind::Segment } else { RangeKind::Gap };
        let range = FreeRange {
            stream: identity(&stream),
            kind,
            bytes: part.len(),
            address: part.start,
            segment: segment.start,
        };
        self.add(Entry { range, stream, freed_at });
        kind
    }

    /// Each stream that has a range, once.
    pub fn streams(&self) -> Vec<Arc<S>> {
        let mut streams = Vec::new();
        let mut next_identity = 0;
        // Each search skips all the other ranges of the stream before.
        while let Some(range) = self.by_size.range(FreeRange::search_key(next_identity, RangeKind::Segment, 0)..).next()
        {
            streams.push(self.by_address[&range.address].stream.clone());
            next_identity = range.stream + 1;
        }
        streams
    }

    /// The stream of each range among these addresses.
    pub fn streams_within(&self, addresses: Range<usize>) -> impl Iterator<Item = &Arc<S>> {
        self.by_address.range(addresses).map(|(_, entry)| &entry.stream)
    }

    /// Removes the ranges among these addresses, and gives their streams.
    pub fn remove_within(&mut self, addresses: Range<usize>) -> Vec<Arc<S>> {
        let ranges: Vec<FreeRange> = self.by_address.range(addresses).map(|(_, entry)| entry.range).collect();
        ranges.into_iter().map(|range| self.remove(range).stream).collect()
    }

    /// Removes the ranges that a stream had freed when the cache's clock showed `clock`.
    pub fn remove_freed_by(&mut self, stream: &Arc<S>, clock: u64) -> Vec<FreeRange> {
        let is_due = |entry: &&Entry<S>| Arc::ptr_eq(&entry.stream, stream) && entry.freed_at <= clock;
        let ranges: Vec<FreeRange> = self.by_address.values().filter(is_due).map(|entry| entry.range).collect();
        ranges.into_iter().map(|range| self.remove(range).range).collect()
    }
}
