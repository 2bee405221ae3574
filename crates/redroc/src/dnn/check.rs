//! The checks that the operations share.

use std::ops::RangeInclusive;

pub(super) use crate::hip::library::check::{length, named};
use crate::{Error, Result};

/// MIOpen's kernels index with signed 32-bit integers.
pub(super) const LIMIT: usize = i32::MAX as usize;

/// Returns an `InvalidArgument` error with this text, unless the condition holds.
macro_rules! require {
    ($condition:expr, $($text:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::invalid(format!($($text)+)));
        }
    };
}
pub(super) use require;

/// A setting as C takes it, if it is in `range`.
pub(super) fn int(name: &str, value: usize, range: RangeInclusive<usize>) -> Result<i32> {
    i32::try_from(value).ok().filter(|_| range.contains(&value)).ok_or_else(|| {
        Error::invalid(format!(
            "`{name}` is {value}, but must be from {} to {}",
            range.start(),
            range.end().min(&LIMIT)
        ))
    })
}

/// Like [`int`], for a setting with one value for each spatial axis.
pub(super) fn ints<const D: usize>(name: &str, values: [usize; D], least: usize) -> Result<[i32; D]> {
    for (axis, &value) in values.iter().enumerate() {
        if !(least..=LIMIT).contains(&value) {
            int(&format!("{name}[{axis}]"), value, least..=LIMIT)?;
        }
    }
    Ok(values.map(|value| value as i32))
}

/// How many places a window that spans `span` takes along spatial axis `axis` of `x`.
pub(super) fn positions(axis: usize, size: usize, padding: usize, span: u64, stride: usize) -> Result<usize> {
    let padded = size as u64 + 2 * padding as u64;
    require!(
        padded + stride as u64 <= LIMIT as u64,
        "spatial axis {axis} is too large with its padding and stride: MIOpen counts to {LIMIT}"
    );
    require!(span <= padded, "the window spans {span} on spatial axis {axis}, but `x` has {padded} with its padding");
    Ok((padded - span) as usize / stride + 1)
}
