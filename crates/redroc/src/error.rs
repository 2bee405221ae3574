//! The error type of the whole crate.
//!
//! An [`Error`] has an [`ErrorKind`] for programs and a message for people. The message is built from the inside out:
//! the failing step states the cause, and each caller may put what it was doing in front. The details are boxed, so
//! that a `Result<()>` is one word.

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
    /// What a ROCm call returned.
    status: Option<i32>,
    /// The compiler's log, which is never empty.
    log: Option<String>,
    /// The row at which a factorisation failed.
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

    fn details(&self) -> &Details {
        &self.0
    }

    #[cfg(feature = "hip")]
    fn details_mut(&mut self) -> &mut Details {
        &mut self.0
    }

    /// An error of the kind [`ErrorKind::InvalidArgument`].
    #[cold]
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.details().kind
    }

    /// The status code, if a ROCm call returned one.
    pub fn status(&self) -> Option<i32> {
        self.details().status
    }

    /// The compiler's log, if source failed to compile.
    pub fn log(&self) -> Option<&str> {
        self.details().log.as_deref()
    }

    /// The row, from 0, of the first pivot that showed a matrix to be [singular](ErrorKind::Singular) or
    /// [not positive definite](ErrorKind::NotPositiveDefinite).
    pub fn pivot(&self) -> Option<usize> {
        self.details().pivot
    }

    #[cfg(any(feature = "solver", feature = "sparse"))]
    pub(crate) fn with_pivot(mut self, row: Option<usize>) -> Self {
        self.details_mut().pivot = row;
        self
    }
}

#[cfg(feature = "hip")]
impl Error {
    /// The error for a C function, `call`, that returned a failing status.
    ///
    /// `name` is the status's name, if the bindings know it. `advice` follows in the message, unless it is empty.
    #[cold]
    pub(crate) fn from_status(kind: ErrorKind, call: &str, status: i32, name: Option<&str>, advice: &str) -> Self {
        let mut message = match name {
            Some(name) => format!("{call} failed with {name} ({status})"),
            None => format!("{call} failed with status {status}"),
        };
        if !advice.is_empty() {
            message = format!("{message}: {advice}");
        }

        let mut error = Self::new(kind, message);
        error.details_mut().status = Some(status);
        error
    }

    /// Puts what was being done, or to what, in front of the message, as in "`doing`: message".
    #[cold]
    pub(crate) fn prefixed(mut self, doing: impl fmt::Display) -> Self {
        self.details_mut().message = format!("{doing}: {}", self.details().message);
        self
    }

    /// Adds a sentence of advice to the end of the message.
    #[cfg(feature = "dnn")]
    #[cold]
    pub(crate) fn with_advice(mut self, advice: &str) -> Self {
        self.details_mut().message += &format!(". {advice}");
        self
    }

    /// Attaches the compiler's log, unless that is empty.
    pub(crate) fn with_log(mut self, log: String) -> Self {
        self.details_mut().log = Some(log).filter(|log| !log.is_empty());
        self
    }
}

#[cfg(feature = "solver")]
impl Error {
    /// Each member of a batch whose values made a solver fail, in order. Other errors have none.
    pub fn failures(&self) -> &[crate::solver::Failure] {
        &self.details().failures
    }

    pub(crate) fn with_failures(mut self, failures: Vec<crate::solver::Failure>) -> Self {
        self.details_mut().failures = failures;
        self
    }
}

impl From<LoadError> for Error {
    #[cold]
    fn from(error: LoadError) -> Self {
        // A library that loads but lacks a function is an older release.
        let kind = if error.is_missing_symbol() { ErrorKind::Unsupported } else { ErrorKind::Unavailable };
        Self::new(kind, error.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.details().message)?;
        if let Some(log) = self.log() {
            write!(f, "\n{log}")?;
        }
        Ok(())
    }
}

/// Prints the kind and the message as plain text, since this is what `unwrap` and a failing `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.details().kind)
    }
}

impl std::error::Error for Error {}
