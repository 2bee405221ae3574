//! rocFFT, `librocfft`: Fourier transforms.
//!
//! These are raw bindings. The library is loaded at run time, and each function is looked up on its first call. So a
//! function returns a `Result`: `Err` if it cannot be loaded, and otherwise what the C function returned.
//!
//! ```standalone_crate
//! use redroc_sys::rocfft::{rocfft_get_version_string, rocfft_status};
//!
//! let mut text = [0; 64];
//! // SAFETY: the buffer has this length.
//! let status = unsafe { rocfft_get_version_string(text.as_mut_ptr(), text.len()) }?;
//! assert_eq!(status, rocfft_status::rocfft_status_success);
//! assert_ne!(text[0], 0);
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
pub static LIBRARY: crate::Library = crate::Library::new("rocfft", "redroc needs rocfft\0");
