//! What each atomic makes of the value in memory.

use half::{bf16, f16};

use crate::exec::value::{Float, Value, pack};

/// Takes the old value, the data and the second data, and gives the new value.
pub(super) type Change = fn(u64, u64, u64) -> u64;

/// `letters` and `bits` are the two parts of the name's type.
pub(super) fn change(name: &str, letters: &str, bits: i32) -> Option<Change> {
    match (letters, bits) {
        ("f", 16) if name == "pkadd" => Some(|old, data, _| add_pairs::<f16>(old, data)),
        ("bf", 16) if name == "pkadd" => Some(|old, data, _| add_pairs::<bf16>(old, data)),
        ("f", 32) => float::<f32>(name),
        ("f", 64) => float::<f64>(name),
        ("i", 32) => ordered::<i32>(name),
        ("i", 64) => ordered::<i64>(name),
        _ => unsigned(name),
    }
}

fn add_pairs<T: Value + std::ops::Add<Output = T>>(old: u64, data: u64) -> u64 {
    let [low, high] = [0, 16].map(|shift| T::from_raw(old >> shift) + T::from_raw(data >> shift));
    pack(low, high).into()
}

/// These work at both widths, since values arrive zero-extended and leave truncated.
fn unsigned(name: &str) -> Option<Change> {
    Some(match name {
        "swap" | "storexchg" => |_, data, _| data,
        "cmpswap" | "cmpstore" => |old, data, expected| if old == expected { data } else { old },
        "add" => |old, data, _| old.wrapping_add(data),
        "sub" => |old, data, _| old.wrapping_sub(data),
        "rsub" => |old, data, _| data.wrapping_sub(old),
        "csub" => |old, data, _| old.saturating_sub(data),
        "inc" => |old, limit, _| if old >= limit { 0 } else { old + 1 },
        "dec" => |old, limit, _| if old == 0 || old > limit { limit } else { old - 1 },
        "wrap" => |old, data, other| old.checked_sub(data).unwrap_or(old.wrapping_add(other)),
        "and" => |old, data, _| old & data,
        "or" => |old, data, _| old | data,
        "xor" => |old, data, _| old ^ data,
        "mskor" => |old, mask, data| old & !mask | data,
        _ => return ordered::<u64>(name),
    })
}

fn ordered<T: Value + Ord>(name: &str) -> Option<Change> {
    Some(match name {
        "min" => |old, data, _| T::from_raw(old).min(T::from_raw(data)).raw(),
        "max" => |old, data, _| T::from_raw(old).max(T::from_raw(data)).raw(),
        _ => return None,
    })
}

fn float<T: Float>(name: &str) -> Option<Change> {
    /// A number beats a NaN, and otherwise the order is total, with −0 below +0.
    fn replaces<T: Float>(old: u64, data: u64, order: std::cmp::Ordering) -> bool {
        let old = T::from_raw(old);
        let data = T::from_raw(data);
        !data.nan() && (old.nan() || data.wide().total_cmp(&old.wide()) == order)
    }
    Some(match name {
        "add" => |old, data, _| (T::from_raw(old) + T::from_raw(data)).raw(),
        "min" => |old, data, _| if replaces::<T>(old, data, std::cmp::Ordering::Less) { data } else { old },
        "max" => |old, data, _| if replaces::<T>(old, data, std::cmp::Ordering::Greater) { data } else { old },
        "cmpswap" | "cmpstore" => {
            |old, data, expected| if T::from_raw(old) == T::from_raw(expected) { data } else { old }
        }
        _ => return None,
    })
}
