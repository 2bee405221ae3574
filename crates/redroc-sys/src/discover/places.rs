//! Lists the folders where ROCm may be installed, in order of preference.
//!
//! A [`Place`] is a group of folders that could hold one install, such as the `lib` and `lib64` of one prefix.
//! Most of the folders listed here do not exist: [`install`](super::install) takes the first that holds HIP.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{Machine, Platform, names};

/// Folders that may together make one install.
pub(super) struct Place {
    /// The paths that stand for this place in the error that lists where ROCm was looked for.
    pub(super) roots: Vec<PathBuf>,
    /// The folders that may hold libraries, in order of preference.
    pub(super) folders: Vec<PathBuf>,
}

impl Place {
    fn of_folders(folders: Vec<PathBuf>) -> Self {
        Self { roots: folders.clone(), folders }
    }
}

/// What the user named, then the active environment, then AMD's installer, then the system.
pub(super) fn places(machine: &dyn Machine) -> Vec<Place> {
    let mut places = Vec::new();
    for root in ["ROCM_PATH", "HIP_PATH", "CUBECL_ROCM_PATH"].iter().filter_map(|name| path_var(machine, name)) {
        places.extend(rocm_root(machine, &root));
    }
    places.push(Place::of_folders(search_path(machine)));
    for root in ["VIRTUAL_ENV", "CONDA_PREFIX"].iter().filter_map(|name| path_var(machine, name)) {
        places.extend(pip_wheels(machine, &root));
        places.push(install_prefix(machine, &root));
    }
    match machine.platform() {
        Platform::Linux => add_linux_places(machine, &mut places),
        Platform::Windows => add_windows_places(machine, &mut places),
    }
    places
}

fn add_linux_places(machine: &dyn Machine, places: &mut Vec<Place>) {
    let home = path_var(machine, "HOME");
    places.extend(rocm_root(machine, Path::new("/opt/rocm")));
    for root in versioned_folders(machine, Path::new("/opt"), "rocm-") {
        places.extend(rocm_root(machine, &root));
    }

    // Nix, then the distribution.
    if let Some(home) = &home {
        places.push(install_prefix(machine, &home.join(".nix-profile")));
    }
    for root in ["/run/current-system/sw", "/run/opengl-driver", "/usr/local", "/usr"] {
        places.push(install_prefix(machine, Path::new(root)));
    }
    places.push(Place::of_folders(linker_folders(machine)));

    // pip outside a virtual environment: the user's wheels, then the system's.
    if let Some(home) = &home {
        places.extend(pip_wheels(machine, &home.join(".local")));
    }
    for root in ["/usr/local", "/usr"] {
        places.extend(pip_wheels(machine, Path::new(root)));
    }

    // Last, the folder in which Windows Subsystem for Linux provides the host's GPU libraries.
    places.push(Place::of_folders(vec!["/usr/lib/wsl/lib".into()]));
}

fn add_windows_places(machine: &dyn Machine, places: &mut Vec<Place>) {
    let programs = path_var(machine, "ProgramFiles").unwrap_or_else(|| r"C:\Program Files".into());
    // These folders are named by their version alone, with no prefix.
    let roots = versioned_folders(machine, &programs.join("AMD").join("ROCm"), "");
    places.extend(roots.iter().map(|root| install_prefix(machine, root)));
    // The display driver leaves a copy of HIP here, often older than the SDK's and without hipRTC.
    let system = path_var(machine, "SystemRoot").unwrap_or_else(|| r"C:\Windows".into());
    places.push(Place::of_folders(vec![system.join("System32")]));
}

/// A variable that names one folder. Empty counts as unset.
pub(crate) fn path_var(machine: &dyn Machine, name: &str) -> Option<PathBuf> {
    tidy_path(&machine.var(name)?)
}

/// Drops what shells and dialogs leave around a path: blanks, quotes and a trailing separator.
fn tidy_path(path: &OsStr) -> Option<PathBuf> {
    let Some(text) = path.to_str() else { return Some(path.into()) };
    let text = text.trim().trim_matches('"');
    if text.is_empty() {
        return None;
    }
    match text.trim_end_matches(['/', '\\']) {
        // The root folder is nothing but a separator.
        "" => Some(text.into()),
        trimmed => Some(trimmed.into()),
    }
}

