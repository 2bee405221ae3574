//! Keeps the fetched Debian packages of one ROCm release, in a folder of the cache.
//!
//! Programs run from a *root*: a tree that looks like a Debian system with just those packages installed. Only the
//! holder of the lock changes the folder, and each change becomes visible by a single rename. So readers need no
//! lock, and an interrupted fetch leaves nothing half done.
//!
//! ```text
//! packages/FILE.deb/   each package, unpacked once
//! contents/FILE.deb    the list of its libraries, which tells when one is damaged
//! checksums/FILE.deb   the SHA-256 of the file that it was unpacked from
//! downloads/FILE.deb   a download, perhaps unfinished, that is not yet unpacked
//! roots/HASH/          a set of packages, as one tree of hard links, with its record
//! root -> roots/HASH   the current set
//! root-ID -> roots/…   the current set of one lock file
//! scratch/             the lock holder's work in progress
//! ```
//!
//! Earlier roots stay until they are pruned, because a running program may still open files in one.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::contents::Contents;
use super::package::Package;
use super::unpack;

/// The cache's folder that has a folder for each release.
pub const RELEASES: &str = "rocm";
pub const ROOTS: &str = "roots";
pub const DOWNLOADS: &str = "downloads";
const PACKAGES: &str = "packages";
const CONTENTS: &str = "contents";
const CHECKSUMS: &str = "checksums";
/// The folders that have an entry for each unpacked package, under its file name.
pub const FOLDERS_BY_PACKAGE: [&str; 3] = [PACKAGES, CONTENTS, CHECKSUMS];
const SCRATCH: &str = "scratch";
const RECORD_FILE: &str = "fetched.json";

/// What a root holds, and where it came from.
#[derive(Default, Serialize, Deserialize, Hash)]
pub struct Record {
    pub suite: String,
    /// The names of the packages that were asked for.
    pub requested: BTreeSet<String>,
    /// The requested packages and all that they depend on.
    pub packages: Vec<Package>,
    /// The path of the lock file that pins the packages, if one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock_file: Option<String>,
}

impl Record {
    /// A root's record; empty if there is none, or it is damaged.
    pub fn of(root: &Path) -> Self {
        serde_json::from_slice(&fs::read(root.join(RECORD_FILE)).unwrap_or_default()).unwrap_or_default()
    }
}

/// The name of the link to a lock file's current root.
pub fn locked_link_name(identity: &str) -> String {
    format!("root-{identity}")
}

pub struct Store {
    folder: PathBuf,
    /// The name of the link to the current root.
    link: String,
    /// Set by [`Store::lock`], which must come before any change.
    lock: Option<File>,
}

