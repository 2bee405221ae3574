//! Runs the builds and tests of `cargo xtask test` side by side, and goes on after a failure.
//!
//! A few worker threads share one list of the jobs' states. Each worker takes the first waiting job whose
//! prerequisites have ended, and runs its command with all output going to the job's log. A job whose prerequisite
//! failed is skipped.

use std::ffi::OsString;
use std::fs::{self, File};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::shell;

/// A command to run, and when it may start.
pub struct Job {
    pub name: String,
    /// The program and its arguments, with blanks between.
    pub command_line: String,
    pub variables: Vec<(&'static str, OsString)>,
    /// The file that gets all that the command prints.
    pub log: PathBuf,
    /// The indices of earlier jobs that must pass first.
    pub prerequisites: Vec<usize>,
    /// Whether no other job may run beside this one.
    pub runs_alone: bool,
    /// Whether the job fails unless its log reports a passed test. That catches a filter that matches nothing.
    pub must_run_tests: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    /// With the cause, such as the command's exit status.
    Failed(String),
    /// Not run, because a prerequisite did not pass.
    Skipped,
}

/// How a job ended.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub verdict: Verdict,
    pub time: Duration,
    pub tests: TestCounts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TestCounts {
    pub passed: usize,
    pub failed: usize,
}

impl TestCounts {
    /// Adds up the closing lines of Rust's test programs: `test result: ok. 3 passed; 0 failed; …`.
    fn in_log(log: &str) -> Self {
        let mut counts = Self::default();
        for line in log.lines().filter_map(|line| line.strip_prefix("test result: ")) {
            let words = Vec::from_iter(line.split(' '));
            if let [_, passed, "passed;", failed, "failed;", ..] = words[..] {
                counts.passed += passed.parse().unwrap_or(0);
                counts.failed += failed.parse().unwrap_or(0);
            }
        }
        counts
    }
}

/// Called with no outcome when a job starts, and with its outcome when it ends.
pub type Observer = dyn Fn(&Job, Option<&Outcome>) + Sync;

#[derive(Clone)]
enum State {
    Waiting,
    Running,
    Ended(Outcome),
}

/// Runs every job, at most `workers` at once, and returns the outcomes in the jobs' order.
pub fn run_all(jobs: &[Job], workers: NonZeroUsize, observe: &Observer) -> Vec<Outcome> {
    let schedule = Schedule { jobs, states: Mutex::new(vec![State::Waiting; jobs.len()]), job_ended: Condvar::new() };
    std::thread::scope(|scope| {
        for _ in 0..workers.get() {
            scope.spawn(|| schedule.work(observe));
        }
    });

    let outcome = |state| match state {
        State::Ended(outcome) => outcome,
        State::Waiting | State::Running => unreachable!("the workers stop only when no job is left"),
    };
    schedule.states.into_inner().expect("no worker panicked").into_iter().map(outcome).collect()
}

struct Schedule<'a> {
    jobs: &'a [Job],
    /// One for each job.
    states: Mutex<Vec<State>>,
    job_ended: Condvar,
}

impl Schedule<'_> {
    /// One worker's loop, which ends when no job is waiting.
    fn work(&self, observe: &Observer) {
        let mut states = self.states.lock().expect("no worker panicked");
        while states.iter().any(|state| matches!(state, State::Waiting)) {
            let Some(index) = self.next_ready(&states) else {
                states = self.job_ended.wait(states).expect("no worker panicked");
                continue;
            };
            let job = &self.jobs[index];
            let has_passed = |&other: &usize| matches!(&states[other], State::Ended(o) if o.verdict == Verdict::Passed);
            let can_run = job.prerequisites.iter().all(has_passed);
            states[index] = State::Running;
            drop(states);

            let outcome = if can_run {
                observe(job, None);
                run(job)
            } else {
                Outcome { verdict: Verdict::Skipped, time: Duration::ZERO, tests: TestCounts::default() }
            };
            observe(job, Some(&outcome));

            states = self.states.lock().expect("no worker panicked");
            states[index] = State::Ended(outcome);
            self.job_ended.notify_all();
        }
    }

    /// The first waiting job that may start now.
    fn next_ready(&self, states: &[State]) -> Option<usize> {
        let running = Vec::from_iter((0..states.len()).filter(|&index| matches!(states[index], State::Running)));
        if running.iter().any(|&index| self.jobs[index].runs_alone) {
            return None;
        }
        self.jobs.iter().zip(states).position(|(job, state)| {
            let prerequisites_ended = job.prerequisites.iter().all(|&other| matches!(states[other], State::Ended(_)));
            let has_room = !job.runs_alone || running.is_empty();
            matches!(state, State::Waiting) && prerequisites_ended && has_room
        })
    }
}

