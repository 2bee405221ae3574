//! Emulates dot products within a lane: the 4-, 8- or 16-bit values in a word of source A times those in a word of
//! source B, plus source C.
//!
//! A name gives the number of products, the type of the sum and the type of the values: `dot4_i32_i8`. The `acc` forms
//! add to their destination. They need no handlers of their own, because `bind`, which prepares each instruction once
//! before it runs, also lists that register as source C. Floating-point sums are made in `f64`, and then rounded to the
//! result's type.

use half::{bf16, f16};

use super::half_floats::widen_pairs;
use super::integer::wrap_or_saturate;
use super::lanewise::{map, write_result};
use super::packed::{prepare_pair, read_pair};
use crate::decode::{Format, Role};
use crate::exec::bits::{low_mask, sign_extend};
use crate::exec::value::{Float, Value, unpack};
use crate::exec::{Handler, Op, OpResult};
use crate::wave::{DataType, LANES, Lanes, Wave, per_lane};

// Which of A and B have signed values, in bits 0 and 1, as the `neg` modifier has it.
const BOTH_SIGNED: u8 = 0b11;
const BOTH_UNSIGNED: u8 = 0;

pub(super) fn handler(name: &str) -> Option<Handler> {
    Some(match name {
        "dot2_f32_f16" | "dot2acc_f32_f16" => |wave, op, _| float_dot::<f16>(wave, op),
        "dot2_f32_bf16" | "dot2acc_f32_bf16" => |wave, op, _| float_dot::<bf16>(wave, op),
        "dot2_f16_f16" => {
            // `map` applies the closure to each lane's three sources, and writes its result.
            |wave, op, _| map(wave, op, |a, b, c: f16| f16::narrow(dot_of_floats::<f16>(a, b) + c.widen()))
        }
        "dot2_bf16_bf16" => {
            |wave, op, _| map(wave, op, |a, b, c: bf16| bf16::from_f64(dot_of_floats::<bf16>(a, b) + c.to_f64()))
        }

        // In the `iu` forms, a source's `neg` bit marks it as signed.
        "dot4_i32_iu8" => |wave, op, _| integer_dot::<i32, 8>(wave, op, op.modifiers.neg),
        "dot8_i32_iu4" => |wave, op, _| integer_dot::<i32, 4>(wave, op, op.modifiers.neg),
        "dot2_i32_i16" | "dot2acc_i32_i16" => |wave, op, _| pair_dot::<i32>(wave, op, BOTH_SIGNED),
        "dot4_i32_i8" | "dot4acc_i32_i8" => |wave, op, _| integer_dot::<i32, 8>(wave, op, BOTH_SIGNED),
        "dot8_i32_i4" | "dot8acc_i32_i4" => |wave, op, _| integer_dot::<i32, 4>(wave, op, BOTH_SIGNED),
        "dot2_u32_u16" => |wave, op, _| pair_dot::<u32>(wave, op, BOTH_UNSIGNED),
        "dot4_u32_u8" => |wave, op, _| integer_dot::<u32, 8>(wave, op, BOTH_UNSIGNED),
        "dot8_u32_u4" => |wave, op, _| integer_dot::<u32, 4>(wave, op, BOTH_UNSIGNED),
        _ => return None,
    })
}

/// The dot product of two words that each hold two 16-bit floats.
#[inline(always)]
fn dot_of_floats<T: Value + Into<f64>>(a: u32, b: u32) -> f64 {
    let product = |index: usize| unpack::<T>(a, index).into() * unpack::<T>(b, index).into();
    product(0) + product(1)
}

/// [`dot_of_floats`] of `f16` values, for all lanes at once.
#[inline(always)]
fn dots_of_f16(a: &Lanes, b: &Lanes) -> Lanes<f64> {
    let mut products = widen_pairs(a);
    // The product of two `f16` is exact in an `f32`.
    for (product, factor) in products.iter_mut().zip(&widen_pairs(b)) {
        *product *= factor;
    }
    per_lane(|lane| f64::from(products[2 * lane]) + f64::from(products[2 * lane + 1]))
}

/// [`dot_of_floats`] of `bf16` values, for all lanes at once. A `bf16` is the high half of an `f32`.
#[inline(always)]
fn dots_of_bf16(a: &Lanes, b: &Lanes) -> Lanes<f64> {
    let low = |word: u32| f64::from(f32::from_bits(word << 16));
    let high = |word: u32| f64::from(f32::from_bits(word & 0xffff_0000));
    per_lane(|lane| low(a[lane]) * low(b[lane]) + high(a[lane]) * high(b[lane]))
}

