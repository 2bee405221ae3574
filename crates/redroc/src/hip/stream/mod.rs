//! Streams, and the things that order work on them.

mod callback;
mod event;
mod failure;
mod graph;
mod order;
mod pending;

use std::fmt;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard, RwLock};
use redroc_sys::hip::{
    hipEventDisableTiming, hipStream_t, hipStreamDestroy, hipStreamNonBlocking, ihipEvent_t, ihipStream_t,
};

pub(crate) use callback::outside_callback;
pub(super) use callback::{defer, refuse_in_callback};
pub use event::HipEvent;
use failure::Failures;
pub(super) use failure::{StatusWords, number_kernel};
pub use graph::HipGraph;
pub(super) use graph::outside_all_captures;
pub(super) use order::{LastUse, Queue};
pub use pending::Pending;

use super::HipContext;
use super::call::is_done;
use super::handle::Handle;
use crate::Result;

/// Which streams a busy GPU serves first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Priority {
    /// The lowest that the GPU has, which may be the same as `Normal`.
    Low,
    /// That of [`HipContext::new_stream`].
    #[default]
    Normal,
    /// The highest that the GPU has.
    High,
}

/// A queue of work on one GPU. Its work runs in order, and may overlap with other streams'.
///
/// Any number of threads may use a stream at once. It lives on while a buffer remembers it.
pub struct HipStream {
    handle: Handle<ihipStream_t>,
    context: Arc<HipContext>,
    /// Held while anything is enqueued.
    queue: Mutex<Queue>,
    /// Whether it is capturing. Read while waiting, which would spoil a capture that began meanwhile.
    capturing: RwLock<bool>,
    /// Recorded, under the lock, when a buffer leaves for another stream.
    handover: Handle<ihipEvent_t>,
    /// For the next synchronisation to report.
    failures: Arc<Mutex<Failures>>,
}

impl HipContext {
    /// Creates a stream. It does not synchronise with HIP's null stream.
    pub fn new_stream(self: &Arc<Self>) -> Result<Arc<HipStream>> {
        // SAFETY: this call takes the result's place and an integer.
        self.own_stream(|| unsafe { get!(|raw| hip::hipStreamCreateWithFlags(raw, hipStreamNonBlocking)) })
    }

    /// Creates a stream with a priority.
    pub fn new_stream_with_priority(self: &Arc<Self>, priority: Priority) -> Result<Arc<HipStream>> {
        let mut lowest = 0;
        let mut highest = 0;
        self.bind_to_thread()?;
        // SAFETY: both arguments are places for results.
        unsafe { call!(hip::hipDeviceGetStreamPriorityRange(&mut lowest, &mut highest)) }?;
        let level = [lowest, 0, highest][priority as usize];
        // SAFETY: this call takes the result's place and integers.
        self.own_stream(|| unsafe { get!(|raw| hip::hipStreamCreateWithPriority(raw, hipStreamNonBlocking, level)) })
    }

    fn own_stream(self: &Arc<Self>, create: impl Fn() -> Result<hipStream_t>) -> Result<Arc<HipStream>> {
        let new = self.with_retry(create)?;
        // SAFETY: both callers' closures create a stream.
        HipStream::around(self, unsafe { Handle::owned(new, hipStreamDestroy) })
    }
}

impl HipStream {
    fn around(context: &Arc<HipContext>, handle: Handle<ihipStream_t>) -> Result<Arc<Self>> {
        let handover = event::create(context, hipEventDisableTiming)?;
        let stream = Arc::new(Self {
            handle,
            context: context.clone(),
            queue: Mutex::default(),
            capturing: RwLock::default(),
            handover,
            failures: context.new_failures(),
        });
        context.register_stream(&stream);
        Ok(stream)
    }

    /// Wraps a stream that other code made, or the null stream, without taking ownership.
    ///
    /// # Safety
    ///
    /// `raw` must be a stream of this context's GPU, and other code must not capture it. It must
    /// stay valid while the result lives, which buffers and the allocator's cache prolong: drop the
    /// buffers that were used on it and call [`HipContext::trim`] before it is destroyed.
    pub unsafe fn from_raw(context: &Arc<HipContext>, raw: hipStream_t) -> Result<Arc<Self>> {
        // SAFETY: the caller's promise.
        Self::around(context, unsafe { Handle::borrowed(raw) })
    }

    /// HIP's handle, valid while this stream lives.
    #[inline]
    pub fn as_raw(&self) -> hipStream_t {
        self.handle.raw()
    }

    /// The GPU that it runs on.
    #[inline]
    pub fn context(&self) -> &Arc<HipContext> {
        &self.context
    }

    /// The priority that HIP gave it.
    pub fn priority(&self) -> Result<Priority> {
        // SAFETY: the stream is live.
        let level: i32 = unsafe { get!(|level| hip::hipStreamGetPriority(self.as_raw(), level)) }?;
        Ok([Priority::High, Priority::Normal, Priority::Low][(level.signum() + 1) as usize])
    }

    /// Waits for all of its work so far.
    pub fn synchronize(&self) -> Result<()> {
        self.wait_until_idle()?.ok_or_else(|| graph::refusal("waiting for a stream"))?;
        self.take_failure()
    }

