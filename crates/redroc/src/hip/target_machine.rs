//! Lets `cargo redroc pack` describe the machine that a pack is for, where that differs from the one that records it.
//!
//! Plans choose their kernels by the GPU's number of multiprocessors, and by which maths libraries there are. The
//! command and the program may be of different releases, so the variables' names must not change.

use std::num::NonZeroU16;

/// The number of multiprocessors that every GPU is to report, from `--multiprocessors`.
pub(super) fn multiprocessors() -> Option<u32> {
    let count: NonZeroU16 = std::env::var("REDROC_RECORDING_MULTIPROCESSORS").ok()?.parse().ok()?;
    Some(count.get().into())
}

/// Fails if `--without` names this library.
#[cfg(any(feature = "blas", feature = "blaslt", feature = "fft", feature = "rand", feature = "sparse"))]
pub(super) fn check_has(library: &redroc_sys::Library) -> crate::Result<()> {
    let hidden = std::env::var("REDROC_RECORDING_WITHOUT").unwrap_or_default();
    if hidden.split(',').any(|name| name == library.name()) {
        let message = format!("the ROCm library {} is hidden by `cargo redroc pack --without`", library.name());
        return Err(crate::Error::new(crate::ErrorKind::Unavailable, message));
    }
    Ok(())
}
