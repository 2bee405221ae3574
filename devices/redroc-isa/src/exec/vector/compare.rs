//! Emulates vector comparisons, which give a mask with a bit for each active lane.
//!
//! A name is `cmp_`, a relation and a type, as in `cmp_lt_f32`. `cmpx` also writes the mask to `exec`, the register
//! that says which lanes are active. `bind` and `lower`, which prepare each instruction once before it runs, see to
//! that, so the two share their handlers.
//!
//! `op!` turns a function of one lane's sources into a *handler*, which runs it for a whole wave. The parameters' types
//! say how to read the sources, and the `bool` result is the lane's bit of the mask.

use half::f16;

use crate::exec::Handler;
use crate::exec::value::{Float, Value};

pub(super) fn handler(name: &str) -> Option<Handler> {
    let relation_and_type = name.strip_prefix("cmp_").or_else(|| name.strip_prefix("cmpx_"))?;
    let (relation, operand_type) = relation_and_type.split_once('_')?;
    match (relation, operand_type) {
        // Always false, and always true. A source of type `()` is not read.
        ("f", _) => Some(op!(|_a: ()| false)),
        ("t", _) => Some(op!(|_a: ()| true)),
        // The second source is a mask of the classes of value to accept.
        ("class", "f16") => Some(op!(|a: f16, classes: u16| is_in_classes(a, classes.into()))),
        ("class", "f32") => Some(op!(|a: f32, classes: u32| is_in_classes(a, classes))),
        ("class", "f64") => Some(op!(|a: f64, classes: u32| is_in_classes(a, classes))),
        (_, "f16") => float_handler::<f16>(relation),
        (_, "f32") => float_handler::<f32>(relation),
        (_, "f64") => float_handler::<f64>(relation),
        (_, "i16") => common_handler::<i16>(relation),
        (_, "u16") => common_handler::<u16>(relation),
        (_, "i32") => common_handler::<i32>(relation),
        (_, "u32") => common_handler::<u32>(relation),
        (_, "i64") => common_handler::<i64>(relation),
        (_, "u64") => common_handler::<u64>(relation),
        _ => None,
    }
}

/// The relations that integers and floats both have. Of these, only "not equal" is true for a NaN.
fn common_handler<T: Value + PartialOrd>(relation: &str) -> Option<Handler> {
    Some(match relation {
        "lt" => op!(|a: T, b: T| a < b),
        "le" => op!(|a: T, b: T| a <= b),
        "gt" => op!(|a: T, b: T| a > b),
        "ge" => op!(|a: T, b: T| a >= b),
        "eq" => op!(|a: T, b: T| a == b),
        "ne" | "neq" => op!(|a: T, b: T| a != b),
        _ => return None,
    })
}

/// Floats have more relations, which differ in what they give for a NaN: `o` is "ordered" (neither is a NaN), `u` is
/// "unordered", `lg` is "less or greater", and a leading `n` negates.
fn float_handler<T: Float>(relation: &str) -> Option<Handler> {
    Some(match relation {
        "o" => op!(|a: T, b: T| !a.is_nan() & !b.is_nan()),
        "u" => op!(|a: T, b: T| a.is_nan() | b.is_nan()),
        "lg" => op!(|a: T, b: T| a.lt(&b) | a.gt(&b)),
        "nlg" => op!(|a: T, b: T| !(a.lt(&b) | a.gt(&b))),
        "nlt" => op!(|a: T, b: T| !a.lt(&b)),
        "nle" => op!(|a: T, b: T| !a.le(&b)),
        "ngt" => op!(|a: T, b: T| !a.gt(&b)),
        "nge" => op!(|a: T, b: T| !a.ge(&b)),
        _ => return common_handler::<T>(relation),
    })
}

/// Whether a value is in one of the classes whose bits are set:
///
/// | 0 | 1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 | 9 |
/// | --- | --- | --- | --- | --- | --- | --- | --- | --- | --- |
/// | signalling NaN | quiet NaN | −∞ | −normal | −denormal | −0 | +0 | +denormal | +normal | +∞ |
#[inline(always)]
fn is_in_classes<T: Float>(value: T, classes: u32) -> bool {
    const NEGATIVE_ZERO: u32 = 5;
    const POSITIVE_ZERO: u32 = 6;

    // 0 to 3, for zero, denormal, normal and infinite.
    let steps_from_zero = match value.biased_exponent() {
        0 => u32::from(value.raw() & !T::SIGN != 0),
        exponent => 2 + u32::from(exponent == T::MAX_EXPONENT),
    };
    let class = if value.is_nan() {
        u32::from(!value.is_signalling())
    } else if value.has_sign_bit() {
        NEGATIVE_ZERO - steps_from_zero
    } else {
        POSITIVE_ZERO + steps_from_zero
    };
    (classes >> class) & 1 != 0
}
