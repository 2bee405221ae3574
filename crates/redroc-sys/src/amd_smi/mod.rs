//! AMD SMI, `libamd_smi`: GPU monitoring. Its structs change between releases.
//!
//! These are raw bindings. The library is loaded at run time, and each function is looked up on its first call. So a
//! function returns a `Result`: `Err` if it cannot be loaded, and otherwise what the C function returned.
//!
//! ```standalone_crate
//! use redroc_sys::amd_smi::{amdsmi_get_lib_version, amdsmi_status_t};
//!
//! let mut version = Default::default();
//! // SAFETY: the argument is a place for the result.
//! let status = unsafe { amdsmi_get_lib_version(&mut version) }?;
//! assert_eq!(status, amdsmi_status_t::AMDSMI_STATUS_SUCCESS);
//! # Ok::<(), redroc_sys::LoadError>(())
//! ```
//!
//! # Safety
//!
//! Each function has the contract that AMD's documentation gives its C namesake.

// Includes and re-exports the bindings that `cargo xtask bindgen` wrote to the `generated` folder.
generated!();

// The first string is the library's name. The second is a marker, which the linker keeps only in programs that use this
// library. `cargo redroc` searches a built program for such markers, to know which libraries to fetch.
/// The library that this module's functions come from.
pub static LIBRARY: crate::Library = crate::Library::new("amd_smi", "redroc needs smi\0");
