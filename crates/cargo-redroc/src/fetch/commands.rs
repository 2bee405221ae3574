//! The subcommands that work on the cache of fetched ROCm, and on a project's lock file.

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Subcommand;

use super::libraries::{HIP, LIBRARIES, package_names};
use super::lock_file::{self, LockFile};
use super::{Source, cache, fetch};
use crate::cli::Options;

#[derive(Subcommand)]
pub enum Command {
    /// Unpack Debian's ROCm packages into the cache, and print the folder.
    Fetch {
        /// hip, rocblas, hipblaslt, rocfft, rocrand, rocsolver, rocsparse, miopen, smi, or all. HIP always comes.
        #[arg(value_name = "LIBRARY")]
        libraries: Vec<String>,
        /// A further Debian package to unpack, with its dependencies.
        #[arg(long, value_name = "PACKAGE")]
        deb: Vec<String>,
    },
    /// Pin today's versions of ROCm's packages in redroc.lock, so that every later fetch gets the same ones.
    Lock {
        /// A further Debian package to pin, with its dependencies.
        #[arg(long, value_name = "PACKAGE")]
        deb: Vec<String>,
    },
    /// List or prune the cache. --rocm limits this to one release.
    #[command(subcommand)]
    Cache(CacheCommand),
}

#[derive(Subcommand)]
pub enum CacheCommand {
    /// Show what the cache holds, and how much space that takes.
    List,
    /// Remove superseded packages and unfinished downloads. What a running program uses stays.
    Prune {
        /// Remove the current packages too.
        #[arg(long)]
        all: bool,
    },
}

impl Command {
    pub fn run(&self, options: &Options) -> Result<ExitCode> {
        match self {
            Self::Fetch { libraries, deb } => {
                let root = fetch(&Source::from_options(options)?, libraries, deb)?;
                println!("{}", root.display());
            }
            Self::Lock { deb } => lock(options, deb)?,
            Self::Cache(CacheCommand::List) => cache::list(&redroc::cache_dir()?, options.rocm.as_deref()),
            Self::Cache(CacheCommand::Prune { all }) => {
                cache::prune(&redroc::cache_dir()?, options.rocm.as_deref(), *all)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Writes a lock file for every library that the release has, and prints its path. No package is downloaded.
///
/// An existing file is renewed in its place, and keeps its release and its further packages.
fn lock(options: &Options, debs: &[String]) -> Result<()> {
    ensure!(!options.offline, "a lock file is made from Debian's index, and --offline forbids fetching that");
    let earlier = LockFile::find()?;
    let source = Source::new(options, earlier.as_ref())?;
    let (path, mut extra) = match earlier {
        Some(earlier) => (earlier.path, earlier.extra),
        None => (std::env::current_dir()?.join(lock_file::FILE_NAME), BTreeSet::new()),
    };
    extra.extend(debs.iter().cloned());
    let mut wanted = package_names(&[], &Vec::from_iter(extra.iter().cloned()))?;

    let (suite, release) = source.find_suite(&mut source.open_archive(HIP)?, true)?;
    let mut resolution = suite
        .resolve(&wanted)
        .with_context(|| format!("Debian's {} cannot supply this for ROCm {release}", suite.name))?;
    for (library, packages) in LIBRARIES {
        let mut with_library = wanted.clone();
        with_library.extend(packages.iter().map(|&name| name.to_owned()));
        match suite.resolve(&with_library) {
            Ok(larger) => {
                wanted = with_library;
                resolution = larger;
            }
            Err(error) => eprintln!("redroc: leaving out {library}, which {} cannot supply: {error}", suite.name),
        }
    }

    let lock = LockFile::new(path, release, &suite, extra, resolution);
    lock.write()?;
    eprintln!("redroc: pinned {} packages of ROCm {release}, from {}", lock.packages.len(), suite.name);
    println!("{}", lock.path.display());
    Ok(())
}
