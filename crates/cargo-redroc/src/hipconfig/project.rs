//! Tells whether the project that cargo is about to build has a build script that asks `hipconfig`.
//!
//! The answer is in the project's lock file. Usually that is only read. If it is missing or older than a manifest,
//! cargo first brings it up to date, as the build would do a moment later.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;
use std::{env, fs};

/// The lock file's line for the package that asks.
const LOCKED_PACKAGE: &str = "name = \"cubecl-hip-sys\"";

/// `arguments` are those that follow cargo's subcommand. A broken project gives `false`, and cargo then reports it.
pub fn asks_hipconfig(arguments: &[OsString], offline: bool) -> bool {
    // What follows `--` belongs to the program.
    let arguments = arguments.split(|argument| argument == "--").next().unwrap_or_default();
    let Some(manifest) = find_manifest(arguments) else { return false };

    if !nearest(&manifest, "Cargo.lock").is_some_and(|lock| is_current(&lock, &manifest)) {
        resolve_dependencies(&manifest, arguments, offline);
    }
    let locked = nearest(&manifest, "Cargo.lock").and_then(|lock| fs::read_to_string(lock).ok());
    locked.is_some_and(|text| text.lines().any(|line| line == LOCKED_PACKAGE))
}

fn find_manifest(arguments: &[OsString]) -> Option<PathBuf> {
    match values_of("--manifest-path", arguments).last() {
        Some(path) => std::path::absolute(path).ok(),
        None => nearest(&env::current_dir().ok()?.join("Cargo.toml"), "Cargo.toml"),
    }
}

/// The file called `name` that is beside `file`, or else in the closest folder above.
fn nearest(file: &Path, name: &str) -> Option<PathBuf> {
    file.ancestors().skip(1).map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// Whether a lock file was written after the manifests of the package and of its workspace.
fn is_current(lock: &Path, manifest: &Path) -> bool {
    let modified = |file: &Path| -> Option<SystemTime> { file.metadata().ok()?.modified().ok() };
    let last_edit = modified(manifest).max(modified(&lock.with_file_name("Cargo.toml")));
    modified(lock) > last_edit
}

/// Has cargo write the lock file, under the options that bear on it. The build repeats any warning or error.
fn resolve_dependencies(manifest: &Path, arguments: &[OsString], offline: bool) {
    let is_given = |flag: &str| arguments.iter().any(|argument| argument == flag);
    if is_given("--locked") || is_given("--frozen") {
        return;
    }
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(["tree", "--depth", "0", "--manifest-path"]).arg(manifest);
    if offline || is_given("--offline") {
        cargo.arg("--offline");
    }
    for setting in values_of("--config", arguments) {
        cargo.arg("--config").arg(setting);
    }
    let _ = cargo.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
}

/// Each value of an option, whether it is written `--option VALUE` or `--option=VALUE`.
fn values_of<'a>(option: &str, arguments: &'a [OsString]) -> Vec<&'a OsStr> {
    let mut values = Vec::new();
    let mut arguments = arguments.iter();
    while let Some(argument) = arguments.next() {
        match argument.as_bytes().strip_prefix(option.as_bytes()) {
            Some([]) => values.extend(arguments.next().map(OsString::as_os_str)),
            Some([b'=', value @ ..]) => values.push(OsStr::from_bytes(value)),
            _ => {}
        }
    }
    values
}
