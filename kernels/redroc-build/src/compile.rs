//! Compiles `core` and the user's kernel crate for AMD GPUs, into one module of unoptimised LLVM bitcode.
//!
//! Rust ships no standard library for AMD GPUs, so [`sysroot`] builds `core` from source, once for each toolchain.
//! [`this_crate`] then starts a second cargo, the *inner* one, on the crate whose build script is running. Fat
//! link-time optimisation merges the crate and its dependencies into the module that `rewrite` takes.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::toolchain::{Toolchain, rustc};
use crate::{Result, cache, digest, run, watch_file};

/// rustc's and LLVM's name for the target.
pub const TRIPLE: &str = "amdgcn-amd-amdhsa";

/// rustc's flags for every crate, `core` included.
pub const FLAGS: [&str; 8] = [
    // The bitcode is for no GPU in particular. The linker chooses the processor.
    "-Ctarget-cpu=generic",
    "-Zunstable-options",
    // A panic becomes `llvm.trap`, with no formatting code.
    "-Cpanic=immediate-abort",
    // Crates stay LLVM bitcode, and no machine code is made from them yet.
    "-Clinker-plugin-lto",
    "-Copt-level=3",
    "-Ccodegen-units=1",
    // The next two flags keep a barrier from being copied into divergent branches: LLVM must not optimise before calls
    // are marked convergent, and rustc knows nothing of convergence.
    "-Cno-prepopulate-passes",
    "-Zmir-enable-passes=-JumpThreading",
];

/// The source of an empty `compiler_builtins`. LLVM expands in line all that the real crate would supply.
const EMPTY_BUILTINS: &str = "#![feature(compiler_builtins)]\n#![compiler_builtins]\n#![no_std]\n";

/// A variable that is set for the inner cargo, and so for the build scripts that it runs.
const INNER_BUILD: &str = "REDROC_INNER_BUILD";

/// The variables that the outer cargo sets for this script, by their prefixes. The inner cargo must not inherit them.
const OUTER_VARIABLES: [&str; 6] =
    ["CARGO_CFG_", "CARGO_FEATURE_", "CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_PROFILE_", "OUT_DIR"];

/// Builds the standard library for the GPU unless the cache has it, and returns the folder for rustc's `--sysroot`.
pub fn sysroot(toolchain: &Toolchain, cache: &Path) -> Result<PathBuf> {
    let sysroot = cache.join("sysroot");
    // The marker is written last, so a build that was interrupted is repeated.
    let done_marker = sysroot.join("done");
    let _lock = cache::lock(&sysroot)?;
    if !done_marker.exists() {
        let builtins = sysroot.join("compiler_builtins.rs");
        fs::write(&builtins, EMPTY_BUILTINS)?;
        build_sysroot_crate("core", &toolchain.core_source()?, &sysroot)?;
        build_sysroot_crate("compiler_builtins", &builtins, &sysroot)?;
        fs::write(done_marker, "")?;
    }
    Ok(sysroot)
}

fn build_sysroot_crate(name: &str, source: &Path, sysroot: &Path) -> Result<()> {
    let libraries = sysroot.join("lib/rustlib").join(TRIPLE).join("lib");
    let mut command = rustc();
    command.env("RUSTC_BOOTSTRAP", "1").arg(source).args(FLAGS).args(["--target", TRIPLE]);
    command.args(["--crate-name", name, "--crate-type=rlib", "--edition=2024", "--cap-lints=allow"]);
    command.arg("-Zforce-unstable-if-unmarked").arg("--sysroot").arg(sysroot).arg("--out-dir").arg(libraries);
    run(&format!("build `{name}` for the GPU"), &mut command)?;
    Ok(())
}

