//! CDNA 3's 8-bit floats. Neither has infinities or a negative zero, whose place the one NaN takes.

use super::float::power_of_two;
use super::lanewise::{map, write};
use crate::decode::Role;
use crate::exec::value::Float;
use crate::exec::{Handler, Op, OpResult};
use crate::wave::{DataType, Wave, per_lane};

/// How many fraction bits each type has.
pub(super) const FP8: u32 = 3;
pub(super) const BF8: u32 = 2;
const NAN: u8 = 0x80;

pub(super) fn handler(name: &str) -> Option<Handler> {
    Some(match name {
        "cvt_f32_fp8" => op!(|a: u32| widen::<FP8>(a as u8)),
        "cvt_f32_bf8" => op!(|a: u32| widen::<BF8>(a as u8)),
        "cvt_pk_f32_fp8" => |wave, op, _| widen_pair::<FP8>(wave, op),
        "cvt_pk_f32_bf8" => |wave, op, _| widen_pair::<BF8>(wave, op),
        "cvt_pk_fp8_f32" => |wave, op, _| narrow_pair::<FP8>(wave, op),
        "cvt_pk_bf8_f32" => |wave, op, _| narrow_pair::<BF8>(wave, op),
        "cvt_sr_fp8_f32" => |wave, op, _| narrow_by_chance::<FP8>(wave, op),
        "cvt_sr_bf8_f32" => |wave, op, _| narrow_by_chance::<BF8>(wave, op),
        _ => return None,
    })
}

const fn bias(fraction_bits: u32) -> i32 {
    1 << (6 - fraction_bits)
}

pub(super) fn widen<const FRACTION: u32>(bits: u8) -> f32 {
    let exponent = i32::from(bits & 0x7f) >> FRACTION;
    let fraction = u32::from(bits) % (1 << FRACTION);
    let whole = fraction | u32::from(exponent != 0) << FRACTION;
    let magnitude = (f64::from(whole) * power_of_two(exponent.max(1) - bias(FRACTION) - FRACTION as i32)) as f32;
    match bits {
        NAN => f32::NAN,
        0x81.. => -magnitude,
        _ => magnitude,
    }
}

/// `round` takes the magnitude in units of the result's last place.
fn narrow<const FRACTION: u32>(value: f32, saturate: bool, round: impl Fn(f64) -> f64) -> u8 {
    let exponent = (value.exponent() - f32::BIAS + bias(FRACTION)).max(1);
    let units = round(f64::from(value.abs()) * power_of_two(bias(FRACTION) + FRACTION as i32 - exponent));
    let sign = u8::from(value.negative()) << 7;
    match f64::from((exponent - 1) << FRACTION) + units {
        0.0 => 0,
        magnitude @ ..=127.0 => sign | magnitude as u8,
        _ if saturate && value.is_finite() => sign | 0x7f,
        _ => NAN,
    }
}

fn widen_pair<const FRACTION: u32>(wave: &mut Wave, op: &Op) -> OpResult {
    map(wave, op, |a: u32, (), ()| {
        let [low, high] = [a as u8, (a >> 8) as u8].map(|bits| u64::from(widen::<FRACTION>(bits).to_bits()));
        low | high << 32
    })
}

fn narrow_pair<const FRACTION: u32>(wave: &mut Wave, op: &Op) -> OpResult {
    let saturate = wave.mode.saturates();
    map(wave, op, |a: f32, b: f32, ()| {
        u16::from_le_bytes([a, b].map(|value| narrow::<FRACTION>(value, saturate, f64::round_ties_even)))
    })
}

/// Rounds up with the chance that the dropped bits stand for, into the byte that `op_sel` names.
fn narrow_by_chance<const FRACTION: u32>(wave: &mut Wave, op: &Op) -> OpResult {
    let saturate = wave.mode.saturates();
    let low = 8 * u32::from(op.modifiers.op_sel >> 2);
    for half in wave.halves() {
        let [values, chances, old] =
            [Role::A, Role::B, Role::Dst].map(|role| wave.word(op.operand(role), 0, half, DataType::F32));
        let merged = per_lane(|lane| {
            let chance = f64::from(chances[lane] >> (9 + FRACTION)) * power_of_two(FRACTION as i32 - 23);
            let byte = narrow::<FRACTION>(f32::from_bits(values[lane]), saturate, |units| (units + chance).floor());
            old[lane] & !(0xff << low) | u32::from(byte) << low
        });
        write(wave, op, half, wave.active_lanes(half), merged);
    }
    Ok(())
}
