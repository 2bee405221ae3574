//! Reports a bad index on a stream that is [shared](super::Queue::share).
//!
//! Other code's waits on that stream must hear of it too, so the kernel reports through the stream and not through a
//! [check](crate::checks). `redroc` then tells whichever thread waits first, once, and cannot say whose work it was. So
//! every thread that had work on the stream at the time is told, by its own next wait.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use redroc::{Error, ErrorKind, Result};

/// How many have been found, on any GPU.
static FOUND: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// Each GPU that this thread has given work since its last wait, with [`FOUND`] at the first of it.
    static UNWAITED: RefCell<Vec<(usize, u64)>> = const { RefCell::new(Vec::new()) };
}

#[derive(Debug)]
pub(super) struct Faults {
    gpu: usize,
    /// With the number found before it. Locked for a whole wait, so that none ends before a find is noted.
    latest: Mutex<Option<(u64, Error)>>,
}

impl Faults {
    pub fn new(gpu: usize) -> Self {
        Self { gpu, latest: Mutex::default() }
    }

    /// Notes that this thread is about to enqueue work.
    #[inline]
    pub fn expose(&self) {
        // A thread that is ending will not wait again.
        let _ = UNWAITED.try_with(|unwaited| {
            let mut unwaited = unwaited.borrow_mut();
            if unwaited.iter().all(|&(gpu, _)| gpu != self.gpu) {
                unwaited.push((self.gpu, FOUND.load(SeqCst)));
            }
        });
    }

    /// Makes a call that waits for the stream.
    pub fn wait(&self, call: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut latest = self.latest.lock();
        match call() {
            Err(error) if error.kind() == ErrorKind::Fault => {
                self.end_exposure();
                *latest = Some((FOUND.fetch_add(1, SeqCst), error.clone()));
                Err(error)
            }
            Err(error) => Err(error),
            Ok(()) => match (self.end_exposure(), &*latest) {
                (Some(since), Some((number, error))) if since <= *number => {
                    Err(Error::new(ErrorKind::Fault, format!("in the work of this thread or another: {error}")))
                }
                _ => Ok(()),
            },
        }
    }

    fn end_exposure(&self) -> Option<u64> {
        let take = |unwaited: &RefCell<Vec<(usize, u64)>>| {
            unwaited.borrow_mut().extract_if(.., |(gpu, _)| *gpu == self.gpu).next()
        };
        UNWAITED.try_with(take).ok().flatten().map(|(_, since)| since)
    }
}