fn run(job: &Job) -> Outcome {
    let start = Instant::now();
    let result = run_command(job);
    let time = start.elapsed();

    let tests = TestCounts::in_log(&read_log(job));
    let verdict = match result {
        Err(error) => Verdict::Failed(format!("{error:#}")),
        Ok(()) if job.must_run_tests && tests.passed == 0 => Verdict::Failed("it ran no test".into()),
        Ok(()) => Verdict::Passed,
    };
    Outcome { verdict, time, tests }
}

fn run_command(job: &Job) -> Result<()> {
    if let Some(folder) = job.log.parent() {
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    }
    let log = File::create(&job.log).with_context(|| format!("cannot write to {}", job.log.display()))?;
    let mut command = shell::command(&job.command_line);
    command.envs(job.variables.iter().cloned()).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    let status = command.status().context("cannot start the command")?;
    ensure!(status.success(), "{status}");
    Ok(())
}

/// All that a job has printed. A job that never started has printed nothing.
pub fn read_log(job: &Job) -> String {
    String::from_utf8_lossy(&fs::read(&job.log).unwrap_or_default()).into_owned()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    /// A job that runs a shell script, in which `$DIR` is a folder that all the jobs share.
    fn job(folder: &Path, name: &str, script: &str) -> Job {
        let file = folder.join(format!("{name}.sh"));
        fs::write(&file, script).unwrap();
        Job {
            name: name.into(),
            command_line: format!("timeout 60 sh {}", file.display()),
            variables: vec![("DIR", folder.into())],
            log: folder.join(format!("{name}.log")),
            prerequisites: Vec::new(),
            runs_alone: false,
            must_run_tests: false,
        }
    }

    fn verdicts(jobs: &[Job]) -> Vec<Verdict> {
        let outcomes = run_all(jobs, NonZeroUsize::new(2).unwrap(), &|_, _| {});
        outcomes.into_iter().map(|outcome| outcome.verdict).collect()
    }

    #[test]
    fn a_failure_skips_only_the_jobs_that_need_it() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let jobs = [
            job(folder, "build", "echo broken >&2; exit 3"),
            Job { prerequisites: vec![0], ..job(folder, "test", "touch $DIR/ran") },
            job(folder, "other", "true"),
        ];
        assert_eq!(verdicts(&jobs), [Verdict::Failed("exit status: 3".into()), Verdict::Skipped, Verdict::Passed]);
        assert_eq!(read_log(&jobs[0]), "broken\n");
        assert!(!folder.join("ran").exists());
    }

    #[test]
    fn two_jobs_run_at_once_and_a_lone_job_waits_for_both() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        // Each of the two jobs waits until the other has started, so they end only if they run at once. `b` ends later
        // than `a`, so that a lone job that waited only for a free worker would miss `b.done`.
        let meet = |own, other| {
            let script = format!("touch $DIR/{own}; until [ -e $DIR/{other} ]; do sleep 0.01; done");
            job(folder, own, &format!("{script}; [ {own} = a ] || sleep 0.2; touch $DIR/{own}.done"))
        };
        let alone = Job { runs_alone: true, ..job(folder, "alone", "[ -e $DIR/a.done -a -e $DIR/b.done ]") };
        assert_eq!(verdicts(&[meet("a", "b"), meet("b", "a"), alone]), [const { Verdict::Passed }; 3]);
    }

    #[test]
    fn tests_are_counted_and_a_test_job_must_run_one() {
        let log = "test result: ok. 3 passed; 0 failed; 1 ignored\ntest result: FAILED. 2 passed; 1 failed; 0 ignored";
        assert_eq!(TestCounts::in_log(log), TestCounts { passed: 5, failed: 1 });

        let folder = tempfile::tempdir().unwrap();
        let script = "echo 'test result: ok. 0 passed; 0 failed; 9 filtered out'";
        let empty = Job { must_run_tests: true, ..job(folder.path(), "empty", script) };
        assert_eq!(verdicts(&[empty]), [Verdict::Failed("it ran no test".into())]);
    }
}
