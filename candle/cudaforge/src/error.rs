//! The errors of a build. The variants are those of the original that can happen without a toolkit.

use std::path::PathBuf;
use std::{fmt, io};

/// The outcome of a step of a build.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a build failed.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// A compute capability is malformed.
    ComputeCapDetectionFailed(String),
    /// A file or a folder of kernels is missing.
    SourcePathNotFound(PathBuf),
    /// A file cannot be read, expanded or written.
    Io(io::Error),
    /// The build asks for something that the stand-in cannot do.
    InvalidConfig(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ComputeCapDetectionFailed(message) | Self::InvalidConfig(message) => f.write_str(message),
            Self::SourcePathNotFound(path) => write!(f, "there are no kernels at {}", path.display()),
            Self::Io(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}
