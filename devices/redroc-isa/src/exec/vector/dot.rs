//! Emulates dot products within a lane: the 4-, 8- or 16-bit values in a word of source A times those in a word of
//! source B, plus source C.
//!
//! A name gives the number of products, the type of the sum and the type of the values: `dot4_i32_i8`. The `acc` forms
//! add to their destination. They need no handlers of their own, because `bind`, which prepares each instruction once
//! before it runs, also lists that register as source C. Floating-point sums are made in `f64`, and then rounded to the
//! result's type.

use half::{bf16, f16};

use super::integer::wrap_or_saturate;
use super::lanewise::{map, write_result};
use super::packed::read_pair;
use crate::decode::{Format, Role};
use crate::exec::bits::{low_mask, sign_extend};
use crate::exec::value::{Float, Value, unpack};
use crate::exec::{Handler, Op, OpResult};
use crate::wave::{DataType, Wave, per_lane};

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
        "dot2_i32_i16" | "dot2acc_i32_i16" => |wave, op, _| integer_dot::<i32, 16>(wave, op, BOTH_SIGNED),
        "dot4_i32_i8" | "dot4acc_i32_i8" => |wave, op, _| integer_dot::<i32, 8>(wave, op, BOTH_SIGNED),
        "dot8_i32_i4" | "dot8acc_i32_i4" => |wave, op, _| integer_dot::<i32, 4>(wave, op, BOTH_SIGNED),
        "dot2_u32_u16" => |wave, op, _| integer_dot::<u32, 16>(wave, op, BOTH_UNSIGNED),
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

/// Carries out a dot product of 16-bit floats whose sum is an `f32`.
fn float_dot<T: Value + Into<f64>>(wave: &mut Wave, op: &Op) -> OpResult {
    // Only the VOP3P encoding names a source C, with a `neg` bit of its own. The `acc` forms have other encodings, and
    // their C is the destination, which is never negated. `read_pair` negates A and B.
    let negates_addend = op.opcode.format == Format::Vop3p && Role::C.is_set_in(op.modifiers.neg);
    let addend_sign = u32::from(negates_addend) << 31;
    for half in wave.halves() {
        // `read_pair` gives a source's two values in each of a half's 32 lanes, after the modifiers have selected and
        // negated them and the wave's mode has flushed denormals. `word` reads C's first register with no modifiers.
        let a = read_pair(wave, op, Role::A, half, T::TYPE);
        let b = read_pair(wave, op, Role::B, half, T::TYPE);
        let c = wave.word(op.operand(Role::C), 0, half, DataType::F32);
        let sums = per_lane(|lane| {
            let addend = f32::from_bits(c[lane] ^ addend_sign);
            (dot_of_floats::<T>(a[lane], b[lane]) + f64::from(addend)) as f32
        });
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

/// Carries out a dot product of `BITS`-bit integers whose sum has the type `T`.
fn integer_dot<T: Value + Into<i64> + TryFrom<i64>, const BITS: u32>(wave: &mut Wave, op: &Op, signed: u8) -> OpResult {
    for half in wave.halves() {
        let [a, b, c] = Role::SOURCES.map(|role| match role {
            // The modifiers of packed operations apply only to 16-bit values.
            Role::A | Role::B if BITS == 16 => read_pair(wave, op, role, half, DataType::B16),
            _ => wave.word(op.operand(role), 0, half, DataType::B32),
        });
        let sums = per_lane(|lane| {
            let addend: i64 = T::from_raw(c[lane].into()).into();
            // The exact sum saturates if the instruction has the `clamp` modifier, and otherwise wraps.
            wrap_or_saturate::<T>(op, dot_of_integers::<BITS>(signed, a[lane], b[lane]) + addend)
        });
        write_result(wave, op, half, wave.active_lanes(half), sums);
    }
    Ok(())
}
