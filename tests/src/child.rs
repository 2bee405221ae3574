//! Runs part of a test in a process of its own: for faults, environment variables and process-wide counts.
//!
//! A closure cannot be sent to another process. So the parent starts the test program again, filtered to the calling
//! test, with the name of one *part* in a variable. The child runs the test from its start, skips every other part,
//! runs the closure of its own part and exits. Code before that closure therefore runs in both processes.

use std::ffi::OsStr;
use std::process::{Command, ExitStatus};

/// Set in a child only, to the name of the part that it is to run.
const PART_VARIABLE: &str = "REDROC_TEST_CHILD";
/// Printed once the child's part has returned. It tells that from a child that ran no test, or exited early.
const DONE_MESSAGE: &str = "the child's part is done";

/// The calling test, started again to run only one part of it.
pub struct Child {
    command: Command,
    part: String,
}

/// How a child ended.
#[derive(Debug)]
pub struct Ended {
    /// Its exit status.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Child {
    /// A child on the same device as this process. A test with several children gives each another `part`.
    pub fn new(part: &str) -> Self {
        // `cargo redroc` puts its own path in this variable, and its `start` sets the device up for a program.
        let Some(runner) = std::env::var_os("REDROC_RUNNER") else { return Self::bare(part) };
        let mut command = Command::new(runner);
        command.arg("start").arg(std::env::args_os().next().unwrap());
        Self::for_current_test(command, part)
    }

    /// A child that sees the machine as it is, without the ROCm and the emulated device that `cargo redroc` supplies.
    pub fn bare(part: &str) -> Self {
        let mut command = Command::new(std::env::args_os().next().unwrap());
        for name in ["ROCM_PATH", "HIP_PATH", "LD_LIBRARY_PATH", "LD_PRELOAD"] {
            command.env_remove(name);
        }
        Self::for_current_test(command, part)
    }

    /// Completes `command`, which starts this test program, so that it runs only the calling test.
    fn for_current_test(mut command: Command, part: &str) -> Self {
        // The test harness names each test's thread after the test.
        let thread = std::thread::current();
        let test_name = thread.name().unwrap();
        command.args([test_name, "--exact", "--nocapture", "--include-ignored"]).env(PART_VARIABLE, part);
        Self { command, part: part.into() }
    }

    /// Sets a variable in the child, even one that `cargo redroc` sets itself.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        // `cargo redroc start` applies the variables with this prefix after its own.
        self.command.env(name, &value).env(format!("REDROC_START_SET_{name}"), value);
        self
    }

    /// Starts the child through a launcher, which takes the program and its arguments last.
    pub fn through(self, mut launcher: Command) -> Self {
        launcher.arg(self.command.get_program()).args(self.command.get_args());
        for (name, value) in self.command.get_envs() {
            match value {
                Some(value) => launcher.env(name, value),
                None => launcher.env_remove(name),
            };
        }
        Self { command: launcher, ..self }
    }

    /// Whether this process is a child, which need not repeat what its parent has set up.
    pub fn is_this_process() -> bool {
        std::env::var_os(PART_VARIABLE).is_some()
    }

    /// In the parent, waits for the child. In that child, runs `body` and exits. In a child that is
    /// there for another part, gives `None`.
    ///
    /// The child has core dumps off, since with them on HIP aborts at a kernel's fault.
    pub fn try_run(mut self, body: impl FnOnce()) -> Option<Ended> {
        match std::env::var(PART_VARIABLE) {
            Ok(part) if part == self.part => {
                #[cfg(unix)]
                limit_core_dumps(0);
                body();
                println!("{DONE_MESSAGE}");
                std::process::exit(0)
            }
            Ok(_) => None,
            Err(_) => {
                let output = self.command.output().unwrap();
                let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
                Some(Ended { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) })
            }
        }
    }

    /// Like [`try_run`](Self::try_run), but panics with the child's output unless `body` ran to its end.
    #[track_caller]
    pub fn run(self, body: impl FnOnce()) -> Option<Ended> {
        let ended = self.try_run(body)?;
        let Ended { status, stdout, stderr } = &ended;
        assert!(status.success() && stdout.contains(DONE_MESSAGE), "{status}\n{stdout}\n{stderr}");
        Some(ended)
    }
}

/// Runs a test's only part in a child with these variables.
#[track_caller]
pub fn isolated(variables: &[(&str, &str)], body: impl FnOnce()) -> Ended {
    let mut child = Child::new("only");
    for (name, value) in variables {
        child = child.env(name, value);
    }
    // `run` gives `None` only in a child that was started for another part, and this test has no other.
    child.run(body).unwrap()
}

/// Sets this process's `ulimit -c`, as far as its hard limit allows, and returns the limit that it then has.
#[cfg(unix)]
pub fn limit_core_dumps(bytes: libc::rlim_t) -> libc::rlim_t {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to a struct of the right type.
    assert_eq!(unsafe { libc::getrlimit(libc::RLIMIT_CORE, &mut limit) }, 0);
    limit.rlim_cur = bytes.min(limit.rlim_max);
    // SAFETY: as above.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_CORE, &limit) }, 0);
    limit.rlim_cur
}
