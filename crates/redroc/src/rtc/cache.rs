//! Caches on disk the kernels that hipRTC compiles at run time.
//!
//! Each *job*, which is all the input of one compilation, has one file, named by its *key*: the SHA-256 of the job and
//! of what identifies the compiler.
//!
//! ```text
//! checksum: 32 bytes | code | log | a symbol for each name expression
//! ```
//!
//! Each part after the checksum starts with its length. A file appears by one rename, so writers need no lock. A file
//! that fails its checksum is simply compiled and written again. A cache that cannot be used only costs time, so
//! nothing here returns an error.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use super::job::{Job, OPTION_VARIABLES, Output};

/// Part of every key, so that another layout's entries are never found. The number is the layout's version.
const FORMAT: &[u8] = b"redroc rtc 5";
/// The cache's size, an arbitrary 1 GiB. Beyond that size, the entries that were written longest ago are removed. A
/// larger file is never read.
const MAX_BYTES: u64 = 1 << 30;
/// This variable changes the code for RDNA, so it is part of the key.
const WORKGROUP_MODE_VARIABLE: &str = "GPU_ENABLE_WGP_MODE";

/// One job's place in the cache. Its file need not exist.
pub(super) struct Entry {
    path: PathBuf,
    key: String,
}

/// Joins parts, each after its length as a little-endian `u64`. So different lists of parts never give the same bytes.
fn encode_parts<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for part in parts {
        bytes.extend((part.len() as u64).to_le_bytes());
        bytes.extend(part);
    }
    bytes
}

/// Undoes [`encode_parts`]. It gives `None` if a length goes beyond the end.
fn decode_parts(mut bytes: &[u8]) -> Option<Vec<&[u8]>> {
    let mut parts = Vec::new();
    while let Some((len, after_len)) = bytes.split_first_chunk() {
        let len = usize::try_from(u64::from_le_bytes(*len)).ok()?;
        let (part, rest) = after_len.split_at_checked(len)?;
        parts.push(part);
        bytes = rest;
    }
    Some(parts)
}

/// A text that changes with the compiler: hipRTC's file, and the variables that affect its output.
fn compiler_identity() -> Option<String> {
    let library = redroc_sys::hiprtc::LIBRARY.load().ok()?.canonicalize().ok()?;
    let file = library.metadata().ok()?;
    let variables = (OPTION_VARIABLES.map(std::env::var_os), std::env::var_os(WORKGROUP_MODE_VARIABLE));
    Some(format!("{:?}", (library, file.len(), file.modified().ok(), variables)))
}

/// The job's key, in hexadecimal. The architecture is among the job's options.
fn key_of(job: &Job, compiler: &str) -> String {
    let headers = encode_parts(job.headers.iter().flat_map(|header| [header.name.as_bytes(), header.text.as_bytes()]));
    let options = encode_parts(job.options.iter().map(|option| option.as_bytes()));
    // These are the name expressions: kernels' names in C++, such as `sum<float>`.
    let expressions = encode_parts(job.expressions.iter().map(|expression| expression.as_bytes()));
    let parts =
        [FORMAT, compiler.as_bytes(), job.name.as_bytes(), job.source.as_bytes(), &headers, &options, &expressions];
    Sha256::digest(encode_parts(parts)).iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Entry {
    /// The job's place in the cache, if it can have one.
    pub fn for_job(job: &Job) -> Option<Self> {
        if job.may_read_files() {
            return None;
        }
        let key = key_of(job, &compiler_identity()?);
        let path = crate::cache_dir().ok()?.join("rtc").join(&key);
        Some(Self { path, key })
    }

    /// What identifies the job.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The checksum covers the key too, so that a file under another entry's name does not pass.
    fn checksum(&self, body: &[u8]) -> [u8; 32] {
        Sha256::new().chain_update(&self.key).chain_update(body).finalize().into()
    }

    /// The cached output, if the file exists and is whole.
    pub fn read(&self) -> Option<Output> {
        let file = self.path.metadata().ok()?;
        if !file.is_file() || file.len() > MAX_BYTES {
            return None;
        }
        self.decode(&fs::read(&self.path).ok()?)
    }

    fn decode(&self, bytes: &[u8]) -> Option<Output> {
        let (checksum, body) = bytes.split_first_chunk()?;
        if *checksum != self.checksum(body) {
            return None;
        }

        let parts = decode_parts(body)?;
        let [code, log, symbols @ ..] = &parts[..] else { return None };
        let text = |bytes: &&[u8]| String::from_utf8_lossy(bytes).into_owned();
        Some(Output {
            code: code.to_vec(),
            log: text(log),
            symbols: symbols.iter().map(text).collect(),
            may_be_cached: true,
        })
    }

    /// Stores the output, if the cache can be written.
    pub fn write(&self, output: &Output) {
        let _ = self.try_write(output);
    }

    fn try_write(&self, output: &Output) -> io::Result<()> {
        let Some(folder) = self.path.parent() else { return Ok(()) };
        let mut parts = vec![&output.code[..], output.log.as_bytes()];
        parts.extend(output.symbols.iter().map(String::as_bytes));
        let body = encode_parts(parts);

        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&[&self.checksum(&body)[..], &body].concat())?;
        file.persist(&self.path)?;
        remove_oldest_files(folder, MAX_BYTES)
    }
}