    /// Whether all of its work so far is done.
    pub fn is_idle(&self) -> Result<bool> {
        // SAFETY: the stream is live.
        self.outside_capture("querying a stream", || is_done(unsafe { call!(hip::hipStreamQuery(self.as_raw())) }))
    }

    /// Whether HIP says that it has unfinished work. Unlike `is_idle`, this takes no lock.
    #[allow(dead_code, reason = "only Linux has an exit handler")]
    pub(super) fn is_running_work(&self) -> bool {
        // SAFETY: the stream is live.
        let query = || unsafe { call!(hip::hipStreamQuery(self.as_raw())) };
        matches!(is_done(self.context.bind_to_thread().and_then(|()| query())), Ok(false))
    }

    /// Makes its later work wait for the other stream's work so far.
    pub fn join(self: &Arc<Self>, other: &Arc<Self>) -> Result<()> {
        self.wait(&other.record_event()?)
    }

    /// Waits or queries. `None` says that the stream is capturing, and so has no work in flight.
    fn unless_capturing<R>(&self, call: impl FnOnce() -> Result<R>) -> Result<Option<R>> {
        refuse_in_callback()?;
        let capturing = self.capturing.read_recursive();
        if *capturing { Ok(None) } else { call().map(Some) }
    }

    /// Runs steps that must all take effect, with no capture beginning between them.
    pub(crate) fn outside_capture<R>(&self, what: &str, steps: impl FnOnce() -> Result<R>) -> Result<R> {
        self.unless_capturing(steps)?.ok_or_else(|| graph::refusal(what))
    }

    /// Runs `work`, and tells whether what it enqueued was only captured.
    pub(super) fn was_captured(&self, work: impl FnOnce() -> Result<()>) -> Result<bool> {
        refuse_in_callback()?;
        let capturing = self.capturing.read_recursive();
        work().map(|()| *capturing)
    }

    /// Lets go of what the work up to an epoch needed, now that it is done, if `lock` gets the queue.
    fn release(&self, epoch: u64, lock: fn(&Mutex<Queue>) -> Option<MutexGuard<'_, Queue>>) {
        self.failures.lock().settle(epoch);
        // A library's handle may free memory on this stream, which a capture would record.
        let _ = self.unless_capturing(|| {
            let released = lock(&self.queue).map(|mut queue| queue.release(epoch));
            drop(released);
            Ok(())
        });
    }

    pub(super) fn wait_until_idle(&self) -> Result<Option<()>> {
        let epoch = self.unless_capturing(|| {
            let epoch = self.queue.lock().end_epoch();
            self.drain().map(|()| epoch)
        });
        Ok(epoch?.map(|epoch| self.release(epoch, |queue| Some(queue.lock()))))
    }

    fn drain(&self) -> Result<()> {
        self.context.bind_to_thread()?;
        // SAFETY: the stream is live.
        unsafe { call!(hip::hipStreamSynchronize(self.as_raw())) }?;
        self.context.check_for_fault()
    }

    pub(super) fn take_failure(&self) -> Result<()> {
        self.failures.lock().take()
    }
}

impl Drop for HipStream {
    fn drop(&mut self) {
        // SAFETY: a null handle that is only borrowed is never used; this value is going away.
        let handle = std::mem::replace(&mut self.handle, unsafe { Handle::borrowed(std::ptr::null_mut()) });
        let context = self.context.clone();
        let queue = std::mem::take(self.queue.get_mut());
        let failures = self.failures.clone();
        outside_callback(move || {
            // The modules and graphs that the queue holds must outlast their work.
            // SAFETY: the stream is live.
            let _ = context.bind_to_thread().and_then(|()| unsafe { call!(hip::hipStreamSynchronize(handle.raw())) });
            context.adopt_panics(&mut failures.lock());
            drop(queue);
        });
    }
}

impl fmt::Debug for HipStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HipStream")
            .field("gpu", &self.context.ordinal())
            .field("raw", &self.as_raw())
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Receiver, Sender, channel};
    use std::time::Duration;

    use super::*;

    /// Stands for a library's handle. As it ends, it asks for a capture and reports whether one began.
    struct Slow {
        ask: Sender<()>,
        began: Mutex<Receiver<()>>,
        report: Sender<bool>,
    }

    impl Drop for Slow {
        fn drop(&mut self) {
            self.ask.send(()).unwrap();
            self.report.send(self.began.lock().recv_timeout(Duration::from_millis(200)).is_ok()).unwrap();
        }
    }

    #[test]
    fn no_capture_begins_while_a_finished_handle_ends() {
        for by_event in [false, true] {
            let stream = HipContext::new(0).unwrap().new_stream().unwrap();
            let (ask, asked) = channel();
            let (begin, began) = channel();
            let (report, overlapped) = channel();
            stream.lock().unwrap().keep(Arc::new(Slow { ask, began: Mutex::new(began), report }));
            let other = stream.clone();
            let capturing = std::thread::spawn(move || {
                asked.recv().unwrap();
                let record = || {
                    let _ = begin.send(());
                    Ok(())
                };
                other.capture(record).map(drop)
            });
            if by_event { stream.record_event().unwrap().synchronize() } else { stream.synchronize() }.unwrap();
            assert!(!overlapped.recv().unwrap());
            capturing.join().unwrap().unwrap();
        }
    }
}
