//! The checks of arguments that the maths libraries' wrappers share, so that their messages read alike.
//!
//! They are meant to be called by path, as in `check::length("x", x.len(), n)`. Each fails with
//! [`InvalidArgument`](crate::ErrorKind::InvalidArgument), and calls the argument `name`.

use std::fmt::Display;

use crate::{Error, Result};

/// Starts each error of `body` with the name of the public function.
#[inline]
pub(crate) fn named<R>(name: &str, body: impl FnOnce() -> Result<R>) -> Result<R> {
    body().map_err(|error| error.prefixed(name))
}

/// Checks that a vector has the length that the other arguments imply.
#[inline]
pub(crate) fn length<N: Copy + PartialEq + Display>(name: &str, len: N, needed: N) -> Result<()> {
    if len == needed {
        return Ok(());
    }
    Err(Error::invalid(format!("`{name}` has {len} elements, but the other arguments call for {needed}")))
}

/// Checks that a matrix has the rows and columns that the other arguments imply.
#[inline]
pub(crate) fn shape<N: Copy + PartialEq + Display>(name: &str, shape: (N, N), needed: (N, N)) -> Result<()> {
    if shape == needed {
        return Ok(());
    }
    let (rows, cols) = shape;
    let (needed_rows, needed_cols) = needed;
    Err(Error::invalid(format!(
        "`{name}` is {rows}×{cols}, but the other arguments call for {needed_rows}×{needed_cols}"
    )))
}

/// Checks that a matrix is square, and gives its order. The message has `what` as it is, without backticks.
pub(crate) fn square<N: Copy + PartialEq + Display>(what: &str, (rows, cols): (N, N)) -> Result<N> {
    if rows == cols { Ok(rows) } else { Err(Error::invalid(format!("{what} must be square, not {rows}×{cols}"))) }
}

/// Checks that an argument is one matrix, and not a batch of them.
pub(crate) fn single(name: &str, batch: usize) -> Result<()> {
    if batch == 1 {
        return Ok(());
    }
    Err(Error::invalid(format!("`{name}` must be one matrix, not a batch of {batch}")))
}
