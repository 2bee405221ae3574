//! `cargo xtask ci-recipe`: lints the GitHub Actions workflow in `docs/ci.md` with actionlint.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{command, root, run};

const PAGE: &str = "docs/ci.md";
const ACTIONLINT_VERSION: &str = "1.7.12";

pub fn check() -> Result<()> {
    let page = fs::read_to_string(root().join(PAGE))?;
    let missing = || format!("{PAGE} has no yaml block");
    let (_, rest) = page.split_once("```yaml\n").with_context(missing)?;
    let (workflow, _) = rest.split_once("```").with_context(missing)?;

    let actionlint = actionlint()?;
    let folder = tempfile::tempdir()?;
    let lint = |workflow: &str| -> Result<Command> {
        fs::write(folder.path().join("gpu.yml"), workflow)?;
        let mut command = Command::new(&actionlint);
        command.arg("gpu.yml").current_dir(&folder);
        Ok(command)
    };
    run(&mut lint(workflow)?)?;

    // A planted mistake shows that the linter does read the workflow's expressions.
    let spoiled = lint(&workflow.replace("matrix.arch", "matrix.misspelt"))?.output()?;
    ensure!(String::from_utf8_lossy(&spoiled.stdout).contains("misspelt"), "actionlint misses a planted mistake");
    println!("The workflow in {PAGE} is clean.");
    Ok(())
}

/// The actionlint on the `PATH`, or else conda-forge's, which is installed under `target` once.
fn actionlint() -> Result<PathBuf> {
    if Command::new("actionlint").arg("-version").output().is_ok() {
        return Ok("actionlint".into());
    }
    let prefix = root().join(format!("target/actionlint-{ACTIONLINT_VERSION}"));
    let program = prefix.join("bin/actionlint");
    if !program.is_file() {
        let mut install = command("micromamba create --yes --quiet --no-deps --channel conda-forge --prefix");
        run(install.arg(prefix).arg(format!("actionlint={ACTIONLINT_VERSION}")))
            .context("this check needs actionlint on the PATH, or micromamba to install it")?;
    }
    Ok(program)
}
