//! Records the ranks of the locks that each thread holds, and panics if one is taken out of order. Only debug builds
//! have this module, and `unchecked` stands in for it in release builds.
//!
//! A lock's `Rank` is its place in the one order in which all locks are taken. A thread may wait for a lock only if its
//! rank is above every rank that the thread holds.

use std::cell::RefCell;

use super::{Rank, SameRank};

/// The locks of one rank that a thread holds.
#[derive(Clone, Copy)]
struct HeldRank {
    rank: Rank,
    count: usize,
    /// How the latest of them was taken.
    latest: SameRank,
}

/// Indexed by rank.
type Record = [Option<HeldRank>; Rank::COUNT];

const EMPTY: Record = [None; Rank::COUNT];

thread_local! {
    /// It has no destructor, so it still works in other thread-locals' destructors and in the exit handler.
    static HELD: RefCell<Record> = const { RefCell::new(EMPTY) };
}

/// The part of a lock that knows its rank.
pub(super) struct Checker {
    rank: Rank,
}

impl Checker {
    pub const fn new(rank: Rank) -> Self {
        Self { rank }
    }

    /// Panics unless this thread may wait for the lock.
    #[track_caller]
    pub fn check(&self, same_rank: SameRank) {
        let rank = self.rank;
        // The highest held rank that is not below this lock's. If there is none, the order is kept.
        let Some(held) = HELD.with_borrow(|record| record[rank as usize..].iter().rev().find_map(|held| *held)) else {
            return;
        };
        // Locks of one rank may be held together only as recursive reads, or if they are taken at rising addresses.
        let may_join = match (held.latest, same_rank) {
            (SameRank::RecursiveReads, SameRank::RecursiveReads) => true,
            (SameRank::Below(held_address), SameRank::Below(address)) => held_address < address,
            _ => false,
        };
        assert!(
            held.rank == rank && may_join,
            "a bug in redroc: a lock of rank {rank:?} is taken out of order, while one of rank {:?} is held",
            held.rank
        );
    }

    /// Adds the lock to this thread's record, until the result is dropped.
    pub fn record(&self, same_rank: SameRank) -> Hold {
        let rank = self.rank;
        HELD.with_borrow_mut(|record| {
            let entry = &mut record[rank as usize];
            let count = entry.map_or(0, |held| held.count) + 1;
            *entry = Some(HeldRank { rank, count, latest: same_rank });
        });
        Hold { rank }
    }

    #[track_caller]
    pub fn check_and_record(&self, same_rank: SameRank) -> Hold {
        self.check(same_rank);
        self.record(same_rank)
    }
}

/// One lock's entry in this thread's record. Entries may be dropped in any order.
pub(super) struct Hold {
    rank: Rank,
}

impl Drop for Hold {
    fn drop(&mut self) {
        HELD.with_borrow_mut(|record| {
            let entry = &mut record[self.rank as usize];
            match entry {
                Some(held) if held.count > 1 => held.count -= 1,
                _ => *entry = None,
            }
        });
    }
}

/// Runs `body` as if this thread held no lock.
pub(in crate::hip) fn with_empty_record<R>(body: impl FnOnce() -> R) -> R {
    /// Puts the thread's record back, also if `body` unwinds.
    struct Restore(Record);

    impl Drop for Restore {
        fn drop(&mut self) {
            HELD.set(self.0);
        }
    }

    let _restore = Restore(HELD.replace(EMPTY));
    body()
}
