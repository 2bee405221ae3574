//! A thread that does jobs as their conditions come to hold, oldest first.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::ffi::{Result, Status};
use crate::signal::{self, Condition};

struct Job {
    /// Those that have not yet been seen to hold.
    conditions: Vec<Condition>,
    work: Box<dyn FnOnce() + Send>,
}

pub struct Agenda {
    name: &'static str,
    jobs: Mutex<Vec<Job>>,
    thread: Mutex<Option<Thread>>,
    /// Whether a job is running. It changes under the lock of `jobs`.
    busy: AtomicBool,
}

impl Agenda {
    pub const fn new(name: &'static str) -> Self {
        Self { name, jobs: Mutex::new(Vec::new()), thread: Mutex::new(None), busy: AtomicBool::new(false) }
    }

    pub fn add(&'static self, conditions: Vec<Condition>, work: impl FnOnce() + Send + 'static) -> Result {
        let mut thread = self.thread.lock();
        if thread.is_none() {
            let started = thread::Builder::new().name(self.name.into()).spawn(|| self.serve());
            *thread = Some(started.map_err(|_| Status::OUT_OF_RESOURCES)?.thread().clone());
        }
        self.jobs.lock().push(Job { conditions, work: Box::new(work) });
        thread.iter().for_each(Thread::unpark);
        Ok(())
    }

    /// Waits until every job that can run has run, but not beyond the deadline.
    pub fn settle(&self, deadline: Instant) {
        let is_own_thread = self.thread.lock().as_ref().is_some_and(|own| own.id() == thread::current().id());
        let settled = || {
            let jobs = self.jobs.lock();
            !self.busy.load(SeqCst) && !jobs.iter().any(|job| job.conditions.iter().all(Condition::holds))
        };
        while !is_own_thread && !settled() && Instant::now() < deadline {
            thread::sleep(Duration::from_micros(100));
        }
    }

    fn serve(&self) {
        loop {
            let mut jobs = self.jobs.lock();
            let ready = jobs.iter_mut().position(|job| {
                job.conditions.retain(|condition| !condition.holds());
                job.conditions.is_empty()
            });
            let ready = ready.map(|index| jobs.remove(index));
            let awaited: Vec<Condition> =
                jobs.iter().filter(|_| ready.is_none()).flat_map(|job| job.conditions.clone()).collect();
            self.busy.store(ready.is_some(), SeqCst);
            drop(jobs);
            match ready {
                Some(job) => (job.work)(),
                None if awaited.is_empty() => thread::park(),
                None => signal::sleep(awaited.iter().map(|condition| condition.signal), Duration::MAX, || {
                    awaited.iter().any(Condition::holds)
                }),
            }
        }
    }
}
