//! Runs somebody else's test program on the emulated GPU, and goes on after a case that crashes or hangs it.
//!
//! [`Program::run`] starts one process for all its cases, and follows what it prints to give each an [`Outcome`]. If
//! that process ends early, it starts another for the cases that are left. A [`Framework`] knows the options and the
//! output of one kind of test program.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// How many lines of a failed case's output are kept.
const MAX_OUTPUT_LINES: usize = 24;
/// How much of each line is kept.
const MAX_LINE_CHARS: usize = 2000;
/// How long a program may take when it is not in a case, as at its start.
/// The limit is there to end a hang, so it need only be longer than the slowest start on the emulator.
const START_UP_LIMIT: Duration = Duration::from_secs(300);

/// How one kind of test program is asked for its cases, and how it reports on them.
pub trait Framework: Sync {
    /// The arguments that make a program list its cases.
    fn list_arguments(&self) -> Vec<String>;
    /// The cases in that list, in the order in which the program runs them.
    fn parse_list(&self, text: &str) -> Vec<Case>;
    /// The arguments that make a program run just these cases.
    fn run_arguments(&self, names: &[&str]) -> Vec<String>;
    /// What a line of a run's output means, if anything.
    fn parse_line<'a>(&self, line: &'a str) -> Option<Event<'a>>;
    /// Whether a case starts with an [`Event::Started`]. Otherwise each starts as the one before it ends.
    fn announces_cases(&self) -> bool;
}

