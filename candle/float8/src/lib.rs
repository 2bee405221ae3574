//! An unofficial stand-in for float8 0.6, which candle 0.9.2 uses. It is meant for `[patch.crates-io]`.
//!
//! The published 0.6 implements cudarc's traits for its own types, in a way that does not compile against the `cudarc`
//! stand-in. Release 0.7 is the same without those lines, and the stand-in implements the traits for its types. So this
//! crate is 0.7 under the older number.

#![no_std]

pub use published::*;
