//! `cargo xtask candle-programs`: runs programs that were written for CUDA, with only the page's patch lines added.
//!
//! The programs are in `candle/programs`. Each compares its results with those of candle's CPU backend, and says so.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{cargo_on, code_block, patch_for_any_release, share_lock_file};
use crate::shell::{root, run};

/// Each program's folder, and the release of candle-flash-attn that it asks for, if any.
const PROGRAMS: [(&str, Option<&str>); 6] = [
    ("llama-flash-attn", Some("0.11")),
    ("llama-flash-attn-0_10", Some("0.10")),
    ("fastembed-qwen3", None),
    ("moshi-mimi", Some("0.9")),
    ("own-kernel-bindgen-cuda", None),
    ("own-kernel-cudaforge", None),
];
/// A GPU of each wave size.
const GPUS: [&str; 2] = ["gfx1100", "gfx90a"];
const SUCCESS: &str = "matches the CPU";

#[derive(clap::Args)]
pub struct Options {
    /// Run only these programs.
    #[arg(value_parser = PROGRAMS.map(|(name, _)| name))]
    only: Vec<String>,
}

pub fn check(Options { only }: &Options) -> Result<()> {
    let folder = tempfile::tempdir()?;
    run(Command::new("cp").arg("-R").arg(root().join("candle/programs")).arg(folder.path()))?;
    for (name, flash_attn) in PROGRAMS {
        if only.is_empty() || only.iter().any(|wanted| wanted == name) {
            patch_and_run(&folder.path().join("programs").join(name).join("Cargo.toml"), flash_attn)?;
        }
    }
    Ok(())
}

fn patch_and_run(manifest: &Path, flash_attn: Option<&str>) -> Result<()> {
    let mut text = fs::read_to_string(manifest)? + "\n" + &patch_for_any_release()?;
    if let Some(release) = flash_attn {
        text += &code_block("Flash attention", "toml")?.replace("\"0.11\"", &format!("{release:?}"));
    }
    fs::write(manifest, text)?;
    share_lock_file(manifest)?;

    for gpu in GPUS {
        let (succeeded, log) = cargo_on(manifest, &format!("redroc --device emulator --arch {gpu} run"))?;
        ensure!(succeeded && log.contains(SUCCESS), "{} failed on {gpu}:\n{log}", manifest.display());
        ensure!(!log.contains("was not used in the crate graph"), "cargo warned of a patch line:\n{log}");
        for line in log.lines().filter(|line| line.contains(SUCCESS)) {
            println!("{gpu}: {line}");
        }
    }
    Ok(())
}
