//! The grid: all the blocks and threads of a launch.
//!
//! ```
//! # use redroc::hip::{HipContext, LaunchConfig};
//! # use redroc_kernel_tests::manual::*;
//! # #[cfg(false)]
#![doc = include_str!("examples/count_zeros.rs.in")]
//! let stream = HipContext::new(0)?.default_stream();
//! let x = stream.clone_htod(&[0, 7].repeat(500))?;
//! let mut zeros = stream.alloc_zeros(1)?;
//! count_zeros(&stream, LaunchConfig::for_num_elems(64), &x, &mut zeros)?;
//! assert_eq!(stream.clone_dtoh(&zeros)?, [500]);
//! # Ok::<(), redroc::Error>(())
//! ```

// The example shows its kernel under `cfg(false)`. A doctest has no build script, so it launches the copy in
// `redroc_kernel_tests::manual`. The `redroc_…` functions are GPU operations whose definitions `redroc-build` links in.
// `redroc_blocks_x` is HIP's `gridDim.x`, and `redroc_threads_x` is `blockDim.x`.

use crate::intrinsics::*;
use crate::{Dim3, thread};

/// The number of blocks along each axis: HIP's `gridDim`.
#[inline(always)]
pub fn size() -> Dim3 {
    Dim3::new(redroc_blocks_x(), redroc_blocks_y(), redroc_blocks_z())
}

/// The number of threads along each axis.
#[inline(always)]
pub fn threads() -> Dim3 {
    Dim3::new(
        redroc_blocks_x().wrapping_mul(redroc_threads_x()),
        redroc_blocks_y().wrapping_mul(redroc_threads_y()),
        redroc_blocks_z().wrapping_mul(redroc_threads_z()),
    )
}

/// This thread's share of `0..len`, for a grid-stride loop: its global index along x, and then steps of
/// the grid's width. Between them, the threads along x visit each number once.
#[inline(always)]
pub fn stride(len: usize) -> impl Iterator<Item = usize> + Clone {
    Stride::along_x(len)
}

/// The indices of a grid-stride loop. It is like `step_by` on a range, without the division and the overflow checks.
#[derive(Clone)]
pub(crate) struct Stride {
    next: usize,
    step: usize,
    end: usize,
}

impl Stride {
    #[inline(always)]
    pub fn along_x(end: usize) -> Self {
        Self { next: thread::global_index().x, step: threads().x, end }
    }

    #[inline(always)]
    pub fn along_y(end: usize) -> Self {
        Self { next: thread::global_index().y, step: threads().y, end }
    }
}

impl Iterator for Stride {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let index = Some(self.next).filter(|&index| index < self.end)?;
        // The sum cannot wrap for a length that memory could hold.
        self.next = index.wrapping_add(self.step);
        Some(index)
    }
}

/// Orders this thread's memory accesses before and after it, for every thread of the GPU.
#[inline(always)]
pub fn fence() {
    redroc_fence();
}
