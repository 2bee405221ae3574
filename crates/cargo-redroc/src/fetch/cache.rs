//! Lists what the cache holds, and removes the fetched ROCm that nothing needs any more.
//!
//! Pruning takes each release's lock, so it waits for a fetch. It spares a root that a running program has mapped a
//! file of, which every program that runs from a root has: its dynamic linker.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indicatif::DecimalBytes;

use super::lock_file::LockFile;
use super::release::Version;
use super::store::{self, Record, Store};

/// Prints each release with its roots, and then the cache's other folders.
pub fn list(cache: &Path, only: Option<&str>) {
    println!("{}", cache.display());
    for (release, folder) in releases(cache, only) {
        println!("ROCm {release}: {}", DecimalBytes(disk_usage(&folder)));
        let links = links_to_roots(&folder);
        for root in entries(&folder.join(store::ROOTS)) {
            let record = Record::of(&root);
            let is_wanted = links.iter().any(|link| leads_to(link, &root) && !is_stale(link));
            let state = match &record.lock_file {
                Some(file) if is_wanted => format!("locked by {file}"),
                None if is_wanted => "current".into(),
                _ => "superseded".into(),
            };
            let requested = Vec::from_iter(record.requested).join(" ");
            println!("  {state}: {} packages from {}, for {requested}", record.packages.len(), record.suite);
        }
    }
    for other in entries(cache).iter().filter(|other| only.is_none() && !other.ends_with(store::RELEASES)) {
        println!("{}: {}", other.file_name().unwrap_or_default().display(), DecimalBytes(disk_usage(other)));
    }
}

/// Removes superseded roots, the packages that only they had, and unfinished downloads. `all` removes the rest too.
pub fn prune(cache: &Path, only: Option<&str>, all: bool) -> Result<()> {
    let mut freed = 0;
    for (release, folder) in releases(cache, only) {
        let store = Store::new(folder.clone()).lock()?;
        let before = disk_usage(&folder);
        prune_release(&store, &folder, all).with_context(|| format!("cannot prune ROCm {release}"))?;
        freed += before.saturating_sub(disk_usage(&folder));
    }
    println!("freed {}", DecimalBytes(freed));
    Ok(())
}

/// Links go first, then roots, then packages, so that an interruption leaves nothing that refers to what is gone.
fn prune_release(store: &Store, folder: &Path, all: bool) -> Result<()> {
    let roots = entries(&folder.join(store::ROOTS));
    let running = roots_in_use(&roots);
    for link in links_to_roots(folder) {
        if (all || is_stale(&link)) && !running.iter().any(|root| leads_to(&link, root)) {
            fs::remove_file(link)?;
        }
    }

    let links = links_to_roots(folder);
    let mut needed_files = BTreeSet::new();
    for root in &roots {
        let is_linked = links.iter().any(|link| leads_to(link, root));
        if running.contains(root) && (all || !is_linked) {
            eprintln!("redroc: keeping {}, which a running program uses", root.display());
        }
        if is_linked || running.contains(root) {
            needed_files.extend(Record::of(root).packages.into_iter().map(|package| package.file));
        } else {
            store.discard(root)?;
        }
    }

    for part in store::FOLDERS_BY_PACKAGE {
        for path in entries(&folder.join(part)) {
            if !needed_files.iter().any(|file| path.ends_with(file)) {
                store.discard(&path)?;
            }
        }
    }
    store.discard(&folder.join(store::DOWNLOADS))
}

/// Each release's name and folder. One that has nothing but its lock is left out.
fn releases(cache: &Path, only: Option<&str>) -> Vec<(String, PathBuf)> {
    let named = entries(&cache.join(store::RELEASES)).into_iter().filter_map(|folder| {
        let name = folder.file_name()?.to_str()?.to_owned();
        let is_chosen = Version::parse(&name).is_some() && only.is_none_or(|only| only == name);
        let has_content = entries(&folder).iter().any(|part| !entries(part).is_empty());
        (is_chosen && has_content).then_some((name, folder))
    });
    named.collect()
}

/// What a folder holds, in order. One that cannot be read holds nothing.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn links_to_roots(folder: &Path) -> Vec<PathBuf> {
    entries(folder)
        .into_iter()
        .filter(|path| fs::read_link(path).is_ok_and(|to| to.starts_with(store::ROOTS)))
        .collect()
}

fn leads_to(link: &Path, root: &Path) -> bool {
    fs::read_link(link).is_ok_and(|destination| root.ends_with(destination))
}

/// Whether a link was made for a lock file that has since changed or gone. One that cannot be read may still be wanted.
fn is_stale(link: &Path) -> bool {
    let Some(file) = Record::of(link).lock_file.map(PathBuf::from) else { return false };
    match LockFile::read(&file).and_then(|lock| lock.identity()) {
        Ok(identity) => !link.ends_with(store::locked_link_name(&identity)),
        Err(_) => matches!(file.try_exists(), Ok(false)),
    }
}

/// The roots of which some process that this user can inspect has mapped a file.
fn roots_in_use(roots: &[PathBuf]) -> BTreeSet<PathBuf> {
    let mut in_use = BTreeSet::new();
    let canonical: Vec<_> = roots.iter().filter_map(|root| Some((root, root.canonicalize().ok()?))).collect();
    for maps in entries(Path::new("/proc")).iter().filter_map(|process| fs::read(process.join("maps")).ok()) {
        let is_mapped = |path: &Path| memchr::memmem::find(&maps, path.as_os_str().as_encoded_bytes()).is_some();
        in_use.extend(canonical.iter().filter(|(_, path)| is_mapped(path)).map(|&(root, _)| root.clone()));
    }
    in_use
}

/// The bytes that a tree takes on disk. A file with several hard links counts once.
fn disk_usage(tree: &Path) -> u64 {
    let mut seen = HashSet::new();
    let mut pending = vec![tree.to_owned()];
    let mut bytes = 0;
    while let Some(path) = pending.pop() {
        let Ok(metadata) = path.symlink_metadata() else { continue };
        if seen.insert(metadata.ino()) {
            bytes += 512 * metadata.blocks();
        }
        if metadata.is_dir() {
            pending.extend(entries(&path));
        }
    }
    bytes
}