#[derive(Debug, PartialEq)]
pub enum Event<'a> {
    Started(&'a str),
    Ended(&'a str, Status),
    /// The current case has tested nothing, although it may go on to say that it has passed.
    Skipping,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Passed,
    /// The program says that the case does not apply to this GPU.
    Skipped,
    Failed,
}

#[derive(Debug, PartialEq)]
pub struct Case {
    pub name: String,
    /// As the program prints them.
    pub parameters: String,
}

pub struct Outcome {
    pub status: Status,
    /// What the case printed.
    pub output: String,
    pub time: Duration,
}

/// A test program, and how to start it.
pub struct Program {
    pub path: PathBuf,
    pub framework: &'static dyn Framework,
    pub arguments: Vec<OsString>,
    pub variables: Vec<(&'static str, OsString)>,
    /// The folder to run it in, if that matters.
    pub folder: Option<PathBuf>,
    /// How many cases one process is given. Loading a library's kernels takes as long as running dozens of small cases.
    pub max_batch: usize,
    /// A shorter time limit for a case without its kernels, if the host may then wait for ever for a result.
    /// It need only cover the host's work for one small case.
    pub limit_without_kernels: Option<Duration>,
}

impl Program {
    pub fn new(path: PathBuf, framework: &'static dyn Framework) -> Self {
        Self {
            path,
            framework,
            arguments: Vec::new(),
            variables: Vec::new(),
            folder: None,
            max_batch: 250,
            limit_without_kernels: Some(Duration::from_secs(20)),
        }
    }

    fn command(&self) -> Result<Command> {
        let mut command = crate::cargo_redroc()?;
        command.arg("start").arg(&self.path).args(&self.arguments).envs(self.variables.iter().cloned());
        // The tests of rocBLAS and its kin are to print a line for each case that passes, and not to catch crashes
        // themselves. Reference results on the host get one thread, since several programs run at once.
        command.env("GTEST_LISTENER", "PASS_LINE_IN_LOG");
        command.envs([("ROCBLAS_TEST_NO_SIGACTION", "1"), ("HIPBLASLT_TEST_NO_SIGACTION", "1")]);
        command.envs([("OMP_NUM_THREADS", "1"), ("OPENBLAS_NUM_THREADS", "1")]);
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        Ok(command)
    }

    pub fn list(&self) -> Result<Vec<Case>> {
        let output = self.command()?.args(self.framework.list_arguments()).output()?;
        ensure!(output.status.success(), "{}: {}", self.path.display(), String::from_utf8_lossy(&output.stderr));
        Ok(self.framework.parse_list(&String::from_utf8_lossy(&output.stdout)))
    }

    /// Runs cases, given in the order of the program's list, with one more environment variable. One that takes longer
    /// than `limit` has failed.
    pub fn run(&self, names: &[&str], variable: (&str, OsString), limit: Duration) -> Result<HashMap<String, Outcome>> {
        let mut outcomes = HashMap::new();
        let mut left = names.to_vec();
        while let Some(&first) = left.first() {
            let mut command = self.command()?;
            command.args(self.framework.run_arguments(&left)).env(variable.0, &variable.1);
            let last_output = follow(command, self.framework, &left, limit, &mut outcomes)?;

            let before = left.len();
            left.retain(|&name| !outcomes.contains_key(name));
            ensure!(left.len() < before, "{} did not run {first}:\n{last_output}", self.path.display());
        }
        Ok(outcomes)
    }
}

/// Starts a command, and passes on the lines of its stdout and stderr from another thread, so that waits can time out.
fn spawn_with_lines(mut command: Command) -> Result<(Child, mpsc::Receiver<String>)> {
    let (reader, writer) = std::io::pipe()?;
    let child = command.stdout(writer.try_clone()?).stderr(writer).spawn().context("cannot start a test program")?;
    // The command holds the pipe's writing end, which would keep the reader from ever seeing the end.
    drop(command);

    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || {
        let mut raw_lines = BufReader::new(reader).split(b'\n').map_while(Result::ok);
        raw_lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
    });
    Ok((child, lines))
}

/// What a process has done since a case last started or ended.
struct Stretch {
    /// The case that it is in, if any.
    case: Option<String>,
    start: Instant,
    output: Vec<String>,
    is_skipped: bool,
}

impl Stretch {
    fn new(case: Option<&str>) -> Self {
        Self { case: case.map(String::from), start: Instant::now(), output: Vec::new(), is_skipped: false }
    }

    fn keep(&mut self, line: &str) {
        if self.output.len() < MAX_OUTPUT_LINES || line.contains("redroc emulator") {
            self.output.push(line.chars().take(MAX_LINE_CHARS).collect());
        }
    }

    fn has_printed(&self, text: &str) -> bool {
        self.output.iter().any(|line| line.contains(text))
    }

    /// Whether the emulator has reported a kernel's fault.
    fn has_faulted(&self) -> bool {
        self.has_printed("redroc emulator: kernel `")
    }

    /// The outcome of a case to which its program gives this status.
    fn outcome(&self, reported: Status) -> Outcome {
        // A finding of the emulator's `--check` starts with its kind in brackets.
        let status = if self.has_faulted() || self.has_printed("redroc emulator: [") {
            Status::Failed
        } else if reported == Status::Passed && self.is_skipped {
            Status::Skipped
        } else {
            reported
        };
        Outcome { status, output: self.output.join("\n"), time: self.start.elapsed() }
    }
}

/// Records the outcomes of one process's cases, until it ends, hangs or faults. Returns what it printed last.
fn follow(
    command: Command,
    framework: &dyn Framework,
    names: &[&str],
    limit: Duration,
    outcomes: &mut HashMap<String, Outcome>,
) -> Result<String> {
    let between_cases = |outcomes: &HashMap<String, Outcome>| {
        let next = names.iter().copied().find(|&name| !outcomes.contains_key(name));
        Stretch::new(next.filter(|_| !framework.announces_cases()))
    };
    let (mut child, lines) = spawn_with_lines(command)?;
    let mut stretch = between_cases(outcomes);

    let ending = loop {
        let time_allowed = if stretch.case.is_some() { limit } else { START_UP_LIMIT };
        let line = match lines.recv_timeout(time_allowed.saturating_sub(stretch.start.elapsed())) {
            Ok(line) => line,
            Err(RecvTimeoutError::Timeout) => break format!("it took longer than {time_allowed:?}"),
            Err(RecvTimeoutError::Disconnected) => break format!("the program ended: {}", child.wait()?),
        };
        match framework.parse_line(&line) {
            Some(Event::Started(name)) => stretch = Stretch::new(Some(name)),
            Some(Event::Skipping) => stretch.is_skipped = true,
            // The name is checked, since GoogleTest's summary repeats the lines of the cases that did not pass.
            Some(Event::Ended(name, status)) if stretch.case.as_deref() == Some(name) => {
                stretch.keep(&line);
                outcomes.insert(name.into(), stretch.outcome(status));
                // After a fault HIP fails every call, so the other cases need a new process.
                if stretch.has_faulted() {
                    stretch.case = None;
                    break "a kernel faulted".into();
                }
                stretch = between_cases(outcomes);
            }
            _ => stretch.keep(&line),
        }
    };

    child.kill()?;
    child.wait()?;
    stretch.output.push(ending);
    if let Some(name) = stretch.case.take() {
        outcomes.insert(name, stretch.outcome(Status::Failed));
    }
    Ok(stretch.output.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::super::gtest::GoogleTest;
    use super::*;

    /// The statuses that come of a process which prints these lines and then ends.
    fn statuses(lines: &[&str], names: &[&str]) -> Vec<Option<Status>> {
        let mut command = Command::new("printf");
        command.arg("%s\\n").args(lines);
        let mut outcomes = HashMap::new();
        follow(command, &GoogleTest, names, START_UP_LIMIT, &mut outcomes).unwrap();
        names.iter().map(|&name| outcomes.get(name).map(|outcome| outcome.status)).collect()
    }

    #[test]
    fn a_crash_fails_only_the_case_that_it_is_in() {
        let lines = ["[ RUN      ] S.a", "[       OK ] S.a (1 ms)", "[ RUN      ] S.b"];
        assert_eq!(statuses(&lines, &["S.a", "S.b", "S.c"]), [Some(Status::Passed), Some(Status::Failed), None]);
    }

    #[test]
    fn a_case_that_passes_after_a_fault_has_failed_and_ends_its_process() {
        let fault = "redroc emulator: kernel `k` stopped: trap";
        let lines = ["[ RUN      ] S.a", fault, "[       OK ] S.a (1 ms)", "[ RUN      ] S.b"];
        assert_eq!(statuses(&lines, &["S.a", "S.b"]), [Some(Status::Failed), None]);
    }

    #[test]
    fn a_case_that_skips_its_work_has_not_passed() {
        let lines = ["[ RUN      ] S.a", "64, 2, n/a, SKIPPED", "[       OK ] S.a (0 ms)"];
        assert_eq!(statuses(&lines, &["S.a"]), [Some(Status::Skipped)]);
    }
}
