//! Unpacks Debian's ROCm packages into the cache, without root and without touching the system.
//!
//! [`fetch`] runs before every program, so it first checks cheaply that the cache has the wanted [`libraries`],
//! undamaged. If not, it takes the cache's lock, and learns which packages are needed: from the project's
//! [`lock_file`], or else from Debian's [`archive`]. It downloads those that are missing, while [`progress`] shows how
//! far it has come. The [`store`] has them [`unpack`]ed and merged into one tree, the *root*, and [`contents`] lists
//! each package's libraries so that damage is noticed. [`cache`] removes what is no longer needed.
//!
//! A root's `Record` lists the packages that were requested, and all that they brought with them. To *publish* a record
//! is to build its root from the unpacked packages, and make that root the current one.

mod archive;
mod cache;
mod commands;
mod contents;
mod libraries;
mod lock_file;
mod package;
mod progress;
mod release;
mod store;
mod unpack;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use crate::cli::Options;
use archive::{Archive, Downloader, Failure, Suite};
pub use commands::Command;
pub use contents::LIBRARY_FOLDER;
pub use libraries::needed_by;
use libraries::{HIP, package_names};
use lock_file::LockFile;
use package::Package;
use release::{Release, Version};
use store::{Record, Store};

const DEFAULT_RELEASE: &str = "7.2";
/// How many packages are downloaded at once, and at most unpacked at once.
const THREADS: usize = 4;

/// Which ROCm to fetch, and how.
#[derive(Serialize, Deserialize)]
pub struct Source {
    /// After a [`fetch`], this is the release that was really taken.
    pub release: Release,
    /// Whether nobody chose the release, so that another may stand in for it. A child process never changes it.
    #[serde(skip)]
    is_default: bool,
    /// The cache that holds ROCm. It is recorded and not looked up again, since a program may set `REDROC_CACHE_DIR`
    /// for its children's kernels, and they would then fetch ROCm anew.
    cache: PathBuf,
    /// Likewise recorded, since a program may start in another folder.
    lock_file: Option<PathBuf>,
    offline: bool,
    mirror: Option<String>,
}

impl Source {
    /// The release is that of `--rocm`, or else that of the project's lock file, or else the default.
    pub fn from_options(options: &Options) -> Result<Self> {
        let mut lock = LockFile::find()?;
        if let Some(chosen) = &options.rocm
            && let Some(unused) = lock.take_if(|lock| &lock.rocm != chosen)
        {
            eprintln!(
                "redroc: {} pins ROCm {}, so --rocm {chosen} does not use it",
                unused.path.display(),
                unused.rocm
            );
        }
        Self::new(options, lock.as_ref())
    }

    fn new(options: &Options, lock: Option<&LockFile>) -> Result<Self> {
        let cache = redroc::cache_dir()?;
        let chosen = options.rocm.clone().or_else(|| lock.map(|lock| lock.rocm.clone()));
        let substitute = || {
            let text = fs::read_to_string(substitute_file(&cache)).ok()?;
            Some(Version::parse(text.trim())?.to_string())
        };
        Ok(Self {
            is_default: chosen.is_none(),
            release: chosen.or_else(substitute).unwrap_or_else(|| DEFAULT_RELEASE.into()).into(),
            lock_file: lock.map(|lock| lock.path.clone()),
            offline: options.offline,
            mirror: options.mirror.clone(),
            cache,
        })
    }

    /// Takes hipBLASLt off a program's list where it cannot be fetched. Beside rocBLAS, the program may name it only as
    /// one of the runners of `redroc-ops`, which does without it.
    pub fn drop_optional(&self, libraries: &mut Vec<String>) {
        let cannot_be_fetched = self.offline || self.release.starts_with("5.");
        if cannot_be_fetched && libraries.iter().any(|name| name == "rocblas") {
            libraries.retain(|name| name != "hipblaslt");
        }
    }

