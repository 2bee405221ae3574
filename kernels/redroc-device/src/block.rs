//! The running thread's block.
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
//! let (x, mut results) = (stream.clone_htod(&[1.0, 5.0, 2.0, 9.0, 3.0, 4.0])?, stream.alloc_zeros(2)?);
//! let config = LaunchConfig { grid_dim: (2, 1, 1), block_dim: (3, 1, 1), shared_mem_bytes: 0 };
//! largest_of_each_block(&stream, config, &x, &mut results)?;
//! assert_eq!(stream.clone_dtoh(&results)?, [5.0, 9.0]);
//! # Ok::<(), redroc::Error>(())
//! ```

use crate::intrinsics::*;
use crate::{Dim3, Number, shared, thread, wave};

/// A block of 1,024 threads, in waves of 32.
const MOST_WAVES: usize = 32;

/// Its place in the grid: HIP's `blockIdx`.
#[inline(always)]
pub fn index() -> Dim3 {
    Dim3::new(redroc_block_x(), redroc_block_y(), redroc_block_z())
}

/// The number of its threads: HIP's `blockDim`.
#[inline(always)]
pub fn size() -> Dim3 {
    Dim3::new(redroc_threads_x(), redroc_threads_y(), redroc_threads_z())
}

/// Waits for all of its threads, and makes their earlier writes visible to each other.
#[inline(always)]
pub fn barrier() {
    redroc_barrier();
}

/// Combines the values of all of its threads, and gives each the result. The operation must be
/// associative and commutative.
#[inline]
pub fn reduce<T: Number>(value: T, operation: impl Fn(T, T) -> T) -> T {
    let of_waves = shared!([T; MOST_WAVES]);
    let own = wave::reduce(value, &operation);
    if wave::lane() == 0 {
        of_waves[thread::rank() / wave::size() % MOST_WAVES].store(own);
    }
    barrier();
    let waves = (size().x * size().y * size().z).div_ceil(wave::size());
    let total = (1..waves).fold(of_waves[0].load(), |total, wave| operation(total, of_waves[wave % MOST_WAVES].load()));
    // The next reduction uses the same memory.
    barrier();
    total
}

/// The sum over all of its threads. Integers wrap.
#[inline]
pub fn sum<T: Number>(value: T) -> T {
    reduce(value, T::plus)
}
