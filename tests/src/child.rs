//! Runs part of a test in a process of its own: for faults, variables and process-wide counts.

use std::ffi::OsStr;
use std::process::{Command, ExitStatus};

const MARK: &str = "REDROC_TEST_CHILD";
/// Printed once the child's part has returned.
const DONE: &str = "the child's part is done";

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
    /// What it printed.
    pub stdout: String,
    /// What it complained of.
    pub stderr: String,
}

impl Child {
    /// A child on the same device as this process. A test with several names each part.
    pub fn new(part: &str) -> Self {
        let Some(runner) = std::env::var_os("REDROC_RUNNER") else { return Self::bare(part) };
        let mut command = Command::new(runner);
        command.arg("start").arg(std::env::args_os().next().unwrap());
        Self::of(command, part)
    }

    /// A child that sees the machine as it is, without what `cargo redroc` supplies.
    pub fn bare(part: &str) -> Self {
        let mut command = Command::new(std::env::args_os().next().unwrap());
        for name in ["ROCM_PATH", "HIP_PATH", "LD_LIBRARY_PATH", "LD_PRELOAD"] {
            command.env_remove(name);
        }
        Self::of(command, part)
    }

    fn of(mut command: Command, part: &str) -> Self {
        command.args([std::thread::current().name().unwrap(), "--exact", "--nocapture"]).env(MARK, part);
        Self { command, part: part.into() }
    }

    /// Sets a variable in the child, also over `cargo redroc`'s own.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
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
        std::env::var_os(MARK).is_some()
    }

    /// In the parent, waits for the child. In that child, runs `body` and exits. In a child that is
    /// there for another part, gives `None`.
    ///
    /// The child has core dumps off, since with them on HIP aborts at a kernel's fault.
    pub fn try_run(mut self, body: impl FnOnce()) -> Option<Ended> {
        match std::env::var(MARK) {
            Ok(part) if part == self.part => {
                #[cfg(unix)]
                limit_core_dumps(0);
                body();
                println!("{DONE}");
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

    /// Like [`try_run`](Self::try_run), for a part that must run to its end.
    #[track_caller]
    pub fn run(self, body: impl FnOnce()) -> Option<Ended> {
        let ended = self.try_run(body)?;
        assert!(
            ended.status.success() && ended.stdout.contains(DONE),
            "{}\n{}\n{}",
            ended.status,
            ended.stdout,
            ended.stderr
        );
        Some(ended)
    }
}

/// Runs a test's only part in a child with these variables.
#[track_caller]
pub fn isolated(variables: &[(&str, &str)], body: impl FnOnce()) -> Ended {
    let child = variables.iter().fold(Child::new("only"), |child, (name, value)| child.env(name, value));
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
