//! Where ROCm may be, in order of preference.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{Machine, Platform, names};

/// Folders that may together make one install.
pub(super) struct Place {
    /// What to show a user who asks where we looked.
    pub(super) roots: Vec<PathBuf>,
    pub(super) folders: Vec<PathBuf>,
}

impl Place {
    fn of(folders: Vec<PathBuf>) -> Self {
        Self { roots: folders.clone(), folders }
    }
}

/// What the user named, then the active environment, then AMD's installer, then the system.
pub(super) fn places(machine: &dyn Machine) -> Vec<Place> {
    let mut places = Vec::new();
    for root in ["ROCM_PATH", "HIP_PATH", "CUBECL_ROCM_PATH"].iter().filter_map(|name| path_var(machine, name)) {
        places.extend(rocm_root(machine, &root));
    }
    places.push(Place::of(search_path(machine)));
    for root in ["VIRTUAL_ENV", "CONDA_PREFIX"].iter().filter_map(|name| path_var(machine, name)) {
        places.extend(pip(machine, &root));
        places.push(prefix(machine, &root));
    }
    match machine.platform() {
        Platform::Linux => linux(machine, &mut places),
        Platform::Windows => windows(machine, &mut places),
    }
    places
}

fn linux(machine: &dyn Machine, places: &mut Vec<Place>) {
    let home = path_var(machine, "HOME");
    places.extend(rocm_root(machine, Path::new("/opt/rocm")));
    for root in versioned(machine, Path::new("/opt"), "rocm-") {
        places.extend(rocm_root(machine, &root));
    }
    // Nix, then the distribution.
    let profile = home.as_ref().map(|home| home.join(".nix-profile"));
    let system = ["/run/current-system/sw", "/run/opengl-driver", "/usr/local", "/usr"].map(PathBuf::from);
    places.extend(profile.iter().chain(&system).map(|root| prefix(machine, root)));
    places.push(Place::of(linker_folders(machine)));
    let user = home.map(|home| home.join(".local"));
    for root in user.into_iter().chain(["/usr/local", "/usr"].map(PathBuf::from)) {
        places.extend(pip(machine, &root));
    }
    places.push(Place::of(vec!["/usr/lib/wsl/lib".into()]));
}

fn windows(machine: &dyn Machine, places: &mut Vec<Place>) {
    let programs = path_var(machine, "ProgramFiles").unwrap_or_else(|| r"C:\Program Files".into());
    let roots = versioned(machine, &programs.join("AMD").join("ROCm"), "");
    places.extend(roots.iter().map(|root| prefix(machine, root)));
    // The display driver leaves a copy of HIP here, often older than the SDK's and without hipRTC.
    let system = path_var(machine, "SystemRoot").unwrap_or_else(|| r"C:\Windows".into());
    places.push(Place::of(vec![system.join("System32")]));
}

/// A variable that names one folder. Empty counts as unset.
pub(crate) fn path_var(machine: &dyn Machine, name: &str) -> Option<PathBuf> {
    clean(&machine.var(name)?)
}

/// Drops what shells and dialogs leave around a path: blanks, quotes and a trailing separator.
fn clean(path: &OsStr) -> Option<PathBuf> {
    let Some(text) = path.to_str() else { return Some(path.into()) };
    let text = text.trim().trim_matches('"');
    let trimmed = text.trim_end_matches(['/', '\\']);
    (!text.is_empty()).then(|| if trimmed.is_empty() { text } else { trimmed }.into())
}

/// The folders on `LD_LIBRARY_PATH`, or on `PATH` apart from Windows' own.
fn search_path(machine: &dyn Machine) -> Vec<PathBuf> {
    let (name, separator) = match machine.platform() {
        Platform::Linux => ("LD_LIBRARY_PATH", ':'),
        Platform::Windows => ("PATH", ';'),
    };
    let value = machine.var(name).unwrap_or_default();
    let value = value.to_string_lossy();
    let folders = value.split(separator).filter_map(|folder| clean(folder.as_ref()));
    folders.filter(|folder| !folder.to_string_lossy().to_ascii_lowercase().ends_with("system32")).collect()
}

/// The folders that `/etc/ld.so.conf` and its drop-in files name.
fn linker_folders(machine: &dyn Machine) -> Vec<PathBuf> {
    let drop_ins = Path::new("/etc/ld.so.conf.d");
    let mut files: Vec<_> = machine.list(drop_ins).iter().map(|name| drop_ins.join(name)).collect();
    files.sort();
    files.push("/etc/ld.so.conf".into());
    let texts: Vec<_> = files.iter().map(|file| machine.read(file)).collect();
    let lines = texts.iter().flat_map(|text| text.lines()).filter(|line| line.starts_with('/'));
    lines.filter_map(|line| clean(line.split('#').next()?.as_ref())).collect()
}

/// A ROCm root, and the `core` and `core-X.Y` installs inside it.
fn rocm_root(machine: &dyn Machine, root: &Path) -> Vec<Place> {
    let mut roots = vec![root.to_owned()];
    if machine.list(root).iter().any(|name| name == "core") {
        roots.push(root.join("core"));
    }
    roots.extend(versioned(machine, root, "core-"));
    roots.iter().map(|root| prefix(machine, root)).collect()
}

/// The library folders of an install prefix, which may itself be the library folder.
fn prefix(machine: &dyn Machine, root: &Path) -> Place {
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let inside: &[&str] = match machine.platform() {
        Platform::Linux => &[&multiarch, "lib64", "lib", "hip/lib"],
        Platform::Windows => &["bin", r"Library\bin"],
    };
    let folders = inside.iter().map(|folder| root.join(folder)).chain([root.to_owned()]);
    Place { roots: vec![root.to_owned()], folders: folders.collect() }
}

/// The entries of `parent` named `start` plus a version, newest first.
fn versioned(machine: &dyn Machine, parent: &Path, start: &str) -> Vec<PathBuf> {
    let entries = machine.list(parent).into_iter();
    let mut found: Vec<_> =
        entries.filter_map(|name| Some((names::dotted(name.strip_prefix(start)?)?, name))).collect();
    found.sort();
    found.iter().rev().map(|(_, name)| parent.join(name)).collect()
}

/// AMD's `rocm-sdk-core` wheel, in each Python under a prefix.
fn pip(machine: &dyn Machine, root: &Path) -> Vec<Place> {
    let pythons = match machine.platform() {
        Platform::Linux => versioned(machine, &root.join("lib"), "python"),
        Platform::Windows => vec![root.join("Lib")],
    };
    let sites = pythons.iter().flat_map(|python| ["site-packages", "dist-packages"].map(|site| python.join(site)));
    sites
        .filter(|site| machine.list(site).iter().any(|name| name == "_rocm_sdk_core"))
        .map(|site| prefix(machine, &site.join("_rocm_sdk_core")))
        .collect()
}

/// The maths libraries' wheels, if `home` is the library folder of the core wheel.
pub(super) fn pip_siblings(machine: &dyn Machine, home: &Path) -> Vec<PathBuf> {
    let wheel = home.parent().filter(|wheel| wheel.to_string_lossy().contains("_rocm_sdk_"));
    let (Some(site), Some(leaf)) = (wheel.and_then(Path::parent), home.file_name()) else { return Vec::new() };
    let mut wheels = machine.list(site);
    wheels.retain(|name| name.starts_with("_rocm_sdk_libraries"));
    wheels.sort();
    wheels.iter().map(|name| site.join(name).join(leaf)).collect()
}
