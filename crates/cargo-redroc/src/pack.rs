//! `cargo redroc pack`: runs a program, and saves the kernels that it uses as a kernel pack.
//!
//! Which kernels a program uses depends on the GPU, so compiling one GPU's kernels for another would not do. The
//! program runs once on each emulated GPU instead. A variable has `redroc`, in the program and its children, write each
//! kernel to a temporary folder. This module merges those files.

use std::collections::BTreeMap;
use std::fs;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use clap::Args;
use redroc::rtc::{Pack, Recording};

use crate::cli::{Options, Program};
use crate::device;

// `redroc`'s `hip/target_machine.rs` reads these two.
const WITHOUT_VARIABLE: &str = "REDROC_RECORDING_WITHOUT";
const MULTIPROCESSORS_VARIABLE: &str = "REDROC_RECORDING_MULTIPROCESSORS";

#[derive(Args)]
pub struct Arguments {
    /// The pack to write.
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Keep the kernels that the file already has.
    #[arg(long)]
    append: bool,
    /// Record as on a machine that lacks these libraries, where redroc's own kernels do their work.
    #[arg(long, value_name = "LIBRARY", value_delimiter = ',', value_parser = ["rocblas", "hipblaslt"])]
    without: Vec<String>,
    /// Record once for each of these numbers of multiprocessors, in place of the GPU's own.
    #[arg(long, value_name = "N", value_delimiter = ',')]
    multiprocessors: Vec<NonZeroU16>,
    #[command(flatten)]
    program: Program,
}

pub fn run(options: &Options, arguments: &Arguments) -> Result<ExitCode> {
    let output = &arguments.output;
    // The runs may take long, so whatever can be refused is refused before the first.
    let runs = options_of_each_run(options)?;
    check_writable(output).with_context(|| format!("cannot write {}", output.display()))?;
    let mut pack = if arguments.append && output.exists() { Pack::read(output)? } else { Pack::new() };

    let counts = match &arguments.multiprocessors[..] {
        [] => vec![None],
        counts => counts.iter().copied().map(Some).collect(),
    };
    for options in &runs {
        for &multiprocessors in &counts {
            let recorded = record(options, multiprocessors, arguments);
            pack.merge(&recorded.with_context(|| format!("{} was not written", output.display()))?)?;
        }
    }
    pack.write(output)?;
    eprintln!("redroc: {} ({}) has {}", output.display(), ByteSize(output.metadata()?.len()), summary(&pack));
    Ok(ExitCode::SUCCESS)
}

/// One run for each architecture of `--arch`, or else a single run on the device that the options choose.
fn options_of_each_run(options: &Options) -> Result<Vec<Options>> {
    if options.arch.is_empty() {
        return Ok(vec![options.clone()]);
    }
    let runs = Vec::from_iter(options.arch.iter().map(|arch| Options { arch: vec![arch.clone()], ..options.clone() }));
    for run in &runs {
        device::emulated_gpus(run)?;
    }
    Ok(runs)
}

fn check_writable(output: &Path) -> Result<()> {
    ensure!(output.is_file() || !output.exists(), "it is not a regular file");
    let output = std::path::absolute(output)?;
    tempfile::tempfile_in(output.parent().unwrap_or(&output))?;
    Ok(())
}

/// Runs the program on one device, and returns the kernels that it used.
fn record(options: &Options, multiprocessors: Option<NonZeroU16>, arguments: &Arguments) -> Result<Pack> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let mut environment = device::prepare(options)?;
    environment.set(Recording::__FOLDER_VARIABLE, std::path::absolute(folder.path())?);
    environment.set(WITHOUT_VARIABLE, arguments.without.join(","));
    if let Some(count) = multiprocessors {
        environment.set(MULTIPROCESSORS_VARIABLE, count.to_string());
    }
    // The code gets only the features that were asked for, and not the emulated GPU's. So `gfx90a` serves every such
    // card, whatever its settings of `xnack` and `sramecc`.
    if let [arch] = &options.arch[..] {
        environment.set("HIP_ARCH", arch.to_string());
    }

    let command = &arguments.program.command;
    let program = command[0].display();
    let status = environment.start_command().args(command).status().context("cannot start the program")?;
    ensure!(status.success(), "{program} failed ({status})");

    let pack = collect(folder.path())?;
    ensure!(
        pack.kernels().len() > 0,
        "{program} used no kernel that can be packed. Name the built program, not cargo or a shell that starts it"
    );
    Ok(pack)
}

/// Merges the packs in a recording's folder, and prints its notes on the kernels that were left out.
fn collect(folder: &Path) -> Result<Pack> {
    let mut pack = Pack::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("pack") => pack.merge(&Pack::read(&path)?)?,
            Some("txt") => eprintln!("redroc: warning: {}", fs::read_to_string(&path)?),
            // A process was ended while it wrote this file.
            _ => {}
        }
    }
    Ok(pack)
}

/// Such as `31 kernels for gfx1100, 1 kernel for gfx90a`.
fn summary(pack: &Pack) -> String {
    let mut counts = BTreeMap::new();
    for kernel in pack.kernels() {
        *counts.entry(kernel.arch()).or_insert(0) += 1;
    }
    let describe = |(arch, count)| format!("{count} kernel{} for {arch}", if count == 1 { "" } else { "s" });
    Vec::from_iter(counts.into_iter().map(describe)).join(", ")
}
