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
    Error::new(ErrorKind::BadPivot { row }, format!("the pivot of row {row} is {fault}"))
}
