//! Tests the emulator's vector float arithmetic against its definitions in AMD's manuals.
//!
//! Definitions compute in `f64`. For a sum, product, quotient or square root of narrower floats, rounding that result
//! again gives what rounding once would. The same holds for a fused multiply-add of `f16`, but not of `f32`.
//!
//! Each `float(mnemonics, result type, source types, definition)` describes one operation. The definition gives one
//! lane's exact result from up to three sources. In the space-separated mnemonics, `*` stands for the first source's
//! type. A mnemonic that a GPU lacks is skipped there, so the lists mix the generations' spellings, and may name
//! opcodes that no GPU has. `lanewise::add` runs each operation on the emulator, in every encoding that its opcode has,
//! and compares the result with the definition's, rounded to the result type.
//!
//! The match must be exact, though any NaN passes for another.

use std::f64::consts::TAU;

use super::lanewise;
use super::operation::{FloatFn, Form, Operation, float};
use crate::harness::Cases;
use crate::numbers::{DOUBLE, F16, F32, F64, Format, HALF, I16, I32, SINGLE, U32, bit, power_of_two};

pub fn cases(cases: &mut Cases) {
    lanewise::add(cases, operations());
}

pub fn operations() -> Vec<Operation> {
    [arithmetic(), extremes(), multiply_adds(), approximations(), parts()].concat()
}

fn arithmetic() -> Vec<Operation> {
    let mut operations = vec![
        // Zero times anything is zero here, as in Direct3D 9.
        float("v_mul_dx9_zero_f32 v_mul_legacy_f32", F32, &[F32; 2], |a, b, _| product_or_zero(a, b)),
    ];
    for ty in [F16, F32, F64] {
        operations.extend([
            float("v_add_*", ty, &[ty; 2], |a, b, _| a + b),
            float("v_sub_*", ty, &[ty; 2], |a, b, _| a - b),
            float("v_subrev_*", ty, &[ty; 2], |a, b, _| b - a),
            float("v_mul_*", ty, &[ty; 2], |a, b, _| a * b),
            float("v_min_*", ty, &[ty; 2], |a, b, _| minimum(a, b)),
            float("v_max_*", ty, &[ty; 2], |a, b, _| maximum(a, b)),
            float("v_min3_*", ty, &[ty; 3], |a, b, c| minimum(minimum(a, b), c)),
            float("v_max3_*", ty, &[ty; 3], |a, b, c| maximum(maximum(a, b), c)),
            float("v_minmax_*", ty, &[ty; 3], |a, b, c| maximum(minimum(a, b), c)),
            float("v_maxmin_*", ty, &[ty; 3], |a, b, c| minimum(maximum(a, b), c)),
            float("v_med3_*", ty, &[ty; 3], median),
            float("v_trunc_*", ty, &[ty], |a, _, _| a.trunc()),
            float("v_ceil_*", ty, &[ty], |a, _, _| a.ceil()),
            float("v_floor_*", ty, &[ty], |a, _, _| a.floor()),
            float("v_rndne_*", ty, &[ty], |a, _, _| a.round_ties_even()),
        ]);
    }
    operations
}

/// RDNA 4's two kinds of minimum and maximum, which take the place of the one that depends on the mode.
fn extremes() -> Vec<Operation> {
    let mut operations = Vec::new();
    for ty in [F16, F32, F64] {
        let of_two = |mnemonics, definition| float(mnemonics, ty, &[ty; 2], definition);
        let of_three = |mnemonics, definition| float(mnemonics, ty, &[ty; 3], definition);
        operations.extend([
            of_two("v_min_num_*", |a, b, _| least_number(a, b)),
            of_two("v_max_num_*", |a, b, _| greatest_number(a, b)),
            of_three("v_min3_num_*", |a, b, c| least_number(least_number(a, b), c)),
            of_three("v_max3_num_*", |a, b, c| greatest_number(greatest_number(a, b), c)),
            of_three("v_minmax_num_*", |a, b, c| greatest_number(least_number(a, b), c)),
            of_three("v_maxmin_num_*", |a, b, c| least_number(greatest_number(a, b), c)),
            // The pseudo-code takes the two zeros for equal, which hardware may not (see `median`).
            of_three("v_med3_num_*", median_number).only_where(|a, b, c| !has_both_zeros([a, b, c])),
            of_two("v_minimum_*", |a, b, _| least_or_nan(a, b)),
            of_two("v_maximum_*", |a, b, _| greatest_or_nan(a, b)),
            of_three("v_minimum3_*", |a, b, c| least_or_nan(least_or_nan(a, b), c)),
            of_three("v_maximum3_*", |a, b, c| greatest_or_nan(greatest_or_nan(a, b), c)),
            of_three("v_minimummaximum_*", |a, b, c| greatest_or_nan(least_or_nan(a, b), c)),
            of_three("v_maximumminimum_*", |a, b, c| least_or_nan(greatest_or_nan(a, b), c)),
        ]);
    }
    operations
}

