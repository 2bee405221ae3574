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
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use super::defence;
use super::job::{Job, OPTION_VARIABLES, Output};
use super::storage::{decode_parts, encode_parts, hexadecimal, replace_file};

/// Part of every key, so that another layout's entries are never found. The number is the layout's version.
const FORMAT: &[u8] = b"redroc rtc 5";
/// The cache's size, an arbitrary 1 GiB. Beyond that size, the entries that were written longest ago are removed. A
/// larger file is never read.
const MAX_BYTES: u64 = 1 << 30;
/// How much of hipRTC's file is hashed. That is all of it in HIP 6 and 7. HIP 5 has hipRTC inside its far larger
/// runtime, whose build ID is near the start.
const IDENTIFYING_BYTES: u64 = 1 << 20;
/// This variable changes the code for RDNA, so it is part of the key.
const WORKGROUP_MODE_VARIABLE: &str = "GPU_ENABLE_WGP_MODE";

/// One job's place in the cache. Its file need not exist.
pub(super) struct Entry {
    path: PathBuf,
    key: String,
}

/// The values of the variables that affect the compiler's output. One that is not set has no part.
pub(super) fn compiler_variables() -> Vec<u8> {
    let value = |name| std::env::var_os(name).map(|value| value.into_encoded_bytes());
    let names = OPTION_VARIABLES.into_iter().chain([WORKGROUP_MODE_VARIABLE]);
    encode_parts(names.map(|name| encode_parts(value(name))))
}

/// Bytes that change with hipRTC's file: its path, its length, and a hash of its start. Its date is no part of them,
/// since building or unpacking a container's image may change that.
fn identity_of(library: &Path) -> io::Result<Vec<u8>> {
    let path = library.canonicalize()?;
    let file = fs::File::open(&path)?;
    let len = file.metadata()?.len();
    let mut start = Vec::new();
    file.take(IDENTIFYING_BYTES).read_to_end(&mut start)?;
    Ok(encode_parts([path.as_os_str().as_encoded_bytes(), &len.to_le_bytes(), &Sha256::digest(start)]))
}

/// The [identity](identity_of) of the hipRTC that this process has loaded.
fn compiler_identity() -> Option<&'static [u8]> {
    static IDENTITY: OnceLock<Vec<u8>> = OnceLock::new();
    if let Some(identity) = IDENTITY.get() {
        return Some(identity);
    }
    let identity = identity_of(redroc_sys::hiprtc::LIBRARY.load().ok()?).ok()?;
    Some(IDENTITY.get_or_init(|| identity))
}

/// The job's key, in hexadecimal. The architecture is among the job's options.
fn key_of(job: &Job, compiler: &[u8]) -> String {
    let headers = encode_parts(job.headers.iter().flat_map(|header| [header.name.as_bytes(), header.text.as_bytes()]));
    let options = encode_parts(job.options.iter().map(|option| option.as_bytes()));
    // These are the name expressions: kernels' names in C++, such as `sum<float>`.
    let expressions = encode_parts(job.expressions.iter().map(|expression| expression.as_bytes()));
    let parts = [
        FORMAT,
        &defence::REVISION.to_le_bytes(),
        compiler,
        &compiler_variables(),
        job.name.as_bytes(),
        job.source.as_bytes(),
        &headers,
        &options,
        &expressions,
    ];
    hexadecimal(&Sha256::digest(encode_parts(parts)))
}

impl Entry {
    /// The job's place in the cache, if it can have one.
    pub fn for_job(job: &Job) -> Option<Self> {
        if job.may_read_files() {
            return None;
        }
        let key = key_of(job, compiler_identity()?);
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
        replace_file(&self.path, &[&self.checksum(&body)[..], &body].concat())?;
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
    use std::io::Write;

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
    fn the_compiler_is_known_by_its_contents_and_not_by_its_date() {
        let library = tempfile::NamedTempFile::new().unwrap();
        fs::write(&library, "one build").unwrap();
        let identity = identity_of(library.path()).unwrap();
        library.as_file().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        assert_eq!(identity_of(library.path()).unwrap(), identity);
        fs::write(&library, "new build").unwrap();
        assert_ne!(identity_of(library.path()).unwrap(), identity);
    }

    #[test]
    #[cfg(unix)]
    fn an_entry_is_as_readable_as_any_new_file() {
        use std::os::unix::fs::MetadataExt;

        let folder = tempfile::tempdir().unwrap();
        let entry = Entry { path: folder.path().join("key"), key: "key".into() };
        entry.write(&Output { code: Vec::new(), log: String::new(), symbols: Vec::new(), may_be_cached: true });
        let usual_mode = fs::File::create(folder.path().join("usual")).unwrap().metadata().unwrap().mode();
        // Only the owner may write to it, whatever the umask.
        assert_eq!(entry.path.metadata().unwrap().mode(), usual_mode & !0o022);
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
