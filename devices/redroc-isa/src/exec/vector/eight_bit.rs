//! Emulates the conversions and dot products of 8-bit floats, which CDNA 3 and RDNA 4 have in different formats.
//!
//! | Type | Exponent bits | Fraction bits | Format | Bias | NaN | Infinity |
//! | --- | --- | --- | --- | --- | --- | --- |
//! | `fp8` | 4 | 3 | CDNA 3's | 8 | The bits of −0 | None |
//! | `bf8` | 5 | 2 | CDNA 3's | 16 | The bits of −0 | None |
//! | `fp8` | 4 | 3 | RDNA 4's | 7 | All ones, with either sign | None |
//! | `bf8` | 5 | 2 | RDNA 4's | 15 | As in IEEE 754 | As in IEEE 754 |
//!
//! The functions here take the type as its number of fraction bits.

use redroc_targets::Float8Formats;

use super::float::power_of_two;
use super::lanewise::{map, write_result};
use crate::decode::Role;
use crate::exec::value::Float;
use crate::exec::{Handler, Op, OpResult};
use crate::wave::{DataType, Wave, per_lane};

// Each type's number of fraction bits.
pub(super) const FP8: u32 = 3;
pub(super) const BF8: u32 = 2;

const SIGN: u8 = 0x80;
const MAGNITUDE: u8 = 0x7f;
/// The magnitude of an infinite `bf8`, in the format that has one.
const BF8_INFINITY: u8 = 0x7c;

/// In names, the result's type comes first, `pk` converts two values at once, and `sr` is stochastic rounding.
pub(super) fn handler(name: &str) -> Option<Handler> {
    Some(match name {
        "cvt_f32_fp8" => |wave, op, _| widen_byte::<FP8>(wave, op),
        "cvt_f32_bf8" => |wave, op, _| widen_byte::<BF8>(wave, op),
        "cvt_pk_f32_fp8" => |wave, op, _| widen_pair::<FP8>(wave, op),
        "cvt_pk_f32_bf8" => |wave, op, _| widen_pair::<BF8>(wave, op),
        "cvt_pk_fp8_f32" => |wave, op, _| narrow_pair::<FP8>(wave, op),
        "cvt_pk_bf8_f32" => |wave, op, _| narrow_pair::<BF8>(wave, op),
        "cvt_sr_fp8_f32" => |wave, op, _| narrow_stochastically::<FP8>(wave, op),
        "cvt_sr_bf8_f32" => |wave, op, _| narrow_stochastically::<BF8>(wave, op),
        "dot4_f32_fp8_fp8" => |wave, op, _| dot::<FP8, FP8>(wave, op),
        "dot4_f32_fp8_bf8" => |wave, op, _| dot::<FP8, BF8>(wave, op),
        "dot4_f32_bf8_fp8" => |wave, op, _| dot::<BF8, FP8>(wave, op),
        "dot4_f32_bf8_bf8" => |wave, op, _| dot::<BF8, BF8>(wave, op),
        _ => return None,
    })
}

/// Half the range of the exponent field, which has `7 - fraction_bits` bits, or in RDNA 4's formats one less.
fn bias(fraction_bits: u32, formats: Float8Formats) -> i32 {
    (1 << (6 - fraction_bits)) - i32::from(formats == Float8Formats::Ocp)
}

/// The bits of the largest finite value.
fn largest(fraction_bits: u32, formats: Float8Formats) -> u8 {
    match (formats, fraction_bits) {
        (Float8Formats::Ocp, BF8) => BF8_INFINITY - 1,
        (Float8Formats::Ocp, _) => MAGNITUDE - 1,
        _ => MAGNITUDE,
    }
}

/// The exact value of an 8-bit float.
#[inline]
pub(super) fn widen<const FRACTION_BITS: u32>(bits: u8, formats: Float8Formats) -> f32 {
    let magnitude_bits = bits & MAGNITUDE;
    let exponent = i32::from(magnitude_bits) >> FRACTION_BITS;
    let fraction = u32::from(bits) % (1 << FRACTION_BITS);
    // A denormal has no leading one, and the scale of the smallest normal numbers.
    let significand = fraction | (u32::from(exponent != 0) << FRACTION_BITS);
    let last_place = power_of_two(exponent.max(1) - bias(FRACTION_BITS, formats) - FRACTION_BITS as i32);

    let magnitude = if bits == SIGN && formats != Float8Formats::Ocp {
        return f32::NAN;
    } else if magnitude_bits <= largest(FRACTION_BITS, formats) {
        (f64::from(significand) * last_place) as f32
    } else if magnitude_bits == BF8_INFINITY {
        f32::INFINITY
    } else {
        f32::NAN
    };
    if bits & SIGN == 0 { magnitude } else { -magnitude }
}

