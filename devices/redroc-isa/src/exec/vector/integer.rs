//! Emulates vector integer arithmetic and bit operations.
//!
//! Arithmetic wraps, unless the `clamp` modifier selects a form from [`saturating_handler`]. An operation that gives a
//! pair writes its `bool` to the carry's mask. Some parts of the names mean:
//!
//! | Part | Meaning |
//! | --- | --- |
//! | `nc`, `co`, `ci` | No carry, carry out, carry in |
//! | `rev` | The first two sources change places |
//! | `mad` | Multiply and add |
//! | `i24`, `u24` | Only a source's low 24 bits count |
//! | `sad` | The sum of absolute differences |
//! | `bfe`, `bfi`, `bfm` | Bit field extract, insert, and mask |
//!
//! `op!` turns a function of one lane's sources into a *handler*, which runs it for a whole wave. The parameters' types
//! say how to read the sources, and the result's type what to write.

use super::lanewise::map_indexed;
use crate::exec::bits::{count_or_all_ones, leading_sign_bits, low_mask, mul_high_signed, mul_high_unsigned};
use crate::exec::value::Value;
use crate::exec::{Handler, Op};

/// The low 24 bits, sign-extended.
#[inline(always)]
fn i24(value: i32) -> i32 {
    value << 8 >> 8
}

/// The low 24 bits.
#[inline(always)]
fn u24(value: u32) -> u32 {
    value & 0xff_ffff
}

/// The value of type `T` that is nearest to an exact result.
pub(super) fn saturate<T: Value + TryFrom<i64>>(exact: i64) -> T {
    T::try_from(exact).unwrap_or_else(|_| {
        let is_signed = T::try_from(-1).is_ok();
        let bits = 8 * size_of::<T>() as u32;
        let max = low_mask(bits - u32::from(is_signed));
        // In the type's own bits, the inverse of its greatest value is its least.
        T::from_raw(if exact > 0 { max } else { !max })
    })
}

/// Fits an exact result into type `T`: by saturating if the op has the `clamp` modifier, and otherwise by wrapping.
#[inline(always)]
pub(super) fn wrap_or_saturate<T: Value + TryFrom<i64>>(op: &Op, exact: i64) -> T {
    if op.modifiers.clamp { saturate(exact) } else { T::from_raw(exact as u64) }
}

/// The handler of an integer operation without the `clamp` modifier.
pub(super) fn handler(name: &str) -> Option<Handler> {
    arithmetic_handler(name).or_else(|| bitwise_handler(name)).or_else(|| match name.rsplit_once('_')? {
        (stem, "i16") => min_max_handler::<i16>(stem),
        (stem, "u16") => min_max_handler::<u16>(stem),
        (stem, "i32") => min_max_handler::<i32>(stem),
        (stem, "u32") => min_max_handler::<u32>(stem),
        _ => None,
    })
}

/// Minima, maxima and medians. `stem` is the name without its type.
fn min_max_handler<T: Value + Ord>(stem: &str) -> Option<Handler> {
    Some(match stem {
        "min" => op!(|a: T, b: T| a.min(b)),
        "max" => op!(|a: T, b: T| a.max(b)),
        "min3" => op!(|a: T, b: T, c: T| a.min(b).min(c)),
        "max3" => op!(|a: T, b: T, c: T| a.max(b).max(c)),
        "med3" => op!(|a: T, b: T, c: T| a.min(b).max(a.max(b).min(c))),
        "minmax" => op!(|a: T, b: T, c: T| a.min(b).max(c)),
        "maxmin" => op!(|a: T, b: T, c: T| a.max(b).min(c)),
        _ => return None,
    })
}