/// The forms of `a × b + c`. With `Form::Accumulating`, `c` is the destination's old value. With `Form::Literal(n)`,
/// source `n`, counting from 0, is a constant in the word after the instruction.
fn multiply_adds() -> Vec<Operation> {
    // Direct3D 9's rule again: a zero factor leaves just the addend, even if the other factor is infinite or NaN.
    let fused_or_addend: FloatFn = |a, b, c| if a == 0.0 || b == 0.0 { c } else { fused_single(a, b, c) };
    let unfused_or_addend: FloatFn = |a, b, c| flushed(SINGLE, product_or_zero(a, b)) + c;
    let mut operations = vec![
        float("v_fma_dx9_zero_f32 v_fma_legacy_f32", F32, &[F32; 3], fused_or_addend),
        float("v_fmac_dx9_zero_f32 v_fmac_legacy_f32", F32, &[F32; 3], fused_or_addend).in_form(Form::Accumulating),
        // `flushing_if(true)` says that subnormal sources and results count as zero.
        float("v_mad_legacy_f32", F32, &[F32; 3], unfused_or_addend).flushing_if(true),
        float("v_mac_legacy_f32", F32, &[F32; 3], unfused_or_addend).flushing_if(true).in_form(Form::Accumulating),
        // For `f16`, `legacy` only says that the result clears the other half of its register.
        float("v_fma_legacy_f16", F16, &[F16; 3], f64::mul_add),
    ];

    let fused: [(_, FloatFn); 3] = [(F16, f64::mul_add), (F32, fused_single), (F64, f64::mul_add)];
    for (ty, definition) in fused {
        let operation = |mnemonics| float(mnemonics, ty, &[ty; 3], definition);
        operations.extend([
            operation("v_fma_*"),
            operation("v_fmac_*").in_form(Form::Accumulating),
            // `mk` multiplies by the constant, which is `b`.
            operation("v_fmamk_*").in_form(Form::Literal(1)),
            // `ak` adds the constant, which is `c`.
            operation("v_fmaak_*").in_form(Form::Literal(2)),
        ]);
    }

    // The unfused multiply-adds round the product, and have no subnormals.
    let unfused: [(_, _, FloatFn); 2] = [
        ("v_mad_f16 v_mad_legacy_f16", F16, |a, b, c| flushed(HALF, a * b) + c),
        ("v_mad_f32", F32, |a, b, c| flushed(SINGLE, a * b) + c),
    ];
    for (plain, ty, definition) in unfused {
        let operation = |mnemonics| float(mnemonics, ty, &[ty; 3], definition).flushing_if(true);
        operations.extend([
            operation(plain),
            operation("v_mac_*").in_form(Form::Accumulating),
            operation("v_madmk_*").in_form(Form::Literal(1)),
            operation("v_madak_*").in_form(Form::Literal(2)),
        ]);
    }
    operations
}

