//! Argument checks that the wrappers of rocBLAS's routines share. The solver uses [`to_i32`] too.
//!
//! A `name` is the parameter's name in the public function, for the error message.

// `length` and `shape` compare a vector's or a matrix's size with the size needed, `single` refuses a batch, and
// `square` refuses a matrix that is not square. `named` starts each error of a closure with the routine's name.
pub(super) use crate::hip::library::check::{length, named, shape, single, square};
use crate::{Error, ErrorKind, Result};

/// Converts a size of the argument `name` to the `i32` that rocBLAS takes.
///
/// Callers also pass an operand's whole extent here only to check it, since some of rocBLAS's kernels index with 32
/// bits.
#[inline]
pub(crate) fn to_i32(name: &str, size: usize) -> Result<i32> {
    i32::try_from(size).map_err(|_| {
        Error::invalid(format!("`{name}` is too large: it spans {size} elements, and rocBLAS counts to {}", i32::MAX))
    })
}

/// Checks that a buffer of `len` elements has the `needed` elements. `what` describes the operand in the error.
pub(super) fn buffer_holds(len: usize, needed: u128, what: std::fmt::Arguments) -> Result<()> {
    if needed <= len as u128 {
        return Ok(());
    }
    Err(Error::invalid(format!("the buffer holds {len} elements, but {what} needs {needed}")))
}

/// Checks that the buffer for a reduction's result has exactly one element.
pub(super) fn one_element(len: usize) -> Result<()> {
    if len == 1 { Ok(()) } else { Err(Error::invalid(format!("`result` must hold one element, not {len}"))) }
}

/// The error for a request that is mathematically valid, but that BLAS's interface cannot express.
#[cold]
pub(super) fn unsupported(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}