    fn store(&self) -> Store {
        Store::new(self.cache.join(store::RELEASES).join(&*self.release))
    }

    /// `packages` are those to suggest if the machine has no mirror.
    fn open_archive(&self, packages: &str) -> Result<Archive> {
        let memory = self.cache.join(store::RELEASES).join("mirror");
        Archive::open(self.mirror.as_deref(), &memory)?.with_context(|| {
            format!(
                "cannot fetch ROCm, since this machine names no mirror of Debian's archive. Give the URL of one with \
                 --mirror, and it is remembered.\nOr install HIP and hipRTC: `{packages}` on Debian and Ubuntu, \
                 `rocm-hip-devel` on Fedora, `hip-runtime-amd` on Arch or from AMD's repository"
            )
        })
    }

    /// Finds the suite that has the release. With `or_nearest`, a default release that is gone gives way to another.
    fn find_suite(&self, archive: &mut Archive, or_nearest: bool) -> Result<(Suite, Version)> {
        let wanted = Version::parse(&self.release).with_context(|| format!("there is no ROCm {}", self.release))?;
        eprintln!("redroc: looking for ROCm {wanted} in Debian's archive at {}", archive.downloader.url());
        let (suite, found) = archive.find(wanted, or_nearest && self.is_default)?;
        if found != wanted {
            eprintln!("redroc: Debian no longer has ROCm {wanted}; taking the nearest, {found}, from {}", suite.name);
            self.release.substitute(found);
        }
        Ok((suite, found))
    }
}

/// The file that names the release that stands in for the default, once a first run has taken one.
fn substitute_file(cache: &Path) -> PathBuf {
    cache.join(store::RELEASES).join(format!("instead-of-{DEFAULT_RELEASE}"))
}

/// Makes sure that the cache has HIP, these libraries and these packages, undamaged, and returns their root.
pub fn fetch(source: &Source, libraries: &[String], packages: &[String]) -> Result<PathBuf> {
    let release = &source.release;
    let mut wanted = package_names(libraries, packages)?;
    let lock = source.lock_file.as_deref().map(LockFile::read).transpose()?;
    let mut store = source.store();
    if let Some(lock) = &lock {
        ensure!(lock.rocm == **release, "{} changed its release during this run", lock.path.display());
        store.use_locked_root(&lock.identity()?);
    }

    // The usual case needs no lock.
    let record = store.record();
    let missing = missing_packages(&wanted, &record);
    if missing.is_empty() && store.damaged_file(&record).is_none() {
        return Ok(store.root());
    }
    // A lock file's packages may all be unpacked already, so its root may need no network.
    ensure!(
        missing.is_empty() || lock.is_some() || !source.offline,
        "ROCm {release} ({missing}) is not in the cache, and --offline forbids fetching it"
    );

    // Another process may do the work while this one waits, so the record is read again.
    let store = store.lock()?;
    let record = store.record();
    if missing_packages(&wanted, &record).is_empty() {
        let Some(file) = store.damaged_file(&record) else { return Ok(store.root()) };
        let problem = format!("{file} is missing or damaged in the cache of ROCm {release}");
        if record.packages.iter().all(|package| store.has_intact(package)) {
            eprintln!("redroc: {problem}; restoring it from its unpacked package");
            store.publish(&record)?;
            return Ok(store.root());
        }
        ensure!(!source.offline, "{problem}, and --offline forbids fetching it again");
        eprintln!("redroc: {problem}; fetching it again");
    }

    // The new root keeps all that earlier fetches asked for.
    let is_first_run = record.requested.is_empty();
    wanted.extend(record.requested);
    if let Some(lock) = &lock {
        return fetch_locked(source, &store, lock, wanted);
    }
    ensure!(!source.offline, "the cache of ROCm {release} is incomplete, and --offline forbids fetching it again");
    let archive = source.open_archive(if missing.is_empty() { HIP } else { &missing })?;
    fetch_newest(source, store, archive, wanted, is_first_run)
}

