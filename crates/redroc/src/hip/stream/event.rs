//! Events: points in a stream's work, which the host and other streams can wait for.
//!
//! An event is recorded once, when it is made. Recording ends one of the stream's [epochs](super::queue), the numbered
//! stretches of its work, so finding an event complete also lets the stream drop what the work before the event needed.
//!
//! A graph capture waits for its stream before it begins. So while an event's stream is capturing, the event counts as
//! complete, and HIP is not asked.

use std::sync::Arc;
use std::time::Duration;

use redroc_sys::hip::{hipEvent_t, hipEventDefault, hipEventDestroy, hipEventDisableTiming, ihipEvent_t};

use super::{HipStream, IfLocked};
use crate::hip::HipContext;
use crate::hip::call::is_done;
use crate::hip::handle::Handle;
use crate::{Error, Result};

/// A point in a stream's work, which the host or other streams can wait for. It can be awaited.
#[derive(Debug)]
pub struct HipEvent {
    handle: Handle<ihipEvent_t>,
    /// Kept alive because HIP looks at an event's stream whenever the event is used.
    pub(super) stream: Arc<HipStream>,
    /// Whether HIP notes the time at which the event completes.
    timed: bool,
    /// The stream's epoch that it ends, if this crate recorded it.
    epoch: Option<u64>,
}

/// Creates an event on a GPU, without recording it.
pub(super) fn create(context: &HipContext, flags: u32) -> Result<Handle<ihipEvent_t>> {
    context.bind_to_thread()?;
    // `get!` checks the status, and returns what the call writes through `raw`.
    // SAFETY: this call takes the result's place and an integer.
    let raw = unsafe { get!(|raw| hip::hipEventCreateWithFlags(raw, flags)) }?;
    // SAFETY: the event is new.
    Ok(unsafe { Handle::owned(raw, hipEventDestroy) })
}

impl HipStream {
    /// Marks the end of the stream's work so far.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) while the stream is capturing, and the
    /// [common errors](crate::hip#common-errors).
    pub fn record_event(self: &Arc<Self>) -> Result<HipEvent> {
        // Without timing.
        self.record(false)
    }

    /// Marks the end of the stream's work so far, and notes when the GPU gets there.
    ///
    /// # Errors
    ///
    /// As for [`record_event`](Self::record_event).
    pub fn record_timed_event(self: &Arc<Self>) -> Result<HipEvent> {
        self.record(true)
    }

    fn record(self: &Arc<Self>, timed: bool) -> Result<HipEvent> {
        let flags = if timed { hipEventDefault } else { hipEventDisableTiming };
        let handle = create(&self.context, flags)?;

        let mut queue = self.lock()?;
        queue.refuse_in_capture("recording an event")?;
        // SAFETY: the event and the stream are live, and on the same GPU.
        unsafe { call!(hip::hipEventRecord(handle.raw(), self.as_raw())) }?;
        Ok(HipEvent { handle, stream: self.clone(), timed, epoch: Some(queue.end_epoch()) })
    }

    /// Makes the stream's later work wait for an event, of any GPU. The host does not wait.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) while this stream is capturing, and the
    /// [common errors](crate::hip#common-errors).
    pub fn wait(&self, event: &HipEvent) -> Result<()> {
        self.order_after(event)?;
        // A kernel's panic in the awaited work must also be reported by this stream's next synchronisation.
        self.inherit_faults(&event.stream, &self.queue.lock());
        Ok(())
    }

    /// Like `wait`, but this stream does not take on the other stream's kernel faults. It is for work that uses none
    /// of the other stream's results.
    pub(in crate::hip) fn order_after(&self, event: &HipEvent) -> Result<()> {
        // Checked here too, since `enqueue` does not run if the event's stream is capturing.
        self.lock()?.refuse_in_capture("waiting for an event")?;
        let enqueue = || {
            let queue = self.lock()?;
            queue.refuse_in_capture("waiting for an event")?;
            // The last argument is HIP's flags, of which none is set.
            // SAFETY: the event and the stream are live.
            unsafe { call!(hip::hipStreamWaitEvent(self.as_raw(), event.as_raw(), 0)) }
        };
        // If the event's stream is capturing, the event is complete, and there is nothing to wait for.
        event.stream.unless_capturing(enqueue).map(drop)
    }
}

impl HipEvent {
    /// Wraps an event that other code recorded on `stream`, without taking ownership.
    ///
    /// # Safety
    ///
    /// `raw` must be an event of the stream's GPU, and outlive the result.
    pub unsafe fn from_raw(stream: &Arc<HipStream>, raw: hipEvent_t) -> Self {
        // SAFETY: the caller's promise.
        Self { handle: unsafe { Handle::borrowed(raw) }, stream: stream.clone(), timed: true, epoch: None }
    }

    /// HIP's handle, valid while this event lives.
    pub fn as_raw(&self) -> hipEvent_t {
        self.handle.raw()
    }

    /// Whether the GPU has got this far.
    ///
    /// # Errors
    ///
    /// Only the [common errors](crate::hip#common-errors).
    pub fn is_complete(&self) -> Result<bool> {
        // SAFETY: the event is live.
        let query = || is_done(unsafe { call!(hip::hipEventQuery(self.as_raw())) });
        // `unless_capturing` gives `None`, without running the query, while the stream is capturing.
        let is_complete = self.stream.unless_capturing(query)?.unwrap_or(true);
        // HIP's query can succeed although a GPU fault cut the work short. Only a later call reports that fault.
        self.stream.context.check_for_fault()?;
        if is_complete {
            self.finish_epoch();
        }
        Ok(is_complete)
    }

    /// Waits until the GPU has got this far.
    ///
    /// # Errors
    ///
    /// [`Fault`](crate::ErrorKind::Fault) as [`HipStream::synchronize`] would report it for the event's stream, and the
    /// [common errors](crate::hip#common-errors).
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the event is live.
        self.stream.unless_capturing(|| unsafe { call!(hip::hipEventSynchronize(self.as_raw())) })?;
        self.stream.context.check_for_fault()?;
        self.finish_epoch();
        // Reports a kernel's or a callback's panic, of which HIP knows nothing.
        self.stream.take_failure()
    }

    /// Lets the stream drop what the work before this completed event needed. A program that only awaits never
    /// synchronises its streams, so they would otherwise hold those resources for ever.
    fn finish_epoch(&self) {
        if let Some(epoch) = self.epoch {
            // This is not worth waiting for a thread that is busy enqueuing.
            self.stream.finish_epoch(epoch, IfLocked::Skip);
        }
    }

    /// Waits for both events, and gives the GPU's time from this one to `end`.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless both events come from
    /// [`HipStream::record_timed_event`] on the same GPU, or if `end` completed first. It also fails as
    /// [`synchronize`](Self::synchronize) does for either event.
    pub fn elapsed(&self, end: &Self) -> Result<Duration> {
        if !(self.timed && end.timed) {
            return Err(Error::invalid("elapsed: both events must come from `record_timed_event`"));
        }
        end.stream.context.check_owns(&self.stream.context, "elapsed: the first event")?;

        self.synchronize()?;
        end.synchronize()?;

        // SAFETY: both events are live.
        let milliseconds: f32 = unsafe { get!(|time| hip::hipEventElapsedTime(time, self.as_raw(), end.as_raw())) }?;
        Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3)
            .map_err(|_| Error::invalid(format!("elapsed: `end` came {} ms before the first event", -milliseconds)))
    }
}
