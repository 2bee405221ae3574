//! The subcommands that work on the cache of fetched ROCm.

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use super::{Source, fetch};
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
}

impl Command {
    pub fn run(&self, options: &Options) -> Result<ExitCode> {
        match self {
            Self::Fetch { libraries, deb } => {
                let root = fetch(&Source::from_options(options)?, libraries, deb)?;
                println!("{}", root.display());
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
