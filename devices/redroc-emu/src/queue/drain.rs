//! Lets the work that is queued at exit run to its end, so that its faults are seen.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use super::{ABANDONED, QUEUES, Queue};
use crate::ffi::report;
use crate::signal;

/// How long the work may go without finishing a packet or starting a workgroup. An endless kernel does neither.
const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_micros(200);

/// A queue, and how many packets it had been given at exit. What other threads add later is not waited for.
struct Backlog {
    queue: Arc<Queue>,
    end: u64,
}

impl Backlog {
    /// The packet and the workgroup that come next, unless all is done.
    fn position(&self) -> Option<[u64; 2]> {
        let packet = self.queue.header().read_index.load(SeqCst);
        let is_done = packet >= self.end || self.queue.closed.load(SeqCst);
        (!is_done).then(|| [packet, self.queue.next_workgroup.load(Relaxed)])
    }
}

/// Waits for the packets that the queues have now. If they stall, stops all work, since HIP would wait for it too.
pub fn drain() {
    let backlog_of =
        |queue: &Arc<Queue>| Backlog { queue: queue.clone(), end: queue.header().write_index.load(SeqCst) };
    let backlogs: Vec<Backlog> = QUEUES.lock().iter().map(|(queue, _)| backlog_of(queue)).collect();
    let mut last_positions: Vec<[u64; 2]> = Vec::new();
    let mut last_progress = Instant::now();
    while last_progress.elapsed() < PATIENCE {
        let positions: Vec<[u64; 2]> = backlogs.iter().filter_map(Backlog::position).collect();
        if positions.is_empty() {
            return;
        }
        if positions != last_positions {
            last_positions = positions;
            last_progress = Instant::now();
        }
        std::thread::sleep(POLL);
    }
    report(format_args!("the program has ended, and its GPU work is abandoned after {PATIENCE:?} without progress"));
    ABANDONED.store(true, SeqCst);
    signal::wake_all();
}
