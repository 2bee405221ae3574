//! Makes small cargo projects for the tests of cargo's runner, nextest and the debuggers.

use std::fs;
use std::path::{Path, PathBuf};

use crate::*;

/// A project in a temporary folder, with no dependencies, so that it builds in a second.
pub struct Project {
    folder: tempfile::TempDir,
}

impl Project {
    /// A program that prints its device, the variable `MARK` and its arguments. It does not name HIP.
    pub fn echo() -> Self {
        let main = r#"fn main() {
            let variable = |name| std::env::var(name).unwrap_or("none".into());
            let has_fetched_glibc = std::fs::read_to_string("/proc/self/maps").unwrap().contains("/rocm/7.2/");
            assert!(has_fetched_glibc);
            let arguments = Vec::from_iter(std::env::args().skip(1));
            print!("{} {} {arguments:?}", variable("REDROC_EMU_GPUS"), variable("MARK"));
        }"#;
        Self::with_source("main.rs", main)
    }

    /// A library with the tests of `gpu_tests.rs`.
    pub fn gpu_tests() -> Self {
        Self::with_source("lib.rs", include_str!("gpu_tests.rs"))
    }

    fn with_source(name: &str, source: &str) -> Self {
        let project = Self { folder: tempfile::tempdir().unwrap() };
        project.write("Cargo.toml", "[package]\nname = 'sample'\nedition = '2024'\n[workspace]");
        project.write(&format!("src/{name}"), source);
        project
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, name: &str, contents: &str) -> PathBuf {
        let file = self.folder().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, contents).unwrap();
        file
    }

    /// The command on the emulator, in the project's folder, with these blank-separated arguments.
    pub fn redroc(&self, arguments: &str) -> Command {
        let mut command = redroc(&format!("{EMULATED} {arguments}"));
        // The outer build's settings must not move the project's target folder, or turn its debug information off.
        for (name, _) in std::env::vars_os() {
            let prefixes = ["CARGO_TARGET_", "CARGO_PROFILE_", "CARGO_BUILD_", "NEXTEST"];
            if prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.current_dir(self.folder()).env("CARGO_TERM_COLOR", "never");
        command
    }
}
