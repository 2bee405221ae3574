//! Emulates WMMA, RDNA's matrix multiply-accumulate: a whole wave computes D = A × B + C, where C and D are 16×16.
//!
//! A name gives the type of C and D, the shape, and the type of A and B. All lanes take part, active or not.
//!
//! The lanes form two or four *groups* of 16. Lane `i` of a group has values of row `i` of A, and of column `i` of B, C
//! and D. So one register of one group is a row of C or D, or a few neighbouring rows of B. The generations differ in
//! which group and register has which:
//!
//! | | RDNA 3 | RDNA 4 |
//! | --- | --- | --- |
//! | A and B | Every group has all values. Only the first group is read. | The groups share the values out. |
//! | Rows of C and D | Count through the groups, and then the registers | Count through the registers, and then the groups |
//! | 16-bit C and D | Use the half of each word that `op_sel` names | Have two rows in each word |
//!
//! Every product is made in `f32`, which the host has the fastest instructions for. That is exact for integers too,
//! since their dot products stay below 2²⁴.

use std::array::from_fn;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use redroc_targets::MatrixCores;

use super::eight_bit::{BF8, FP8, widen};
use crate::decode::{Operand, Role};
use crate::exec::value::Value;
use crate::exec::{Handler, Op, OpResult};
use crate::wave::{DataType, Wave};

/// The rows, and the columns, of C and D. It is also the number of lanes in a group.
const SIZE: usize = 16;

/// A value from each lane of one group.
type Row<T> = [T; SIZE];
/// A or B, indexed by the position along the dot product, and then by A's row or B's column.
type Input<const K: usize> = [Row<f32>; K];

pub(super) fn handler(name: &str) -> Option<Handler> {
    Some(match name.strip_prefix("wmma_")? {
        "f32_16x16x16_f16" => |wave, op, _| multiply_floats::<f32>(wave, op, read_f16, read_f16),
        "f32_16x16x16_bf16" => |wave, op, _| multiply_floats::<f32>(wave, op, read_bf16, read_bf16),
        "f16_16x16x16_f16" => |wave, op, _| multiply_floats::<f16>(wave, op, read_f16, read_f16),
        "bf16_16x16x16_bf16" => |wave, op, _| multiply_floats::<bf16>(wave, op, read_bf16, read_bf16),
        "f32_16x16x16_fp8_fp8" => |wave, op, _| multiply_floats::<f32>(wave, op, read_8::<FP8>, read_8::<FP8>),
        "f32_16x16x16_fp8_bf8" => |wave, op, _| multiply_floats::<f32>(wave, op, read_8::<FP8>, read_8::<BF8>),
        "f32_16x16x16_bf8_fp8" => |wave, op, _| multiply_floats::<f32>(wave, op, read_8::<BF8>, read_8::<FP8>),
        "f32_16x16x16_bf8_bf8" => |wave, op, _| multiply_floats::<f32>(wave, op, read_8::<BF8>, read_8::<BF8>),
        "i32_16x16x16_iu8" => |wave, op, _| multiply_integers::<8, 16>(wave, op),
        "i32_16x16x16_iu4" => |wave, op, _| multiply_integers::<4, 16>(wave, op),
        "i32_16x16x32_iu4" => |wave, op, _| multiply_integers::<4, 32>(wave, op),
        _ => return None,
    })
}

/// Where a wave keeps 16 values that lie side by side.
#[derive(Clone, Copy)]
struct Place {
    /// Counted from the operand's first register.
    register: usize,
    group: usize,
    /// The values' lowest bit in each word.
    shift: usize,
}

impl Place {
    /// The words there, shifted down. A constant stands for every word.
    #[inline(always)]
    fn read(self, wave: &Wave, operand: Operand, data_type: DataType) -> Row<u32> {
        let Operand::Vector(first) = operand else { return [wave.scalar(operand, data_type) as u32; SIZE] };
        // A half of a wave has two groups.
        let words = &wave.vectors[self.group / 2 % 2][usize::from(first) + self.register];
        words.as_chunks::<SIZE>().0[self.group % 2].map(|word| word >> self.shift)
    }

    /// Replaces `bits` bits of each word there.
    #[inline(always)]
    fn write(self, wave: &mut Wave, operand: Operand, bits: usize, values: &Row<u32>) {
        let Operand::Vector(first) = operand else { return };
        let kept_bits = !(u32::MAX >> (32 - bits) << self.shift);
        let words = &mut wave.vectors[self.group / 2 % 2][usize::from(first) + self.register];
        for (word, value) in words.as_chunks_mut::<SIZE>().0[self.group % 2].iter_mut().zip(values) {
            *word = *word & kept_bits | (value << self.shift);
        }
    }
}

