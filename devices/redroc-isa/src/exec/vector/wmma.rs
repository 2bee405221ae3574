//! Emulates WMMA, RDNA's matrix multiply-accumulate: a whole wave computes D = A × B + C, for matrices of 16×16.
//!
//! A name gives the type of C and D, and then that of A and B. All lanes take part, active or not.
//!
//! - **A and B.** Lane `i` holds row `i` of A and column `i` of B, packed into consecutive registers. The lanes from
//!   16 up repeat them, and are not read here.
//! - **C and D.** Each element has a word. Element (row, column) is number `16 * row + column`, counting through the
//!   lanes of the first register and on through the next. A 32-lane wave thus has two rows to a register, and a 64-lane
//!   wave has four.

use std::array::from_fn;

use half::{bf16, f16};

use super::dot::dot_of_integers;
use super::integer::wrap_or_saturate;
use crate::decode::{Operand, Role};
use crate::exec::value::{Value, unpack};
use crate::exec::{Handler, Op, OpResult};
use crate::wave::{DataType, Lanes, Wave};

/// The rows, and the columns, of each matrix.
const SIZE: usize = 16;

/// The words of C or D, row after row.
type Accumulator = [u32; SIZE * SIZE];

pub(super) fn handler(name: &str) -> Option<Handler> {
    Some(match name {
        "wmma_f32_16x16x16_f16" => |wave, op, _| multiply_floats::<f16, f32>(wave, op, |sum| sum),
        "wmma_f32_16x16x16_bf16" => |wave, op, _| multiply_floats::<bf16, f32>(wave, op, |sum| sum),
        "wmma_f16_16x16x16_f16" => |wave, op, _| multiply_floats::<f16, f16>(wave, op, f16::from_f32),
        "wmma_bf16_16x16x16_bf16" => |wave, op, _| multiply_floats::<bf16, bf16>(wave, op, bf16::from_f32),
        // A row of 16 elements takes 4 registers at 8 bits each, and 2 at 4 bits.
        "wmma_i32_16x16x16_iu8" => |wave, op, _| multiply_integers::<8, 4>(wave, op),
        "wmma_i32_16x16x16_iu4" => |wave, op, _| multiply_integers::<4, 2>(wave, op),
        _ => return None,
    })
}

/// Reads C or D. A constant stands for every element.
fn read_accumulator(wave: &Wave, operand: Operand, data_type: DataType) -> Accumulator {
    let mut elements = [0; SIZE * SIZE];
    // Each chunk is 32 elements: one register in one *half* of the wave, which has one or two halves of 32 lanes.
    let halves = wave.halves().len();
    for (index, chunk) in elements.as_chunks_mut().0.iter_mut().enumerate() {
        // Any operand but a vector register is one value, which stands for every element.
        let word = if let Operand::Vector(_) = operand { index / halves } else { 0 };
        *chunk = wave.word(operand, word, index % halves, data_type);
    }
    elements
}

fn write_accumulator(wave: &mut Wave, op: &Op, elements: &Accumulator) {
    let halves = wave.halves().len();
    for (index, chunk) in elements.as_chunks().0.iter().enumerate() {
        wave.set_word(op.operand(Role::Dst), index / halves, index % halves, u32::MAX, chunk);
    }
}

/// Reads A or B, indexed by k and then by A's row or B's column.
#[inline]
fn read_float_input<T: Value + Into<f32>>(wave: &Wave, op: &Op, role: Role) -> [[f32; SIZE]; SIZE] {
    from_fn(|k| {
        // A register holds two 16-bit values along k, so this reads register `k / 2`. Lanes 0 to 15 are all in half 0.
        let words = wave.word(op.operand(role), k / 2, 0, T::TYPE);
        // As in packed operations, `neg` negates the low value of each word, and `abs` the high one.
        let negation = if k % 2 == 0 { op.modifiers.neg } else { op.modifiers.abs };
        let sign = if role.is_set_in(negation) { -1.0 } else { 1.0 };
        from_fn(|lane| sign * unpack::<T>(words[lane], k % 2).into())
    })
}

/// Multiplies matrices of `In`. The sums are made in `f32`, and `round` turns them into the accumulator's type.
fn multiply_floats<In: Value + Into<f32>, Out: Value + Into<f32>>(
    wave: &mut Wave,
    op: &Op,
    round: fn(f32) -> Out,
) -> OpResult {
    let modifiers = op.modifiers;
    let a = read_float_input::<In>(wave, op, Role::A);
    let b = read_float_input::<In>(wave, op, Role::B);
    let c = read_accumulator(wave, op.operand(Role::C), Out::TYPE);
    // D is read too, since a 16-bit result keeps the rest of each word.
    let mut d = read_accumulator(wave, op.operand(Role::Dst), Out::TYPE);

    // A 16-bit accumulator uses the half of each word that `op_sel` names, and leaves the other.
    let (shift, kept_bits) = match Out::TYPE {
        DataType::F32 => (0, 0),
        _ if Role::C.is_set_in(modifiers.op_sel) => (16, 0xffff),
        _ => (0, 0xffff_0000),
    };
    for row in 0..SIZE {
        let mut sums: [f32; SIZE] = from_fn(|column| {
            let addend: f32 = Out::from_raw((c[SIZE * row + column] >> shift).into()).into();
            let addend = if Role::C.is_set_in(modifiers.abs) { addend.abs() } else { addend };
            if Role::C.is_set_in(modifiers.neg) { -addend } else { addend }
        });
        for k in 0..SIZE {
            sums = from_fn(|column| a[k][row].mul_add(b[k][column], sums[column]));
        }
        for (word, sum) in d[SIZE * row..].iter_mut().zip(sums) {
            *word = *word & kept_bits | ((round(sum).raw() as u32) << shift);
        }
    }
    write_accumulator(wave, op, &d);
    Ok(())
}

/// Multiplies matrices of `BITS`-bit integers, whose rows take `WORDS` registers. A source's `neg` bit marks it as
/// signed.
fn multiply_integers<const BITS: u32, const WORDS: usize>(wave: &mut Wave, op: &Op) -> OpResult {
    let read_input =
        |role: Role| -> [Lanes; WORDS] { from_fn(|word| wave.word(op.operand(role), word, 0, DataType::B32)) };
    let a = read_input(Role::A);
    let b = read_input(Role::B);
    let c = read_accumulator(wave, op.operand(Role::C), DataType::B32);

    let d = from_fn(|index| {
        let row = index / SIZE;
        let column = index % SIZE;
        let dot: i64 =
            (0..WORDS).map(|word| dot_of_integers::<BITS>(op.modifiers.neg, a[word][row], b[word][column])).sum();
        // The exact sum saturates if the instruction has the `clamp` modifier, and otherwise wraps.
        wrap_or_saturate::<i32>(op, dot + i64::from(c[index] as i32)) as u32
    });
    write_accumulator(wave, op, &d);
    Ok(())
}
