//! rocBLAS, `librocblas`: dense linear algebra.
//!
//! These are raw bindings. The library is loaded at run time, and each function is looked up on its first call. So a
//! function returns a `Result`: `Err` if it cannot be loaded, and otherwise what the C function returned.
//!
//! ```standalone_crate
//! use redroc_sys::rocblas::{rocblas_get_version_string_size, rocblas_status};
//!
//! let mut len = 0;
//! // SAFETY: the argument is a place for the result.
//! let status = unsafe { rocblas_get_version_string_size(&mut len) }?;
//! assert_eq!(status, rocblas_status::rocblas_status_success);
//! assert!(len > 1);
//! # Ok::<(), redroc_sys::LoadError>(())
//! ```
//!
//! # Safety
//!
//! Each function has the contract that AMD's documentation gives its C namesake.

// Includes and re-exports the bindings that `cargo xtask bindgen` wrote to the `generated` folder.
generated!();

mod arch_name;
#[doc(hidden)]
pub use arch_name::__arch_name;

// The first string is the library's name. The second is a marker, which the linker keeps only in programs that use this
// library. `cargo redroc` searches a built program for such markers, to know which libraries to fetch.
/// The library that this module's functions come from.
pub static LIBRARY: crate::Library = crate::Library::new("rocblas", "redroc needs rocblas\0");
