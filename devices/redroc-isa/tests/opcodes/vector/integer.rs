//! Tests the emulator's lane-wise integer and bit instructions against their definitions in AMD's manuals.
//!
//! Each `integer(…)` describes one operation, by its mnemonics, the result's type, the sources' types, and a closure
//! that gives one lane's exact result in `i128`, which is then wrapped to its type. In the mnemonics, `*` is the first
//! source's type, and those that a GPU lacks are skipped. `lanewise::add` runs each operation on the emulator, in every
//! encoding that its opcode has.

use super::lanewise;
use super::operation::{Operation, integer};
use crate::harness::Cases;
use crate::numbers::{
    F32, I16, I32, I64, Type::Mask, U16, U32, U64, field, first_one_from_bottom, first_one_from_top, first_unlike_sign,
    signed_field,
};

pub fn cases(cases: &mut Cases) {
    lanewise::add(cases, operations());
}

pub fn operations() -> Vec<Operation> {
    [sums(), products(), choices(), bit_operations(), byte_operations()].concat()
}

fn sums() -> Vec<Operation> {
    let mut operations = Vec::new();
    for ty in [U16, I16, U32, I32] {
        operations.extend([
            // `saturating` also tests the `clamp` modifier, which saturates the result.
            integer("v_add_nc_* v_add_*", ty, &[ty; 2], |a, b, _| a + b).saturating(),
            integer("v_sub_nc_* v_sub_*", ty, &[ty; 2], |a, b, _| a - b).saturating(),
            integer("v_subrev_nc_* v_subrev_*", ty, &[ty; 2], |a, b, _| b - a).saturating(),
        ]);
    }
    operations.extend([
        // `carrying` expects the bit above the result in a lane mask. A `Mask` source is the lane's bit of such a mask.
        integer("v_add_co_u32", U32, &[U32; 2], |a, b, _| a + b).carrying(),
        integer("v_sub_co_u32", U32, &[U32; 2], |a, b, _| a - b).carrying(),
        integer("v_subrev_co_u32", U32, &[U32; 2], |a, b, _| b - a).carrying(),
        integer("v_add_co_ci_u32 v_addc_co_u32", U32, &[U32, U32, Mask], |a, b, carry| a + b + carry).carrying(),
        integer("v_sub_co_ci_u32 v_subb_co_u32", U32, &[U32, U32, Mask], |a, b, carry| a - b - carry).carrying(),
        integer("v_subrev_co_ci_u32 v_subbrev_co_u32", U32, &[U32, U32, Mask], |a, b, carry| b - a - carry).carrying(),
        integer("v_add3_u32", U32, &[U32; 3], |a, b, c| a + b + c),
        integer("v_xad_u32", U32, &[U32; 3], |a, b, c| (a ^ b) + c),
        integer("v_lshl_add_u32", U32, &[U32; 3], |a, b, c| (a << (b % 32)) + c),
        integer("v_add_lshl_u32", U32, &[U32; 3], |a, b, c| (a + b) << (c % 32)),
        // The hardware supports shifts of up to four bits, so lanes with a larger one are left out.
        integer("v_lshl_add_u64", U64, &[U64, U32, U64], |a, b, c| (a << (b % 8)) + c)
            .only_where(|_, b, _| b % 8.0 <= 4.0),
    ]);
    operations
}

fn products() -> Vec<Operation> {
    // `field(value, low, count)` takes `count` bits from bit `low` up.
    fn unsigned_24(a: i128, b: i128) -> i128 {
        field(a, 0, 24) * field(b, 0, 24)
    }
    fn signed_24(a: i128, b: i128) -> i128 {
        signed_field(a, 0, 24) * signed_field(b, 0, 24)
    }
    vec![
        integer("v_mul_lo_u16", U16, &[U16; 2], |a, b, _| a * b),
        integer("v_mul_lo_u32 v_mul_lo_i32", U32, &[U32; 2], |a, b, _| a * b),
        integer("v_mul_hi_u32", U32, &[U32; 2], |a, b, _| (a * b) >> 32),
        integer("v_mul_hi_i32", I32, &[I32; 2], |a, b, _| (a * b) >> 32),
        integer("v_mul_u32_u24", U32, &[U32; 2], |a, b, _| unsigned_24(a, b)).saturating(),
        integer("v_mul_i32_i24", I32, &[I32; 2], |a, b, _| signed_24(a, b)).saturating(),
        integer("v_mul_hi_u32_u24", U32, &[U32; 2], |a, b, _| unsigned_24(a, b) >> 32),
        integer("v_mul_hi_i32_i24", I32, &[I32; 2], |a, b, _| signed_24(a, b) >> 32),
        integer("v_mad_u32_u24", U32, &[U32; 3], |a, b, c| unsigned_24(a, b) + c).saturating(),
        integer("v_mad_i32_i24", I32, &[I32; 3], |a, b, c| signed_24(a, b) + c).saturating(),
        integer("v_mad_u16 v_mad_legacy_u16", U16, &[U16; 3], |a, b, c| a * b + c).saturating(),
        integer("v_mad_i16 v_mad_legacy_i16", I16, &[I16; 3], |a, b, c| a * b + c).saturating(),
        integer("v_mad_u32_u16", U32, &[U16, U16, U32], |a, b, c| a * b + c).saturating(),
        integer("v_mad_i32_i16", I32, &[I16, I16, I32], |a, b, c| a * b + c).saturating(),
        integer("v_mad_u64_u32 v_mad_co_u64_u32", U64, &[U32, U32, U64], |a, b, c| a * b + c).carrying(),
        integer("v_mad_i64_i32 v_mad_co_i64_i32", I64, &[I32, I32, I64], |a, b, c| a * b + c).carrying(),
    ]
}