/// The folders on `LD_LIBRARY_PATH`, or on `PATH` apart from Windows' own.
fn search_path(machine: &dyn Machine) -> Vec<PathBuf> {
    let (name, separator) = match machine.platform() {
        Platform::Linux => ("LD_LIBRARY_PATH", ':'),
        Platform::Windows => ("PATH", ';'),
    };
    let value = machine.var(name).unwrap_or_default();
    let value = value.to_string_lossy();
    let folders = value.split(separator).filter_map(|folder| tidy_path(folder.as_ref()));
    // System32 holds the display driver's copy of HIP. `add_windows_places` lists it last, so that an SDK wins.
    folders.filter(|folder| !folder.to_string_lossy().to_ascii_lowercase().ends_with("system32")).collect()
}

/// The folders that `/etc/ld.so.conf` and its drop-in files name.
fn linker_folders(machine: &dyn Machine) -> Vec<PathBuf> {
    let drop_ins = Path::new("/etc/ld.so.conf.d");
    let mut files: Vec<_> = machine.list(drop_ins).iter().map(|name| drop_ins.join(name)).collect();
    files.sort();
    files.push("/etc/ld.so.conf".into());
    let texts: Vec<_> = files.iter().map(|file| machine.read(file)).collect();
    // Only absolute paths are folders. That skips comments and `include` lines, and a trailing comment is cut off.
    let lines = texts.iter().flat_map(|text| text.lines()).filter(|line| line.starts_with('/'));
    lines.filter_map(|line| tidy_path(line.split('#').next()?.as_ref())).collect()
}

/// A ROCm root, and the `core` and `core-X.Y` installs inside it.
fn rocm_root(machine: &dyn Machine, root: &Path) -> Vec<Place> {
    let mut roots = vec![root.to_owned()];
    if machine.list(root).iter().any(|name| name == "core") {
        roots.push(root.join("core"));
    }
    roots.extend(versioned_folders(machine, root, "core-"));
    roots.iter().map(|root| install_prefix(machine, root)).collect()
}

/// The library folders of an install prefix, which may itself be the library folder.
fn install_prefix(machine: &dyn Machine, root: &Path) -> Place {
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let inside: &[&str] = match machine.platform() {
        Platform::Linux => &[&multiarch, "lib64", "lib", "hip/lib"],
        Platform::Windows => &["bin", r"Library\bin"],
    };
    let folders = inside.iter().map(|folder| root.join(folder)).chain([root.to_owned()]);
    Place { roots: vec![root.to_owned()], folders: folders.collect() }
}

/// The entries of `parent` named `start` plus a version, newest first.
fn versioned_folders(machine: &dyn Machine, parent: &Path, start: &str) -> Vec<PathBuf> {
    let entries = machine.list(parent).into_iter();
    let mut found: Vec<_> =
        entries.filter_map(|name| Some((names::parse_dotted(name.strip_prefix(start)?)?, name))).collect();
    found.sort();
    found.iter().rev().map(|(_, name)| parent.join(name)).collect()
}

/// AMD's `rocm-sdk-core` wheel, in each Python under a prefix.
fn pip_wheels(machine: &dyn Machine, root: &Path) -> Vec<Place> {
    let pythons = match machine.platform() {
        Platform::Linux => versioned_folders(machine, &root.join("lib"), "python"),
        Platform::Windows => vec![root.join("Lib")],
    };
    let sites = pythons.iter().flat_map(|python| ["site-packages", "dist-packages"].map(|site| python.join(site)));
    sites
        .filter(|site| machine.list(site).iter().any(|name| name == "_rocm_sdk_core"))
        .map(|site| install_prefix(machine, &site.join("_rocm_sdk_core")))
        .collect()
}

/// The library folders of the maths libraries' wheels, if `hip_folder` is the library folder of the core wheel.
///
/// The wheels lie side by side: `site-packages/_rocm_sdk_core/lib` and `site-packages/_rocm_sdk_libraries*/lib`.
pub(super) fn pip_siblings(machine: &dyn Machine, hip_folder: &Path) -> Vec<PathBuf> {
    let core_wheel = hip_folder.parent().filter(|wheel| wheel.to_string_lossy().contains("_rocm_sdk_"));
    let Some(site) = core_wheel.and_then(Path::parent) else { return Vec::new() };
    let Some(leaf) = hip_folder.file_name() else { return Vec::new() };

    let mut wheels = machine.list(site);
    wheels.retain(|name| name.starts_with("_rocm_sdk_libraries"));
    wheels.sort();
    wheels.iter().map(|name| site.join(name).join(leaf)).collect()
}
