//! Downloads and checks the list of a suite's packages.
//!
//! Trust runs down a chain. A trusted key signs the suite's `InRelease` file. That gives the size and SHA-256 of the
//! `Packages` file, which in turn gives those of each package.

use std::collections::HashMap;
use std::io::Read;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};

use super::keys::Keyring;
use super::mirror::BadDate;
use super::transfer::{Client, Failure, Size};
use crate::fetch::package::{Package, sha256_of};
use crate::fetch::unpack::decompress;

const PACKAGES_FOLDER: &str = "main/binary-amd64";
/// Debian's `InRelease` files have about 200 kB, and its `Packages` files about 65 MB once expanded.
const MAX_RELEASE_BYTES: u64 = 16 << 20;
const MAX_PACKAGES_BYTES: u64 = 512 << 20;
/// How far the machine's clock may lag behind the archive's.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(600);

/// What an index says about one version of a package.
#[derive(Default)]
pub struct Entry {
    pub name: String,
    pub version: String,
    /// The fields `Pre-Depends` and `Depends`, joined.
    pub depends: String,
    pub provides: String,
    architecture: String,
    path: String,
    size: u64,
    sha256: String,
}

impl Entry {
    fn parse(stanza: &str) -> Self {
        let mut entry = Self::default();
        for (name, value) in fields(stanza) {
            match name {
                "Package" => entry.name = value.into(),
                "Version" => entry.version = value.into(),
                "Depends" | "Pre-Depends" => entry.depends.extend([value, ","]),
                "Provides" => entry.provides = value.into(),
                "Architecture" => entry.architecture = value.into(),
                "Filename" => entry.path = value.into(),
                "Size" => entry.size = value.parse().unwrap_or_default(),
                "SHA256" => entry.sha256 = value.into(),
                _ => {}
            }
        }
        entry
    }

    pub fn package(&self) -> Result<Package> {
        let package = Package {
            name: self.name.clone(),
            version: self.version.clone(),
            // This is the name that apt gives a download, which caches of redroc 0.1.0 have.
            file: format!("{}_{}_{}.deb", self.name, self.version.replace(':', "%3a"), self.architecture),
            size: self.size,
            path: self.path.clone(),
            sha256: self.sha256.clone(),
        };
        package.validate()?;
        Ok(package)
    }
}

pub struct Index {
    /// When the archive made it.
    pub date: String,
    /// The versions of each package, with the newest first.
    entries: HashMap<String, Vec<Entry>>,
}

impl Index {
    /// Returns `None` if the mirror has no such suite.
    pub fn download(client: &Client, keyring: &Keyring, suite: &str) -> Result<Option<Self>> {
        let path = format!("dists/{suite}/InRelease");
        let signed = match client.read(&path, Size::AtMost(MAX_RELEASE_BYTES)) {
            Err(Failure::Absent) => return Ok(None),
            outcome => outcome.with_context(|| format!("cannot download {path}"))?,
        };
        let refusal = || format!("{path} is refused");
        let release = keyring.verify(&signed).with_context(refusal)?;
        check_name(&release, suite).with_context(refusal)?;
        match (check_dates(&release), client.mirror.on_bad_date) {
            (Ok(()), _) | (_, BadDate::Accept) => {}
            (Err(error), BadDate::Warn) => {
                eprintln!("redroc: warning: using {path} from the mirror that you named, although {error:#}");
            }
            (Err(error), BadDate::Refuse) => {
                bail!("{}: {error:#}. For an archive that is frozen on purpose, name it with --mirror", refusal())
            }
        }

        let packages = download_packages(client, suite, &release)?;
        Ok(Some(Self::parse(field(&release, "Date").unwrap_or_default(), &packages)))
    }

    pub fn parse(date: &str, packages: &str) -> Self {
        let mut entries: HashMap<String, Vec<Entry>> = HashMap::new();
        let mut start = 0;
        for end in memchr::memmem::find_iter(packages.as_bytes(), "\n\n").chain([packages.len()]) {
            let entry = Entry::parse(&packages[start..end]);
            start = end;
            let versions = entries.entry(entry.name.clone()).or_insert_with(|| Vec::with_capacity(1));
            versions.push(entry);
            versions.sort_by(|a, b| deb_version::compare_versions(&b.version, &a.version));
        }
        Self { date: date.to_owned(), entries }
    }

    /// The versions of a package, with the newest first.
    pub fn versions(&self, name: &str) -> &[Entry] {
        self.entries.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values().flatten()
    }
}

