//! The running thread's wave: the threads that run in step with it, 32 on RDNA and 64 on CDNA.
//!
//! Each thread of a wave is one of its lanes. A lane is active if its thread exists and has reached the same call.
//!
//! ```
//! # use redroc::hip::{HipContext, LaunchConfig};
//! # use redroc_kernel_tests::manual::*;
//! # #[cfg(false)]
#![doc = include_str!("examples/count_positive_below.rs.in")]
//! let stream = HipContext::new(0)?.default_stream();
//! let x = stream.clone_htod(&[4, -1, 8, 2])?;
//! let mut counts = stream.alloc_zeros(4)?;
//! count_positive_below(&stream, LaunchConfig::for_num_elems(4), &x, &mut counts)?;
//! assert_eq!(stream.clone_dtoh(&counts)?, [0, 1, 1, 2]);
//! # Ok::<(), redroc::Error>(())
//! ```

// The example shows its kernel under `cfg(false)`. A doctest has no build script, so it launches the copy in
// `redroc_kernel_tests::manual`. The `redroc_…` functions are GPU operations whose definitions `redroc-build` links in.

use crate::intrinsics::*;
use crate::{Number, Pod};

/// The number of lanes. It is a constant by the time that machine code is made.
#[inline(always)]
pub fn size() -> usize {
    redroc_wave_size() as usize
}

/// This thread's lane: its position in its wave.
#[inline(always)]
pub fn lane() -> usize {
    redroc_lane() as usize
}

/// A bit for each active lane whose vote is true.
#[inline(always)]
pub fn ballot(vote: bool) -> u64 {
    redroc_ballot(vote.into())
}

/// Whether any active lane votes true.
#[inline(always)]
pub fn any(vote: bool) -> bool {
    ballot(vote) != 0
}

/// Whether every active lane votes true.
#[inline(always)]
pub fn all(vote: bool) -> bool {
    !any(!vote)
}

/// The value of lane `from`, modulo the wave's size. The value of an inactive lane is unspecified.
///
/// The value may have up to 32 bytes, the size of the array of words through which this function moves it.
#[inline(always)]
pub fn shuffle<T: Pod>(mut value: T, from: usize) -> T {
    const { assert!(size_of::<T>() <= 32, "a shuffled value may have 32 bytes at most") };

    // The instruction moves one 32-bit word, so the value is taken apart into words.
    let mut words = [0u32; 8];
    bytemuck::bytes_of_mut(&mut words)[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
    for word in &mut words[..size_of::<T>().div_ceil(4)] {
        // The instruction ignores the high bits of the lane's number.
        *word = redroc_shuffle(*word, from as u32);
    }
    bytemuck::bytes_of_mut(&mut value).copy_from_slice(&bytemuck::bytes_of(&words)[..size_of::<T>()]);
    value
}

/// The value of the lane `distance` above this one, or its own if there is none.
#[inline(always)]
pub fn shuffle_down<T: Pod>(value: T, distance: usize) -> T {
    let from = lane().saturating_add(distance);
    shuffle(value, if from < size() { from } else { lane() })
}

/// The value of the lane `distance` below this one, or its own if there is none.
#[inline(always)]
pub fn shuffle_up<T: Pod>(value: T, distance: usize) -> T {
    shuffle(value, lane().checked_sub(distance).unwrap_or(lane()))
}

/// The value of the lane whose number differs from this one's in the bits of `mask`.
#[inline(always)]
pub fn shuffle_xor<T: Pod>(value: T, mask: usize) -> T {
    shuffle(value, lane() ^ mask)
}

/// Combines the values of the active lanes, and gives each the result. The operation must be
/// associative and commutative.
#[inline]
pub fn reduce<T: Pod>(value: T, operation: impl Fn(T, T) -> T) -> T {
    let mut active = ballot(true);
    // One set bit for each lane of the wave.
    let all_lanes = u64::MAX >> (64 - size());
    if active == all_lanes {
        // A butterfly: at each step, every lane combines its value with that of the lane whose number differs in one bit.
        let step = |value, mask| operation(value, shuffle_xor(value, mask));
        let value = if size() > 32 { step(value, 32) } else { value };
        let value = step(value, 16);
        let value = step(value, 8);
        let value = step(value, 4);
        let value = step(value, 2);
        return step(value, 1);
    }

    // An inactive lane would break the butterfly, since it passes nothing on. So every lane reads the
    // active lanes one by one, from the lowest.
    let mut total = shuffle(value, active.trailing_zeros() as usize);
    loop {
        // Clears the lowest set bit, which is the lane that was just read.
        active &= active.wrapping_sub(1);
        if active == 0 {
            return total;
        }
        total = operation(total, shuffle(value, active.trailing_zeros() as usize));
    }
}

/// The sum over the active lanes. Integers wrap.
#[inline]
pub fn sum<T: Number>(value: T) -> T {
    reduce(value, T::plus)
}
