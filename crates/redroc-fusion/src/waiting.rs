//! How one of a queue's threads waits for another.
//!
//! Waking a thread takes tens of microseconds, and a token of a small model takes about a thousand. So a thread that
//! waits stays awake through the gaps within a model's step, and sleeps only after that.

use std::time::{Duration, Instant};

pub(crate) const IDLE_BEFORE_SLEEP: Duration = Duration::from_micros(400);
/// These take about a microsecond.
const SPINS_PER_PAUSE: usize = 24;

/// Lets other threads run for a moment: one on the other half of this core, and any that has no core.
pub(crate) fn pause() {
    (0..SPINS_PER_PAUSE).for_each(|_| std::hint::spin_loop());
    std::thread::yield_now();
}

/// Repeats `attempt` until it gives something, or it is time to sleep.
#[inline]
pub(crate) fn poll<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    if let Some(found) = attempt() {
        return Some(found);
    }
    let start = Instant::now();
    while start.elapsed() < IDLE_BEFORE_SLEEP {
        pause();
        if let Some(found) = attempt() {
            return Some(found);
        }
    }
    None
}
