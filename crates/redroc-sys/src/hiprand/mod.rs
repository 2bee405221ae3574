//! hipRAND, `libhiprand`: rocRAND behind the interface of cuRAND.
//!
//! # Safety
//!
//! Each function has the contract that AMD's documentation gives its C namesake.

generated!();

/// The library that this module's functions come from.
pub static LIBRARY: crate::Library = crate::Library::new("hiprand", "redroc needs hiprand\0");
