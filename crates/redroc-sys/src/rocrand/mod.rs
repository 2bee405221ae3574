//! rocRAND, `librocrand`: random numbers.
//!
//! ```standalone_crate
//! use redroc_sys::rocrand::{rocrand_get_version, rocrand_status};
//!
//! let mut version = 0;
//! // SAFETY: the argument is a place for the result.
//! let status = unsafe { rocrand_get_version(&mut version) }?;
//! assert_eq!(status, rocrand_status::ROCRAND_STATUS_SUCCESS);
//! assert!(version > 0);
//! # Ok::<(), redroc_sys::LoadError>(())
//! ```
//!
//! # Safety
//!
//! Each function has the contract that AMD's documentation gives its C namesake.

// Includes and re-exports the bindings that `cargo xtask bindgen` wrote to the `generated` folder.
generated!();

// The second string stays only in programs that use this library. `cargo redroc` looks for it to know what to fetch.
/// The library that this module's functions come from.
pub static LIBRARY: crate::Library = crate::Library::new("rocrand", "redroc needs rocrand\0");
