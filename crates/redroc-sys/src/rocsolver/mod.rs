//! rocSOLVER, `librocsolver`: dense factorisations and solvers. Its handle and enums are rocBLAS's.
//!
//! # Safety
//!
//! Each function has the contract that AMD's documentation gives its C namesake.

generated!();

/// The library that this module's functions come from.
pub static LIBRARY: crate::Library = crate::Library::new("rocsolver", "redroc needs rocsolver\0");
