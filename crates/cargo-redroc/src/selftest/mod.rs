//! `cargo redroc selftest` checks and times a GPU with its ROCm, and prints one report to paste into an issue.
//!
//! ROCm may abort or hang whoever uses it, so this process never starts an installed HIP. Each group of the checks in
//! [`redroc_selftest`] runs in a child process, a [`worker`], which prints each outcome as it goes. [`supervise`] reads
//! those, and gives up on a worker that takes too long. A worker ends at its first failure, since that may have spoiled
//! HIP's state, and a new one takes the rest of the group. [`report`] writes the outcomes as Markdown, under what
//! [`machine`] says of the host.

mod machine;
mod report;
mod supervise;
mod worker;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use redroc_selftest::{GROUPS, Group, Outcome};

use crate::cli::{Device, Options};
use crate::device;
use report::Report;
use supervise::{Stop, Worker};
use worker::{Assignment, Message};

/// After this many workers have hung, the GPU is taken to be stuck, and no more checks are tried.
const MAX_HANGS: usize = 2;

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only these groups of checks, with commas between.
    #[arg(long, value_name = "GROUPS", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(GROUPS.iter().map(|group| group.name)))]
    only: Vec<String>,
    /// HIP's number of the GPU to test.
    #[arg(long, value_name = "N", default_value_t = 0)]
    gpu: usize,
    /// Count a check as hung once it has taken this long.
    #[arg(long, value_name = "SECONDS", default_value_t = 180, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
}

/// Runs the checks and prints the report, or does a worker's part if this process is one.
pub fn run(options: &Options, arguments: &Arguments) -> Result<ExitCode> {
    if let Some(assignment) = Assignment::of_this_process()? {
        return worker::run(options, arguments.gpu, assignment).map(|()| ExitCode::SUCCESS);
    }
    // Workers choose the device for themselves. But a download of HIP must not count against a worker's time.
    if options.device != Device::Nvidia && device::installed_hip(options).is_none() {
        device::prepare(options)?;
    }

    let start = Instant::now();
    let timeout = Duration::from_secs(arguments.timeout.into());
    let mut run = Run { report: Report::new(arguments.gpu), timeout, hangs: 0, can_start: true };
    for (index, group) in GROUPS.iter().enumerate() {
        if arguments.only.is_empty() || arguments.only.iter().any(|name| name == group.name) {
            run.run_group(index, group);
        }
    }

    // A reader that has stopped early, such as `head`, is no error.
    match std::io::stdout().write_all(run.report.markdown(start.elapsed()).as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ if run.report.has_failure() => Ok(ExitCode::FAILURE),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// The state of the process that starts the workers.
struct Run {
    report: Report,
    timeout: Duration,
    hangs: usize,
    /// False once a worker has failed to reach the GPU, which every later one would do too.
    can_start: bool,
}

impl Run {
    /// Gives each check of a group an outcome. `index` is the group's place in [`GROUPS`].
    fn run_group(&mut self, index: usize, group: &'static Group) {
        let earlier_hangs = self.hangs;
        let mut done = 0;
        // After a hang the rest of the group is left out, since each check would probably wait as long.
        while done < group.checks.len() && self.can_start && self.hangs == earlier_hangs && self.hangs < MAX_HANGS {
            done += self.run_worker(group, Assignment { group: index, first_check: done, has_device: false });
        }
        for check in &group.checks[done..] {
            self.report.add(group.name, check.name, Outcome::NotRun);
        }
    }

    /// Runs one worker to its end, and returns how many checks got an outcome.
    fn run_worker(&mut self, group: &'static Group, assignment: Assignment) -> usize {
        let mut worker = match self.start_worker(assignment) {
            Ok(worker) => worker,
            Err(stop) => {
                self.can_start = false;
                self.add_stop(group, "starting HIP on the GPU", stop);
                return 0;
            }
        };

        let checks = &group.checks[assignment.first_check..];
        for (index, check) in checks.iter().enumerate() {
            let stop = match self.next_outcome(&mut worker) {
                Ok(Outcome::Failed(cause)) => Stop { description: worker.with_output(&cause), is_hang: false },
                Ok(outcome) => {
                    self.report.add(group.name, check.name, outcome);
                    worker.take_output();
                    continue;
                }
                Err(stop) => stop,
            };
            self.add_stop(group, check.name, stop);
            return index + 1;
        }
        if let Err(stop) = worker.finish() {
            self.add_stop(group, "ending the process", stop);
        }
        checks.len()
    }

    /// Starts a worker, and waits until it has opened the GPU.
    fn start_worker(&mut self, assignment: Assignment) -> Result<Worker, Stop> {
        let mut worker = Worker::spawn(assignment, self.timeout)?;
        loop {
            match worker.receive()? {
                Message::DeviceChosen => self.report.device = worker.take_output(),
                Message::Runtime(runtime) => self.report.runtime = Some(runtime),
                _ => return Ok(worker),
            }
        }
    }

    /// Waits for the current check to end.
    fn next_outcome(&mut self, worker: &mut Worker) -> Result<Outcome, Stop> {
        loop {
            match worker.receive()? {
                Message::Outcome(outcome) => return Ok(outcome),
                Message::Library(file) => _ = self.report.libraries.insert(file),
                _ => {}
            }
        }
    }

    fn add_stop(&mut self, group: &'static Group, step: &'static str, stop: Stop) {
        self.hangs += usize::from(stop.is_hang);
        self.report.add(group.name, step, Outcome::Failed(stop.description));
    }
}
