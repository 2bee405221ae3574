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

use super::eight_bit::{BF8, FP8, widen};
use super::half_floats;
use crate::decode::{Operand, Role};
use crate::exec::value::Value;
use crate::exec::{Handler, Op, OpResult};
use crate::wave::{DataType, LANES, Lanes, Wave, per_lane};

const WAVE_LANES: usize = 2 * LANES;

/// A value for each lane of the wave.
type WaveValues<T> = [T; WAVE_LANES];

pub(super) fn handler(name: &str) -> Option<Handler> {
    let (_sum_type, shape_and_inputs) = name.strip_prefix("mfma_")?.split_once('_')?;
    let (block_size, _) = shape_and_inputs.split_once('x')?;
    // The second number is how many columns are summed at once. With 16, a stripe's sums fit the host's registers.
    match block_size {
        "4" => sized_handler::<4, 4>(shape_and_inputs),
        "16" => sized_handler::<16, 16>(shape_and_inputs),
        _ => sized_handler::<32, 16>(shape_and_inputs),
    }
}

/// The handler for blocks of N×N, by the input type that the name ends with.
fn sized_handler<const N: usize, const COLUMNS: usize>(name: &str) -> Option<Handler> {
    /// A handler for inputs of `$bits` bits. `$a` and `$b` convert the values of A and of B to the type of the sums.
    macro_rules! inputs {
        ($bits:literal, $both:expr) => {
            inputs!($bits, $both, $both)
        };
        ($bits:literal, $a:expr, $b:expr) => {
            |wave, op, _| {
                // A lane holds at most two registers of each input.
                let mut a = [[Default::default(); WAVE_LANES]; 64 / $bits];
                let mut b = [[Default::default(); WAVE_LANES]; 64 / $bits];
                let a = read_input(wave, op, Role::A, $bits, $a, &mut a);
                let b = read_input(wave, op, Role::B, $bits, $b, &mut b);
                multiply::<N, COLUMNS, { if $bits == 64 { 1 } else { 4 } }, _>(wave, op, a, b)
            }
        };
    }
    fn float8<const FRACTION_BITS: u32>(bits: u64) -> f32 {
        widen::<FRACTION_BITS>(bits as u8, redroc_targets::Float8Formats::Fnuz)
    }

    // The `_1k` forms differ only in their operands' sizes.
    Some(match name.trim_end_matches("_1k") {
        // A `bf16` is the high half of an `f32`.
        name if name.ends_with("bf16") => inputs!(16, each(|bits| f32::from_raw(bits << 16))),
        name if name.ends_with("f16") => {
            inputs!(16, |words, _| half_floats::widen(&per_lane(|lane| words[lane] as u16)))
        }
        // Single precision with ten fraction bits.
        name if name.ends_with("xf32") => inputs!(32, each(|bits| f32::from_raw(bits & !0x1fff))),
        name if name.ends_with("f32") => inputs!(32, each(f32::from_raw)),
        name if name.ends_with("f64") => inputs!(64, each(f64::from_raw)),
        name if name.ends_with("i8") => inputs!(8, each(|bits| i32::from(bits as i8))),
        // 8-bit floats, with a type each for A and B: `fp8` has 3 fraction bits, and `bf8` has 2.
        name if name.ends_with("fp8_fp8") => inputs!(8, each(float8::<FP8>)),
        name if name.ends_with("fp8_bf8") => inputs!(8, each(float8::<FP8>), each(float8::<BF8>)),
        name if name.ends_with("bf8_fp8") => inputs!(8, each(float8::<BF8>), each(float8::<FP8>)),
        name if name.ends_with("bf8_bf8") => inputs!(8, each(float8::<BF8>)),
        _ => return None,
    })
}

/// Turns a conversion of one value, which is in the low bits of a `u64`, into one for [`read_values`].
#[inline(always)]
fn each<T: Accumulator>(convert: impl Fn(u64) -> T + Copy) -> impl Fn(&Lanes, &Lanes) -> Lanes<T> + Copy {
    #[inline(always)]
    move |low, high| per_lane(|lane| convert(u64::from(low[lane]) | (u64::from(high[lane]) << 32)))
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

/// How many values of `bits` bits each lane holds of an operand.
#[inline(always)]
fn values_per_lane(op: &Op, role: Role, bits: usize) -> usize {
    usize::from(op.size(role).registers()) * 32 / bits
}

/// Reads each lane's `index`th value of `bits` bits in an operand. A constant stands for each of the operand's
/// registers. `convert` gets the words that have half a wave's values in their low bits, and for 64-bit values the high
/// words.
#[inline(always)]
fn read_values<T: Accumulator>(
    wave: &Wave,
    op: &Op,
    role: Role,
    index: usize,
    bits: usize,
    convert: impl Fn(&Lanes, &Lanes) -> Lanes<T>,
    values: &mut WaveValues<T>,
) {
    let operand = op.operand(role);
    let data_type = if bits == 64 { DataType::F64 } else { DataType::F32 };
    // Values are packed from the low bits of the first register on, so this finds one's register and position.
    let first_word = if let Operand::Vector(_) = operand { index * bits / 32 } else { 0 };
    let shift = index * bits % 32;

    for (half, half_values) in values.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        // Reads the operand's register `first_word` in the lower or the upper 32 lanes, with no modifiers.
        let low = wave.word(operand, first_word, half, data_type);
        let high = if bits == 64 { wave.word(operand, first_word + 1, half, data_type) } else { [0; LANES] };
        *half_values = convert(&per_lane(|lane| low[lane] >> shift), &high);
    }
    // Only the `f64` forms can negate their sources.
    if bits == 64 && role.is_set_in(op.modifiers.neg) {
        values.iter_mut().for_each(|value| *value = -*value);
    }
}

