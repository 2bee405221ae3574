//! Tests fetching against small archives that each test makes, signs and serves on loopback.
//!
//! [`debian`] makes an archive, and [`server`] serves it, with faults if asked. A [`Machine`] has both, an empty cache
//! and a project folder. The command that it runs sees none of the real machine's mirrors, proxies or settings.

mod cache;
mod debian;
mod lock_file;
mod mirrors;
mod packages;
mod releases;
mod server;
mod transfers;
mod trust;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use debian::{Deb, Key, Suite};
use server::Server;

const PROGRAM: &str = env!("CARGO_BIN_EXE_cargo-redroc");
const HIP: &str = "libamdhip64-dev";
/// The one file of [`Deb::hip`], which holds the package's version.
const HIP_FILE: &str = "usr/lib/x86_64-linux-gnu/hip-version";

struct Machine {
    folder: tempfile::TempDir,
    server: Server,
    /// The key that the command is told to trust.
    key: Key,
}

impl Machine {
    /// A machine whose archive is empty.
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let machine = Self { server: Server::new(folder.path().join("served")), key: Key::new(), folder };
        for name in ["apt", "cache", "project"] {
            fs::create_dir(machine.path(name)).unwrap();
        }
        machine.write("apt-config", format!("Dir::Etc {:?};", machine.path("apt")));
        machine.write("key.asc", machine.key.armoured());
        machine
    }

    /// A machine whose archive has ROCm 7.2 and these further packages.
    fn with(debs: impl IntoIterator<Item = Deb>) -> Self {
        let machine = Self::new();
        machine.publish(Suite::new("unstable", [Deb::hip("7.2.1-1")].into_iter().chain(debs)));
        machine
    }

    fn publish(&self, suite: Suite) {
        suite.write(&self.path("served/debian"), &self.key);
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn mirror(&self) -> String {
        format!("http://{}/debian", self.server.address)
    }

    /// A program in this machine's environment.
    fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("project")).env_clear();
        command.env("APT_CONFIG", self.path("apt-config")).env("REDROC_KEYRING", self.path("key.asc"));
        command.env("REDROC_CACHE_DIR", self.path("cache")).env("REDROC_MIRROR", self.mirror());
        command
    }

    /// The command with these blank-separated arguments. It can find no other program.
    fn redroc(&self, arguments: &str) -> Command {
        let mut command = self.program(PROGRAM);
        command.args(arguments.split_whitespace()).env("PATH", self.path("nowhere"));
        command
    }

    /// Runs a fetch that must succeed, and returns the version of HIP in its root.
    #[track_caller]
    fn fetched_hip(&self, arguments: &str) -> String {
        hip_in(&root(&mut self.redroc(arguments)))
    }

    /// Asserts that no fetch has published anything, or left work in progress.
    #[track_caller]
    fn assert_nothing_is_fetched(&self) {
        fails(&mut self.redroc("--offline fetch"), &["not in the cache"]);
        assert!(!self.path("cache/rocm/7.2/scratch").exists());
    }
}

fn hip_in(root: &Path) -> String {
    fs::read_to_string(root.join(HIP_FILE)).unwrap()
}

/// Asserts that a command ends with this status, and with each of `parts` in its standard error. Returns its output.
#[track_caller]
fn ends_with(status: i32, command: &mut Command, parts: &[&str]) -> String {
    let output = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(status), "{stderr}");
    assert!(parts.iter().all(|part| stderr.contains(part)), "expected {parts:?} in: {stderr}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn succeeds(command: &mut Command, parts: &[&str]) -> String {
    ends_with(0, command, parts)
}

#[track_caller]
fn fails(command: &mut Command, parts: &[&str]) {
    ends_with(1, command, parts);
}

/// Runs a fetch that must succeed, and returns the root that it prints.
#[track_caller]
fn root(fetch: &mut Command) -> PathBuf {
    succeeds(fetch, &[]).trim().into()
}
