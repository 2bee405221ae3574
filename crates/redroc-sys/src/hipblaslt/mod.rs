//! hipBLASLt, `libhipblaslt`: matrix products with fused epilogues.
//!
//! These are raw bindings. The library is loaded at run time, and each function is looked up on its first call. So a
//! function returns a `Result`: `Err` if it cannot be loaded, and otherwise what the C function returned.
//!
//! ```standalone_crate
//! use redroc_sys::hipblaslt::*;
//!
//! let mut handle = std::ptr::null_mut();
//! // SAFETY: the handle is made, and then destroyed once.
//! unsafe {
//!     assert_eq!(hipblasLtMatmulPreferenceCreate(&mut handle)?, hipblasStatus_t::HIPBLAS_STATUS_SUCCESS);
//!     assert_eq!(hipblasLtMatmulPreferenceDestroy(handle)?, hipblasStatus_t::HIPBLAS_STATUS_SUCCESS);
//! }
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
pub static LIBRARY: crate::Library = crate::Library::new("hipblaslt", "redroc needs hipblaslt\0");
