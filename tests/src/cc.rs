//! Builds C and C++ for the host.

use std::path::{Path, PathBuf};
use std::process::Command;

/// A built file, in a temporary folder of its own.
pub struct Built {
    folder: tempfile::TempDir,
    /// The file.
    pub path: PathBuf,
}

impl Built {
    /// The folder that holds it.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }
}

/// Compiles source with `cc` or `c++` and blank-separated options, into a file of the given name.
pub fn build(compiler: &str, source: &str, options: &str, name: &str) -> Built {
    let folder = tempfile::tempdir().unwrap();
    let input = folder.path().join("source.c");
    let path = folder.path().join(name);
    std::fs::write(&input, source).unwrap();
    let output = Command::new(compiler).arg(input).args(options.split_whitespace()).arg("-o").arg(&path).output();
    let output = output.unwrap_or_else(|error| panic!("the tests need `{compiler}`: {error}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Built { folder, path }
}
