//! A thread that runs the emulator's jobs as their conditions come to hold. A condition tests the value of a *signal*,
//! a counter that is decremented when GPU work ends.
//!
//! There are two such threads: the copy engine's, and the one that runs the callbacks that HIP has registered on
//! signals. Jobs run one at a time. Of those that are ready the oldest goes first, and a job that must wait does not
//! hold up later ones.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::wait::{self, Condition};
use crate::ffi::{Result, Status};

/// How often [`JobThread::wait_until_idle`] looks.
/// Any time too short to be noticed would do.
const IDLE_POLL_INTERVAL: Duration = Duration::from_micros(100);

struct Job {
    /// The conditions that have not yet been seen to hold. They need not all hold at the same time.
    conditions: Vec<Condition>,
    work: Box<dyn FnOnce() + Send>,
}

/// A list of waiting jobs, and the thread that runs them. The thread starts with the first job, and never ends.
pub struct JobThread {
    name: &'static str,
    /// Oldest first.
    jobs: Mutex<Vec<Job>>,
    thread: Mutex<Option<Thread>>,
    /// Whether a job is running. It changes under the lock of `jobs`.
    is_busy: AtomicBool,
}

impl JobThread {
    pub const fn new(name: &'static str) -> Self {
        Self { name, jobs: Mutex::new(Vec::new()), thread: Mutex::new(None), is_busy: AtomicBool::new(false) }
    }

    /// Adds a job that runs once each of the conditions has held. Fails only if the thread cannot be started.
    pub fn add(&'static self, conditions: Vec<Condition>, work: impl FnOnce() + Send + 'static) -> Result {
        let mut slot = self.thread.lock();
        let thread = match &*slot {
            Some(thread) => thread,
            None => slot.insert(self.spawn()?),
        };
        self.jobs.lock().push(Job { conditions, work: Box::new(work) });
        thread.unpark();
        Ok(())
    }

    fn spawn(&'static self) -> Result<Thread> {
        let spawned = thread::Builder::new().name(self.name.into()).spawn(|| self.run_jobs());
        Ok(spawned.map_err(|_| Status::OUT_OF_RESOURCES)?.thread().clone())
    }

    /// Waits until every job that can run has run, but not beyond the deadline.
    pub fn wait_until_idle(&self, deadline: Instant) {
        // A job that called this would wait for itself.
        let is_own_thread = self.thread.lock().as_ref().is_some_and(|own| own.id() == thread::current().id());
        if is_own_thread {
            return;
        }
        while !self.is_idle() && Instant::now() < deadline {
            thread::sleep(IDLE_POLL_INTERVAL);
        }
    }

    fn is_idle(&self) -> bool {
        let jobs = self.jobs.lock();
        let is_ready = |job: &Job| job.conditions.iter().all(Condition::holds);
        !self.is_busy.load(SeqCst) && !jobs.iter().any(is_ready)
    }

    fn run_jobs(&self) {
        loop {
            let mut jobs = self.jobs.lock();
            let ready = take_oldest_ready(&mut jobs);
            self.is_busy.store(ready.is_some(), SeqCst);

            if let Some(job) = ready {
                drop(jobs);
                (job.work)();
            } else {
                let awaited: Vec<Condition> = jobs.iter().flat_map(|job| &job.conditions).copied().collect();
                drop(jobs);
                sleep_until_any(&awaited);
            }
        }
    }
}

/// Removes the first job whose conditions have all held. On the way, it strikes off the conditions that hold.
fn take_oldest_ready(jobs: &mut Vec<Job>) -> Option<Job> {
    let index = jobs.iter_mut().position(|job| {
        job.conditions.retain(|condition| !condition.holds());
        job.conditions.is_empty()
    })?;
    Some(jobs.remove(index))
}

/// Sleeps until one of the conditions may hold, or a job is added.
fn sleep_until_any(conditions: &[Condition]) {
    if conditions.is_empty() {
        thread::park();
    } else {
        let signals = conditions.iter().map(|condition| condition.signal);
        wait::sleep(signals, Duration::MAX, || conditions.iter().any(Condition::holds));
    }
}