fn arithmetic_handler(name: &str) -> Option<Handler> {
    Some(match name {
        "add_nc_u32" | "add_nc_i32" => op!(|a: u32, b: u32| a.wrapping_add(b)),
        "sub_nc_u32" | "sub_nc_i32" => op!(|a: u32, b: u32| a.wrapping_sub(b)),
        "subrev_nc_u32" => op!(|a: u32, b: u32| b.wrapping_sub(a)),
        "add_nc_u16" | "add_nc_i16" => op!(|a: u16, b: u16| a.wrapping_add(b)),
        "sub_nc_u16" | "sub_nc_i16" => op!(|a: u16, b: u16| a.wrapping_sub(b)),
        "subrev_nc_u16" => op!(|a: u16, b: u16| b.wrapping_sub(a)),
        "add_co_u32" => op!(|a: u32, b: u32| add_with_carry(a, b, false)),
        "sub_co_u32" => op!(|a: u32, b: u32| sub_with_borrow(a, b, false)),
        "subrev_co_u32" => op!(|a: u32, b: u32| sub_with_borrow(b, a, false)),
        "add_co_ci_u32" => op!(|a: u32, b: u32, carry: bool| add_with_carry(a, b, carry)),
        "sub_co_ci_u32" => op!(|a: u32, b: u32, borrow: bool| sub_with_borrow(a, b, borrow)),
        "subrev_co_ci_u32" => op!(|a: u32, b: u32, borrow: bool| sub_with_borrow(b, a, borrow)),
        "add3_u32" => op!(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)),
        // XOR and add.
        "xad_u32" => op!(|a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)),
        "lshl_add_u32" => op!(|a: u32, b: u32, c: u32| a.wrapping_shl(b).wrapping_add(c)),
        "lshl_add_u64" => op!(|a: u64, b: u32, c: u64| (a << (b & 7)).wrapping_add(c)),
        "add_lshl_u32" => op!(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_shl(c)),

        "mul_lo_u16" => op!(|a: u16, b: u16| a.wrapping_mul(b)),
        "mul_lo_u32" => op!(|a: u32, b: u32| a.wrapping_mul(b)),
        "mul_hi_u32" => op!(|a: u32, b: u32| mul_high_unsigned(a, b)),
        "mul_hi_i32" => op!(|a: i32, b: i32| mul_high_signed(a, b)),
        "mul_u32_u24" => op!(|a: u32, b: u32| u24(a).wrapping_mul(u24(b))),
        "mul_i32_i24" => op!(|a: i32, b: i32| i24(a).wrapping_mul(i24(b))),
        "mul_hi_u32_u24" => op!(|a: u32, b: u32| mul_high_unsigned(u24(a), u24(b))),
        "mul_hi_i32_i24" => op!(|a: i32, b: i32| mul_high_signed(i24(a), i24(b))),
        "mad_u32_u24" => op!(|a: u32, b: u32, c: u32| u24(a).wrapping_mul(u24(b)).wrapping_add(c)),
        "mad_i32_i24" => op!(|a: i32, b: i32, c: i32| i24(a).wrapping_mul(i24(b)).wrapping_add(c)),
        "mad_u16" | "mad_i16" => op!(|a: u16, b: u16, c: u16| a.wrapping_mul(b).wrapping_add(c)),
        "mad_u32_u16" => op!(|a: u16, b: u16, c: u32| (u32::from(a) * u32::from(b)).wrapping_add(c)),
        "mad_i32_i16" => op!(|a: i16, b: i16, c: i32| (i32::from(a) * i32::from(b)).wrapping_add(c)),
        "mad_u64_u32" => op!(|a: u32, b: u32, c: u64| {
            let sum = (u64::from(a) * u64::from(b)).wrapping_add(c);
            (sum, sum < c)
        }),
        // The flag is the 65th bit of the exact sum.
        "mad_i64_i32" => op!(|a: i32, b: i32, c: i64| {
            let (sum, overflow) = (i64::from(a) * i64::from(b)).overflowing_add(c);
            (sum, (sum < 0) != overflow)
        }),

        // The `bool` of the `sad` helpers is `masked`, which the `m` forms set: they skip the bytes that are zero in B.
        "sad_u8" => op!(|a: u32, b: u32, c: u32| sad_of_bytes(a, b, false).wrapping_add(c)),
        "sad_hi_u8" => op!(|a: u32, b: u32, c: u32| (sad_of_bytes(a, b, false) << 16).wrapping_add(c)),
        "msad_u8" => op!(|a: u32, b: u32, c: u32| sad_of_bytes(a, b, true).wrapping_add(c)),
        "sad_u16" => op!(|a: u32, b: u32, c: u32| sad_of_halves(a, b).wrapping_add(c)),
        "sad_u32" => op!(|a: u32, b: u32, c: u32| a.abs_diff(b).wrapping_add(c)),
        "qsad_pk_u16_u8" => op!(|a: u64, b: u32, c: u64| sliding_sads(a, b, c, false)),
        "mqsad_pk_u16_u8" => op!(|a: u64, b: u32, c: u64| sliding_sads(a, b, c, true)),
        "lerp_u8" => op!(|a: u32, b: u32, c: u32| average_bytes(a, b, c)),
        _ => return None,
    })
}

