//! The running thread's block, which AMD calls a workgroup.
//!
//! Every thread of a block must reach a barrier or a reduction, or none. Otherwise the values that
//! they exchange are unspecified, though no memory is at risk.
//!
//! ```
//! # use redroc::hip::{HipContext, LaunchConfig};
//! # use redroc_kernel_tests::manual::*;
//! # #[cfg(false)]
#![doc = include_str!("examples/largest_of_each_block.rs.in")]
//! let stream = HipContext::new(0)?.default_stream();
//! let x = stream.clone_htod(&[1.0, 5.0, 2.0, 9.0, 3.0, 4.0])?;
//! let mut results = stream.alloc_zeros(2)?;
//! let config = LaunchConfig { grid_dim: (2, 1, 1), block_dim: (3, 1, 1), shared_mem_bytes: 0 };
//! largest_of_each_block(&stream, config, &x, &mut results)?;
//! assert_eq!(stream.clone_dtoh(&results)?, [5.0, 9.0]);
//! # Ok::<(), redroc::Error>(())
//! ```

// The example shows its kernel under `cfg(false)`. A doctest has no build script, so it launches the copy in
// `redroc_kernel_tests::manual`. The `redroc_…` functions are GPU operations whose definitions `redroc-build` links in.

use crate::intrinsics::*;
use crate::{Dim3, Number, shared, thread, wave};

/// The most waves in a block: 1,024 threads, in waves of 32.
const MAX_WAVES: usize = 32;

/// The block's position in the grid: HIP's `blockIdx`.
#[inline(always)]
pub fn index() -> Dim3 {
    Dim3::new(redroc_block_x(), redroc_block_y(), redroc_block_z())
}

/// The block's number of threads along each axis: HIP's `blockDim`.
#[inline(always)]
pub fn size() -> Dim3 {
    Dim3::new(redroc_threads_x(), redroc_threads_y(), redroc_threads_z())
}

/// Waits for all threads of the block, and makes their earlier writes visible to each other.
#[inline(always)]
pub fn barrier() {
    redroc_barrier();
}

/// Combines the values of all threads of the block, and gives each the result. The operation must be
/// associative and commutative.
#[inline]
pub fn reduce<T: Number>(value: T, operation: impl Fn(T, T) -> T) -> T {
    // Each wave reduces its own values, and leaves the result in an array that `shared!` declares in the block's shared
    // memory. The `% MAX_WAVES` changes no index, and shows the compiler that the index is in bounds.
    let wave_results = shared!([T; MAX_WAVES]);
    let own_wave_result = wave::reduce(value, &operation);
    if wave::lane() == 0 {
        wave_results[thread::rank() / wave::size() % MAX_WAVES].store(own_wave_result);
    }
    barrier();

    // Every thread then combines the waves' results for itself.
    let waves = (size().x * size().y * size().z).div_ceil(wave::size());
    let add_wave = |total, wave: usize| operation(total, wave_results[wave % MAX_WAVES].load());
    let total = (1..waves).fold(wave_results[0].load(), add_wave);

    // The next reduction writes the same array, so no wave may start it while another is still reading.
    barrier();
    total
}

/// The sum over all threads of the block. Integers wrap.
#[inline]
pub fn sum<T: Number>(value: T) -> T {
    reduce(value, T::plus)
}
