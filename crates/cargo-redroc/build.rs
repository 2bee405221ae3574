//! Builds the two device libraries, optimised whatever the profile, for the command to carry.
//!
//! `cargo install` installs binaries only, and stable cargo cannot hand one package another's
//! shared library, so this runs a second cargo with a target folder of its own.

use std::env;
use std::error::Error;
use std::path::PathBuf;
use std::process::Command;

use sha2::{Digest, Sha256};

fn main() -> Result<(), Box<dyn Error>> {
    let target = env::var("TARGET")?;
    if !target.starts_with("x86_64-unknown-linux-gnu") {
        return Err("cargo-redroc runs on x86-64 Linux only; the redroc library does not need it".into());
    }
    let workspace = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../..");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    // Above the profile's folder, so that check, clippy, debug and release builds share the work.
    let build = out.ancestors().nth(4).unwrap_or(&out).join("devices");

    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--profile", "device", "--target", &target, "-p", "redroc-emu", "-p", "redroc-nvidia"])
        .arg("--target-dir")
        .arg(&build)
        .current_dir(&workspace)
        // The interpreter leans on AVX2, FMA and F16C. `device.rs` checks for them before use.
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-cpu=x86-64-v3")
        .env("CARGO_BUILD_BUILD_DIR", &build)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .stdout(std::io::stderr())
        .status()?;
    if !status.success() {
        return Err("cannot build the device libraries".into());
    }

    for (name, file) in [("EMULATOR", "libredroc_emu.so"), ("NVIDIA", "libredroc_nvidia.so")] {
        let bytes = std::fs::read(build.join(&target).join("device").join(file))?;
        let digest: String = Sha256::digest(&bytes)[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        std::fs::write(out.join(file), bytes)?;
        println!("cargo::rustc-env={name}_DIGEST={digest}");
    }
    println!("cargo::rustc-env=TARGET={target}");
    for source in ["devices", "crates/redroc-sys", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", workspace.join(source).display());
    }
    Ok(())
}
