//! The checks of arguments that the sparse routines share, and the errors for a bad pivot.

pub(super) use crate::hip::library::check::{length, shape, single, square};
use crate::{Error, ErrorKind, Result};

/// Refuses a `count` above `max`, past which rocSPARSE's 32-bit arithmetic could wrap. `what` is a plural noun.
pub(super) fn at_most(what: &str, count: usize, max: usize) -> Result<()> {
    if count <= max {
        return Ok(());
    }
    Err(Error::invalid(format!("{count} {what} are too many: rocSPARSE is safe up to {max}")))
}

/// The error for a pivot that makes the matrix singular. `fault` completes "the pivot of row 3 is …".
#[cold]
pub(super) fn bad_pivot(row: usize, fault: &str) -> Error {
    Error::new(ErrorKind::Singular, format!("the pivot of row {row} is {fault}")).with_pivot(Some(row))
}

/// Changes the kind of a [`bad_pivot`] error, and leaves any other error alone. In a Cholesky factorisation, every
/// bad pivot shows that the matrix is not positive definite.
#[cold]
pub(super) fn as_not_positive_definite(error: Error) -> Error {
    match error.pivot() {
        None => error,
        row => Error::new(ErrorKind::NotPositiveDefinite, error.to_string()).with_pivot(row),
    }
}