fn choices() -> Vec<Operation> {
    let mut operations = vec![
        // `v_cndmask_b32` only moves bits, but its sources take the float modifiers, and so are typed `F32`.
        integer("v_cndmask_b32", U32, &[F32, F32, Mask], |a, b, mask| if mask == 1 { b } else { a }),
        integer("v_cndmask_b16", U16, &[U16, U16, Mask], |a, b, mask| if mask == 1 { b } else { a }),
    ];
    for ty in [U16, I16, U32, I32] {
        operations.extend([
            integer("v_min_*", ty, &[ty; 2], |a, b, _| a.min(b)),
            integer("v_max_*", ty, &[ty; 2], |a, b, _| a.max(b)),
            integer("v_min3_*", ty, &[ty; 3], |a, b, c| a.min(b).min(c)),
            integer("v_max3_*", ty, &[ty; 3], |a, b, c| a.max(b).max(c)),
            integer("v_med3_*", ty, &[ty; 3], |a, b, c| a + b + c - a.min(b).min(c) - a.max(b).max(c)),
            integer("v_minmax_*", ty, &[ty; 3], |a, b, c| a.min(b).max(c)),
            integer("v_maxmin_*", ty, &[ty; 3], |a, b, c| a.max(b).min(c)),
        ]);
    }
    operations
}

fn bit_operations() -> Vec<Operation> {
    let mut operations = Vec::new();
    for ty in [U16, U32, U64] {
        let named = |stem: &str| format!("{stem}_b{}", ty.bits());
        operations.extend([
            integer(&named("v_mov"), ty, &[ty], |a, _, _| a),
            integer(&named("v_not"), ty, &[ty], |a, _, _| !a),
            integer(&named("v_and"), ty, &[ty; 2], |a, b, _| a & b),
            integer(&named("v_or"), ty, &[ty; 2], |a, b, _| a | b),
            integer(&named("v_xor"), ty, &[ty; 2], |a, b, _| a ^ b),
            integer(&named("v_xnor"), ty, &[ty; 2], |a, b, _| !(a ^ b)),
        ]);
    }
    operations.extend([
        integer("v_lshlrev_b16", U16, &[U16; 2], |count, b, _| b << (count % 16)),
        integer("v_lshlrev_b32", U32, &[U32; 2], |count, b, _| b << (count % 32)),
        integer("v_lshlrev_b64", U64, &[U32, U64], |count, b, _| b << (count % 64)),
        integer("v_lshrrev_b16", U16, &[U16; 2], |count, b, _| b >> (count % 16)),
        integer("v_lshrrev_b32", U32, &[U32; 2], |count, b, _| b >> (count % 32)),
        integer("v_lshrrev_b64", U64, &[U32, U64], |count, b, _| b >> (count % 64)),
        integer("v_ashrrev_i16", I16, &[U16, I16], |count, b, _| b >> (count % 16)),
        integer("v_ashrrev_i32", I32, &[U32, I32], |count, b, _| b >> (count % 32)),
        integer("v_ashrrev_i64", I64, &[U32, I64], |count, b, _| b >> (count % 64)),
        integer("v_or3_b32", U32, &[U32; 3], |a, b, c| a | b | c),
        integer("v_xor3_b32", U32, &[U32; 3], |a, b, c| a ^ b ^ c),
        integer("v_and_or_b32", U32, &[U32; 3], |a, b, c| a & b | c),
        integer("v_lshl_or_b32", U32, &[U32; 3], |a, b, c| (a << (b % 32)) | c),
        integer("v_bfi_b32", U32, &[U32; 3], |mask, b, c| mask & b | !mask & c),
        integer("v_bfe_u32", U32, &[U32; 3], |a, low, count| field(a, low % 32, count % 32)),
        integer("v_bfe_i32", I32, &[I32, U32, U32], |a, low, count| signed_field(a, low % 32, count % 32)),
        // `field(-1, 0, n)` is a mask of `n` bits.
        integer("v_bfm_b32", U32, &[U32; 2], |count, low, _| field(-1, 0, count % 32) << (low % 32)),
        integer("v_bfrev_b32", U32, &[U32], |a, _, _| (a as u32).reverse_bits().into()),
        integer("v_bcnt_u32_b32", U32, &[U32; 2], |a, b, _| i128::from(a.count_ones()) + b),
        integer("v_clz_i32_u32 v_ffbh_u32", I32, &[U32], |a, _, _| first_one_from_top(a, 32)),
        integer("v_ctz_i32_b32 v_ffbl_b32", I32, &[U32], |a, _, _| first_one_from_bottom(a, 32)),
        integer("v_cls_i32 v_ffbh_i32", I32, &[I32], |a, _, _| first_unlike_sign(a, 32)),
        integer("v_alignbit_b32", U32, &[U32; 3], |high, low, c| ((high << 32) | low) >> (c % 32)),
        integer("v_alignbyte_b32", U32, &[U32; 3], |high, low, c| ((high << 32) | low) >> (c % 4 * 8)),
        integer("v_pack_b32_f16", U32, &[U16; 2], |low, high, _| (high << 16) | low),
    ]);
    operations
}

