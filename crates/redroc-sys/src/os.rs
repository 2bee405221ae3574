//! The calls into the operating system that finding and loading ROCm's libraries need.
//!
//! Discovery sees the system only through the [`Machine`] trait, so that tests can make one up. [`ThisMachine`] is the
//! real one. [`open`] then loads the file that discovery chose.

use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::discover::{Machine, Platform};

/// The machine that this process runs on.
pub(crate) struct ThisMachine;

impl Machine for ThisMachine {
    fn platform(&self) -> Platform {
        if cfg!(windows) { Platform::Windows } else { Platform::Linux }
    }

    fn var(&self, name: &str) -> Option<OsString> {
        std::env::var_os(name)
    }

    fn loaded(&self) -> Vec<PathBuf> {
        loaded_libraries()
    }
}

/// The paths of the shared libraries that this process has loaded.
#[cfg(target_os = "linux")]
fn loaded_libraries() -> Vec<PathBuf> {
    use std::ffi::{CStr, OsStr, c_int, c_void};
    use std::os::unix::ffi::OsStrExt;

    // The dynamic linker calls this once for each loaded object. Returning 0 tells it to go on to the next.
    unsafe extern "C" fn push_path(info: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the dynamic linker passes a valid record.
        let name = unsafe { (*info).dlpi_name };
        // SAFETY: the dynamic linker passes on the vector given below.
        let paths = unsafe { &mut *paths.cast::<Vec<PathBuf>>() };
        if !name.is_null() {
            // SAFETY: a record's name is a C string.
            paths.push(OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes()).into());
        }
        0
    }

    let mut paths: Vec<PathBuf> = Vec::new();
    // SAFETY: `push_path` takes its last argument as this vector.
    unsafe { libc::dl_iterate_phdr(Some(push_path), (&raw mut paths).cast()) };
    paths
}

#[cfg(not(target_os = "linux"))]
fn loaded_libraries() -> Vec<PathBuf> {
    Vec::new()
}

/// Opens a library by its full path, or gives the system's reason for failing.
pub(crate) fn open(path: &Path) -> Result<libloading::Library, String> {
    #[cfg(unix)]
    use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
    #[cfg(windows)]
    use libloading::os::windows::{LOAD_WITH_ALTERED_SEARCH_PATH, Library};

    // Binding at once turns a symbol that a dependency lacks into an error here, where a lazy
    // binding would end the process at some later call.
    #[cfg(unix)]
    // SAFETY: ROCm's initialisers have no preconditions, and the library is never unloaded.
    let opened = unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) };
    // The flag makes Windows take the library's dependencies from the library's own folder.
    #[cfg(windows)]
    // SAFETY: as above.
    let opened = unsafe { Library::load_with_flags(path, LOAD_WITH_ALTERED_SEARCH_PATH) };

    match opened {
        Ok(library) => Ok(library.into()),
        // `libloading` keeps the system's own message as the error's source.
        Err(error) => Err(error.source().unwrap_or(&error).to_string()),
    }
}
