//! Conditions on the emulator's HSA signals (64-bit values that announce new or finished GPU work), and sleeping until
//! they hold.
//!
//! A thread that waits adds itself to one list, once for each of its signals, and parks. Whoever changes a signal
//! through HSA unparks that signal's waiters. Kernels and HIP may also store to a signal's value directly, which
//! wakes nobody, so no sleep is longer than [`POLL_INTERVAL`].

use std::thread::{self, Thread};
use std::time::Duration;

use parking_lot::Mutex;

use super::Signal;

/// The longest that a direct store goes unseen. The value is not derived: a shorter one costs more idle wake-ups.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

// `hsa_signal_condition_t`. Its fourth value is "greater or equal".
const EQUAL: u32 = 0;
const NOT_EQUAL: u32 = 1;
const LESS: u32 = 2;

/// A test of a signal's value: `(value & mask) RELATION operand`.
#[derive(Clone, Copy)]
pub struct Condition {
    pub signal: Signal,
    /// An `hsa_signal_condition_t`.
    pub relation: u32,
    pub operand: i64,
    pub mask: i64,
}

impl Condition {
    /// A test of all the value's bits.
    pub fn new(signal: Signal, relation: u32, operand: i64) -> Self {
        Self { signal, relation, operand, mask: !0 }
    }

    /// Holds once the work that has this completion signal is done.
    pub fn completed(signal: Signal) -> Self {
        Self::new(signal, EQUAL, 0)
    }

    pub fn holds(&self) -> bool {
        self.holds_for(self.signal.load())
    }

    pub(super) fn holds_for(&self, value: i64) -> bool {
        let masked = value & self.mask;
        match self.relation {
            EQUAL => masked == self.operand,
            NOT_EQUAL => masked != self.operand,
            LESS => masked < self.operand,
            _ => masked >= self.operand,
        }
    }
}

struct Waiter {
    signal_handle: u64,
    thread: Thread,
}

static WAITERS: Mutex<Vec<Waiter>> = Mutex::new(Vec::new());

pub(super) fn wake_waiters_of(signal: Signal) {
    for waiter in WAITERS.lock().iter().filter(|waiter| waiter.signal_handle == signal.handle()) {
        waiter.thread.unpark();
    }
}

/// Makes every waiter test its condition again.
pub fn wake_all() {
    for waiter in WAITERS.lock().iter() {
        waiter.thread.unpark();
    }
}

/// Sleeps until one of the signals may have changed, for at most `timeout`. It does not sleep if `is_ready`.
pub(super) fn sleep(signals: impl IntoIterator<Item = Signal>, timeout: Duration, is_ready: impl FnOnce() -> bool) {
    let this_thread = thread::current();
    let waiter_for = |signal: Signal| Waiter { signal_handle: signal.handle(), thread: this_thread.clone() };
    WAITERS.lock().extend(signals.into_iter().map(waiter_for));

    // The test comes after joining the list, so that a change between the two is not missed.
    if !is_ready() {
        thread::park_timeout(timeout.min(POLL_INTERVAL));
    }
    WAITERS.lock().retain(|waiter| waiter.thread.id() != this_thread.id());
}

/// Blocks until `is_ready`, which is asked again whenever one of the signals changes.
pub fn wait_until(signals: &[Signal], is_ready: impl Fn() -> bool) {
    while !is_ready() {
        sleep(signals.iter().copied(), POLL_INTERVAL, &is_ready);
    }
}
