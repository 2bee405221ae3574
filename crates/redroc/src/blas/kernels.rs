//! Finds out whether rocBLAS has matrix kernels for a GPU. Without them it aborts the process.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::hip::HipContext;
use crate::{Error, ErrorKind, Result};

const VARIABLE: &str = "ROCBLAS_TENSILE_LIBPATH";

pub(crate) fn check(context: &HipContext) -> Result<()> {
    let library = crate::hip::loading::load(&redroc_sys::rocblas::LIBRARY)?;
    let gpu = context.properties();
    let processor = gpu.arch.processor();
    let folders = folders(library, processor);
    let served: BTreeSet<_> = folders.iter().flat_map(|folder| processors(folder)).collect();
    if served.contains(processor) {
        return Ok(());
    }
    let place = folders.first().map_or(library.parent().unwrap_or(library), |folder| folder).display();
    let others = if served.is_empty() { "none".into() } else { Vec::from_iter(served).join(", ") };
    Err(Error::new(
        ErrorKind::Unsupported,
        format!(
            "rocBLAS has no kernels for {} ({processor}); in {place} it has them for: {others}. Install a rocBLAS \
             that was built for {processor}, or set {VARIABLE} to the folder that holds its kernels",
            gpu.name
        ),
    ))
}

/// Where rocBLAS looks. The variable, if set, is the only place.
fn folders(library: &Path, processor: &str) -> Vec<PathBuf> {
    if let Some(folder) = std::env::var_os(VARIABLE) {
        return vec![folder.into()];
    }
    let resolved = library.canonicalize().ok();
    let mut folders = Vec::new();
    for beside in [Some(library), resolved.as_deref()].into_iter().flatten().filter_map(Path::parent) {
        let usual = ["rocblas/library", "../rocblas/library", "library", "../../Tensile/library"];
        folders.extend(usual.map(|folder| beside.join(folder)));
        // Debian puts a version number in between.
        folders.extend(names(&beside.join("rocblas")).map(|name| beside.join("rocblas").join(name).join("library")));
    }
    folders.into_iter().flat_map(|folder| [folder.clone(), folder.join(processor)]).filter(|f| f.is_dir()).collect()
}

/// The processors that a folder serves: each has an index of its own, or code under a common index.
fn processors(folder: &Path) -> Vec<String> {
    let is_index = |name: &str| name.contains(".dat") || name.ends_with(".yaml");
    let files: Vec<_> =
        names(folder).filter_map(|name| Some(name.strip_prefix("TensileLibrary")?.to_owned())).collect();
    let common_index = files.iter().any(|name| name.starts_with('.') && is_index(name));
    let served = files.iter().filter(|name| common_index || is_index(name)).filter_map(|name| {
        let target = name.strip_prefix("_lazy_").or(name.strip_prefix('_').filter(|rest| rest.starts_with("gfx")))?;
        target.split(['.', '-']).next()
    });
    served.map(String::from).collect()
}

fn names(folder: &Path) -> impl Iterator<Item = String> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok())
}
