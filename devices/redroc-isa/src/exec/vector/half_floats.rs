//! Does `f16` arithmetic for many lanes at once, in `f32`.
//!
//! The compiler does not vectorise a loop over `f16` values, but the host converts eight of them in one instruction. So
//! the commonest operations convert whole registers to `f32`, compute there, and convert back. This file has those
//! conversions, and the handlers of the unpacked operations that use them.
//!
//! The results are those of a single rounding to `f16`. For a sum or a product, rounding to `f32` first does no harm,
//! since `f32` has at least twice the 11 significant bits of `f16`, plus two. A multiply-add needs [`fma_for_f16`].

use half::f16;
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
use rustc_apfloat::Round;

use super::float::{map_directed, soft_add, soft_fma, soft_mul};
use super::lanewise::{read_source, write_result};
use crate::decode::Role;
use crate::exec::value::Float;
use crate::exec::{Handler, Op, OpResult};
use crate::wave::{DataType, LANES, Lanes, Wave, per_lane};

pub(super) fn handler(name: &str) -> Option<Handler> {
    Some(match name {
        "cvt_f32_f16" => |wave, op, _| convert_to_f32(wave, op),
        "cvt_f16_f32" => |wave, op, _| convert_to_f16(wave, op),
        "add_f16" => |wave, op, _| map::<2>(wave, op, |a, b, _| a + b, |a, b, _, round| soft_add(a, b, round)),
        "sub_f16" => |wave, op, _| map::<2>(wave, op, |a, b, _| a - b, |a, b, _, round| soft_add(a, -b, round)),
        "mul_f16" => |wave, op, _| map::<2>(wave, op, |a, b, _| a * b, |a, b, _, round| soft_mul(a, b, round)),
        "fma_f16" | "fmac_f16" | "fmaak_f16" | "fmamk_f16" => |wave, op, _| map::<3>(wave, op, fma_for_f16, soft_fma),
        _ => return None,
    })
}

/// The exact value of each `f16` with these bits.
#[inline(always)]
pub(super) fn widen<const N: usize>(bits: &[u16; N]) -> [f32; N] {
    let mut values = [0.0; N];
    bits.reinterpret_cast::<f16>().convert_to_f32_slice(&mut values);
    values
}

/// The bits of the `f16` that is nearest to each value.
#[inline(always)]
pub(super) fn narrow<const N: usize>(values: &[f32; N]) -> [u16; N] {
    let mut bits = [0; N];
    bits.reinterpret_cast_mut::<f16>().convert_from_f32_slice(values);
    bits
}

/// Both `f16` values of each word: lane 0's low and high value, then lane 1's, and so on.
#[inline(always)]
pub(super) fn widen_pairs(words: &Lanes) -> [f32; 2 * LANES] {
    widen(bytemuck::cast_ref(words))
}

/// `a × b + c` for values that came from `f16`, as an `f32` that rounds to the same `f16` as the exact result does.
///
/// The nearest `f32` would not do: it can lie exactly halfway between two `f16` when the exact result does not. So the
/// result is *rounded to odd*: if it is inexact, it becomes whichever of its two neighbouring `f32` has an odd last
/// bit. Every `f16`, and every midpoint of two (the threshold of overflow among them), has at most 12 significant bits,
/// and so is an `f32` with an even last bit. None lies strictly between the neighbours, and none is the odd neighbour.
/// The result is therefore on the same side of each of them as the exact value is.
///
/// The product has at most 22 significant bits, and so is exact. Every finite value here is a multiple of 2⁻⁴⁸ and
/// below 2³³, so no step overflows or underflows.
#[inline(always)]
pub(super) fn fma_for_f16(a: f32, b: f32, c: f32) -> f32 {
    let product = a * b;
    let sum = product + c;
    // Knuth's two-sum, by which `sum + error` is the exact result.
    let part_from_c = sum - product;
    let error = (product - (sum - part_from_c)) + (c - part_from_c);

    // If the sum is infinite or a NaN, the error is a NaN, and the sum stays as it is.
    let is_inexact = u32::from(error.abs() > 0.0);
    // An error of the other sign means that the sum was rounded away from zero. One step back truncates it.
    let signs_differ = (sum.to_bits() ^ error.to_bits()) >> 31;
    let truncated = sum.to_bits().wrapping_sub(signs_differ & is_inexact);
    f32::from_bits(truncated | is_inexact)
}

/// An `f16` source of one half of the wave, with its modifiers applied.
#[inline(always)]
fn read_widened(wave: &mut Wave, op: &Op, role: Role, half: usize) -> Lanes<f32> {
    let values: Lanes<f16> = read_source(wave, op, role, half);
    widen(&per_lane(|lane| values[lane].to_bits()))
}

/// Rounds the results of one half of the wave to the nearest `f16`, and writes them.
#[inline(always)]
fn write_narrowed(wave: &mut Wave, op: &Op, half: usize, values: &Lanes<f32>) {
    let bits = narrow(values);
    write_result(wave, op, half, wave.active_lanes(half), per_lane(|lane| f16::from_bits(bits[lane])));
}