/// The handler of an integer operation with the `clamp` modifier.
pub(super) fn saturating_handler(name: &str) -> Option<Handler> {
    /// `a × b + c`, saturated.
    fn mad<T: Value + TryFrom<i64>>(a: impl Into<i64>, b: impl Into<i64>, c: impl Into<i64>) -> T {
        saturate(a.into() * b.into() + c.into())
    }

    Some(match name {
        "add_nc_u32" => op!(|a: u32, b: u32| a.saturating_add(b)),
        "add_nc_i32" => op!(|a: i32, b: i32| a.saturating_add(b)),
        "add_nc_u16" => op!(|a: u16, b: u16| a.saturating_add(b)),
        "add_nc_i16" => op!(|a: i16, b: i16| a.saturating_add(b)),
        "sub_nc_u32" => op!(|a: u32, b: u32| a.saturating_sub(b)),
        "sub_nc_i32" => op!(|a: i32, b: i32| a.saturating_sub(b)),
        "sub_nc_u16" => op!(|a: u16, b: u16| a.saturating_sub(b)),
        "sub_nc_i16" => op!(|a: i16, b: i16| a.saturating_sub(b)),
        "subrev_nc_u32" => op!(|a: u32, b: u32| b.saturating_sub(a)),
        "subrev_nc_u16" => op!(|a: u16, b: u16| b.saturating_sub(a)),
        // `!b` is `u32::MAX - b`, so `a > !b` is the carry.
        "add_co_u32" => op!(|a: u32, b: u32| (a.saturating_add(b), a > !b)),
        "sub_co_u32" => op!(|a: u32, b: u32| (a.saturating_sub(b), a < b)),
        "subrev_co_u32" => op!(|a: u32, b: u32| (b.saturating_sub(a), b < a)),
        "mul_u32_u24" => op!(|a: u32, b: u32| mad::<u32>(u24(a), u24(b), 0)),
        "mul_i32_i24" => op!(|a: i32, b: i32| mad::<i32>(i24(a), i24(b), 0)),
        "mad_u32_u24" => op!(|a: u32, b: u32, c: u32| mad::<u32>(u24(a), u24(b), c)),
        "mad_i32_i24" => op!(|a: i32, b: i32, c: i32| mad::<i32>(i24(a), i24(b), c)),
        "mad_u16" => op!(|a: u16, b: u16, c: u16| mad::<u16>(a, b, c)),
        "mad_i16" => op!(|a: i16, b: i16, c: i16| mad::<i16>(a, b, c)),
        "mad_u32_u16" => op!(|a: u16, b: u16, c: u32| mad::<u32>(a, b, c)),
        "mad_i32_i16" => op!(|a: i16, b: i16, c: i32| mad::<i32>(a, b, c)),
        "sad_u8" => op!(|a: u32, b: u32, c: u32| sad_of_bytes(a, b, false).saturating_add(c)),
        "sad_hi_u8" => op!(|a: u32, b: u32, c: u32| (sad_of_bytes(a, b, false) << 16).saturating_add(c)),
        "msad_u8" => op!(|a: u32, b: u32, c: u32| sad_of_bytes(a, b, true).saturating_add(c)),
        "sad_u16" => op!(|a: u32, b: u32, c: u32| sad_of_halves(a, b).saturating_add(c)),
        "sad_u32" => op!(|a: u32, b: u32, c: u32| a.abs_diff(b).saturating_add(c)),
        _ => return None,
    })
}

