//! The running thread.
//!
//! ```
//! use redroc_device::prelude::*;
//!
//! fn own_element(x: &[f32]) -> Option<f32> {
//!     // The last block may have threads to spare.
//!     x.get(thread::global_index().x).copied()
//! }
//! ```

use crate::Dim3;
use crate::intrinsics::*;

/// Its place in its block: HIP's `threadIdx`.
#[inline(always)]
pub fn index() -> Dim3 {
    Dim3::new(redroc_thread_x(), redroc_thread_y(), redroc_thread_z())
}

/// Its place among all threads of the grid.
#[inline(always)]
pub fn global_index() -> Dim3 {
    // A launch has fewer than 2³² threads along each axis.
    let along = |block: u32, threads: u32, thread: u32| block.wrapping_mul(threads).wrapping_add(thread);
    Dim3::new(
        along(redroc_block_x(), redroc_threads_x(), redroc_thread_x()),
        along(redroc_block_y(), redroc_threads_y(), redroc_thread_y()),
        along(redroc_block_z(), redroc_threads_z(), redroc_thread_z()),
    )
}

/// Its number in its block, counting along x first. Consecutive numbers make up a wave.
#[inline(always)]
pub fn rank() -> usize {
    ((redroc_thread_z() * redroc_threads_y() + redroc_thread_y()) * redroc_threads_x() + redroc_thread_x()) as usize
}
