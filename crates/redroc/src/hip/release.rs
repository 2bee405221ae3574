//! Chooses the thread on which a destructor's calls into ROCm run.
//!
//! A buffer, stream or handle may be dropped anywhere, but HIP cannot be called inside a stream callback or in a
//! forked child. So each destructor hands its work to [`now_or_later`].

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, Sender, channel};

use super::callback_flag;
use super::process::is_forked_child;

type Release = Box<dyn FnOnce() + Send>;

/// Runs `release` at once, or on the release thread if this thread is inside a stream callback.
///
/// In a forked child the resource belongs to the parent, so `release` is leaked without running.
#[inline]
pub(super) fn now_or_later(release: impl FnOnce() + Send + 'static) {
    if is_forked_child() {
        std::mem::forget(release);
    } else if callback_flag::is_set() {
        later(Box::new(release));
    } else {
        release();
    }
}

/// Runs `release` on the release thread, which holds no lock and is in no callback. That thread runs releases in
/// the order in which they were handed over.
pub(super) fn later(release: Release) {
    static SENDER: LazyLock<Sender<Release>> = LazyLock::new(|| {
        let (sender, releases) = channel();
        // If the thread does not start, the receiver is dropped and every send fails.
        let _ = std::thread::Builder::new().name("redroc releases".into()).spawn(move || run_all(releases));
        sender
    });
    // A failed send gives `release` back. It must leak, since its resource cannot be released on this thread.
    std::mem::forget(SENDER.send(release));
}

fn run_all(releases: Receiver<Release>) {
    for release in releases {
        // A panic in one owner's destructor must not stop the later releases.
        drop(catch_unwind(AssertUnwindSafe(release)));
    }
}
