//! Unpacks into the cache the libraries that the `cargo redroc` binary carries: the GPU emulator, the layer that runs
//! HIP on NVIDIA GPUs, and the two *shims* with which programs start under a fetched ROCm.
//!
//! `cargo install` installs only a binary, so `build.rs` builds them, and they are embedded here. A device's library is
//! written to a folder of its own under the names of the ROCm libraries that it stands in for. With that folder first
//! on the library path, a program loads it in their place.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};

/// A shared library that is embedded in this binary.
pub struct CarriedLibrary {
    bytes: &'static [u8],
    /// A hash of the bytes, which names the library's folder in the cache.
    digest: &'static str,
    /// The file's name, then the names of links to it.
    names: &'static [&'static str],
}

pub const HSA_RUNTIME: &str = "libhsa-runtime64.so.1";

pub static EMULATOR: CarriedLibrary = CarriedLibrary {
    bytes: include_bytes!(concat!(env!("OUT_DIR"), "/libredroc_emu.so")),
    digest: env!("EMULATOR_DIGEST"),
    names: &[HSA_RUNTIME, "libhsa-runtime64.so"],
};

pub static NVIDIA: CarriedLibrary = CarriedLibrary {
    bytes: include_bytes!(concat!(env!("OUT_DIR"), "/libredroc_nvidia.so")),
    digest: env!("NVIDIA_DIGEST"),
    names: &[
        "libamdhip64.so.7",
        "libamdhip64.so",
        "libhiprtc.so.7",
        "libhiprtc.so",
        "librocblas.so.5",
        "librocrand.so.1",
    ],
};

/// The shim that gives a fetched ROCm to child processes.
pub static HAND_OVER: CarriedLibrary = CarriedLibrary {
    bytes: include_bytes!(concat!(env!("OUT_DIR"), "/libredroc_hand_over.so")),
    digest: env!("SHIMS_DIGEST"),
    names: &["libredroc_hand_over.so"],
};

/// The shim that tells a program its own path.
pub static OWN_PATH: CarriedLibrary = CarriedLibrary {
    bytes: include_bytes!(concat!(env!("OUT_DIR"), "/libredroc_own_path.so")),
    digest: env!("SHIMS_DIGEST"),
    names: &["libredroc_own_path.so"],
};

impl CarriedLibrary {
    pub fn file_name(&self) -> &'static str {
        self.names[0]
    }

    /// Returns a folder that holds the library, writing it if it is missing or damaged.
    pub fn unpack(&self) -> Result<PathBuf> {
        let folder = redroc::cache_dir()?.join("devices").join(self.digest);
        self.write_to(&folder).with_context(|| crate::cache_is_unwritable(&folder))?;
        Ok(folder)
    }

    /// Other processes may be doing the same, or have the file loaded, so it is replaced only by a rename.
    fn write_to(&self, folder: &Path) -> io::Result<()> {
        let file_name = self.file_name();
        let file = folder.join(file_name);
        let is_intact = fs::read(&file).is_ok_and(|bytes| bytes == self.bytes);
        if !is_intact {
            fs::create_dir_all(folder)?;
            let staging = tempfile::tempdir_in(folder)?;
            let staged_file = staging.path().join("library");
            fs::write(&staged_file, self.bytes)?;
            fs::rename(staged_file, file)?;
        }

        for link_name in &self.names[1..] {
            let link = folder.join(link_name);
            // A link that an earlier run or another process has made will do.
            if let Err(error) = std::os::unix::fs::symlink(file_name, &link)
                && !link.exists()
            {
                return Err(error);
            }
        }
        Ok(())
    }
}
