//! The files in candle-core's and candle-nn's `tests` folders that use the GPU, unedited.

#![allow(warnings, clippy::all, reason = "the code is candle's")]

// The name that candle-nn knows it by.
extern crate candle_core as candle;

// What the quantized tests expect at the root of their crate.
use candle_core::quantized::{self, k_quants};

include!(concat!(env!("OUT_DIR"), "/integration.rs"));
