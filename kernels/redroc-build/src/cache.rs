//! Keeps the folders that builds of Rust kernels share, under [`redroc_common::cache_dir`]:
//!
//! ```text
//! kernels/RELEASE-DIGEST/    for one toolchain and one set of compiler flags
//!     sysroot/               `core`, compiled for the GPU
//!     DIGEST/                cargo's target folder for one workspace, with its compiled dependencies
//!         workspace          the path of that workspace's manifest
//! ```
//!
//! Build scripts run in parallel, so a script holds a folder's `lock` file while it writes there.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::toolchain::Toolchain;
use crate::{Result, compile, digest, watch_variable};

/// In a workspace's folder, the file that holds the path of the workspace's manifest.
const OWNER_FILE: &str = "workspace";
const LOCK_FILE: &str = "lock";

/// This toolchain's folder in the cache. If the user has no cache that can be written, the folder is under `out`.
pub fn toolchain_folder(toolchain: &Toolchain, out: &Path) -> Result<PathBuf> {
    watch_variable(redroc_common::CACHE_DIR_VARIABLE);
    let roots = [redroc_common::cache_dir(), Some(out.to_owned())];
    let name = format!("{}-{}", toolchain.release, digest((&toolchain.identity, compile::FLAGS)));

    for root in roots.into_iter().flatten() {
        let folder = root.join("kernels").join(&name);
        if create_lock_file(&folder).is_ok() {
            return Ok(folder);
        }
    }
    Err("neither the cache nor OUT_DIR can be written".into())
}

/// Creates `folder` if need be, and keeps other builds out of it until the returned file is dropped.
pub fn lock(folder: &Path) -> Result<File> {
    let locked = create_lock_file(folder).and_then(|file| file.lock().map(|()| file));
    Ok(locked.map_err(|error| format!("cannot lock {}: {error}", folder.display()))?)
}

fn create_lock_file(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    File::create(folder.join(LOCK_FILE))
}

/// The folder for the workspace whose root manifest is `manifest`, and the [`lock`] on that folder.
///
/// Creating a new folder also removes the folders of workspaces that no longer exist.
pub fn workspace_folder(toolchain_folder: &Path, manifest: &Path) -> Result<(PathBuf, File)> {
    let folder = toolchain_folder.join(digest(manifest));
    if !folder.exists() {
        remove_orphans(toolchain_folder);
    }
    let lock = lock(&folder)?;
    fs::write(folder.join(OWNER_FILE), manifest.as_os_str().as_encoded_bytes())?;
    Ok((folder, lock))
}

/// Removes each workspace folder whose manifest is gone. This only saves space, so failures are ignored.
fn remove_orphans(toolchain_folder: &Path) {
    let Ok(entries) = fs::read_dir(toolchain_folder) else { return };
    for folder in entries.flatten().map(|entry| entry.path()) {
        let Ok(manifest) = fs::read_to_string(folder.join(OWNER_FILE)) else { continue };
        // The file is empty while another build is writing it.
        if !manifest.is_empty() && !Path::new(&manifest).exists() {
            let _ = fs::remove_dir_all(folder);
        }
    }
}
