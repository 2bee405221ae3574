//! rocSPARSE, `librocsparse`: sparse linear algebra.
//!
//! # Safety
//!
//! Each function has the contract that AMD's documentation gives its C namesake.

generated!();

/// The library that this module's functions come from.
pub static LIBRARY: crate::Library = crate::Library::new("rocsparse", "redroc needs rocsparse\0");
