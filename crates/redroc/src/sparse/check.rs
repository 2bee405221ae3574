//! The checks that the routines share.

pub(super) use crate::hip::library::check::{length, shape, single, square};
use crate::{Error, ErrorKind, Result};

pub(super) fn at_most(what: &str, count: usize, most: usize) -> Result<()> {
    if count <= most {
        return Ok(());
    }
    Err(Error::invalid(format!("{count} {what} are too many: rocSPARSE is safe up to {most}")))
}

#[cold]
pub(super) fn bad_pivot(row: usize, fault: &str) -> Error {
    Error::new(ErrorKind::Singular, format!("the pivot of row {row} is {fault}")).with_pivot(Some(row))
}

/// To a Cholesky factorisation, any bad pivot shows a matrix that is not positive definite.
#[cold]
pub(super) fn for_cholesky(error: Error) -> Error {
    match error.pivot() {
        None => error,
        row => Error::new(ErrorKind::NotPositiveDefinite, error.to_string()).with_pivot(row),
    }
}
