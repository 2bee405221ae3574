//! Judges the emulator by code that was not written for it. `cargo xtask` starts it under `cargo redroc`.
//!
//! It has two tasks. [`cases`] runs libraries' tests, and [`scan`] decodes the machine code in AMD's libraries.
//! This file has what they share.

mod cases;
// This file belongs to `redroc`. It unpacks bundles of GPU code.
#[path = "../../crates/redroc/src/code_object/container.rs"]
mod container;
mod scan;

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use clap::Parser;

/// The release whose libraries are scanned, and whose tests are run.
const NEWEST_ROCM: &str = "7.2";

#[derive(Parser)]
enum Task {
    /// Run a sample of AMD's or ggml's test cases on the emulated GPU.
    Cases(cases::Options),
    /// Look through the maths libraries' machine code for opcodes that the emulator lacks.
    Scan(scan::Options),
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Cases(options) => cases::run(&options),
        Task::Scan(options) => scan::run(&options),
    }
}

/// `cargo redroc`. The one that started this program left its path in `REDROC_RUNNER`.
fn cargo_redroc() -> Result<Command> {
    Ok(Command::new(std::env::var_os("REDROC_RUNNER").context("run this through `cargo xtask`")?))
}

/// Fetches libraries and packages of [`NEWEST_ROCM`], and returns the `usr` folder that holds them.
fn fetch(what: &str) -> Result<PathBuf> {
    fetch_for(NEWEST_ROCM, what)
}

/// The same, for any release. A fetch does not inherit the release that this program was started under.
fn fetch_for(rocm: &str, what: &str) -> Result<PathBuf> {
    let mut command = cargo_redroc()?;
    let output = command.args(["--rocm", rocm, "fetch"]).args(what.split(' ')).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "cannot fetch {what}");
    Ok(PathBuf::from(String::from_utf8(output.stdout)?.trim_end()).join("usr"))
}

/// Maps over the items on all cores, keeping their order. Each thread takes the next item when it is free.
fn parallel_map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&index| index < items.len());
        indices.map(|index| (index, work(&items[index]))).collect::<Vec<_>>()
    };

    let cores = std::thread::available_parallelism()?.get();
    let mut results = Vec::new();
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(worker)).collect();
        for thread in threads {
            results.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
    });

    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
