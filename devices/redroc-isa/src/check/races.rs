//! Finds races in an emulated workgroup's shared memory, by remembering which waves have used each byte since the last
//! barrier.
//!
//! Each byte has two one-byte *marks*: one for who has written it, and one for who has read it. An access races if
//! a mark names another wave, unless both accesses are reads or both are atomics. The lanes of one wave run in step,
//! so only different waves race.
//!
//! The tests on marks use `&` and `|` in place of `&&` and `||`, so that the loops over bytes have no branches.

use std::collections::HashMap;

use super::Finding;
use crate::fault::{Cause, Rival};

// A mark is a wave's index plus one, or one of these. A workgroup has at most 32 waves, so no wave's mark reaches
// `AGREED`.
const NOBODY: u8 = 0;
const SEVERAL: u8 = 0x7f;
/// Several waves have written the same value, so any wave may read it.
const AGREED: u8 = 0x7e;
/// Added to a writer's mark if it wrote with an atomic.
const ATOMIC: u8 = 0x80;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum AccessKind {
    Read,
    Write,
    /// A write of the value that is there already, which no order of events could tell from no write.
    Rewrite,
    Atomic,
    /// An atomic that checks what an earlier read saw, and so excuses that read.
    CompareAndSwap,
}

pub(super) struct RaceDetector {
    /// For each byte, the mark of who has written it.
    writers: Vec<u8>,
    /// For each byte, the mark of who has read it.
    readers: Vec<u8>,
    /// Reads that raced with an atomic, by wave and offset. A compare-and-swap loop rightly starts with such a read.
    deferred: HashMap<(usize, usize), Finding>,
}

impl RaceDetector {
    pub fn new(shared_bytes: usize) -> Self {
        Self { writers: vec![NOBODY; shared_bytes], readers: vec![NOBODY; shared_bytes], deferred: HashMap::new() }
    }

    /// Marks an access of `BYTES` bytes, and returns an earlier access that it races with.
    #[inline(always)]
    pub fn record<const BYTES: usize>(&mut self, wave: usize, offset: usize, kind: AccessKind) -> Option<Rival> {
        // An access that does not fit in shared memory is not marked, and has no rival.
        let writers: &mut [u8; BYTES] = self.writers.get_mut(offset..)?.first_chunk_mut()?;
        let readers: &mut [u8; BYTES] = self.readers.get_mut(offset..)?.first_chunk_mut()?;
        let earlier_writers = *writers;
        let earlier_readers = *readers;
        let own_mark = wave as u8 + 1;
        // A byte's writer after this wave's atomic: this wave alone, or `SEVERAL` if another has written it too.
        let after_atomic = |mark: u8| ATOMIC | if is_foreign(mark, own_mark) { SEVERAL } else { own_mark };

        match kind {
            AccessKind::Read => {
                for (mark, earlier) in readers.iter_mut().zip(earlier_readers) {
                    *mark = if (earlier == NOBODY) | (earlier == own_mark) { own_mark } else { SEVERAL };
                }
                if earlier_writers == [NOBODY; BYTES] {
                    return None;
                }
            }
            AccessKind::Write => *writers = [own_mark; BYTES],
            AccessKind::Rewrite => {
                *writers = earlier_writers.map(|mark| if is_foreign(mark, own_mark) { AGREED } else { mark });
                return None;
            }
            AccessKind::Atomic => *writers = earlier_writers.map(after_atomic),
            AccessKind::CompareAndSwap => {
                *writers = earlier_writers.map(after_atomic);
                // The plain reads that began compare-and-swap loops are excused: their marks are cleared, and this
                // wave's deferred finding is dropped.
                *readers = [NOBODY; BYTES];
                if !self.deferred.is_empty() {
                    self.deferred.remove(&(wave, offset));
                }
            }
        }
        find_rival(earlier_writers, earlier_readers, own_mark, kind)
    }

    /// Holds a finding back if a compare-and-swap by the same wave may yet excuse it. Otherwise returns it.
    #[cold]
    pub fn defer_if_excusable(&mut self, offset: usize, finding: Finding) -> Option<Finding> {
        let is_read_after_atomic = matches!(finding.cause, Cause::Race(access, Rival::Atomic(_)) if !access.write);
        if !is_read_after_atomic {
            return Some(finding);
        }
        self.deferred.entry((finding.wave, offset)).or_insert(finding);
        None
    }

    /// Forgets all accesses, and returns the deferred findings that nothing excused, in order of wave and offset.
    pub fn synchronise(&mut self) -> Vec<Finding> {
        self.writers.fill(NOBODY);
        self.readers.fill(NOBODY);
        let mut findings: Vec<_> = self.deferred.drain().collect();
        findings.sort_by_key(|(key, _)| *key);
        findings.into_iter().map(|(_, finding)| finding).collect()
    }
}

/// Whether a mark stands for any wave other than the one with `own_mark`.
#[inline(always)]
fn is_foreign(mark: u8, own_mark: u8) -> bool {
    (mark != NOBODY) & (mark & !ATOMIC != own_mark)
}

/// Looks among the earlier marks of some bytes for an access that races with a new one. Writers come first.
#[inline(always)]
fn find_rival<const BYTES: usize>(
    writers: [u8; BYTES],
    readers: [u8; BYTES],
    own_mark: u8,
    kind: AccessKind,
) -> Option<Rival> {
    let is_atomic = matches!(kind, AccessKind::Atomic | AccessKind::CompareAndSwap);
    let writer_races = |mark: u8| {
        let both_atomic = is_atomic & (mark & ATOMIC != 0);
        let reads_agreed_value = (kind == AccessKind::Read) & (mark == AGREED);
        is_foreign(mark, own_mark) & !both_atomic & !reads_agreed_value
    };
    // A compare-and-swap is exempt: other waves' loops begin with a plain read of the value, and retry if it changes.
    let disturbs_readers = !matches!(kind, AccessKind::Read | AccessKind::CompareAndSwap);
    let reader_races = |mark: u8| is_foreign(mark, own_mark) & disturbs_readers;

    let mut any_race = false;
    for byte in 0..BYTES {
        any_race |= writer_races(writers[byte]) | reader_races(readers[byte]);
    }
    if !any_race {
        return None;
    }

    match writers.into_iter().find(|&mark| writer_races(mark)) {
        Some(mark) if mark & ATOMIC != 0 => Some(Rival::Atomic(marked_wave(mark))),
        Some(mark) => Some(Rival::Store(marked_wave(mark))),
        None => readers.into_iter().find(|&mark| reader_races(mark)).map(|mark| Rival::Load(marked_wave(mark))),
    }
}

/// The index of the wave that a mark other than [`NOBODY`] names, or `None` if it stands for several.
fn marked_wave(mark: u8) -> Option<usize> {
    match mark & !ATOMIC {
        AGREED | SEVERAL => None,
        index_plus_one => Some(usize::from(index_plus_one) - 1),
    }
}
