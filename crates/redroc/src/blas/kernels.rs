//! Checks that rocBLAS has matrix kernels for a GPU, since without them it aborts the process.
//!
//! rocBLAS does not hold its matrix kernels in the shared library. They come from the generator Tensile, and lie in a
//! folder of files named `TensileLibrary…`: code objects, and *indexes* that say which kernel serves which problem.
//! [`check`] finds the folders in which rocBLAS will look, and reads the supported processors (such as `gfx1100`) from
//! the file names. The `blas` and `dnn` handles call it before they are created.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::hip::HipContext;
use crate::{Error, ErrorKind, Result};

/// The environment variable that overrides where rocBLAS looks for its kernels.
const FOLDER_VARIABLE: &str = "ROCBLAS_TENSILE_LIBPATH";

/// The kernel folders that rocBLAS tries, relative to the folder of the shared library.
const USUAL_FOLDERS: [&str; 4] = ["rocblas/library", "../rocblas/library", "library", "../../Tensile/library"];

/// Loads rocBLAS, and fails with [`ErrorKind::Unsupported`] if it has no kernels for the context's GPU.
pub(crate) fn check(context: &HipContext) -> Result<()> {
    let library = crate::hip::loading::load(&redroc_sys::rocblas::LIBRARY)?;
    let gpu = context.properties();
    let processor = gpu.arch.processor();

    let folders = kernel_folders(library, processor);
    let supported: BTreeSet<_> = folders.iter().flat_map(|folder| supported_processors(folder)).collect();
    if supported.contains(processor) {
        return Ok(());
    }

    let searched = match folders.first() {
        Some(folder) => folder.display(),
        None => library.parent().unwrap_or(library).display(),
    };
    let others = if supported.is_empty() { "none".into() } else { Vec::from_iter(supported).join(", ") };
    Err(Error::new(
        ErrorKind::Unsupported,
        format!(
            "rocBLAS has no kernels for {} ({processor}); in {searched} it has them for: {others}. Install a rocBLAS \
             that was built for {processor}, or set {FOLDER_VARIABLE} to the folder that holds its kernels",
            gpu.name
        ),
    ))
}

/// The folders in which the rocBLAS at `library` looks for kernels. If [`FOLDER_VARIABLE`] is set, it names the only
/// one.
fn kernel_folders(library: &Path, processor: &str) -> Vec<PathBuf> {
    if let Some(folder) = std::env::var_os(FOLDER_VARIABLE) {
        return vec![folder.into()];
    }

    // The library's path may be a symbolic link, so look beside both the link and its target.
    let target = library.canonicalize().ok();
    let library_folders = [library.parent(), target.as_deref().and_then(Path::parent)];
    let mut candidates = Vec::new();
    for library_folder in library_folders.into_iter().flatten() {
        candidates.extend(USUAL_FOLDERS.map(|folder| library_folder.join(folder)));
        // Debian uses `rocblas/VERSION/library`.
        let rocblas = library_folder.join("rocblas");
        candidates.extend(entry_names(&rocblas).map(|version| rocblas.join(version).join("library")));
    }

    // The files may also be in a subfolder that is named after the processor.
    let with_subfolders = candidates.into_iter().flat_map(|folder| [folder.clone(), folder.join(processor)]);
    with_subfolders.filter(|folder| folder.is_dir()).collect()
}

/// The processors that a folder has kernels for, perhaps with repeats.
///
/// A processor counts if it has an index of its own, such as `TensileLibrary_lazy_gfx1100.dat`. If the folder has one
/// common index, such as `TensileLibrary.dat`, a code object such as `TensileLibrary_gfx1100.co` is enough.
fn supported_processors(folder: &Path) -> Vec<String> {
    let suffixes: Vec<String> =
        entry_names(folder).filter_map(|name| name.strip_prefix("TensileLibrary").map(String::from)).collect();
    let has_common_index = suffixes.iter().any(|suffix| suffix.starts_with('.') && is_index(suffix));

    suffixes
        .iter()
        .filter(|suffix| has_common_index || is_index(suffix))
        .filter_map(|suffix| processor_in(suffix))
        .map(String::from)
        .collect()
}

fn is_index(file_name: &str) -> bool {
    file_name.contains(".dat") || file_name.ends_with(".yaml")
}

/// The processor in what follows `TensileLibrary` in a file name: `gfx90a` in `_lazy_gfx90a.dat` or
/// `_gfx90a-xnack+.co`.
fn processor_in(suffix: &str) -> Option<&str> {
    let target = match suffix.strip_prefix("_lazy_") {
        Some(target) => target,
        None => suffix.strip_prefix('_').filter(|target| target.starts_with("gfx"))?,
    };
    target.split(['.', '-']).next()
}

/// The names of a folder's entries. An unreadable folder has none, and names that are not UTF-8 are skipped.
fn entry_names(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok())
}
