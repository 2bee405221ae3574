//! Draws the seeded inputs on which the same C++ runs on the host and on the emulated GPU. They favour the values at
//! which arithmetic goes wrong.
//!
//! The chances, and the widths of the ranges of small values, are arbitrary.

use bytemuck::{Pod, Zeroable};
use half::f16;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

/// One thread's inputs, as in `case.h`: four integers, and four floats of each width.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Inputs {
    n: [u64; 4],
    d: [f64; 4],
    f: [f32; 4],
    h: [f16; 4],
}

/// A small integer, one next to a power of two at which some type ends, or random bits. A quarter are negated.
fn integer(rng: &mut SmallRng) -> u64 {
    let value = match rng.random_range(0..5) {
        0 => rng.random_range(0..20),
        // From 2 below to 1 above the end of a signed or unsigned type of 8, 16, 24, 32 or 64 bits.
        1 => (1u64 << [7, 8, 15, 16, 23, 24, 31, 32, 63][rng.random_range(0..9)]) - 2 + rng.random_range(0..4),
        // Random bits of a random length.
        2 => rng.random::<u64>() >> rng.random_range(0..64),
        _ => rng.random(),
    };
    if rng.random_bool(0.25) { value.wrapping_neg() } else { value }
}

/// The bits of a float with fields of these widths. Its NaNs are quiet.
fn float(rng: &mut SmallRng, exponent_bits: u32, fraction_bits: u32) -> u64 {
    let max_exponent = (1u64 << exponent_bits) - 1;
    // Subnormals, infinities and NaNs, the ends of the normal range, any exponent, or (half the time) one near 2⁰.
    let exponent = match rng.random_range(0..12) {
        0 => 0,
        1 => max_exponent,
        2 => [1, 2, max_exponent - 2, max_exponent - 1][rng.random_range(0..4)],
        3..6 => rng.random_range(1..max_exponent),
        _ => max_exponent / 2 - 6 + rng.random_range(0..15),
    };
    // Zero, a few leading bits, a run of trailing ones, or (half the time) any. Each is cut from the top of 64 bits.
    let fraction = match rng.random_range(0..6) {
        0 => 0,
        1 => rng.random::<u64>() << rng.random_range(56..64),
        2 => u64::MAX >> rng.random_range(0..64),
        _ => rng.random(),
    } >> (64 - fraction_bits);
    // A NaN is quiet if its highest fraction bit is set. The result is a random sign, the exponent and the fraction.
    let quiet = u64::from(exponent == max_exponent && fraction != 0) << (fraction_bits - 1);
    (((rng.random_range(0..2) << exponent_bits) | exponent) << fraction_bits) | fraction | quiet
}

/// Four values, of which the second is sometimes the first.
fn four<T: Copy>(rng: &mut SmallRng, value: impl Fn(&mut SmallRng) -> T) -> [T; 4] {
    let mut values = [(); 4].map(|()| value(rng));
    // One time in ten the index is 0, so that comparisons meet equal operands.
    values[1] = values[usize::from(rng.random_bool(0.9))];
    values
}

/// The inputs of `count` threads.
pub fn generate(seed: u64, count: usize) -> Vec<Inputs> {
    let rng = &mut SmallRng::seed_from_u64(seed);
    let for_thread = |_| Inputs {
        n: four(rng, integer),
        // The two numbers are the widths of each type's exponent and fraction.
        d: four(rng, |rng| f64::from_bits(float(rng, 11, 52))),
        f: four(rng, |rng| f32::from_bits(float(rng, 8, 23) as u32)),
        h: four(rng, |rng| f16::from_bits(float(rng, 5, 10) as u16)),
    };
    (0..count).map(for_thread).collect()
}
