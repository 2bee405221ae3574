//! Stands in for `checked` in release builds, with types that have no size and functions that do nothing. This is part
//! of the lock wrappers of `hip`, which check in debug builds that all threads take locks in one order.
//!
//! `checked` records which locks each thread holds, and panics if one is taken out of the order of `Rank`. In that
//! module, a `Checker` is the part of a lock that knows its rank, and a `Hold` is a held lock's entry in the record.

use super::{Rank, SameRank};

pub(super) struct Checker;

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
