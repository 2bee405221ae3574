//! Emulates the conversions to and from CDNA 3's 8-bit floats.
//!
//! | Type | Exponent bits | Fraction bits | Bias |
//! | --- | --- | --- | --- |
//! | `fp8` | 4 | 3 | 8 |
//! | `bf8` | 5 | 2 | 16 |
//!
//! Neither has infinities or a negative zero, whose bit pattern is the only NaN. The functions here take the type as
//! its number of fraction bits.

use super::float::power_of_two;
use super::lanewise::{map, write_result};
use crate::decode::Role;
use crate::exec::value::Float;
use crate::exec::{Handler, Op, OpResult};
use crate::wave::{DataType, Wave, per_lane};

// Each type's number of fraction bits.
pub(super) const FP8: u32 = 3;
pub(super) const BF8: u32 = 2;

const NAN: u8 = 0x80;
/// All bits but the sign, and so also the largest value.
const MAGNITUDE: u8 = 0x7f;

/// In names, the result's type comes first, `pk` converts two values at once, and `sr` is stochastic rounding. `op!`
/// runs a function on each lane's sources, which it reads by the parameters' types.
pub(super) fn handler(name: &str) -> Option<Handler> {
    Some(match name {
        "cvt_f32_fp8" => op!(|a: u32| widen::<FP8>(a as u8)),
        "cvt_f32_bf8" => op!(|a: u32| widen::<BF8>(a as u8)),
        "cvt_pk_f32_fp8" => |wave, op, _| widen_pair::<FP8>(wave, op),
        "cvt_pk_f32_bf8" => |wave, op, _| widen_pair::<BF8>(wave, op),
        "cvt_pk_fp8_f32" => |wave, op, _| narrow_pair::<FP8>(wave, op),
        "cvt_pk_bf8_f32" => |wave, op, _| narrow_pair::<BF8>(wave, op),
        "cvt_sr_fp8_f32" => |wave, op, _| narrow_stochastically::<FP8>(wave, op),
        "cvt_sr_bf8_f32" => |wave, op, _| narrow_stochastically::<BF8>(wave, op),
        _ => return None,
    })
}

/// Half the range of the exponent field, which has `7 - fraction_bits` bits.
const fn bias(fraction_bits: u32) -> i32 {
    1 << (6 - fraction_bits)
}

/// The exact value of an 8-bit float.
pub(super) fn widen<const FRACTION_BITS: u32>(bits: u8) -> f32 {
    let exponent = i32::from(bits & MAGNITUDE) >> FRACTION_BITS;
    let fraction = u32::from(bits) % (1 << FRACTION_BITS);
    // A denormal has no leading one, and the scale of the smallest normal numbers.
    let significand = fraction | (u32::from(exponent != 0) << FRACTION_BITS);
    let last_place = power_of_two(exponent.max(1) - bias(FRACTION_BITS) - FRACTION_BITS as i32);
    let magnitude = (f64::from(significand) * last_place) as f32;
    match bits {
        0..NAN => magnitude,
        NAN => f32::NAN,
        _ => -magnitude,
    }
}

/// Rounds a value to an 8-bit float. `round` makes a whole number of the magnitude in units of the result's last place.
///
/// A finite value that is too large becomes the largest value if `saturate` is set, and otherwise NaN.
fn narrow<const FRACTION_BITS: u32>(value: f32, saturate: bool, round: impl Fn(f64) -> f64) -> u8 {
    // The result's exponent field. Denormals have the scale of field 1, so it goes no lower.
    let exponent = (value.biased_exponent() - f32::BIAS + bias(FRACTION_BITS)).max(1);
    // How many units of the result's last place make 1.0.
    let units_per_one = power_of_two(bias(FRACTION_BITS) + FRACTION_BITS as i32 - exponent);
    let significand = round(f64::from(value.abs()) * units_per_one);

    // The significand's leading one adds one to the exponent field, as does a carry from rounding.
    let magnitude = f64::from((exponent - 1) << FRACTION_BITS) + significand;
    let sign = u8::from(value.has_sign_bit()) << 7;
    // A zero drops its sign, which would make it NaN. An infinity or a NaN fails the first three tests.
    if magnitude == 0.0 {
        0
    } else if magnitude <= f64::from(MAGNITUDE) {
        sign | magnitude as u8
    } else if saturate && value.is_finite() {
        sign | MAGNITUDE
    } else {
        NAN
    }
}

/// Converts the two low bytes of source A to a pair of `f32`.
fn widen_pair<const FRACTION_BITS: u32>(wave: &mut Wave, op: &Op) -> OpResult {
    // `map` applies a closure to each lane's sources, with `()` for those that the instruction lacks.
    map(wave, op, |a: u32, (), ()| {
        let low = widen::<FRACTION_BITS>(a as u8).to_bits();
        let high = widen::<FRACTION_BITS>((a >> 8) as u8).to_bits();
        u64::from(low) | (u64::from(high) << 32)
    })
}

/// Converts A and B to the two bytes of a 16-bit result.
fn narrow_pair<const FRACTION_BITS: u32>(wave: &mut Wave, op: &Op) -> OpResult {
    let saturate = wave.mode.saturates();
    map(wave, op, |a: f32, b: f32, ()| {
        u16::from_le_bytes([a, b].map(|value| narrow::<FRACTION_BITS>(value, saturate, f64::round_ties_even)))
    })
}

/// Converts A, rounding up with the probability that the dropped bits stand for. B has the random bits. The result goes
/// to the byte of the destination that the top two bits of `op_sel` name.
fn narrow_stochastically<const FRACTION_BITS: u32>(wave: &mut Wave, op: &Op) -> OpResult {
    let saturate = wave.mode.saturates();
    let shift = 8 * u32::from(op.modifiers.op_sel >> 2);
    let dropped_bits = f32::FRACTION_BITS - FRACTION_BITS;
    for half in wave.halves() {
        // Reads an operand's first register in this half's 32 lanes, with no modifiers.
        let read = |role: Role| wave.word(op.operand(role), 0, half, DataType::F32);
        let values = read(Role::A);
        let random_bits = read(Role::B);
        let old = read(Role::Dst);

        let merged = per_lane(|lane| {
            // A fraction from 0 up to 1, with as many bits as are dropped.
            let noise = f64::from(random_bits[lane] >> (32 - dropped_bits)) * power_of_two(-(dropped_bits as i32));
            let byte = narrow::<FRACTION_BITS>(f32::from_bits(values[lane]), saturate, |units| (units + noise).floor());
            old[lane] & !(0xff << shift) | (u32::from(byte) << shift)
        });
        write_result(wave, op, half, wave.active_lanes(half), merged);
    }
    Ok(())
}