fn convert_to_f32(wave: &mut Wave, op: &Op) -> OpResult {
    for half in wave.halves() {
        let values = read_widened(wave, op, Role::A, half);
        write_result(wave, op, half, wave.active_lanes(half), values);
    }
    Ok(())
}

fn convert_to_f16(wave: &mut Wave, op: &Op) -> OpResult {
    if !wave.mode.rounds_to_nearest(DataType::F16) {
        return map_directed(wave, op, |a: f32, (), (), round| f16::from_quad(a.to_quad(), round));
    }
    for half in wave.halves() {
        let values = read_source(wave, op, Role::A, half);
        write_narrowed(wave, op, half, &values);
    }
    Ok(())
}

/// Carries out an operation on two or three `f16`. It is `nearest` when rounding to nearest, and `directed` in the
/// other modes.
#[inline(always)]
fn map<const SOURCES: usize>(
    wave: &mut Wave,
    op: &Op,
    nearest: impl Fn(f32, f32, f32) -> f32,
    directed: fn(f16, f16, f16, Round) -> f16,
) -> OpResult {
    if !wave.mode.rounds_to_nearest(DataType::F16) {
        return map_directed(wave, op, directed);
    }
    for half in wave.halves() {
        let a = read_widened(wave, op, Role::A, half);
        let b = read_widened(wave, op, Role::B, half);
        let c = if SOURCES == 3 { read_widened(wave, op, Role::C, half) } else { [0.0; LANES] };
        write_narrowed(wave, op, half, &per_lane(|lane| nearest(a[lane], b[lane], c[lane])));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    /// Compares the multiply-add with software floats. Returns whether rounding to the nearest `f32` first is wrong.
    fn check_fma(bits: [u16; 3]) -> bool {
        let [a, b, c] = bits.map(f16::from_bits);
        let expected = soft_fma(a, b, c, Round::NearestTiesToEven);
        let [wide_a, wide_b, wide_c] = widen(&bits);
        let [result, rounded_twice] = narrow(&[fma_for_f16(wide_a, wide_b, wide_c), wide_a.mul_add(wide_b, wide_c)]);
        if expected.is_nan() {
            assert!(f16::from_bits(result).is_nan(), "{a} × {b} + {c}");
            return false;
        }
        assert_eq!(result, expected.to_bits(), "{a} × {b} + {c}");
        rounded_twice != result
    }

    #[test]
    fn a_multiply_add_of_special_values_is_exact() {
        // Zero, the least and the greatest denormal, the least normal, ½, 1, 16, the greatest value, infinity and NaN.
        let magnitudes = [0, 1, 0x3ff, 0x400, 0x3800, 0x3c00, 0x4c00, 0x7bff, 0x7c00, 0x7e00];
        let values = Vec::from_iter(magnitudes.into_iter().flat_map(|bits| [bits, bits | 0x8000]));
        for &a in &values {
            for &b in &values {
                values.iter().for_each(|&c| _ = check_fma([a, b, c]));
            }
        }
    }

    /// 1.5 times an odd significand is halfway between two `f16`, so that only the sign of a tiny addend decides.
    #[test]
    fn a_tiny_addend_breaks_the_tie_of_a_product() {
        let mut hard_cases = 0;
        for b in (0x4c01..0x7c00).step_by(14) {
            for [a, c] in [[0x3e00, 1], [0x3e00, 0x8001], [0xbe00, 1], [0xbe00, 0x8001]] {
                hard_cases += u32::from(check_fma([a, b, c]));
            }
        }
        assert!(hard_cases > 500, "{hard_cases}");
    }

    /// (1 + x)(1 − x) is just under 1. Scaled to half a unit in the addend's last place, it almost makes a tie. The
    /// addends have every exponent that allows it, from the denormals to the threshold of overflow.
    #[test]
    fn a_product_just_short_of_a_tie_does_not_count_as_one() {
        let mut hard_cases = 0;
        for exponent in 0..=30 {
            let half_unit = exponent.max(1) - 26;
            let a = f16::from_f32((1.0 + 2f32.powi(-10)) * 2f32.powi(half_unit / 2)).to_bits();
            let b = f16::from_f32((1.0 - 2f32.powi(-10)) * 2f32.powi(half_unit - half_unit / 2)).to_bits();
            for fraction in [0x100, 0x101, 0x3fe, 0x3ff] {
                let c = ((exponent as u16) << 10) | fraction;
                for bits in [[a, b, c], [a | 0x8000, b, c], [a, b, c | 0x8000]] {
                    hard_cases += u32::from(check_fma(bits));
                }
            }
        }
        assert!(hard_cases > 150, "{hard_cases}");
    }

    #[test]
    fn a_multiply_add_of_random_bits_is_exact() {
        let mut random = SmallRng::seed_from_u64(1);
        (0..50_000).for_each(|_| _ = check_fma(random.random()));
    }
}