/// Carries out a dot product of 16-bit floats whose sum is an `f32`.
fn float_dot<T: Value>(wave: &mut Wave, op: &Op) -> OpResult {
    // Only the VOP3P encoding names a source C, with a `neg` bit of its own. The `acc` forms have other encodings, and
    // their C is the destination, which is never negated. `prepare_pair` negates A and B.
    let negates_addend = op.opcode.format == Format::Vop3p && Role::C.is_set_in(op.modifiers.neg);
    let addend_sign = u32::from(negates_addend) << 31;
    for half in wave.halves() {
        // `prepare_pair` gives a register with a source's two values, after the modifiers have selected and negated
        // them and the wave's mode has flushed denormals. `word` reads C's first register with no modifiers.
        let a = prepare_pair(wave, op, Role::A, half, T::TYPE);
        let b = prepare_pair(wave, op, Role::B, half, T::TYPE);
        let [a, b] = [&wave.vectors[half & 1][a], &wave.vectors[half & 1][b]];
        let dots = if T::TYPE == DataType::F16 { dots_of_f16(a, b) } else { dots_of_bf16(a, b) };
        let c = wave.word(op.operand(Role::C), 0, half, DataType::F32);
        let sums = per_lane(|lane| (dots[lane] + f64::from(f32::from_bits(c[lane] ^ addend_sign))) as f32);
        write_result(wave, op, half, wave.active_lanes(half), sums);
    }
    Ok(())
}

/// The dot product of two words of `BITS`-bit integers. `signed` has a bit for each of the roles A and B.
#[inline(always)]
pub(super) fn dot_of_integers<const BITS: u32>(signed: u8, a: u32, b: u32) -> i64 {
    let element = |role: Role, word: u32, index: u32| {
        let bits = i64::from(word >> (BITS * index));
        if role.is_set_in(signed) { sign_extend(bits, BITS) } else { bits & low_mask(BITS) as i64 }
    };
    (0..32 / BITS).map(|index| element(Role::A, a, index) * element(Role::B, b, index)).sum()
}

/// [`dot_of_integers`] for all lanes at once, for values of up to 8 bits. The sums are below 2¹⁸.
#[inline(always)]
fn narrow_dots<const BITS: u32>(signed: u8, a: &Lanes, b: &Lanes) -> Lanes<i32> {
    // Each step takes one value from each 16-bit half of the words, since the host multiplies such pairs and adds the
    // two products in one instruction.
    let elements = |role: Role, words: &Lanes, shift: u32| {
        let sign_bit = i16::from(role.is_set_in(signed)) << (BITS - 1);
        let mut halves: [i16; 2 * LANES] = bytemuck::cast(*words);
        for half in &mut halves {
            // Flipping a value's top bit and then subtracting that bit's weight extends its sign, without a branch.
            *half = (((*half >> shift) & low_mask(BITS) as i16) ^ sign_bit) - sign_bit;
        }
        halves
    };

    let mut dots = [0; LANES];
    for step in 0..16 / BITS {
        let a = elements(Role::A, a, BITS * step);
        let b = elements(Role::B, b, BITS * step);
        let product = |index: usize| i32::from(a[index]) * i32::from(b[index]);
        dots = per_lane(|lane| dots[lane] + (product(2 * lane) + product(2 * lane + 1)));
    }
    dots
}

/// Carries out a dot product of 4- or 8-bit integers whose sum has the type `T`, which is `i32` or `u32`. The sum
/// saturates if the instruction has the `clamp` modifier, and otherwise wraps.
fn integer_dot<T: Value + TryFrom<i64>, const BITS: u32>(wave: &mut Wave, op: &Op, signed: u8) -> OpResult {
    let sum_is_signed = T::try_from(-1).is_ok();
    for half in wave.halves() {
        let read = |role: Role| wave.word(op.operand(role), 0, half, DataType::B32);
        let dots = narrow_dots::<BITS>(signed, &read(Role::A), &read(Role::B));
        let c = read(Role::C);
        let sums = if !op.modifiers.clamp {
            per_lane(|lane| c[lane].wrapping_add_signed(dots[lane]))
        } else if sum_is_signed {
            per_lane(|lane| (c[lane] as i32).saturating_add(dots[lane]) as u32)
        } else {
            per_lane(|lane| c[lane].saturating_add_signed(dots[lane]))
        };
        write_result(wave, op, half, wave.active_lanes(half), sums);
    }
    Ok(())
}

/// Like [`integer_dot`], for 16-bit values. Only these have the modifiers of packed operations.
fn pair_dot<T: Value + Into<i64> + TryFrom<i64>>(wave: &mut Wave, op: &Op, signed: u8) -> OpResult {
    for half in wave.halves() {
        let a = read_pair(wave, op, Role::A, half, DataType::B16);
        let b = read_pair(wave, op, Role::B, half, DataType::B16);
        let c = wave.word(op.operand(Role::C), 0, half, DataType::B32);
        let sums = per_lane(|lane| {
            let addend: i64 = T::from_raw(c[lane].into()).into();
            wrap_or_saturate::<T>(op, dot_of_integers::<16>(signed, a[lane], b[lane]) + addend)
        });
        write_result(wave, op, half, wave.active_lanes(half), sums);
    }
    Ok(())
}
