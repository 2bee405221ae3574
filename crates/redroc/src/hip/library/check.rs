//! The checks that the libraries share.

use std::fmt::Display;

use crate::{Error, Result};

/// Starts each error of `body` with the name of the public function.
#[inline]
pub(crate) fn named<R>(name: &str, body: impl FnOnce() -> Result<R>) -> Result<R> {
    body().map_err(|error| error.while_(name))
}

#[inline]
pub(crate) fn length<N: Copy + PartialEq + Display>(name: &str, len: N, needed: N) -> Result<()> {
    if len == needed {
        return Ok(());
    }
    Err(Error::invalid(format!("`{name}` has {len} elements, but the other arguments call for {needed}")))
}

#[inline]
pub(crate) fn shape<N: Copy + PartialEq + Display>(name: &str, shape: (N, N), needed: (N, N)) -> Result<()> {
    if shape == needed {
        return Ok(());
    }
    let (rows, cols) = shape;
    let (m, n) = needed;
    Err(Error::invalid(format!("`{name}` is {rows}×{cols}, but the other arguments call for {m}×{n}")))
}

/// The order of `what`, if it is square.
pub(crate) fn square<N: Copy + PartialEq + Display>(what: &str, (rows, cols): (N, N)) -> Result<N> {
    if rows == cols { Ok(rows) } else { Err(Error::invalid(format!("{what} must be square, not {rows}×{cols}"))) }
}

pub(crate) fn single(name: &str, batch: usize) -> Result<()> {
    if batch == 1 {
        return Ok(());
    }
    Err(Error::invalid(format!("`{name}` must be one matrix, not a batch of {batch}")))
}
