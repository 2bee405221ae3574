//! The device libraries inside this binary, and their unpacking into the cache.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

/// A shared library that stands in for some of ROCm's.
pub struct Carried {
    bytes: &'static [u8],
    digest: &'static str,
    /// The file's name, then the names of links to it.
    names: &'static [&'static str],
}

pub const HSA_RUNTIME: &str = "libhsa-runtime64.so.1";

pub static EMULATOR: Carried = Carried {
    bytes: include_bytes!(concat!(env!("OUT_DIR"), "/libredroc_emu.so")),
    digest: env!("EMULATOR_DIGEST"),
    names: &[HSA_RUNTIME, "libhsa-runtime64.so"],
};

pub static NVIDIA: Carried = Carried {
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

impl Carried {
    /// Returns a folder that holds the library, writing it if it is missing or damaged.
    pub fn unpack(&self) -> Result<PathBuf> {
        let folder = redroc::cache_dir()?.join("devices").join(self.digest);
        let write = || -> std::io::Result<()> {
            let file = folder.join(self.names[0]);
            if fs::read(&file).ok().as_deref() != Some(self.bytes) {
                fs::create_dir_all(&folder)?;
                let staging = tempfile::tempdir_in(&folder)?;
                fs::write(staging.path().join("library"), self.bytes)?;
                fs::rename(staging.path().join("library"), file)?;
            }
            for link in &self.names[1..] {
                match std::os::unix::fs::symlink(self.names[0], folder.join(link)) {
                    Err(error) if !folder.join(link).exists() => return Err(error),
                    _ => {}
                }
            }
            Ok(())
        };
        write()
            .with_context(|| format!("cannot write to {}; REDROC_CACHE_DIR names another cache", folder.display()))?;
        Ok(folder)
    }
}
