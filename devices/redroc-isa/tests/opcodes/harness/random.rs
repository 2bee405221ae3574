//! Seeded operands for the emulator's opcode tests, weighted towards the values at which implementations go wrong.

use rand::rngs::SmallRng;
use rand::{RngCore, SeedableRng};

use crate::numbers::{Format, Type, ones};

/// A source of random operands.
pub struct Random(SmallRng);

/// How many values [`edges`] gives.
/// That is 8 + 24 integers, or 16 magnitudes of floats with both signs.
const EDGES: usize = 32;

/// The bits of a type's edge values, by an index that wraps round. The first eight matter most.
pub fn edges(ty: Type, index: usize) -> u64 {
    let index = index % EDGES;
    let Type::Float(format) = ty else {
        let top = 1 << (ty.bits() - 1);
        // Cut to the type's width, these are 0, 1, -1, the signed minimum and maximum, the minimum plus 1, 2 and -2.
        let first = [0, 1, u64::MAX, top, top - 1, top + 1, 2, u64::MAX - 1];
        // Shift counts, and the limits of narrower types.
        let rest = [
            7,
            8,
            15,
            16,
            24,
            31,
            32,
            33,
            63,
            64,
            0x7f,
            0x80,
            0xff,
            0x100,
            0x7fff,
            0x8000,
            0xffff,
            0x1_0000,
            0x7f_ffff,
            0x80_0000,
            0xff_ffff,
            0x8000_0000,
            0xffff_ffff,
            0xffff_8000,
        ];
        return if index < first.len() { first[index] } else { rest[index - first.len()] } & ones(ty.bits());
    };

    // Each magnitude comes with both signs.
    let sign = if index % 2 == 1 { format.sign_bit() } else { 0 };
    let one = (format.bias() as u64) << format.fraction_bits;
    sign | match index / 2 {
        0 => 0,
        1 => format.infinity(),
        // A quiet NaN.
        2 if sign == 0 => format.infinity() | format.quiet_bit(),
        // A signalling NaN.
        2 => format.infinity() | 1,
        3 => one,
        // The least subnormal.
        4 => 1,
        // The greatest subnormal.
        5 => ones(format.fraction_bits),
        // The least normal value.
        6 => 1 << format.fraction_bits,
        // The greatest finite value.
        7 => format.infinity() - 1,
        // The last value below 1.
        8 => one - 1,
        // Three ties for rounding to an integer. Then the first values that overflow: 2¹⁵ for `i16`, 65520 for `f16`,
        // 2³¹ for `i32` and 2³² for `u32`.
        other => format.encode([0.5, 1.5, 2.5, 32768.0, 65520.0, 2147483648.0, 4294967296.0][other - 9]),
    }
}

impl Random {
    /// Seeds by name, so that a case's operands do not depend on which other cases exist.
    pub fn new(name: &str) -> Self {
        // A simple hash of the name. The multiplier is an arbitrary odd number.
        let seed = name.bytes().fold(0u64, |seed, byte| seed.wrapping_mul(131).wrapping_add(byte.into()));
        Self(SmallRng::seed_from_u64(seed))
    }

    pub(super) fn generator(&mut self) -> &mut SmallRng {
        &mut self.0
    }

    pub fn bits(&mut self) -> u64 {
        self.0.next_u64()
    }

    pub fn word(&mut self) -> u32 {
        self.bits() as u32
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.bits() % limit as u64) as usize
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn flag(&mut self) -> bool {
        self.one_in(2)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// The numbers below `count`, in a random order.
    pub fn permutation(&mut self, count: usize) -> Vec<usize> {
        let mut numbers: Vec<usize> = (0..count).collect();
        for index in 1..count {
            numbers.swap(index, self.below(index + 1));
        }
        numbers
    }

    /// A lane mask with about three quarters of the lanes on, and at least one off.
    pub fn some_lanes(&mut self, lanes: usize) -> u64 {
        // The OR of two random words has three quarters of its bits set.
        (self.bits() | self.bits()) & ones(lanes as u32) & !(1 << self.below(lanes))
    }

    /// The bits of an edge value, of a value of modest size, or of any value.
    pub fn awkward(&mut self, ty: Type) -> u64 {
        let bits = match (self.below(4), ty) {
            (0, _) => edges(ty, self.below(EDGES)),
            (1, _) => self.bits(),
            (_, Type::Float(format)) => self.ordinary(format),
            // An integer of either sign, with a random number of significant bits.
            (2, _) => (self.bits() as i64 >> (63 - self.below(ty.bits() as usize))) as u64,
            _ => self.bits(),
        };
        bits & ones(ty.bits())
    }

    /// The bits of a float with a random sign and fraction, and a magnitude from 1/16 to 256.
    pub fn ordinary(&mut self, format: Format) -> u64 {
        // One of the 12 powers of two from 2⁻⁴ to 2⁷.
        let exponent = (format.bias() - 4) as u64 + self.below(12) as u64;
        self.bits() & (format.sign_bit() | ones(format.fraction_bits)) | (exponent << format.fraction_bits)
    }

    /// The bits of a whole number from `-limit` to `limit`. Sums of products of these are exact in any order.
    pub fn whole(&mut self, format: Format, limit: usize) -> u64 {
        format.encode(self.below(2 * limit + 1) as f64 - limit as f64)
    }
}
