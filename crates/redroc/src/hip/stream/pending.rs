//! Makes GPU work a future that any executor can await.
//!
//! A [`Pending`] is an event and a closure that makes the result. A task that polls it too early leaves its waker in
//! the future's [`Waiter`]. One thread for the whole process polls the events of all waiters, and wakes each task when
//! its event has completed or failed. A stream callback cannot do that job: it would stall its stream, and it never
//! comes once the GPU has faulted.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use super::{HipEvent, HipStream};
use crate::hip::lock::{Mutex, Rank};
use crate::hip::release;
use crate::{Error, ErrorKind, Result};

/// The polling thread's pause starts at this, and grows by an eighth after each round in which no wait ends. So a short
/// wait is noticed soon, and a long one costs few queries. Both limits and the eighth are tuning choices, which affect
/// only that trade.
const SHORTEST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(1);

type MakeResult<T> = Box<dyn FnOnce() -> Result<T> + Send + Sync>;

/// Work that the GPU has been given. Await it or [`wait`](Self::wait) for it, to get its outcome.
///
/// Dropping or forgetting it is safe, and does not cancel the work.
#[must_use = "this does not wait unless it is awaited"]
pub struct Pending<T = ()> {
    event: Arc<HipEvent>,
    waiter: Arc<Waiter>,
    /// `None` once the result has been given.
    make_result: Option<MakeResult<T>>,
}

/// What a future shares with the polling thread.
struct Waiter {
    /// Taken when the future is dropped. If the polling thread were the last to hold an event, it could be destroying
    /// the event and its stream while the process exits and HIP cleans up.
    event: Mutex<Option<Arc<HipEvent>>>,
    /// Set while this waiter is on the polling thread's list.
    waker: Mutex<Option<Waker>>,
}

/// The polling thread's list.
static WAITERS: Mutex<Vec<Weak<Waiter>>> = Mutex::new(Rank::PolledFutures, Vec::new());

impl Waiter {
    /// Has the polling thread wake `waker` when the event completes, in place of any earlier waker.
    fn register(self: &Arc<Self>, waker: &Waker) -> Result<()> {
        let polling_thread = polling_thread()?;
        // Cloning or dropping a waker runs the executor's code, so neither happens under a lock.
        let waker = waker.clone();
        let earlier = self.waker.lock().replace(waker);
        // A waiter that had a waker is on the list already.
        if earlier.is_none() {
            WAITERS.lock().push(Arc::downgrade(self));
            polling_thread.unpark();
        }
        Ok(())
    }

    /// Wakes the task unless its event is still running, and tells whether to poll this waiter again.
    fn poll(&self) -> bool {
        // An error wakes the task too, which then gets the error from its own query.
        let is_running = self.event.lock().as_ref().is_some_and(|event| matches!(event.is_complete(), Ok(false)));
        if is_running {
            return true;
        }
        let waker = self.waker.lock().take();
        if let Some(waker) = waker {
            // One executor's panic must not leave every other future pending.
            let _ = std::panic::catch_unwind(|| waker.wake());
        }
        false
    }
}

/// The polling thread, which starts on first use.
fn polling_thread() -> Result<Thread> {
    static THREAD: Mutex<Option<Thread>> = Mutex::new(Rank::PollingThread, None);

    let mut slot = THREAD.lock();
    if let Some(thread) = &*slot {
        return Ok(thread.clone());
    }
    let started = thread::Builder::new()
        .name("redroc futures".into())
        .spawn(poll_waiters_for_ever)
        .map_err(|error| Error::new(ErrorKind::Other, format!("cannot start a thread: {error}")))?;
    Ok(slot.insert(started.thread().clone()).clone())
}

fn poll_waiters_for_ever() {
    let mut pause = SHORTEST_PAUSE;
    loop {
        // The list is taken out of its lock, since a task that is woken may register again at once.
        let mut waiters = std::mem::take(&mut *WAITERS.lock());
        let count_before = waiters.len();
        waiters.retain(|waiter| waiter.upgrade().is_some_and(|waiter| waiter.poll()));

        let are_all_still_waiting = count_before > 0 && waiters.len() == count_before;
        pause = if are_all_still_waiting { (pause + pause / 8).min(LONGEST_PAUSE) } else { SHORTEST_PAUSE };

        let is_idle = waiters.is_empty();
        WAITERS.lock().append(&mut waiters);
        if is_idle { thread::park() } else { thread::park_timeout(pause) }
    }
}

