//! Raw bindings to ROCm, and the loader that finds it at run time.
//!
//! One binding set serves every supported ROCm release, and nothing is needed to build it. Each
//! function returns `Err` if its library or its symbol is missing, and otherwise whatever the C
//! function returned. C enums are integer newtypes, so a value from a newer ROCm is harmless.
//!
//! ```
//! use redroc_sys::hip::{hipError_t, hipGetDeviceCount};
//!
//! let mut count = 0;
//! // SAFETY: `count` is a valid place for the result.
//! match unsafe { hipGetDeviceCount(&mut count) } {
//!     Ok(hipError_t::hipSuccess) => println!("{count} GPUs"),
//!     Ok(status) => println!("HIP said {status:?}"),
//!     Err(missing) => println!("{missing}"),
//! }
//! ```
//!
//! This crate holds no policy and depends on no other redroc crate. `DIFFERENCES.md`, beside its
//! manifest, lists what differs between ROCm releases; the bindings follow the newest. Their items
//! have the names of AMD's headers, and AMD's documentation describes them. Sizes and offsets in these
//! pages are those of x86-64 Linux.

#[macro_use]
mod macros;

mod discover;
mod error;
mod library;
mod os;

// In link-time mode, one reference to each library keeps the linker from dropping it.
#[cfg(linked)]
include!(concat!(env!("OUT_DIR"), "/linked.rs"));

#[cfg(feature = "amd_smi")]
pub mod amd_smi;
pub mod comgr;
pub mod hip;
#[cfg(feature = "hipblaslt")]
pub mod hipblaslt;
#[cfg(feature = "hiprand")]
pub mod hiprand;
pub mod hiprtc;
#[cfg(feature = "miopen")]
pub mod miopen;
#[cfg(feature = "rocblas")]
pub mod rocblas;
#[cfg(feature = "rocfft")]
pub mod rocfft;
#[cfg(feature = "rocm_smi")]
pub mod rocm_smi;
#[cfg(feature = "rocrand")]
pub mod rocrand;
#[cfg(feature = "rocsolver")]
pub mod rocsolver;
#[cfg(feature = "rocsparse")]
pub mod rocsparse;

pub use error::LoadError;
pub use library::Library;
