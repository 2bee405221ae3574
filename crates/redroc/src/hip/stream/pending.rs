//! GPU work as a future, for any executor.
//!
//! One thread polls the events that tasks are waiting for. A callback would stall its stream, and
//! never comes once the GPU has faulted.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use parking_lot::Mutex;

use super::{HipEvent, HipStream};
use crate::{Error, ErrorKind, Result};

/// The pause between looks starts short, and grows with the wait.
const SHORTEST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(1);

type Finish<T> = Box<dyn FnOnce() -> Result<T> + Send + Sync>;

/// Work that the GPU has been given. Await it or [`wait`](Self::wait) for it, to get its outcome.
///
/// Dropping or forgetting it is safe, and does not cancel the work.
#[must_use = "this does not wait unless it is awaited"]
pub struct Pending<T = ()> {
    event: Arc<HipEvent>,
    watch: Arc<Watch>,
    finish: Option<Finish<T>>,
}

struct Watch {
    /// Taken when the future ends. If the watcher were the last to hold an event, it could be ending
    /// that and its stream while the process exits and HIP cleans up.
    event: Mutex<Option<Arc<HipEvent>>>,
    /// Set while the watcher has this on its list.
    waker: Mutex<Option<Waker>>,
}

static WATCHED: Mutex<Vec<Weak<Watch>>> = Mutex::new(Vec::new());
static WATCHER: Mutex<Option<Thread>> = Mutex::new(None);

fn watch_events() {
    let mut pause = SHORTEST_PAUSE;
    loop {
        let mut watched = std::mem::take(&mut *WATCHED.lock());
        let before = watched.len();
        watched.retain(|watch| {
            let Some(watch) = watch.upgrade() else { return false };
            let running = watch.event.lock().as_ref().is_some_and(|event| matches!(event.is_complete(), Ok(false)));
            if !running && let Some(waker) = { watch.waker.lock().take() } {
                // One executor's panic must not leave every other future pending.
                let _ = std::panic::catch_unwind(|| waker.wake());
            }
            running
        });
        pause =
            if watched.len() < before || before == 0 { SHORTEST_PAUSE } else { (pause + pause / 8).min(LONGEST_PAUSE) };
        let idle = watched.is_empty();
        WATCHED.lock().append(&mut watched);
        if idle { thread::park() } else { thread::park_timeout(pause) }
    }
}

fn watch(watch: &Arc<Watch>, waker: &Waker) -> Result<()> {
    let mut watcher = WATCHER.lock();
    if watcher.is_none() {
        let started = thread::Builder::new().name("redroc futures".into()).spawn(watch_events);
        *watcher = Some(
            started
                .map_err(|error| Error::new(ErrorKind::Other, format!("cannot start a thread: {error}")))?
                .thread()
                .clone(),
        );
    }
    let earlier = watch.waker.lock().replace(waker.clone());
    if earlier.is_none() {
        WATCHED.lock().push(Arc::downgrade(watch));
        watcher.iter().for_each(Thread::unpark);
    }
    Ok(())
}

impl<T> Pending<T> {
    /// `finish` runs only once the event has completed without a fault.
    pub(in crate::hip) fn new(event: HipEvent, finish: impl FnOnce() -> Result<T> + Send + Sync + 'static) -> Self {
        let event = Arc::new(event);
        let watch = Arc::new(Watch { event: Mutex::new(Some(event.clone())), waker: Mutex::new(None) });
        Self { event, watch, finish: Some(Box::new(finish)) }
    }

    /// Blocks the thread until the work is done.
    pub fn wait(mut self) -> Result<T> {
        self.event.synchronize()?;
        self.outcome()
    }

    fn outcome(&mut self) -> Result<T> {
        self.event.stream.take_failure()?;
        self.finish.take().ok_or_else(|| Error::invalid("this future has already given its result"))?()
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        let watch = self.watch.clone();
        super::outside_callback(move || {
            // Dropped only once both locks are free.
            let event = watch.event.lock().take();
            let waker = watch.waker.lock().take();
            drop((event, waker));
        });
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        if self.event.is_complete()? {
            return Poll::Ready(self.outcome());
        }
        watch(&self.watch, context.waker())?;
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
    /// A future for all of its work so far.
    pub fn completion(self: &Arc<Self>) -> Result<Pending> {
        Ok(self.record_event()?.into_future())
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").field("event", &self.event).finish_non_exhaustive()
    }
}