fn byte_operations() -> Vec<Operation> {
    vec![
        integer("v_perm_b32", U32, &[U32; 3], |high, low, selectors| {
            from_bytes(|index| permuted_byte((high << 32) | low, byte(selectors, index)))
        })
        // A selector above 12 always gives 0xff, so the masks keep most selectors below 16. These sources replace the
        // usual random ones.
        .drawn_by(|random| [random.bits(), random.bits(), random.bits() & random.pick(&[0x0f0f_0f0f, 0x0f1f_8f0f])]),
        integer("v_lerp_u8", U32, &[U32; 3], |a, b, round_up| {
            from_bytes(|index| (byte(a, index) + byte(b, index) + byte(round_up, index) % 2) / 2)
        }),
        integer("v_sad_u8", U32, &[U32; 3], |a, b, c| differences(a, b) + c).saturating(),
        integer("v_sad_hi_u8", U32, &[U32; 3], |a, b, c| (differences(a, b) << 16) + c).saturating(),
        integer("v_sad_u16", U32, &[U32; 3], |a, b, c| {
            (field(a, 0, 16) - field(b, 0, 16)).abs() + (field(a, 16, 16) - field(b, 16, 16)).abs() + c
        })
        .saturating(),
        integer("v_sad_u32", U32, &[U32; 3], |a, b, c| (a - b).abs() + c).saturating(),
        integer("v_msad_u8", U32, &[U32; 3], |a, b, c| masked_differences(a, b) + c).saturating(),
        integer("v_qsad_pk_u16_u8", U64, &[U64, U32, U64], |a, b, c| sliding_sums(a, b, c, differences)),
        integer("v_mqsad_pk_u16_u8", U64, &[U64, U32, U64], |a, b, c| sliding_sums(a, b, c, masked_differences)),
    ]
}

fn byte(value: i128, index: i128) -> i128 {
    field(value, 8 * index, 8)
}

fn from_bytes(byte_at: impl Fn(i128) -> i128) -> i128 {
    (0..4).map(|index| byte_at(index) << (8 * index)).sum()
}

/// What one of `v_perm_b32`'s selectors picks from eight bytes: a byte, the sign of a 16-bit half, or a constant.
fn permuted_byte(bytes: i128, selector: i128) -> i128 {
    match selector {
        0..8 => byte(bytes, selector),
        8..12 => 0xff * field(bytes, 16 * (selector - 8) + 15, 1),
        12 => 0,
        _ => 0xff,
    }
}

/// The sum of the absolute differences between four pairs of bytes.
fn differences(a: i128, reference: i128) -> i128 {
    (0..4).map(|index| (byte(a, index) - byte(reference, index)).abs()).sum()
}

/// The same sum, without the bytes at which the reference is zero.
fn masked_differences(a: i128, reference: i128) -> i128 {
    let counted = from_bytes(|index| if byte(reference, index) == 0 { 0 } else { 0xff });
    differences(a & counted, reference)
}

/// Compares the reference with `bytes` at four offsets, and adds each sum to its 16 bits of `totals`.
fn sliding_sums(bytes: i128, reference: i128, totals: i128, sum: fn(i128, i128) -> i128) -> i128 {
    let total_at = |offset: i128| sum(bytes >> (8 * offset), reference) + field(totals, 16 * offset, 16);
    (0..4).map(|offset| field(total_at(offset), 0, 16) << (16 * offset)).sum()
}
