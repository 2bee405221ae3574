//! The thread that plans launches, so that the caller's thread only records.
//!
//! Planning a launch takes several microseconds, and a framework's own code already takes most of the time that a token
//! may. The worker looks at the log at short intervals while there is work, and sleeps when there has been none for a
//! while. When it takes which events makes no difference to what is launched.

use std::time::{Duration, Instant};

use super::Shared;
use super::recorder::WorkerState;
use crate::waiting::{IDLE_BEFORE_SLEEP, pause};

/// Looking more often would keep taking the log's cache lines from the thread that records.
const INTERVAL: Duration = Duration::from_micros(20);

pub(super) fn run(shared: &Shared) {
    let mut last_work = Instant::now();
    let mut last_look = last_work;
    loop {
        while last_look.elapsed() < INTERVAL {
            pause();
        }
        last_look = Instant::now();

        let mut recorder = shared.recorder.lock();
        if recorder.worker == WorkerState::Dismissed {
            return;
        }
        if recorder.log.len() > 0 {
            drop(recorder);
            let mut executor = shared.executor.lock();
            executor.engine.runner.launcher.posts = true;
            shared.caught_up(executor).engine.runner.launcher.posts = false;
            last_work = Instant::now();
        } else if last_work.elapsed() > IDLE_BEFORE_SLEEP {
            recorder.worker = WorkerState::Asleep;
            shared.wake_worker.wait(&mut recorder);
            last_work = Instant::now();
        }
    }
}
