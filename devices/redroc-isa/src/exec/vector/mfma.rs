//! CDNA's matrix multiply-accumulate, which a whole wave does on one or more N×N blocks.
//!
//! A lane holds a run of one row of A, or of one column of B. Lanes count through the rows, then the
//! blocks, then the runs. The accumulator has a column per lane, and its rows go four to a group of
//! registers (one, in `f64`); groups count through the lanes first, and then through the registers.

use std::array::from_fn;

use half::{bf16, f16};

use super::eight_bit::{BF8, FP8, widen};
use crate::decode::{Operand, Role, Size};
use crate::exec::value::Value;
use crate::exec::{Handler, Op, OpResult};
use crate::wave::{DataType, Wave};

/// The most values that a lane holds of an input.
const RUN: usize = 8;

pub(super) fn handler(name: &str) -> Option<Handler> {
    let (_, shape) = name.strip_prefix("mfma_")?.split_once('_')?;
    match shape.split_once('x')?.0 {
        "4" => typed::<4>(shape),
        "16" => typed::<16>(shape),
        _ => typed::<32>(shape),
    }
}

fn typed<const N: usize>(shape: &str) -> Option<Handler> {
    /// Both inputs' bits per value and their meanings, which a closure gets in its low bits.
    macro_rules! inputs {
        ($bits:literal, $a:expr) => {
            inputs!($bits, $a, $a)
        };
        ($bits:literal, $a:expr, $b:expr) => {
            |wave, op, _| {
                multiply::<N, _>(
                    wave,
                    op,
                    &unpack(wave, op, Role::A, $bits, $a),
                    &mut unpack(wave, op, Role::B, $bits, $b),
                )
            }
        };
    }
    fn byte<const FRACTION: u32>(bits: u64) -> f32 {
        widen::<FRACTION>(bits as u8)
    }
    let shape = shape.trim_end_matches("_1k");
    Some(match () {
        _ if shape.ends_with("bf16") => inputs!(16, |bits| f32::from(bf16::from_raw(bits))),
        _ if shape.ends_with("f16") => inputs!(16, |bits| f32::from(f16::from_raw(bits))),
        // Single precision with ten fraction bits.
        _ if shape.ends_with("xf32") => inputs!(32, |bits| f32::from_raw(bits & !0x1fff)),
        _ if shape.ends_with("f32") => inputs!(32, f32::from_raw),
        _ if shape.ends_with("f64") => inputs!(64, f64::from_raw),
        _ if shape.ends_with("i8") => inputs!(8, |bits| i32::from(bits as i8)),
        _ if shape.ends_with("fp8_fp8") => inputs!(8, byte::<FP8>),
        _ if shape.ends_with("fp8_bf8") => inputs!(8, byte::<FP8>, byte::<BF8>),
        _ if shape.ends_with("bf8_fp8") => inputs!(8, byte::<BF8>, byte::<FP8>),
        _ if shape.ends_with("bf8_bf8") => inputs!(8, byte::<BF8>),
        _ => return None,
    })
}

trait Sum: Value + std::ops::Neg<Output = Self> {
    fn add_product(self, a: Self, b: Self) -> Self;
}

macro_rules! sums {
    ($($type:ty: |$sum:ident, $a:ident, $b:ident| $body:expr;)*) => {$(
        impl Sum for $type {
            #[inline(always)]
            fn add_product(self, $a: Self, $b: Self) -> Self {
                let $sum = self;
                $body
            }
        }
    )*};
}

sums! {
    f32: |sum, a, b| a.mul_add(b, sum);
    f64: |sum, a, b| a.mul_add(b, sum);
    i32: |sum, a, b| sum.wrapping_add(a * b);
}

/// An input's values, by their place in the run and then by lane.
struct Input<T> {
    values: [[T; 64]; RUN],
    run: usize,
}

fn words(op: &Op, role: Role) -> usize {
    if let Size::Words(count) = op.size(role) { count.into() } else { 1 }
}

