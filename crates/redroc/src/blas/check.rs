//! The checks that the routines share.

pub(super) use crate::hip::library::check::{length, named, shape, single, square};
use crate::{Error, ErrorKind, Result};

/// A size of the argument `name`, as rocBLAS takes it.
///
/// Whole extents pass through here too, since some of rocBLAS's kernels index with 32 bits.
#[inline]
pub(crate) fn int(name: &str, size: usize) -> Result<i32> {
    i32::try_from(size).map_err(|_| {
        Error::invalid(format!("`{name}` is too large: it spans {size} elements, and rocBLAS counts to {}", i32::MAX))
    })
}

/// Checks that a buffer of `len` elements is long enough for `what`.
pub(super) fn fits(len: usize, needed: u128, what: std::fmt::Arguments) -> Result<()> {
    if needed <= len as u128 {
        return Ok(());
    }
    Err(Error::invalid(format!("the buffer holds {len} elements, but {what} needs {needed}")))
}

/// Checks the length of the buffer that takes a reduction's value.
pub(super) fn one_element(len: usize) -> Result<()> {
    if len == 1 { Ok(()) } else { Err(Error::invalid(format!("`result` must hold one element, not {len}"))) }
}

/// The request makes sense, but BLAS has no way to say it.
#[cold]
pub(super) fn inexpressible(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}
