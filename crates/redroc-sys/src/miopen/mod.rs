//! MIOpen, `libMIOpen`: neural-network primitives.
//!
//! ```standalone_crate
//! use redroc_sys::miopen::{miopenGetVersion, miopenStatus_t};
//!
//! let (mut major, mut minor, mut patch) = (0, 0, 0);
//! // SAFETY: the arguments are places for results.
//! let status = unsafe { miopenGetVersion(&mut major, &mut minor, &mut patch) }?;
//! assert_eq!(status, miopenStatus_t::miopenStatusSuccess);
//! assert!(major > 0);
//! # Ok::<(), redroc_sys::LoadError>(())
//! ```
//!
//! # Safety
//!
//! Each function has the contract that AMD's documentation gives its C namesake.

generated!();

/// The library that this module's functions come from.
pub static LIBRARY: crate::Library = crate::Library::new("MIOpen", "redroc needs miopen\0");
