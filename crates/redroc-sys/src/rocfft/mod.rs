//! rocFFT, `librocfft`: Fourier transforms.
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

// The second string stays only in programs that use this library. `cargo redroc` looks for it to know what to fetch.
/// The library that this module's functions come from.
pub static LIBRARY: crate::Library = crate::Library::new("rocfft", "redroc needs rocfft\0");
