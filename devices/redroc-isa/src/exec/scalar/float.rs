//! Emulates the floating-point operations on scalar registers, which RDNA 3.5 and 4 have. Names come without their
//! `s_`, or without the `v_s_` of the approximate functions that the vector unit computes for scalar registers.
//!
//! Each operation computes what its vector form does, and obeys the wave's mode in the same way. A 16-bit result clears
//! the high half of its register.

use half::f16;
use rustc_apfloat::Round;

use crate::decode::Role;
use crate::exec::value::{Float, Value, pack};
use crate::exec::vector::{self, extremes};
use crate::exec::{Handler, Op, OpResult};
use crate::wave::Wave;
use vector::float::{approximate, soft_add, soft_fma, soft_mul};

/// Makes a handler from an expression of floating-point sources, each written as its role and a name.
macro_rules! op {
    (|$wave:ident, $($role:ident: $name:ident: $type:ty),*| $body:expr) => {
        |$wave, op, _| {
            $(let $name: $type = read($wave, op, Role::$role);)*
            let result = $body;
            write($wave, op, result)
        }
    };
}

pub(in crate::exec) fn handler(name: &str) -> Option<Handler> {
    conversion_handler(name).or_else(|| match name.rsplit_once('_')? {
        (stem, "f16") => any_width_handler::<f16>(stem),
        (stem, "f32") => any_width_handler::<f32>(stem),
        _ => None,
    })
}

/// Reads a source, with its modifiers applied and a denormal flushed if the mode asks.
fn read<T: Float>(wave: &Wave, op: &Op, role: Role) -> T {
    let cleared_sign = T::SIGN * u64::from(role.is_set_in(op.modifiers.abs));
    let flipped_sign = T::SIGN * u64::from(role.is_set_in(op.modifiers.neg));
    let value = T::from_raw((wave.scalar(op.operand(role), T::TYPE) & !cleared_sign) ^ flipped_sign);
    if wave.mode.flushes_inputs(T::TYPE) { value.flushed() } else { value }
}

/// Writes a floating-point result, with the output modifiers applied and a denormal flushed if the mode asks.
fn write<T: Float>(wave: &mut Wave, op: &Op, value: T) -> OpResult {
    write_bits(wave, op, vector::finish_float(value, op, wave.mode))
}

fn write_bits<T: Value>(wave: &mut Wave, op: &Op, value: T) -> OpResult {
    wave.set_scalar(op.operand(Role::Dst), T::TYPE, value.raw());
    Ok(())
}

/// `nearest` if the wave rounds to nearest, and otherwise what `directed` gives for the wave's direction.
fn rounded<T: Float>(wave: &Wave, nearest: T, directed: impl Fn(Round) -> T) -> T {
    if wave.mode.rounds_to_nearest(T::TYPE) { nearest } else { directed(T::rounding(wave.mode)) }
}

/// Rounds an exact value to `T`, by the wave's mode.
fn narrowed<T: Float>(wave: &Wave, value: f64) -> T {
    rounded(wave, T::narrow(value), |round| T::from_quad(value.to_quad(), round))
}

/// The operations that `f16` and `f32` both have. `stem` is the name without its type.
fn any_width_handler<T: Float>(stem: &str) -> Option<Handler> {
    if let Some(relation) = stem.strip_prefix("cmp_") {
        return comparison_handler::<T>(relation);
    }
    Some(match stem {
        "add" => op!(|wave, A: a: T, B: b: T| rounded(wave, a + b, |round| soft_add(a, b, round))),
        "sub" => op!(|wave, A: a: T, B: b: T| rounded(wave, a - b, |round| soft_add(a, -b, round))),
        "mul" => op!(|wave, A: a: T, B: b: T| rounded(wave, a * b, |round| soft_mul(a, b, round))),
        // These differ only in where their operands come from, which the decoder and `bind` have settled.
        "fmac" | "fmaak" | "fmamk" => {
            op!(|wave, A: a: T, B: b: T, C: c: T| rounded(wave, a.fma(b, c), |round| soft_fma(a, b, c, round)))
        }

        "min" => op!(|wave, A: a: T, B: b: T| extremes::min(wave.mode, a, b)),
        "max" => op!(|wave, A: a: T, B: b: T| extremes::max(wave.mode, a, b)),
        "min_num" => op!(|wave, A: a: T, B: b: T| extremes::min_number(a, b)),
        "max_num" => op!(|wave, A: a: T, B: b: T| extremes::max_number(a, b)),
        "minimum" => op!(|wave, A: a: T, B: b: T| extremes::minimum(a, b)),
        "maximum" => op!(|wave, A: a: T, B: b: T| extremes::maximum(a, b)),

        "trunc" => op!(|wave, A: a: T| a.via_f64(f64::trunc)),
        "ceil" => op!(|wave, A: a: T| a.via_f64(f64::ceil)),
        "floor" => op!(|wave, A: a: T| a.via_f64(f64::floor)),
        "rndne" => op!(|wave, A: a: T| a.via_f64(f64::round_ties_even)),

        "rcp" => op!(|wave, A: a: T| approximate(a, f64::recip)),
        "sqrt" => op!(|wave, A: a: T| approximate(a, f64::sqrt)),
        "rsq" => op!(|wave, A: a: T| approximate(a, |a| a.sqrt().recip())),
        "exp" => op!(|wave, A: a: T| approximate(a, f64::exp2)),
        "log" => op!(|wave, A: a: T| approximate(a, f64::log2)),
        _ => return None,
    })
}

