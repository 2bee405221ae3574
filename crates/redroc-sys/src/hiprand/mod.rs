//! hipRAND, `libhiprand`: rocRAND behind the interface of cuRAND.
//!
//! ```standalone_crate
//! use redroc_sys::hiprand::{hiprandGetVersion, hiprandStatus_t};
//!
//! let mut version = 0;
//! // SAFETY: the argument is a place for the result.
//! let status = unsafe { hiprandGetVersion(&mut version) }?;
//! assert_eq!(status, hiprandStatus_t::HIPRAND_STATUS_SUCCESS);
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
pub static LIBRARY: crate::Library = crate::Library::new("hiprand", "redroc needs hiprand\0");