/// Reads A or B into `buffer`, and returns the part that it fills. That is indexed by the place in the run, and then by
/// lane.
#[inline(always)]
fn read_input<'a, T: Accumulator>(
    wave: &Wave,
    op: &Op,
    role: Role,
    bits: usize,
    convert: impl Fn(&Lanes, &Lanes) -> Lanes<T> + Copy,
    buffer: &'a mut [WaveValues<T>],
) -> &'a mut [WaveValues<T>] {
    let run = &mut buffer[..values_per_lane(op, role, bits)];
    for (index, values) in run.iter_mut().enumerate() {
        read_values(wave, op, role, index, bits, convert, values);
    }
    run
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

/// The block, and the first row in it, of the `stripe`th stripe that a group of lanes holds of C and D.
#[inline(always)]
fn block_and_row<const N: usize, const ROWS: usize>(stripe: usize, group: usize) -> (usize, usize) {
    // The small `f64` form alone has its four blocks side by side.
    if N == 4 && ROWS == 1 {
        return (group % 4, group / 4);
    }
    // `WAVE_LANES / N` is the number of groups, each of which takes one stripe before the next registers are used.
    let overall_row = (stripe * (WAVE_LANES / N) + group) * ROWS;
    (overall_row / N, overall_row % N)
}

/// Adds A × B to C, and writes the sums to the destination, one stripe of `ROWS` rows at a time.
#[inline(never)]
fn multiply<const N: usize, const COLUMNS: usize, const ROWS: usize, T: Accumulator>(
    wave: &mut Wave,
    op: &Op,
    a: &[WaveValues<T>],
    b: &mut [WaveValues<T>],
) -> OpResult {
    let control = op.modifiers.matrix;
    let bits = 8 * size_of::<T>();
    let results_per_lane = values_per_lane(op, Role::Dst, bits);
    let stripes = results_per_lane / ROWS;
    let blocks = results_per_lane * WAVE_LANES / (N * N);
    if control.lane_pattern != 0 {
        for values in &mut *b {
            *values = from_fn(|lane| values[source_lane_of_b(control.lane_pattern, lane)]);
        }
    }
    // Blocks whose numbers differ only in these bits share one block's A.
    let broadcast_mask = (1usize << control.broadcast_bits).min(blocks) - 1;

    // The destination may overlap C in part. As in `memmove`, the order reads each register before it is written.
    // A and B have been read already.
    let goes_backwards = matches!(
        (op.operand(Role::C), op.operand(Role::Dst)),
        (Operand::Vector(accumulator), Operand::Vector(destination)) if accumulator < destination
    );
    let mut results = [[T::default(); WAVE_LANES]; ROWS];
    for step in 0..stripes {
        let stripe = if goes_backwards { stripes - 1 - step } else { step };
        for (row, values) in results.iter_mut().enumerate() {
            read_values(wave, op, Role::C, stripe * ROWS + row, bits, each(T::from_raw), values);
        }

        for tile in 0..WAVE_LANES / COLUMNS {
            let first_lane = tile * COLUMNS;
            let (block, first_row) = block_and_row::<N, ROWS>(stripe, first_lane / N);
            // Of the blocks that share an A, `broadcast_block` says whose it is.
            let block_of_a = block & !broadcast_mask | usize::from(control.broadcast_block) & broadcast_mask;
            let first_lanes = [N * block_of_a + first_row, N * block + first_lane % N];
            add_products::<COLUMNS, ROWS, T>(&mut results, tile, a, b, first_lanes, N * blocks);
        }

        for (row, values) in results.iter().enumerate() {
            for word in 0..bits / 32 {
                let register = (stripe * ROWS + row) * bits / 32 + word;
                for (half, values) in values.as_chunks::<LANES>().0.iter().enumerate() {
                    let words = per_lane(|lane| (values[lane].raw() >> (32 * word)) as u32);
                    wave.set_word(op.operand(Role::Dst), register, half, u32::MAX, &words);
                }
            }
        }
    }
    Ok(())
}

/// Adds the products along all of K to one *tile* of a stripe's results, which is `COLUMNS` neighbouring lanes.
///
/// For the first run along K, the tile's rows of A and its columns of B start at `first_lanes`. Each later run is
/// `lanes_per_run` further on.
#[inline(always)]
fn add_products<const COLUMNS: usize, const ROWS: usize, T: Accumulator>(
    results: &mut [WaveValues<T>; ROWS],
    tile: usize,
    a: &[WaveValues<T>],
    b: &[WaveValues<T>],
    [lane_of_a, lane_of_b]: [usize; 2],
    lanes_per_run: usize,
) {
    let mut sums = [[T::default(); COLUMNS]; ROWS];
    for (row_sums, row) in sums.iter_mut().zip(&*results) {
        *row_sums = row.as_chunks().0[tile];
    }

    let mut run_start = 0;
    while run_start < WAVE_LANES {
        for (a_lanes, b_lanes) in a.iter().zip(b) {
            // The remainders change nothing, but spare the bounds checks.
            let a_column = &a_lanes.as_chunks::<ROWS>().0[(run_start + lane_of_a) % WAVE_LANES / ROWS];
            let b_row = &b_lanes.as_chunks::<COLUMNS>().0[(run_start + lane_of_b) % WAVE_LANES / COLUMNS];
            for row in 0..ROWS {
                for column in 0..COLUMNS {
                    sums[row][column] = sums[row][column].add_product(a_column[row], b_row[column]);
                }
            }
        }
        run_start += lanes_per_run;
    }

    for (row_sums, row) in sums.iter().zip(results) {
        row.as_chunks_mut().0[tile] = *row_sums;
    }
}
