//! `cargo xtask candle-project`: follows `docs/candle.md` in a new project outside the checkout.
//!
//! The page's first TOML block becomes the manifest, and its first Rust block the program. Without the page's `[patch]`
//! section, cargo must stop before it compiles anything, with a message that names the remedy. With the section, the
//! program must run and print the right product.

use std::fs;

use anyhow::{Context, Result, ensure};

use super::{MANIFEST_START, cargo_on, code_block, share_lock_file};

const HEADING: &str = "A new project";
/// What cargo's error must mention if the patch is missing. `candle-rocm` asks two dependencies for a feature of this
/// name, which only redroc's stand-ins for them have. The page's `[patch]` section selects those stand-ins.
const MISSING_PATCH_HINT: &str = "add-the-two-patch-lines-from-redroc-docs-candle-md";
/// The matrix product that the page's program prints.
const EXPECTED_OUTPUT: &str = "[[7.0, 10.0], [15.0, 22.0]]";

#[derive(clap::Args)]
pub struct Options {
    /// Only resolve its dependencies, with the patch and without.
    #[arg(long)]
    no_run: bool,
}

pub fn check(Options { no_run }: &Options) -> Result<()> {
    let project = tempfile::tempdir()?;
    let dependencies = code_block(HEADING, "toml")?;
    let manifest = project.path().join("Cargo.toml");
    fs::create_dir(project.path().join("src"))?;
    fs::write(project.path().join("src/main.rs"), code_block(HEADING, "rust")?)?;

    let (unpatched, _) = dependencies.split_once("[patch").context("docs/candle.md has no patch")?;
    fs::write(&manifest, format!("{MANIFEST_START}{unpatched}"))?;
    let (built, log) = cargo_on(&manifest, "build")?;
    let stopped_early = !built && !log.contains("Compiling");
    ensure!(stopped_early && log.contains(MISSING_PATCH_HINT), "without the patch, cargo said:\n{log}");

    fs::write(&manifest, format!("{MANIFEST_START}{dependencies}"))?;
    share_lock_file(&manifest)?;
    let (arguments, expected) = if *no_run { ("tree", "candle-core v") } else { ("redroc run", EXPECTED_OUTPUT) };
    let (succeeded, log) = cargo_on(&manifest, arguments)?;
    ensure!(succeeded && log.contains(expected), "with the patch, cargo said:\n{log}");
    Ok(())
}
