//! The checks of arguments that the neural-network operations share.
//!
//! Each check fails with an `InvalidArgument` error that names the argument. Most exist because MIOpen takes sizes as
//! C `int`s, and its kernels index with them.

use std::ops::RangeInclusive;

pub(super) use crate::hip::library::check::{length, named};
use crate::{Error, Result};

/// The largest size or number of elements, since MIOpen's kernels index with signed 32-bit integers.
pub(super) const MAX_COUNT: usize = i32::MAX as usize;

/// Returns an `InvalidArgument` error with this text from the enclosing function, unless the condition holds.
macro_rules! require {
    ($condition:expr, $($text:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::invalid(format!($($text)+)));
        }
    };
}
pub(super) use require;

/// Converts the setting `name` to a C `int`. It must be in `range`, and at most [`MAX_COUNT`].
pub(super) fn int_in_range(name: &str, value: usize, range: RangeInclusive<usize>) -> Result<i32> {
    let min = *range.start();
    let max = MAX_COUNT.min(*range.end());
    if value < min || value > max {
        return Err(Error::invalid(format!("`{name}` is {value}, but must be from {min} to {max}")));
    }
    Ok(value as i32)
}

/// Converts a setting with one value for each spatial axis to C `int`s. Each must be from `min` to [`MAX_COUNT`].
pub(super) fn ints_per_axis<const D: usize>(name: &str, values: [usize; D], min: usize) -> Result<[i32; D]> {
    for (axis, &value) in values.iter().enumerate() {
        // Tested here first, so that the name is only formatted for an error.
        if !(min..=MAX_COUNT).contains(&value) {
            int_in_range(&format!("{name}[{axis}]"), value, min..=MAX_COUNT)?;
        }
    }
    Ok(values.map(|value| value as i32))
}

/// The output size of a convolution or a pooling along spatial axis `axis`: the number of positions of its window.
///
/// `size` is the input's size on that axis, and `span` is the window's, with any dilation.
pub(super) fn window_positions(axis: usize, size: usize, padding: usize, span: u64, stride: usize) -> Result<usize> {
    let padded = size as u64 + 2 * padding as u64;
    require!(
        padded + stride as u64 <= MAX_COUNT as u64,
        "spatial axis {axis} is too large with its padding and stride: MIOpen counts to {MAX_COUNT}"
    );
    require!(span <= padded, "the window spans {span} on spatial axis {axis}, but `x` has {padded} with its padding");
    Ok((padded - span) as usize / stride + 1)
}
