//! What each of the emulator's atomic instructions makes of the value in memory.
//!
//! An atomic's meaning is a plain function, the same for shared, global and scalar atomics. [`function`] finds it while
//! an instruction is lowered, and `memory` applies it in a compare-and-swap loop.

use std::cmp::Ordering;

use half::{bf16, f16};

use crate::exec::value::{Float, Value, pack};

/// From the value in memory, the instruction's data and its second data, gives the value to store. Only a few atomics,
/// such as a compare-and-swap, have second data. Values of 32 bits arrive zero-extended, and leave truncated.
pub(super) type AtomicFn = fn(u64, u64, u64) -> u64;

/// The function of an operation, such as `min`, on a type that is given by its letters and bits, such as `i` and 64.
pub(super) fn function(operation: &str, type_letters: &str, bits: i32) -> Option<AtomicFn> {
    match (type_letters, bits) {
        ("f", 16) if operation == "pkadd" => Some(|old, data, _| add_pairs::<f16>(old, data)),
        ("bf", 16) if operation == "pkadd" => Some(|old, data, _| add_pairs::<bf16>(old, data)),
        ("f", 32) => float::<f32>(operation),
        ("f", 64) => float::<f64>(operation),
        ("i", 32) => min_or_max::<i32>(operation),
        ("i", 64) => min_or_max::<i64>(operation),
        _ => unsigned(operation),
    }
}

/// Adds two pairs of 16-bit floats. `from_raw` takes the low bits of a `u64` as a `T`.
fn add_pairs<T: Value + std::ops::Add<Output = T>>(old: u64, data: u64) -> u64 {
    let low = T::from_raw(old) + T::from_raw(data);
    let high = T::from_raw(old >> 16) + T::from_raw(data >> 16);
    pack(low, high).into()
}

/// The atomics on unsigned integers and untyped bits. Each works at 32 and at 64 bits.
fn unsigned(operation: &str) -> Option<AtomicFn> {
    Some(match operation {
        "swap" | "storexchg" => |_, data, _| data,
        "cmpswap" | "cmpstore" => |old, data, expected| if old == expected { data } else { old },
        "add" => |old, data, _| old.wrapping_add(data),
        "sub" => |old, data, _| old.wrapping_sub(data),
        // Reversed subtraction.
        "rsub" => |old, data, _| data.wrapping_sub(old),
        // Clamped subtraction, which stops at zero.
        "csub" => |old, data, _| old.saturating_sub(data),
        // Conditional subtraction, which is left out if it would go below zero.
        "condsub" => |old, data, _| old.checked_sub(data).unwrap_or(old),
        // `inc` and `dec` count round the range from 0 to `limit`.
        "inc" => |old, limit, _| if old >= limit { 0 } else { old + 1 },
        "dec" => |old, limit, _| if old == 0 || old > limit { limit } else { old - 1 },
        // Subtracts `data` if that leaves no less than zero, and otherwise adds the second data.
        "wrap" => |old, data, other| old.checked_sub(data).unwrap_or(old.wrapping_add(other)),
        "and" => |old, data, _| old & data,
        "or" => |old, data, _| old | data,
        "xor" => |old, data, _| old ^ data,
        // Masked OR: clears the mask's bits, and then sets those of the second data.
        "mskor" => |old, mask, data| old & !mask | data,
        _ => return min_or_max::<u64>(operation),
    })
}

/// The integer atomics that depend on signedness. `raw` gives a value's bits, zero-extended.
fn min_or_max<T: Value + Ord>(operation: &str) -> Option<AtomicFn> {
    Some(match operation {
        "min" => |old, data, _| T::from_raw(old).min(T::from_raw(data)).raw(),
        "max" => |old, data, _| T::from_raw(old).max(T::from_raw(data)).raw(),
        _ => return None,
    })
}

fn float<T: Float>(operation: &str) -> Option<AtomicFn> {
    /// Whether `data` lies on the given side of `old`. A number always replaces a NaN, and a NaN replaces nothing.
    /// Otherwise the order is total, with −0 below +0.
    fn replaces<T: Float>(old: u64, data: u64, order: Ordering) -> bool {
        let old = T::from_raw(old);
        let data = T::from_raw(data);
        !data.is_nan() && (old.is_nan() || data.widen().total_cmp(&old.widen()) == order)
    }
    Some(match operation {
        "add" => |old, data, _| (T::from_raw(old) + T::from_raw(data)).raw(),
        "min" => |old, data, _| if replaces::<T>(old, data, Ordering::Less) { data } else { old },
        "max" => |old, data, _| if replaces::<T>(old, data, Ordering::Greater) { data } else { old },
        "cmpswap" | "cmpstore" => {
            // The comparison is of floats, not of bits: −0 equals +0, and a NaN equals nothing.
            |old, data, expected| if T::from_raw(old) == T::from_raw(expected) { data } else { old }
        }
        _ => return None,
    })
}
