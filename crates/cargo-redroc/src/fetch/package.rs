//! Describes one `.deb` file of Debian's archive, as an index, a lock file and the cache's records all do.

use std::io::{self, Read};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[derive(Clone, Serialize, Deserialize, Hash)]
pub struct Package {
    pub name: String,
    pub version: String,
    /// Its name in the cache: `NAME_VERSION_ARCHITECTURE.deb`.
    pub file: String,
    pub size: u64,
    /// Its path in the archive. The records of redroc 0.1.0 have neither this nor the checksum.
    #[serde(default)]
    pub path: String,
    #[serde(default)]
    pub sha256: String,
}

impl Package {
    /// Checks that the package can be verified, and that its names stay within the cache and the archive.
    pub fn validate(&self) -> Result<()> {
        let Self { name, file, path, sha256, .. } = self;
        let is_plain_name = |part: &str| !matches!(part, "" | "." | "..") && !part.contains(['/', '\0']);
        ensure!(is_plain_name(file), "{name} has the file name `{file}`, which points outside the cache");
        let is_inside = path.trim_start_matches("./").split('/').all(is_plain_name);
        ensure!(is_inside, "{name} has the path `{path}`, which points outside the archive");
        ensure!(sha256.len() == 64 && sha256.bytes().all(|c| c.is_ascii_hexdigit()), "{name} has no SHA-256");
        Ok(())
    }
}

/// The SHA-256 of some data, in hexadecimal.
pub fn sha256_of(mut data: impl Read) -> io::Result<String> {
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 256 << 10];
    loop {
        match data.read(&mut buffer)? {
            0 => return Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()),
            count => hasher.update(&buffer[..count]),
        }
    }
}