impl<T> Pending<T> {
    /// A future for an event. `make_result` runs only once the event has completed without a fault.
    pub(in crate::hip) fn new(
        event: HipEvent,
        make_result: impl FnOnce() -> Result<T> + Send + Sync + 'static,
    ) -> Self {
        let event = Arc::new(event);
        let waiter =
            Waiter { event: Mutex::new(Rank::PolledEvent, Some(event.clone())), waker: Mutex::new(Rank::Waker, None) };
        Self { event, waiter: Arc::new(waiter), make_result: Some(Box::new(make_result)) }
    }

    /// Blocks the thread until the work is done.
    ///
    /// # Errors
    ///
    /// As for [`HipEvent::synchronize`]. It also fails with [`ErrorKind::OutOfMemory`] if the host has no room for the
    /// result, and with [`ErrorKind::InvalidArgument`] if polling has already given the result.
    pub fn wait(mut self) -> Result<T> {
        self.event.synchronize()?;
        self.take_result()
    }

    /// The event must have completed.
    fn take_result(&mut self) -> Result<T> {
        // A kernel's or a callback's panic on the stream takes the place of the result.
        self.event.stream.take_failure()?;
        match self.make_result.take() {
            Some(make_result) => make_result(),
            None => Err(Error::invalid("this future has already given its result")),
        }
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        // Inside a stream callback, where HIP cannot be called, `now_or_later` runs the closure on another thread.
        let waiter = self.waiter.clone();
        release::now_or_later(move || {
            let event = waiter.event.lock().take();
            let waker = waiter.waker.lock().take();
            // Their destructors take other locks and run the executor's code, so they run outside these two locks.
            drop(event);
            drop(waker);
        });
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        if self.event.is_complete()? {
            return Poll::Ready(self.take_result());
        }
        self.waiter.register(context.waker())?;
        Poll::Pending
    }
}

impl IntoFuture for HipEvent {
    type Output = Result<()>;
    type IntoFuture = Pending;

    fn into_future(self) -> Pending {
        Pending::new(self, || Ok(()))
    }
}

impl HipStream {
    /// A future for all of the stream's work so far.
    ///
    /// # Errors
    ///
    /// As for [`record_event`](Self::record_event).
    pub fn completion(self: &Arc<Self>) -> Result<Pending> {
        Ok(self.record_event()?.into_future())
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").field("event", &self.event).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::task::Wake;

    use super::*;
    use crate::hip::HipContext;

    /// Stands for an executor's task. Its destructor waits for a stream, and counts that it has.
    struct Task {
        stream: Arc<HipStream>,
        drops: Arc<AtomicUsize>,
    }

    impl Wake for Task {
        fn wake(self: Arc<Self>) {}
    }

    impl Drop for Task {
        fn drop(&mut self) {
            self.stream.completion().unwrap().wait().unwrap();
            self.drops.fetch_add(1, SeqCst);
        }
    }

    #[test]
    fn a_replaced_waker_may_use_the_gpu_as_it_is_dropped() {
        let context = HipContext::new(0).unwrap();
        let stream = context.new_stream().unwrap();
        let waiter =
            Arc::new(Waiter { event: Mutex::new(Rank::PolledEvent, None), waker: Mutex::new(Rank::Waker, None) });
        let drops = Arc::new(AtomicUsize::new(0));
        // With a waker already set, the polling thread is never told of this waiter.
        *waiter.waker.lock() = Some(Arc::new(Task { stream, drops: drops.clone() }).into());

        // This drops the task. If that happened under the waker's lock, the check of the order of locks would panic.
        waiter.register(Waker::noop()).unwrap();
        assert_eq!(drops.load(SeqCst), 1);
    }
}
