//! Ties a bad index to the values that depend on it.
//!
//! Only a kernel can find an index out of range, and the host learns of it at the next wait. So each such launch gets a
//! *check*: a word of host memory that the kernel sets if it fails. A value's [`Taint`] says which open checks it
//! depends on, and is passed on to whatever is computed from it.
//!
//! A wait ends an *epoch*, since it settles every open check. If all have passed, nothing more is done, because a taint
//! from an earlier epoch means nothing. If one has failed, every value that depends on it is given the [`Failure`].
//! A wait during which other threads have opened checks only notes which of the earlier ones have passed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use redroc::hip::{DeviceAddress, DevicePtr, HipHostSlice, HipStream};
use redroc::{Error, ErrorKind, Result};

/// The most open checks. When they run out, the queue waits for the GPU.
const MAX_OPEN: usize = u128::BITS as usize;
/// The most failures that one value remembers, and that wait for a synchronisation to report them.
const MAX_FAILURES: usize = 64;

/// A check that has failed.
#[derive(Debug)]
pub(crate) struct Failure {
    error: Error,
    was_reported: AtomicBool,
}

/// The checks that a value depends on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Taint {
    epoch: u64,
    /// A bit for each check of that epoch.
    open: u128,
    failures: Option<Arc<[Arc<Failure>]>>,
}

impl Taint {
    /// Also depends on what `other` does.
    #[inline]
    pub fn join(&mut self, other: &Self) {
        if other.epoch > self.epoch {
            self.epoch = other.epoch;
            self.open = other.open;
        } else if other.epoch == self.epoch {
            self.open |= other.open;
        }
        if let Some(failures) = &other.failures {
            self.add_failures(failures);
        }
    }

    #[cold]
    fn add_failures(&mut self, more: &[Arc<Failure>]) {
        let known = self.failures.as_deref().unwrap_or_default();
        let new = more.iter().filter(|failure| !known.iter().any(|other| Arc::ptr_eq(failure, other)));
        self.failures = Some(known.iter().chain(new).take(MAX_FAILURES).cloned().collect());
    }

    /// The error for a read of the value, if a check has failed. A synchronisation then does not repeat it.
    pub fn report(&self) -> Result<()> {
        let Some(failures) = &self.failures else { return Ok(()) };
        for failure in failures.iter() {
            failure.was_reported.store(true, Relaxed);
        }
        Err(Error::new(ErrorKind::Fault, format!("the value depends on a failed operation: {}", failures[0].error)))
    }
}

/// The checks that were open when a wait began.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mark {
    epoch: u64,
    open: usize,
}

/// The checks of one stream.
pub(crate) struct Checks {
    /// The memory behind `first_word`.
    _words: HipHostSlice<u32>,
    /// The host and the GPU both reach the words at this address.
    first_word: DeviceAddress,
    /// What a failure of each open check would mean.
    open: Vec<&'static str>,
    epoch: u64,
    /// A bit for each open check that is known to have passed.
    passed: u128,
    /// Failures that a synchronisation reports, unless a read has.
    failures: VecDeque<Arc<Failure>>,
}

impl Checks {
    pub fn new(stream: &Arc<HipStream>) -> Result<Self> {
        let words = stream.__alloc_coherent(MAX_OPEN)?;
        let first_word = words.device_ptr(stream)?;
        Ok(Self { _words: words, first_word, open: Vec::new(), epoch: 1, passed: 0, failures: VecDeque::new() })
    }

    pub fn is_full(&self) -> bool {
        self.open.len() == MAX_OPEN
    }

    /// Whether a taint has a check whose outcome is not known yet.
    pub fn has_open(&self, taint: &Taint) -> bool {
        taint.epoch == self.epoch && taint.open & !self.passed != 0
    }

    /// The word of the check that [`open`](Self::open) adds next. There must be room for one.
    pub fn next_word(&self) -> DeviceAddress {
        DeviceAddress(self.first_word.0 + self.open.len() * size_of::<u32>())
    }

    /// Adds a check, for a kernel that has been launched, and gives the taint of its results.
    pub fn open(&mut self, message: &'static str) -> Taint {
        self.open.push(message);
        Taint { epoch: self.epoch, open: 1 << (self.open.len() - 1), failures: None }
    }

    pub fn mark(&self) -> Mark {
        Mark { epoch: self.epoch, open: self.open.len() }
    }

    fn word(&self, check: usize) -> *mut u32 {
        self.first_word.as_ptr::<u32>().wrapping_add(check)
    }

    /// Whether none of a mark's checks is left with a failure to settle. The mark's wait must have ended.
    pub fn have_passed(&mut self, mark: Mark) -> bool {
        let count = if mark.epoch == self.epoch { mark.open } else { 0 };
        for check in 0..count {
            // SAFETY: the word is host memory that this value owns, and its kernel has ended.
            if unsafe { self.word(check).read() } != 0 {
                return false;
            }
            self.passed |= 1 << check;
        }
        true
    }

    /// Ends the epoch, after a wait for every open check. `taints` are those of all values.
    pub fn settle<'a>(&mut self, taints: impl Iterator<Item = &'a mut Taint>) {
        let mut failed = Vec::new();
        for (check, &message) in self.open.iter().enumerate() {
            // SAFETY: the word is host memory that this value owns, and no kernel is running that could write it.
            if unsafe { self.word(check).replace(0) } != 0 {
                let error = Error::new(ErrorKind::Fault, message);
                failed.push((check, Arc::new(Failure { error, was_reported: AtomicBool::new(false) })));
            }
        }

        if !failed.is_empty() {
            for taint in taints.filter(|taint| taint.epoch == self.epoch) {
                let open = taint.open;
                for (_, failure) in failed.iter().filter(|(check, _)| (open >> check) & 1 == 1) {
                    taint.add_failures(std::slice::from_ref(failure));
                }
            }
            self.failures.retain(|failure| !failure.was_reported.load(Relaxed));
            self.failures.extend(failed.into_iter().map(|(_, failure)| failure));
            self.failures.truncate(MAX_FAILURES);
        }
        self.open.clear();
        self.passed = 0;
        self.epoch += 1;
    }

    /// Gives the first failure that no read has reported, and forgets all of them.
    pub fn report_unread(&mut self) -> Result<()> {
        let unread = self.failures.drain(..).find(|failure| !failure.was_reported.load(Relaxed));
        unread.map_or(Ok(()), |failure| Err(failure.error.clone()))
    }
}
