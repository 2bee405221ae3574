//! Floating-point arithmetic, written once for the three widths.
//!
//! The hardware's approximate functions (`rcp`, `exp`, `sin` and the like) are computed in `f64` and
//! rounded, so their last bit may differ from a real GPU's.

use std::f64::consts::TAU;

use half::f16;
use rustc_apfloat::{Float as _, Round};

use super::divide;
use super::lanewise::map;
use crate::exec::value::{Float, Value};
use crate::exec::{Handler, Op, OpResult};
use crate::wave::{DataType, Mode, Wave};

pub(super) fn handler(name: &str) -> Option<Handler> {
    special(name).or_else(|| match name.rsplit_once('_')? {
        (stem, "f16") => generic::<f16>(stem),
        (stem, "f32") => generic::<f32>(stem),
        (stem, "f64") => generic::<f64>(stem),
        _ => None,
    })
}

/// Uses the host's arithmetic when rounding to nearest, and software in the other modes.
#[inline(always)]
pub(super) fn rounded<A: Value, B: Value, C: Value, T: Float>(
    wave: &mut Wave,
    op: &Op,
    nearest: impl Fn(A, B, C) -> T,
    directed: fn(A, B, C, Round) -> T,
) -> OpResult {
    #[inline(never)]
    fn slowly<A: Value, B: Value, C: Value, T: Float>(
        wave: &mut Wave,
        op: &Op,
        directed: fn(A, B, C, Round) -> T,
    ) -> OpResult {
        let round = T::round(wave.mode);
        map(wave, op, |a, b, c| directed(a, b, c, round))
    }
    if wave.mode.rounds_to_nearest(T::TYPE) { map(wave, op, nearest) } else { slowly(wave, op, directed) }
}

pub(super) fn soft_add<T: Float>(a: T, b: T, round: Round) -> T {
    T::from_soft(a.soft().add_r(b.soft(), round).value)
}

pub(super) fn soft_mul<T: Float>(a: T, b: T, round: Round) -> T {
    T::from_soft(a.soft().mul_r(b.soft(), round).value)
}

pub(super) fn soft_fma<T: Float>(a: T, b: T, c: T, round: Round) -> T {
    T::from_soft(a.soft().mul_add_r(b.soft(), c.soft(), round).value)
}

fn generic<T: Float>(stem: &str) -> Option<Handler> {
    Some(match stem {
        "add" => |wave, op, _| rounded(wave, op, |a: T, b, ()| a + b, |a, b, (), round| soft_add(a, b, round)),
        "sub" => |wave, op, _| rounded(wave, op, |a: T, b, ()| a - b, |a, b, (), round| soft_add(a, -b, round)),
        "subrev" => |wave, op, _| rounded(wave, op, |a, b: T, ()| b - a, |a, b, (), round| soft_add(b, -a, round)),
        "mul" => |wave, op, _| rounded(wave, op, |a: T, b, ()| a * b, |a, b, (), round| soft_mul(a, b, round)),
        "fma" | "fmac" | "fmaak" | "fmamk" => |wave, op, _| rounded(wave, op, T::fused, soft_fma),
        "mad" | "mac" => op!(|a: T, b: T, c: T| unfused(a, b, c)),

        "min" => op!(mode => |a: T, b: T| min(mode, a, b)),
        "max" => op!(mode => |a: T, b: T| max(mode, a, b)),
        "min3" => op!(mode => |a: T, b: T, c: T| min(mode, min(mode, a, b), c)),
        "max3" => op!(mode => |a: T, b: T, c: T| max(mode, max(mode, a, b), c)),
        "minmax" => op!(mode => |a: T, b: T, c: T| max(mode, min(mode, a, b), c)),
        "maxmin" => op!(mode => |a: T, b: T, c: T| min(mode, max(mode, a, b), c)),
        "med3" => op!(mode => |a: T, b: T, c: T| match a.nan() || b.nan() || c.nan() {
            true => min(mode, min(mode, a, b), c),
            false => max(mode, min(mode, a, b), min(mode, max(mode, a, b), c)),
        }),

        "trunc" => op!(|a: T| a.map(f64::trunc)),
        "ceil" => op!(|a: T| a.map(f64::ceil)),
        "floor" => op!(|a: T| a.map(f64::floor)),
        "rndne" => op!(|a: T| a.map(f64::round_ties_even)),
        // A tiny negative number's fraction would round up to 1.
        "fract" => op!(|a: T| match a.map(|a| a - a.floor()) {
            one if one.wide() == 1.0 => T::from_raw(one.raw() - 1),
            fraction => fraction,
        }),
        "frexp_mant" => op!(|a: T| a.map(|a| frexp(a).0)),
        "frexp_exp_i32" => op!(|a: T| frexp(a.wide()).1),

        "rcp" | "rcp_iflag" => op!(|a: T| approximate(a, f64::recip)),
        "sqrt" => op!(|a: T| approximate(a, f64::sqrt)),
        "rsq" => op!(|a: T| approximate(a, |a| a.sqrt().recip())),
        "exp" => op!(|a: T| approximate(a, f64::exp2)),
        "log" => op!(|a: T| approximate(a, f64::log2)),
        "sin" => op!(|a: T| a.map(|turns| if turns == 0.0 { turns } else { sine_of_turns(turns) })),
        "cos" => op!(|a: T| a.map(|turns| sine_of_turns(turns - turns.round() + 0.25))),
        "div_fixup" => {
            op!(|quotient: T, denominator: T, numerator: T| divide::fix_up(quotient, denominator, numerator))
        }
        _ => return None,
    })
}

