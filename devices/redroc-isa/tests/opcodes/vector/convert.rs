//! Tests the emulator's conversions between number formats against their definitions in AMD's manuals.
//!
//! `integer(…)` and `float(…)` each describe one operation, by its mnemonics, the result's type, the sources' types,
//! and a closure that gives one lane's exact result. In the mnemonics, `*` is the first source's type, and those that a
//! GPU lacks are skipped. `lanewise::add` runs each operation on the emulator, in every encoding that its opcode has.
//!
//! A `float` closure gets every source as an `f64`. Its result is rounded to nearest for a float type. For an integer
//! type it is cut towards zero and saturated, and NaN becomes zero.

use super::lanewise;
use super::operation::{Operation, float, integer};
use crate::harness::Cases;
use crate::numbers::{F16, F32, F64, HALF, I16, I32, Type, U16, U32, field, signed_field};

pub fn cases(cases: &mut Cases) {
    lanewise::add(cases, operations());
}

pub fn operations() -> Vec<Operation> {
    [single_values(), pairs()].concat()
}

fn single_values() -> Vec<Operation> {
    let mut operations = vec![
        // Whether the sum is rounded before the floor is not stated, so `only_where` leaves out the lanes at whose
        // values that matters.
        float("v_cvt_nearest_i32_f32 v_cvt_rpi_i32_f32", I32, &[F32], |a, _, _| (a + 0.5).floor())
            .only_where(|a, _, _| (a + 0.5).floor() == f64::from((a as f32 + 0.5).floor())),
        float("v_cvt_floor_i32_f32 v_cvt_flr_i32_f32", I32, &[F32], |a, _, _| a.floor()),
        // The two numbers are a bit field's lowest bit and its width.
        float("v_cvt_off_f32_i4", F32, &[U32], |a, _, _| signed_field(a as i128, 0, 4) as f64 / 16.0),
        float("v_cvt_f32_ubyte0", F32, &[U32], |a, _, _| field(a as i128, 0, 8) as f64),
        float("v_cvt_f32_ubyte1", F32, &[U32], |a, _, _| field(a as i128, 8, 8) as f64),
        float("v_cvt_f32_ubyte2", F32, &[U32], |a, _, _| field(a as i128, 16, 8) as f64),
        float("v_cvt_f32_ubyte3", F32, &[U32], |a, _, _| field(a as i128, 24, 8) as f64),
        float("v_cvt_norm_i16_f16", I16, &[F16], |a, _, _| signed_norm(a)),
        float("v_cvt_norm_u16_f16", U16, &[F16], |a, _, _| unsigned_norm(a)),
    ];

    // Every other conversion keeps the value as well as its result's type can. Every pair of types gets a name such as
    // `v_cvt_f32_i32`, and the many that are no opcode are skipped.
    let types = [F16, F32, F64, I16, I32, U16, U32];
    for result in types {
        for source in types {
            operations.push(float(&format!("{}_*", result.name("v_cvt_*")), result, &[source], |a, _, _| a));
        }
    }
    operations
}

/// Conversions that pack their results into one register.
fn pairs() -> Vec<Operation> {
    let mut operations = vec![
        float("v_cvt_pk_i16_f32", U32, &[F32; 2], |a, b, _| pack(I16, a, b)),
        float("v_cvt_pk_u16_f32", U32, &[F32; 2], |a, b, _| pack(U16, a, b)),
        float("v_cvt_pk_i16_i32", U32, &[I32; 2], |a, b, _| pack(I16, a, b)),
        float("v_cvt_pk_u16_u32", U32, &[U32; 2], |a, b, _| pack(U16, a, b)),
        // The result is compared as bits, which leaves no leeway for a NaN's payload.
        float("v_cvt_pk_rtz_f16_f32 v_cvt_pkrtz_f16_f32", U32, &[F32; 2], |a, b, _| {
            pack(F16, half_towards_zero(a), half_towards_zero(b))
        })
        .only_where(|a, b, _| !a.is_nan() && !b.is_nan()),
        integer("v_sat_pk_u8_i16", U16, &[U32], |a, _, _| {
            signed_field(a, 0, 16).clamp(0, 255) | (signed_field(a, 16, 16).clamp(0, 255) << 8)
        }),
        // The manuals do not say how `v_cvt_pk_u8_f32` rounds, so only whole numbers are tested.
        float("v_cvt_pk_u8_f32", U32, &[F32, U32, U32], |a, index, old| {
            let shift = index as u32 % 4 * 8;
            (old as u32 & !(0xff << shift) | (u32::from(a as u8) << shift)).into()
        })
        .only_where(|a, _, _| !a.is_finite() || a.fract() == 0.0),
    ];
    for ty in [F16, F32] {
        let operation = |mnemonics, definition| float(mnemonics, U32, &[ty; 2], definition);
        operations.extend([
            operation("v_cvt_pk_norm_i16_* v_cvt_pknorm_i16_*", |a, b, _| pack(I16, signed_norm(a), signed_norm(b))),
            operation("v_cvt_pk_norm_u16_* v_cvt_pknorm_u16_*", |a, b, _| {
                pack(U16, unsigned_norm(a), unsigned_norm(b))
            }),
        ]);
    }
    operations
}

/// The word, as a number, that holds two values in a 16-bit type.
fn pack(ty: Type, low: f64, high: f64) -> f64 {
    (ty.encode(low) | (ty.encode(high) << 16)) as f64
}

/// Maps the range from -1 to 1 onto the signed 16-bit integers.
fn signed_norm(value: f64) -> f64 {
    (value.clamp(-1.0, 1.0) * 32767.0).round_ties_even()
}

/// Maps the range from 0 to 1 onto the unsigned 16-bit integers.
fn unsigned_norm(value: f64) -> f64 {
    (value.clamp(0.0, 1.0) * 65535.0).round_ties_even()
}

fn half_towards_zero(value: f64) -> f64 {
    // The largest finite `f16`.
    const LARGEST: f64 = 65504.0;
    if value.is_finite() {
        // `floor` applies to the magnitude, so it rounds towards zero. The clamp keeps a finite value finite.
        HALF.decode(HALF.encode_rounding(value.clamp(-LARGEST, LARGEST), f64::floor))
    } else {
        value
    }
}
