//! Streams, which queue work on a GPU, and the things that order that work.
//!
//! This file creates, waits for and drops a [`HipStream`]. The rest of a stream's work is in these modules:
//!
//! | Module | Job |
//! | --- | --- |
//! | [`queue`] | What the stream's lock guards, and the *epochs* that tell when a resource may be dropped. |
//! | [`order`] | Orders the work on a buffer that moves between streams. |
//! | [`event`], [`pending`], [`callback`] | Let the host or another stream wait for a point in the work. |
//! | [`graph`] | Captures work, and replays it. |
//! | [`status`], [`failures`] | Carry kernels' and callbacks' panics to the next synchronisation. |
//!
//! A stream has two locks, since waiting must not hold up the threads that enqueue. Enqueuing holds `queue`. Waiting
//! holds only a read of `is_capturing`, because a wait would invalidate a *capture* that began during it. A capture
//! records the stream's work into a graph without running it.

mod callback;
mod event;
mod failures;
mod graph;
mod order;
mod pending;
mod queue;
mod status;

use std::fmt;
use std::sync::Arc;

use redroc_sys::hip::{
    hipEventDisableTiming, hipStream_t, hipStreamDestroy, hipStreamNonBlocking, ihipEvent_t, ihipStream_t,
};

pub use event::HipEvent;
pub(super) use failures::SharedFailures;
use failures::StreamFailures;
pub use graph::HipGraph;
pub(super) use graph::outside_all_captures;
use graph::refused_in_capture;
pub(super) use order::LastStream;
pub use pending::Pending;
pub(super) use queue::Queue;
pub(super) use status::register_fault_message;

use super::call::{check_may_use_gpu, is_done};
use super::handle::Handle;
use super::lock::{Mutex, Rank, RwLock};
use super::{HipContext, release};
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
    /// Whether `queue` has a capture. A thread holds a read of this to keep a capture from beginning or ending.
    is_capturing: RwLock<bool>,
    /// Recorded, under the lock of `queue`, when a buffer leaves for another stream.
    handover_event: Handle<ihipEvent_t>,
    /// What the next synchronisation has to report. Callbacks and the context refer to it too.
    failures: Arc<Mutex<StreamFailures>>,
}

/// What [`HipStream::finish_epoch`] does if another thread holds the queue's lock.
#[derive(Clone, Copy)]
enum IfLocked {
    Wait,
    /// Leaves the resources for a later call to drop.
    Skip,
}

impl HipContext {
    /// Creates a stream. It does not synchronise with HIP's null stream.
    ///
    /// # Errors
    ///
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if the GPU has no room for a stream, and the
    /// [common errors](crate::hip#common-errors).
    pub fn new_stream(self: &Arc<Self>) -> Result<Arc<HipStream>> {
        // `get!` checks the status, and returns what the call writes through `raw`.
        // SAFETY: this call takes the result's place and an integer.
        self.create_stream(|| unsafe { get!(|raw| hip::hipStreamCreateWithFlags(raw, hipStreamNonBlocking)) })
    }

    /// Creates a stream with a priority.
    ///
    /// # Errors
    ///
    /// As for [`new_stream`](Self::new_stream).
    pub fn new_stream_with_priority(self: &Arc<Self>, priority: Priority) -> Result<Arc<HipStream>> {
        let mut lowest = 0;
        let mut highest = 0;
        self.bind_to_thread()?;
        // SAFETY: both arguments are places for results.
        unsafe { call!(hip::hipDeviceGetStreamPriorityRange(&mut lowest, &mut highest)) }?;

        let level = match priority {
            Priority::Low => lowest,
            Priority::Normal => 0,
            Priority::High => highest,
        };
        // SAFETY: this call takes the result's place and integers.
        self.create_stream(|| unsafe { get!(|raw| hip::hipStreamCreateWithPriority(raw, hipStreamNonBlocking, level)) })
    }

    /// Takes ownership of the new stream that `create` returns.
    fn create_stream(self: &Arc<Self>, create: impl Fn() -> Result<hipStream_t>) -> Result<Arc<HipStream>> {
        let raw = self.with_retry(create)?;
        // SAFETY: both callers' closures create a stream.
        HipStream::from_handle(self, unsafe { Handle::owned(raw, hipStreamDestroy) })
    }
}

