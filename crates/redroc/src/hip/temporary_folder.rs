//! Checks that ROCm's compiler can write its files to the temporary folder.
//!
//! HIP compiles its kernels for copies and fills when a GPU's first stream is made. If the compiler cannot
//! write its files, HIP 7 crashes, and LLVM ends the process in the middle of any other compilation.

use std::io;
use std::path::{Path, PathBuf};

use crate::{Arch, ErrorKind, Result, install_checks};

/// The variables that name the folder, in the order in which LLVM reads them.
const VARIABLES: [&str; 4] = ["TMPDIR", "TMP", "TEMP", "TEMPDIR"];
/// A round figure above what the compiler writes for a small kernel, most of which is headers and the compiler's
/// libraries of bitcode.
const NEEDED_BYTES: usize = 4 << 20;

/// The folder that LLVM will use.
fn folder() -> PathBuf {
    if cfg!(unix)
        && let Some(named) = VARIABLES.into_iter().find_map(std::env::var_os)
    {
        return named.into();
    }
    std::env::temp_dir()
}

/// Writes [`NEEDED_BYTES`] under `folder`, and removes them again.
fn write_trial_file(folder: &Path) -> io::Result<()> {
    let trial_folder = tempfile::tempdir_in(folder)?;
    std::fs::write(trial_folder.path().join("trial"), vec![0; NEEDED_BYTES])
}

/// Fails unless the compiler for this architecture can write its files.
pub(crate) fn check(arch: &Arch) -> Result<()> {
    // Only AMD's compiler, whose architectures are named `gfx…`, works through files.
    if !arch.processor().starts_with("gfx") {
        return Ok(());
    }
    let folder = folder();
    write_trial_file(&folder).or_else(|error| {
        let message = format!(
            "ROCm's compiler needs {} MiB in the temporary folder {}, which cannot take them: {error}. \
             Set TMPDIR to another",
            NEEDED_BYTES >> 20,
            folder.display()
        );
        install_checks::refuse(ErrorKind::Io, message)
    })
}
