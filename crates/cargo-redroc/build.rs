//! Builds the two device libraries, the emulator and the layer that runs HIP on NVIDIA GPUs. They are optimised
//! whatever the profile, and left in `OUT_DIR` for `carried.rs` to embed in the command.
//!
//! `cargo install` installs binaries only, and stable cargo cannot hand one package another's
//! shared library, so this runs a second cargo with a target folder of its own. It builds the
//! workspace's device crates in a checkout, and the published ones of the same version in a package.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use sha2::{Digest, Sha256};

/// Each device library's package, after the prefix of the `*_DIGEST` variable that `carried.rs` reads.
const DEVICES: [(&str, &str); 2] = [("EMULATOR", "redroc-emu"), ("NVIDIA", "redroc-nvidia")];
/// The other redroc crates that the device libraries depend on.
const DEVICE_DEPENDENCIES: [&str; 3] = ["redroc-isa", "redroc-sys", "redroc-targets"];

/// The settings of the `device` profile, in which the libraries are built.
const PROFILE: [&str; 5] =
    ["inherits='release'", "debug=false", "incremental=false", "panic='abort'", "strip='debuginfo'"];

/// The manifest of the workspace that this crate is part of. It also tells cargo which sources to watch.
fn checkout_manifest(crate_folder: &Path) -> PathBuf {
    let workspace = crate_folder.join("../..");
    for source in ["devices", "crates/redroc-sys", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", workspace.join(source).display());
    }
    workspace.join("Cargo.toml")
}

/// Writes a project that depends on the device crates, at the versions in this package's lock file.
fn write_project(crate_folder: &Path, folder: &Path) -> Result<PathBuf, Box<dyn Error>> {
    let version = env::var("CARGO_PKG_VERSION")?;
    let devices = DEVICES.map(|(_, package)| package);
    let mut manifest =
        String::from("[workspace]\n[package]\nname = 'devices'\nedition = '2024'\n[lib]\npath = 'lib.rs'\n");
    manifest += "[dependencies]\n";
    manifest.extend(devices.map(|package| format!("{package} = '={version}'\n")));
    // When cargo verifies a whole workspace's packages, no registry has them yet, but they lie side by side.
    manifest += "[patch.crates-io]\n";
    for package in devices.iter().chain(&DEVICE_DEPENDENCIES) {
        let beside = crate_folder.with_file_name(format!("{package}-{version}"));
        if beside.join("Cargo.toml").is_file() {
            let path = beside.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"");
            manifest += &format!("{package}.path = \"{path}\"\n");
        }
    }

    fs::create_dir_all(folder)?;
    fs::write(folder.join("lib.rs"), "")?;
    fs::write(folder.join("Cargo.toml"), manifest)?;
    // Linux distributions remove the lock file from a package, so it may be missing.
    if let Ok(lock) = fs::read(crate_folder.join("Cargo.lock")) {
        fs::write(folder.join("Cargo.lock"), lock)?;
    }
    println!("cargo::rerun-if-changed=build.rs");
    Ok(folder.join("Cargo.toml"))
}

fn main() -> Result<(), Box<dyn Error>> {
    let target = env::var("TARGET")?;
    if !target.starts_with("x86_64-unknown-linux-gnu") {
        return Err("cargo-redroc runs on x86-64 Linux only; the redroc library does not need it".into());
    }
    let crate_folder = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let out = PathBuf::from(env::var("OUT_DIR")?);
    // `OUT_DIR` is `target/PROFILE/build/PACKAGE/out`, so four levels up is the target folder. Building there lets
    // check, clippy, debug and release builds share the work.
    let build = out.ancestors().nth(4).unwrap_or(&out).join("devices");
    let is_checkout = crate_folder.join("../../devices/redroc-emu/Cargo.toml").is_file();
    let manifest = if is_checkout {
        checkout_manifest(&crate_folder)
    } else {
        write_project(&crate_folder, &out.join("project"))?
    };

    build_devices(&manifest, &target, &build)?;

    for (name, package) in DEVICES {
        let file = format!("lib{}.so", package.replace('-', "_"));
        let bytes = fs::read(build.join(&target).join("device").join(&file))?;
        // The digest names the library's folder in the cache, so that different builds never share one.
        let digest: String = Sha256::digest(&bytes)[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        fs::write(out.join(file), bytes)?;
        println!("cargo::rustc-env={name}_DIGEST={digest}");
    }
    // `main.rs` needs the target's name to set cargo's runner for it.
    println!("cargo::rustc-env=TARGET={target}");
    Ok(())
}

/// Runs the second cargo, with `build` as its target folder.
fn build_devices(manifest: &Path, target: &str, build: &Path) -> Result<(), Box<dyn Error>> {
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--profile", "device", "--target", target])
        .args(DEVICES.map(|(_, package)| format!("--package={package}")))
        .args(PROFILE.map(|setting| format!("--config=profile.device.{setting}")))
        .arg("--manifest-path")
        .arg(manifest)
        .arg("--target-dir")
        .arg(build)
        // The emulator's interpreter leans on AVX2, FMA and F16C. `device.rs` checks for them before use.
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-cpu=x86-64-v3")
        .env("CARGO_BUILD_BUILD_DIR", build)
        // Under `cargo clippy`, this would have the second cargo run clippy too.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        // A build script's stdout is for instructions to cargo.
        .stdout(std::io::stderr())
        .status()?;
    if status.success() { Ok(()) } else { Err("cannot build the device libraries".into()) }
}
