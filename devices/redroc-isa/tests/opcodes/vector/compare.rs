//! Tests the emulator's vector comparisons, which write a lane mask. Each `v_cmp` opcode has a `v_cmpx` form that
//! writes EXEC, the mask of active lanes.
//!
//! `integer(…)` and `float(…)` each describe one operation, by its mnemonics, the result's type, the sources' types,
//! and a closure that gives one lane's result. In the mnemonics, `*` is the first source's type, and those that a GPU
//! lacks are skipped. The result type `Mask` is the lane's bit, 0 or 1. `lanewise::add` runs each operation on the
//! emulator, in every encoding that its opcode has.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::lanewise;
use super::operation::{FloatFn, IntegerFn, Operation, float, integer};
use crate::harness::Cases;
use crate::numbers::{
    DOUBLE, F16, F32, F64, Format, HALF, I16, I32, I64, SINGLE, Type::Mask, U16, U32, U64, ones, power_of_two,
};

/// The condition's part of the mnemonic, and its meaning.
const INTEGER_CONDITIONS: &[(&str, IntegerFn)] = &[
    ("f", |_, _, _| 0),
    ("lt", |a, b, _| (a < b).into()),
    ("eq", |a, b, _| (a == b).into()),
    ("le", |a, b, _| (a <= b).into()),
    ("gt", |a, b, _| (a > b).into()),
    ("ne", |a, b, _| (a != b).into()),
    ("ge", |a, b, _| (a >= b).into()),
    ("t", |_, _, _| 1),
];

/// A condition that starts with `n` is the negation of another, and so holds if a source is NaN.
const FLOAT_CONDITIONS: &[(&str, FloatFn)] = &[
    ("f", |_, _, _| 0.0),
    ("lt", |a, b, _| (a < b).into()),
    ("eq", |a, b, _| (a == b).into()),
    ("le", |a, b, _| (a <= b).into()),
    ("gt", |a, b, _| (a > b).into()),
    ("lg", |a, b, _| matches!(a.partial_cmp(&b), Some(Less | Greater)).into()),
    ("ge", |a, b, _| (a >= b).into()),
    // `o` is "ordered" (neither source is NaN), and `u` is "unordered".
    ("o", |a, b, _| a.partial_cmp(&b).is_some().into()),
    ("u", |a, b, _| a.partial_cmp(&b).is_none().into()),
    ("nge", |a, b, _| matches!(a.partial_cmp(&b), None | Some(Less)).into()),
    ("nlg", |a, b, _| matches!(a.partial_cmp(&b), None | Some(Equal)).into()),
    ("ngt", |a, b, _| matches!(a.partial_cmp(&b), None | Some(Less | Equal)).into()),
    ("nle", |a, b, _| matches!(a.partial_cmp(&b), None | Some(Greater)).into()),
    ("neq", |a, b, _| (a != b).into()),
    ("nlt", |a, b, _| matches!(a.partial_cmp(&b), None | Some(Greater | Equal)).into()),
    ("t", |_, _, _| 1.0),
    // The older spelling of `t`, which is "always true" as `f` is "always false".
    ("tru", |_, _, _| 1.0),
];

fn mnemonics(condition: &str) -> String {
    format!("v_cmp_{condition}_* v_cmpx_{condition}_*")
}

pub fn integer_cases(cases: &mut Cases) {
    for &(condition, holds) in INTEGER_CONDITIONS {
        let operations = [I16, U16, I32, U32, I64, U64].map(|ty| integer(&mnemonics(condition), Mask, &[ty; 2], holds));
        lanewise::add(cases, operations.into());
    }
}

pub fn float_operations() -> Vec<Operation> {
    let mut operations = Vec::new();
    for &(condition, holds) in FLOAT_CONDITIONS {
        operations.extend([F16, F32, F64].map(|ty| float(&mnemonics(condition), Mask, &[ty; 2], holds)));
    }
    operations
}

pub fn float_cases(cases: &mut Cases) {
    lanewise::add(cases, float_operations());

    // The second source has a bit for each class of value. With `integer`, the closure gets the float's bits.
    let class_tests = vec![
        integer(&mnemonics("class"), Mask, &[F16, U16], |a, classes, _| (classes >> class(HALF, a as u64)) & 1),
        integer(&mnemonics("class"), Mask, &[F32, U32], |a, classes, _| (classes >> class(SINGLE, a as u64)) & 1),
        integer(&mnemonics("class"), Mask, &[F64, U32], |a, classes, _| (classes >> class(DOUBLE, a as u64)) & 1),
    ];
    lanewise::add(cases, class_tests);
}

/// The number of a float's class: signalling NaN, quiet NaN, and then the eight others from -∞ up to +∞.
fn class(format: Format, bits: u64) -> u32 {
    let magnitude = format.decode(bits & ones(format.bits() - 1));
    if magnitude.is_nan() {
        return u32::from(bits & format.quiet_bit() != 0);
    }
    let steps_from_zero = match magnitude {
        0.0 => 0,
        f64::INFINITY => 3,
        _ if magnitude < power_of_two(1 - format.bias()) => 1,
        _ => 2,
    };
    // Class 6 is +0 and class 5 is -0. From there the steps are subnormal, normal and infinite.
    if bits & format.sign_bit() == 0 { 6 + steps_from_zero } else { 5 - steps_from_zero }
}
