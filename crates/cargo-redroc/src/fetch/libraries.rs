//! Names ROCm's libraries, and tells which of them a program needs and which Debian packages hold them.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection};

/// The package that every fetch includes, and whose version is the release's.
pub const HIP: &str = "libamdhip64-dev";

/// Each library's name, and its `-dev` packages, whose names do not change between releases.
pub const LIBRARIES: [(&str, &[&str]); 9] = [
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

/// The Debian packages for HIP and the named libraries, and the named packages. Fails on a name that is neither.
pub fn package_names(libraries: &[String], packages: &[String]) -> Result<BTreeSet<String>> {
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