/// Compiles the crate that is being built, with its features and dependencies, and returns the bitcode.
pub fn this_crate(sysroot: &Path, cache: &Path, out: &Path) -> Result<Vec<u8>> {
    let manifest = PathBuf::from(env::var_os("CARGO_MANIFEST_PATH").ok_or("CARGO_MANIFEST_PATH is not set")?);
    let root_manifest = workspace_manifest(&manifest)?;
    // If this crate is a build-dependency of another kernel crate, then that crate's script holds the lock on the
    // workspace's folder while it waits for this one. A private folder avoids the deadlock.
    let cache = if env::var_os(INNER_BUILD).is_some() { &out.join("private") } else { cache };
    let (target_folder, _lock) = cache::workspace_folder(cache, &root_manifest)?;

    let lock_file = copy_lock_file(&root_manifest, out)?;
    watch_file(&manifest);
    watch_file(&root_manifest);

    // The workspace's other kernel crates share this folder. Their `.d` files are removed, or the loop below would have
    // cargo run this script again whenever one of their sources changed.
    let artifacts = target_folder.join(TRIPLE).join("release");
    dep_info_files(&artifacts).try_for_each(fs::remove_file)?;

    let features = env::var("CARGO_CFG_FEATURE").unwrap_or_default();
    let bitcode = target_folder.join(format!("{}.bc", digest((&manifest, &features))));
    let mut command = cargo("rustc", &manifest);
    command.args(["--quiet", "--lib", "--crate-type=cdylib", "--release", "--target", TRIPLE, "-Zlockfile-path"]);
    command.args(["--no-default-features", "--features", &features]);
    // Only the bitcode is wanted, so the program `true` stands in for the linker.
    command.args(["--", "-Clinker=true", "--cap-lints=allow"]).arg(format!("--emit=llvm-bc={}", bitcode.display()));
    // cargo splits this variable at each 0x1f byte. `RUSTC_BOOTSTRAP` lets a stable toolchain take `-Z` options.
    command.env("CARGO_ENCODED_RUSTFLAGS", format!("{}\x1f--sysroot={}", FLAGS.join("\x1f"), sysroot.display()));
    command.env("CARGO_RESOLVER_LOCKFILE_PATH", lock_file).env("RUSTC_BOOTSTRAP", "1").env("CARGO_INCREMENTAL", "0");
    command.env("CARGO_TARGET_DIR", &target_folder).env("CARGO_BUILD_BUILD_DIR", &target_folder).env(INNER_BUILD, "1");
    command.env("CARGO_PROFILE_RELEASE_LTO", "fat").env("CARGO_PROFILE_RELEASE_DEBUG", "false");
    run("compile the kernels for the GPU", &mut command)?;

    // Has the outer cargo run this script again when any source of the GPU's build changes.
    for dep_info in dep_info_files(&artifacts) {
        for source in prerequisites(&fs::read_to_string(dep_info)?) {
            // A file that the inner build generated changes only when another source does.
            if !source.starts_with(&target_folder) {
                watch_file(&source);
            }
        }
    }
    Ok(fs::read(bitcode)?)
}

/// A command for the inner cargo.
fn cargo(subcommand: &str, manifest: &Path) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.arg(subcommand).arg("--manifest-path").arg(manifest);
    for (name, _) in env::vars_os() {
        if OUTER_VARIABLES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    // clippy and editors set the wrappers. Unlike removal, an empty value also overrides cargo's configuration.
    command.env("RUSTC_WRAPPER", "").env("RUSTC_WORKSPACE_WRAPPER", "").env("CARGO_TERM_COLOR", "never");
    command
}

/// The root manifest of the workspace that `manifest` belongs to.
fn workspace_manifest(manifest: &Path) -> Result<PathBuf> {
    let mut command = cargo("locate-project", manifest);
    command.args(["--workspace", "--message-format=plain"]);
    Ok(run("find the workspace", &mut command)?.into())
}

/// Copies the workspace's `Cargo.lock` into `out`, if there is one, and returns the path for the inner cargo to use.
/// That cargo may write to the file, and the sources may be read-only.
fn copy_lock_file(root_manifest: &Path, out: &Path) -> Result<PathBuf> {
    let original = root_manifest.with_file_name("Cargo.lock");
    let copy = out.join("Cargo.lock");
    if let Ok(text) = fs::read(&original) {
        fs::write(&copy, text)?;
        watch_file(&original);
    }
    Ok(copy)
}

/// cargo's `.d` files in a folder. Each is a makefile rule that lists the sources of one artifact.
fn dep_info_files(artifacts: &Path) -> impl Iterator<Item = PathBuf> {
    let files = fs::read_dir(artifacts).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(|file| file.extension().is_some_and(|extension| extension == "d"))
}

/// The prerequisites of a makefile rule, `target: first second`. A blank within a path has a backslash before it.
fn prerequisites(rule: &str) -> Vec<PathBuf> {
    // No path has a NUL, so one can stand for an escaped blank while the rule is split.
    let rule = rule.replace("\\ ", "\0");
    rule.split_whitespace().skip(1).map(|file| file.replace('\0', " ").into()).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn sources_may_have_blanks_in_their_paths() {
        assert_eq!(
            super::prerequisites("/a\\ b/k.elf: /c\\ d/lib.rs /e.rs\n"),
            ["/c d/lib.rs", "/e.rs"].map(std::path::Path::new)
        );
    }
}
