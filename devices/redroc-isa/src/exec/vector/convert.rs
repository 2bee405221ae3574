//! Emulates the vector conversions between types of 16 bits and more. Those of 8-bit floats are in `eight_bit`, and
//! those between `f16` and `f32` in `half_floats`.
//!
//! A name gives the result's type first: `cvt_f32_i32` makes a float from an integer. `pk` packs the conversions of two
//! sources into one word. Unless the name says otherwise, a conversion to a float obeys the wave's rounding mode, and
//! one from a float to an integer truncates, saturates and takes NaN to zero, as Rust's `as` does.

use half::f16;
use rustc_apfloat::Round;

use super::float::map_rounded;
use super::integer::saturate;
use crate::exec::value::{Float, Value, pack};
use crate::exec::{Handler, Op, OpResult};
use crate::wave::Wave;

/// Converts to a floating-point type, by the wave's rounding mode.
#[inline(always)]
fn to_float<Source: Value + Into<f64>, T: Float>(wave: &mut Wave, op: &Op) -> OpResult {
    // The first closure serves for rounding to nearest. The second serves the other modes, in software, by way of an
    // exact 128-bit float. Each `()` is a source that the instruction lacks.
    map_rounded(
        wave,
        op,
        |a: Source, (), ()| T::narrow(a.into()),
        |a, (), (), round| T::from_quad(a.into().to_quad(), round),
    )
}

fn f16_towards_zero(value: f32) -> f16 {
    f16::from_quad(value.to_quad(), Round::TowardZero)
}

/// Maps the range from −1 to 1 onto that from −32767 to 32767.
fn signed_norm(value: impl Float) -> i16 {
    (value.widen().clamp(-1.0, 1.0) * 32767.0).round_ties_even() as i16
}

/// Maps the range from 0 to 1 onto that from 0 to 65535.
fn unsigned_norm(value: impl Float) -> u16 {
    (value.widen().clamp(0.0, 1.0) * 65535.0).round_ties_even() as u16
}

/// `op!` runs a function on each lane's sources. The parameters' types say how to read them, and the result's type what
/// to write.
pub(super) fn handler(name: &str) -> Option<Handler> {
    Some(match name {
        "cvt_f16_i16" => |wave, op, _| to_float::<i16, f16>(wave, op),
        "cvt_f16_u16" => |wave, op, _| to_float::<u16, f16>(wave, op),
        "cvt_f32_f64" => |wave, op, _| to_float::<f64, f32>(wave, op),
        "cvt_f32_i32" => |wave, op, _| to_float::<i32, f32>(wave, op),
        "cvt_f32_u32" => |wave, op, _| to_float::<u32, f32>(wave, op),
        "cvt_f64_f32" => op!(|a: f32| f64::from(a)),
        "cvt_f64_i32" => op!(|a: i32| f64::from(a)),
        "cvt_f64_u32" => op!(|a: u32| f64::from(a)),
        "cvt_f32_ubyte0" => op!(|a: u32| f32::from(a as u8)),
        "cvt_f32_ubyte1" => op!(|a: u32| f32::from((a >> 8) as u8)),
        "cvt_f32_ubyte2" => op!(|a: u32| f32::from((a >> 16) as u8)),
        "cvt_f32_ubyte3" => op!(|a: u32| f32::from((a >> 24) as u8)),
        // A signed 4-bit number of sixteenths.
        "cvt_off_f32_i4" => op!(|a: i32| (a << 28 >> 28) as f32 / 16.0),

        "cvt_i16_f16" => op!(|a: f16| a.to_f32() as i16),
        "cvt_u16_f16" => op!(|a: f16| a.to_f32() as u16),
        "cvt_i32_f32" => op!(|a: f32| a as i32),
        "cvt_u32_f32" => op!(|a: f32| a as u32),
        "cvt_i32_f64" => op!(|a: f64| a as i32),
        "cvt_u32_f64" => op!(|a: f64| a as u32),
        "cvt_floor_i32_f32" => op!(|a: f32| a.floor() as i32),
        "cvt_nearest_i32_f32" => op!(|a: f32| (a + 0.5).floor() as i32),
        "cvt_norm_i16_f16" => op!(|a: f16| signed_norm(a)),
        "cvt_norm_u16_f16" => op!(|a: f16| unsigned_norm(a)),
        "cvt_i32_i16" => op!(|a: i16| i32::from(a)),
        "cvt_u32_u16" => op!(|a: u16| u32::from(a)),

        "pack_b32_f16" => op!(|a: f16, b: f16| pack(a, b)),
        // `rtz` is "round towards zero".
        "cvt_pk_rtz_f16_f32" => op!(|a: f32, b: f32| pack(f16_towards_zero(a), f16_towards_zero(b))),
        "cvt_pk_i16_f32" => op!(|a: f32, b: f32| pack(a as i16, b as i16)),
        "cvt_pk_u16_f32" => op!(|a: f32, b: f32| pack(a as u16, b as u16)),
        "cvt_pk_i16_i32" => op!(|a: i32, b: i32| pack::<i16>(saturate(a.into()), saturate(b.into()))),
        "cvt_pk_u16_u32" => op!(|a: u32, b: u32| pack::<u16>(saturate(a.into()), saturate(b.into()))),
        "cvt_pk_norm_i16_f16" => op!(|a: f16, b: f16| pack(signed_norm(a), signed_norm(b))),
        "cvt_pk_norm_u16_f16" => op!(|a: f16, b: f16| pack(unsigned_norm(a), unsigned_norm(b))),
        "cvt_pk_norm_i16_f32" => op!(|a: f32, b: f32| pack(signed_norm(a), signed_norm(b))),
        "cvt_pk_norm_u16_f32" => op!(|a: f32, b: f32| pack(unsigned_norm(a), unsigned_norm(b))),
        // Replaces one byte of a word.
        "cvt_pk_u8_f32" => op!(|a: f32, byte: u32, word: u32| {
            let shift = 8 * (byte & 3);
            word & !(0xff << shift) | (u32::from(a.round_ties_even() as u8) << shift)
        }),
        // Saturates each of a word's two `i16` to a byte.
        "sat_pk_u8_i16" => {
            op!(|a: u32| u16::from_le_bytes([a as i16, (a >> 16) as i16].map(|part| part.clamp(0, 255) as u8)))
        }
        _ => return None,
    })
}
