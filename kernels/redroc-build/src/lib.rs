//! Compiles a crate's `#[kernel]` functions for AMD GPUs. Call it from that crate's `build.rs`:
//!
//! ```standalone_crate
//! # let out = tempfile::tempdir()?;
//! # let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/Cargo.toml");
//! # // SAFETY: there is one thread. These are what cargo gives that crate's build script.
//! # unsafe {
//! #     std::env::set_var("OUT_DIR", out.path());
//! #     std::env::set_var("CARGO_MANIFEST_PATH", manifest);
//! #     std::env::set_var("CARGO_PKG_NAME", "redroc-kernel-examples");
//! # }
//! redroc_build::kernels();
//! # assert!(std::fs::read_to_string(out.path().join("redroc/definition.rs"))?.contains("mandelbrot"));
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! It needs the toolchain's `rust-src` component, and no ROCm. It writes only to `OUT_DIR` and to
//! redroc's cache.
//!
//! | Variable | Meaning |
//! | --- | --- |
//! | `HIP_ARCH` | The GPUs to build for, such as `gfx1100,gfx90a:xnack-` |
//! | `REDROC_RUST_SRC` | The `library` folder of Rust's sources, if the toolchain has none |
//! | `REDROC_CACHE_DIR` | The cache, in place of `redroc` in the user's cache folder |

// `build` below runs the modules as a pipeline:
//
// 1. `target` chooses the GPUs, `toolchain` finds rustc's parts, and `cache` finds the folders that builds share.
// 2. `compile` has cargo compile the crate again, for the GPU, into one module of unoptimised LLVM bitcode.
// 3. `rewrite` edits that module into valid GPU code, through the bindings in `llvm`.
// 4. `link` turns the module into a code object for each GPU.
// 5. `embed` generates the Rust file through which `#[kernel]` includes the code objects.
mod cache;
mod compile;
mod embed;
mod link;
mod llvm;
mod rewrite;
mod target;
mod toolchain;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use toolchain::Toolchain;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The common Vega, CDNA and RDNA GPUs. `redroc` relabels gfx1030's code for gfx1031 to gfx1036, and gfx1150's for
/// gfx1152. No target is generic, since HIP 5.7 cannot load such code.
const DEFAULT_TARGETS: &[&str] = &[
    "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1030", "gfx1100", "gfx1101", "gfx1102", "gfx1103",
    "gfx1150", "gfx1151", "gfx1200", "gfx1201",
];

/// Builds this crate's kernels for the GPUs in `HIP_ARCH`, or else for the common RDNA and CDNA ones.
///
/// A failure does not end the build script. It becomes a warning, and an error once the crate is
/// compiled to machine code, so `cargo check`, `cargo doc` and editors go on working.
///
/// # Panics
///
/// Outside a build script, or if `OUT_DIR` cannot be written.
pub fn kernels() {
    kernels_for(DEFAULT_TARGETS);
}

/// Like [`kernels`], with other GPUs to build for when `HIP_ARCH` is not set.
///
/// # Panics
///
/// Outside a build script, or if `OUT_DIR` cannot be written.
pub fn kernels_for(targets: &[&str]) {
    // The build for the GPU runs this same script, which must not start yet another build.
    if env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "amdgpu") {
        // A script that names nothing to watch is run again whenever any file of its package changes.
        println!("cargo::rerun-if-env-changed=CARGO_CFG_TARGET_ARCH");
        return;
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("redroc_build must be called from a build script"));
    let out = out.join("redroc");
    std::fs::create_dir_all(&out).expect("OUT_DIR must be writable");

    let source = match watched_variable("DOCS_RS") {
        // The site docs.rs sets this variable. Building documentation needs no machine code.
        Some(_) => embed::failure("kernels are not built while DOCS_RS is set"),
        None => build(targets, &out).unwrap_or_else(|error| {
            let message = error.to_string();
            println!("cargo::warning={}", message.lines().next().unwrap_or_default());
            // cargo runs a script again while a watched file is missing, so the next build retries.
            watch_file(&out.join("missing"));
            embed::failure(&message)
        }),
    };

    let file = out.join("kernels.rs");
    std::fs::write(&file, source).expect("OUT_DIR must be writable");
    // The expansion of `#[kernel]` includes the file that this variable names.
    println!("cargo::rustc-env=REDROC_KERNELS={}", file.display());
}

/// Runs the whole pipeline, and returns the source of the file that `#[kernel]` includes.
fn build(default_targets: &[&str], out: &Path) -> Result<String> {
    let hip_arch = watched_variable("HIP_ARCH").unwrap_or_default();
    let targets = target::list(&hip_arch.to_string_lossy(), default_targets)?;
    let toolchain = Toolchain::find()?;
    let cache = cache::toolchain_folder(&toolchain, out)?;

    let sysroot = compile::sysroot(&toolchain, &cache)?;
    let unoptimised = compile::this_crate(&sysroot, &cache, out)?;

    let bitcode = out.join("kernels.bc");
    let llvm = llvm::Llvm::load(&toolchain)?;
    let kernels = rewrite::run(&llvm, &unoptimised, &env::var("CARGO_PKG_NAME")?, &bitcode)?;

    let objects = link::all(&toolchain, &llvm, &bitcode, &targets)?;
    embed::code(&kernels, &objects, &bitcode, toolchain.llvm_major)
}

/// An environment variable's value, unless it is unset or empty. cargo runs the script again when the value changes.
fn watched_variable(name: &str) -> Option<OsString> {
    watch_variable(name);
    env::var_os(name).filter(|value| !value.is_empty())
}

/// Tells cargo to run the script again when an environment variable changes.
fn watch_variable(name: &str) {
    println!("cargo::rerun-if-env-changed={name}");
}

/// Tells cargo to run the script again when a file changes.
fn watch_file(file: &Path) {
    println!("cargo::rerun-if-changed={}", file.display());
}

/// Runs a command, and returns its standard output.
///
/// An error reads "cannot `action`: …". Only its first line becomes cargo's warning, so that line quotes the command's
/// first error, and the whole log follows.
fn run(action: &str, command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| format!("cannot {action}: {program}: {error}"))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned());
    }

    let log = String::from_utf8_lossy(&output.stderr);
    let is_error = |line: &&str| ["error:", "error[", "ERROR:"].iter().any(|marker| line.contains(marker));
    let summary = log.lines().find(is_error).map_or(output.status.to_string(), String::from);
    Err(format!("cannot {action}: {summary}\n\n{log}").into())
}

/// A value's hash in hexadecimal, for use in names. It is the same in every build by one toolchain.
fn digest(value: impl std::hash::Hash) -> String {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    format!("{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(value))
}
