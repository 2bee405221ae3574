//! The one stream that carries all of candle's work on a GPU.
//!
//! candle passes many buffers as bare addresses, so `redroc` cannot track which work uses them. On a single stream, all
//! work is in order without any tracking. The `cudarc` stand-in owns one [`Stream`] for each GPU, and passes it to
//! every kernel's launch.
//!
//! All work goes through the stream's [`Queue`]. Beside that, [`LateErrors`] keeps the errors of calls that cannot
//! return one.

use std::ffi::c_void;
use std::sync::{Arc, Once};

use redroc::hip::{HipContext, HipStream};
use redroc_fusion::{Fusion, Queue};

use crate::late_errors::LateErrors;
use crate::{Error, Result};

/// The queue of one GPU, and the errors that it has yet to report.
#[derive(Debug)]
pub struct Stream {
    queue: Queue,
    late_errors: LateErrors,
    sharing: Once,
}

impl Stream {
    /// Makes a HIP stream that nothing else uses. It loads no maths library yet.
    ///
    /// # Errors
    ///
    /// If HIP cannot create a stream on this GPU, or `REDROC_FUSION` has an unknown value.
    pub fn new(context: &Arc<HipContext>) -> redroc::Result<Self> {
        let hip = context.new_stream()?;
        // Any later attempt to capture this stream into a graph fails, with this text as the reason.
        hip.__forbid_capture("it is candle's, and a graph could not keep candle's tensors alive");
        let queue = Queue::new(hip, Fusion::from_environment()?)?;
        Ok(Self { queue, late_errors: LateErrors::default(), sharing: Once::new() })
    }

    /// The buffers and the pending work.
    #[inline]
    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    /// The HIP stream, for a caller that may use it at any time. After this call, no work is ever deferred.
    pub fn share(&self) -> &Arc<HipStream> {
        self.sharing.call_once(|| {
            if let Err(error) = self.queue.share() {
                self.fail(error.into());
            }
        });
        self.queue.stream()
    }

    /// The handle that the [`ffi`](crate::ffi) functions take. It is this value's address.
    pub fn as_raw(&self) -> *mut c_void {
        // candle passes the handle to some functions as an integer, so its provenance must be exposed.
        std::ptr::with_exposed_provenance_mut(std::ptr::from_ref(self).expose_provenance())
    }

    /// Runs `work` as the body of the [`ffi`](crate::ffi) function named `function`, and keeps any error for later.
    ///
    /// # Safety
    ///
    /// `raw` must come from [`as_raw`](Self::as_raw), of a stream that is still alive.
    pub(crate) unsafe fn run_ffi(raw: *mut c_void, function: &str, work: impl FnOnce(&Self) -> Result<()>) {
        // SAFETY: the caller's promise.
        let stream = unsafe { &*raw.cast::<Self>() };
        // After an unreported error, the function's pointers may be invalid: a failed `device_ptr` gives null.
        if stream.late_errors.current_thread_has_failed() {
            return;
        }
        if let Err(error) = work(stream) {
            stream.fail(format!("`{function}`: {error}").into());
        }
    }

    /// Keeps the error of a call that cannot return it, for [`take_failure`](Self::take_failure).
    pub fn fail(&self, error: Error) {
        self.late_errors.keep(error);
    }

    /// Reports an error that was given to [`fail`](Self::fail).
    ///
    /// # Errors
    ///
    /// If such an error is waiting. Each is returned once to the thread that failed, and before that
    /// to the first other thread that asks, if any does.
    #[inline]
    pub fn take_failure(&self) -> Result<()> {
        self.late_errors.take()
    }
}
