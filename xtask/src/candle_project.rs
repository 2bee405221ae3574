//! `cargo xtask candle-project`: follows `docs/candle.md` in a new project outside the checkout.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::shell::{cargo, root};

const HEADER: &str = "[package]\nname = \"new-project\"\nedition = \"2024\"\n\n[profile.dev]\ndebug = false\n\n";
const MARKER: &str = "add-the-two-patch-lines-from-redroc-docs-candle-md";
const PRODUCT: &str = "[[7.0, 10.0], [15.0, 22.0]]";

#[derive(clap::Args)]
pub struct Options {
    /// Only resolve its dependencies, with the patch and without.
    #[arg(long)]
    no_run: bool,
}

/// The first block of code in this language.
fn block<'a>(page: &'a str, language: &str) -> Result<&'a str> {
    let code = page.split_once(&format!("```{language}\n")).and_then(|(_, rest)| rest.split_once("```"));
    Ok(code.with_context(|| format!("docs/candle.md has no {language} block"))?.0)
}

/// Runs cargo on the project, and gives whether it succeeded and all that it printed.
fn cargo_on(manifest: &Path, arguments: &str) -> Result<(bool, String)> {
    // The dependencies that candle's workspace has built serve here too.
    let extra = arguments.starts_with("redroc").then(|| ["--target-dir".into(), root().join("candle/target")]);
    let output = cargo(arguments).arg("--manifest-path").arg(manifest).args(extra.into_iter().flatten()).output()?;
    Ok((output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into()))
}

/// The project gets the checkout's last commit, through git.
pub fn check(Options { no_run }: &Options) -> Result<()> {
    let page = fs::read_to_string(root().join("docs/candle.md"))?;
    let project = tempfile::tempdir()?;
    let lines = block(&page, "toml")?.replace("REDROC_URL", &format!("file://{}", root().canonicalize()?.display()));
    let manifest = project.path().join("Cargo.toml");
    fs::create_dir(project.path().join("src"))?;
    fs::write(project.path().join("src/main.rs"), block(&page, "rust")?)?;

    let (unpatched, _) = lines.split_once("[patch").context("docs/candle.md has no patch")?;
    fs::write(&manifest, format!("{HEADER}{unpatched}"))?;
    let (built, log) = cargo_on(&manifest, "build")?;
    ensure!(!built && log.contains(MARKER) && !log.contains("Compiling"), "without the patch, cargo said:\n{log}");

    fs::write(&manifest, format!("{HEADER}{lines}"))?;
    fs::copy(root().join("candle/Cargo.lock"), project.path().join("Cargo.lock"))?;
    let (arguments, expected) = if *no_run { ("tree", "candle-core v") } else { ("redroc run", PRODUCT) };
    let (succeeded, log) = cargo_on(&manifest, arguments)?;
    ensure!(succeeded && log.contains(expected), "with the patch, cargo said:\n{log}");
    Ok(())
}
