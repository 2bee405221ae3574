//! Link-time mode, for packagers: with `REDROC_LINK=1`, programs depend on the ROCm in `ROCM_PATH`
//! and have its folder as their run path. Otherwise this does nothing.

#[path = "src/discover/mod.rs"]
#[allow(dead_code)]
mod discover;

use std::env;
use std::error::Error;
use std::ffi::OsString;
use std::path::PathBuf;

use discover::{Machine, Platform};

/// The build machine, on which only `ROCM_PATH` counts.
struct Builder;

impl Machine for Builder {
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
    let root = discover::path_var(&Builder, "ROCM_PATH").filter(|root| root.is_absolute());
    let install =
        discover::install(&Builder).ok().filter(|install| root.is_some_and(|root| install.hip.starts_with(root)));
    let install =
        install.ok_or("REDROC_LINK=1 needs ROCM_PATH to be the absolute path of a ROCm that has libamdhip64")?;

    let mut arguments = String::new();
    let mut references = String::new();
    for (path, symbol) in [(Some(install.hip.clone()), "hipInit"), (install.hiprtc(&Builder), "hiprtcVersion")] {
        let Some((folder, file)) = path.as_ref().and_then(|path| path.parent().zip(path.file_name())) else { continue };
        println!("cargo::rustc-link-search=native={}", folder.display());
        println!("cargo::rustc-link-lib=dylib:+verbatim={}", file.display());
        let escaped: String = folder.to_string_lossy().chars().flat_map(|c| ['\\', c]).collect();
        arguments += &format!(" -Xlinker -rpath -Xlinker {escaped}");
        references += &format!(
            "const _: () = {{ unsafe extern \"C\" {{ fn {symbol}(); }} #[used] static KEEP: unsafe extern \"C\" fn() = {symbol}; }};\n"
        );
    }

    // Cargo passes a library's search paths on to the programs that use it, but not its linker
    // arguments. The compiler driver expands `@file` even after `-L`, and so takes both from it.
    let out = PathBuf::from(env::var("OUT_DIR")?);
    std::fs::write(out.join("run-path"), format!("/nonexistent{arguments}\n"))?;
    println!("cargo::rustc-link-search=native=@{}", out.join("run-path").display());
    std::fs::write(out.join("linked.rs"), references)?;
    println!("cargo::rustc-cfg=linked");
    Ok(())
}
