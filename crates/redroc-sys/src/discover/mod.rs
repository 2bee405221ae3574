//! Chooses the ROCm install whose libraries are loaded, as a pure function of the environment and of folder listings.
//!
//! The first of the [`places`] that holds HIP wins, and within a folder the highest version. Every
//! other library then comes from that install, so releases are never mixed.
//!
//! The loader calls [`install`] once for the process, and the build script does so in link-time mode. [`places`] lists
//! the folders to try, [`names`] reads versions from file names, and all that discovery knows of the system comes
//! through [`Machine`].

mod names;
mod places;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use names::Version;
use places::Place;
#[allow(unused_imports, reason = "the build script uses it")]
pub(crate) use places::path_var;

/// The name of the HIP runtime's library, without prefix, suffix or version.
pub(crate) const HIP: &str = "amdhip64";

/// Whose conventions for file names and folders apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Platform {
    Linux,
    Windows,
}

/// Everything that discovery may know about a machine.
pub(crate) trait Machine {
    fn platform(&self) -> Platform;

    /// An environment variable.
    fn var(&self, name: &str) -> Option<OsString>;

    /// The shared libraries that the process has already loaded.
    fn loaded(&self) -> Vec<PathBuf>;

    /// The names in a folder; none if it cannot be read.
    fn list(&self, folder: &Path) -> Vec<String> {
        let Ok(entries) = std::fs::read_dir(folder) else { return Vec::new() };
        // A link whose target was uninstalled is no file.
        let exists =
            |entry: &std::fs::DirEntry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()) || entry.path().exists();
        entries.flatten().filter(exists).filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }

    /// A text file's contents; empty if it cannot be read.
    fn read(&self, file: &Path) -> String {
        std::fs::read_to_string(file).unwrap_or_default()
    }
}

/// A HIP runtime, and the folders where the libraries that belong with it are.
#[derive(Debug)]
pub(crate) struct Install {
    /// The HIP runtime's file.
    pub(crate) hip: PathBuf,
    /// HIP's major version, if its file's name has one.
    major: Option<u32>,
    /// Where the other libraries are looked for, in order. The first holds HIP.
    pub(crate) folders: Vec<PathBuf>,
}

/// Finds the install to use, or else returns the places where it looked.
pub(crate) fn install(machine: &dyn Machine) -> Result<Install, Vec<PathBuf>> {
    let places = places::places(machine);

    // A HIP that is already loaded wins, since a second one would have its own devices, streams and memory.
    for hip in machine.loaded() {
        let name = hip.file_name().unwrap_or_default().to_string_lossy();
        if let Some(version) = names::version_of(machine.platform(), HIP, &name) {
            let hip_folder = hip.parent().unwrap_or(&hip);
            let place = places.iter().find(|place| place.folders.iter().any(|folder| folder == hip_folder));
            return Ok(Install::around(machine, hip, &version, place));
        }
    }

    for place in &places {
        for folder in &place.folders {
            if let Some((version, hip)) = newest_file(machine, folder, HIP, |_| true) {
                return Ok(Install::around(machine, hip, &version, Some(place)));
            }
        }
    }
    Err(places.into_iter().flat_map(|place| place.roots).collect())
}

impl Install {
    /// The install that a HIP file belongs to. `place` is where the file was found, if that is known.
    fn around(machine: &dyn Machine, hip: PathBuf, version: &Version, place: Option<&Place>) -> Self {
        let hip_folder = hip.parent().unwrap_or(&hip).to_owned();
        let mut folders = vec![hip_folder.clone()];
        folders.extend(places::pip_siblings(machine, &hip_folder));
        // A folder with a HIP of its own belongs to another install.
        if let Some(place) = place {
            let has_no_hip = |folder: &&PathBuf| newest_file(machine, folder, HIP, |_| true).is_none();
            folders.extend(place.folders.iter().filter(has_no_hip).cloned());
        }
        Self { hip, major: version.first().copied(), folders }
    }

    /// hipRTC, whose major version is always HIP's.
    pub(crate) fn hiprtc(&self, machine: &dyn Machine) -> Option<PathBuf> {
        self.library(machine, "hiprtc", |version| match (version.first(), self.major) {
            (Some(&major), Some(wanted)) => major == wanted,
            // An unversioned file is a link, which may lead to another release in the same folder. HIP 5 has hipRTC
            // built in, so it need not take that risk. Later releases have nothing else to fall back on.
            (None, Some(_)) => self.major >= Some(6),
            // HIP's own file has no version to match.
            _ => true,
        })
    }

    /// The newest file of the library `stem` whose version is accepted, in the first folder that has one.
    pub(crate) fn library(
        &self,
        machine: &dyn Machine,
        stem: &str,
        accept: impl Fn(&Version) -> bool,
    ) -> Option<PathBuf> {
        self.folders.iter().find_map(|folder| newest_file(machine, folder, stem, &accept)).map(|(_, path)| path)
    }
}

/// The acceptable file of a library with the highest version in one folder.
fn newest_file(
    machine: &dyn Machine,
    folder: &Path,
    stem: &str,
    accept: impl Fn(&Version) -> bool,
) -> Option<(Version, PathBuf)> {
    let files = machine.list(folder).into_iter();
    files
        .filter_map(|name| Some((names::version_of(machine.platform(), stem, &name)?, name)))
        .filter(|(version, _)| accept(version))
        // Of one major version, the shortest name is the soname: the link that the system keeps pointing at the current
        // file, even when a patch number has gone down. So files rank by major version, then by having only that
        // number, and then by their whole version.
        .max_by_key(|(version, _)| (version.first().copied(), version.len() == 1, version.clone()))
        .map(|(version, name)| (version, folder.join(name)))
}
