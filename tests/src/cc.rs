//! Builds C and C++ with the host's compiler, for tests that need a program or a shared library of their own.

use std::path::{Path, PathBuf};
use std::process::Command;

/// A compiled program or library. Its temporary folder is deleted when this is dropped.
pub struct Built {
    folder: tempfile::TempDir,
    /// The path of the compiled file.
    pub path: PathBuf,
}

impl Built {
    /// The folder that holds the file.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }
}

/// Compiles `source` with `cc` or `c++` and blank-separated `options`, into a file called `name`.
///
/// Panics with the compiler's messages if that fails.
pub fn build(compiler: &str, source: &str, options: &str, name: &str) -> Built {
    let folder = tempfile::tempdir().unwrap();
    // `c++` compiles a `.c` file as C++, so one name serves both compilers.
    let input = folder.path().join("source.c");
    let path = folder.path().join(name);
    std::fs::write(&input, source).unwrap();

    let output = Command::new(compiler).arg(input).args(options.split_whitespace()).arg("-o").arg(&path).output();
    let output = output.unwrap_or_else(|error| panic!("the tests need `{compiler}`: {error}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Built { folder, path }
}
