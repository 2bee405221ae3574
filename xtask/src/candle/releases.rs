//! `cargo xtask candle-releases`: checks what a project gets for each kind of candle's releases.
//!
//! An unsupported release, or one that lacks a patch line, must stop with a message before candle is compiled. The
//! page's lines for an older `candle-rocm` must resolve to that release alone.

use std::fs;

use anyhow::{Result, ensure};

use super::{MANIFEST_START, cargo_on, code_block, patch_for_any_release, share_lock_file};

fn cargo_on_new_project(manifest_end: &str, arguments: &str) -> Result<(bool, String)> {
    let project = tempfile::tempdir()?;
    let manifest = project.path().join("Cargo.toml");
    fs::create_dir(project.path().join("src"))?;
    fs::write(project.path().join("src/lib.rs"), "")?;
    fs::write(&manifest, format!("{MANIFEST_START}{manifest_end}"))?;
    share_lock_file(&manifest)?;
    cargo_on(&manifest, arguments)
}

fn must_stop(version: &str, patch: &str, message: &str) -> Result<()> {
    let dependency = format!("[dependencies]\ncandle-core = {{ version = \"={version}\", features = [\"cuda\"] }}\n");
    let (built, log) = cargo_on_new_project(&(dependency + patch), "build")?;
    let stopped_early = !built && !log.contains("Compiling candle-core");
    ensure!(stopped_early && log.contains(message), "for candle {version}, cargo said:\n{log}");
    Ok(())
}

pub fn check() -> Result<()> {
    let patch = patch_for_any_release()?;
    for version in ["0.8.4", "0.9.1"] {
        must_stop(version, &patch, &format!("redroc does not support candle {version}"))?;
    }
    for (version, stand_in) in [("0.10.2", "cudaforge"), ("0.9.2", "float8")] {
        let other_lines = Vec::from_iter(patch.lines().filter(|line| !line.starts_with(stand_in)));
        must_stop(version, &other_lines.join("\n"), &format!("needs redroc's stand-in for `{stand_in}`"))?;
    }

    let dependency = code_block("Releases of candle", "toml")?;
    for (suffix, version) in [("0_10", "0.10.2"), ("0_9", "0.9.2")] {
        let (resolved, log) = cargo_on_new_project(&(dependency.replace("0_10", suffix) + &patch), "tree --quiet")?;
        let has_only_that = log.split("candle-core v").skip(1).all(|rest| rest.starts_with(version));
        ensure!(resolved && log.contains("candle-core v") && has_only_that, "for {version}, cargo said:\n{log}");
    }
    Ok(())
}
