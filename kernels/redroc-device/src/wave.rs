//! The threads that run in step with this one: 32 on RDNA, and 64 on CDNA.
//!
//! A lane is active if its thread exists and has reached the same call.
//!
//! ```
//! # use redroc::hip::{HipContext, LaunchConfig};
//! # use redroc_kernel_tests::manual::*;
//! # #[cfg(false)]
#![doc = include_str!("examples/count_positive_below.rs.in")]
//! let stream = HipContext::new(0)?.default_stream();
//! let (x, mut counts) = (stream.clone_htod(&[4, -1, 8, 2])?, stream.alloc_zeros(4)?);
//! count_positive_below(&stream, LaunchConfig::for_num_elems(4), &x, &mut counts)?;
//! assert_eq!(stream.clone_dtoh(&counts)?, [0, 1, 1, 2]);
//! # Ok::<(), redroc::Error>(())
//! ```

use crate::intrinsics::*;
use crate::{Number, Pod};

/// The number of lanes. It is a constant by the time that machine code is made.
#[inline(always)]
pub fn size() -> usize {
    redroc_wave_size() as usize
}

/// This thread's place in its wave.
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

/// The value of lane `from`, modulo the wave's size. That of an inactive lane is unspecified.
///
/// The value may have up to 32 bytes.
#[inline(always)]
pub fn shuffle<T: Pod>(mut value: T, from: usize) -> T {
    const { assert!(size_of::<T>() <= 32, "a shuffled value may have 32 bytes at most") };
    let mut words = [0u32; 8];
    bytemuck::bytes_of_mut(&mut words)[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
    for word in &mut words[..size_of::<T>().div_ceil(4)] {
        // The instruction ignores the number's high bits.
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
    if active == u64::MAX >> (64 - size()) {
        let step = |value, mask| operation(value, shuffle_xor(value, mask));
        let value = if size() > 32 { step(value, 32) } else { value };
        return step(step(step(step(step(value, 16), 8), 4), 2), 1);
    }
    // An inactive lane passes nothing on, so here the lanes are taken one by one.
    let mut total = shuffle(value, active.trailing_zeros() as usize);
    loop {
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