/// What a wave makes of the values that it narrows.
#[derive(Clone, Copy)]
struct Narrowing {
    formats: Float8Formats,
    /// A finite value that is too large becomes the largest value. Otherwise it becomes what an infinity does, which
    /// is NaN in the types that have no infinity.
    saturates: bool,
}

impl Narrowing {
    fn of(wave: &Wave, op: &Op) -> Self {
        Self { formats: op.isa.features().float8_formats, saturates: wave.mode.saturates() }
    }

    /// Rounds a value to an 8-bit float. `round` makes a whole number of the magnitude in units of the result's last
    /// place.
    fn apply<const FRACTION_BITS: u32>(self, value: f32, round: impl Fn(f64) -> f64) -> u8 {
        let bias = bias(FRACTION_BITS, self.formats);
        // The result's exponent field. Denormals have the scale of field 1, so it goes no lower.
        let exponent = (value.biased_exponent() - f32::BIAS + bias).max(1);
        // How many units of the result's last place make 1.0.
        let units_per_one = power_of_two(bias + FRACTION_BITS as i32 - exponent);
        let significand = round(f64::from(value.abs()) * units_per_one);

        // The significand's leading one adds one to the exponent field, as does a carry from rounding.
        let magnitude = f64::from((exponent - 1) << FRACTION_BITS) + significand;
        let sign = if value.has_sign_bit() { SIGN } else { 0 };
        let largest = largest(FRACTION_BITS, self.formats);
        let has_negative_zero = self.formats == Float8Formats::Ocp;
        // An infinity or a NaN fails the first three tests.
        if magnitude == 0.0 && !has_negative_zero {
            0
        } else if magnitude <= f64::from(largest) {
            sign | magnitude as u8
        } else if self.saturates && value.is_finite() {
            sign | largest
        } else if !has_negative_zero {
            SIGN
        } else if FRACTION_BITS == BF8 && !value.is_nan() {
            sign | BF8_INFINITY
        } else {
            sign | MAGNITUDE
        }
    }
}

/// Converts one byte of source A to an `f32`. CDNA 3 picks the byte with an SDWA word, which has moved it to the low
/// bits by now. RDNA 4 picks it with a modifier.
fn widen_byte<const FRACTION_BITS: u32>(wave: &mut Wave, op: &Op) -> OpResult {
    let formats = op.isa.features().float8_formats;
    let byte = op.selected_byte().unwrap_or(0);
    // `map` applies a closure to each lane's sources, with `()` for those that the instruction lacks.
    map(wave, op, |a: u32, (), ()| widen::<FRACTION_BITS>((a >> (8 * byte)) as u8, formats))
}

/// Converts the two bytes of a 16-bit source to a pair of `f32`.
fn widen_pair<const FRACTION_BITS: u32>(wave: &mut Wave, op: &Op) -> OpResult {
    let formats = op.isa.features().float8_formats;
    map(wave, op, |a: u16, (), ()| {
        let [low, high] = a.to_le_bytes().map(|byte| widen::<FRACTION_BITS>(byte, formats).to_bits());
        u64::from(low) | (u64::from(high) << 32)
    })
}

/// Adds the dot product of A's four values and B's to C. The sum is made in `f64`, and then rounded.
fn dot<const A_BITS: u32, const B_BITS: u32>(wave: &mut Wave, op: &Op) -> OpResult {
    let formats = op.isa.features().float8_formats;
    map(wave, op, |a: u32, b: u32, c: f32| {
        let pairs = a.to_le_bytes().into_iter().zip(b.to_le_bytes());
        let products = pairs.map(|(a, b)| f64::from(widen::<A_BITS>(a, formats) * widen::<B_BITS>(b, formats)));
        products.fold(f64::from(c), |sum, product| sum + product) as f32
    })
}

/// Converts A and B to the two bytes of a 16-bit result.
fn narrow_pair<const FRACTION_BITS: u32>(wave: &mut Wave, op: &Op) -> OpResult {
    let narrowing = Narrowing::of(wave, op);
    map(wave, op, |a: f32, b: f32, ()| {
        u16::from_le_bytes([a, b].map(|value| narrowing.apply::<FRACTION_BITS>(value, f64::round_ties_even)))
    })
}

/// Converts A, rounding up with the probability that the dropped bits stand for. B has the random bits. The result goes
/// to the byte of the destination that the top two bits of `op_sel` name.
fn narrow_stochastically<const FRACTION_BITS: u32>(wave: &mut Wave, op: &Op) -> OpResult {
    let narrowing = Narrowing::of(wave, op);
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
            let byte = narrowing.apply::<FRACTION_BITS>(f32::from_bits(values[lane]), |units| (units + noise).floor());
            old[lane] & !(0xff << shift) | (u32::from(byte) << shift)
        });
        write_result(wave, op, half, wave.active_lanes(half), merged);
    }
    Ok(())
}
