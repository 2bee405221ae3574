//! Safe, fast Rust for AMD GPUs.
//!
//! ROCm is found when the program runs, so nothing is needed to build it. On a machine with no ROCm
//! or no GPU, `cargo redroc run` supplies both.
//!
//! ```
//! use redroc::hip::{HipContext, LaunchConfig};
//!
//! let source = r#"
//!     extern "C" __global__ void square(float* x, unsigned n) {
//!         unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
//!         if (i < n) x[i] *= x[i];
//!     }"#;
//! let context = HipContext::new(0)?;
//! let square = context.load_module(&redroc::rtc::compile(source)?)?.load_function("square")?;
//!
//! let stream = context.default_stream();
//! let mut x = stream.clone_htod(&[1.0f32, 2.0, 3.0])?;
//! // SAFETY: the kernel touches the first three elements of `x`, and no others.
//! unsafe { stream.launch_builder(&square).arg(&mut x).arg(&3u32).launch(LaunchConfig::for_num_elems(3)) }?;
//! assert_eq!(stream.clone_dtoh(&x)?, [1.0, 4.0, 9.0]);
//! # Ok::<(), redroc::Error>(())
//! ```
//!
//! Each ROCm library is one module and one cargo feature. The features `half` and `num-complex`
//! make those crates' types usable as elements.
//!
//! The public API shows types of `bytemuck` 1, `half` 2, `num-complex` 0.4 and [`sys`], and of no
//! other crate. Hidden items are outside the compatibility promise.
//!
//! This crate depends on [`sys`] and `redroc-common`, and on no other redroc crate. It never asks whether its device is
//! emulated.

mod arch;
mod error;

#[cfg(feature = "hip")]
#[macro_use]
pub mod hip;
// After `hip`, whose macros it uses.
#[cfg(feature = "hip")]
mod code_object;
#[cfg(feature = "hip")]
mod install_checks;

#[cfg(feature = "blas")]
pub mod blas;
#[cfg(feature = "blaslt")]
pub mod blaslt;
#[cfg(feature = "dnn")]
pub mod dnn;
#[cfg(feature = "fft")]
pub mod fft;
#[cfg(any(feature = "blas", feature = "blaslt", feature = "sparse"))]
pub mod matrix;
#[cfg(feature = "rand")]
pub mod rand;
#[cfg(feature = "rtc")]
pub mod rtc;
#[cfg(feature = "smi")]
pub mod smi;
#[cfg(feature = "solver")]
pub mod solver;
#[cfg(feature = "sparse")]
pub mod sparse;

use std::path::PathBuf;

pub use arch::Arch;
#[cfg(feature = "hip")]
pub use code_object::CodeObject;
pub use error::{Error, ErrorKind, Result};
pub use redroc_sys as sys;

/// The folder that redroc caches things in: `REDROC_CACHE_DIR`, or `redroc` in the user's cache.
///
/// It need not exist, and it may be deleted whenever no program is using it.
///
/// # Errors
///
/// [`ErrorKind::Io`] if the variable is unset or empty, and the system names no cache folder for this user.
pub fn cache_dir() -> Result<PathBuf> {
    redroc_common::cache_dir()
        .ok_or_else(|| Error::new(ErrorKind::Io, "this user has no cache folder; set REDROC_CACHE_DIR"))
}
