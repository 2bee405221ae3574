//! Comparisons. `cmpx` differs from `cmp` only in its destination, which lowering fills in.

use half::f16;

use crate::exec::Handler;
use crate::exec::value::{Float, Value};

pub(super) fn handler(name: &str) -> Option<Handler> {
    let (relation, operands) = name.strip_prefix("cmp_").or_else(|| name.strip_prefix("cmpx_"))?.split_once('_')?;
    match (relation, operands) {
        ("f", _) => Some(op!(|_a: ()| false)),
        ("t", _) => Some(op!(|_a: ()| true)),
        ("class", "f16") => Some(op!(|a: f16, classes: u16| is_in(a, classes.into()))),
        ("class", "f32") => Some(op!(|a: f32, classes: u32| is_in(a, classes))),
        ("class", "f64") => Some(op!(|a: f64, classes: u32| is_in(a, classes))),
        (_, "f16") => unordered::<f16>(relation),
        (_, "f32") => unordered::<f32>(relation),
        (_, "f64") => unordered::<f64>(relation),
        (_, "i16") => ordered::<i16>(relation),
        (_, "u16") => ordered::<u16>(relation),
        (_, "i32") => ordered::<i32>(relation),
        (_, "u32") => ordered::<u32>(relation),
        (_, "i64") => ordered::<i64>(relation),
        (_, "u64") => ordered::<u64>(relation),
        _ => None,
    }
}

fn ordered<T: Value + PartialOrd>(relation: &str) -> Option<Handler> {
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

/// The relations that differ from each other only for NaN, and then the rest.
fn unordered<T: Float>(relation: &str) -> Option<Handler> {
    Some(match relation {
        "o" => op!(|a: T, b: T| !a.nan() & !b.nan()),
        "u" => op!(|a: T, b: T| a.nan() | b.nan()),
        "lg" => op!(|a: T, b: T| a.lt(&b) | a.gt(&b)),
        "nlg" => op!(|a: T, b: T| !(a.lt(&b) | a.gt(&b))),
        "nlt" => op!(|a: T, b: T| !a.lt(&b)),
        "nle" => op!(|a: T, b: T| !a.le(&b)),
        "ngt" => op!(|a: T, b: T| !a.gt(&b)),
        "nge" => op!(|a: T, b: T| !a.ge(&b)),
        _ => return ordered::<T>(relation),
    })
}

/// The bits are: signalling NaN, quiet NaN, then the eight classes from −∞ up to +∞.
#[inline(always)]
fn is_in<T: Float>(value: T, classes: u32) -> bool {
    let magnitude = match value.exponent() {
        0 => u32::from(value.raw() & !T::SIGN != 0),
        exponent => 2 + u32::from(exponent == T::MAX_EXPONENT),
    };
    let class = match () {
        _ if value.nan() => u32::from(!value.signalling()),
        _ if value.negative() => 5 - magnitude,
        _ => 6 + magnitude,
    };
    classes >> class & 1 != 0
}
