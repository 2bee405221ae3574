//! The one error type.

use std::fmt;

use redroc_sys::LoadError;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. Its text names the call, the cause and, where one is known, the remedy.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    status: Option<i32>,
    log: Option<String>,
    pivot: Option<usize>,
    #[cfg(feature = "solver")]
    failures: Vec<crate::solver::Failure>,
}

/// The kinds of [`Error`] that a program may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// ROCm or a GPU is missing.
    Unavailable,
    /// This ROCm release or this GPU cannot do it.
    Unsupported,
    /// The call was refused for its arguments or its timing, and did nothing. That includes sizes
    /// beyond what a library can count.
    InvalidArgument,
    /// Device or host memory ran out.
    OutOfMemory,
    /// Kernel source did not compile; see [`Error::log`].
    Compile,
    /// A code object is damaged, or is for another GPU.
    InvalidCode,
    /// A module has no kernel or variable of that name.
    NotFound,
    /// A kernel or a callback failed while it ran.
    Fault,
    /// A matrix is singular, or lacks full rank: a pivot is exactly zero, or a sparse matrix stores none.
    Singular,
    /// A matrix is not positive definite.
    NotPositiveDefinite,
    /// An iteration ran out of steps.
    NotConverged,
    /// A file could not be read or written.
    Io,
    /// A library failed in some other way; see [`Error::status`].
    Other,
}

impl Error {
    /// An error of your own, for code that builds on this crate and returns its [`Result`].
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            status: None,
            log: None,
            pivot: None,
            #[cfg(feature = "solver")]
            failures: Vec::new(),
        }))
    }

    #[cold]
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The status code, if a ROCm call returned one.
    pub fn status(&self) -> Option<i32> {
        self.0.status
    }

    /// The compiler's log, if source failed to compile.
    pub fn log(&self) -> Option<&str> {
        self.0.log.as_deref()
    }

    /// The row, from 0, of the first pivot that showed a matrix to be [singular](ErrorKind::Singular) or
    /// [not positive definite](ErrorKind::NotPositiveDefinite).
    pub fn pivot(&self) -> Option<usize> {
        self.0.pivot
    }

    #[cfg(any(feature = "solver", feature = "sparse"))]
    pub(crate) fn with_pivot(mut self, row: Option<usize>) -> Self {
        self.0.pivot = row;
        self
    }
}

#[cfg(feature = "hip")]
impl Error {
    /// A library call returned a failing status, whose name the headers may not know.
    #[cold]
    pub(crate) fn from_status(kind: ErrorKind, call: &str, status: i32, name: Option<&str>, advice: &str) -> Self {
        let status_text = name.map_or_else(|| format!("status {status}"), |name| format!("{name} ({status})"));
        let mut error = Self::new(
            kind,
            format!("{call} failed with {status_text}{}{advice}", if advice.is_empty() { "" } else { ": " }),
        );
        error.0.status = Some(status);
        error
    }

    /// Says first what was being done.
    #[cold]
    pub(crate) fn while_(mut self, doing: impl fmt::Display) -> Self {
        self.0.message = format!("{doing}: {}", self.0.message);
        self
    }

    #[cfg(feature = "hip")]
    pub(crate) fn with_log(mut self, log: String) -> Self {
        self.0.log = Some(log).filter(|log| !log.is_empty());
        self
    }
}

#[cfg(feature = "solver")]
impl Error {
    /// Each member of a batch whose values made a solver fail, in order. Other errors have none.
    pub fn failures(&self) -> &[crate::solver::Failure] {
        &self.0.failures
    }

    pub(crate) fn with_failures(mut self, failures: Vec<crate::solver::Failure>) -> Self {
        self.0.failures = failures;
        self
    }
}

impl From<LoadError> for Error {
    #[cold]
    fn from(error: LoadError) -> Self {
        Self::new(
            if error.is_missing_symbol() { ErrorKind::Unsupported } else { ErrorKind::Unavailable },
            error.to_string(),
        )
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        self.log().map_or(Ok(()), |log| write!(f, "\n{log}"))
    }
}

/// Readable, since this is what `unwrap` and a failing `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {}
