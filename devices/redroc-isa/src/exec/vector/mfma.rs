//! Emulates MFMA, CDNA's matrix multiply-accumulate: a whole wave computes D = A × B + C, for one or more N×N *blocks*
//! of D.
//!
//! A name such as `mfma_f32_16x16x4f32` gives the type of the sums, N, the length K of each dot product, and the type
//! of the inputs. Everything else follows from the operands' sizes. All 64 lanes take part, active or not.
//!
//! The lanes form `64 / N` *groups* of N lanes. A group's lane `i` has row `i` of A, and column `i` of B, C and D.
//!
//! - **A and B.** A lane holds a *run* of consecutive values along K. The groups count through the blocks first, and
//!   then through the runs that make up K.
//! - **C and D.** The rows of all blocks are dealt out in *stripes* of four rows (one, in `f64`), which go in
//!   consecutive registers. The stripes count through the groups first, and then through the registers.
//!
//! For one 32×32 block of `f32`, the rows of D lie like this:
//!
//! ```text
//!              registers 0-3   registers 4-7   …
//! lanes 0-31   rows 0-3        rows 8-11
//! lanes 32-63  rows 4-7        rows 12-15
//! ```

use std::array::from_fn;

use half::{bf16, f16};

use super::eight_bit::{BF8, FP8, widen};
use crate::decode::{Operand, Role};
use crate::exec::value::Value;
use crate::exec::{Handler, Op, OpResult};
use crate::wave::{DataType, LANES, Wave};

const WAVE_LANES: usize = 2 * LANES;
/// The most values that a lane holds of A or of B.
/// That is two registers of 8-bit values.
const MAX_RUN: usize = 8;

pub(super) fn handler(name: &str) -> Option<Handler> {
    let (_sum_type, shape_and_inputs) = name.strip_prefix("mfma_")?.split_once('_')?;
    let (block_size, _) = shape_and_inputs.split_once('x')?;
    match block_size {
        "4" => sized_handler::<4>(shape_and_inputs),
        "16" => sized_handler::<16>(shape_and_inputs),
        _ => sized_handler::<32>(shape_and_inputs),
    }
}

/// The handler for blocks of N×N, by the input type that the name ends with.
fn sized_handler<const N: usize>(name: &str) -> Option<Handler> {
    /// A handler for inputs of `$bits` bits. `$a` and `$b` convert a value of A and of B, which they get in the low
    /// bits of a `u64`, to the type of the sums.
    macro_rules! inputs {
        ($bits:literal, $both:expr) => {
            inputs!($bits, $both, $both)
        };
        ($bits:literal, $a:expr, $b:expr) => {
            |wave, op, _| {
                let a = read_input(wave, op, Role::A, $bits, $a);
                let mut b = read_input(wave, op, Role::B, $bits, $b);
                multiply::<N, _>(wave, op, &a, &mut b)
            }
        };
    }
    fn float8<const FRACTION_BITS: u32>(bits: u64) -> f32 {
        widen::<FRACTION_BITS>(bits as u8)
    }

    // The `_1k` forms differ only in their operands' sizes.
    Some(match name.trim_end_matches("_1k") {
        name if name.ends_with("bf16") => inputs!(16, |bits| f32::from(bf16::from_raw(bits))),
        name if name.ends_with("f16") => inputs!(16, |bits| f32::from(f16::from_raw(bits))),
        // Single precision with ten fraction bits.
        name if name.ends_with("xf32") => inputs!(32, |bits| f32::from_raw(bits & !0x1fff)),
        name if name.ends_with("f32") => inputs!(32, f32::from_raw),
        name if name.ends_with("f64") => inputs!(64, f64::from_raw),
        name if name.ends_with("i8") => inputs!(8, |bits| i32::from(bits as i8)),
        // 8-bit floats, with a type each for A and B: `fp8` has 3 fraction bits, and `bf8` has 2.
        name if name.ends_with("fp8_fp8") => inputs!(8, float8::<FP8>),
        name if name.ends_with("fp8_bf8") => inputs!(8, float8::<FP8>, float8::<BF8>),
        name if name.ends_with("bf8_fp8") => inputs!(8, float8::<BF8>, float8::<FP8>),
        name if name.ends_with("bf8_bf8") => inputs!(8, float8::<BF8>),
        _ => return None,
    })
}

/// A type that products are summed in.
trait Accumulator: Value + std::ops::Neg<Output = Self> {
    fn add_product(self, a: Self, b: Self) -> Self;
}

impl Accumulator for f32 {
    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        a.mul_add(b, self)
    }
}

impl Accumulator for f64 {
    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        a.mul_add(b, self)
    }
}

impl Accumulator for i32 {
    /// The factors are bytes, so only the sum can overflow.
    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        self.wrapping_add(a * b)
    }
}

/// A or B, converted to the type of the sums.
struct Input<T> {
    /// Indexed by the place in the run, and then by lane.
    values: [[T; WAVE_LANES]; MAX_RUN],
    run_length: usize,
}

/// How many values of `bits` bits each lane holds of an operand.
#[inline(always)]
fn values_per_lane(op: &Op, role: Role, bits: usize) -> usize {
    usize::from(op.size(role).registers()) * 32 / bits
}