impl Store {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, link: "root".into(), lock: None }
    }

    /// Switches to a lock file's own root, so that projects share packages but never change each other's versions.
    pub fn use_locked_root(&mut self, identity: &str) {
        self.link = locked_link_name(identity);
    }

    pub fn root(&self) -> PathBuf {
        self.folder.join(&self.link)
    }

    /// The current root's record.
    pub fn record(&self) -> Record {
        Record::of(&self.root())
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
    fn scratch(&self, name: &str) -> Result<PathBuf> {
        let folder = self.folder.join(SCRATCH).join(name);
        remove_if_present(&folder)?;
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    fn unpacked(&self, package: &Package) -> PathBuf {
        self.folder.join(PACKAGES).join(&package.file)
    }

    fn contents_file(&self, package: &Package) -> PathBuf {
        self.folder.join(CONTENTS).join(&package.file)
    }

    fn checksum_file(&self, package: &Package) -> PathBuf {
        self.folder.join(CHECKSUMS).join(&package.file)
    }

    /// The folder for downloads, which outlasts an interrupted fetch so that the next one can resume.
    pub fn downloads(&self) -> Result<PathBuf> {
        let folder = self.folder.join(DOWNLOADS);
        fs::create_dir_all(&folder).with_context(|| crate::cache_is_unwritable(&folder))?;
        Ok(folder)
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
        let file = self.contents_file(package);
        let _ = stage(&file, contents.0.as_bytes()).map(|staged| staged.persist_noclobber(&file));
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
        // redroc 0.1.0 kept no checksums. The file's name is then enough, since Debian never reuses one.
        let checksum = fs::read_to_string(self.checksum_file(package)).unwrap_or_default();
        let is_same_file = checksum.is_empty() || package.sha256.is_empty() || checksum == package.sha256;
        is_same_file
            && folder.is_dir()
            && self.contents(package).is_ok_and(|contents| contents.changed_in(&folder).next().is_none())
    }

    /// Those of the packages that must be downloaded.
    pub fn lacking<'a>(&self, packages: &'a [Package]) -> Vec<&'a Package> {
        packages.iter().filter(|package| !self.has_intact(package)).collect()
    }

    /// Unpacks a downloaded file, in place of any damaged copy of its package. Several threads may do so at once.
    pub fn unpack(&self, package: &Package, file: &Path) -> Result<()> {
        let scratch = self.scratch(&package.file)?;
        let staging = scratch.join("new");
        fs::create_dir(&staging)?;
        unpack::unpack(file, &staging)?;

        // An old copy goes first, so that it is never taken for the package that the new list and checksum describe.
        let place = self.unpacked(package);
        move_away(&place, &scratch.join("old"))?;
        write_atomically(&self.contents_file(package), Contents::of(&staging)?.0.as_bytes())?;
        write_atomically(&self.checksum_file(package), package.sha256.as_bytes())?;
        fs::create_dir_all(self.folder.join(PACKAGES))?;
        fs::rename(staging, place)?;
        Ok(fs::remove_file(file)?)
    }

    /// Makes the record's packages, all unpacked, the current root.
    pub fn publish(&self, record: &Record) -> Result<()> {
        self.build_root(record).with_context(|| format!("cannot put ROCm together in {}", self.folder.display()))
    }

    fn build_root(&self, record: &Record) -> Result<()> {
        let scratch = self.scratch("root")?;
        let staging = scratch.join("new");
        fs::create_dir(&staging)?;
        // The record comes first, so that no package's file or link can take its name.
        fs::write(staging.join(RECORD_FILE), serde_json::to_vec_pretty(record)?)?;
        for package in &record.packages {
            unpack::merge(&self.unpacked(package), &staging)
                .with_context(|| format!("cannot place {}", package.name))?;
        }

        let name = format!("{ROOTS}/{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(record));
        let place = self.folder.join(&name);
        let link = scratch.join("link");
        symlink(name, &link)?;
        fs::create_dir_all(self.folder.join(ROOTS))?;
        move_away(&place, &scratch.join("old"))?;
        fs::rename(staging, place)?;
        // Renaming a new link over the old one switches the root in one step.
        Ok(fs::rename(link, self.root())?)
    }

    /// Removes a file or folder of the store, if it is there. This needs no free space.
    pub fn discard(&self, path: &Path) -> Result<()> {
        if path.is_file() {
            return Ok(fs::remove_file(path)?);
        }
        let scratch = self.folder.join(SCRATCH);
        remove_if_present(&scratch)?;
        move_away(path, &scratch)?;
        Ok(remove_if_present(&scratch)?)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if self.lock.is_some() {
            // What stays behind is removed by the next fetch.
            let _ = remove_if_present(&self.folder.join(SCRATCH));
        }
    }
}

fn remove_if_present(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// Renames a folder, if it is there, so that nobody sees it half removed.
fn move_away(folder: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(folder, to) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// Writes the bytes for a file to a temporary one beside it.
fn stage(file: &Path, bytes: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    let folder = file.parent().unwrap_or(file);
    fs::create_dir_all(folder)?;
    let mut staged = tempfile::Builder::new().permissions(Permissions::from_mode(0o644)).tempfile_in(folder)?;
    staged.write_all(bytes)?;
    Ok(staged)
}

/// Replaces a file in one step, so that a failure leaves the old one.
pub fn write_atomically(file: &Path, bytes: &[u8]) -> io::Result<()> {
    stage(file, bytes)?.persist(file)?;
    Ok(())
}
