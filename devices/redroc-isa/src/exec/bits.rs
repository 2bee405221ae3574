//! Bit manipulations that scalar and vector operations share.

/// A count of leading or trailing zeros, or all ones if no bit was set.
#[inline(always)]
pub(super) fn found(count: u32, width: u32) -> u32 {
    if count == width { u32::MAX } else { count }
}

/// How many leading bits equal the sign bit, or all ones if all do.
#[inline(always)]
pub(super) fn leading_sign(value: i64, width: u32) -> u32 {
    found((value ^ value >> 63).leading_zeros() - (64 - width), width)
}

/// A mask of the low `width` bits, of any width.
#[inline(always)]
pub(super) fn ones(width: u32) -> u64 {
    1u64.checked_shl(width).unwrap_or(0).wrapping_sub(1)
}

/// The low `width` bits, as a signed number.
#[inline(always)]
pub(super) fn sign_extend(value: i64, width: u32) -> i64 {
    match width {
        0 => 0,
        64.. => value,
        _ => value << (64 - width) >> (64 - width),
    }
}

#[inline(always)]
pub(super) fn mul_high_unsigned(a: u32, b: u32) -> u32 {
    ((u64::from(a) * u64::from(b)) >> 32) as u32
}

#[inline(always)]
pub(super) fn mul_high_signed(a: i32, b: i32) -> i32 {
    ((i64::from(a) * i64::from(b)) >> 32) as i32
}
