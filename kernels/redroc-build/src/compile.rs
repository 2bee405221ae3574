//! Has rustc turn `core` and the crate into one module of LLVM bitcode, not yet optimised.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::toolchain::{Toolchain, rustc};
use crate::{Result, cache, digest, run, watch};

pub const TRIPLE: &str = "amdgcn-amd-amdhsa";

/// For every crate, `core` included.
pub const FLAGS: [&str; 8] = [
    "-Ctarget-cpu=generic",
    "-Zunstable-options",
    // A panic becomes `llvm.trap`, with no formatting code.
    "-Cpanic=immediate-abort",
    "-Clinker-plugin-lto",
    "-Copt-level=3",
    "-Ccodegen-units=1",
    // These two keep a barrier from being copied into divergent branches: LLVM must not optimise
    // before calls are marked convergent, and rustc knows nothing of convergence.
    "-Cno-prepopulate-passes",
    "-Zmir-enable-passes=-JumpThreading",
];

/// LLVM expands in line all that the real one would supply.
const BUILTINS: &str = "#![feature(compiler_builtins)]\n#![compiler_builtins]\n#![no_std]\n";

/// Set for the cargo that compiles for the GPU, and so for the build scripts that it runs.
const INNER_BUILD: &str = "REDROC_INNER_BUILD";

/// Builds the standard library for the GPU, unless the cache has it.
pub fn sysroot(toolchain: &Toolchain, cache: &Path) -> Result<PathBuf> {
    let sysroot = cache.join("sysroot");
    let libraries = sysroot.join("lib/rustlib").join(TRIPLE).join("lib");
    let done = sysroot.join("done");
    let _lock = cache::lock(&sysroot)?;
    if !done.exists() {
        let builtins = sysroot.join("compiler_builtins.rs");
        fs::write(&builtins, BUILTINS)?;
        for (name, source) in [("core", toolchain.core_source()?), ("compiler_builtins", builtins)] {
            let mut command = rustc();
            command.env("RUSTC_BOOTSTRAP", "1").arg(source).args(FLAGS).args(["--target", TRIPLE]);
            command.args(["--crate-name", name, "--crate-type=rlib", "--edition=2024", "--cap-lints=allow"]);
            command.arg("-Zforce-unstable-if-unmarked").arg("--sysroot").arg(&sysroot).arg("--out-dir").arg(&libraries);
            run(&format!("build `{name}` for the GPU"), &mut command)?;
        }
        fs::write(done, "")?;
    }
    Ok(sysroot)
}

/// cargo, without what the outer cargo has set for this script.
fn cargo(subcommand: &str, manifest: &Path) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.arg(subcommand).arg("--manifest-path").arg(manifest);
    let outer = ["CARGO_CFG_", "CARGO_FEATURE_", "CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_PROFILE_", "OUT_DIR"];
    for (name, _) in env::vars_os() {
        if outer.iter().any(|start| name.to_string_lossy().starts_with(start)) {
            command.env_remove(name);
        }
    }
    // Empty, so that they also override cargo's settings. clippy and editors set them.
    command.env("RUSTC_WRAPPER", "").env("RUSTC_WORKSPACE_WRAPPER", "").env("CARGO_TERM_COLOR", "never");
    command
}

/// Compiles the crate that is being built, with its features and dependencies, and gives the bitcode.
pub fn this_crate(sysroot: &Path, cache: &Path, out: &Path) -> Result<Vec<u8>> {
    let manifest = PathBuf::from(env::var_os("CARGO_MANIFEST_PATH").ok_or("CARGO_MANIFEST_PATH is not set")?);
    let mut locate = cargo("locate-project", &manifest);
    let root = PathBuf::from(run("find the workspace", locate.args(["--workspace", "--message-format=plain"]))?);
    // A build-dependency of another kernel crate must not wait for the folder that that crate's script holds.
    let cache = if env::var_os(INNER_BUILD).is_some() { &out.join("private") } else { cache };
    let (folder, _lock) = cache::for_workspace(cache, &root)?;

    // cargo gets a copy of the lock file, since the sources may be read-only.
    let lock_file = root.with_file_name("Cargo.lock");
    let copy = out.join("Cargo.lock");
    if let Ok(text) = fs::read(&lock_file) {
        fs::write(&copy, text)?;
        watch(&lock_file);
    }
    [&manifest, &root].into_iter().for_each(|file| watch(file));

    let features = env::var("CARGO_CFG_FEATURE").unwrap_or_default();
    let bitcode = folder.join(format!("{}.bc", digest((&manifest, &features))));
    let products = folder.join(TRIPLE).join("release");
    source_lists(&products).try_for_each(fs::remove_file)?;

    let mut command = cargo("rustc", &manifest);
    command.args(["--quiet", "--lib", "--crate-type=cdylib", "--release", "--target", TRIPLE, "-Zlockfile-path"]);
    command.args(["--no-default-features", "--features", &features]);
    command.args(["--", "-Clinker=true", "--cap-lints=allow"]).arg(format!("--emit=llvm-bc={}", bitcode.display()));
    command.env("CARGO_ENCODED_RUSTFLAGS", format!("{}\x1f--sysroot={}", FLAGS.join("\x1f"), sysroot.display()));
    command.env("CARGO_RESOLVER_LOCKFILE_PATH", copy).env("RUSTC_BOOTSTRAP", "1").env("CARGO_INCREMENTAL", "0");
    command.env("CARGO_TARGET_DIR", &folder).env("CARGO_BUILD_BUILD_DIR", &folder).env(INNER_BUILD, "1");
    command.env("CARGO_PROFILE_RELEASE_LTO", "fat").env("CARGO_PROFILE_RELEASE_DEBUG", "false");
    run("compile the kernels for the GPU", &mut command)?;

    for list in source_lists(&products) {
        // What the inner build generated changes only with the rest.
        sources(&fs::read_to_string(list)?)
            .iter()
            .filter(|file| !file.starts_with(&folder))
            .for_each(|file| watch(file));
    }
    Ok(fs::read(bitcode)?)
}

/// cargo's lists of the files that went into its products.
fn source_lists(products: &Path) -> impl Iterator<Item = PathBuf> {
    let files = fs::read_dir(products).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(|file| file.extension().is_some_and(|extension| extension == "d"))
}

/// The prerequisites of a makefile rule.
fn sources(rule: &str) -> Vec<PathBuf> {
    let rule = rule.replace("\\ ", "\0");
    rule.split_whitespace().skip(1).map(|file| file.replace('\0', " ").into()).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn sources_may_have_blanks_in_their_paths() {
        assert_eq!(
            super::sources("/a\\ b/k.elf: /c\\ d/lib.rs /e.rs\n"),
            ["/c d/lib.rs", "/e.rs"].map(std::path::Path::new)
        );
    }
}
