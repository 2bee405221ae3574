//! Keeps the fetched Debian packages of one ROCm release, in a folder of the cache.
//!
//! Programs run from a *root*: a tree that looks like a Debian system with just those packages installed. Only the
//! holder of the lock changes the folder, and each change becomes visible by a single rename. So readers need no
//! lock, and an interrupted fetch leaves nothing half done.
//!
//! ```text
//! packages/FILE.deb/   each package, unpacked once
//! contents/FILE.deb    the list of its libraries, which tells when one is damaged
//! roots/HASH/          a set of packages, as one tree of hard links, with its record
//! root -> roots/HASH   the current set
//! scratch/             the lock holder's work in progress
//! ```
//!
//! Earlier roots stay, because a running program may still open files in one.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::apt::{self, Package};
use super::contents::Contents;

const RECORD_FILE: &str = "fetched.json";

/// What a root holds, and where it came from.
#[derive(Default, Serialize, Deserialize, Hash)]
pub struct Record {
    pub suite: String,
    /// The names of the packages that were asked for.
    pub requested: BTreeSet<String>,
    /// The requested packages and all that they depend on.
    pub packages: Vec<Package>,
}

pub struct Store {
    folder: PathBuf,
    /// Set by [`Store::lock`], which must come before any change.
    lock: Option<File>,
}