/// Each lane's `index`th value of `bits` bits in an operand. A constant stands for each of the operand's registers.
#[inline(always)]
fn read_values<T: Accumulator>(
    wave: &Wave,
    op: &Op,
    role: Role,
    index: usize,
    bits: usize,
    convert: impl Fn(u64) -> T,
) -> [T; WAVE_LANES] {
    let operand = op.operand(role);
    let data_type = if bits == 64 { DataType::F64 } else { DataType::F32 };
    // Values are packed from the low bits of the first register on, so this finds one's register and position.
    let first_word = if let Operand::Vector(_) = operand { index * bits / 32 } else { 0 };
    let shift = index * bits % 32;

    let mut values = [T::default(); WAVE_LANES];
    for (half, half_values) in values.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        // Reads the operand's register `first_word` in the lower or the upper 32 lanes, with no modifiers.
        let low = wave.word(operand, first_word, half, data_type);
        let high = if bits == 64 { wave.word(operand, first_word + 1, half, data_type) } else { [0; LANES] };
        for (lane, value) in half_values.iter_mut().enumerate() {
            *value = convert(u64::from(low[lane] >> shift) | (u64::from(high[lane]) << 32));
        }
    }
    // Only the `f64` forms can negate their sources.
    if bits == 64 && role.is_set_in(op.modifiers.neg) { values.map(T::neg) } else { values }
}

#[inline(always)]
fn read_input<T: Accumulator>(
    wave: &Wave,
    op: &Op,
    role: Role,
    bits: usize,
    convert: impl Fn(u64) -> T + Copy,
) -> Input<T> {
    let mut input =
        Input { values: [[T::default(); WAVE_LANES]; MAX_RUN], run_length: values_per_lane(op, role, bits) };
    for (index, values) in input.values[..input.run_length].iter_mut().enumerate() {
        *values = read_values(wave, op, role, index, bits, convert);
    }
    input
}

/// Under a nonzero `blgp` (B's lane group pattern) modifier, the lane whose B stands in for that of `lane`.
#[inline(always)]
fn source_lane_of_b(pattern: u8, lane: usize) -> usize {
    match pattern {
        // The low half of the wave twice, or the high half twice.
        1 => lane % 32,
        2 => lane | 32,
        // A rotation by 16 lanes.
        3 => (lane + 16) % 64,
        // One quarter of the wave, four times.
        _ => lane % 16 + 16 * usize::from(pattern & 3),
    }
}

/// The block, and the row in it, of the `index`th value that a group of lanes holds of C and D.
#[inline(always)]
fn block_and_row<const N: usize, T>(index: usize, group: usize) -> (usize, usize) {
    let is_f64 = size_of::<T>() == 8;
    // The small `f64` form alone has its four blocks side by side.
    if N == 4 && is_f64 {
        return (group % 4, group / 4);
    }
    let stripe_rows = if is_f64 { 1 } else { 4 };
    // `WAVE_LANES / N` is the number of groups, each of which takes one stripe before the next registers are used.
    let stripe = index / stripe_rows * (WAVE_LANES / N) + group;
    let overall_row = stripe * stripe_rows + index % stripe_rows;
    (overall_row / N, overall_row % N)
}

/// Adds A × B to C, and writes the sums to the destination, one value per lane at a time.
#[inline(never)]
fn multiply<const N: usize, T: Accumulator>(wave: &mut Wave, op: &Op, a: &Input<T>, b: &mut Input<T>) -> OpResult {
    let control = op.modifiers.matrix;
    let bits = 8 * size_of::<T>();
    let groups = WAVE_LANES / N;
    let results_per_lane = values_per_lane(op, Role::Dst, bits);
    let blocks = results_per_lane * WAVE_LANES / (N * N);
    if control.lane_pattern != 0 {
        b.values = b.values.map(|values| from_fn(|lane| values[source_lane_of_b(control.lane_pattern, lane)]));
    }
    // Blocks whose numbers differ only in these bits share one block's A.
    let broadcast_mask = (1usize << control.broadcast_bits).min(blocks) - 1;

    // The destination may overlap C in part. As in `memmove`, the order reads each register before it is written.
    // A and B have been read already.
    let goes_backwards = matches!(
        (op.operand(Role::C), op.operand(Role::Dst)),
        (Operand::Vector(accumulator), Operand::Vector(destination)) if accumulator < destination
    );
    for step in 0..results_per_lane {
        let index = if goes_backwards { results_per_lane - 1 - step } else { step };
        let mut results = read_values(wave, op, Role::C, index, bits, T::from_raw);

        // Each group of lanes has one row of the result.
        for (group, row_results) in results.as_chunks_mut::<N>().0.iter_mut().enumerate() {
            let (block, row) = block_and_row::<N, T>(index, group);
            // Of the blocks that share an A, `broadcast_block` says whose it is.
            let block_of_a = block & !broadcast_mask | usize::from(control.broadcast_block) & broadcast_mask;
            let mut sums = *row_results;

            // Each iteration adds one run along K. The groups from `first_group` on hold that run, one group for each
            // block. The remainders change nothing, but spare the bounds checks.
            let mut first_group = 0;
            while first_group < groups {
                for (a_lanes, b_lanes) in a.values[..a.run_length].iter().zip(&b.values) {
                    let a_value = a_lanes[(N * (first_group + block_of_a) + row) % WAVE_LANES];
                    let b_row = &b_lanes.as_chunks::<N>().0[(first_group + block) % groups];
                    sums = from_fn(|column| sums[column].add_product(a_value, b_row[column]));
                }
                first_group += blocks;
            }
            *row_results = sums;
        }

        for word in 0..bits / 32 {
            let value = |lane: usize| (results[lane % WAVE_LANES].raw() >> (32 * word)) as u32;
            wave.set_lanes(op.operand(Role::Dst), index * bits / 32 + word, u64::MAX, value);
        }
    }
    Ok(())
}
