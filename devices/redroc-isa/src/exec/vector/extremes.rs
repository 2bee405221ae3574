//! Emulates the minima, maxima and medians of floats. All take −0 to be below +0, and they differ in their NaNs:
//!
//! | Names | With one NaN | Generations |
//! | --- | --- | --- |
//! | `min`, `max` | The other value, unless the NaN signals and the wave is in IEEE mode | Before RDNA 4 |
//! | `min_num`, `max_num` | The other value | RDNA 4 |
//! | `minimum`, `maximum` | That NaN | RDNA 4 |
//!
//! A name with a `3` takes three sources. One such as `minmax` takes the minimum of two sources, and then the maximum of
//! that and the third.

use crate::exec::Handler;
use crate::exec::value::Float;
use crate::wave::Mode;

/// `stem` is the name without its type.
pub(super) fn handler<T: Float>(stem: &str) -> Option<Handler> {
    Some(match stem {
        "min" => op!(mode => |a: T, b: T| min(mode, a, b)),
        "max" => op!(mode => |a: T, b: T| max(mode, a, b)),
        "min3" => op!(mode => |a: T, b: T, c: T| min(mode, min(mode, a, b), c)),
        "max3" => op!(mode => |a: T, b: T, c: T| max(mode, max(mode, a, b), c)),
        "minmax" => op!(mode => |a: T, b: T, c: T| max(mode, min(mode, a, b), c)),
        "maxmin" => op!(mode => |a: T, b: T, c: T| min(mode, max(mode, a, b), c)),
        "med3" => op!(mode => |a: T, b: T, c: T| median(mode, a, b, c)),

        "min_num" => op!(|a: T, b: T| min_number(a, b)),
        "max_num" => op!(|a: T, b: T| max_number(a, b)),
        "min3_num" => op!(|a: T, b: T, c: T| min_number(min_number(a, b), c)),
        "max3_num" => op!(|a: T, b: T, c: T| max_number(max_number(a, b), c)),
        "minmax_num" => op!(|a: T, b: T, c: T| max_number(min_number(a, b), c)),
        "maxmin_num" => op!(|a: T, b: T, c: T| min_number(max_number(a, b), c)),
        "med3_num" => op!(|a: T, b: T, c: T| quiet_if_nan(median(SKIPS_ALL_NANS, a, b, c))),

        "minimum" => op!(|a: T, b: T| minimum(a, b)),
        "maximum" => op!(|a: T, b: T| maximum(a, b)),
        "minimum3" => op!(|a: T, b: T, c: T| minimum(minimum(a, b), c)),
        "maximum3" => op!(|a: T, b: T, c: T| maximum(maximum(a, b), c)),
        "minimummaximum" => op!(|a: T, b: T, c: T| maximum(minimum(a, b), c)),
        "maximumminimum" => op!(|a: T, b: T, c: T| minimum(maximum(a, b), c)),
        _ => return None,
    })
}

/// A mode without the IEEE bit, in which [`min`] and [`max`] pass over a signalling NaN too.
const SKIPS_ALL_NANS: Mode = Mode(0);

/// Returns `a` if `prefers_a`, and otherwise `b`, but passes over a quiet NaN. In IEEE mode a signalling NaN is the
/// result.
///
/// `prefers_a` comes from a comparison, and so is false if either value is a NaN.
#[inline(always)]
fn pick<T: Float>(mode: Mode, a: T, b: T, prefers_a: bool) -> T {
    if mode.ieee() && a.is_signalling() {
        a.quieted()
    } else if mode.ieee() && b.is_signalling() {
        b.quieted()
    } else if b.is_nan() || prefers_a {
        a
    } else {
        b
    }
}

/// The lesser value, with −0 below +0.
#[inline(always)]
pub(in crate::exec) fn min<T: Float>(mode: Mode, a: T, b: T) -> T {
    pick(mode, a, b, a < b || (a == b && a.has_sign_bit()))
}

/// The greater value, with +0 above −0.
#[inline(always)]
pub(in crate::exec) fn max<T: Float>(mode: Mode, a: T, b: T) -> T {
    pick(mode, a, b, a > b || (a == b && b.has_sign_bit()))
}

/// The middle value, or the least one if any is a NaN.
#[inline(always)]
fn median<T: Float>(mode: Mode, a: T, b: T, c: T) -> T {
    if a.is_nan() || b.is_nan() || c.is_nan() {
        min(mode, min(mode, a, b), c)
    } else {
        max(mode, min(mode, a, b), min(mode, max(mode, a, b), c))
    }
}

#[inline(always)]
fn quiet_if_nan<T: Float>(value: T) -> T {
    if value.is_nan() { value.quieted() } else { value }
}

/// IEEE 754's `minimumNumber`.
#[inline(always)]
pub(in crate::exec) fn min_number<T: Float>(a: T, b: T) -> T {
    quiet_if_nan(min(SKIPS_ALL_NANS, a, b))
}

/// IEEE 754's `maximumNumber`.
#[inline(always)]
pub(in crate::exec) fn max_number<T: Float>(a: T, b: T) -> T {
    quiet_if_nan(max(SKIPS_ALL_NANS, a, b))
}

/// The first signalling NaN of two values, or else their first quiet one, or else `number`.
#[inline(always)]
fn nan_or<T: Float>(a: T, b: T, number: T) -> T {
    if a.is_signalling() || (a.is_nan() && !b.is_signalling()) {
        a.quieted()
    } else if b.is_nan() {
        b.quieted()
    } else {
        number
    }
}

/// IEEE 754's `minimum`.
#[inline(always)]
pub(in crate::exec) fn minimum<T: Float>(a: T, b: T) -> T {
    nan_or(a, b, min(SKIPS_ALL_NANS, a, b))
}

/// IEEE 754's `maximum`.
#[inline(always)]
pub(in crate::exec) fn maximum<T: Float>(a: T, b: T) -> T {
    nan_or(a, b, max(SKIPS_ALL_NANS, a, b))
}
