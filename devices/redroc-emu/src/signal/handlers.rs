//! Signal handlers: functions of HIP's that the emulator calls, on one thread, when a signal meets a condition. A
//! *signal* is a counter by which HSA, the runtime beneath HIP, announces finished GPU work, and has nothing to do with
//! POSIX signals.
//!
//! The handlers need care when the process exits. HIP then frees its devices as soon as it sees their work done,
//! without waiting for its own handlers of the same signals. A handler that runs late then uses freed objects and can
//! crash the program, which happens far more often on a few busy cores than on hardware. So during the exit, each HSA
//! call that reads a signal or frees something first calls [`yield_to_handlers_at_exit`].

use std::sync::{Once, OnceLock};
use std::time::{Duration, Instant};

use super::{Condition, JobThread, Signal};
use crate::exit;
use crate::ffi::{Result, UserData};

/// For how long after the exit has begun the handlers may delay the exit. The time is a margin, not derived. It must
/// cover ready handlers on a busy host, and ends the wait for a stuck one.
const MAX_EXIT_DELAY: Duration = Duration::from_secs(5);

/// `hsa_amd_signal_handler`. It gets the signal's value, and returns whether it is to be called again.
type Handler = extern "C" fn(i64, UserData) -> bool;

static HANDLERS: JobThread = JobThread::new("redroc signals");
/// Set once the process is exiting: the time until which the handlers are waited for.
static EXIT_DEADLINE: OnceLock<Instant> = OnceLock::new();

/// Waits for the handlers that can run, and makes [`yield_to_handlers_at_exit`] do so from here on.
pub fn start_yielding_to_handlers() {
    let deadline = *EXIT_DEADLINE.get_or_init(|| Instant::now() + MAX_EXIT_DELAY);
    HANDLERS.wait_until_idle(deadline);
}

/// If the process is exiting, waits for the handlers that can run.
pub fn yield_to_handlers_at_exit() {
    if let Some(&deadline) = EXIT_DEADLINE.get() {
        HANDLERS.wait_until_idle(deadline);
    }
}

/// Calls a handler when the condition holds, and again for as long as it returns true.
fn add_handler(condition: Condition, handler: Handler, data: UserData) -> Result {
    // Registers the exit handler that calls `start_yielding_to_handlers`. It will run before HIP's clean-up, since exit
    // handlers run in reverse order.
    static FIRST_HANDLER: Once = Once::new();
    FIRST_HANDLER.call_once(exit::run_before_hip_cleanup);

    HANDLERS.add(vec![condition], move || {
        // After a fault, HIP's clean-up destroys its devices without waiting for their work. On hardware that work
        // never ends, so its handlers never run. Here it does end, and a handler would use a device that is gone.
        if exit::has_begun_after_fault() {
            return;
        }
        if handler(condition.signal.load(), data) {
            // This cannot fail, since the handlers' thread is the one that is running.
            let _ = add_handler(condition, handler, data);
        }
    })
}

// This macro exports each function to C, and turns the `Result` of its body into the HSA status that it returns.
status_functions! {
    fn hsa_amd_signal_async_handler(signal: Signal, relation: u32, operand: i64, handler: Handler, data: UserData) {
        add_handler(Condition::new(signal, relation, operand), handler, data)
    }
}