/// The handler of a comparison, which sets the scalar condition code. `o` is "ordered" (neither is a NaN), `u` is
/// "unordered", `lg` is "less or greater", and a leading `n` negates.
#[expect(clippy::redundant_pattern_matching, reason = "every relation is written as a pattern")]
fn comparison_handler<T: Float>(relation: &str) -> Option<Handler> {
    use std::cmp::Ordering::{Equal, Greater, Less};
    /// A handler that tests how A compares with B, which is `None` if either is a NaN.
    macro_rules! holds_for {
        ($order:pat) => {
            |wave, op, _| {
                wave.scc = matches!(read::<T>(wave, op, Role::A).partial_cmp(&read(wave, op, Role::B)), $order);
                Ok(())
            }
        };
    }

    Some(match relation {
        "lt" => holds_for!(Some(Less)),
        "le" => holds_for!(Some(Less | Equal)),
        "gt" => holds_for!(Some(Greater)),
        "ge" => holds_for!(Some(Greater | Equal)),
        "eq" => holds_for!(Some(Equal)),
        "lg" => holds_for!(Some(Less | Greater)),
        "o" => holds_for!(Some(Less | Equal | Greater)),
        "u" => holds_for!(None),
        "nlt" => holds_for!(None | Some(Greater | Equal)),
        "nle" => holds_for!(None | Some(Greater)),
        "ngt" => holds_for!(None | Some(Less | Equal)),
        "nge" => holds_for!(None | Some(Less)),
        "neq" => holds_for!(None | Some(Less | Greater)),
        "nlg" => holds_for!(None | Some(Equal)),
        _ => return None,
    })
}

/// A name gives the result's type first. A conversion to an integer truncates, saturates and takes NaN to zero.
fn conversion_handler(name: &str) -> Option<Handler> {
    fn source_bits(wave: &Wave, op: &Op) -> u32 {
        wave.scalar(op.operand(Role::A), u32::TYPE) as u32
    }

    Some(match name {
        "cvt_f32_i32" => |wave, op, _| write(wave, op, narrowed::<f32>(wave, (source_bits(wave, op) as i32).into())),
        "cvt_f32_u32" => |wave, op, _| write(wave, op, narrowed::<f32>(wave, source_bits(wave, op).into())),
        "cvt_i32_f32" => |wave, op, _| write_bits(wave, op, read::<f32>(wave, op, Role::A) as i32),
        "cvt_u32_f32" => |wave, op, _| write_bits(wave, op, read::<f32>(wave, op, Role::A) as u32),
        "cvt_f16_f32" => op!(|wave, A: a: f32| narrowed::<f16>(wave, a.into())),
        "cvt_f32_f16" => op!(|wave, A: a: f16| a.to_f32()),
        "cvt_hi_f32_f16" => |wave, op, _| {
            let high = f16::from_bits((source_bits(wave, op) >> 16) as u16);
            write(wave, op, if wave.mode.flushes_inputs(f16::TYPE) { high.flushed() } else { high }.to_f32())
        },
        // `rtz` is "round towards zero".
        "cvt_pk_rtz_f16_f32" => |wave, op, _| {
            let convert = |role: Role| f16::from_quad(read::<f32>(wave, op, role).to_quad(), Round::TowardZero);
            write_bits(wave, op, pack(convert(Role::A), convert(Role::B)))
        },
        _ => return None,
    })
}
