//! Tests the emulator's dot products of the values packed in two registers, plus an addend.
//!
//! The manuals do not say where the float ones round, so their sources are small whole numbers, whose sums are exact.
//!
//! `integer(…)` and `float(…)` each describe one operation, by its mnemonics, the result's type, the sources' types,
//! and a closure that gives one lane's exact result. Mnemonics that a GPU lacks are skipped. `lanewise::add` runs each
//! operation on the emulator, in every encoding that its opcode has.

use super::lanewise;
use super::operation::{Form, IntegerFn, Operation, float, integer};
use crate::harness::{Cases, Random};
use crate::numbers::{
    BF8_OCP as BF8, BFLOAT, F16, F32, FP8_OCP as FP8, Format, HALF, I32, SINGLE, Type, Type::Signed, Type::Unsigned,
    U32,
};

pub fn cases(cases: &mut Cases) {
    lanewise::add(cases, float_operations());
    lanewise::add(cases, eight_bit_operations());
    lanewise::add(cases, integer_operations());
}

/// `drawn_by` replaces the usual random sources. With `Form::Accumulating` the addend is the destination's old value.
pub fn float_operations() -> Vec<Operation> {
    const BF16: Type = Type::Float(BFLOAT);
    let halves = |mnemonics, result| float(mnemonics, result, &[U32, U32, result], |a, b, c| float_dot(HALF, a, b) + c);
    let bfloats =
        |mnemonics, result| float(mnemonics, result, &[U32, U32, result], |a, b, c| float_dot(BFLOAT, a, b) + c);
    // The last argument of `draw` is the greatest factor. Each is small enough that the factors, and the sum of two
    // products and an addend, are exact in their formats: 2 × limit² + limit must not pass 2²⁴ for an `f32` result, 2¹¹
    // for `f16` and 2⁸ for `bf16`, and a `bf16` factor must not pass 2⁸. Each limit is a round number below its bound.
    let halves_to_single = |mnemonics| halves(mnemonics, F32).drawn_by(|random| draw(random, HALF, SINGLE, 1000));
    let bfloats_to_single = |mnemonics| bfloats(mnemonics, F32).drawn_by(|random| draw(random, BFLOAT, SINGLE, 250));
    vec![
        halves_to_single("v_dot2_f32_f16"),
        halves_to_single("v_dot2acc_f32_f16 v_dot2c_f32_f16").in_form(Form::Accumulating),
        bfloats_to_single("v_dot2_f32_bf16"),
        bfloats_to_single("v_dot2acc_f32_bf16").in_form(Form::Accumulating),
        halves("v_dot2_f16_f16", F16).drawn_by(|random| draw(random, HALF, HALF, 30)),
        bfloats("v_dot2_bf16_bf16", BF16).drawn_by(|random| draw(random, BFLOAT, BFLOAT, 10)),
    ]
}

/// Two pairs and an addend, all whole numbers up to `limit`. Now and then one factor is infinite.
fn draw(random: &mut Random, factors: Format, addend: Format, limit: usize) -> [u64; 3] {
    let first = if random.one_in(16) { factors.infinity() } else { random.whole(factors, limit) };
    let a = first | (random.whole(factors, limit) << 16);
    let b = random.whole(factors, limit) | (random.whole(factors, limit) << 16);
    [a, b, random.whole(addend, limit)]
}

/// The dot product of two words that each hold two floats. Each word arrives as the `f64` of its value as a `u32`.
fn float_dot(format: Format, a: f64, b: f64) -> f64 {
    let product = |shift: u32| format.decode(a as u64 >> shift) * format.decode(b as u64 >> shift);
    product(0) + product(16)
}

/// Only RDNA 4 has these, so the formats are its own.
fn eight_bit_operations() -> Vec<Operation> {
    let operation = |mnemonic, definition| float(mnemonic, F32, &[U32, U32, F32], definition);
    vec![
        operation("v_dot4_f32_fp8_fp8", |a, b, c| byte_dot(FP8, a, FP8, b) + c)
            .drawn_by(|random| draw_bytes(random, [FP8, FP8])),
        operation("v_dot4_f32_fp8_bf8", |a, b, c| byte_dot(FP8, a, BF8, b) + c)
            .drawn_by(|random| draw_bytes(random, [FP8, BF8])),
        operation("v_dot4_f32_bf8_fp8", |a, b, c| byte_dot(BF8, a, FP8, b) + c)
            .drawn_by(|random| draw_bytes(random, [BF8, FP8])),
        operation("v_dot4_f32_bf8_bf8", |a, b, c| byte_dot(BF8, a, BF8, b) + c)
            .drawn_by(|random| draw_bytes(random, [BF8, BF8])),
    ]
}