/// The `index`th value of `bits` bits that each lane holds of an operand. A constant stands for each of its values.
#[inline(always)]
fn item<T: Sum>(wave: &Wave, op: &Op, role: Role, index: usize, bits: usize, read: impl Fn(u64) -> T) -> [T; 64] {
    let operand = op.operand(role);
    let mut values = [T::default(); 64];
    for (half, values) in values.as_chunks_mut::<32>().0.iter_mut().enumerate() {
        let word = |word: usize| wave.word(operand, word, half, if bits == 64 { DataType::F64 } else { DataType::F32 });
        let first = if let Operand::Vector(_) = operand { index * bits / 32 } else { 0 };
        let low = word(first);
        let high = if bits == 64 { word(first + 1) } else { [0; 32] };
        for (lane, value) in values.iter_mut().enumerate() {
            *value = read(u64::from(low[lane] >> (index * bits % 32)) | u64::from(high[lane]) << 32);
        }
    }
    if bits == 64 && role.is_set_in(op.modifiers.neg) { values.map(T::neg) } else { values }
}

#[inline(always)]
fn unpack<T: Sum>(wave: &Wave, op: &Op, role: Role, bits: usize, read: impl Fn(u64) -> T + Copy) -> Input<T> {
    let mut input = Input { values: [[T::default(); 64]; RUN], run: words(op, role) * 32 / bits };
    for (index, values) in input.values[..input.run].iter_mut().enumerate() {
        *values = item(wave, op, role, index, bits, read);
    }
    input
}

#[inline(never)]
fn multiply<const N: usize, T: Sum>(wave: &mut Wave, op: &Op, a: &Input<T>, b: &mut Input<T>) -> OpResult {
    let control = op.modifiers.matrix;
    let bits = 8 * size_of::<T>();
    let items = words(op, Role::Dst) * 32 / bits;
    let height = if bits == 64 { 1 } else { 4 };
    let blocks = items * 64 / (N * N);
    if control.lane_pattern != 0 {
        let source = |lane: usize| match control.lane_pattern {
            1 => lane % 32,
            2 => lane | 32,
            3 => (lane + 16) % 64,
            row => lane % 16 + 16 * usize::from(row & 3),
        };
        b.values = b.values.map(|values| from_fn(|lane| values[source(lane)]));
    }
    let group = (1usize << control.broadcast_bits).min(blocks) - 1;

    // The destination may overlap the accumulator in part. As in `memmove`, the order reads each
    // register before it is written. A and B have been read already.
    let backwards = matches!(
        (op.operand(Role::C), op.operand(Role::Dst)),
        (Operand::Vector(accumulator), Operand::Vector(destination)) if accumulator < destination
    );
    for step in 0..items {
        let index = if backwards { items - 1 - step } else { step };
        let mut results = item(wave, op, Role::C, index, bits, T::from_raw);
        for (across, sums) in results.as_chunks_mut::<N>().0.iter_mut().enumerate() {
            let number = (index / height * (64 / N) + across) * height + index % height;
            // The small `f64` form alone has its blocks side by side.
            let (block, row) = if N == 4 && bits == 64 { (across % 4, across / 4) } else { (number / N, number % N) };
            let block_of_a = block & !group | usize::from(control.broadcast_block) & group;
            let mut totals = *sums;
            let mut first = 0;
            while first < 64 / N {
                for (left, right) in a.values[..a.run].iter().zip(&b.values) {
                    let left = left[(N * (first + block_of_a) + row) % 64];
                    let right = &right.as_chunks::<N>().0[(first + block) % (64 / N)];
                    totals = from_fn(|column| totals[column].add_product(left, right[column]));
                }
                first += blocks;
            }
            *sums = totals;
        }
        for word in 0..bits / 32 {
            let value = |lane: usize| (results[lane % 64].raw() >> (32 * word)) as u32;
            wave.set_lanes(op.operand(Role::Dst), index * bits / 32 + word, u64::MAX, value);
        }
    }
    Ok(())
}
