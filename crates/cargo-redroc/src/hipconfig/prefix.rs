//! Makes the folder that `hipconfig` names: HIP, laid out as in AMD's `/opt/rocm`, by links into a fetched root.
//!
//! ```text
//! bin/hipconfig
//! include/hip, include/rocwmma
//! lib/libamdhip64.so, lib/libhiprtc.so
//! ```
//!
//! The root's own `usr` would not do. Its libraries are one folder deeper than callers expect, and they lie beside a
//! newer glibc, which the host's compiler and linker must not find.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::fetch::LIBRARY_FOLDER;

/// The folder's name in the root.
pub const NAME: &str = "redroc-hip";

const SCRIPT: &str = include_str!("hipconfig.sh");
const HEADER_FOLDERS: [&str; 2] = ["hip", "rocwmma"];
const LIBRARIES: [&str; 2] = ["libamdhip64.so", "libhiprtc.so"];

/// Returns the folder's absolute path, after writing whatever it lacks. Other processes may be doing the same.
///
/// # Errors
///
/// Fails if something is missing and the cache cannot be written.
pub fn create(root: &Path) -> Result<PathBuf> {
    let prefix = std::path::absolute(root.join(NAME))?;
    link_all(&prefix.join("include"), "usr/include", &HEADER_FOLDERS)
        .and_then(|()| link_all(&prefix.join("lib"), LIBRARY_FOLDER, &LIBRARIES))
        // The script comes last, so that it never names a folder that is not ready.
        .and_then(|()| write_script(&prefix.join("bin")))
        .with_context(|| crate::cache_is_unwritable(&prefix))?;
    Ok(prefix)
}

/// Links into `folder` each of `names` that the root has in its folder `source`.
fn link_all(folder: &Path, source: &str, names: &[&str]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    for name in names {
        // The links are relative, so that the cache can be moved.
        let target = Path::new("../..").join(source).join(name);
        if folder.join(&target).exists()
            && let Err(error) = symlink(target, folder.join(name))
            && error.kind() != ErrorKind::AlreadyExists
        {
            return Err(error);
        }
    }
    Ok(())
}

fn write_script(folder: &Path) -> io::Result<()> {
    let script = folder.join("hipconfig");
    if fs::read_to_string(&script).is_ok_and(|text| text == SCRIPT) {
        return Ok(());
    }
    fs::create_dir_all(folder)?;
    let mut staged = tempfile::NamedTempFile::new_in(folder)?;
    staged.write_all(SCRIPT.as_bytes())?;
    staged.as_file().set_permissions(Permissions::from_mode(0o755))?;
    // The file is closed before the rename, since Linux refuses to run one that is open for writing.
    Ok(staged.into_temp_path().persist(script)?)
}
