//! The code object manager, `libamd_comgr`: the compiler under hipRTC.
//!
//! These are raw bindings. The library is loaded at run time, and each function is looked up on its first call. So a
//! function returns a `Result`: `Err` if it cannot be loaded, and otherwise what the C function returned.
//!
//! ```standalone_crate
//! use redroc_sys::comgr::{amd_comgr_get_isa_count, amd_comgr_status_t};
//!
//! let mut targets = 0;
//! // SAFETY: the argument is a place for the result.
//! let status = unsafe { amd_comgr_get_isa_count(&mut targets) }?;
//! assert_eq!(status, amd_comgr_status_t::AMD_COMGR_STATUS_SUCCESS);
//! assert!(targets > 0);
//! # Ok::<(), redroc_sys::LoadError>(())
//! ```
//!
//! # Safety
//!
//! Each function has the contract that AMD's documentation gives its C namesake.

// Includes and re-exports the bindings that `cargo xtask bindgen` wrote to the `generated` folder.
generated!();

// The second string would tell `cargo redroc` to fetch the library. It is empty, since comgr always comes with HIP.
/// The library that this module's functions come from.
pub static LIBRARY: crate::Library = crate::Library::new("amd_comgr", "");