/// Keeps a mirror from passing off one signed suite as another.
fn check_name(release: &str, suite: &str) -> Result<()> {
    let names = ["Suite", "Codename"].map(|name| field(release, name).unwrap_or_default());
    ensure!(names.contains(&suite), "it is the index of the suite `{}`, not of `{suite}`", names[0]);
    Ok(())
}

/// Keeps a mirror from serving old packages for ever.
fn check_dates(release: &str) -> Result<()> {
    let parse = |date: &str| {
        let in_gmt = date.replace("UTC", "GMT").replace("+0000", "GMT");
        httpdate::parse_http_date(&in_gmt).with_context(|| format!("cannot read its date `{date}`"))
    };
    let now = SystemTime::now();
    if let Some(date) = field(release, "Date") {
        ensure!(parse(date)? <= now + CLOCK_TOLERANCE, "it is dated {date}, in the future; check this machine's clock");
    }
    if let Some(date) = field(release, "Valid-Until") {
        ensure!(now <= parse(date)?, "it expired on {date}, so the mirror is frozen or this machine's clock is wrong");
    }
    Ok(())
}

/// Downloads the best compressed form of `Packages` that both the signed `release` and the mirror have.
fn download_packages(client: &Client, suite: &str, release: &str) -> Result<String> {
    let folder = format!("dists/{suite}/{PACKAGES_FOLDER}");
    let mut outcome = Err(anyhow::anyhow!("dists/{suite}/InRelease gives no SHA-256 for {PACKAGES_FOLDER}/Packages"));
    for name in ["Packages.xz", "Packages.gz", "Packages.zst", "Packages"] {
        let Some((sha256, size)) = listed_file(release, &format!("{PACKAGES_FOLDER}/{name}")) else { continue };
        ensure!(size <= MAX_PACKAGES_BYTES, "{folder}/{name} is too large");

        // The copy that is named by its hash stays in place while the mirror is being updated.
        let by_hash = (field(release, "Acquire-By-Hash") == Some("yes")).then(|| format!("by-hash/SHA256/{sha256}"));
        for file in by_hash.as_deref().into_iter().chain([name]) {
            match client.read(&format!("{folder}/{file}"), Size::Exactly(size)) {
                Ok(bytes) => {
                    return expand(name, &bytes, sha256).with_context(|| format!("{folder}/{name} is refused"));
                }
                Err(failure) => {
                    let may_be_elsewhere = matches!(failure, Failure::Absent | Failure::Status(403));
                    outcome = Err(failure).with_context(|| format!("cannot download {folder}/{name}"));
                    if !may_be_elsewhere {
                        return outcome;
                    }
                }
            }
        }
    }
    outcome
}

/// The SHA-256 and the size that `release` gives for a file.
fn listed_file<'a>(release: &'a str, path: &str) -> Option<(&'a str, u64)> {
    field(release, "SHA256")?.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [sha256, size, listed] if listed == path => Some((sha256, size.parse().ok()?)),
        _ => None,
    })
}

fn expand(name: &str, bytes: &[u8], sha256: &str) -> Result<String> {
    ensure!(sha256_of(bytes)? == sha256, "it has the wrong checksum. The mirror may be in the middle of an update");
    let mut text = Vec::new();
    decompress(name, bytes)?.take(MAX_PACKAGES_BYTES).read_to_end(&mut text)?;
    ensure!((text.len() as u64) < MAX_PACKAGES_BYTES, "it is too large");
    Ok(String::from_utf8(text).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
}

/// The `Name: value` pairs of a *stanza*, which is a paragraph of Debian's control format. A value goes on over the
/// indented lines that follow it.
fn fields(stanza: &str) -> impl Iterator<Item = (&str, &str)> {
    let line_ends = memchr::memchr_iter(b'\n', stanza.as_bytes());
    let field_ends = line_ends.filter(|&end| !matches!(stanza.as_bytes().get(end + 1), Some(b' ' | b'\t')));
    let mut start = 0;
    field_ends.chain([stanza.len()]).filter_map(move |end| {
        let text = stanza.get(start..end)?;
        start = end + 1;
        let colon = memchr::memchr(b':', text.as_bytes())?;
        Some((&text[..colon], text[colon + 1..].trim_ascii()))
    })
}

pub fn field<'a>(stanza: &'a str, name: &str) -> Option<&'a str> {
    fields(stanza).find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}