/// Two words of four 8-bit floats, and an addend. One of the eight has any bits, and the rest are whole numbers up to
/// four. The sum then stays exact even with the least subnormal, 2⁻¹⁶.
fn draw_bytes(random: &mut Random, formats: [Format; 2]) -> [u64; 3] {
    let mut words = [0, 0, random.whole(SINGLE, 4)];
    let arbitrary = random.below(8);
    for index in 0..8 {
        let byte = if index == arbitrary { random.bits() & 0xff } else { random.whole(formats[index / 4], 4) };
        words[index / 4] |= byte << (index % 4 * 8);
    }
    words
}

fn byte_dot(a_format: Format, a: f64, b_format: Format, b: f64) -> f64 {
    [0, 8, 16, 24].map(|shift| a_format.decode(a as u64 >> shift) * b_format.decode(b as u64 >> shift)).iter().sum()
}

/// `saturating` also tests the `clamp` modifier, which saturates the sum.
fn integer_operations() -> Vec<Operation> {
    let operation = |mnemonics, ty, definition: IntegerFn| integer(mnemonics, ty, &[U32, U32, ty], definition);
    let mut operations = vec![
        operation("v_dot2_u32_u16", U32, |a, b, c| dot(a, Unsigned(16), b, Unsigned(16)) + c).saturating(),
        operation("v_dot4_u32_u8", U32, |a, b, c| dot(a, Unsigned(8), b, Unsigned(8)) + c).saturating(),
        operation("v_dot8_u32_u4", U32, |a, b, c| dot(a, Unsigned(4), b, Unsigned(4)) + c).saturating(),
    ];

    let signed: [(_, _, IntegerFn); 3] = [
        ("v_dot2_i32_i16", "v_dot2c_i32_i16", |a, b, c| dot(a, Signed(16), b, Signed(16)) + c),
        ("v_dot4_i32_i8", "v_dot4c_i32_i8", |a, b, c| dot(a, Signed(8), b, Signed(8)) + c),
        ("v_dot8_i32_i4", "v_dot8c_i32_i4", |a, b, c| dot(a, Signed(4), b, Signed(4)) + c),
    ];
    for (plain, accumulating, definition) in signed {
        operations.push(operation(plain, I32, definition).saturating());
        operations.push(operation(accumulating, I32, definition).in_form(Form::Accumulating));
    }

    // The number is the `neg` modifier, in which bit 0 makes the first source signed, and bit 1 the second.
    let either_sign: [(_, _, IntegerFn); 8] = [
        ("v_dot4_i32_iu8", 0b00, |a, b, c| dot(a, Unsigned(8), b, Unsigned(8)) + c),
        ("v_dot4_i32_iu8", 0b01, |a, b, c| dot(a, Signed(8), b, Unsigned(8)) + c),
        ("v_dot4_i32_iu8", 0b10, |a, b, c| dot(a, Unsigned(8), b, Signed(8)) + c),
        ("v_dot4_i32_iu8", 0b11, |a, b, c| dot(a, Signed(8), b, Signed(8)) + c),
        ("v_dot8_i32_iu4", 0b00, |a, b, c| dot(a, Unsigned(4), b, Unsigned(4)) + c),
        ("v_dot8_i32_iu4", 0b01, |a, b, c| dot(a, Signed(4), b, Unsigned(4)) + c),
        ("v_dot8_i32_iu4", 0b10, |a, b, c| dot(a, Unsigned(4), b, Signed(4)) + c),
        ("v_dot8_i32_iu4", 0b11, |a, b, c| dot(a, Signed(4), b, Signed(4)) + c),
    ];
    for (mnemonic, signed_sources, definition) in either_sign {
        operations.push(operation(mnemonic, I32, definition).saturating().signed_by_neg(signed_sources));
    }
    operations
}

/// The dot product of two words, each taken as packed integers of its type.
fn dot(a: i128, a_type: Type, b: i128, b_type: Type) -> i128 {
    let shifts = (0..32).step_by(a_type.bits() as usize);
    shifts.map(|shift| a_type.integer(a as u64 >> shift) * b_type.integer(b as u64 >> shift)).sum()
}