impl HipStream {
    fn from_handle(context: &Arc<HipContext>, handle: Handle<ihipStream_t>) -> Result<Arc<Self>> {
        let handover_event = event::create(context, hipEventDisableTiming)?;
        let stream = Arc::new(Self {
            handle,
            context: context.clone(),
            queue: Mutex::new(Rank::StreamQueue, Queue::default()),
            is_capturing: RwLock::new(Rank::StreamCapture, false),
            handover_event,
            failures: context.failures.add_stream(),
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
    ///
    /// # Errors
    ///
    /// Only the [common errors](crate::hip#common-errors).
    pub unsafe fn from_raw(context: &Arc<HipContext>, raw: hipStream_t) -> Result<Arc<Self>> {
        // SAFETY: the caller's promise.
        Self::from_handle(context, unsafe { Handle::borrowed(raw) })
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
    ///
    /// # Errors
    ///
    /// Only the [common errors](crate::hip#common-errors).
    pub fn priority(&self) -> Result<Priority> {
        // SAFETY: the stream is live.
        let level: i32 = unsafe { get!(|level| hip::hipStreamGetPriority(self.as_raw(), level)) }?;
        // In HIP, a lower number is a higher priority.
        Ok(match level {
            ..0 => Priority::High,
            0 => Priority::Normal,
            1.. => Priority::Low,
        })
    }

    /// Waits for all of the stream's work so far.
    ///
    /// # Errors
    ///
    /// - [`Fault`](crate::ErrorKind::Fault), once, if a callback of this stream has panicked, or if a kernel that this
    ///   stream's work depends on has panicked or failed a check.
    /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) while the stream is capturing.
    /// - The [common errors](crate::hip#common-errors).
    pub fn synchronize(&self) -> Result<()> {
        if self.wait_until_idle()?.is_none() {
            return Err(refused_in_capture("waiting for a stream"));
        }
        self.take_failure()
    }

    /// Whether all of the stream's work so far is done.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) while the stream is capturing, and the
    /// [common errors](crate::hip#common-errors).
    pub fn is_idle(&self) -> Result<bool> {
        self.outside_capture("querying a stream", || self.query_is_idle())
    }

    fn query_is_idle(&self) -> Result<bool> {
        // SAFETY: the stream is live.
        is_done(unsafe { call!(hip::hipStreamQuery(self.as_raw())) })
    }

    /// Whether HIP says that the stream has unfinished work. Unlike `is_idle`, this takes no lock.
    #[allow(dead_code, reason = "only Linux has an exit handler")]
    pub(super) fn is_running_work(&self) -> bool {
        let is_idle = self.context.bind_to_thread().and_then(|()| self.query_is_idle());
        matches!(is_idle, Ok(false))
    }

    /// Makes this stream's later work wait for the other stream's work so far.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) while either stream is capturing, and the
    /// [common errors](crate::hip#common-errors).
    pub fn join(self: &Arc<Self>, other: &Arc<Self>) -> Result<()> {
        self.wait(&other.record_event()?)
    }

    /// Runs `call`, and keeps a capture from beginning meanwhile.
    ///
    /// If the stream is capturing, this gives `None` without running `call`. Such a stream has no work in flight, so a
    /// caller that meant to wait can take the work as done.
    fn unless_capturing<R>(&self, call: impl FnOnce() -> Result<R>) -> Result<Option<R>> {
        check_may_use_gpu()?;
        let is_capturing = self.is_capturing.read_unrecorded();
        if *is_capturing { Ok(None) } else { call().map(Some) }
    }

    /// Runs steps that must all really run, so no capture may begin between them and record the rest into a graph. If
    /// the stream is capturing, this fails with an error that names the operation as `what`.
    pub(crate) fn outside_capture<R>(&self, what: &str, steps: impl FnOnce() -> Result<R>) -> Result<R> {
        self.unless_capturing(steps)?.ok_or_else(|| refused_in_capture(what))
    }

    /// Runs `work`, and tells whether what it enqueued went into a graph instead of running.
    pub(super) fn was_captured(&self, work: impl FnOnce() -> Result<()>) -> Result<bool> {
        check_may_use_gpu()?;
        let is_capturing = self.is_capturing.read_unrecorded();
        work()?;
        Ok(*is_capturing)
    }

    /// Drops the modules and handles that were last used in or before `epoch`, whose work must be done. An epoch is a
    /// numbered stretch of the stream's work, which ends at an event or a wait.
    fn finish_epoch(&self, epoch: u64, if_locked: IfLocked) {
        // Notes the kernel faults in that work, for the next synchronisation to report.
        self.failures.lock().finish_epoch(epoch);
        // A library's handle may free memory on this stream as it is dropped, which a capture would record.
        let _ = self.unless_capturing(|| {
            let queue = match if_locked {
                IfLocked::Wait => Some(self.queue.lock()),
                IfLocked::Skip => self.queue.try_lock(),
            };
            if let Some(mut queue) = queue {
                // The resources' destructors may lock any stream, so they run after the queue is unlocked.
                let finished = queue.take_finished(epoch);
                drop(queue);
                drop(finished);
            }
            Ok(())
        });
    }

    /// Waits for the work so far, and drops the resources that it needed. Unlike `synchronize`, this leaves the
    /// stream's failures unreported. It gives `None` if the stream is capturing, and so has no work in flight.
    pub(super) fn wait_until_idle(&self) -> Result<Option<()>> {
        let done_epoch = self.unless_capturing(|| {
            // The epoch ends before the wait, so that work which other threads enqueue meanwhile does not count as
            // done.
            let epoch = self.queue.lock().end_epoch();
            self.synchronize_in_hip()?;
            Ok(epoch)
        })?;
        let Some(done_epoch) = done_epoch else { return Ok(None) };
        self.finish_epoch(done_epoch, IfLocked::Wait);
        Ok(Some(()))
    }

    /// HIP's own wait, which takes none of this crate's locks.
    fn synchronize_in_hip(&self) -> Result<()> {
        self.context.bind_to_thread()?;
        // SAFETY: the stream is live.
        unsafe { call!(hip::hipStreamSynchronize(self.as_raw())) }?;
        self.context.check_for_fault()
    }

    /// Reports a kernel fault or a callback's panic that this stream has not reported yet.
    pub(super) fn take_failure(&self) -> Result<()> {
        self.failures.lock().take()
    }
}

impl Drop for HipStream {
    fn drop(&mut self) {
        // The release may run later on another thread, so it takes what it needs out of `self`.
        // SAFETY: a null handle that is only borrowed is never used; this value is going away.
        let handle = std::mem::replace(&mut self.handle, unsafe { Handle::borrowed(std::ptr::null_mut()) });
        let context = self.context.clone();
        let queue = std::mem::take(self.queue.get_mut());
        let failures = self.failures.clone();

        release::now_or_later(move || {
            // The modules and graphs that the queue holds must outlast their work.
            if context.bind_to_thread().is_ok() {
                // SAFETY: the stream is live.
                let _ = unsafe { call!(hip::hipStreamSynchronize(handle.raw())) };
            }
            // The stream's unreported kernel faults go to the context, for `HipContext::synchronize` to report.
            context.failures.adopt_faults(&mut failures.lock());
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

    /// Stands for a library's handle. Its destructor asks for a capture, and reports whether one began meanwhile.
    struct SlowHandle {
        ask_for_capture: Sender<()>,
        capture_began: std::sync::Mutex<Receiver<()>>,
        report_overlap: Sender<bool>,
    }

    impl Drop for SlowHandle {
        fn drop(&mut self) {
            self.ask_for_capture.send(()).unwrap();
            // A correct stream holds the capture back, so this times out. The length of the wait is arbitrary.
            let began = self.capture_began.get_mut().unwrap().recv_timeout(Duration::from_millis(200));
            self.report_overlap.send(began.is_ok()).unwrap();
        }
    }

    #[test]
    fn no_capture_begins_while_a_finished_handle_ends() {
        // Waiting for the stream, and waiting for an event, each drop what the finished work held.
        for by_event in [false, true] {
            let stream = HipContext::new(0).unwrap().new_stream().unwrap();
            let (ask_for_capture, asked) = channel();
            let (announce_capture, capture_began) = channel();
            let (report_overlap, overlapped) = channel();
            let handle = SlowHandle { ask_for_capture, capture_began: capture_began.into(), report_overlap };
            // The stream now has the only reference, so the wait below runs the handle's destructor.
            stream.lock().unwrap().hold_on_stream(Arc::new(handle));

            let same_stream = stream.clone();
            let capturing = std::thread::spawn(move || {
                asked.recv().unwrap();
                let record = || {
                    let _ = announce_capture.send(());
                    Ok(())
                };
                same_stream.capture(record).map(drop)
            });

            if by_event {
                stream.record_event().unwrap().synchronize().unwrap();
            } else {
                stream.synchronize().unwrap();
            }
            assert!(!overlapped.recv().unwrap());
            capturing.join().unwrap().unwrap();
        }
    }

    /// A maths routine converts and drops its caller's arguments inside `outside_capture`.
    #[test]
    fn a_users_code_inside_a_routine_may_take_locks_of_any_rank() {
        let stream = HipContext::new(0).unwrap().new_stream().unwrap();
        let users_code = || {
            let other = HipContext::new(0)?.new_stream()?;
            other.completion()?.wait()?;
            other.capture(|| Ok(())).map(drop)
        };
        stream.outside_capture("a routine", users_code).unwrap();
    }

    #[test]
    #[cfg(debug_assertions)]
    #[should_panic(expected = "rank StreamCapture is taken out of order, while one of rank StreamQueue is held")]
    fn waiting_under_a_streams_lock_is_caught() {
        let context = HipContext::new(0).unwrap();
        let locked = context.new_stream().unwrap();
        let other = context.new_stream().unwrap();
        let _queue = locked.lock().unwrap();
        // A wait reads `is_capturing`, whose rank requires it to be locked before any stream's queue.
        other.synchronize().unwrap();
    }
}
