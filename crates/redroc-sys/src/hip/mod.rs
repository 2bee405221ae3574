//! The HIP runtime, `libamdhip64`.
//!
//! These are raw bindings. The library is loaded at run time, and each function is looked up on its first call. So a
//! function returns a `Result`: `Err` if it cannot be loaded, and otherwise what the C function returned.
//!
//! `hipGetDeviceProperties` and `hipDeviceProp_t` have the ROCm 5 layout on every release. From
//! ROCm 6 on, a macro in the C header redirects those names to versions with a newer layout, whose
//! names end in `R0600`.
//!
//! ```standalone_crate
//! use redroc_sys::hip::{hipError_t, hipRuntimeGetVersion};
//!
//! let mut version = 0;
//! // SAFETY: the argument is a place for the result.
//! let status = unsafe { hipRuntimeGetVersion(&mut version) }?;
//! assert_eq!(status, hipError_t::hipSuccess);
//! assert!(version > 0);
//! # Ok::<(), redroc_sys::LoadError>(())
//! ```
//!
//! # Safety
//!
//! Each function has the contract that AMD's documentation gives its C namesake.

// Includes and re-exports the bindings that `cargo xtask bindgen` wrote to the `generated` folder.
generated!();

/// The library that this module's functions come from.
pub static LIBRARY: crate::Library = crate::Library::hip();
