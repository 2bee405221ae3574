//! Emulates vector floating-point arithmetic, written once for `f16`, `f32` and `f64`.
//!
//! Sums, products and scalings obey the wave's rounding mode: each is written twice, with the host's arithmetic for
//! rounding to nearest, and in software for the other modes. Flushing denormals, clamping and the source modifiers are
//! done around these functions, by `lanewise`.
//!
//! The hardware's approximate functions (`rcp`, `exp`, `sin` and the like) are computed in `f64` and rounded, so their
//! last bit may differ from a real GPU's.
//!
//! `op!` turns a function of one lane's sources into a *handler*, which runs it for a whole wave. The parameters' types
//! say how to read the sources, and the result's type what to write.

use std::f64::consts::TAU;

use half::f16;
use rustc_apfloat::{Float as _, Round};

use super::lanewise::map;
use super::{divide, extremes};
use crate::exec::value::{Float, Value};
use crate::exec::{Handler, Op, OpResult};
use crate::wave::{DataType, Wave};

pub(super) fn handler(name: &str) -> Option<Handler> {
    irregular_handler(name).or_else(|| match name.rsplit_once('_')? {
        (stem, "f16") => any_width_handler::<f16>(stem),
        (stem, "f32") => any_width_handler::<f32>(stem),
        (stem, "f64") => any_width_handler::<f64>(stem),
        _ => None,
    })
}

/// Like [`map`], with the function `nearest` if the wave rounds to nearest, and `directed` in the other modes. Both get
/// `()` for a source that the instruction lacks.
#[inline(always)]
pub(super) fn map_rounded<A: Value, B: Value, C: Value, T: Float>(
    wave: &mut Wave,
    op: &Op,
    nearest: impl Fn(A, B, C) -> T,
    directed: fn(A, B, C, Round) -> T,
) -> OpResult {
    if wave.mode.rounds_to_nearest(T::TYPE) { map(wave, op, nearest) } else { map_directed(wave, op, directed) }
}

/// Like [`map`], for a function that also takes the direction in which the wave rounds.
#[inline(never)]
pub(super) fn map_directed<A: Value, B: Value, C: Value, T: Float>(
    wave: &mut Wave,
    op: &Op,
    directed: fn(A, B, C, Round) -> T,
) -> OpResult {
    let round = T::rounding(wave.mode);
    map(wave, op, |a, b, c| directed(a, b, c, round))
}

/// A sum in software, rounded in the given direction. [`soft_mul`] and [`soft_fma`] are the same for their operations.
pub(in crate::exec) fn soft_add<T: Float>(a: T, b: T, round: Round) -> T {
    T::from_soft(a.to_soft().add_r(b.to_soft(), round).value)
}

pub(in crate::exec) fn soft_mul<T: Float>(a: T, b: T, round: Round) -> T {
    T::from_soft(a.to_soft().mul_r(b.to_soft(), round).value)
}

pub(in crate::exec) fn soft_fma<T: Float>(a: T, b: T, c: T, round: Round) -> T {
    T::from_soft(a.to_soft().mul_add_r(b.to_soft(), c.to_soft(), round).value)
}

/// The operations that are the same at every width. `stem` is the name without its type.
fn any_width_handler<T: Float>(stem: &str) -> Option<Handler> {
    Some(match stem {
        "add" => |wave, op, _| map_rounded(wave, op, |a: T, b, ()| a + b, |a, b, (), round| soft_add(a, b, round)),
        "sub" => |wave, op, _| map_rounded(wave, op, |a: T, b, ()| a - b, |a, b, (), round| soft_add(a, -b, round)),
        "subrev" => |wave, op, _| map_rounded(wave, op, |a, b: T, ()| b - a, |a, b, (), round| soft_add(b, -a, round)),
        "mul" => |wave, op, _| map_rounded(wave, op, |a: T, b, ()| a * b, |a, b, (), round| soft_mul(a, b, round)),
        // These differ only in where their operands come from, which the decoder and `bind` have settled.
        "fma" | "fmac" | "fmaak" | "fmamk" => |wave, op, _| map_rounded(wave, op, T::fma, soft_fma),
        "mad" | "mac" => op!(|a: T, b: T, c: T| unfused_mad(a, b, c)),

        // `via_f64` computes in `f64`, and rounds the result back.
        "trunc" => op!(|a: T| a.via_f64(f64::trunc)),
        "ceil" => op!(|a: T| a.via_f64(f64::ceil)),
        "floor" => op!(|a: T| a.via_f64(f64::floor)),
        // Round to nearest, with ties to even.
        "rndne" => op!(|a: T| a.via_f64(f64::round_ties_even)),
        "fract" => op!(|a: T| fraction(a)),
        "frexp_mant" => op!(|a: T| a.via_f64(|a| frexp(a).0)),
        "frexp_exp_i32" => op!(|a: T| frexp(a.widen()).1),

        "rcp" | "rcp_iflag" => op!(|a: T| approximate(a, f64::recip)),
        "sqrt" => op!(|a: T| approximate(a, f64::sqrt)),
        "rsq" => op!(|a: T| approximate(a, |a| a.sqrt().recip())),
        "exp" => op!(|a: T| approximate(a, f64::exp2)),
        "log" => op!(|a: T| approximate(a, f64::log2)),
        // Angles are in whole turns.
        // Zero is returned as it is, to keep its sign. The cosine is the sine a quarter turn later.
        "sin" => op!(|a: T| a.via_f64(|turns| if turns == 0.0 { turns } else { sine_of_turns(turns) })),
        "cos" => op!(|a: T| a.via_f64(|turns| sine_of_turns(turns - turns.round() + 0.25))),
        "div_fixup" => {
            op!(|quotient: T, denominator: T, numerator: T| divide::fix_up(quotient, denominator, numerator))
        }
        _ => return extremes::handler::<T>(stem),
    })
}

