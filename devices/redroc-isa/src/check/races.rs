//! Which waves have used each byte of shared memory since the last barrier.
//!
//! The lanes of one wave run in step, so only different waves race.

use std::collections::HashMap;

use super::Finding;
use crate::fault::{Cause, Rival};

// A mark is a wave's number plus one, or one of these.
const NOBODY: u8 = 0;
const SEVERAL: u8 = 0x7f;
/// Several waves have written the same value.
const AGREED: u8 = 0x7e;
/// Added to a writer's mark.
const ATOMIC: u8 = 0x80;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Use {
    Read,
    Write,
    /// A write of the value that is there already, which no order of events could tell from none.
    Rewrite,
    Atomic,
    /// A compare-and-swap, which checks what an earlier read saw.
    Swap,
}

pub(super) struct Races {
    writers: Vec<u8>,
    readers: Vec<u8>,
    /// Reads that raced with an atomic, by wave and offset. A compare-and-swap loop starts with one.
    doubtful: HashMap<(usize, usize), Finding>,
}

impl Races {
    pub fn new(bytes: usize) -> Self {
        Self { writers: vec![NOBODY; bytes], readers: vec![NOBODY; bytes], doubtful: HashMap::new() }
    }

    /// Marks an access, and returns an earlier one that it races with.
    #[inline(always)]
    pub fn access<const BYTES: usize>(&mut self, wave: usize, offset: usize, how: Use) -> Option<Rival> {
        let writers: &mut [u8; BYTES] = self.writers.get_mut(offset..)?.first_chunk_mut()?;
        let readers: &mut [u8; BYTES] = self.readers.get_mut(offset..)?.first_chunk_mut()?;
        let own = wave as u8 + 1;
        let wrote = *writers;
        let read = *readers;
        let foreign = |mark: u8| (mark != NOBODY) & (mark & !ATOMIC != own);
        let joined = |mark: u8| if foreign(mark) { SEVERAL } else { own };
        match how {
            Use::Read => {
                for (mark, earlier) in readers.iter_mut().zip(read) {
                    *mark = if (earlier == NOBODY) | (earlier == own) { own } else { SEVERAL };
                }
                if wrote == [NOBODY; BYTES] {
                    return None;
                }
            }
            Use::Write => *writers = [own; BYTES],
            Use::Rewrite => *writers = wrote.map(|mark| if foreign(mark) { AGREED } else { mark }),
            Use::Atomic => *writers = wrote.map(|mark| joined(mark) | ATOMIC),
            Use::Swap => {
                (*writers, *readers) = (wrote.map(|mark| joined(mark) | ATOMIC), [NOBODY; BYTES]);
                if !self.doubtful.is_empty() {
                    self.doubtful.remove(&(wave, offset));
                }
            }
        }

        let atomic = matches!(how, Use::Atomic | Use::Swap);
        let bad_writer =
            |mark: u8| foreign(mark) & (!atomic | (mark & ATOMIC == 0)) & ((how != Use::Read) | (mark != AGREED));
        let bad_reader = |mark: u8| foreign(mark) & !matches!(how, Use::Read | Use::Swap);
        let mut any = false;
        for byte in 0..BYTES {
            any |= bad_writer(wrote[byte]) | bad_reader(read[byte]);
        }
        if !any || how == Use::Rewrite {
            return None;
        }
        let who = |mark: u8| Some(mark & !ATOMIC).filter(|&mark| mark < AGREED).map(|mark| usize::from(mark) - 1);
        match wrote.into_iter().find(|&mark| bad_writer(mark)) {
            Some(mark) if mark & ATOMIC != 0 => Some(Rival::Atomic(who(mark))),
            Some(mark) => Some(Rival::Store(who(mark))),
            None => read.into_iter().find(|&mark| bad_reader(mark)).map(|mark| Rival::Load(who(mark))),
        }
    }

    /// Holds a finding back if a compare-and-swap of the same wave may yet excuse it.
    #[cold]
    pub fn unless_excusable(&mut self, offset: usize, finding: Finding) -> Option<Finding> {
        if !matches!(finding.2, Cause::Race(access, Rival::Atomic(_)) if !access.write) {
            return Some(finding);
        }
        self.doubtful.entry((finding.0, offset)).or_insert(finding);
        None
    }

    /// Forgets all accesses, and returns the findings that nothing excused.
    pub fn synchronise(&mut self) -> Vec<Finding> {
        self.writers.fill(NOBODY);
        self.readers.fill(NOBODY);
        let mut findings: Vec<_> = self.doubtful.drain().collect();
        findings.sort_by_key(|(key, _)| *key);
        findings.into_iter().map(|(_, finding)| finding).collect()
    }
}
