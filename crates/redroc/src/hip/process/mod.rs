//! Keeps calls away from ROCm when the process can no longer use it: while it exits, and after a `fork`.
//!
//! **Exit.** `exit` destroys ROCm's static objects while other threads keep running, so a call on one of those threads
//! would crash. Every call therefore passes a *gate*: it counts itself with a [`CallInProgress`], and then looks
//! whether the exit has begun. The exit handler, in `handlers`, closes the gate, waits for the calls that are inside,
//! and then waits for the GPUs, so that the output of a kernel's `printf` is not lost.
//!
//! **Fork.** The child has none of HIP's threads, and may have inherited locks that will never be released.
//! Its calls fail before they take any lock, and what it drops is leaked.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use crate::{Error, ErrorKind, Result};

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod handlers;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(crate) use handlers::{handle_exit_first, handle_fork};

/// Windows has no `fork`, and ends the other threads before it unloads any library.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(crate) fn handle_exit_first() {}
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(super) fn handle_fork() {}

/// Set in the child of a `fork` that came after HIP had found a GPU.
static IS_FORKED_CHILD: AtomicBool = AtomicBool::new(false);
/// Whether the gate is closed.
static IS_EXITING: AtomicBool = AtomicBool::new(false);
/// Set once the exit handler has finished waiting.
static HAS_WAITED_FOR_GPUS: AtomicBool = AtomicBool::new(false);
/// The calls into ROCm that are in progress, on all threads.
static CALLS_INSIDE: AtomicUsize = AtomicUsize::new(0);

/// How long a thread waits at the closed gate. The process is normally gone by then, so no error is printed. The 3
/// seconds are a margin over the time that an ordinary exit takes. The thread goes on afterwards, in case the exit is
/// waiting for it or for a lock that it holds.
const WAIT_AT_GATE: Duration = Duration::from_secs(3);

thread_local! {
    /// Set on the threads that carry out the exit, which the gate lets through.
    static PASSES_CLOSED_GATE: Cell<bool> = const { Cell::new(false) };
    /// Whether this thread has been refused before. Its first refusal always sleeps for [`WAIT_AT_GATE`]. Later ones
    /// sleep only while the exit handler is still waiting.
    static HAS_WAITED_AT_GATE: Cell<bool> = const { Cell::new(false) };
    /// This thread's share of [`CALLS_INSIDE`].
    static OWN_CALLS_INSIDE: Cell<usize> = const { Cell::new(0) };
}

/// Whether this process was forked from one that had opened the GPUs.
#[inline]
pub(super) fn is_forked_child() -> bool {
    IS_FORKED_CHILD.load(SeqCst)
}

/// Fails in a forked child.
///
/// # Errors
///
/// [`ErrorKind::Unavailable`] there.
#[inline]
pub fn refuse_after_fork() -> Result<()> {
    if is_forked_child() {
        return Err(Error::new(
            ErrorKind::Unavailable,
            "this process was made by `fork` after its parent had opened the GPU, and HIP does not work in such a \
             child; start it with `exec`, or fork before the first GPU call",
        ));
    }
    Ok(())
}

/// A call that is inside the gate. The exit waits until it is dropped.
pub(crate) struct CallInProgress(());

impl CallInProgress {
    /// Passes the gate. If the process is exiting, this waits and then fails.
    #[inline]
    pub fn begin() -> Result<Self> {
        // Counting before looking means that either the exit sees this call, or this call sees the exit.
        CALLS_INSIDE.fetch_add(1, SeqCst);
        OWN_CALLS_INSIDE.set(OWN_CALLS_INSIDE.get() + 1);
        let call = Self(());

        // A nested call is let through, since the exit is waiting for the call around it to end.
        let is_nested = OWN_CALLS_INSIDE.get() > 1;
        if IS_EXITING.load(SeqCst) && !PASSES_CLOSED_GATE.get() && !is_nested {
            drop(call);
            return Err(wait_at_closed_gate());
        }
        Ok(call)
    }
}

impl Drop for CallInProgress {
    #[inline]
    fn drop(&mut self) {
        OWN_CALLS_INSIDE.set(OWN_CALLS_INSIDE.get() - 1);
        CALLS_INSIDE.fetch_sub(1, SeqCst);
    }
}

/// Holds a refused thread back, and gives the error for its call.
#[cold]
fn wait_at_closed_gate() -> Error {
    // The refused call may be a wait for work that still uses the caller's memory. So the thread must not go on, and
    // free that memory, before the exit handler has waited for the GPUs.
    // `replace` gives `false` only the first time, so a thread's first refusal sleeps at least once.
    while !HAS_WAITED_AT_GATE.replace(true) || !HAS_WAITED_FOR_GPUS.load(SeqCst) {
        std::thread::sleep(WAIT_AT_GATE);
    }
    Error::new(ErrorKind::Unavailable, "the process is exiting, so this thread can no longer use the GPU")
}
