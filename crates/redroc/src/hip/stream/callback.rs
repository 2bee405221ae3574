//! Runs host code in a stream's order, as a callback from HIP.
//!
//! HIP calls [`run_callback`] with the user's closure. While that runs, the thread's [callback
//! flag](crate::hip::callback_flag) is set, so that GPU calls are refused and destructors that need HIP run later, on
//! another thread. A panic must not unwind into HIP, so it is caught and kept for the stream's next synchronisation.

use std::any::Any;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

use redroc_sys::hip::{hipError_t, hipStream_t};

use super::HipStream;
use crate::hip::{callback_flag, lock};
use crate::{Error, ErrorKind, Result};

/// A closure that does not unwind.
type Callback = Box<dyn FnOnce() + Send>;

unsafe extern "C" fn run_callback(_: hipStream_t, _: hipError_t, callback: *mut c_void) {
    // SAFETY: `add_callback` gave HIP this box, and HIP calls back once.
    let callback = unsafe { Box::from_raw(callback.cast::<Callback>()) };
    // The debug check of the order of locks must not count what this thread holds against the user's code.
    lock::with_empty_record(|| callback_flag::set_during(callback));
}

fn panic_error(payload: &(dyn Any + Send)) -> Error {
    let text = match payload.downcast_ref::<String>() {
        Some(text) => text.as_str(),
        None => payload.downcast_ref::<&str>().copied().unwrap_or("?"),
    };
    Error::new(ErrorKind::Fault, format!("a stream callback panicked: {text}"))
}

impl HipStream {
    /// Runs `callback` on one of HIP's threads after the work so far. Later work waits for it.
    ///
    /// It must not wait for GPU work, and this crate's calls fail inside it; dropping buffers is
    /// fine. If it panics, the next [`synchronize`](Self::synchronize) returns an error.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidArgument`] while the stream is capturing, and the
    /// [common errors](crate::hip#common-errors).
    pub fn add_callback(&self, callback: impl FnOnce() + Send + 'static) -> Result<()> {
        let failures = self.failures.clone();
        let guarded: Callback = Box::new(move || {
            if let Err(payload) = catch_unwind(AssertUnwindSafe(callback)) {
                let error = panic_error(&*payload);
                failures.lock().note_callback_panic(error);
                // The payload's destructor could panic again, into HIP.
                std::mem::forget(payload);
            }
        });

        let queue = self.lock()?;
        queue.refuse_in_capture("adding a callback")?;
        // The second box gives a thin pointer. On failure it leaks, since HIP may have taken it all the same.
        let guarded = Box::into_raw(Box::new(guarded));
        // The last argument is HIP's flags, which must be 0.
        // SAFETY: the stream is live, and `run_callback` takes this box.
        unsafe { call!(hip::hipStreamAddCallback(self.as_raw(), Some(run_callback), guarded.cast(), 0)) }
    }
}
