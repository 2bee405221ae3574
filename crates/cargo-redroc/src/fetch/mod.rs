//! Unpacks Debian's ROCm packages into the cache, without root and without touching the system.
//!
//! [`fetch`] runs before every program, so it first checks cheaply that the cache has what is wanted, undamaged.
//! If not, it takes the cache's lock, has [`apt`] find the Debian *suite* (such as `unstable`) that has the release,
//! and downloads the packages that are missing. The [`store`] merges the packages into one tree, the *root*, and
//! [`contents`] lists each package's libraries so that damage is noticed. [`progress`] shows how far it has come.
//!
//! A root's `Record` lists the packages that were requested, and all that they brought with them. To *publish* a record
//! is to build its root from the unpacked packages, and make that root the current one.

mod apt;
mod commands;
mod contents;
mod progress;
mod store;

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection};
use serde::{Deserialize, Serialize};

use crate::cli::Options;
use apt::{Apt, Package};
pub use commands::Command;
pub use contents::LIBRARY_FOLDER;
use store::{Record, Store};

const DEFAULT_RELEASE: &str = "7.2";
/// The package that every fetch includes, and whose version is the release's.
const HIP: &str = "libamdhip64-dev";

/// Each library's name, and its `-dev` packages, whose names do not change between releases.
const LIBRARIES: [(&str, &[&str]); 9] = [
    ("hip", &[HIP]),
    ("rocblas", &["librocblas-dev"]),
    ("hipblaslt", &["libhipblaslt-dev", "libhipblas-common-dev"]),
    ("rocfft", &["librocfft-dev"]),
    ("rocrand", &["librocrand-dev", "libhiprand-dev"]),
    ("rocsolver", &["librocsolver-dev"]),
    ("rocsparse", &["librocsparse-dev"]),
    // Its dropout kernels include rocRAND's headers.
    ("miopen", &["libmiopen-dev", "librocrand-dev"]),
    ("smi", &["libamd-smi-dev", "librocm-smi-dev"]),
];

/// Pairs of a library's name in [`LIBRARIES`], and the stem of a file that comes with it and is named otherwise.
const OTHER_NAMES: [(&str, &str); 4] =
    [("rocrand", "hiprand"), ("miopen", "MIOpen"), ("smi", "amd_smi"), ("smi", "rocm_smi64")];

/// Which ROCm to fetch, and how.
#[derive(Serialize, Deserialize)]
pub struct Source {
    pub release: String,
    /// The cache that holds ROCm. It is recorded and not looked up again, since a program may set `REDROC_CACHE_DIR`
    /// for its children's kernels, and they would then fetch ROCm anew.
    cache: PathBuf,
    offline: bool,
    mirror: Option<String>,
}

impl Source {
    pub fn from_options(options: &Options) -> Result<Self> {
        let release = options.rocm.as_deref().unwrap_or(DEFAULT_RELEASE).into();
        Ok(Self { release, cache: redroc::cache_dir()?, offline: options.offline, mirror: options.mirror.clone() })
    }

    /// Takes hipBLASLt off a program's list where it cannot be fetched. Beside rocBLAS, the program may name it only as
    /// one of the runners of `redroc-ops`, which does without it.
    pub fn drop_optional(&self, libraries: &mut Vec<String>) {
        let cannot_be_fetched = self.offline || self.release.starts_with("5.");
        if cannot_be_fetched && libraries.iter().any(|name| name == "rocblas") {
            libraries.retain(|name| name != "hipblaslt");
        }
    }
}

/// The libraries that a program names: as a dependency, in a `dlopen`, or by the text `redroc needs NAME`, which
/// `redroc-sys` leaves only in programs that use that library.
pub fn needed_by(program: &Path) -> Vec<String> {
    // This command itself names every library, so that `doctor` can report which are there. It needs none fetched.
    if std::env::current_exe().is_ok_and(|this| this == program) {
        return Vec::new();
    }
    let Ok(file) = File::open(program).map(object::ReadCache::new) else { return Vec::new() };
    let Ok(elf) = ElfFile64::<object::Endianness, _>::parse(&file) else { return Vec::new() };
    let section = |name: &str| elf.section_by_name(name).and_then(|section| section.data().ok()).unwrap_or_default();
    // `.dynstr` has the names of the program's dependencies, and `.rodata` its string constants.
    let strings = [section(".dynstr"), section(".rodata")];

    let contains = |text: String| strings.iter().any(|bytes| memchr::memmem::find(bytes, text.as_bytes()).is_some());
    let is_named = |stem: &str| contains(format!("redroc needs {stem}\0")) || contains(format!("lib{stem}.so"));
    let has_other_name = |name: &str| OTHER_NAMES.iter().any(|&(library, stem)| library == name && is_named(stem));
    let needed = LIBRARIES.iter().filter(|(name, _)| is_named(name) || has_other_name(name));
    needed.map(|(name, _)| name.to_string()).collect()
}

