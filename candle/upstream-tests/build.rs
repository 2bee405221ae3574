//! Points the two test programs at candle's files, where cargo unpacked them.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use serde_json::Value;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed=Cargo.toml");
    let metadata = Command::new(env::var("CARGO")?)
        .args(["metadata", "--locked", "--format-version=1", "--filter-platform", &env::var("TARGET")?])
        .output()?;
    if !metadata.status.success() {
        return Err(String::from_utf8_lossy(&metadata.stderr).into());
    }
    let metadata: Value = serde_json::from_slice(&metadata.stdout)?;

    let out = env::var("OUT_DIR")?;
    let integration = test_modules(&metadata, "core")? + &test_modules(&metadata, "nn")?;
    fs::write(Path::new(&out).join("integration.rs"), integration)?;
    let (_, root) = targets(&metadata, "core", "lib").next().ok_or("candle-core has no library")?;
    Ok(fs::write(Path::new(&out).join("unit.rs"), includable(root)?)?)
}

/// The name and the root file of each target of one kind in `candle-{package}`.
fn targets<'a>(metadata: &'a Value, package: &str, kind: &str) -> impl Iterator<Item = (&'a str, &'a Path)> {
    let list = |value: &'a Value| value.as_array().into_iter().flatten();
    let name = format!("candle-{package}");
    let kind = kind.to_owned();
    list(&metadata["packages"])
        .filter(move |package| package["name"] == *name)
        .flat_map(move |package| list(&package["targets"]))
        .filter(move |target| target["kind"][0] == *kind)
        .filter_map(|target| target["name"].as_str().zip(target["src_path"].as_str().map(Path::new)))
}

/// A module for each of a package's test files that uses the GPU.
fn test_modules(metadata: &Value, package: &str) -> Result<String> {
    let mut modules = String::new();
    for (name, path) in targets(metadata, package, "test") {
        let source = fs::read_to_string(path)?;
        // cuTile is NVIDIA's compiler, behind a feature that is off.
        if (source.contains("test_device!") || source.contains("cuda")) && !name.contains("cutile") {
            modules += &format!("#[path = {path:?}] mod {package}_{name};\n");
        }
    }
    if modules.is_empty() {
        Err(format!("candle-{package} has no GPU tests").into())
    } else {
        Ok(modules)
    }
}

/// A crate's root file as `include!` takes it: with no inner doc comment, and a path for each module.
fn includable(root: &Path) -> Result<String> {
    let mut text = String::new();
    for line in fs::read_to_string(root)?.lines().filter(|line| !line.starts_with("//!")) {
        if let Some(name) = line.trim_start_matches("pub ").strip_prefix("mod ").and_then(|rest| rest.strip_suffix(';'))
        {
            let file = root.with_file_name(format!("{name}.rs"));
            let path = if file.exists() { file } else { root.with_file_name(name).join("mod.rs") };
            text += &format!("#[path = {path:?}] ");
        }
        text += &format!("{line}\n");
    }
    Ok(text)
}
