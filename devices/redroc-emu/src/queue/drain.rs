//! Lets the work that is queued on the emulated GPUs when the program exits run to its end, so that its faults are
//! seen.
//!
//! The wait has no fixed limit, since a long kernel is not wrong. It ends when all queues have finished the *packets*
//! (launches and barriers) that they held at exit, or when none of them has made progress for [`STALL_LIMIT`].

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use super::{ABANDONED, QUEUES, Queue};
use crate::ffi::report;
use crate::signal;

/// How long the work may go without finishing a packet or starting a workgroup. An endless kernel does neither.
/// The time is a margin, not derived. It must cover one slow workgroup on a busy host.
const STALL_LIMIT: Duration = Duration::from_secs(10);
/// How often progress is looked at. Any time too short to be noticed at exit would do.
const POLL_INTERVAL: Duration = Duration::from_micros(200);

/// The packets that a queue had been given at exit. What other threads add later is not waited for.
struct Backlog {
    queue: Arc<Queue>,
    /// The queue's write index at exit: the number of packets that it had been given in all.
    end: u64,
}

/// How far a queue has come.
#[derive(PartialEq)]
struct Progress {
    packet: u64,
    next_workgroup: u64,
}

impl Backlog {
    fn of(queue: &Arc<Queue>) -> Self {
        Self { queue: queue.clone(), end: queue.header().write_index.load(SeqCst) }
    }

    /// Returns `None` once nothing is left to wait for.
    fn progress(&self) -> Option<Progress> {
        let packet = self.queue.header().read_index.load(SeqCst);
        if packet >= self.end || self.queue.is_destroyed.load(SeqCst) {
            return None;
        }
        Some(Progress { packet, next_workgroup: self.queue.next_workgroup.load(Relaxed) })
    }
}

/// Waits for the packets that the queues hold. If they stall, stops all work, or HIP's own clean-up would wait for it
/// for ever.
pub fn drain() {
    let backlogs: Vec<Backlog> = QUEUES.lock().iter().map(|live| Backlog::of(&live.queue)).collect();

    let mut last_progress: Vec<Progress> = Vec::new();
    let mut last_change = Instant::now();
    while last_change.elapsed() < STALL_LIMIT {
        let progress: Vec<Progress> = backlogs.iter().filter_map(Backlog::progress).collect();
        if progress.is_empty() {
            return;
        }
        if progress != last_progress {
            last_progress = progress;
            last_change = Instant::now();
        }
        std::thread::sleep(POLL_INTERVAL);
    }

    report(format_args!("the program has ended, and its GPU work is abandoned after {STALL_LIMIT:?} without progress"));
    ABANDONED.store(true, SeqCst);
    // Wakes the queues that are blocked at a barrier, so that they see the flag.
    signal::wake_all();
}
