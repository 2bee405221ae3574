//! What the stand-ins for `bindgen_cuda` and `cudaforge` share. It is internal to them.
//!
//! The real builders run nvcc, and hand PTX to the program. These hand it the source, which the `cudarc` stand-in
//! compiles when the program loads it. [`build`] writes this text for each `.cu` file:
//!
//! ```text
//! // redroc CUDA source, version 1
//! // name: scale.cu
//! // option: --use_fast_math
//!
//! the source, with the crate's own headers in place of their #include lines
//! ```
//!
//! `cudarc/src/nvrtc.rs` reads it, so a change here needs a new version there.
//!
//! The published candle-kernels, which the older releases of candle use, gets something else: see [`PublishedKernels`].

mod expand;
mod options;
mod scan;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use expand::Expander;
use options::Options;
use redroc_candle_releases::PublishedKernels;

const MARKER: &str = "// redroc CUDA source, version 1";

/// The compute capability that build scripts are told of. It matches the default `__CUDA_ARCH__` of redroc's compiler.
pub const DEFAULT_COMPUTE_CAP: usize = 89;

/// Why no static library is built.
const NO_LIBRARY: &str = "redroc's stand-in cannot build a static library of CUDA code, since host launch code \
    (<<<...>>>) is not supported on AMD GPUs; use `build_ptx`, and launch the kernels from Rust";

/// One `.cu` file to build.
#[derive(Debug)]
pub struct Kernel {
    /// Where the file is.
    pub path: PathBuf,
    /// nvcc's options for it.
    pub options: Vec<String>,
}

/// Writes `STEM.ptx` in `out_dir` for each kernel, and tells cargo to watch the files that it read, which it returns.
///
/// # Errors
///
/// If a file cannot be read or written, two kernels have the same stem, an option is malformed, or the crate belongs to
/// a release of candle that is not supported.
pub fn build(kernels: &[Kernel], out_dir: &Path) -> io::Result<BTreeSet<PathBuf>> {
    fs::create_dir_all(out_dir).map_err(|error| about(out_dir, error))?;
    // The real builders give the program this variable. There is no toolkit for it to name.
    println!("cargo:rustc-env=CUDA_INCLUDE_DIR={}", out_dir.display());

    let candles_own = PublishedKernels::being_built().map_err(io::Error::other)?;
    let mut stems = BTreeSet::new();
    let mut files_read = BTreeSet::new();
    for kernel in kernels {
        let stem = stem(&kernel.path)?;
        if !stems.insert(stem) {
            return Err(about(&kernel.path, io::Error::other(format!("another kernel is also written to {stem}.ptx"))));
        }
        let text = match candles_own {
            Some(candle) => candle.module_text(&kernel.path),
            None => module_text(kernel, &mut files_read)?,
        };
        write_if_changed(&out_dir.join(format!("{stem}.ptx")), &text)?;
    }
    files_read.iter().for_each(|path| watch(path));
    Ok(files_read)
}

/// Answers a request for a static library.
///
/// # Errors
///
/// For every crate but a supported candle-kernels, since such a library holds host launch code.
pub fn build_library(file: &Path) -> io::Result<()> {
    let written = match PublishedKernels::being_built().map_err(io::Error::other)? {
        Some(candle) => candle.write_libraries(file),
        None => Err(io::Error::other(NO_LIBRARY)),
    };
    written.map_err(|error| about(file, error))
}

fn module_text(kernel: &Kernel, files_read: &mut BTreeSet<PathBuf>) -> io::Result<String> {
    let options = Options::parse(&kernel.options)?;
    let mut text = format!("{MARKER}\n// name: {}.cu\n", stem(&kernel.path)?);
    for option in &options.for_compiler {
        text += &format!("// option: {option}\n");
    }
    text.push('\n');

    let mut expander = Expander::new(&options.folders, files_read);
    for name in &options.first_headers {
        expander.include_first(name)?;
    }
    expander.expand(&kernel.path)?;
    Ok(text + &expander.finish())
}

/// Writes a Rust file with a constant for each kernel's text, named after the file: `SCALE` for `scale.cu`.
///
/// # Errors
///
/// If the file cannot be written, or a kernel's name is not UTF-8.
pub fn write_constants(kernels: &[PathBuf], file: &Path) -> io::Result<()> {
    let mut text = String::new();
    for kernel in kernels {
        let stem = stem(kernel)?;
        let constant = stem.to_uppercase().replace(|character: char| !character.is_alphanumeric(), "_");
        let path = format!("/{stem}.ptx");
        text += &format!("pub const {constant}: &str = include_str!(concat!(env!(\"OUT_DIR\"), {path:?}));\n");
    }
    write_if_changed(file, &text)
}

/// The paths that match a pattern such as `src/**/*.cu`, in order.
///
/// # Errors
///
/// If the pattern is malformed, or a folder cannot be read.
pub fn find(pattern: &str) -> io::Result<Vec<PathBuf>> {
    let paths = glob::glob(pattern).map_err(|error| io::Error::other(format!("{pattern}: {error}")))?;
    paths.map(|path| path.map_err(io::Error::other)).collect()
}

/// Has cargo run the build script again when a file, or anything in a folder, changes.
pub fn watch(path: &Path) {
    println!("cargo:rerun-if-changed={}", path.display());
}

/// The value of `CUDA_COMPUTE_CAP`, which cargo then watches.
pub fn compute_cap_variable() -> Option<String> {
    println!("cargo:rerun-if-env-changed=CUDA_COMPUTE_CAP");
    env::var("CUDA_COMPUTE_CAP").ok().filter(|value| !value.is_empty())
}

fn stem(path: &Path) -> io::Result<&str> {
    let stem = path.file_stem().and_then(|stem| stem.to_str());
    stem.ok_or_else(|| about(path, io::Error::other("a kernel needs a file name in UTF-8")))
}

/// Some crates write the constants among their sources, where a new time stamp would start another build.
fn write_if_changed(path: &Path, text: &str) -> io::Result<()> {
    if fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    fs::write(path, text).map_err(|error| about(path, error))
}

/// Adds a file's name to an error.
fn about(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

#[cfg(test)]
mod tests;
