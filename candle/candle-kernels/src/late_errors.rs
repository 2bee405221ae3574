//! Keeps the errors of candle's calls that cannot return one, so that a later call can report them.
//!
//! Some of the functions that candle calls have no `Result`: those in [`ffi`](crate::ffi), and
//! cudarc's `clone`, `drop` and `device_ptr`. When one fails, its [`Stream`](crate::Stream) keeps the
//! error here, and the next launch, copy or wait takes it.
//!
//! Any thread may go on to read the output that the failed call left unwritten. So an error is
//! reported up to twice: to the first other thread that asks, and always to the thread that failed.
//! Errors that kernels find while they run are another matter; see [`faults`](crate::faults).

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::{Error, Result};

/// Identifies a thread. Unlike a `ThreadId`, it also shows whether the thread has ended.
#[derive(Debug)]
struct ThreadToken(Weak<()>);

impl ThreadToken {
    fn current() -> Self {
        thread_local! {
            static ALIVE: Arc<()> = Arc::new(());
        }
        // `ALIVE` is dropped when its thread ends. A thread that is already ending gets a token that counts as ended.
        Self(ALIVE.try_with(Arc::downgrade).unwrap_or_default())
    }

    fn is_current(&self) -> bool {
        self.0.ptr_eq(&Self::current().0)
    }

    fn has_ended(&self) -> bool {
        self.0.strong_count() == 0
    }
}

#[derive(Debug)]
struct LateError {
    error: Error,
    /// The thread whose call failed.
    thread: ThreadToken,
    reported_to_another_thread: bool,
}

/// One stream's errors that have not yet reached the threads that caused them.
#[derive(Debug, Default)]
pub(crate) struct LateErrors {
    /// At most one for each thread.
    errors: Mutex<Vec<LateError>>,
    /// Whether `errors` has any. Every launch checks this, and the flag saves it from taking the lock.
    has_any: AtomicBool,
}

impl LateErrors {
    /// Keeps an error of the current thread, unless an earlier one of that thread is still unreported.
    #[cold]
    pub fn keep(&self, error: Error) {
        if !self.current_thread_has_failed() {
            let mut errors = self.errors.lock();
            errors.push(LateError { error, thread: ThreadToken::current(), reported_to_another_thread: false });
            self.has_any.store(true, Relaxed);
        }
    }

    /// Whether the current thread has an error that it has not yet taken.
    #[inline]
    pub fn current_thread_has_failed(&self) -> bool {
        self.has_any.load(Relaxed) && self.errors.lock().iter().any(|late| late.thread.is_current())
    }

    /// Returns the current thread's error, or else a copy of an error that no thread has seen yet.
    #[inline]
    pub fn take(&self) -> Result<()> {
        if self.has_any.load(Relaxed) { self.take_under_lock() } else { Ok(()) }
    }

    #[cold]
    fn take_under_lock(&self) -> Result<()> {
        let mut errors = self.errors.lock();
        // A thread that has ended will never take its error, so one report elsewhere is enough.
        errors.retain(|late| !(late.reported_to_another_thread && late.thread.has_ended()));

        let own_position = errors.iter().position(|late| late.thread.is_current());
        let own = own_position.map(|position| errors.remove(position));
        self.has_any.store(!errors.is_empty(), Relaxed);
        if let Some(own) = own {
            return Err(own.error);
        }

        let Some(unseen) = errors.iter_mut().find(|late| !late.reported_to_another_thread) else { return Ok(()) };
        unseen.reported_to_another_thread = true;
        Err(format!("on another thread: {}", unseen.error).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_of_a_thread_that_ended_is_reported_once_and_forgotten() {
        let late = LateErrors::default();
        std::thread::scope(|scope| scope.spawn(|| late.keep("lost".into())).join()).unwrap();
        assert_eq!(late.take().unwrap_err().to_string(), "on another thread: lost");
        late.take().unwrap();
        assert!(!late.has_any.load(Relaxed) && late.errors.lock().is_empty());
    }
}
