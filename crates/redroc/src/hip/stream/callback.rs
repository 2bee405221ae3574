//! Host code that runs in a stream's order.

use std::cell::Cell;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::sync::mpsc::{Sender, channel};

use redroc_sys::hip::{hipError_t, hipStream_t};

use super::HipStream;
use crate::hip::process::{is_forked_child, refuse_after_fork};
use crate::{Error, ErrorKind, Result};

thread_local! {
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// A callback holds up its stream and HIP's own thread, so a call into HIP from one could deadlock. So could
/// any call in a forked child, which is refused here too. This comes before any lock is taken.
#[inline]
pub(in crate::hip) fn refuse_in_callback() -> Result<()> {
    refuse_after_fork()?;
    if IN_CALLBACK.get() {
        Err(Error::invalid("a stream callback may not use the GPU; hand the work to another thread"))
    } else {
        Ok(())
    }
}

/// Releases a resource: at once, or from a callback on another thread, in the order asked for.
/// In a forked child the resource is the parent's, so it is leaked.
#[inline]
pub(crate) fn outside_callback(release: impl FnOnce() + Send + 'static) {
    if is_forked_child() {
        std::mem::forget(release);
    } else if IN_CALLBACK.get() {
        defer(Box::new(release));
    } else {
        release();
    }
}

type Callback = Box<dyn FnOnce() + Send>;

/// Runs `release` on a thread that holds no lock and is in no callback.
pub(in crate::hip) fn defer(release: Callback) {
    static RELEASES: LazyLock<Sender<Callback>> = LazyLock::new(|| {
        let (sender, releases) = channel::<Callback>();
        let serve = move || releases.into_iter().for_each(|release| drop(catch_unwind(AssertUnwindSafe(release))));
        // Without the thread, sending fails.
        let _ = std::thread::Builder::new().name("redroc releases".into()).spawn(serve);
        sender
    });
    // The resource then leaks, since it cannot be released here.
    std::mem::forget(RELEASES.send(release));
}

unsafe extern "C" fn run(_: hipStream_t, _: hipError_t, callback: *mut c_void) {
    // SAFETY: `add_callback` gave HIP this box, and HIP calls back once.
    let callback = unsafe { Box::from_raw(callback.cast::<Callback>()) };
    IN_CALLBACK.set(true);
    callback();
    IN_CALLBACK.set(false);
}

impl HipStream {
    /// Runs `callback` on one of HIP's threads after the work so far. Later work waits for it.
    ///
    /// It must not wait for GPU work, and this crate's calls fail inside it; dropping buffers is
    /// fine. If it panics, the next [`synchronize`](Self::synchronize) returns an error.
    pub fn add_callback(&self, callback: impl FnOnce() + Send + 'static) -> Result<()> {
        let failures = self.failures.clone();
        let guarded: Callback = Box::new(move || {
            if let Err(panic) = catch_unwind(AssertUnwindSafe(callback)) {
                let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
                let message = format!("a stream callback panicked: {}", text.unwrap_or("?"));
                failures.lock().note_callback(Error::new(ErrorKind::Fault, message));
                // Its drop could panic again, into HIP.
                std::mem::forget(panic);
            }
        });

        let queue = self.lock()?;
        queue.refuse_in_capture("adding a callback")?;
        let guarded = Box::into_raw(Box::new(guarded));
        // On failure the box leaks, since HIP may have taken it all the same.
        // SAFETY: the stream is live, and `run` takes this box.
        unsafe { call!(hip::hipStreamAddCallback(self.as_raw(), Some(run), guarded.cast(), 0)) }
    }
}
