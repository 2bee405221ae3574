//! The HIP runtime, `libamdhip64`.
//!
//! `hipGetDeviceProperties` and `hipDeviceProp_t` have the ROCm 5 layout on every release. From
//! ROCm 6 on, C programs reach the `R0600` forms through a macro.
//!
//! # Safety
//!
//! Each function has the contract that AMD's documentation gives its C namesake.

generated!();

/// The library that this module's functions come from.
pub static LIBRARY: crate::Library = crate::Library::hip();
