//! HIP's run-time compiler: `libhiprtc`, or part of `libamdhip64` in HIP 5.
//!
//! # Safety
//!
//! Each function has the contract that AMD's documentation gives its C namesake.

generated!();

/// The library that this module's functions come from.
pub static LIBRARY: crate::Library = crate::Library::hiprtc();
