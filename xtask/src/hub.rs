//! Provides Hugging Face's `hf` command to the tests of candle's examples, which download their models with it.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{root, run};

/// Returns a value for `PATH` that has the command. If the machine lacks it, pip installs it into a Python virtual
/// environment under `target`.
pub fn ensure() -> Result<OsString> {
    let mut folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let venv = root().join("target/hf");
    folders.push(venv.join("bin"));

    if !folders.iter().any(|folder| folder.join("hf").is_file()) {
        run(Command::new("python3").args(["-m", "venv"]).arg(&venv))
            .and_then(|()| run(Command::new(venv.join("bin/pip")).args(["install", "--quiet", "huggingface_hub"])))
            .context("the models need the `hf` command, or Python to install it with")?;
    }
    Ok(std::env::join_paths(folders)?)
}
