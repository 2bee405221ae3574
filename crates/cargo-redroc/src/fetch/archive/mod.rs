//! Finds ROCm's packages in Debian's archive and downloads them, with no need for apt.
//!
//! [`mirror`] says where the archive is, with the help of [`apt_files`], and [`transfer`] copies files from there.
//! The archive has several *suites*, such as `unstable`, each with its own version of HIP. [`index`] reads a suite's
//! list of packages once [`keys`] has checked its signature, and [`resolve`] finds in it what a package depends on.

mod apt_files;
mod index;
mod keys;
mod mirror;
mod resolve;
mod transfer;

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{Seek, SeekFrom};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use super::libraries::HIP;
use super::package::{Package, sha256_of};
use super::release::Version;
use apt_files::AptFiles;
use index::Index;
use keys::Keyring;
use mirror::Mirror;
pub use resolve::Resolution;
pub use transfer::Failure;
use transfer::{Client, Size};

/// A suite that has the wanted release of HIP.
pub struct Suite {
    pub name: &'static str,
    /// Its own index, and then that of the suite that it is laid over, if any.
    indexes: Vec<Rc<Index>>,
}

impl Suite {
    /// When the archive made the suite's index.
    pub fn date(&self) -> &str {
        &self.indexes[0].date
    }

    /// The wanted packages, and all that they depend on.
    pub fn resolve(&self, wanted: &BTreeSet<String>) -> Result<Resolution> {
        resolve::resolve(&self.indexes, wanted)
    }
}

/// Downloads packages. Unlike an [`Archive`], threads can share it.
pub struct Downloader {
    client: Client,
}

impl Downloader {
    /// Completes `file`, which may hold the start of the package, and checks it. `report` gets the bytes so far.
    pub fn download(&self, package: &Package, file: &Path, report: &dyn Fn(u64)) -> Result<()> {
        // What an earlier run or a broken transfer left may be wrong, so a bad file gets one fresh start.
        for _ in 0..2 {
            let opened = File::options().read(true).write(true).create(true).truncate(false).open(file);
            let mut output = opened.map_err(Failure::Write)?;
            if output.seek(SeekFrom::End(0))? < package.size {
                self.client.copy(&package.path, Size::Exactly(package.size), &mut output, report)?;
            }
            output.rewind()?;
            if sha256_of(output)? == package.sha256 {
                report(package.size);
                return Ok(());
            }
            fs::remove_file(file)?;
        }
        bail!("it has the wrong checksum: its SHA-256 should be {}", package.sha256)
    }

    pub fn url(&self) -> &str {
        &self.client.mirror.url
    }

    /// Saves the mirror that the user named, now that it has worked.
    pub fn remember_mirror(&self) {
        self.client.mirror.remember();
    }
}

pub struct Archive {
    pub downloader: Downloader,
    keyring: Keyring,
    /// The suites that have been read. One that the mirror lacks is `None`.
    indexes: HashMap<&'static str, Option<Rc<Index>>>,
}

impl Archive {
    /// Returns `None` if the machine has no mirror. `memory` is the file that remembers the one that the user named.
    pub fn open(chosen_mirror: Option<&str>, memory: &Path) -> Result<Option<Self>> {
        let apt = AptFiles::read();
        let Some(mirror) = Mirror::choose(chosen_mirror, memory, &apt)? else { return Ok(None) };
        let downloader = Downloader { client: Client::new(mirror, &apt)? };
        Ok(Some(Self { downloader, keyring: Keyring::load()?, indexes: HashMap::new() }))
    }

    fn index(&mut self, suite: &'static str) -> Result<Option<Rc<Index>>> {
        if !self.indexes.contains_key(suite) {
            let index = Index::download(&self.downloader.client, &self.keyring, suite)?;
            self.indexes.insert(suite, index.map(Rc::new));
        }
        Ok(self.indexes[suite].clone())
    }

    fn suite(&mut self, name: &'static str, index: Rc<Index>) -> Result<Suite> {
        let mut indexes = vec![index];
        // experimental is no whole distribution, only an overlay.
        if name == "experimental" {
            indexes.push(self.index("unstable")?.context("the mirror lacks unstable, on which experimental builds")?);
        }
        self.downloader.remember_mirror();
        Ok(Suite { name, indexes })
    }

    /// Finds the suite whose HIP is `wanted`, and returns it with its release.
    ///
    /// With `or_nearest`, the nearest release is taken if the wanted one is certainly gone. A suite that cannot be read
    /// or trusted leaves that in doubt, and so is an error.
    pub fn find(&mut self, wanted: Version, or_nearest: bool) -> Result<(Suite, Version)> {
        // Releases move from suite to suite. The likeliest goes first, since each try costs a download.
        let mut names = ["experimental", "unstable", "testing", "trixie", "stable"];
        let likeliest = match (wanted.major, wanted.minor) {
            (6, 4) => "unstable",
            (5, 7) => "trixie",
            _ => "experimental",
        };
        // `false` sorts first, and the others keep their order.
        names.sort_by_key(|&name| name != likeliest);

        let url = self.downloader.url().to_owned();
        let mut others = Vec::new();
        let mut findings = Vec::new();
        let mut is_in_doubt = false;
        for name in names {
            match self.index(name) {
                Ok(Some(index)) => {
                    let hip = index.versions(HIP).first().map(|hip| hip.version.clone());
                    match hip.as_deref().and_then(Version::of_package) {
                        Some(version) if version == wanted => return Ok((self.suite(name, index)?, version)),
                        Some(version) => others.push((version, name, index)),
                        None => {}
                    }
                    findings.push(format!("{name} has {}", hip.as_deref().unwrap_or("no HIP")));
                }
                Ok(None) => findings.push(format!("{name} is not there")),
                // The other suites would take as long to fail in the same way.
                Err(error) if matches!(error.downcast_ref(), Some(Failure::Connection(_))) => {
                    return Err(error.context(format!("cannot fetch ROCm {wanted} from {url}")));
                }
                Err(error) => {
                    is_in_doubt = true;
                    findings.push(format!("{name}: {error:#}"));
                }
            }
        }

        let findings = findings.join("\n  ");
        ensure!(!is_in_doubt, "no usable suite of {url} has ROCm {wanted}:\n  {findings}");
        match others.into_iter().min_by_key(|(version, ..)| version.distance_from(wanted)) {
            Some((version, name, index)) if or_nearest => Ok((self.suite(name, index)?, version)),
            _ => bail!(
                "no suite of {url} has ROCm {wanted}:\n  {findings}\n\
                 Choose another release with --rocm, or a snapshot archive with --mirror"
            ),
        }
    }
}