/// The functions that the hardware only approximates: reciprocal, square root, reciprocal square root, base-2
/// exponential and logarithm, sine and cosine. They may be off by one unit in the last place.
fn approximations() -> Vec<Operation> {
    let mut operations = Vec::new();
    for ty in [F16, F32, F64] {
        let approximate = |mnemonics, definition| float(mnemonics, ty, &[ty], definition).within_one_ulp();
        operations.extend([
            approximate("v_rcp_* v_rcp_iflag_*", |a, _, _| 1.0 / a).flushing_if(ty == F32),
            approximate("v_sqrt_*", |a, _, _| a.sqrt()).flushing_if(ty == F32),
            approximate("v_rsq_*", |a, _, _| 1.0 / a.sqrt()).flushing_if(ty == F32),
            approximate("v_exp_* v_exp_legacy_*", |a, _, _| a.exp2()).flushing_if(ty == F32),
            approximate("v_log_* v_log_legacy_*", |a, _, _| a.log2()).flushing_if(ty == F32),
            approximate("v_sin_*", |turns, _, _| sine(turns)),
            // cos x = sin(¼ turn − |x|), with x first reduced to ±½ turn.
            approximate("v_cos_*", |turns, _, _| sine(0.25 - (turns - turns.round()).abs())),
        ]);
    }
    operations
}

/// Operations that take a float apart, or put one together.
fn parts() -> Vec<Operation> {
    vec![
        float("v_fract_f16", F16, &[F16], |a, _, _| fraction(HALF, a)),
        float("v_fract_f32", F32, &[F32], |a, _, _| fraction(SINGLE, a)),
        float("v_fract_f64", F64, &[F64], |a, _, _| fraction(DOUBLE, a)),
        float("v_frexp_mant_f16", F16, &[F16], |a, _, _| split(a).0),
        float("v_frexp_mant_f32", F32, &[F32], |a, _, _| split(a).0),
        float("v_frexp_mant_f64", F64, &[F64], |a, _, _| split(a).0),
        float("v_frexp_exp_i16_f16", I16, &[F16], |a, _, _| split(a).1.into()),
        float("v_frexp_exp_i32_f32", I32, &[F32], |a, _, _| split(a).1.into()),
        float("v_frexp_exp_i32_f64", I32, &[F64], |a, _, _| split(a).1.into()),
        float("v_ldexp_f16", F16, &[F16, I16], |a, exponent, _| scale(a, exponent as i32)),
        float("v_ldexp_f32", F32, &[F32, I32], |a, exponent, _| scale(a, exponent as i32)),
        float("v_ldexp_f64", F64, &[F64, I32], |a, exponent, _| scale(a, exponent as i32)),
        // Later segments can reach past the bits that the hardware has, or be subnormal, so `only_where` leaves out the
        // lanes that ask for them.
        float("v_trig_preop_f64", F64, &[F64, U32], |a, segment, _| two_over_pi_segment(a, (segment % 32.0) as i32))
            .only_where(|_, segment, _| segment % 32.0 <= 2.0),
    ]
}

fn is_signalling(value: f64) -> bool {
    value.is_nan() && value.to_bits() & DOUBLE.quiet_bit() == 0
}

/// IEEE 754's `minimumNumber`: any NaN is ignored, and -0 is less than +0.
pub fn least_number(a: f64, b: f64) -> f64 {
    if b.is_nan() || (!a.is_nan() && a.total_cmp(&b).is_lt()) { a } else { b }
}

pub fn greatest_number(a: f64, b: f64) -> f64 {
    -least_number(-a, -b)
}

/// IEEE 754's `minimum`: any NaN gives NaN.
pub fn least_or_nan(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() { f64::NAN } else { least_number(a, b) }
}

pub fn greatest_or_nan(a: f64, b: f64) -> f64 {
    -least_or_nan(-a, -b)
}

/// The minimum before RDNA 4, in IEEE mode: a signalling NaN gives NaN, and a quiet one is ignored.
pub fn minimum(a: f64, b: f64) -> f64 {
    if is_signalling(a) || is_signalling(b) { f64::NAN } else { least_number(a, b) }
}

pub fn maximum(a: f64, b: f64) -> f64 {
    -minimum(-a, -b)
}

fn median_number(a: f64, b: f64, c: f64) -> f64 {
    if a.is_nan() || b.is_nan() || c.is_nan() { least_number(least_number(a, b), c) } else { median(a, b, c) }
}

fn has_both_zeros(values: [f64; 3]) -> bool {
    [0f64, -0.0].iter().all(|zero| values.iter().any(|value| value.to_bits() == zero.to_bits()))
}

