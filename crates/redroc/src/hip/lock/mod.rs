//! Locks that have a rank, so that debug builds find a possible deadlock without running into it.
//!
//! Threads cannot deadlock if all of them take locks in one order. [`Rank`] is that order. [`Mutex`] and [`RwLock`]
//! wrap those of `parking_lot`, and in a debug build they keep a record of the ranks that each thread holds. Waiting
//! for a lock out of order then panics, even if no other thread wants it. In a release build the record has no size
//! and no code.
//!
//! A thread may hold two locks of one rank only through [`Mutex::lock_in_address_order`] and
//! [`RwLock::read_recursive`].

#[cfg(debug_assertions)]
mod checked;
mod rank;
#[cfg(all(test, debug_assertions))]
mod tests;
#[cfg(not(debug_assertions))]
mod unchecked;

use std::fmt;
use std::ops::{Deref, DerefMut};

#[cfg(debug_assertions)]
use checked as record;
pub(crate) use rank::Rank;
pub(super) use record::with_empty_record;
use record::{Checker, Hold};
#[cfg(not(debug_assertions))]
use unchecked as record;

/// Which other locks of the same rank a thread may already hold.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SameRank {
    /// None.
    Forbidden,
    /// The locks that the thread took for recursive reading.
    RecursiveReads,
    /// The locks at addresses below this one.
    Below(usize),
}

/// Access to a lock's value. The lock is released, and leaves the thread's record, when this is dropped.
pub(crate) struct Guard<G> {
    inner: G,
    _hold: Hold,
}

pub(crate) type MutexGuard<'a, T> = Guard<parking_lot::MutexGuard<'a, T>>;

impl<G: Deref> Deref for Guard<G> {
    type Target = G::Target;

    #[inline]
    fn deref(&self) -> &G::Target {
        &self.inner
    }
}

impl<G: DerefMut> DerefMut for Guard<G> {
    #[inline]
    fn deref_mut(&mut self) -> &mut G::Target {
        &mut self.inner
    }
}

/// A mutex with a rank.
pub(crate) struct Mutex<T> {
    inner: parking_lot::Mutex<T>,
    checker: Checker,
}

impl<T> Mutex<T> {
    pub const fn new(rank: Rank, value: T) -> Self {
        Self { inner: parking_lot::Mutex::new(value), checker: Checker::new(rank) }
    }

    #[inline]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        let hold = self.checker.check_and_record(SameRank::Forbidden);
        Guard { inner: self.inner.lock(), _hold: hold }
    }

    /// Locks one of several mutexes of the same rank. The thread must take all of them through this method, from
    /// the lowest address to the highest.
    #[inline]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn lock_in_address_order(&self) -> MutexGuard<'_, T> {
        let hold = self.checker.check_and_record(SameRank::Below(std::ptr::from_ref(self).addr()));
        Guard { inner: self.inner.lock(), _hold: hold }
    }

    /// Takes the lock if it is free. That never waits, so it is allowed in any order.
    #[inline]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        // The order is not checked, but the lock is recorded, since it restricts what the thread may wait for next.
        let inner = self.inner.try_lock()?;
        Some(Guard { inner, _hold: self.checker.record(SameRank::Forbidden) })
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.inner.get_mut()
    }
}

impl<T: fmt::Debug> fmt::Debug for Mutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

/// A reader-writer lock with a rank.
pub(crate) struct RwLock<T> {
    inner: parking_lot::RwLock<T>,
    checker: Checker,
}

impl<T> RwLock<T> {
    pub const fn new(rank: Rank, value: T) -> Self {
        Self { inner: parking_lot::RwLock::new(value), checker: Checker::new(rank) }
    }

    #[inline]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn write(&self) -> Guard<parking_lot::RwLockWriteGuard<'_, T>> {
        let hold = self.checker.check_and_record(SameRank::Forbidden);
        Guard { inner: self.inner.write(), _hold: hold }
    }

    /// Reads after any writers that are waiting. A second read by the same thread could therefore deadlock.
    #[inline]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn read(&self) -> Guard<parking_lot::RwLockReadGuard<'_, T>> {
        let hold = self.checker.check_and_record(SameRank::Forbidden);
        Guard { inner: self.inner.read(), _hold: hold }
    }

    /// Reads ahead of any writers that are waiting, so such reads may nest.
    #[inline]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn read_recursive(&self) -> Guard<parking_lot::RwLockReadGuard<'_, T>> {
        let hold = self.checker.check_and_record(SameRank::RecursiveReads);
        Guard { inner: self.inner.read_recursive(), _hold: hold }
    }

    /// Like [`read_recursive`](Self::read_recursive), for a read under which a user's code may run.
    ///
    /// Taking the lock is checked. Holding it is not recorded, so it restricts nothing that the thread locks next.
    #[inline]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn read_unrecorded(&self) -> parking_lot::RwLockReadGuard<'_, T> {
        self.checker.check(SameRank::RecursiveReads);
        self.inner.read_recursive()
    }
}
