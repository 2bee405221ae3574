//! Loads each of ROCm's shared libraries at run time, and looks up its C functions, each only once.
//!
//! Every binding has a static [`Symbol`], and every module a static [`Library`]. A binding's first call asks its
//! symbol for an address, which loads the library, which has [`discover`] choose the process's ROCm install. Each
//! of the three steps keeps its outcome, failure included, so later calls only read the address.

use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use crate::discover::{self, HIP, Install};
use crate::error::{Cause, LoadError};
use crate::os::{self, ThisMachine};

/// The one ROCm install that this process uses.
static INSTALL: LazyLock<Result<Install, LoadError>> = LazyLock::new(|| {
    discover::install(&ThisMachine).map_err(|searched| Cause::NotFound { library: HIP, searched }.into())
});

/// A ROCm shared library. It is loaded on first use and never unloaded.
#[derive(Debug)]
pub struct Library {
    name: &'static str,
    /// Text that is in a program only if it uses this library, from which `cargo redroc` knows to fetch it.
    #[allow(dead_code)]
    mark: &'static str,
    /// Finds the file of the library with this name in an install.
    locate: fn(&Install, &str) -> Option<PathBuf>,
    loaded: OnceLock<Result<Loaded, LoadError>>,
}

#[derive(Debug)]
struct Loaded {
    path: PathBuf,
    handle: libloading::Library,
}

impl Library {
    /// A library that is found by its name, in HIP's install.
    pub(crate) const fn new(name: &'static str, mark: &'static str) -> Self {
        Self {
            name,
            mark,
            locate: |install, name| install.library(&ThisMachine, name, |_| true),
            loaded: OnceLock::new(),
        }
    }

    /// The HIP runtime, whose file is the one by which the install was chosen.
    pub(crate) const fn hip() -> Self {
        Self { name: HIP, mark: "", locate: |install, _| Some(install.hip.clone()), loaded: OnceLock::new() }
    }

    /// hipRTC, which has a file of its own, or in HIP 5 may be part of the HIP runtime's.
    pub(crate) const fn hiprtc() -> Self {
        fn locate(install: &Install, _: &str) -> Option<PathBuf> {
            let inside_hip = || crate::hip::LIBRARY.exports("hiprtcCreateProgram").then(|| install.hip.clone());
            install.hiprtc(&ThisMachine).or_else(inside_hip)
        }
        Self { name: "hiprtc", mark: "", locate, loaded: OnceLock::new() }
    }

    /// The library's name, without prefix, suffix or version: `amdhip64`, `hiprtc`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Finds the file that [`load`](Self::load) opens, whether or not it would load.
    ///
    /// # Errors
    ///
    /// Fails if the machine has no HIP runtime, or if the install that holds HIP has no file of this
    /// library. [`LoadError::is_not_found`] is true in both cases.
    pub fn find(&self) -> Result<PathBuf, LoadError> {
        let install = INSTALL.as_ref().map_err(Clone::clone)?;
        let not_found = || Cause::NotFound { library: self.name, searched: install.folders.clone() }.into();
        (self.locate)(install, self.name).ok_or_else(not_found)
    }

    /// Loads the library if that has not been tried yet, and returns its path.
    ///
    /// # Errors
    ///
    /// Fails if [`find`](Self::find) does, or if the system cannot load the file, for example because
    /// one of its dependencies is missing. Loading is tried once, and later calls return the same error.
    pub fn load(&self) -> Result<&Path, LoadError> {
        Ok(&self.loaded()?.path)
    }

    /// Whether the library loads and has this function.
    pub fn exports(&self, function: &str) -> bool {
        self.address(function).is_ok()
    }

    fn loaded(&self) -> Result<&Loaded, LoadError> {
        let loaded = self.loaded.get_or_init(|| {
            let path = self.find()?;
            match os::open(&path) {
                Ok(handle) => Ok(Loaded { path, handle }),
                Err(reason) => Err(Cause::Broken { path, reason }.into()),
            }
        });
        loaded.as_ref().map_err(Clone::clone)
    }

    fn address(&self, name: &str) -> Result<usize, LoadError> {
        let Loaded { path, handle } = self.loaded()?;
        // SAFETY: the symbol is only read as an address here.
        match unsafe { handle.get::<*const ()>(name) } {
            Ok(symbol) if !symbol.is_null() => Ok(*symbol as usize),
            _ => Err(Cause::NoSymbol { path: path.clone(), name: name.into() }.into()),
        }
    }
}

/// One function of a library, and the outcome of looking it up.
pub(crate) struct Symbol {
    library: &'static Library,
    name: &'static str,
    address: OnceLock<Result<usize, LoadError>>,
}

impl Symbol {
    pub(crate) const fn new(library: &'static Library, name: &'static str) -> Self {
        Self { library, name, address: OnceLock::new() }
    }

    #[inline]
    pub(crate) fn address(&self) -> Result<usize, LoadError> {
        self.address.get_or_init(|| self.library.address(self.name)).clone()
    }
}
