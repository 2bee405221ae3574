//! Unpacks Debian's ROCm packages into the cache, without root and without touching the system.

mod apt;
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
use store::{Record, Store};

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

/// Files that come with a library and are not named after it.
const OTHER_NAMES: [(&str, &str); 4] =
    [("rocrand", "hiprand"), ("miopen", "MIOpen"), ("smi", "amd_smi"), ("smi", "rocm_smi64")];

/// Which ROCm to fetch, and how.
#[derive(Serialize, Deserialize)]
pub struct Source {
    pub release: String,
    /// Fixed here, since a program may give its children another cache for their kernels.
    cache: PathBuf,
    offline: bool,
    mirror: Option<String>,
}

impl Source {
    pub fn of(options: &Options) -> Result<Self> {
        let release = options.rocm.as_deref().unwrap_or("7.2").into();
        Ok(Self { release, cache: redroc::cache_dir()?, offline: options.offline, mirror: options.mirror.clone() })
    }
}

/// The libraries that a program names: as a dependency, in a `dlopen`, or by `redroc-sys`'s mark.
pub fn needed_by(program: &Path) -> Vec<String> {
    // The doctor names them all, to report which are there.
    if std::env::current_exe().is_ok_and(|this| this == program) {
        return Vec::new();
    }
    let Ok(file) = File::open(program).map(object::ReadCache::new) else { return Vec::new() };
    let Ok(elf) = ElfFile64::<object::Endianness, _>::parse(&file) else { return Vec::new() };
    let texts = [".dynstr", ".rodata"]
        .map(|name| elf.section_by_name(name).and_then(|section| section.data().ok()).unwrap_or_default());
    let is_named = |stem: &str| {
        let mentions = [format!("redroc needs {stem}\0"), format!("lib{stem}.so")];
        texts.iter().any(|text| mentions.iter().any(|mention| memchr::memmem::find(text, mention.as_bytes()).is_some()))
    };
    let has_other_name = |name: &str| OTHER_NAMES.iter().any(|&(library, stem)| library == name && is_named(stem));
    let needed = LIBRARIES.iter().filter(|(name, _)| is_named(name) || has_other_name(name));
    needed.map(|(name, _)| name.to_string()).collect()
}

/// Makes sure that the cache has HIP, these libraries and these packages, undamaged, and returns their root.
pub fn fetch(options: &Source, libraries: &[String], packages: &[String]) -> Result<PathBuf> {
    let release = &options.release;
    let mut wanted = package_names(libraries, packages)?;
    let store = Store::new(options.cache.join("rocm").join(release));
    let missing = |record: &Record| wanted.difference(&record.requested).cloned().collect::<Vec<_>>().join(" ");
    let record = store.record();
    let lacking = missing(&record);
    if lacking.is_empty() && store.damage(&record).is_none() {
        return Ok(store.root());
    }
    ensure!(
        lacking.is_empty() || !options.offline,
        "ROCm {release} ({lacking}) is not in the cache, and --offline forbids fetching it"
    );

    // Another process may do the work while this one waits.
    let store = store.lock()?;
    let before = store.record();
    if missing(&before).is_empty() {
        let Some(file) = store.damage(&before) else { return Ok(store.root()) };
        let problem = format!("{file} is missing or damaged in the cache of ROCm {release}");
        if before.packages.iter().all(|package| store.has(package)) {
            eprintln!("redroc: {problem}; restoring it from its unpacked package");
            store.publish(&before)?;
            return Ok(store.root());
        }
        ensure!(!options.offline, "{problem}, and --offline forbids fetching it again");
        eprintln!("redroc: {problem}; fetching it again");
    }
    ensure!(!options.offline, "the cache of ROCm {release} is incomplete, and --offline forbids fetching it again");
    wanted.extend(before.requested);
    let mirror = apt::mirror(options.mirror.as_deref()).with_context(|| {
        let names = if lacking.is_empty() { HIP } else { &lacking };
        format!(
            "cannot fetch ROCm. Install HIP and hipRTC instead: `{names}` on Debian and Ubuntu, `rocm-hip-devel` on \
             Fedora, `hip-runtime-amd` on Arch or from AMD's repository"
        )
    })?;

    eprintln!("redroc: looking for ROCm {release} in Debian's archive");
    let (apt, packages) = find_suite(&store, &mirror, release, &wanted)?;
    let new: Vec<&Package> = packages.iter().filter(|package| !store.has(package)).collect();
    if !new.is_empty() {
        let downloads = store.scratch("downloads")?;
        progress::download(&new, &downloads, || apt.download(&new, &downloads))?;
        progress::unpack(&new, |package| store.unpack(package, &downloads.join(&package.file)))?;
    }
    store.publish(&Record { suite: apt.suite.to_owned(), requested: wanted, packages })?;
    Ok(store.root())
}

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
    suites.sort_by_key(|&suite| suite != likeliest);

    let mut seen = Vec::new();
    for suite in suites {
        let apt = Apt::new(store.scratch("apt")?, mirror, suite)?;
        let hip = apt.update().and_then(|()| apt.resolve([HIP]));
        match hip.map(|packages| packages.into_iter().find(|package| package.name == HIP)) {
            Ok(Some(hip)) if hip.version.starts_with(&format!("{release}.")) => {
                let packages = apt.resolve(wanted.iter().map(String::as_str));
                return Ok((
                    apt,
                    packages.with_context(|| format!("Debian's {suite} cannot supply this for ROCm {release}"))?,
                ));
            }
            Ok(hip) => seen.push(format!("{suite} has {}", hip.map_or("no HIP".into(), |hip| hip.version))),
            Err(error) => seen.push(format!("{suite}: {}", error.to_string().lines().next().unwrap_or_default())),
        }
    }
    bail!(
        "no suite of {} has ROCm {release}:\n  {}\nChoose another release with --rocm, or a snapshot archive with --mirror",
        mirror.url,
        seen.join("\n  ")
    )
}
