//! Tracks whether this thread is running a stream callback: host code that HIP calls in a stream's order.
//!
//! A callback holds up its stream and one of HIP's own threads, so a call into HIP from inside it could deadlock.
//! `stream::callback` sets the flag. `call` reads it to refuse calls, and `release` to move destructors to another
//! thread. This module uses nothing else of `hip`, so that every layer can ask.

use std::cell::Cell;

thread_local! {
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

#[inline]
pub(super) fn is_set() -> bool {
    IN_CALLBACK.get()
}

/// Runs `callback` with the flag set. `callback` must not unwind.
pub(super) fn set_during(callback: impl FnOnce()) {
    IN_CALLBACK.set(true);
    callback();
    IN_CALLBACK.set(false);
}
