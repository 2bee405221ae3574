//! Gives a fetched ROCm a `hipconfig`, the program that cubecl, and so burn, asks for HIP's version and folders.
//!
//! cubecl asks twice: its build script to choose bindings, and the built program to find HIP's headers for hipRTC.
//! [`offer_to_build`] and [`offer_to_program`] add our `hipconfig` to the end of `PATH`, so that an installed one wins.
//! [`prefix`] makes the folder that its answers name. [`project`] decides whether a build needs it, and
//! [`device_libraries`] supplies the one other part of ROCm that cubecl looks for.

mod device_libraries;
mod prefix;
mod project;

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::cli::{Device, Options};
use crate::device;
use crate::fetch::{self, Source};

/// Lets the build scripts of `cargo` find `hipconfig`, if ROCm is fetched and the project depends on cubecl's bindings.
///
/// Other projects keep their `PATH`, since cargo reruns a build script that watches it, as PyO3's does. `arguments` are
/// those that follow cargo's subcommand.
///
/// # Errors
///
/// Fails if such a project's ROCm cannot be fetched, or the cache cannot be written.
pub fn offer_to_build(cargo: &mut Command, options: &Options, arguments: &[OsString]) -> Result<()> {
    let uses_fetched_rocm = !matches!(options.device, Device::Nvidia) && device::installed_hip(options).is_none();
    if !uses_fetched_rocm || !project::asks_hipconfig(arguments, options.offline) {
        return Ok(());
    }
    // Cargo keeps the paths that a build script was told. So they go through the link to the current root, which stays
    // valid after later fetches.
    let root = fetch::fetch(&Source::from_options(options)?, &[], &[])?;
    append_to_path(cargo, &root)
}

/// Lets a program that runs on the fetched ROCm in `root` find `hipconfig`, and the device libraries if it names them.
pub fn offer_to_program(command: &mut Command, source: &Source, root: &Path, executable: &Path) {
    // Few programs ask, so a read-only cache must not stop or disturb the others. cubecl reports a missing `hipconfig`.
    let _ = append_to_path(command, root);

    if let Err(error) = device_libraries::offer(command, source, root, executable) {
        eprintln!("redroc: warning: {error:#}");
    }
}

fn append_to_path(command: &mut Command, root: &Path) -> Result<()> {
    let programs = prefix::create(root)?.join("bin");
    // With no `PATH`, the C library searches these folders.
    let inherited = env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    // An outer `cargo redroc` may have added the `hipconfig` of another release.
    let is_ours = |folder: &Path| folder.parent().is_some_and(|parent| parent.ends_with(prefix::NAME));
    let folders = env::split_paths(&inherited).filter(|folder| !is_ours(folder));

    let path = env::join_paths(folders.chain([programs.clone()]))
        .with_context(|| format!("{} cannot be on PATH, because of its `:`", programs.display()))?;
    command.env("PATH", path);
    Ok(())
}
