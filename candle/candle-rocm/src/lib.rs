//! Unofficial support for AMD GPUs in candle, without a fork.
//!
//! It re-exports `candle-core`, and turns on the GPU path there and in `candle-nn`. The build must
//! patch `cudarc` and `candle-kernels` with this repository's stand-ins; `docs/candle.md` has the
//! lines, and the limits.
//!
//! ```
//! use candle_rocm::Tensor;
//!
//! let device = candle_rocm::device(0)?;
//! let a = Tensor::randn(0f32, 1.0, (2, 3), &device)?;
//! assert_eq!(a.matmul(&a.t()?)?.dims(), [2, 2]);
//! # Ok::<(), candle_rocm::Error>(())
//! ```
//!
//! To ship a program, see [`check()`] and [`Pack`], and `docs/deployment.md`.

mod check;

use std::sync::Arc;

pub use candle_core::*;
pub use check::{Readiness, RocmLibrary, check};
pub use redroc::hip::AllocatorStats;
use redroc::hip::HipContext;
pub use redroc::rtc::{CompilerStats, Pack, PackedKernel, Recording, compiler_stats};

/// Opens the GPU with this number, counting from 0. candle calls it [`Device::Cuda`].
///
/// # Errors
///
/// If ROCm cannot be loaded, or there is no such GPU.
pub fn device(ordinal: usize) -> Result<Device> {
    Device::new_cuda(ordinal)
}

/// Whether ROCm loads and has a GPU. It prints nothing and never panics.
pub fn is_available() -> bool {
    redroc::hip::is_available()
}

/// The number of GPUs.
///
/// # Errors
///
/// Only if ROCm itself is missing or broken. With no GPU, the count is 0.
pub fn device_count() -> Result<usize> {
    redroc::hip::device_count().map_err(Error::wrap)
}

/// A GPU's product name.
///
/// # Errors
///
/// As for [`device`].
pub fn device_name(ordinal: usize) -> Result<String> {
    Ok(context(ordinal)?.properties().name.clone())
}

/// A GPU's memory, in bytes.
///
/// # Errors
///
/// As for [`device`].
pub fn total_vram(ordinal: usize) -> Result<usize> {
    Ok(context(ordinal)?.properties().total_memory)
}

/// What the allocator holds of a GPU's memory. Work that is only recorded has no memory yet, so synchronise first.
///
/// # Errors
///
/// As for [`device`].
pub fn allocator_stats(ordinal: usize) -> Result<AllocatorStats> {
    Ok(context(ordinal)?.allocator_stats())
}

fn context(ordinal: usize) -> Result<Arc<HipContext>> {
    HipContext::new(ordinal).map_err(Error::wrap)
}

/// Gives [`Device`] a constructor beside `new_cuda` and `new_metal`.
///
/// ```
/// use candle_rocm::{Device, RocmDevice};
///
/// assert!(!Device::new_rocm(0)?.is_cpu());
/// # Ok::<(), candle_rocm::Error>(())
/// ```
pub trait RocmDevice: sealed::Sealed + Sized {
    /// The same as [`device`].
    ///
    /// # Errors
    ///
    /// If ROCm cannot be loaded, or there is no such GPU.
    fn new_rocm(ordinal: usize) -> Result<Self>;
}

impl RocmDevice for Device {
    fn new_rocm(ordinal: usize) -> Result<Self> {
        device(ordinal)
    }
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for super::Device {}
}