fn bitwise_handler(name: &str) -> Option<Handler> {
    Some(match name {
        "mov_b32" => op!(|a: u32| a),
        "mov_b64" => op!(|a: u64| a),
        "mov_b16" => op!(|a: u16| a),
        // A `bool` source is the lane's bit of a mask.
        "cndmask_b32" => op!(|a: u32, b: u32, takes_b: bool| if takes_b { b } else { a }),
        "cndmask_b16" => op!(|a: u16, b: u16, takes_b: bool| if takes_b { b } else { a }),
        "not_b32" => op!(|a: u32| !a),
        "not_b16" => op!(|a: u16| !a),
        "and_b32" => op!(|a: u32, b: u32| a & b),
        "and_b16" => op!(|a: u16, b: u16| a & b),
        "or_b32" => op!(|a: u32, b: u32| a | b),
        "or_b16" => op!(|a: u16, b: u16| a | b),
        "xor_b32" => op!(|a: u32, b: u32| a ^ b),
        "xor_b16" => op!(|a: u16, b: u16| a ^ b),
        "xnor_b32" => op!(|a: u32, b: u32| !(a ^ b)),
        "or3_b32" => op!(|a: u32, b: u32, c: u32| a | b | c),
        "xor3_b32" => op!(|a: u32, b: u32, c: u32| a ^ b ^ c),
        "and_or_b32" => op!(|a: u32, b: u32, c: u32| a & b | c),
        "lshl_or_b32" => op!(|a: u32, b: u32, c: u32| a.wrapping_shl(b) | c),

        // Shifts: logical left, logical right, and arithmetic right. The count wraps at the type's width.
        "lshlrev_b16" => op!(|by: u16, b: u16| b.wrapping_shl(by.into())),
        "lshrrev_b16" => op!(|by: u16, b: u16| b.wrapping_shr(by.into())),
        "ashrrev_i16" => op!(|by: u16, b: i16| b.wrapping_shr(by.into())),
        "lshlrev_b32" => op!(|by: u32, b: u32| b.wrapping_shl(by)),
        "lshrrev_b32" => op!(|by: u32, b: u32| b.wrapping_shr(by)),
        "ashrrev_i32" => op!(|by: u32, b: i32| b.wrapping_shr(by)),
        "lshlrev_b64" => op!(|by: u32, b: u64| b.wrapping_shl(by)),
        "lshrrev_b64" => op!(|by: u32, b: u64| b.wrapping_shr(by)),
        "ashrrev_i64" => op!(|by: u32, b: i64| b.wrapping_shr(by)),
        "alignbit_b32" => op!(|high: u32, low: u32, by: u16| (join(high, low) >> (by & 31)) as u32),
        "alignbyte_b32" => op!(|high: u32, low: u32, by: u16| (join(high, low) >> (8 * (by & 3))) as u32),

        // `!u32::MAX.wrapping_shl(width)` is a mask of the low `width % 32` bits.
        "bfe_u32" => op!(|a: u32, low: u32, width: u32| a.wrapping_shr(low) & !u32::MAX.wrapping_shl(width)),
        "bfe_i32" => op!(|a: i32, low: u32, width: u32| signed_field(a, low, width)),
        "bfi_b32" => op!(|mask: u32, b: u32, c: u32| mask & b | !mask & c),
        "bfm_b32" => op!(|width: u32, low: u32| (!u32::MAX.wrapping_shl(width)).wrapping_shl(low)),
        "bfrev_b32" => op!(|a: u32| a.reverse_bits()),
        "bcnt_u32_b32" => op!(|a: u32, b: u32| a.count_ones().wrapping_add(b)),
        // Counts of leading zeros, trailing zeros and leading sign bits. Each is all ones if no other bit ends the run.
        "clz_i32_u32" => op!(|a: u32| count_or_all_ones(a.leading_zeros(), 32)),
        "ctz_i32_b32" => op!(|a: u32| count_or_all_ones(a.trailing_zeros(), 32)),
        "cls_i32" => op!(|a: i32| leading_sign_bits(a.into(), 32)),
        "perm_b32" => op!(|high: u32, low: u32, selectors: u32| {
            let byte = |shift: u32| select_byte(high, low, (selectors >> shift) & 0xff) << shift;
            byte(0) | byte(8) | byte(16) | byte(24)
        }),
        // A is the low or the high word of a lane mask. These count its bits below the lane's own, and add B.
        "mbcnt_lo_u32_b32" => |wave, op, _| map_indexed(wave, op, |lane, a, b, ()| count_below(a, lane, b)),
        "mbcnt_hi_u32_b32" => {
            |wave, op, _| map_indexed(wave, op, |lane, a, b, ()| count_below(a, lane.saturating_sub(32), b))
        }
        _ => return None,
    })
}

