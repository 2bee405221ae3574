//! Looks for a fetched ROCm that works, for a machine on which a program cannot use a GPU by itself.
//!
//! A release counts only if the doctor's whole examination passes under `cargo redroc --offline --rocm RELEASE`.

use std::fs;
use std::process::{Command, Stdio};

use anyhow::Result;
use serde::Serialize;

/// The field names are those of `--json`.
#[derive(Serialize)]
pub struct WorkingRocm {
    pub release: String,
    /// Whether it ran on the emulator, and not on an AMD GPU.
    pub emulated: bool,
}

/// The newest release in the cache under which a kernel runs.
pub fn find_working() -> Result<Option<WorkingRocm>> {
    let this_program = std::env::current_exe()?;
    for release in cached_releases() {
        let mut command = Command::new(&this_program);
        command.args(["--offline", "--rocm", &release, "exec", "--"]).arg(&this_program).stderr(Stdio::null());
        let report = super::gather(command)?;
        if report.is_healthy() {
            return Ok(Some(WorkingRocm { release, emulated: report.is_emulated }));
        }
    }
    Ok(None)
}

/// The releases that have a folder in the cache, newest first.
fn cached_releases() -> Vec<String> {
    let Ok(Ok(entries)) = redroc::cache_dir().map(|cache| fs::read_dir(cache.join("rocm"))) else { return Vec::new() };
    let version = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let (major, minor) = name.split_once('.')?;
        Some((major.parse::<u8>().ok()?, minor.parse::<u8>().ok()?))
    };
    let mut versions = Vec::from_iter(entries.flatten().filter_map(version));
    versions.sort();
    versions.iter().rev().map(|(major, minor)| format!("{major}.{minor}")).collect()
}
