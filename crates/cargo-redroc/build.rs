//! Builds the two device libraries, the emulator and the layer that runs HIP on NVIDIA GPUs. They are optimised
//! whatever the profile, and left in `OUT_DIR` for `carried.rs` to embed in the command.
//!
//! `cargo install` installs binaries only, and stable cargo cannot hand one package another's
//! shared library, so this runs a second cargo with a target folder of its own. It builds the
//! workspace's device crates in a checkout, and the published ones of the same version in a package.
//!
//! The two shims in `src/shims` are embedded in the same way. They depend on nothing, so rustc alone builds them.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use sha2::{Digest, Sha256};

/// Each device library's package, after the prefix of the `*_DIGEST` variable that `carried.rs` reads.
const DEVICES: [(&str, &str); 2] = [("EMULATOR", "redroc-emu"), ("NVIDIA", "redroc-nvidia")];
/// The other redroc crates that the device libraries depend on.
const DEVICE_DEPENDENCIES: [&str; 3] = ["redroc-isa", "redroc-sys", "redroc-targets"];

/// The libraries in `src/shims`.
const SHIMS: [&str; 2] = ["hand_over", "own_path"];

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
        println!("cargo::rustc-env={name}_DIGEST={}", digest(&bytes));
        fs::write(out.join(file), bytes)?;
    }

    let mut shim_bytes = Vec::new();
    for shim in SHIMS {
        shim_bytes.extend(build_shim(shim, &target, &out)?);
    }
    println!("cargo::rustc-env=SHIMS_DIGEST={}", digest(&shim_bytes));
    println!("cargo::rerun-if-changed=src/shims");

    // The command needs the target's name to set cargo's runner for it.
    println!("cargo::rustc-env=TARGET={target}");
    Ok(())
}

/// The digest names a library's folder in the cache, so that different builds never share one.
fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes)[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Builds a shim into `out`, and returns its bytes.
fn build_shim(name: &str, target: &str, out: &Path) -> Result<Vec<u8>, Box<dyn Error>> {
    let library = out.join(format!("libredroc_{name}.so"));
    // Under `cargo clippy` the wrapper is clippy, which then checks the shims too.
    let wrapper = env::var_os("RUSTC_WORKSPACE_WRAPPER").filter(|wrapper| !wrapper.is_empty());
    let mut compiler = wrapper.into_iter().chain(env::var_os("RUSTC"));
    let status = Command::new(compiler.next().ok_or("cargo did not set RUSTC")?)
        .args(compiler)
        .args(["--edition=2024", "--crate-type=cdylib", "--crate-name", name, "--target", target])
        .args(["-Copt-level=3", "-Clto", "-Cpanic=abort", "-Cstrip=symbols"])
        // A symbol that is left undefined would be an error in every process that loads the shim.
        .arg("-Clink-arg=-Wl,--no-undefined")
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .arg(format!("src/shims/{name}/mod.rs"))
        .arg("-o")
        .arg(&library)
        .status()?;
    if status.success() { Ok(fs::read(library)?) } else { Err(format!("cannot build the shim {name}").into()) }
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