/// How one instruction's matrices lie in a wave.
#[derive(Clone, Copy)]
struct Layout {
    /// The groups share the inputs out, as on RDNA 4.
    is_split: bool,
    is_wave64: bool,
    /// On RDNA 3, a 16-bit C and D use the high half of each word.
    uses_high_halves: bool,
}

impl Layout {
    #[inline(always)]
    fn of(wave: &Wave, op: &Op) -> Self {
        Self {
            is_split: op.isa.features().matrix_cores == MatrixCores::WmmaSplit,
            is_wave64: wave.is_wave64,
            uses_high_halves: Role::C.is_set_in(op.modifiers.op_sel),
        }
    }

    /// Of a number that counts through the groups and then through the registers, the register and the group.
    #[inline(always)]
    fn groups_first(self, number: usize) -> (usize, usize) {
        if self.is_wave64 { (number / 4, number % 4) } else { (number / 2, number % 2) }
    }

    /// The `k`th values of A or B, which have `bits` bits.
    ///
    /// On RDNA 4 the hardware numbers the values in another order. A and B have the same order, so each product is of
    /// the right two values all the same.
    #[inline(always)]
    fn input(self, k: usize, bits: usize) -> Place {
        let word = k * bits / 32;
        let (register, group) = if self.is_split { self.groups_first(word) } else { (word, 0) };
        Place { register, group, shift: k * bits % 32 }
    }

    /// A row of C or D, whose values have `bits` bits.
    #[inline(always)]
    fn output(self, row: usize, bits: usize) -> Place {
        if !self.is_split {
            let (register, group) = self.groups_first(row);
            return Place { register, group, shift: if bits == 16 && self.uses_high_halves { 16 } else { 0 } };
        }
        // The first two groups have rows 0 to 7 and 8 to 15. In a 64-lane wave they keep the first four of theirs, and
        // the other two groups take the rest.
        let (index, group) = if self.is_wave64 { (row % 4, row / 8 + row / 4 % 2 * 2) } else { (row % 8, row / 8) };
        Place { register: index * bits / 32, group, shift: index * bits % 32 }
    }
}

/// Reads A or B, whose values have `bits` bits. `convert` gets `k`, and a word with the value in its low bits.
#[inline(always)]
fn read_input<T: Copy + Default, const K: usize>(
    wave: &Wave,
    op: &Op,
    role: Role,
    bits: usize,
    convert: impl Fn(usize, u32) -> T,
) -> [Row<T>; K] {
    let layout = Layout::of(wave, op);
    let mut input = [[T::default(); SIZE]; K];
    for (k, values) in input.iter_mut().enumerate() {
        let words = layout.input(k, bits).read(wave, op.operand(role), DataType::B32);
        for (value, word) in values.iter_mut().zip(words) {
            *value = convert(k, word);
        }
    }
    input
}

/// The sign bit that a source's modifiers flip in its `k`th 16-bit floats. As in packed operations, `neg` negates the
/// low value of each word, and `abs` the high one.
#[inline(always)]
fn flipped_sign(op: &Op, role: Role, k: usize) -> u32 {
    let negation = if k.is_multiple_of(2) { op.modifiers.neg } else { op.modifiers.abs };
    u32::from(role.is_set_in(negation)) << 15
}

fn read_f16(wave: &Wave, op: &Op, role: Role) -> Input<SIZE> {
    let halves: [Row<f16>; SIZE] =
        read_input(wave, op, role, 16, |k, word| f16::from_bits((word ^ flipped_sign(op, role, k)) as u16));
    let mut input = [[0.0; SIZE]; SIZE];
    halves.as_flattened().convert_to_f32_slice(input.as_flattened_mut());
    input
}

fn read_bf16(wave: &Wave, op: &Op, role: Role) -> Input<SIZE> {
    // A `bf16` is the high half of an `f32`.
    read_input(wave, op, role, 16, |k, word| f32::from_bits((word ^ flipped_sign(op, role, k)) << 16))
}

fn read_8<const FRACTION_BITS: u32>(wave: &Wave, op: &Op, role: Role) -> Input<SIZE> {
    let formats = op.isa.features().float8_formats;
    read_input(wave, op, role, 8, |_, word| widen::<FRACTION_BITS>(word as u8, formats))
}