/// Makes sure that the cache has HIP, these libraries and these packages, undamaged, and returns their root.
pub fn fetch(source: &Source, libraries: &[String], packages: &[String]) -> Result<PathBuf> {
    let release = &source.release;
    let mut wanted = package_names(libraries, packages)?;
    let store = Store::new(source.cache.join("rocm").join(release));

    // The usual case needs no lock.
    let record = store.record();
    let missing = missing_packages(&wanted, &record);
    if missing.is_empty() && store.damaged_file(&record).is_none() {
        return Ok(store.root());
    }
    ensure!(
        missing.is_empty() || !source.offline,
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
    ensure!(!source.offline, "the cache of ROCm {release} is incomplete, and --offline forbids fetching it again");

    let mirror = apt::mirror(source.mirror.as_deref()).with_context(|| {
        let names = if missing.is_empty() { HIP } else { &missing };
        format!(
            "cannot fetch ROCm. Install HIP and hipRTC instead: `{names}` on Debian and Ubuntu, `rocm-hip-devel` on \
             Fedora, `hip-runtime-amd` on Arch or from AMD's repository"
        )
    })?;
    // The new root keeps all that earlier fetches asked for.
    wanted.extend(record.requested);
    download_and_publish(&store, &mirror, release, wanted)?;
    Ok(store.root())
}

/// The wanted packages that a root was not made with, with spaces between them.
fn missing_packages(wanted: &BTreeSet<String>, record: &Record) -> String {
    let missing: Vec<&str> = wanted.difference(&record.requested).map(String::as_str).collect();
    missing.join(" ")
}

/// Makes a root of the wanted packages and their dependencies, downloading those that the store lacks.
fn download_and_publish(store: &Store, mirror: &apt::Mirror, release: &str, wanted: BTreeSet<String>) -> Result<()> {
    eprintln!("redroc: looking for ROCm {release} in Debian's archive");
    let (apt, packages) = find_suite(store, mirror, release, &wanted)?;

    let new: Vec<&Package> = packages.iter().filter(|package| !store.has_intact(package)).collect();
    if !new.is_empty() {
        let downloads = store.scratch("downloads")?;
        progress::download(&new, &downloads, || apt.download(&new, &downloads))?;
        progress::unpack(&new, |package| store.unpack(package, &downloads.join(&package.file)))?;
    }
    store.publish(&Record { suite: apt.suite.to_owned(), requested: wanted, packages })
}

/// The Debian packages for HIP and the named libraries, and the named packages. Fails on a name that is neither.
fn package_names(libraries: &[String], packages: &[String]) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::from([HIP.to_owned()]);
    for library in libraries {
        let matching: Vec<_> =
            LIBRARIES.iter().filter(|(name, _)| library == "all" || library.eq_ignore_ascii_case(name)).collect();
        if matching.is_empty() {
            bail!("there is no library `{library}`; there are {} and all", LIBRARIES.map(|(name, _)| name).join(", "));
        }
        names.extend(matching.iter().flat_map(|(_, packages)| *packages).map(|&name| name.to_owned()));
    }
    for package in packages {
        let valid = package.starts_with(|c: char| c.is_ascii_alphanumeric())
            && package.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "+-.".contains(c));
        ensure!(valid, "`{package}` is not a Debian package name");
        names.insert(package.clone());
    }
    Ok(names)
}

/// Finds the suite whose HIP is `release`, and what installing `wanted` from it would bring.
fn find_suite(
    store: &Store,
    mirror: &apt::Mirror,
    release: &str,
    wanted: &BTreeSet<String>,
) -> Result<(Apt, Vec<Package>)> {
    // Releases move from suite to suite. The likeliest goes first, since each try costs seconds.
    let mut suites = ["experimental", "unstable", "testing", "trixie", "stable"];
    let likeliest = match release {
        "6.4" => "unstable",
        "5.7" => "trixie",
        _ => "experimental",
    };
    // `false` sorts first, and the others keep their order.
    suites.sort_by_key(|&suite| suite != likeliest);

    let mut seen = Vec::new();
    for suite in suites {
        let apt = Apt::new(store.scratch("apt")?, mirror, suite)?;
        let hip = apt.update().and_then(|()| apt.resolve([HIP]));
        match hip.map(|packages| packages.into_iter().find(|package| package.name == HIP)) {
            Ok(Some(hip)) if hip.version.starts_with(&format!("{release}.")) => {
                let packages = apt
                    .resolve(wanted.iter().map(String::as_str))
                    .with_context(|| format!("Debian's {suite} cannot supply this for ROCm {release}"))?;
                return Ok((apt, packages));
            }
            Ok(hip) => seen.push(format!("{suite} has {}", hip.map_or("no HIP".into(), |hip| hip.version))),
            Err(error) => seen.push(format!("{suite}: {}", error.to_string().lines().next().unwrap_or_default())),
        }
    }
    bail!(
        "no suite of {} has ROCm {release}:\n  {}\n\
         Choose another release with --rocm, or a snapshot archive with --mirror",
        mirror.url,
        seen.join("\n  ")
    )
}
