//! `cargo xtask candle-project`: follows `docs/candle.md` in a new project outside the checkout.
//!
//! The page's first TOML block becomes the manifest, and its first Rust block the program. Without the page's `[patch]`
//! section, cargo must stop before it compiles anything, with a message that names the remedy. With the section, the
//! program must run and print the right product.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::shell::{cargo, root};

/// The part of the manifest that the page leaves to its reader.
const MANIFEST_START: &str =
    "[package]\nname = \"new-project\"\nedition = \"2024\"\n\n[profile.dev]\ndebug = false\n\n";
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

/// The first block of code in this language.
fn code_block<'a>(page: &'a str, language: &str) -> Result<&'a str> {
    let missing = || format!("docs/candle.md has no {language} block");
    let (_, rest) = page.split_once(&format!("```{language}\n")).with_context(missing)?;
    let (code, _) = rest.split_once("```").with_context(missing)?;
    Ok(code)
}

/// Runs cargo on the project, and gives whether it succeeded and all that it printed.
fn cargo_on(manifest: &Path, arguments: &str) -> Result<(bool, String)> {
    let mut command = cargo(arguments);
    command.arg("--manifest-path").arg(manifest);
    if arguments.starts_with("redroc") {
        // The dependencies that candle's workspace has built serve here too.
        command.arg("--target-dir").arg(root().join("candle/target"));
    }

    let output = command.output()?;
    let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    Ok((output.status.success(), log))
}

/// Runs the check. The project depends on the checkout through git, so it sees the last commit and no later edits.
pub fn check(Options { no_run }: &Options) -> Result<()> {
    let page = fs::read_to_string(root().join("docs/candle.md"))?;
    let project = tempfile::tempdir()?;
    let checkout_url = format!("file://{}", root().canonicalize()?.display());
    let dependencies = code_block(&page, "toml")?.replace("REDROC_URL", &checkout_url);
    let manifest = project.path().join("Cargo.toml");
    fs::create_dir(project.path().join("src"))?;
    fs::write(project.path().join("src/main.rs"), code_block(&page, "rust")?)?;

    let (unpatched, _) = dependencies.split_once("[patch").context("docs/candle.md has no patch")?;
    fs::write(&manifest, format!("{MANIFEST_START}{unpatched}"))?;
    let (built, log) = cargo_on(&manifest, "build")?;
    let stopped_early = !built && !log.contains("Compiling");
    ensure!(stopped_early && log.contains(MISSING_PATCH_HINT), "without the patch, cargo said:\n{log}");

    fs::write(&manifest, format!("{MANIFEST_START}{dependencies}"))?;
    // The project gets the versions of dependencies that candle's workspace has locked.
    fs::copy(root().join("candle/Cargo.lock"), project.path().join("Cargo.lock"))?;
    let (arguments, expected) = if *no_run { ("tree", "candle-core v") } else { ("redroc run", EXPECTED_OUTPUT) };
    let (succeeded, log) = cargo_on(&manifest, arguments)?;
    ensure!(succeeded && log.contains(expected), "with the patch, cargo said:\n{log}");
    Ok(())
}
