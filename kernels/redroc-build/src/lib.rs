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
//! redroc's cache, and depends on no other redroc crate.
//!
//! | Variable | Meaning |
//! | --- | --- |
//! | `HIP_ARCH` | The GPUs to build for, such as `gfx1100,gfx90a:xnack-` |
//! | `REDROC_RUST_SRC` | The `library` folder of Rust's sources, if the toolchain has none |
//! | `REDROC_CACHE_DIR` | The cache, in place of `redroc` in the user's cache folder |

mod cache;
mod compile;
mod embed;
mod link;
mod llvm;
mod rewrite;
mod toolchain;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use link::Target;
use toolchain::Toolchain;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The common CDNA and RDNA GPUs.
const DEFAULT_TARGETS: &[&str] = &[
    "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1030", "gfx1100", "gfx1101", "gfx1102", "gfx1151",
    "gfx1200", "gfx1201",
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
pub fn kernels_for(targets: &[&str]) {
    // The build for the GPU runs this same script.
    if env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "amdgpu") {
        println!("cargo::rerun-if-env-changed=CARGO_CFG_TARGET_ARCH");
        return;
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("redroc_build must be called from a build script"));
    let out = out.join("redroc");
    std::fs::create_dir_all(&out).expect("OUT_DIR must be writable");
    let source = match setting("DOCS_RS") {
        Some(_) => embed::failure("kernels are not built while DOCS_RS is set"),
        None => build(targets, &out).unwrap_or_else(|error| {
            let message = error.to_string();
            println!("cargo::warning={}", message.lines().next().unwrap_or_default());
            // A missing file has cargo try again next time.
            watch(&out.join("missing"));
            embed::failure(&message)
        }),
    };
    let file = out.join("kernels.rs");
    std::fs::write(&file, source).expect("OUT_DIR must be writable");
    println!("cargo::rustc-env=REDROC_KERNELS={}", file.display());
}

fn build(targets: &[&str], out: &Path) -> Result<String> {
    let targets = Target::list(&setting("HIP_ARCH").unwrap_or_default().to_string_lossy(), targets)?;
    let toolchain = Toolchain::find()?;
    let cache = cache::folder(&toolchain, out)?;
    let sysroot = compile::sysroot(&toolchain, &cache)?;
    let unoptimised = compile::this_crate(&sysroot, &cache, out)?;
    let bitcode = out.join("kernels.bc");
    let llvm = llvm::Llvm::load(&toolchain)?;
    let kernels = rewrite::run(&llvm, &unoptimised, &env::var("CARGO_PKG_NAME")?, &bitcode)?;
    let objects = link::all(&toolchain, &llvm, &bitcode, &targets)?;
    embed::code(&kernels, &objects, &bitcode, toolchain.llvm_major)
}

/// A variable that is set and not empty. The script runs again when it changes.
fn setting(name: &str) -> Option<OsString> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var_os(name).filter(|value| !value.is_empty())
}

/// Has the script run again when a file changes.
fn watch(file: &Path) {
    println!("cargo::rerun-if-changed={}", file.display());
}

/// Runs a command and gives its output. On failure, the error's first line has its first complaint.
fn run(doing: &str, command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| format!("cannot {doing}: {program}: {error}"))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned());
    }
    let log = String::from_utf8_lossy(&output.stderr);
    let first = log
        .lines()
        .find(|line| ["error:", "error[", "ERROR:"].iter().any(|word| line.contains(word)))
        .map_or(output.status.to_string(), String::from);
    Err(format!("cannot {doing}: {first}\n\n{log}").into())
}

/// A short name for a value, the same in every build by one toolchain.
fn digest(value: impl std::hash::Hash) -> String {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    format!("{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(value))
}
