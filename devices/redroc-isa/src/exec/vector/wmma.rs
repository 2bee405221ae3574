//! RDNA's 16×16×16 matrix multiply-accumulate that a whole wave does together.
//!
//! Lane `i` holds row `i` of A and column `i` of B, and the lanes from 16 up repeat them. The
//! accumulator's element (row, column) is number `16 * row + column`, counting through the lanes of
//! its first register and on through the next.

use std::array::from_fn;

use half::{bf16, f16};

use super::packed::{dot_of_integers, fit, part};
use crate::decode::{Operand, Role};
use crate::exec::value::Value;
use crate::exec::{Handler, Op, OpResult};
use crate::wave::{DataType, Wave};

pub(super) fn handler(name: &str) -> Option<Handler> {
    Some(match name {
        "wmma_f32_16x16x16_f16" => |wave, op, _| floats::<f16, f32>(wave, op, |sum| sum),
        "wmma_f32_16x16x16_bf16" => |wave, op, _| floats::<bf16, f32>(wave, op, |sum| sum),
        "wmma_f16_16x16x16_f16" => |wave, op, _| floats::<f16, f16>(wave, op, f16::from_f32),
        "wmma_bf16_16x16x16_bf16" => |wave, op, _| floats::<bf16, bf16>(wave, op, bf16::from_f32),
        "wmma_i32_16x16x16_iu8" => |wave, op, _| integers::<8, 4>(wave, op),
        "wmma_i32_16x16x16_iu4" => |wave, op, _| integers::<4, 2>(wave, op),
        _ => return None,
    })
}

/// The words of the accumulator's 256 elements.
fn elements(wave: &Wave, operand: Operand, data_type: DataType) -> [u32; 256] {
    let mut elements = [0; 256];
    let halves = wave.halves().len();
    for (index, chunk) in elements.as_chunks_mut().0.iter_mut().enumerate() {
        *chunk = wave.word(
            operand,
            if let Operand::Vector(_) = operand { index / halves } else { 0 },
            index % halves,
            data_type,
        );
    }
    elements
}

fn store(wave: &mut Wave, op: &Op, elements: &[u32; 256]) {
    let halves = wave.halves().len();
    for (index, chunk) in elements.as_chunks().0.iter().enumerate() {
        wave.set_word(op.operand(Role::Dst), index / halves, index % halves, u32::MAX, chunk);
    }
}

fn floats<T: Value + Into<f32>, S: Value + Into<f32>>(wave: &mut Wave, op: &Op, round: fn(f32) -> S) -> OpResult {
    let modifiers = op.modifiers;
    // Indexed by k, then by the row of A or the column of B.
    let [a, b] = [Role::A, Role::B].map(|role| -> [[f32; 16]; 16] {
        from_fn(|k| {
            let words = wave.word(op.operand(role), k / 2, 0, T::TYPE);
            let sign = if role.is_set_in([modifiers.neg, modifiers.abs][k % 2]) { -1.0 } else { 1.0 };
            from_fn(|lane| sign * part::<T>(words[lane], k % 2).into())
        })
    });
    // A 16-bit accumulator uses one half of each word, and leaves the other.
    let (shift, kept) = match S::TYPE {
        DataType::F32 => (0, 0),
        _ if Role::C.is_set_in(modifiers.op_sel) => (16, 0xffff),
        _ => (0, 0xffff_0000),
    };
    let c = elements(wave, op.operand(Role::C), S::TYPE);
    let mut d = elements(wave, op.operand(Role::Dst), S::TYPE);
    for row in 0..16 {
        let mut sums: [f32; 16] = from_fn(|column| {
            let start: f32 = S::from_raw((c[16 * row + column] >> shift).into()).into();
            let start = if Role::C.is_set_in(modifiers.abs) { start.abs() } else { start };
            if Role::C.is_set_in(modifiers.neg) { -start } else { start }
        });
        for k in 0..16 {
            sums = from_fn(|column| a[k][row].mul_add(b[k][column], sums[column]));
        }
        for (word, sum) in d[16 * row..].iter_mut().zip(sums) {
            *word = *word & kept | (round(sum).raw() as u32) << shift;
        }
    }
    store(wave, op, &d);
    Ok(())
}

fn integers<const BITS: u32, const WORDS: usize>(wave: &mut Wave, op: &Op) -> OpResult {
    let [a, b] = [Role::A, Role::B]
        .map(|role| from_fn::<_, WORDS, _>(|word| wave.word(op.operand(role), word, 0, DataType::B32)));
    let c = elements(wave, op.operand(Role::C), DataType::B32);
    let d = from_fn(|index| {
        let dot: i64 = (0..WORDS)
            .map(|word| dot_of_integers::<BITS>(op.modifiers.neg, a[word][index / 16], b[word][index % 16]))
            .sum();
        fit::<i32>(op, dot + i64::from(c[index] as i32)) as u32
    });
    store(wave, op, &d);
    Ok(())
}
