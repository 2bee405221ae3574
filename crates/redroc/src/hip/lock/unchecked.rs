//! Leaves the check of the order of locks out of release builds. It stands in for `checked`, with types that have no
//! size and functions that do nothing.

use super::{Rank, SameRank};

/// In `checked`, the part of a lock that knows its rank, and panics if the lock is taken out of order.
pub(super) struct Checker;

/// In `checked`, a held lock's entry in its thread's record.
pub(super) struct Hold;

impl Checker {
    pub const fn new(_: Rank) -> Self {
        Self
    }

    #[inline]
    pub fn check(&self, _: SameRank) {}

    #[inline]
    pub fn record(&self, _: SameRank) -> Hold {
        Hold
    }

    #[inline]
    pub fn check_and_record(&self, _: SameRank) -> Hold {
        Hold
    }
}

#[inline]
pub(in crate::hip) fn with_empty_record<R>(body: impl FnOnce() -> R) -> R {
    body()
}

// Fails to compile if the ranks make a lock or a guard any larger in a release build.
const _: () = {
    assert!(size_of::<super::Mutex<u8>>() == size_of::<parking_lot::Mutex<u8>>());
    assert!(size_of::<super::MutexGuard<u8>>() == size_of::<parking_lot::MutexGuard<u8>>());
};
