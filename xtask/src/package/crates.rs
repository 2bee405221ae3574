//! Finds the crates that can be published, packages them, and checks their manifests, licences and sizes.
//!
//! `cargo xtask package` does this first, and then installs from the resulting [`Package`]s as a new user would.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::shell::{cargo, output, run};

/// What the manifest of a published crate must give, by the names of `cargo metadata`.
const REQUIRED_FIELDS: [&str; 6] = ["description", "keywords", "categories", "readme", "license", "rust_version"];
/// The files that must lie beside that manifest.
const LICENCES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];
/// The public registry's limit on the size of a package.
const MAX_BYTES: u64 = 10_000_000;

/// A `.crate` file.
pub struct Package {
    pub name: String,
    pub version: String,
    pub bytes: u64,
    file: PathBuf,
}

/// The name and version of each crate that can be published, all of which must be fully described.
fn publishable() -> Result<Vec<(String, String)>> {
    let metadata: Value = serde_json::from_str(&output(&mut cargo("metadata --no-deps --format-version 1"))?)?;
    let members = metadata["packages"].as_array().context("cargo lists no packages")?;

    let mut crates = Vec::new();
    // `publish = false` appears as an empty list of registries.
    for member in members.iter().filter(|member| member["publish"] != json!([])) {
        let text = |field: &str| member[field].as_str().unwrap_or_default().to_owned();
        let name = text("name");
        for field in REQUIRED_FIELDS {
            ensure!(!member[field].is_null() && member[field] != json!([]), "{name}'s manifest has no `{field}`");
        }
        for licence in LICENCES {
            let file = Path::new(&text("manifest_path")).with_file_name(licence);
            ensure!(file.is_file(), "{} is missing; make it a link to the workspace's", file.display());
        }
        crates.push((name, text("version")));
    }
    Ok(crates)
}

/// Has cargo make and verify every package. The target folder must be new, since cargo never
/// rebuilds a packaged dependency whose version is the same.
pub fn package(target: &Path) -> Result<Vec<Package>> {
    let crates = publishable()?;
    let names = crates.iter().map(|(name, _)| format!("--package={name}"));
    run(cargo("package --locked --allow-dirty").args(names).arg("--target-dir").arg(target))?;

    let mut packages = Vec::new();
    for (name, version) in crates {
        let file = target.join(format!("package/{name}-{version}.crate"));
        let bytes = file.metadata().with_context(|| format!("cargo did not make {}", file.display()))?.len();
        ensure!(bytes < MAX_BYTES, "{name}'s package has {bytes} bytes, and the limit is {MAX_BYTES}");
        packages.push(Package { name, version, bytes, file });
    }
    Ok(packages)
}

impl Package {
    /// Unpacks the package into `registry`, a directory source of cargo's, with the checksum file that cargo expects.
    pub fn add_to(&self, registry: &Path) -> Result<()> {
        // The folder's name has no version, so that the build script of `cargo-redroc` cannot find the device crates
        // beside itself, and has to get them through cargo.
        let folder = registry.join(&self.name);
        fs::create_dir(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        run(Command::new("tar").args(["--strip-components=1", "-xzf"]).arg(&self.file).current_dir(&folder))?;

        let checksum: String = Sha256::digest(fs::read(&self.file)?).iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(fs::write(folder.join(".cargo-checksum.json"), json!({ "files": {}, "package": checksum }).to_string())?)
    }
}
