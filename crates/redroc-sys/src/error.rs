//! The error of every raw ROCm binding: why its library, or its function, could not be loaded.
//!
//! The loader remembers each failure and returns it from every later call, so the error is cheap to clone.

use std::path::PathBuf;
use std::sync::Arc;

/// A ROCm library, or one of its functions, could not be loaded.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct LoadError(Arc<Cause>);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(
        "the ROCm library {library} was not found. Install ROCm, set ROCM_PATH to where it is, or \
         run through `cargo redroc`. Looked in: {}",
        comma_separated(searched)
    )]
    NotFound { library: &'static str, searched: Vec<PathBuf> },
    #[error("{} could not be loaded: {reason}", path.display())]
    Broken { path: PathBuf, reason: String },
    #[error("{} has no function {name}; another ROCm release may have it", path.display())]
    NoSymbol { path: PathBuf, name: String },
}

fn comma_separated(folders: &[PathBuf]) -> String {
    let names: Vec<_> = folders.iter().map(|folder| folder.to_string_lossy()).collect();
    names.join(", ")
}

impl LoadError {
    /// Whether no file of the library exists, as opposed to one that does not load.
    pub fn is_not_found(&self) -> bool {
        matches!(*self.0, Cause::NotFound { .. })
    }

    /// Whether the library loaded, and only this one function is missing.
    pub fn is_missing_symbol(&self) -> bool {
        matches!(*self.0, Cause::NoSymbol { .. })
    }
}

impl From<Cause> for LoadError {
    fn from(cause: Cause) -> Self {
        Self(Arc::new(cause))
    }
}
