//! hipRAND, `libhiprand`: rocRAND behind the interface of cuRAND.
//!
//! These are raw bindings. The library is loaded at run time, and each function is looked up on its first call. So a
//! function returns a `Result`: `Err` if it cannot be loaded, and otherwise what the C function returned.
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

// The first string is the library's name. The second is a marker, which the linker keeps only in programs that use this
// library. `cargo redroc` searches a built program for such markers, to know which libraries to fetch.
/// The library that this module's functions come from.
pub static LIBRARY: crate::Library = crate::Library::new("hiprand", "redroc needs hiprand\0");
