//! Lets candle 0.10 and 0.9.2 use the adapters of the `candle-kernels` stand-in, and refuses unsupported releases.
//!
//! That stand-in has one version. A second beside it would make the patch line `candle-kernels = { git = … }`
//! ambiguous, which cargo refuses. So the older releases keep the *published* candle-kernels, which is little more than
//! a build script that calls `cudaforge` or `bindgen_cuda`. The stand-ins for those two ask this crate what to give it:
//!
//! - For each module's PTX, the tag that the stand-in's module of that name has. candle passes it to `cudarc` unread.
//! - For its libraries, empty ones. The linker then finds the three functions that it declares in the stand-in.
//!
//! This crate is internal to redroc, and outside the compatibility promise.

#[cfg(test)]
mod lock_file;
mod support;

use std::path::Path;
use std::{env, fs, io};

/// The whole of a static library that has no members.
const EMPTY_ARCHIVE: &str = "!<arch>\n";

/// Stands for the published candle-kernels of a supported release, whose build script is running.
#[derive(Clone, Copy, Debug)]
pub struct PublishedKernels(());

impl PublishedKernels {
    /// Gives `None` in the build script of any other crate.
    ///
    /// # Errors
    ///
    /// If the release is not supported, or should have been replaced by the stand-in.
    pub fn being_built() -> Result<Option<Self>, String> {
        if env::var_os("CARGO_PKG_NAME").is_none_or(|name| name != "candle-kernels") {
            return Ok(None);
        }
        let version = env::var("CARGO_PKG_VERSION").unwrap_or_default();
        support::check(&version, |name, _| name == "candle-kernels")?;
        Ok(Some(Self(())))
    }

    /// What stands for the PTX of a file such as `src/unary.cu`.
    pub fn module_text(self, source: &Path) -> String {
        let mut name = source.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if let Some(initial) = name.get_mut(..1) {
            initial.make_ascii_uppercase();
        }
        format!("// candle-rocm: {name}")
    }

    /// Writes an empty library, and another beside it for CUDA's runtime, which the script also asks the linker for.
    ///
    /// # Errors
    ///
    /// If the files cannot be written.
    pub fn write_libraries(self, library: &Path) -> io::Result<()> {
        fs::write(library, EMPTY_ARCHIVE)?;
        fs::write(library.with_file_name("libcudart.a"), EMPTY_ARCHIVE)
    }
}
