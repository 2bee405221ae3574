//! Gets Rust's sources, from which the build of a Rust kernel compiles `core` for the GPU.
//!
//! The test runner passes the folder to its steps in [`VARIABLE`], and `cargo xtask rust-src` prints it.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{root, run};

/// Tells `redroc-build` where the sources are, if they are not in the toolchain.
pub const VARIABLE: &str = "REDROC_RUST_SRC";
/// Where the sources are, within a sysroot or a conda prefix.
const LIBRARY: &str = "lib/rustlib/src/rust/library";

/// Runs the workspace's rustc, and returns its trimmed output.
pub fn rustc(arguments: &[&str]) -> Result<String> {
    let output = Command::new("rustc").current_dir(root()).args(arguments).output().context("cannot start rustc")?;
    ensure!(output.status.success(), "`rustc {}` failed", arguments.join(" "));
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

/// The value for [`VARIABLE`]. Sources that are missing come from conda-forge, which leaves the toolchain
/// as it is, or else from rustup.
pub fn ensure() -> Result<PathBuf> {
    if let Some(chosen) = std::env::var_os(VARIABLE).filter(|chosen| !chosen.is_empty()) {
        return Ok(chosen.into());
    }

    // The output is `rustc VERSION (COMMIT DATE)`.
    let version = rustc(&["--version"])?.split(' ').nth(1).context("rustc gives no version")?.to_owned();
    let prefix = root().canonicalize()?.join(format!("target/rust-src-{version}"));
    let sysroot = PathBuf::from(rustc(&["--print", "sysroot"])?);
    let candidates = [sysroot.join(LIBRARY), prefix.join(LIBRARY)];
    let found = || candidates.iter().find(|library| library.join("core/src/lib.rs").is_file()).cloned();

    let mut rustup = Command::new("rustup");
    rustup.current_dir(root()).args(["component", "add", "rust-src"]);
    let mut micromamba = Command::new("micromamba");
    micromamba.args(["create", "--yes", "--quiet", "--no-deps", "--override-channels", "--channel", "conda-forge"]);
    micromamba.arg("--prefix").arg(&prefix).arg(format!("rust-src={version}"));

    // An installer that fails is only reported, since the next one may succeed.
    for mut installer in [micromamba, rustup] {
        if found().is_none()
            && let Err(error) = run(&mut installer)
        {
            eprintln!("{error:#}");
        }
    }
    found().with_context(|| format!("cannot get rust-src; set {VARIABLE} to the `library` folder of Rust {version}"))
}
