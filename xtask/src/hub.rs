//! Hugging Face's `hf` command, with which candle's examples download their models.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{root, run};

/// A value for `PATH` that has the command. If this machine lacks it, it is installed under `target`.
pub fn ensure() -> Result<OsString> {
    let mut folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let own = root().join("target/hf");
    folders.push(own.join("bin"));
    if !folders.iter().any(|folder| folder.join("hf").is_file()) {
        run(Command::new("python3").args(["-m", "venv"]).arg(&own))
            .and_then(|()| run(Command::new(own.join("bin/pip")).args(["install", "--quiet", "huggingface_hub"])))
            .context("the models need the `hf` command, or Python to install it with")?;
    }
    Ok(std::env::join_paths(folders)?)
}
