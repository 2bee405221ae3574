//! Reads and writes `redroc.lock`, which pins the packages that a project's ROCm is made of.
//!
//! The file is written from a signed index, and is then trusted as the project's own code is. So a locked fetch reads
//! no index: it downloads each package from its path, and checks it against the file's checksum.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::archive::{Resolution, Suite};
use super::package::{Package, sha256_of};
use super::release::Version;
use super::store::write_atomically;

pub const FILE_NAME: &str = "redroc.lock";
const FORMAT: u64 = 1;

#[derive(Serialize, Deserialize)]
pub struct LockFile {
    #[serde(skip)]
    pub path: PathBuf,
    format: u64,
    pub rocm: String,
    pub suite: String,
    /// The date of the index that the packages came from, which tells what snapshot of the archive has them.
    pub date: String,
    /// The packages that were named with `--deb`.
    pub extra: BTreeSet<String>,
    pub packages: Vec<Package>,
    /// What each package depends on, so that a fetch can take only those that it needs.
    depends: BTreeMap<String, BTreeSet<String>>,
}

impl LockFile {
    pub fn new(path: PathBuf, rocm: Version, suite: &Suite, extra: BTreeSet<String>, resolution: Resolution) -> Self {
        Self {
            path,
            format: FORMAT,
            rocm: rocm.to_string(),
            suite: suite.name.to_owned(),
            date: suite.date().to_owned(),
            extra,
            packages: resolution.packages,
            depends: resolution.depends,
        }
    }

    /// Reads the lock file in the working folder, or else in the nearest folder above it.
    pub fn find() -> Result<Option<Self>> {
        let Ok(here) = env::current_dir() else { return Ok(None) };
        let path = here.ancestors().map(|folder| folder.join(FILE_NAME)).find(|path| path.is_file());
        path.map(|path| Self::read(&path)).transpose()
    }

    pub fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let damaged = || format!("{} is damaged; restore it, or delete it and run `cargo redroc lock`", path.display());

        // The format is read alone first, since a later one may have other fields.
        #[derive(Deserialize)]
        struct Header {
            format: u64,
        }
        let Header { format } = serde_json::from_slice(&bytes).with_context(damaged)?;
        ensure!(
            format == FORMAT,
            "{} has format {format}, and this cargo-redroc reads format {FORMAT}; install a newer one",
            path.display()
        );

        let lock: Self = serde_json::from_slice(&bytes).with_context(damaged)?;
        lock.validate().with_context(damaged)?;
        Ok(Self { path: path.to_owned(), ..lock })
    }

    fn validate(&self) -> Result<()> {
        ensure!(Version::parse(&self.rocm).is_some(), "`{}` is no release of ROCm", self.rocm);
        let mut files = BTreeSet::new();
        for package in &self.packages {
            package.validate()?;
            ensure!(files.insert(&package.file), "it lists {} twice", package.file);
        }
        Ok(())
    }

    pub fn write(&self) -> Result<()> {
        let text = serde_json::to_string_pretty(self)? + "\n";
        write_atomically(&self.path, text.as_bytes()).with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// Tells this file apart from those of other projects, and from its own earlier versions.
    pub fn identity(&self) -> Result<String> {
        let described = serde_json::to_vec(&(self.path.to_string_lossy(), &self.packages, &self.depends))?;
        Ok(sha256_of(&described[..])?[..16].to_owned())
    }

    /// The wanted packages, and all that they depend on.
    pub fn select(&self, wanted: &BTreeSet<String>) -> Result<Vec<Package>> {
        let mut needed = BTreeSet::new();
        let mut pending: Vec<&String> = wanted.iter().collect();
        while let Some(name) = pending.pop() {
            ensure!(
                self.depends.contains_key(name) || self.packages.iter().any(|package| &package.name == name),
                "{} does not list {name}; `cargo redroc lock --deb {name}` adds it",
                self.path.display()
            );
            if needed.insert(name) {
                pending.extend(self.depends.get(name).into_iter().flatten());
            }
        }
        Ok(self.packages.iter().filter(|package| needed.contains(&package.name)).cloned().collect())
    }
}
