//! Reads from the names of their files which GPUs rocBLAS and hipBLASLt have matrix kernels for.
//!
//! Neither holds those kernels in its shared library. They come from the generator Tensile, and lie in a folder: code
//! objects, and *indexes* that say which kernel serves which problem. Some installs have a subfolder for each target,
//! such as `gfx1100` or `gfx90a-xnack-`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::Arch;

/// The kernel folders that exist for the shared library at `library`, whose name is `rocblas` or `hipblaslt`. If the
/// environment variable `variable` is set, it names the only one.
pub(crate) fn kernel_folders(library: &Path, name: &str, variable: &str) -> Vec<PathBuf> {
    if let Some(folder) = std::env::var_os(variable) {
        return vec![folder.into()];
    }

    // The library's path may be a symbolic link, so look beside both the link and its target.
    let target = library.canonicalize().ok();
    let library_folders = [library.parent(), target.as_deref().and_then(Path::parent)];
    let mut parents = Vec::new();
    for library_folder in library_folders.into_iter().flatten() {
        let own = library_folder.join(name);
        parents.extend([own.clone(), library_folder.join("..").join(name), library_folder.to_owned()]);
        parents.extend(["../../Tensile", "../Tensile"].map(|tensile| library_folder.join(tensile)));
        // Debian uses `rocblas/VERSION/library`.
        parents.extend(entry_names(&own).map(|version| own.join(version)));
    }
    parents.into_iter().map(|parent| parent.join("library")).filter(|folder| folder.is_dir()).collect()
}

/// The processors that these folders and their subfolders have kernels for.
///
/// A subfolder for the `xnack` setting that `gpu` does not have is never opened for that GPU. It is listed under its
/// own name, such as `gfx90a-xnack+`, which is no processor's.
pub(crate) fn supported_processors(folders: &[PathBuf], gpu: &Arch) -> BTreeSet<String> {
    let gpu_name = gpu.to_string();
    let mut supported = BTreeSet::new();
    for folder in folders {
        supported.extend(processors_in(folder));
        for subfolder in entry_names(folder).filter(|name| name.starts_with("gfx")) {
            let xnack = subfolder.find("xnack").map(|start| &subfolder[start..]);
            if xnack.is_some_and(|setting| !gpu_name.contains(setting)) {
                supported.insert(subfolder);
            } else {
                supported.extend(processors_in(&folder.join(subfolder)));
            }
        }
    }
    supported
}

/// The processors that one folder has kernels for, perhaps with repeats.
///
/// A processor counts if it has an index of its own, such as `TensileLibrary_lazy_gfx1100.dat`. If the folder has one
/// common index, such as `TensileLibrary.dat`, a code object is enough: `TensileLibrary_gfx1100.co` holds kernels that
/// were written in assembly, and `Kernels.so-000-gfx1010.hsaco` those in C++, which are all that some GPUs have.
fn processors_in(folder: &Path) -> Vec<String> {
    let files: Vec<String> = entry_names(folder).collect();
    let has_common_index = files.iter().any(|file| file.starts_with("TensileLibrary.") && is_index(file));
    let counted = files.iter().filter(|file| has_common_index || is_index(file));
    counted.filter_map(|file| processor_of(file)).map(String::from).collect()
}

fn is_index(file: &str) -> bool {
    file.contains(".dat") || file.ends_with(".yaml")
}

/// A file's processor: `gfx90a` in `TensileLibrary_lazy_gfx90a.dat` or `Kernels.so-000-gfx90a-xnack+.hsaco`.
fn processor_of(file: &str) -> Option<&str> {
    let lazy = file.strip_prefix("TensileLibrary_lazy_");
    let source_kernels = file.strip_prefix("Kernels.so-000-");
    // Other names with this prefix go on with a kind of problem.
    let whole = file.strip_prefix("TensileLibrary_").filter(|target| target.starts_with("gfx"));
    lazy.or(source_kernels).or(whole)?.split(['.', '-']).next()
}

/// The names of a folder's entries. An unreadable folder has none, and names that are not UTF-8 are skipped.
fn entry_names(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a kernel folder with these empty files has for a GPU, with spaces between the names.
    fn supported(files: &[&str], gpu: &str) -> String {
        let install = tempfile::tempdir().unwrap();
        for file in files {
            let path = install.path().join("rocblas/library").join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "").unwrap();
        }
        let folders = kernel_folders(&install.path().join("librocblas.so"), "rocblas", "AN_UNSET_VARIABLE");
        Vec::from_iter(supported_processors(&folders, &gpu.parse().unwrap())).join(" ")
    }

    #[test]
    fn code_objects_count_beside_a_common_index() {
        let files = ["TensileLibrary.dat", "Kernels.so-000-gfx1010.hsaco", "TensileLibrary_gfx1030.co"];
        assert_eq!(supported(&files, "gfx1010:xnack-"), "gfx1010 gfx1030");
        assert_eq!(supported(&files[1..], "gfx1010:xnack-"), "");
    }

    #[test]
    fn a_subfolder_counts_unless_it_is_for_the_other_xnack_setting() {
        let files = ["gfx90a-xnack-/TensileLibrary_lazy_gfx90a.dat", "gfx1030/TensileLibrary_lazy_gfx1030.dat"];
        assert_eq!(supported(&files, "gfx90a:sramecc+:xnack-"), "gfx1030 gfx90a");
        assert_eq!(supported(&files, "gfx90a:sramecc+:xnack+"), "gfx1030 gfx90a-xnack-");
    }
}
