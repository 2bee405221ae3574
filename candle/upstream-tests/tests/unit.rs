//! candle-core's own source, unedited, for the unit tests in it that use the GPU.
//!
//! They run here over this repository's stand-ins for `cudarc` and `candle-kernels`. `build.rs` writes the included
//! file: candle-core's crate root, with a `#[path]` on each module that leads to where cargo unpacked it.

#![allow(
    warnings,
    clippy::all,
    macro_expanded_macro_exports_accessed_by_absolute_paths,
    reason = "the code is candle's"
)]

include!(concat!(env!("OUT_DIR"), "/unit.rs"));
