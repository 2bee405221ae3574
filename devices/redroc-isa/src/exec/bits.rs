//! Bit manipulations that the emulator's scalar and vector instructions share.

/// Turns a count of leading or trailing zeros in `width` bits into the hardware's result, which is all ones if no bit
/// was set.
#[inline(always)]
pub(super) fn count_or_all_ones(count: u32, width: u32) -> u32 {
    if count == width { u32::MAX } else { count }
}

/// How many leading bits of a sign-extended `width`-bit value equal its sign bit, or all ones if all do.
#[inline(always)]
pub(super) fn leading_sign_bits(value: i64, width: u32) -> u32 {
    // Inverts a negative value, so that the copies of the sign become leading zeros.
    let with_sign_cleared = value ^ (value >> 63);
    // The subtraction leaves out the zeros that lie above the value's own `width` bits.
    count_or_all_ones(with_sign_cleared.leading_zeros() - (64 - width), width)
}

/// A mask of the low `width` bits. A width of 64 or more gives all ones.
#[inline(always)]
pub(super) fn low_mask(width: u32) -> u64 {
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

/// The high word of a 64-bit product.
#[inline(always)]
pub(super) fn mul_high_unsigned(a: u32, b: u32) -> u32 {
    ((u64::from(a) * u64::from(b)) >> 32) as u32
}

/// The high word of a 64-bit product.
#[inline(always)]
pub(super) fn mul_high_signed(a: i32, b: i32) -> i32 {
    ((i64::from(a) * i64::from(b)) >> 32) as i32
}

/// The two 10-bit indices that `m0` holds for some relative moves: the source's, and the destination's.
#[inline(always)]
pub(super) fn split_m0(m0: u32) -> [u32; 2] {
    [m0 & 0x3ff, (m0 >> 16) & 0x3ff]
}
