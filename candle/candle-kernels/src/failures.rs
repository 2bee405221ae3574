//! The errors of calls that candle gives no way to fail, kept for a later call to report.
//!
//! Any thread may go on to read what such a call left unwritten. So the first thread that asks is
//! told, and the thread that made the call is told in any case.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, ThreadId};

use parking_lot::Mutex;

use crate::{Error, Result};

#[derive(Debug)]
struct Failure {
    error: Error,
    thread: ThreadId,
    told_another: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Failures {
    /// At most one for each thread.
    all: Mutex<Vec<Failure>>,
    /// Whether there are any, to ask without the lock.
    any: AtomicBool,
}

impl Failures {
    /// A thread's first one stands.
    #[cold]
    pub fn keep(&self, error: Error) {
        if !self.has_own() {
            let mut all = self.all.lock();
            all.push(Failure { error, thread: thread::current().id(), told_another: false });
            self.any.store(true, Relaxed);
        }
    }

    /// Whether this thread has one that it has not been told of.
    #[inline]
    pub fn has_own(&self) -> bool {
        self.any.load(Relaxed) && self.all.lock().iter().any(|failure| failure.thread == thread::current().id())
    }

    #[inline]
    pub fn take(&self) -> Result<()> {
        if self.any.load(Relaxed) { self.report() } else { Ok(()) }
    }

    #[cold]
    fn report(&self) -> Result<()> {
        let mut all = self.all.lock();
        if let Some(place) = all.iter().position(|failure| failure.thread == thread::current().id()) {
            self.any.store(all.len() > 1, Relaxed);
            return Err(all.remove(place).error);
        }
        let Some(failure) = all.iter_mut().find(|failure| !failure.told_another) else { return Ok(()) };
        failure.told_another = true;
        Err(format!("on another thread: {}", failure.error).into())
    }
}
