//! Links programs against ROCm at build time, if a packager asks for that. In this link-time mode, with
//! `REDROC_LINK=1`, programs depend on the ROCm in `ROCM_PATH` and have its folder as their run path. Otherwise the
//! script does nothing.
//!
//! The functions are still looked up at run time. Discovery then finds HIP already loaded, and takes that install.

#[path = "src/discover/mod.rs"]
#[allow(dead_code)]
mod discover;

use std::env;
use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use discover::{Install, Machine, Platform};

/// The build machine, on which only `ROCM_PATH` counts.
struct BuildMachine;

impl Machine for BuildMachine {
    fn platform(&self) -> Platform {
        Platform::Linux
    }

    fn var(&self, name: &str) -> Option<OsString> {
        env::var_os(name).filter(|_| name == "ROCM_PATH")
    }

    fn loaded(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rustc-check-cfg=cfg(linked)");
    println!("cargo::rerun-if-env-changed=REDROC_LINK");
    match env::var_os("REDROC_LINK").unwrap_or_default().to_str() {
        Some("" | "0") => return Ok(()),
        Some("1") if env::var("CARGO_CFG_TARGET_OS")? == "linux" => {}
        _ => return Err("REDROC_LINK must be 0 or 1, and 1 works on Linux only".into()),
    }
    println!("cargo::rerun-if-env-changed=ROCM_PATH");
    let install = install_in_rocm_path()
        .ok_or("REDROC_LINK=1 needs ROCM_PATH to be the absolute path of a ROCm that has libamdhip64")?;

    let mut linker_arguments = String::new();
    let mut references = String::new();
    // Each library comes with one of its functions. `lib.rs` includes `linked.rs`, which refers to those functions.
    for (path, symbol) in [(Some(install.hip.clone()), "hipInit"), (install.hiprtc(&BuildMachine), "hiprtcVersion")] {
        let Some(path) = path else { continue };
        let (Some(folder), Some(file)) = (path.parent(), path.file_name()) else { continue };
        println!("cargo::rustc-link-search=native={}", folder.display());
        println!("cargo::rustc-link-lib=dylib:+verbatim={}", file.display());
        linker_arguments += &format!(" -Xlinker -rpath -Xlinker {}", escape_for_response_file(folder));
        references += &reference_to(symbol);
    }

    // Cargo passes a library's search paths on to the programs that use it, but not its linker
    // arguments. The compiler driver expands `@file` even after `-L`, and so takes both from that file.
    let out = PathBuf::from(env::var("OUT_DIR")?);
    // The file's first word becomes the folder of that `-L`, and so is a dummy. The other words are the arguments.
    std::fs::write(out.join("run-path"), format!("/nonexistent{linker_arguments}\n"))?;
    println!("cargo::rustc-link-search=native=@{}", out.join("run-path").display());

    std::fs::write(out.join("linked.rs"), references)?;
    println!("cargo::rustc-cfg=linked");
    Ok(())
}

/// The install inside `ROCM_PATH`, which must be absolute. An install that discovery finds elsewhere does not count.
fn install_in_rocm_path() -> Option<Install> {
    let root = discover::path_var(&BuildMachine, "ROCM_PATH").filter(|root| root.is_absolute())?;
    discover::install(&BuildMachine).ok().filter(|install| install.hip.starts_with(root))
}

/// Puts a backslash before every character, so that the compiler driver reads the path as one word.
fn escape_for_response_file(path: &Path) -> String {
    path.to_string_lossy().chars().flat_map(|c| ['\\', c]).collect()
}

/// Rust code that refers to a C function, which keeps the linker from dropping its library as unused.
fn reference_to(symbol: &str) -> String {
    format!(
        "const _: () = {{ unsafe extern \"C\" {{ fn {symbol}(); }} \
         #[used] static KEEP: unsafe extern \"C\" fn() = {symbol}; }};\n"
    )
}