/// Reads A or B as integers of `BITS` bits. A source's `neg` bit marks it as signed.
fn read_integers<const BITS: usize, const K: usize>(wave: &Wave, op: &Op, role: Role) -> Input<K> {
    let mask = (1 << BITS) - 1;
    // Flipping the sign bit and then subtracting its value gives that bit a negative weight.
    let sign_bit = i32::from(role.is_set_in(op.modifiers.neg)) << (BITS - 1);
    read_input(wave, op, role, BITS, |_, word| (((word as i32 & mask) ^ sign_bit) - sign_bit) as f32)
}

/// Adds A × B to `sums`, in the order of `k`.
#[inline(never)]
fn add_product<const K: usize>(a: &Input<K>, b: &Input<K>, sums: &mut [Row<f32>; SIZE]) {
    /// Four rows give the host enough independent sums to hide each one's latency, and still fit its registers.
    const ROWS_AT_ONCE: usize = 4;

    for (band, band_sums) in sums.as_chunks_mut::<ROWS_AT_ONCE>().0.iter_mut().enumerate() {
        let mut running = *band_sums;
        for (a_column, b_row) in a.iter().zip(b) {
            for (row_sums, a_value) in running.iter_mut().zip(a_column.as_chunks::<ROWS_AT_ONCE>().0[band]) {
                *row_sums = from_fn(|column| a_value.mul_add(b_row[column], row_sums[column]));
            }
        }
        *band_sums = running;
    }
}

/// A type that C and D can have in a product of floats.
trait FloatAccumulator: Value + Into<f32> {
    /// Rounds a sum, to nearest.
    fn from_sum(sum: f32) -> Self;
}

impl FloatAccumulator for f32 {
    fn from_sum(sum: f32) -> Self {
        sum
    }
}

impl FloatAccumulator for f16 {
    fn from_sum(sum: f32) -> Self {
        Self::from_f32(sum)
    }
}

impl FloatAccumulator for bf16 {
    fn from_sum(sum: f32) -> Self {
        Self::from_f32(sum)
    }
}

type InputReader = fn(&Wave, &Op, Role) -> Input<SIZE>;

/// Multiplies matrices of floats. The sums are made in `f32`, and then rounded to `Out`.
fn multiply_floats<Out: FloatAccumulator>(
    wave: &mut Wave,
    op: &Op,
    read_a: InputReader,
    read_b: InputReader,
) -> OpResult {
    let layout = Layout::of(wave, op);
    let bits = 8 * size_of::<Out>();
    let cleared_sign = u32::from(Role::C.is_set_in(op.modifiers.abs)) << 31;
    let flipped_sign = u32::from(Role::C.is_set_in(op.modifiers.neg)) << 31;

    let mut sums = [[0.0; SIZE]; SIZE];
    for (row, row_sums) in sums.iter_mut().enumerate() {
        let words = layout.output(row, bits).read(wave, op.operand(Role::C), Out::TYPE);
        for (sum, word) in row_sums.iter_mut().zip(words) {
            let addend: f32 = Out::from_raw(word.into()).into();
            *sum = f32::from_bits((addend.to_bits() & !cleared_sign) ^ flipped_sign);
        }
    }
    add_product(&read_a(wave, op, Role::A), &read_b(wave, op, Role::B), &mut sums);

    for (row, row_sums) in sums.iter().enumerate() {
        let words = from_fn(|column| Out::from_sum(row_sums[column]).raw() as u32);
        layout.output(row, bits).write(wave, op.operand(Role::Dst), bits, &words);
    }
    Ok(())
}

/// Multiplies matrices of `BITS`-bit integers, with dot products of `K` values.
fn multiply_integers<const BITS: usize, const K: usize>(wave: &mut Wave, op: &Op) -> OpResult {
    let layout = Layout::of(wave, op);
    let a = read_integers::<BITS, K>(wave, op, Role::A);
    let b = read_integers::<BITS, K>(wave, op, Role::B);
    let mut dots = [[0.0; SIZE]; SIZE];
    add_product(&a, &b, &mut dots);

    // All of C is read before D is written, since the two may overlap in part.
    let mut d = [[0; SIZE]; SIZE];
    for (row, results) in d.iter_mut().enumerate() {
        let c = layout.output(row, 32).read(wave, op.operand(Role::C), DataType::B32);
        // SAFETY: each dot product is a whole number of less than 2²⁴ in magnitude.
        let dot = |column: usize| unsafe { dots[row][column].to_int_unchecked::<i32>() };
        *results = if op.modifiers.clamp {
            from_fn(|column| dot(column).saturating_add(c[column] as i32) as u32)
        } else {
            from_fn(|column| dot(column).wrapping_add(c[column] as i32) as u32)
        };
    }
    for (row, results) in d.iter().enumerate() {
        layout.output(row, 32).write(wave, op.operand(Role::Dst), 32, results);
    }
    Ok(())
}
