//! The parts of the Rust toolchain that a GPU build uses.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use crate::{Result, run, setting};

/// The releases that the tests have passed on. The build uses rustc's unstable options.
const TESTED: [&str; 1] = ["1.95"];

pub struct Toolchain {
    /// All that `rustc -vV` prints.
    pub identity: String,
    pub release: String,
    pub llvm_major: u32,
    sysroot: PathBuf,
    host: String,
}

pub fn rustc() -> Command {
    Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
}

fn warning_for(release: &str) -> Option<String> {
    let tested = TESTED.iter().any(|tested| release.strip_prefix(tested).is_some_and(|rest| rest.starts_with('.')));
    (!tested || release.contains('-')).then(|| {
        format!("Rust kernels are tested with rustc {}, and this is {release}; check their results", TESTED.join(", "))
    })
}

impl Toolchain {
    pub fn find() -> Result<Self> {
        let identity = run("ask rustc for its version", rustc().arg("-vV"))?;
        let field = |name: &str| {
            let value = identity.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
            value.map(String::from).ok_or_else(|| format!("`rustc -vV` does not give its {name}"))
        };
        let release = field("release")?;
        let host = field("host")?;
        let llvm_major = field("LLVM version")?.split('.').next().unwrap_or_default().parse()?;
        if let Some(warning) = warning_for(&release) {
            println!("cargo::warning={warning}");
        }
        let sysroot = run("ask rustc for its sysroot", rustc().args(["--print", "sysroot"]))?.into();
        Ok(Self { identity, release, llvm_major, sysroot, host })
    }

    /// The root file of `core`.
    pub fn core_source(&self) -> Result<PathBuf> {
        let chosen = setting("REDROC_RUST_SRC").map(PathBuf::from);
        let library = chosen.clone().unwrap_or_else(|| self.sysroot.join("lib/rustlib/src/rust/library"));
        let file = library.join("core/src/lib.rs");
        match (file.is_file(), chosen) {
            (true, _) => Ok(file),
            (false, None) => Err("GPU kernels need Rust's sources: run `rustup component add rust-src`".into()),
            (false, Some(_)) => Err(format!(
                "REDROC_RUST_SRC is set, but there is no {}; unset it and run `rustup component add rust-src`",
                file.display()
            )
            .into()),
        }
    }

    /// rustc's own linker, or the system's where a distribution has left that out.
    pub fn linker(&self) -> Command {
        let own = self.sysroot.join("lib/rustlib").join(&self.host).join("bin/rust-lld");
        let mut command = Command::new(if own.is_file() { own } else { format!("lld-{}", self.llvm_major).into() });
        command.args(["-flavor", "gnu"]);
        command
    }

    /// Where rustc's LLVM may be, best first.
    pub fn llvm_libraries(&self) -> Vec<PathBuf> {
        let files = std::fs::read_dir(self.sysroot.join("lib")).into_iter().flatten().flatten();
        let own = files.filter(|file| file.file_name().to_string_lossy().starts_with("libLLVM"));
        own.map(|file| file.path()).chain([format!("libLLVM.so.{}.1", self.llvm_major).into()]).collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_untested_rustc_gets_a_warning() {
        assert_eq!(super::warning_for("1.95.1"), None);
        for release in ["1.96.0", "1.950.0", "1.95.0-nightly"] {
            assert!(super::warning_for(release).unwrap().contains(release));
        }
    }
}
