//! Reports the fault of one of candle's kernels, such as an index out of range, to every thread that may have caused
//! it.
//!
//! All threads share one [`Stream`](crate::Stream) for each GPU. `redroc` reports a fault once, to
//! whichever thread waits first, and cannot say whose kernel it was. So this module repeats the error
//! to each thread that had work on the stream at the time:
//!
//! 1. Faults get sequence numbers, in the order in which waits find them.
//! 2. When a thread enqueues its first work since its last wait, it notes the next sequence number.
//! 3. The thread's next wait fails if the stream's latest fault has that number or a later one.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use redroc::{Error, ErrorKind, Result};

/// The sequence number of the next fault, on any GPU.
static NEXT_SEQUENCE: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// An entry for each GPU on which this thread has enqueued work since its last wait there.
    static PENDING_WORK: RefCell<Vec<PendingWork>> = const { RefCell::new(Vec::new()) };
}

/// Work that a thread has enqueued on one GPU, and has not yet waited for.
struct PendingWork {
    gpu: usize,
    /// The value of [`NEXT_SEQUENCE`] when the work began. Earlier faults cannot be from this work.
    first_sequence: u64,
}

#[derive(Debug)]
struct Fault {
    sequence: u64,
    error: Error,
}

/// The faults of one GPU's stream.
#[derive(Debug)]
pub(crate) struct Faults {
    gpu: usize,
    /// Locked for the whole of a wait. Otherwise one thread's wait could succeed after another's had
    /// taken a fault from `redroc`, but before that fault was stored here.
    latest: Mutex<Option<Fault>>,
}

impl Faults {
    pub fn new(gpu: usize) -> Self {
        Self { gpu, latest: Mutex::default() }
    }

    /// Notes that the current thread is about to enqueue work on this GPU.
    #[inline]
    pub fn note_pending_work(&self) {
        // The access fails only in a thread that is ending, which will not wait again.
        let _ = PENDING_WORK.try_with(|pending| {
            let mut pending = pending.borrow_mut();
            if pending.iter().all(|work| work.gpu != self.gpu) {
                pending.push(PendingWork { gpu: self.gpu, first_sequence: NEXT_SEQUENCE.load(SeqCst) });
            }
        });
    }

    /// Makes `call`, which must wait for the stream. Even if it succeeds, the result is an error when
    /// another thread's wait has found a fault since the current thread's pending work began.
    pub fn wait(&self, call: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut latest = self.latest.lock();
        if let Err(error) = call() {
            if error.kind() == ErrorKind::Fault {
                // This thread gets the fault now, so its entry is dropped. Otherwise its next wait would repeat the
                // fault.
                self.take_pending_work();
                *latest = Some(Fault { sequence: NEXT_SEQUENCE.fetch_add(1, SeqCst), error: error.clone() });
            }
            return Err(error);
        }

        match (self.take_pending_work(), &*latest) {
            (Some(work), Some(fault)) if fault.sequence >= work.first_sequence => {
                Err(Error::new(ErrorKind::Fault, format!("in the work of this thread or another: {}", fault.error)))
            }
            _ => Ok(()),
        }
    }

    /// Removes the current thread's entry for this GPU, and returns it.
    fn take_pending_work(&self) -> Option<PendingWork> {
        let taken = PENDING_WORK.try_with(|pending| {
            let mut pending = pending.borrow_mut();
            let position = pending.iter().position(|work| work.gpu == self.gpu)?;
            Some(pending.remove(position))
        });
        taken.ok().flatten()
    }
}
