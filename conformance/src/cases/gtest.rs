//! Drives a GoogleTest program, and goes on after a case that crashes or hangs it.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// How many lines of a failed case's output are kept.
const KEPT: usize = 24;
/// The kernels that HIP itself uses for copies and fills.
const COPIES: &str = "__amd_rocclr_";

pub struct Program {
    pub path: PathBuf,
    pub arguments: Vec<OsString>,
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
        let mut command = crate::runner("start")?;
        command.arg(&self.path).args(&self.arguments).arg("--gtest_color=no");
        command.envs([("GTEST_LISTENER", "PASS_LINE_IN_LOG"), ("ROCBLAS_TEST_NO_SIGACTION", "1")]);
        command.envs([("OMP_NUM_THREADS", "1"), ("OPENBLAS_NUM_THREADS", "1")]);
        command.envs(self.preload.iter().map(|library| ("LD_PRELOAD", &library.path)));
        Ok(command)
    }

    pub fn list(&self) -> Result<Vec<Case>> {
        let output = self.command()?.arg("--gtest_list_tests").output()?;
        ensure!(output.status.success(), "{}: {}", self.path.display(), String::from_utf8_lossy(&output.stderr));
        let text = String::from_utf8_lossy(&output.stdout);
        let mut suite = "";
        let mut cases = Vec::new();
        for line in text.lines() {
            let (name, parameters) = line.split_once("  # ").unwrap_or((line, ""));
            match name.strip_prefix("  ") {
                Some(name) if suite.ends_with('.') && !name.contains("DISABLED_") && !suite.contains("DISABLED_") => {
                    cases.push(Case { name: format!("{suite}{name}"), parameters: parameters.into() })
                }
                Some(_) => {}
                None => suite = name,
            }
        }
        Ok(cases)
    }

    /// Runs cases, with or without the library's kernels. One that takes longer than `limit` has failed.
    pub fn run(&self, names: &[&str], kernels: bool, limit: Duration) -> Result<HashMap<String, Outcome>> {
        let mut outcomes = HashMap::new();
        while outcomes.len() < names.len() {
            let left: Vec<&str> = names.iter().copied().filter(|&name| !outcomes.contains_key(name)).collect();
            let before = outcomes.len();
            let mut command = self.command()?;
            command.arg(format!("--gtest_filter={}", left.join(":")));
            if !kernels {
                command.env("REDROC_EMU_ONLY_KERNELS", COPIES);
            }
            let last_words = watch(command, limit, &mut outcomes)?;
            ensure!(outcomes.len() > before, "{} did not run {}:\n{last_words}", self.path.display(), left[0]);
        }
        Ok(outcomes)
    }
}

/// Follows one process. After a fault HIP fails every call, so it is ended then.
fn watch(mut command: Command, limit: Duration, outcomes: &mut HashMap<String, Outcome>) -> Result<String> {
    const START_UP: Duration = Duration::from_secs(300);
    let (reader, writer) = std::io::pipe()?;
    let (sender, lines) = mpsc::channel();
    let mut child =
        command.stdout(writer.try_clone()?).stderr(writer).spawn().context("cannot start a test program")?;
    drop(command);
    std::thread::spawn(move || {
        let mut texts = BufReader::new(reader).split(b'\n').map_while(Result::ok);
        texts.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
    });

    let mut running = None::<String>;
    let mut since = Instant::now();
    let mut said = Vec::new();
    loop {
        let patience = if running.is_some() { limit } else { START_UP }.saturating_sub(since.elapsed());
        let line = lines.recv_timeout(patience);
        let passed = match &line {
            Ok(line) if line.contains("[ RUN      ] ") => {
                (running, since, said) = (line.rsplit(' ').next().map(String::from), Instant::now(), Vec::new());
                continue;
            }
            // The checker's findings fail a case too.
            Ok(line) if line.contains("[       OK ] ") || line.contains("[  SKIPPED ] ") => {
                !said.iter().any(|line: &String| line.starts_with("redroc emulator: ["))
            }
            Ok(line) if line.contains("[  FAILED  ] ") => false,
            Ok(line) => {
                said.extend(
                    (said.len() < KEPT || line.starts_with("redroc emulator"))
                        .then(|| line.chars().take(2000).collect()),
                );
                continue;
            }
            Err(mpsc::RecvTimeoutError::Timeout) => {
                said.push(format!("it took longer than {limit:?}"));
                false
            }
            Err(mpsc::RecvTimeoutError::Disconnected) => {
                said.push(format!("the program ended: {}", child.wait()?));
                false
            }
        };
        let ended = running.take().map(|name| {
            outcomes.insert(name, Outcome { failure: (!passed).then(|| said.join("\n")), time: since.elapsed() })
        });
        if line.is_err() || ended.is_some() && said.iter().any(|line| line.starts_with("redroc emulator: kernel")) {
            child.kill()?;
            child.wait()?;
            return Ok(said.join("\n"));
        }
    }
}
