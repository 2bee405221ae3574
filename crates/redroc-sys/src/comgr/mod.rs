//! The code object manager, `libamd_comgr`: the compiler under hipRTC.
//!
//! # Safety
//!
//! Each function has the contract that AMD's documentation gives its C namesake.

generated!();

/// The library that this module's functions come from.
pub static LIBRARY: crate::Library = crate::Library::new("amd_comgr", "");
