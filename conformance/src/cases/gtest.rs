//! Drives one of AMD's GoogleTest programs on the emulated GPU, and goes on after a case that crashes or hangs it.
//!
//! [`Program::run`] starts one process for all its cases, and follows GoogleTest's `[ RUN ]`, `[ OK ]` and `[ FAILED ]`
//! lines to give each an [`Outcome`]. If that process ends early, it starts another for the cases that are left.
//!
//! Each program tests a maths library, and is started through `cargo redroc start`. A case can also run with the
//! library's kernels switched off, to show that its result depends on them.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// How many lines of a failed case's output are kept.
const MAX_OUTPUT_LINES: usize = 24;
/// Starts the names of the kernels that HIP itself uses for copies and fills. They run even when the library's kernels
/// are switched off.
const HIP_KERNEL_PREFIX: &str = "__amd_rocclr_";

/// How much of each line is kept.
const MAX_LINE_CHARS: usize = 2000;
/// How long a program may take when it is not in a case, as at its start.
/// The limit is there to end a hang, so it need only be longer than the slowest start on the emulator.
const START_UP_LIMIT: Duration = Duration::from_secs(300);

/// A test program, and how to start it.
pub struct Program {
    pub path: PathBuf,
    pub arguments: Vec<OsString>,
    /// A shared library, compiled for this run, to load before the program's own.
    pub preload: Option<redroc_tests::Built>,
}

pub struct Case {
    pub name: String,
    /// As the program prints them.
    pub parameters: String,
}

pub struct Outcome {
    /// What it printed, if it failed.
    pub failure: Option<String>,
    pub time: Duration,
}

impl Program {
    fn command(&self) -> Result<Command> {
        let mut command = crate::cargo_redroc("start")?;
        command.arg(&self.path).args(&self.arguments).arg("--gtest_color=no");
        // rocBLAS's tests are to print a line for each case that passes, and not to catch crashes themselves. Their
        // reference results on the host get one thread, since several programs run at once.
        command.envs([("GTEST_LISTENER", "PASS_LINE_IN_LOG"), ("ROCBLAS_TEST_NO_SIGACTION", "1")]);
        command.envs([("OMP_NUM_THREADS", "1"), ("OPENBLAS_NUM_THREADS", "1")]);
        command.envs(self.preload.iter().map(|library| ("LD_PRELOAD", &library.path)));
        Ok(command)
    }

    pub fn list(&self) -> Result<Vec<Case>> {
        let output = self.command()?.arg("--gtest_list_tests").output()?;
        ensure!(output.status.success(), "{}: {}", self.path.display(), String::from_utf8_lossy(&output.stderr));
        let text = String::from_utf8_lossy(&output.stdout);

        // A line such as `Suite.` is followed by an indented line for each case: `  name  # parameters`.
        let mut suite = "";
        let mut cases = Vec::new();
        for line in text.lines() {
            let (name, parameters) = line.split_once("  # ").unwrap_or((line, ""));
            let Some(case_name) = name.strip_prefix("  ") else {
                suite = name;
                continue;
            };
            let name = format!("{suite}{case_name}");
            if suite.ends_with('.') && !name.contains("DISABLED_") {
                cases.push(Case { name, parameters: parameters.into() });
            }
        }
        Ok(cases)
    }

    /// Runs cases, with or without the library's kernels. One that takes longer than `limit` has failed.
    pub fn run(&self, names: &[&str], with_kernels: bool, limit: Duration) -> Result<HashMap<String, Outcome>> {
        let mut outcomes = HashMap::new();
        while outcomes.len() < names.len() {
            let left: Vec<&str> = names.iter().copied().filter(|&name| !outcomes.contains_key(name)).collect();
            let before = outcomes.len();
            let mut command = self.command()?;
            command.arg(format!("--gtest_filter={}", left.join(":")));
            if !with_kernels {
                // The emulator then runs only HIP's own kernels, and skips all others.
                command.env("REDROC_EMU_ONLY_KERNELS", HIP_KERNEL_PREFIX);
            }
            let last_output = run_one_process(command, limit, &mut outcomes)?;
            ensure!(outcomes.len() > before, "{} did not run {}:\n{last_output}", self.path.display(), left[0]);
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

/// Records the outcomes of one process's cases, until it ends, hangs or faults. Returns its last case's output.
fn run_one_process(command: Command, limit: Duration, outcomes: &mut HashMap<String, Outcome>) -> Result<String> {
    let (mut child, lines) = spawn_with_lines(command)?;
    let mut current_case: Option<String> = None;
    let mut case_start = Instant::now();
    let mut output: Vec<String> = Vec::new();

    loop {
        let time_allowed = if current_case.is_some() { limit } else { START_UP_LIMIT };
        let line = lines.recv_timeout(time_allowed.saturating_sub(case_start.elapsed()));
        // A line within a case continues the loop. Every other arm ends the case, and says whether it passed.
        let has_passed = match &line {
            Ok(line) if line.contains("[ RUN      ] ") => {
                current_case = line.rsplit(' ').next().map(String::from);
                case_start = Instant::now();
                output.clear();
                continue;
            }
            // A case that GoogleTest passes still fails if the emulator's `--check` reported a mistake in it. Such a
            // report starts with its kind in brackets.
            Ok(line) if line.contains("[       OK ] ") || line.contains("[  SKIPPED ] ") => {
                !output.iter().any(|line| line.starts_with("redroc emulator: ["))
            }
            Ok(line) if line.contains("[  FAILED  ] ") => false,
            Ok(line) => {
                if output.len() < MAX_OUTPUT_LINES || line.starts_with("redroc emulator") {
                    output.push(line.chars().take(MAX_LINE_CHARS).collect());
                }
                continue;
            }
            Err(mpsc::RecvTimeoutError::Timeout) => {
                output.push(format!("it took longer than {limit:?}"));
                false
            }
            Err(mpsc::RecvTimeoutError::Disconnected) => {
                output.push(format!("the program ended: {}", child.wait()?));
                false
            }
        };

        let mut has_faulted = false;
        if let Some(name) = current_case.take() {
            let failure = if has_passed { None } else { Some(output.join("\n")) };
            outcomes.insert(name, Outcome { failure, time: case_start.elapsed() });
            // The emulator's report of a kernel's fault starts like this.
            has_faulted = output.iter().any(|line| line.starts_with("redroc emulator: kernel"));
        }
        // After a fault HIP fails every call, so the other cases need a new process.
        if line.is_err() || has_faulted {
            child.kill()?;
            child.wait()?;
            return Ok(output.join("\n"));
        }
    }
}
