//! ROCm SMI, `librocm_smi64`: the older library for GPU monitoring.
//!
//! # Safety
//!
//! Each function has the contract that AMD's documentation gives its C namesake.

generated!();

/// The library that this module's functions come from.
pub static LIBRARY: crate::Library = crate::Library::new("rocm_smi64", "redroc needs smi\0");
