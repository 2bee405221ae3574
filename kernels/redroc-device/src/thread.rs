//! The running thread's position in its block and in the grid.
//!
//! ```
//! # use redroc::hip::{HipContext, LaunchConfig};
//! # use redroc_kernel_tests::manual::*;
//! # #[cfg(false)]
#![doc = include_str!("examples/reverse.rs.in")]
//! let stream = HipContext::new(0)?.default_stream();
//! let x = stream.clone_htod(&[1, 2, 3])?;
//! let mut reversed = stream.alloc_zeros(3)?;
//! reverse(&stream, LaunchConfig::for_num_elems(3), &x, &mut reversed)?;
//! assert_eq!(stream.clone_dtoh(&reversed)?, [3, 2, 1]);
//! # Ok::<(), redroc::Error>(())
//! ```

// The example shows its kernel under `cfg(false)`. A doctest has no build script, so it launches the copy in
// `redroc_kernel_tests::manual`. The `redroc_…` functions are GPU operations whose definitions `redroc-build` links in.
// `redroc_thread_x` is HIP's `threadIdx.x`, `redroc_block_x` is `blockIdx.x`, and `redroc_threads_x` is `blockDim.x`.

use crate::Dim3;
use crate::intrinsics::*;

/// The thread's position in its block: HIP's `threadIdx`.
#[inline(always)]
pub fn index() -> Dim3 {
    Dim3::new(redroc_thread_x(), redroc_thread_y(), redroc_thread_z())
}

/// The thread's position among all threads of the grid.
#[inline(always)]
pub fn global_index() -> Dim3 {
    // A launch has fewer than 2³² threads along each axis, so nothing wraps.
    let along = |block: u32, threads: u32, thread: u32| block.wrapping_mul(threads).wrapping_add(thread);
    Dim3::new(
        along(redroc_block_x(), redroc_threads_x(), redroc_thread_x()),
        along(redroc_block_y(), redroc_threads_y(), redroc_thread_y()),
        along(redroc_block_z(), redroc_threads_z(), redroc_thread_z()),
    )
}

/// The thread's number in its block, counting along x first. Consecutive numbers make up a wave.
#[inline(always)]
pub fn rank() -> usize {
    let row = redroc_thread_z() * redroc_threads_y() + redroc_thread_y();
    (row * redroc_threads_x() + redroc_thread_x()) as usize
}
