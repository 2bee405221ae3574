//! Emulates the three operations from which compilers build an IEEE division. The module `float` ties them to their
//! opcodes.
//!
//! 1. `v_div_scale` ([`scale`]) runs once for the numerator and once for the denominator. It moves them into a range
//!    where Newton's iteration, which the compiler writes out, meets no denormal.
//! 2. `v_div_fmas` ([`fma_and_unscale`]) is the iteration's last step. If the scaling changed the quotient, it undoes
//!    that change within the step's single rounding.
//! 3. `v_div_fixup` ([`fix_up`]) settles the sign and the special cases.

use rustc_apfloat::{Float as _, Round, Status, ieee::Quad};

use super::float::power_of_two;
use super::lanewise::map_indexed;
use crate::decode::{Operand, VCC};
use crate::exec::value::Float;
use crate::exec::{Op, OpResult};
use crate::wave::{DataType, Wave};

/// Operands are scaled up or down by two to this power, as `v_div_scale` has it in AMD's manuals.
fn scale_exponent<T: Float>() -> i32 {
    if T::TYPE == DataType::F32 { 64 } else { 128 }
}

/// Scales `value`, which is the denominator or the numerator. Also returns whether the two are scaled differently,
/// which changes their quotient.
pub(super) fn scale<T: Float>(value: T, denominator: T, numerator: T) -> (T, bool) {
    const UP: i32 = 1;
    const SAME: i32 = 0;
    const DOWN: i32 = -1;

    // `widen` gives a value exactly as an `f64`, and `narrow` rounds one back.
    let abs_denominator = denominator.widen().abs();
    let abs_numerator = numerator.widen().abs();
    // A zero needs no iteration: `fix_up` works out such a quotient from the original operands, and ignores this NaN.
    if abs_denominator == 0.0 || abs_numerator == 0.0 {
        return (T::narrow(f64::NAN), false);
    }

    let is_f32 = T::TYPE == DataType::F32;
    let least_normal = power_of_two(1 - T::BIAS);
    // The thresholds on exponents, here and for a tiny numerator, are those of `v_div_scale` in AMD's manuals.
    let nearly_overflows = numerator.biased_exponent() - denominator.biased_exponent() >= if is_f32 { 96 } else { 768 };
    let denominator_is_denormal = denominator.biased_exponent() == 0;
    let reciprocal_is_denormal = 1.0 / abs_denominator < least_normal;
    let quotient_is_denormal = abs_numerator / abs_denominator < least_normal;
    let numerator_is_tiny = numerator.biased_exponent() <= if is_f32 { 23 } else { 53 };

    // Each pair says how to scale the denominator, and how the numerator. The first condition that holds decides.
    let (denominator_direction, numerator_direction) = match () {
        _ if nearly_overflows => (UP, SAME),
        _ if denominator_is_denormal => (UP, UP),
        _ if reciprocal_is_denormal && quotient_is_denormal => (DOWN, SAME),
        _ if reciprocal_is_denormal => (DOWN, DOWN),
        _ if quotient_is_denormal => (SAME, UP),
        _ if numerator_is_tiny => (UP, UP),
        _ => (SAME, SAME),
    };
    // The instruction does not say which of the two `value` is, so the comparison tells.
    let direction = if value == denominator { denominator_direction } else { numerator_direction };
    let scaled = value.via_f64(|value| value * power_of_two(direction * scale_exponent::<T>()));
    (scaled, denominator_direction != numerator_direction)
}

/// Computes `a × b + quotient`, and scales it back in the lanes whose flag from [`scale`] is set in the lane mask
/// `vcc`.
pub(super) fn fma_and_unscale<T: Float>(wave: &mut Wave, op: &Op) -> OpResult {
    let scaled_lanes = wave.lane_mask(Operand::Scalar(VCC));
    let round = T::rounding(wave.mode);
    map_indexed(wave, op, |lane, a: T, b: T, quotient: T| {
        let is_scaled = (scaled_lanes >> lane) & 1 != 0;
        if !is_scaled && round == Round::NearestTiesToEven {
            return a.fma(b, quotient);
        }

        // A large quotient has been scaled down, and a small one up.
        let exponent = match is_scaled {
            false => 0,
            true if quotient.biased_exponent() > T::BIAS => scale_exponent::<T>(),
            true => -scale_exponent::<T>(),
        };
        // The sum is made in `Quad`, a 128-bit software float, and rounded to odd: truncated, with its last bit set if
        // that was inexact. The second rounding then gives what a single one would.
        let sum = a.to_quad().mul_add_r(b.to_quad(), quotient.to_quad(), Round::TowardZero);
        let odd = Quad::from_bits(sum.value.to_bits() | u128::from(sum.status.contains(Status::INEXACT)));
        T::from_quad(odd.scalbn(exponent), round)
    })
}

/// The final result of a division, from the iteration's `quotient` and the operands as they were before scaling.
pub(super) fn fix_up<T: Float>(quotient: T, denominator: T, numerator: T) -> T {
    if numerator.is_nan() {
        return numerator.quieted();
    }
    if denominator.is_nan() {
        return denominator.quieted();
    }
    let abs_denominator = denominator.widen().abs();
    let abs_numerator = numerator.widen().abs();
    // 0 / 0 and ∞ / ∞.
    if abs_denominator == abs_numerator && (abs_denominator == 0.0 || abs_denominator.is_infinite()) {
        return -T::narrow(f64::NAN);
    }

    // The 16-bit form has no rule for underflow.
    let exponent_difference = numerator.biased_exponent() - denominator.biased_exponent();
    // `BIAS + FRACTION_BITS` binary places below 1 lies half of the least denormal.
    let underflows = T::TYPE != DataType::F16 && exponent_difference < -(T::BIAS + T::FRACTION_BITS as i32);
    let magnitude = if abs_denominator == 0.0 || abs_numerator.is_infinite() {
        f64::INFINITY
    } else if abs_numerator == 0.0 || abs_denominator.is_infinite() || underflows {
        0.0
    } else if quotient.is_nan() {
        // The iteration overflowed.
        f64::INFINITY
    } else {
        quotient.widen().abs()
    };
    T::narrow(if denominator.has_sign_bit() == numerator.has_sign_bit() { magnitude } else { -magnitude })
}
