//! The checks that the routines share.

use crate::{Error, ErrorKind, Result};

pub(super) fn at_most(what: &str, count: usize, most: usize) -> Result<()> {
    if count <= most {
        return Ok(());
    }
    Err(Error::invalid(format!("{count} {what} are too many: rocSPARSE is safe up to {most}")))
}

pub(super) fn length(name: &str, len: usize, needed: usize) -> Result<()> {
    if len == needed {
        return Ok(());
    }
    Err(Error::invalid(format!("`{name}` has {len} elements, but the other arguments call for {needed}")))
}

pub(super) fn shape(name: &str, shape: (usize, usize), needed: (usize, usize)) -> Result<()> {
    if shape == needed {
        return Ok(());
    }
    let ((rows, cols), (m, n)) = (shape, needed);
    Err(Error::invalid(format!("`{name}` is {rows}×{cols}, but the other arguments call for {m}×{n}")))
}

pub(super) fn square((rows, cols): (usize, usize)) -> Result<()> {
    if rows == cols { Ok(()) } else { Err(Error::invalid(format!("`a` must be square, but it is {rows}×{cols}"))) }
}

#[cold]
pub(super) fn bad_pivot(row: usize, fault: &str) -> Error {
    Error::new(ErrorKind::BadPivot { row }, format!("the pivot of row {row} is {fault}"))
}