/// The wanted packages that a root was not made with, with spaces between them.
fn missing_packages(wanted: &BTreeSet<String>, record: &Record) -> String {
    let missing: Vec<&str> = wanted.difference(&record.requested).map(String::as_str).collect();
    missing.join(" ")
}

/// Makes a root of the wanted packages, in the versions that the archive has today.
fn fetch_newest(
    source: &Source,
    store: Store,
    mut archive: Archive,
    wanted: BTreeSet<String>,
    is_first_run: bool,
) -> Result<PathBuf> {
    let asked_for = source.release.to_string();
    let (suite, release) = source.find_suite(&mut archive, is_first_run)?;
    let make_root = |store: &Store, wanted: BTreeSet<String>| {
        let cannot_supply = || format!("Debian's {} cannot supply this for ROCm {release}", suite.name);
        let packages = suite.resolve(&wanted).with_context(cannot_supply)?.packages;
        download_and_unpack(store, &archive.downloader, &store.lacking(&packages))?;
        store.publish(&Record { suite: suite.name.to_owned(), requested: wanted, packages, lock_file: None })
    };
    if *source.release == asked_for {
        make_root(&store, wanted)?;
        return Ok(store.root());
    }

    // The substitute has a store of its own. One lock is held at a time, so that two processes cannot deadlock.
    drop(store);
    let store = source.store().lock()?;
    let record = store.record();
    if !wanted.is_subset(&record.requested) || store.damaged_file(&record).is_some() {
        make_root(&store, &wanted | &record.requested)?;
    }
    let file = substitute_file(&source.cache);
    store::write_atomically(&file, source.release.as_bytes()).with_context(|| crate::cache_is_unwritable(&file))?;
    Ok(store.root())
}

/// Makes a root of the wanted packages, in the versions that a lock file pins.
fn fetch_locked(source: &Source, store: &Store, lock: &LockFile, wanted: BTreeSet<String>) -> Result<PathBuf> {
    let file = lock.path.display();
    let packages = lock.select(&wanted)?;
    let lacking = store.lacking(&packages);
    if let Some(first) = lacking.first() {
        ensure!(
            !source.offline,
            "{} {}, which {file} pins, is not in the cache, and --offline forbids fetching it",
            first.name,
            first.version
        );
        eprintln!("redroc: fetching ROCm {} as {file} pins it", lock.rocm);
        let archive = source.open_archive(HIP)?;
        download_and_unpack(store, &archive.downloader, &lacking).map_err(|error| match error.downcast_ref() {
            Some(Failure::Absent) => anyhow!(
                "{error:#}\nDebian drops a version soon after it is replaced, and {file} pins this one. Run \
                 `cargo redroc lock` to pin today's packages, or give --mirror a snapshot archive of {}",
                lock.date
            ),
            _ => error,
        })?;
        archive.downloader.remember_mirror();
    }
    let lock_file = Some(file.to_string());
    store.publish(&Record { suite: lock.suite.clone(), requested: wanted, packages, lock_file })?;
    Ok(store.root())
}

fn download_and_unpack(store: &Store, downloader: &Downloader, packages: &[&Package]) -> Result<()> {
    if packages.is_empty() {
        return Ok(());
    }
    let downloads = store.downloads()?;
    progress::for_each("downloading", packages, THREADS, |package, report| {
        let outcome = downloader.download(package, &downloads.join(&package.file), report);
        outcome
            .with_context(|| format!("cannot download {} {} from {}", package.name, package.version, downloader.url()))
    })?;
    progress::for_each("unpacking", packages, THREADS.min(unpack::core_count()), |package, _| {
        let outcome = store.unpack(package, &downloads.join(&package.file));
        outcome.with_context(|| format!("cannot unpack {} {} into the cache", package.name, package.version))
    })
}
