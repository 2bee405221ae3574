//! The kernels that `tests/kernels` launches, in modules of the same names.

#![no_std]
#![forbid(unsafe_code)]
#![allow(missing_docs)]

pub mod cooperation;
pub mod language;
pub mod maths;
pub mod miscompiles;
pub mod panics;
