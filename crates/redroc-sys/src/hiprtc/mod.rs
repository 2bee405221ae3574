//! HIP's run-time compiler: `libhiprtc`, or part of `libamdhip64` in HIP 5.
//!
//! These are raw bindings. The library is loaded at run time, and each function is looked up on its first call. So a
//! function returns a `Result`: `Err` if it cannot be loaded, and otherwise what the C function returned.
//!
//! ```standalone_crate
//! use redroc_sys::hiprtc::{hiprtcResult, hiprtcVersion};
//!
//! let (mut major, mut minor) = (0, 0);
//! // SAFETY: both arguments are places for results.
//! let status = unsafe { hiprtcVersion(&mut major, &mut minor) }?;
//! assert_eq!(status, hiprtcResult::HIPRTC_SUCCESS);
//! assert!(major > 0);
//! # Ok::<(), redroc_sys::LoadError>(())
//! ```
//!
//! # Safety
//!
//! Each function has the contract that AMD's documentation gives its C namesake.

// Includes and re-exports the bindings that `cargo xtask bindgen` wrote to the `generated` folder.
generated!();

/// The library that this module's functions come from.
pub static LIBRARY: crate::Library = crate::Library::hiprtc();
