//! Finds the parts of the Rust toolchain that compiling kernels for a GPU takes: rustc, the source of `core`, the
//! linker and LLVM.
//!
//! All of them come from the toolchain that builds the host's crate, so each reads the bitcode that the others write.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use crate::{Result, run, watched_variable};

/// The releases that the tests have passed on. The build uses rustc's unstable options.
const TESTED: [&str; 1] = ["1.95"];

/// What rustc reports about itself.
pub struct Toolchain {
    /// All that `rustc -vV` prints.
    pub identity: String,
    /// Such as `1.95.0`.
    pub release: String,
    pub llvm_major: u32,
    sysroot: PathBuf,
    /// The triple of the machine that rustc runs on.
    host: String,
}

/// A command for the rustc that cargo is using.
pub fn rustc() -> Command {
    Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
}

/// The warning for a release that is not a stable one of [`TESTED`].
fn warning_for(release: &str) -> Option<String> {
    let is_stable = !release.contains('-');
    let is_tested = TESTED.iter().any(|tested| release.starts_with(&format!("{tested}.")));
    if is_stable && is_tested {
        return None;
    }
    Some(format!(
        "Rust kernels are tested with rustc {}, and this is {release}; check their results",
        TESTED.join(", ")
    ))
}

impl Toolchain {
    /// Asks rustc, and has cargo print a warning if the release is untested.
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

    /// The root source file of `core`, from `REDROC_RUST_SRC` or else from the `rust-src` component.
    pub fn core_source(&self) -> Result<PathBuf> {
        let chosen = watched_variable("REDROC_RUST_SRC").map(PathBuf::from);
        let library = chosen.clone().unwrap_or_else(|| self.sysroot.join("lib/rustlib/src/rust/library"));
        let file = library.join("core/src/lib.rs");
        if file.is_file() {
            return Ok(file);
        }

        let remedy = "run `rustup component add rust-src`";
        let message = match chosen {
            Some(_) => format!("REDROC_RUST_SRC is set, but there is no {}; unset it and {remedy}", file.display()),
            None => format!("GPU kernels need Rust's sources: {remedy}"),
        };
        Err(message.into())
    }

    /// A command for rust-lld, or for the system's lld where a distribution has left rust-lld out.
    pub fn linker(&self) -> Command {
        let rust_lld = self.sysroot.join("lib/rustlib").join(&self.host).join("bin/rust-lld");
        let program = if rust_lld.is_file() { rust_lld } else { format!("lld-{}", self.llvm_major).into() };
        let mut command = Command::new(program);
        // lld is several linkers in one program. This selects the one for ELF files, which code objects are.
        command.args(["-flavor", "gnu"]);
        command
    }

    /// The files that may be rustc's shared LLVM library: first those in the sysroot, and then the system's.
    pub fn llvm_libraries(&self) -> Vec<PathBuf> {
        let files = std::fs::read_dir(self.sysroot.join("lib")).into_iter().flatten().flatten();
        let in_sysroot = files.filter(|file| file.file_name().to_string_lossy().starts_with("libLLVM"));
        let system_library = PathBuf::from(format!("libLLVM.so.{}.1", self.llvm_major));
        in_sysroot.map(|file| file.path()).chain([system_library]).collect()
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