fn special(name: &str) -> Option<Handler> {
    Some(match name {
        "ldexp_f16" => |wave, op, _| scale::<f16, i16>(wave, op),
        "ldexp_f32" => |wave, op, _| scale::<f32, i32>(wave, op),
        "ldexp_f64" => |wave, op, _| scale::<f64, i32>(wave, op),
        "frexp_exp_i16_f16" => op!(|a: f16| frexp(a.wide()).1 as i16),
        "div_scale_f32" => op!(|a: f32, denominator: f32, numerator: f32| divide::scale(a, denominator, numerator)),
        "div_scale_f64" => op!(|a: f64, denominator: f64, numerator: f64| divide::scale(a, denominator, numerator)),
        "div_fmas_f32" => |wave, op, _| divide::fma_and_unscale::<f32>(wave, op),
        "div_fmas_f64" => |wave, op, _| divide::fma_and_unscale::<f64>(wave, op),
        "trig_preop_f64" => op!(|a: f64, part: u32| two_over_pi(a, part)),
        // Here zero times anything is zero.
        "mul_dx9_zero_f32" => op!(|a: f32, b: f32| if a == 0.0 || b == 0.0 { 0.0 } else { a * b }),
        "mad_dx9_zero_f32" => op!(|a: f32, b: f32, c: f32| {
            let has_zero_factor = a.flushed() == 0.0 || b.flushed() == 0.0;
            if has_zero_factor { unfused(0.0, 0.0, c) } else { unfused(a, b, c) }
        }),
        "fma_dx9_zero_f32" | "fmac_dx9_zero_f32" => {
            op!(|a: f32, b: f32, c: f32| if a == 0.0 || b == 0.0 { c } else { a.mul_add(b, c) })
        }
        _ => return None,
    })
}

/// Rounds twice, and has no denormals, whatever the mode.
#[inline(always)]
fn unfused<T: Float>(a: T, b: T, c: T) -> T {
    ((a.flushed() * b.flushed()).flushed() + c.flushed()).flushed()
}

/// Picks between two numbers, passing over a quiet NaN. In IEEE mode a signalling one is the result.
#[inline(always)]
fn pick<T: Float>(mode: Mode, a: T, b: T, first: bool) -> T {
    match () {
        _ if mode.ieee() && a.signalling() => a.quiet(),
        _ if mode.ieee() && b.signalling() => b.quiet(),
        _ if b.nan() || first => a,
        _ => b,
    }
}

#[inline(always)]
pub(super) fn min<T: Float>(mode: Mode, a: T, b: T) -> T {
    pick(mode, a, b, a < b || (a == b && a.negative()))
}

#[inline(always)]
pub(super) fn max<T: Float>(mode: Mode, a: T, b: T) -> T {
    pick(mode, a, b, a > b || (a == b && b.negative()))
}

/// The `f32` approximations have no denormals, whatever the mode.
#[inline(always)]
fn approximate<T: Float>(a: T, function: impl Fn(f64) -> f64) -> T {
    if T::TYPE == DataType::F32 { a.flushed().map(function).flushed() } else { a.map(function) }
}

/// Exact at every quarter turn.
fn sine_of_turns(turns: f64) -> f64 {
    let turns = turns - turns.round();
    (TAU * if turns.abs() > 0.25 { 0.5f64.copysign(turns) - turns } else { turns }).sin()
}

fn frexp(value: f64) -> (f64, i32) {
    match value.exponent() {
        _ if value == 0.0 || !value.is_finite() => (value, 0),
        0 => {
            let (fraction, exponent) = frexp(value * power_of_two(64));
            (fraction, exponent - 64)
        }
        exponent => (f64::from_bits(value.to_bits() & !(0x7ff << 52) | 1022 << 52), exponent - 1022),
    }
}

/// For exponents of normal numbers.
#[inline(always)]
pub(super) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

fn soft_ldexp<T: Float>(value: T, exponent: i32, round: Round) -> T {
    T::round_soft(value.quad().scalbn(exponent.clamp(-4000, 4000)), round)
}

#[inline(always)]
fn ldexp<T: Float>(value: T, exponent: i32) -> T {
    match exponent {
        // The product is exact, unless it leaves the range of `f64` and so rounds only there.
        -1022..=1023 => value.map(|value| value * power_of_two(exponent)),
        _ => soft_ldexp(value, exponent, Round::NearestTiesToEven),
    }
}

fn scale<T: Float, E: Value + Into<i32>>(wave: &mut Wave, op: &Op) -> OpResult {
    rounded(wave, op, |a: T, by: E, ()| ldexp(a, by.into()), |a, by, (), round| soft_ldexp(a, by.into(), round))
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

/// The `part`th run of 53 bits of 2/π that matters for reducing `angle`, at its own scale.
fn two_over_pi(angle: f64, part: u32) -> f64 {
    let skipped = 53 * (part & 31) as i32 + (angle.exponent() - 1077).max(0);
    let word = |index: i32| u128::from(TWO_OVER_PI.get(index as usize).copied().unwrap_or(0));
    let bits = (word(skipped / 64) << 64 | word(skipped / 64 + 1)) << (skipped % 64) >> (128 - 53);
    // For the largest angles the result is scaled up, to keep it normal.
    ldexp(bits as f64, -53 - skipped + if angle.exponent() >= 1968 { 128 } else { 0 })
}
