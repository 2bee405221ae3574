//! The errors of calls that candle gives no way to fail, kept for a later call to report.
//!
//! Any thread may go on to read what such a call left unwritten. So the first thread that asks is
//! told, and the thread that made the call is told in any case.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::{Error, Result};

/// Tells threads apart, and shows when one has ended.
fn this_thread() -> Weak<()> {
    thread_local! {
        static LIFE: Arc<()> = Arc::new(());
    }
    LIFE.try_with(Arc::downgrade).unwrap_or_default()
}

#[derive(Debug)]
struct Failure {
    error: Error,
    thread: Weak<()>,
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
            all.push(Failure { error, thread: this_thread(), told_another: false });
            self.any.store(true, Relaxed);
        }
    }

    /// Whether this thread has one that it has not been told of.
    #[inline]
    pub fn has_own(&self) -> bool {
        self.any.load(Relaxed) && self.all.lock().iter().any(|failure| failure.thread.ptr_eq(&this_thread()))
    }

    #[inline]
    pub fn take(&self) -> Result<()> {
        if self.any.load(Relaxed) { self.report() } else { Ok(()) }
    }

    #[cold]
    fn report(&self) -> Result<()> {
        let mut all = self.all.lock();
        all.retain(|failure| !failure.told_another || failure.thread.strong_count() > 0);
        self.any.store(!all.is_empty(), Relaxed);
        if let Some(place) = all.iter().position(|failure| failure.thread.ptr_eq(&this_thread())) {
            self.any.store(all.len() > 1, Relaxed);
            return Err(all.remove(place).error);
        }
        let Some(failure) = all.iter_mut().find(|failure| !failure.told_another) else { return Ok(()) };
        failure.told_another = true;
        Err(format!("on another thread: {}", failure.error).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_failure_of_a_thread_that_ended_is_told_once_and_forgotten() {
        let failures = Failures::default();
        std::thread::scope(|scope| scope.spawn(|| failures.keep("lost".into())).join()).unwrap();
        assert_eq!(failures.take().unwrap_err().to_string(), "on another thread: lost");
        failures.take().unwrap();
        assert!(!failures.any.load(Relaxed) && failures.all.lock().is_empty());
    }
}