/// The sum, and its carry. This and [`sub_with_borrow`] use comparisons, which vectorise where the standard library's
/// carries do not.
#[inline(always)]
fn add_with_carry(a: u32, b: u32, carry: bool) -> (u32, bool) {
    let sum = a.wrapping_add(b).wrapping_add(carry.into());
    // A sum that wrapped is below `a`, or equal to it if `b` and the carry add up to 2³².
    (sum, (sum < a) | (carry & (sum == a)))
}

#[inline(always)]
fn sub_with_borrow(a: u32, b: u32, borrow: bool) -> (u32, bool) {
    (a.wrapping_sub(b).wrapping_sub(borrow.into()), (a < b) | (borrow & (a == b)))
}

/// The `width` bits from bit `low` up, sign-extended. Only five bits of `low` and of `width` count.
#[inline(always)]
fn signed_field(value: i32, low: u32, width: u32) -> i32 {
    // This is `32 - width`, or 0 for an empty field.
    let unused_bits = width.wrapping_neg() & 31;
    if unused_bits == 0 { 0 } else { value.wrapping_shr(low) << unused_bits >> unused_bits }
}

#[inline(always)]
fn join(high: u32, low: u32) -> u64 {
    (u64::from(high) << 32) | u64::from(low)
}

/// `start`, plus the number of bits that are set in `mask` below `bit`.
#[inline(always)]
fn count_below(mask: u32, bit: usize, start: u32) -> u32 {
    (mask & low_mask(bit as u32) as u32).count_ones().wrapping_add(start)
}

/// One byte of `v_perm_b32`'s result. Selectors 0 to 7 pick a byte of the two words, and 8 to 11 the sign of one of
/// their four 16-bit values. 12 gives zero, and any other all ones. All cases are computed, so that it vectorises.
#[inline(always)]
fn select_byte(high: u32, low: u32, selector: u32) -> u32 {
    let is_sign = selector >= 8;
    // A sign is the top bit of an odd byte.
    let place = if is_sign { 2 * selector + 1 } else { selector };
    let word = if place & 4 == 0 { low } else { high };
    let byte = (word >> (8 * (place & 3))) & 0xff;
    let selected = if is_sign { (byte >> 7) * 0xff } else { byte };
    let constant = u32::from(selector > 12) * 0xff;
    if selector < 12 { selected } else { constant }
}

/// The average of each byte of `a` and of `b`. It rounds up where that byte of `rounding` is odd.
#[inline(always)]
fn average_bytes(a: u32, b: u32, rounding: u32) -> u32 {
    let mut averages = 0;
    for shift in [0, 8, 16, 24] {
        let sum = ((a >> shift) & 255) + ((b >> shift) & 255) + ((rounding >> shift) & 1);
        averages |= (sum / 2) << shift;
    }
    averages
}

/// The sum of the absolute differences of two pairs of 16-bit values.
#[inline(always)]
fn sad_of_halves(a: u32, b: u32) -> u32 {
    (a & 0xffff).abs_diff(b & 0xffff) + (a >> 16).abs_diff(b >> 16)
}

/// The sum of the absolute differences of four bytes. If `masked`, a byte counts only where the reference's is not
/// zero.
fn sad_of_bytes(a: u32, reference: u32, masked: bool) -> u32 {
    let mut sum = 0;
    for (byte, reference_byte) in a.to_le_bytes().into_iter().zip(reference.to_le_bytes()) {
        if !masked || reference_byte != 0 {
            sum += u32::from(byte.abs_diff(reference_byte));
        }
    }
    sum
}

/// Adds to each of four 16-bit `sums` a [`sad_of_bytes`]. The `n`th compares the four of `bytes` from byte `n` on.
fn sliding_sads(bytes: u64, reference: u32, sums: u64, masked: bool) -> u64 {
    let mut new_sums = 0;
    for index in 0..4 {
        let sad = sad_of_bytes((bytes >> (8 * index)) as u32, reference, masked) as u16;
        let sum = sad.wrapping_add((sums >> (16 * index)) as u16);
        new_sums |= u64::from(sum) << (16 * index);
    }
    new_sums
}
