//! Finds the `.cu` files that a build has chosen.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use glob::Pattern;
use redroc_cuda_source::find;

use crate::{Error, Result};

#[derive(Debug, Default)]
pub(crate) struct Sources {
    pub files: Vec<PathBuf>,
    pub folders: Vec<PathBuf>,
    pub patterns: Vec<String>,
    pub excluded: Vec<String>,
}

impl Sources {
    /// The chosen files in order, or those under `src` if nothing was chosen.
    pub fn paths(&self) -> Result<Vec<PathBuf>> {
        if let Some(missing) = self.files.iter().chain(&self.folders).find(|path| !path.exists()) {
            return Err(Error::SourcePathNotFound(missing.clone()));
        }

        let mut patterns = self.patterns.clone();
        patterns.extend(self.folders.iter().map(|folder| everything_under(folder, "cu")));
        if patterns.is_empty() && self.files.is_empty() {
            patterns.push("src/**/*.cu".into());
        }
        let mut paths = BTreeSet::from_iter(self.files.iter().cloned());
        for pattern in patterns {
            paths.extend(find(&pattern)?.into_iter().filter(|path| path.extension().is_some_and(|end| end == "cu")));
        }
        paths.retain(|path| !self.excluded.iter().any(|pattern| matches(pattern, path)));
        Ok(Vec::from_iter(paths))
    }
}

/// Whether a pattern matches a file's name. One of the form `tests/*` matches every file under a folder of that name.
pub(crate) fn matches(pattern: &str, path: &Path) -> bool {
    match pattern.strip_suffix("/*") {
        Some(folder) => path.ancestors().skip(1).any(|ancestor| ancestor.ends_with(folder)),
        None => {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name == pattern || Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(&name))
        }
    }
}

/// The pattern for the files with an extension, at any depth in a folder.
fn everything_under(folder: &Path, extension: &str) -> String {
    let escaped = PathBuf::from(Pattern::escape(&folder.to_string_lossy()));
    escaped.join(format!("**/*.{extension}")).to_string_lossy().into_owned()
}

/// The `.cuh` files at any depth in these folders, in order. A folder that cannot be read has none.
pub fn collect_headers<P: AsRef<Path>>(dirs: &[P]) -> Vec<PathBuf> {
    let headers = dirs.iter().flat_map(|folder| find(&everything_under(folder.as_ref(), "cuh")).unwrap_or_default());
    Vec::from_iter(BTreeSet::from_iter(headers))
}
