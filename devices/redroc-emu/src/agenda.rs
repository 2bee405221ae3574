//! A thread that does jobs as their conditions come to hold, oldest first.

use std::thread::{self, Thread};
use std::time::Duration;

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
}

impl Agenda {
    pub const fn new(name: &'static str) -> Self {
        Self { name, jobs: Mutex::new(Vec::new()), thread: Mutex::new(None) }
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
