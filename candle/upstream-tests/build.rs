//! Points the two test programs at candle's own tests, where cargo unpacked them.
//!
//! No file of candle's is copied into this repository. The script finds candle's sources with
//! `cargo metadata`, and writes a file for each program to `include!`:
//!
//! - `integration.rs` has a `#[path]` module for each GPU test file of candle-core and candle-nn.
//! - `unit.rs` is candle-core's crate root, so the whole library is compiled again with its unit tests.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::Value;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=Cargo.toml");
    let metadata = cargo_metadata()?;
    let out = PathBuf::from(env::var("OUT_DIR")?);

    let integration = test_modules(&metadata, "core")? + &test_modules(&metadata, "nn")?;
    fs::write(out.join("integration.rs"), integration)?;

    let library = targets(&metadata, "core", "lib").into_iter().next().ok_or("candle-core has no library")?;
    fs::write(out.join("unit.rs"), includable_crate_root(library.root_file)?)?;
    Ok(())
}

fn cargo_metadata() -> Result<Value> {
    let output = Command::new(env::var("CARGO")?)
        .args(["metadata", "--locked", "--format-version=1", "--filter-platform", &env::var("TARGET")?])
        .output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// A library or a test program of a package.
struct Target<'a> {
    name: &'a str,
    root_file: &'a Path,
}

/// The targets of one kind, such as `test`, in `candle-{package}`.
fn targets<'a>(metadata: &'a Value, package: &str, kind: &str) -> Vec<Target<'a>> {
    let items = |array: &'a Value| array.as_array().into_iter().flatten();
    let package_name = format!("candle-{package}");
    items(&metadata["packages"])
        .filter(|package| package["name"] == package_name)
        .flat_map(|package| items(&package["targets"]))
        .filter(|target| target["kind"][0] == kind)
        .filter_map(|target| {
            let name = target["name"].as_str()?;
            let root_file = Path::new(target["src_path"].as_str()?);
            Some(Target { name, root_file })
        })
        .collect()
}

/// Declares a module for each test file of `candle-{package}` that uses the GPU.
fn test_modules(metadata: &Value, package: &str) -> Result<String> {
    let mut modules = String::new();
    for Target { name, root_file } in targets(metadata, package, "test") {
        let source = fs::read_to_string(root_file)?;
        let uses_gpu = source.contains("test_device!") || source.contains("cuda");
        // cuTile is NVIDIA's compiler, behind a feature that is off.
        if uses_gpu && !name.contains("cutile") {
            modules += &format!("#[path = {root_file:?}] mod {package}_{name};\n");
        }
    }
    if modules.is_empty() {
        return Err(format!("candle-{package} has no GPU tests").into());
    }
    Ok(modules)
}

/// The text of a crate's root file, changed so that `include!` accepts it elsewhere: the inner doc comments are
/// removed, and each module gets a `#[path]`.
fn includable_crate_root(root_file: &Path) -> Result<String> {
    let mut text = String::new();
    for line in fs::read_to_string(root_file)?.lines().filter(|line| !line.starts_with("//!")) {
        if let Some(name) = declared_module(line) {
            let single_file = root_file.with_file_name(format!("{name}.rs"));
            let path = if single_file.exists() { single_file } else { root_file.with_file_name(name).join("mod.rs") };
            text += &format!("#[path = {path:?}] ");
        }
        text += &format!("{line}\n");
    }
    Ok(text)
}

/// The name in a line such as `pub mod name;`.
fn declared_module(line: &str) -> Option<&str> {
    line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';')
}