/// The operations that some widths lack, or whose operands differ with the width.
fn irregular_handler(name: &str) -> Option<Handler> {
    Some(match name {
        "ldexp_f16" => |wave, op, _| map_ldexp::<f16, i16>(wave, op),
        "ldexp_f32" => |wave, op, _| map_ldexp::<f32, i32>(wave, op),
        "ldexp_f64" => |wave, op, _| map_ldexp::<f64, i32>(wave, op),
        "frexp_exp_i16_f16" => op!(|a: f16| frexp(a.widen()).1 as i16),
        "div_scale_f32" => op!(|a: f32, denominator: f32, numerator: f32| divide::scale(a, denominator, numerator)),
        "div_scale_f64" => op!(|a: f64, denominator: f64, numerator: f64| divide::scale(a, denominator, numerator)),
        "div_fmas_f32" => |wave, op, _| divide::fma_and_unscale::<f32>(wave, op),
        "div_fmas_f64" => |wave, op, _| divide::fma_and_unscale::<f64>(wave, op),
        "trig_preop_f64" => op!(|angle: f64, segment: u32| two_over_pi_segment(angle, segment)),
        // Here zero times anything is zero.
        "mul_dx9_zero_f32" => op!(|a: f32, b: f32| if a == 0.0 || b == 0.0 { 0.0 } else { a * b }),
        "mad_dx9_zero_f32" | "mac_dx9_zero_f32" => op!(|a: f32, b: f32, c: f32| {
            let has_zero_factor = a.flushed() == 0.0 || b.flushed() == 0.0;
            if has_zero_factor { unfused_mad(0.0, 0.0, c) } else { unfused_mad(a, b, c) }
        }),
        "fma_dx9_zero_f32" | "fmac_dx9_zero_f32" => {
            op!(|a: f32, b: f32, c: f32| if a == 0.0 || b == 0.0 { c } else { a.mul_add(b, c) })
        }
        _ => return None,
    })
}

/// `a × b + c` as `v_mad` has it: rounded twice, and with denormals flushed to zero, whatever the mode.
#[inline(always)]
fn unfused_mad<T: Float>(a: T, b: T, c: T) -> T {
    ((a.flushed() * b.flushed()).flushed() + c.flushed()).flushed()
}

/// `value` less its floor, which is always below 1.
#[inline(always)]
fn fraction<T: Float>(value: T) -> T {
    let fraction = value.via_f64(|value| value - value.floor());
    // A tiny negative number's fraction rounds up to 1, and becomes the value just below that.
    if fraction.widen() == 1.0 { T::from_raw(fraction.raw() - 1) } else { fraction }
}

/// Stands in for one of the hardware's approximate functions. Those of `f32` have no denormals, whatever the mode.
#[inline(always)]
pub(in crate::exec) fn approximate<T: Float>(a: T, function: impl Fn(f64) -> f64) -> T {
    if T::TYPE == DataType::F32 { a.flushed().via_f64(function).flushed() } else { a.via_f64(function) }
}

/// The sine of an angle in turns. The angle is first folded into ±¼ turn, so the result is exact at every quarter turn.
fn sine_of_turns(turns: f64) -> f64 {
    let turns = turns - turns.round();
    let folded = if turns.abs() > 0.25 { 0.5f64.copysign(turns) - turns } else { turns };
    (TAU * folded).sin()
}

