//! Follows `docs/candle.md` as a user would, in projects outside the checkout.
//!
//! The projects depend on the checkout through git, so they see the last commit and no later edits.

pub mod new_project;
pub mod programs;
pub mod releases;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::shell::{cargo, root};

/// The part of a manifest that the page leaves to its reader.
const MANIFEST_START: &str =
    "[package]\nname = \"new-project\"\nedition = \"2024\"\n\n[profile.dev]\ndebug = false\n\n";

/// The first block of code in this language after a heading of the page, with the checkout's URL filled in.
fn code_block(heading: &str, language: &str) -> Result<String> {
    let page = fs::read_to_string(root().join("docs/candle.md"))?;
    let missing = || format!("docs/candle.md has no {language} block under \"{heading}\"");
    let (_, section) = page.split_once(&format!("# {heading}\n")).with_context(missing)?;
    let (_, rest) = section.split_once(&format!("```{language}\n")).with_context(missing)?;
    let (code, _) = rest.split_once("```").with_context(missing)?;
    Ok(code.replace("REDROC_URL", &format!("file://{}", root().canonicalize()?.display())))
}

/// The `[patch]` section that serves every supported release.
fn patch_for_any_release() -> Result<String> {
    code_block("An existing program", "toml")
}

/// Runs cargo on a project, and gives whether it succeeded and all that it printed.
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

/// Gives a project the versions of dependencies that candle's workspace has locked.
fn share_lock_file(manifest: &Path) -> Result<()> {
    fs::copy(root().join("candle/Cargo.lock"), manifest.with_file_name("Cargo.lock"))?;
    Ok(())
}
