//! The three helpers from which compilers build an IEEE division.
//!
//! `scale` moves the numerator and the denominator into a range where Newton's iteration meets no
//! denormal. If that changed the quotient, its flag tells `fma_and_unscale` to undo the change in the
//! last step's single rounding. `fix_up` then settles the sign and the special cases.

use rustc_apfloat::{Float as _, Round, Status, ieee::Quad};

use super::float::power_of_two;
use super::lanewise::map_indexed;
use crate::decode::{Operand, VCC};
use crate::exec::value::Float;
use crate::exec::{Op, OpResult};
use crate::wave::{DataType, Wave};

/// The power of two that operands are scaled by.
fn shift<T: Float>() -> i32 {
    if T::TYPE == DataType::F32 { 64 } else { 128 }
}

/// `value` is the denominator or the numerator, whichever is to be scaled.
pub(super) fn scale<T: Float>(value: T, denominator: T, numerator: T) -> (T, bool) {
    let d = denominator.wide().abs();
    let n = numerator.wide().abs();
    if d == 0.0 || n == 0.0 {
        return (T::narrow(f64::NAN), false);
    }
    let least_normal = power_of_two(1 - T::BIAS);
    let (near_overflow, tiny_numerator) = if T::TYPE == DataType::F32 { (96, 23) } else { (768, 53) };
    let tiny_reciprocal = 1.0 / d < least_normal;
    let tiny_quotient = n / d < least_normal;
    let (denominator_by, numerator_by) = match () {
        // The 16-bit form has no rule for underflow.
        _ if size_of::<T>() > 2 && numerator.exponent() - denominator.exponent() >= near_overflow => (1, 0),
        _ if denominator.exponent() == 0 => (1, 1),
        _ if tiny_reciprocal && tiny_quotient => (-1, 0),
        _ if tiny_reciprocal => (-1, -1),
        _ if tiny_quotient => (0, 1),
        _ if numerator.exponent() <= tiny_numerator => (1, 1),
        _ => (0, 0),
    };
    let by = if value == denominator { denominator_by } else { numerator_by };
    (value.map(|value| value * power_of_two(by * shift::<T>())), denominator_by != numerator_by)
}

pub(super) fn fma_and_unscale<T: Float>(wave: &mut Wave, op: &Op) -> OpResult {
    let scaled = wave.lane_mask(Operand::Scalar(VCC));
    let round = T::round(wave.mode);
    map_indexed(wave, op, |lane, a: T, b: T, quotient: T| {
        let by = match scaled >> lane & 1 {
            0 if round == Round::NearestTiesToEven => return a.fused(b, quotient),
            0 => 0,
            _ if quotient.exponent() > T::BIAS => shift::<T>(),
            _ => -shift::<T>(),
        };
        // Rounded to odd, which keeps the second rounding from doing harm.
        let sum = a.quad().mul_add_r(b.quad(), quotient.quad(), Round::TowardZero);
        let odd = Quad::from_bits(sum.value.to_bits() | u128::from(sum.status.contains(Status::INEXACT)));
        T::round_soft(odd.scalbn(by), round)
    })
}

pub(super) fn fix_up<T: Float>(quotient: T, denominator: T, numerator: T) -> T {
    let d = denominator.wide().abs();
    let n = numerator.wide().abs();
    let underflow = -(T::BIAS + T::FRACTION_BITS as i32);
    let magnitude = match () {
        _ if numerator.nan() => return numerator.quiet(),
        _ if denominator.nan() => return denominator.quiet(),
        _ if d == n && (d == 0.0 || d.is_infinite()) => return -T::narrow(f64::NAN),
        _ if d == 0.0 || n.is_infinite() => f64::INFINITY,
        _ if n == 0.0 || d.is_infinite() => 0.0,
        // The 16-bit form has no rule for underflow.
        _ if size_of::<T>() > 2 && numerator.exponent() - denominator.exponent() < underflow => 0.0,
        // The iteration overflowed.
        _ if quotient.nan() => f64::INFINITY,
        _ => quotient.wide().abs(),
    };
    T::narrow(if denominator.negative() == numerator.negative() { magnitude } else { -magnitude })
}