/// Splits a value into a magnitude from ½ up to 1, with the value's sign, and a power of two. Zeros, infinities and
/// NaNs come back as they are, with the power 0.
fn frexp(value: f64) -> (f64, i32) {
    const EXPONENT_FIELD: u64 = (f64::MAX_EXPONENT as u64) << f64::FRACTION_BITS;
    const EXPONENT_OF_HALF: i32 = f64::BIAS - 1;

    if value == 0.0 || !value.is_finite() {
        return (value, 0);
    }
    let exponent = value.biased_exponent();
    if exponent == 0 {
        // A denormal is first made normal. Any power of two from 2⁵² up would do that.
        let (mantissa, power) = frexp(value * power_of_two(64));
        return (mantissa, power - 64);
    }
    // Replaces the exponent field with that of ½, and keeps the sign and the fraction.
    let mantissa = value.to_bits() & !EXPONENT_FIELD | ((EXPONENT_OF_HALF as u64) << f64::FRACTION_BITS);
    (f64::from_bits(mantissa), exponent - EXPONENT_OF_HALF)
}

/// Two to the power of `exponent`, which must be from −1022 to 1023.
#[inline(always)]
pub(super) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// [`ldexp`] in software. The clamp keeps the product exact in a `Quad`, a 128-bit float, and is beyond the range of
/// every `T`.
fn soft_ldexp<T: Float>(value: T, exponent: i32, round: Round) -> T {
    T::from_quad(value.to_quad().scalbn(exponent.clamp(-4000, 4000)), round)
}

/// `value` times two to the power of `exponent`, rounded to nearest.
#[inline(always)]
fn ldexp<T: Float>(value: T, exponent: i32) -> T {
    match exponent {
        // Any `f32` has overflowed or underflowed at these limits, and the product is still exact in an `f64`. With no
        // other case, the loop over the lanes vectorises.
        _ if T::TYPE != DataType::F64 => value.via_f64(|value| value * power_of_two(exponent.clamp(-400, 400))),
        // The product is exact, unless it leaves the range of `f64` and so rounds only there.
        -1022..=1023 => value.via_f64(|value| value * power_of_two(exponent)),
        _ => soft_ldexp(value, exponent, Round::NearestTiesToEven),
    }
}

/// Carries out `v_ldexp`, whose exponent has the type `E`.
fn map_ldexp<T: Float, E: Value + Into<i32>>(wave: &mut Wave, op: &Op) -> OpResult {
    map_rounded(wave, op, |a: T, by: E, ()| ldexp(a, by.into()), |a, by, (), round| soft_ldexp(a, by.into(), round))
}

/// The fraction of 2/π to the hardware's 1,201 bits, most significant first.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9_836e_4e44_1529,
    0xfc27_57d1_f534_ddc0,
    0xdb62_9599_3c43_9041,
    0xfe51_63ab_debb_c561,
    0xb724_6e3a_424d_d2e0,
    0x0649_2eea_09d1_921c,
    0xfe1d_eb1c_b129_a73e,
    0xe882_35f5_2ebb_4484,
    0xe99c_7026_b45f_7e41,
    0x3991_d639_8353_39f4,
    0x9c84_5f8b_bdf9_283b,
    0x1ff8_97ff_de05_980f,
    0xef2f_118b_5a0a_6d1f,
    0x6d36_7ecf_27cb_09b7,
    0x4f46_3f66_9e5f_ea2d,
    0x7527_bac7_ebe5_f17b,
    0x3d07_39f7_8a52_92ea,
    0x6bfb_5fb1_1f8d_5d08,
    0x5603_3046_fc7b_0000,
];

/// `v_trig_preop_f64`, from which compilers build the range reduction of a large angle.
///
/// It returns the `segment`th run of 53 bits of 2/π, at its own scale. The runs start after the leading bits that would
/// only add whole turns to `angle`.
fn two_over_pi_segment(angle: f64, segment: u32) -> f64 {
    const SEGMENT_BITS: i32 = 53;
    /// For each step that an angle's exponent field is above this, one more leading bit is skipped.
    const LAST_EXPONENT_WITHOUT_SKIP: i32 = 1077;
    /// From this exponent field up, the result is scaled by 2¹²⁸ to keep it normal.
    const FIRST_SCALED_EXPONENT: i32 = 1968;

    let exponent = angle.biased_exponent();
    let skipped = SEGMENT_BITS * (segment & 31) as i32 + (exponent - LAST_EXPONENT_WITHOUT_SKIP).max(0);
    let word = |index: i32| u128::from(TWO_OVER_PI.get(index as usize).copied().unwrap_or(0));
    // The 53 bits may span two words of the table. The shifts drop the bits before them, and then those after.
    let two_words = (word(skipped / 64) << 64) | word(skipped / 64 + 1);
    let bits = two_words << (skipped % 64) >> (128 - SEGMENT_BITS);

    let scale = if exponent >= FIRST_SCALED_EXPONENT { 128 } else { 0 };
    ldexp(bits as f64, scale - SEGMENT_BITS - skipped)
}
