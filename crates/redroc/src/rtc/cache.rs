//! Compiled code on disk.
//!
//! An entry is a checksum followed by length-prefixed parts. It appears by one rename, so writers
//! need no lock, and one that fails its checksum is simply compiled and written again. A cache that
//! cannot be used only costs time.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use super::job::{Job, OPTION_VARIABLES, Output};

/// Part of every key, so that another layout's entries are never found.
const FORMAT: &[u8] = b"redroc rtc 5";
/// Beyond this, the entries that were written longest ago are removed, and a single one is not read.
const MAX_BYTES: u64 = 1 << 30;
/// It changes the code for RDNA.
const WORKGROUP_MODE_VARIABLE: &str = "GPU_ENABLE_WGP_MODE";

pub(super) struct Entry {
    path: PathBuf,
    key: String,
}

fn join<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    parts
        .into_iter()
        .flat_map(|part| (part.len() as u64).to_le_bytes().into_iter().chain(part.iter().copied()))
        .collect()
}

fn split(mut bytes: &[u8]) -> Option<Vec<&[u8]>> {
    let mut parts = Vec::new();
    while let Some((len, rest)) = bytes.split_first_chunk() {
        let part;
        (part, bytes) = rest.split_at_checked(u64::from_le_bytes(*len).try_into().ok()?)?;
        parts.push(part);
    }
    Some(parts)
}

impl Entry {
    /// The job's place in the cache, if it can have one.
    pub fn for_job(job: &Job) -> Option<Self> {
        if job.may_read_files() {
            return None;
        }
        let library = redroc_sys::hiprtc::LIBRARY.load().ok()?.canonicalize().ok()?;
        let file = library.metadata().ok()?;
        let variables = (OPTION_VARIABLES.map(std::env::var_os), std::env::var_os(WORKGROUP_MODE_VARIABLE));
        let compiler = format!("{:?}", (library, file.len(), file.modified().ok(), variables));
        let lists = [
            join(job.headers.iter().flat_map(|(name, text)| [name.as_bytes(), text.as_bytes()])),
            join(job.options.iter().map(|option| option.as_bytes())),
            join(job.expressions.iter().map(|expression| expression.as_bytes())),
        ];
        let parts =
            [FORMAT, compiler.as_bytes(), job.name.as_bytes(), job.source.as_bytes(), &lists[0], &lists[1], &lists[2]];
        let key: String = Sha256::digest(join(parts)).iter().map(|byte| format!("{byte:02x}")).collect();
        Some(Self { path: crate::cache_dir().ok()?.join("rtc").join(&key), key })
    }

    /// What identifies the job.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Covers the key too, so that an entry under another's name does not pass.
    fn checksum(&self, body: &[u8]) -> [u8; 32] {
        Sha256::new().chain_update(&self.key).chain_update(body).finalize().into()
    }

    pub fn read(&self) -> Option<Output> {
        let file = self.path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_BYTES);
        self.open(&file.and_then(|_| fs::read(&self.path).ok())?)
    }

    fn open(&self, bytes: &[u8]) -> Option<Output> {
        let (_, body) = bytes.split_first_chunk().filter(|(checksum, body)| **checksum == self.checksum(body))?;
        let text = |bytes: &&[u8]| String::from_utf8_lossy(bytes).into_owned();
        let [code, log, symbols @ ..] = &split(body)?[..] else { return None };
        Some(Output {
            code: code.to_vec(),
            log: text(log),
            symbols: symbols.iter().map(text).collect(),
            may_be_cached: true,
        })
    }

    pub fn write(&self, output: &Output) {
        let body = join(
            [&output.code[..], output.log.as_bytes()].into_iter().chain(output.symbols.iter().map(String::as_bytes)),
        );
        let Some(folder) = self.path.parent() else { return };
        let write = || -> io::Result<()> {
            fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&[&self.checksum(&body)[..], &body].concat())?;
            file.persist(&self.path)?;
            shrink(folder, MAX_BYTES)
        };
        let _ = write();
    }
}

fn shrink(folder: &Path, limit: u64) -> io::Result<()> {
    let describe = |entry: fs::DirEntry| {
        entry.metadata().ok().and_then(|file| Some((file.modified().ok()?, file.len(), entry.path())))
    };
    let mut files: Vec<(SystemTime, u64, PathBuf)> = fs::read_dir(folder)?.flatten().filter_map(describe).collect();
    files.sort();
    let mut total = 0;
    for (_, len, path) in files.iter().rev() {
        total += len;
        if total > limit {
            fs::remove_file(path)?;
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
        survives_damage(&whole, 1000, |bytes| entry.open(bytes).inspect(|_| assert_eq!(bytes, whole)).is_some());
        // The parts are checked even where the checksum is right.
        survives_damage(&whole[32..], 1000, |body| entry.open(&[&entry.checksum(body), body].concat()).is_some());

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
        shrink(folder.path(), 250).unwrap();
        assert_eq!(["old", "middle", "new"].map(|name| folder.path().join(name).exists()), [false, true, true]);
    }
}
