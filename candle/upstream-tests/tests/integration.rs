//! The files in candle-core's and candle-nn's `tests` folders that use the GPU, unedited.
//!
//! They run here over this repository's stand-ins for `cudarc` and `candle-kernels`. `build.rs` writes the included
//! file, which has a `#[path]` module for each test file, where cargo unpacked it.

#![allow(warnings, clippy::all, reason = "the code is candle's")]

// candle-nn's tests know candle-core by the name `candle`.
extern crate candle_core as candle;

// What the quantized tests expect at the root of their crate.
use candle_core::quantized::{self, k_quants};

include!(concat!(env!("OUT_DIR"), "/integration.rs"));
