//! What builds share: `core` for each toolchain, and compiled dependencies for each workspace.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::toolchain::Toolchain;
use crate::{Result, compile, digest};

/// The file that says whose a workspace's folder is.
const OWNER: &str = "workspace";

/// This toolchain's part of the cache. Where the user has no cache to write, it is in `out`.
pub fn folder(toolchain: &Toolchain, out: &Path) -> Result<PathBuf> {
    let chosen = crate::setting("REDROC_CACHE_DIR").and_then(|folder| std::path::absolute(folder).ok());
    let shared = chosen.or_else(|| Some(dirs::cache_dir()?.join("redroc")));
    let name = format!("{}-{}", toolchain.release, digest((&toolchain.identity, compile::FLAGS)));
    let mut folders = shared.into_iter().chain([out.to_owned()]).map(|root| root.join("kernels").join(&name));
    let writable = |folder: &PathBuf| fs::create_dir_all(folder).and_then(|()| File::create(folder.join("lock")));
    Ok(folders.find(|folder| writable(folder).is_ok()).ok_or("neither the cache nor OUT_DIR can be written")?)
}

/// Keeps other builds out of a folder until the result is dropped.
pub fn lock(folder: &Path) -> Result<File> {
    let locked = || {
        fs::create_dir_all(folder)?;
        let file = File::create(folder.join("lock"))?;
        file.lock().map(|()| file)
    };
    Ok(locked().map_err(|error: std::io::Error| format!("cannot lock {}: {error}", folder.display()))?)
}

/// The folder for the workspace of this manifest. Making one removes those whose workspace is gone.
pub fn for_workspace(cache: &Path, manifest: &Path) -> Result<(PathBuf, File)> {
    let folder = cache.join(digest(manifest));
    if !folder.exists() {
        for other in fs::read_dir(cache).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if fs::read_to_string(other.join(OWNER)).is_ok_and(|owner| !owner.is_empty() && !Path::new(&owner).exists())
            {
                let _ = fs::remove_dir_all(other);
            }
        }
    }
    let lock = lock(&folder)?;
    fs::write(folder.join(OWNER), manifest.as_os_str().as_encoded_bytes())?;
    Ok((folder, lock))
}
