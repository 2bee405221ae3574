//! ROCm SMI, `librocm_smi64`: the older library for GPU monitoring.
//!
//! ```standalone_crate
//! use redroc_sys::rocm_smi::{rsmi_status_t, rsmi_version_get};
//!
//! let mut version = Default::default();
//! // SAFETY: the argument is a place for the result.
//! let status = unsafe { rsmi_version_get(&mut version) }?;
//! assert_eq!(status, rsmi_status_t::RSMI_STATUS_SUCCESS);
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
pub static LIBRARY: crate::Library = crate::Library::new("rocm_smi64", "redroc needs smi\0");
