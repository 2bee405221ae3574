//! AMD SMI, `libamd_smi`: GPU monitoring. Its structs change between releases.
//!
//! # Safety
//!
//! Each function has the contract that AMD's documentation gives its C namesake.

generated!();

/// The library that this module's functions come from.
pub static LIBRARY: crate::Library = crate::Library::new("amd_smi", "redroc needs smi\0");