impl Store {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, lock: None }
    }

    pub fn root(&self) -> PathBuf {
        self.folder.join("root")
    }

    /// The current root's record; empty if there is none, or it is damaged.
    pub fn record(&self) -> Record {
        serde_json::from_slice(&fs::read(self.root().join(RECORD_FILE)).unwrap_or_default()).unwrap_or_default()
    }

    /// Waits until no other process is changing the store. The lock ends with this process.
    pub fn lock(mut self) -> Result<Self> {
        let file = fs::create_dir_all(&self.folder)
            .and_then(|()| File::create(self.folder.join("lock")))
            .with_context(|| crate::cache_is_unwritable(&self.folder))?;
        if file.try_lock().is_err() {
            eprintln!("redroc: waiting for another fetch to finish");
            file.lock()?;
        }
        self.lock = Some(file);
        Ok(self)
    }

    /// An empty folder for work in progress.
    pub fn scratch(&self, name: &str) -> Result<PathBuf> {
        let folder = self.folder.join("scratch").join(name);
        remove_if_present(&folder)?;
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    fn unpacked(&self, package: &Package) -> PathBuf {
        self.folder.join("packages").join(&package.file)
    }

    fn contents_file(&self, package: &Package) -> PathBuf {
        self.folder.join("contents").join(&package.file)
    }

    /// Writes a package's list of libraries to a temporary file, in the folder where it will be kept.
    fn stage_contents(&self, contents: &Contents) -> io::Result<tempfile::NamedTempFile> {
        let folder = self.folder.join("contents");
        fs::create_dir_all(&folder)?;
        let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o644)).tempfile_in(folder)?;
        file.write_all(contents.0.as_bytes())?;
        Ok(file)
    }

    /// A package's list of libraries, or else the name of a damaged file.
    ///
    /// redroc 0.1.0 wrote no lists. A package without one is listed as it is, unless it is evidently damaged.
    fn contents(&self, package: &Package) -> Result<Contents, String> {
        if let Ok(text) = fs::read_to_string(self.contents_file(package)) {
            return Ok(Contents(text));
        }
        let folder = self.unpacked(package);
        // The root's hard links keep the files even if the unpacked package is gone, so that is no damage.
        if !folder.is_dir() {
            return Ok(Contents::default());
        }
        let contents = Contents::of(&folder).map_err(|_| package.name.clone())?;
        if let Some(name) = contents.evident_damage(&folder) {
            return Err(name.to_owned());
        }
        // Saving the list may fail: a read-only cache is then listed again at each start. If another process has
        // unpacked the package meanwhile, its list is kept.
        let _ = self.stage_contents(&contents).map(|file| file.persist_noclobber(self.contents_file(package)));
        Ok(contents)
    }

    /// The name of a library file that the current root has lost, wholly or in part.
    pub fn damaged_file(&self, record: &Record) -> Option<String> {
        let root = self.root();
        let mut earlier_packages: Vec<Contents> = Vec::new();
        for package in &record.packages {
            let contents = match self.contents(package) {
                Ok(contents) => contents,
                Err(name) => return Some(name),
            };
            // Of two packages that hold one file, the root has the first one's.
            let is_own = |name: &&str| !earlier_packages.iter().any(|earlier| earlier.has(name));
            if let Some(name) = contents.changed_in(&root).find(is_own) {
                return Some(name.to_owned());
            }
            earlier_packages.push(contents);
        }
        None
    }

    /// Whether a package is unpacked, with its libraries whole.
    pub fn has_intact(&self, package: &Package) -> bool {
        let folder = self.unpacked(package);
        folder.is_dir() && self.contents(package).is_ok_and(|contents| contents.changed_in(&folder).next().is_none())
    }

    /// Unpacks a downloaded file, in place of any damaged copy of its package.
    pub fn unpack(&self, package: &Package, file: &Path) -> Result<()> {
        let staging = self.scratch("package")?;
        apt::run_tool(Command::new("dpkg-deb").arg("--extract").arg(file).arg(&staging))?;
        self.stage_contents(&Contents::of(&staging)?)?.persist(self.contents_file(package))?;
        self.replace(&staging, &self.unpacked(package))?;
        Ok(fs::remove_file(file)?)
    }

    /// Moves a folder into place. What was there is moved away first, so that nobody sees it half removed.
    fn replace(&self, staging: &Path, place: &Path) -> Result<()> {
        if place.exists() {
            fs::rename(place, self.scratch("replaced")?)?;
        }
        fs::create_dir_all(place.parent().unwrap_or(place))?;
        Ok(fs::rename(staging, place)?)
    }

    /// Makes the record's packages, all unpacked, the current root.
    pub fn publish(&self, record: &Record) -> Result<()> {
        let staging = self.scratch("root")?;
        for package in &record.packages {
            link_tree(&self.unpacked(package), &staging, Path::new("."))
                .with_context(|| format!("cannot place {}", package.name))?;
        }
        fs::write(staging.join(RECORD_FILE), serde_json::to_vec_pretty(record)?)?;

        let name = format!("roots/{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(record));
        self.replace(&staging, &self.folder.join(&name))?;
        // Renaming a new link over the old one switches the root in one step.
        let link = self.scratch("link")?.join("root");
        symlink(name, &link)?;
        Ok(fs::rename(link, self.root())?)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if self.lock.is_some() {
            // What stays behind is removed by the next fetch.
            let _ = remove_if_present(&self.folder.join("scratch"));
        }
    }
}

fn remove_if_present(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// Adds one tree's files to another. `to_root` leads from `to` back to the top of its tree.
fn link_tree(from: &Path, to: &Path, to_root: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let source = entry.path();
        let target = to.join(entry.file_name());
        let kind = entry.file_type()?;
        let existing = target.symlink_metadata().ok();
        // A folder is merged into the target if that is missing, is a folder, or is a link to one.
        if kind.is_dir() && existing.as_ref().is_none_or(|existing| existing.is_dir() || target.is_dir()) {
            fs::create_dir_all(&target)?;
            link_tree(&source, &target, &to_root.join(".."))?;
        } else if existing.is_some() {
            // Two packages may both hold a file; the first one stays.
        } else if kind.is_symlink() {
            // An absolute link would lead into the host's files, so it is made relative to the tree.
            let destination = fs::read_link(&source)?;
            match destination.strip_prefix("/") {
                Ok(inside_tree) => symlink(to_root.join(inside_tree), target)?,
                Err(_) => symlink(destination, target)?,
            }
        } else if fs::hard_link(&source, &target).is_err() {
            fs::copy(&source, &target)?;
        }
    }
    Ok(())
}
