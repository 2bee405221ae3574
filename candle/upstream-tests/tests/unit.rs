//! candle-core's own source, unedited, for the unit tests in it that use the GPU.

#![allow(
    warnings,
    clippy::all,
    macro_expanded_macro_exports_accessed_by_absolute_paths,
    reason = "the code is candle's"
)]

include!(concat!(env!("OUT_DIR"), "/unit.rs"));