/// A file in the cache's folder. These sort by age, the oldest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct CachedFile {
    modified: SystemTime,
    len: u64,
    path: PathBuf,
}

impl CachedFile {
    fn of(entry: fs::DirEntry) -> Option<Self> {
        let metadata = entry.metadata().ok()?;
        Some(Self { modified: metadata.modified().ok()?, len: metadata.len(), path: entry.path() })
    }
}

/// Keeps the newest files that fit in `limit` bytes together, and removes the rest.
fn remove_oldest_files(folder: &Path, limit: u64) -> io::Result<()> {
    let mut files: Vec<CachedFile> = fs::read_dir(folder)?.flatten().filter_map(CachedFile::of).collect();
    files.sort();

    let mut total = 0;
    for file in files.iter().rev() {
        total += file.len;
        if total > limit {
            fs::remove_file(&file.path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use redroc_tests::{survives_damage, within_budget};

    use super::*;

    #[test]
    fn a_damaged_entry_is_never_served() {
        let folder = tempfile::tempdir().unwrap();
        let entry = Entry { path: folder.path().join("key"), key: "key".into() };
        entry.write(&Output {
            code: vec![7; 40],
            log: "log".into(),
            symbols: vec!["a".into(), "b".into()],
            may_be_cached: true,
        });
        let whole = fs::read(&entry.path).unwrap();
        // `survives_damage` passes the whole file, which must be accepted, and then 1000 randomly damaged copies. That
        // number and the entry's contents are arbitrary.
        survives_damage(&whole, 1000, |bytes| entry.decode(bytes).inspect(|_| assert_eq!(bytes, whole)).is_some());
        // The parts, which follow the 32 bytes of the checksum, are checked even where the checksum is right.
        survives_damage(&whole[32..], 1000, |body| entry.decode(&[&entry.checksum(body), body].concat()).is_some());

        // A file over the limit is not even read: `within_budget` fails if more than a few megabytes are allocated.
        fs::File::options().write(true).open(&entry.path).unwrap().set_len(MAX_BYTES + 1).unwrap();
        assert!(within_budget(|| entry.read()).is_none());
    }

    #[test]
    fn the_oldest_entries_go_when_the_cache_is_full() {
        let folder = tempfile::tempdir().unwrap();
        for (age, name) in [(3, "old"), (1, "new"), (2, "middle")] {
            let mut file = fs::File::create(folder.path().join(name)).unwrap();
            file.write_all(&[0; 100]).unwrap();
            file.set_modified(SystemTime::now() - std::time::Duration::from_secs(age)).unwrap();
        }
        // There is room for two of the three files.
        remove_oldest_files(folder.path(), 250).unwrap();
        assert_eq!(["old", "middle", "new"].map(|name| folder.path().join(name).exists()), [false, true, true]);
    }
}
