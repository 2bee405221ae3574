//! The running thread's block.
//!
//! Every thread of a block must reach a barrier or a reduction, or none. Otherwise the values that
//! they exchange are unspecified, though no memory is at risk.
//!
//! ```
//! use redroc_device::prelude::*;
//!
//! fn largest_of_each_block(own: f32, results: &[Atomic<f32>]) {
//!     let largest = block::reduce(own, f32::max);
//!     if thread::rank() == 0 {
//!         results[block::index().x].store(largest);
//!     }
//! }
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