/// The middle value, with -0 below +0. With a NaN, the minimum.
///
/// The manuals' pseudo-code takes the two zeros for equal here, but a published run on gfx950 shows that hardware
/// orders them.
fn median(a: f64, b: f64, c: f64) -> f64 {
    if a.is_nan() || b.is_nan() || c.is_nan() {
        return minimum(minimum(a, b), c);
    }
    let mut sorted = [a, b, c];
    sorted.sort_by(f64::total_cmp);
    sorted[1]
}

/// A fused multiply-add done in `f32`, since one done in `f64` would be rounded twice.
pub fn fused_single(a: f64, b: f64, c: f64) -> f64 {
    (a as f32).mul_add(b as f32, c as f32).into()
}

fn product_or_zero(a: f64, b: f64) -> f64 {
    if a == 0.0 || b == 0.0 { 0.0 } else { a * b }
}

/// Rounds to a format, and flushes a subnormal.
fn flushed(format: Format, value: f64) -> f64 {
    format.flush(format.round(value))
}

/// The sine of an angle in whole turns. The angle is reduced exactly, so the result is accurate near the zeros too.
fn sine(turns: f64) -> f64 {
    let within_half = turns - turns.round();
    // sin x = sin(±½ turn − x), which folds the angle into ±¼ turn.
    let within_quarter =
        if within_half.abs() > 0.25 { 0.5f64.copysign(within_half) - within_half } else { within_half };
    (within_quarter * TAU).sin()
}

/// The distance above the next lower integer, which stays below one even where it would round up to one.
fn fraction(format: Format, value: f64) -> f64 {
    // Subtracting 1 from the bits of 1.0 gives the format's greatest value below one.
    let below_one = format.decode(format.encode(1.0) - 1);
    let distance = value - value.floor();
    if distance > below_one { below_one } else { distance }
}

/// C's `frexp`: a significand of magnitude from ½ up to 1, and an exponent. Zero, infinity and NaN have exponent 0.
fn split(value: f64) -> (f64, i32) {
    if value == 0.0 || !value.is_finite() {
        return (value, 0);
    }
    // A subnormal is first scaled by 2⁶⁴, so that its exponent field tells its magnitude.
    let boost = if value.is_subnormal() { 64 } else { 0 };
    let normal = value * power_of_two(boost);
    // `bias - 1` is the exponent field of ½.
    let exponent = DOUBLE.biased_exponent(normal) - (DOUBLE.bias() - 1);
    // Infinity's bits are exactly the exponent field, so they serve as its mask. That field is replaced with the one of
    // ½, and the sign and the fraction stay.
    let significand = f64::from_bits(normal.to_bits() & !DOUBLE.infinity() | 0.5f64.to_bits());
    (significand, exponent - boost)
}

/// C's `ldexp`. The scaling takes two steps, of which only the second can round.
fn scale(value: f64, by: i32) -> f64 {
    let (significand, exponent) = split(value);
    // Beyond ±1100 every result is infinite or zero, since `f64` spans 2⁻¹⁰⁷⁴ to 2¹⁰²⁴. Half of 1100 is within the
    // range of `power_of_two`.
    let total = exponent.saturating_add(by).clamp(-1100, 1100);
    significand * power_of_two(total / 2) * power_of_two(total - total / 2)
}

/// The binary digits of 2/π after the point, computed with Machin's formula in integers.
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
    0x5603_3046_fc7b_6bab,
];

/// 53 digits of 2/π at their place value, for reducing `angle`. A large angle skips the digits that only add whole
/// turns, and a huge one scales the result up by 2¹²⁸, so that the result does not underflow. `segment` says which run
/// of 53 binary digits is wanted, counting from 0.
fn two_over_pi_segment(angle: f64, segment: i32) -> f64 {
    let exponent = DOUBLE.biased_exponent(angle);
    // The exponent fields 1077 (large) and 1968 (huge) are the thresholds of `v_trig_preop_f64` in AMD's manuals.
    let skipped = 53 * segment + (exponent - 1077).max(0);
    let mut digits = 0;
    for position in skipped as usize..skipped as usize + 53 {
        // Appends the next digit. The table has the most significant digit of each word in bit 63.
        digits = 2 * digits + u64::from(bit(TWO_OVER_PI[position / 64], 63 - position % 64));
    }
    scale(digits as f64, -53 - skipped + if exponent >= 1968 { 128 } else { 0 })
}
