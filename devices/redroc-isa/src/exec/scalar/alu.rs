//! Emulates scalar arithmetic, logic and comparisons. Names come without their `s_`.
//!
//! Most operations are one line, written with the macro `op!` below. Besides its result, an operation may set `scc`,
//! the scalar condition code, which branches and selections then read. The operations that exist for both `b32` and
//! `b64` are written once, in `bitwise!`.
//!
//! In names, a trailing `k` means a 16-bit immediate, and a leading `c` (`cmov`, `cselect`) a choice by `scc`.

use crate::decode::{EXEC, M0, Operand, Role, VCC};
use crate::exec::bits::{
    count_or_all_ones, leading_sign_bits, low_mask, mul_high_signed, mul_high_unsigned, sign_extend, split_m0,
};
use crate::exec::value::Value;
use crate::exec::{Handler, Op, OpResult};
use crate::wave::Wave;

#[inline(always)]
fn read<T: Value>(wave: &Wave, operand: Operand) -> T {
    T::from_raw(wave.scalar(operand, T::TYPE))
}

#[inline(always)]
fn write<T: Value>(wave: &mut Wave, operand: Operand, value: T) {
    wave.set_scalar(operand, T::TYPE, value.raw());
}

/// Makes a handler from an expression, as in `op!(flagged |a: u32, b: u32| a.overflowing_add(b))`.
///
/// A parameter's *name* says where its value comes from, and its type says how to read it:
///
/// | Name | Value |
/// | --- | --- |
/// | `a`, `b` | The sources |
/// | `d` | The destination's old value |
/// | `k` | The immediate |
/// | `scc` | The condition code |
///
/// The first word says what becomes of the expression's value:
///
/// | Word | The destination gets | `scc` gets |
/// | --- | --- | --- |
/// | `value` | The value | |
/// | `test` | | The value |
/// | `nonzero` | The value | Whether the value is not zero |
/// | `flagged` | The first of a pair | The second |
macro_rules! op {
    ($result:ident |$($name:ident: $type:ty),*| $body:expr) => {
        |wave, op, _| {
            $(let $name: $type = op!(@read $name wave op);)*
            op!(@write $result wave op $body);
            Ok(())
        }
    };
    (@read a $wave:ident $op:ident) => { read($wave, $op.operand(Role::A)) };
    (@read b $wave:ident $op:ident) => { read($wave, $op.operand(Role::B)) };
    (@read d $wave:ident $op:ident) => { read($wave, $op.operand(Role::Dst)) };
    (@read k $wave:ident $op:ident) => { Value::from_raw($op.immediate as u64) };
    (@read scc $wave:ident $op:ident) => { $wave.scc };
    (@write value $wave:ident $op:ident $value:expr) => { write($wave, $op.operand(Role::Dst), $value) };
    (@write test $wave:ident $op:ident $value:expr) => { $wave.scc = $value };
    (@write nonzero $wave:ident $op:ident $value:expr) => {{
        let value = $value;
        op!(@write flagged $wave $op (value, value != 0))
    }};
    (@write flagged $wave:ident $op:ident $value:expr) => {{
        let (value, flag) = $value;
        $wave.scc = flag;
        write($wave, $op.operand(Role::Dst), value)
    }};
}

pub(super) fn handler(name: &str) -> Option<Handler> {
    if let Some(handler) = arithmetic_handler(name).or_else(|| comparison_handler(name)) {
        return Some(handler);
    }
    match name.rsplit_once('_')? {
        (stem, "b32") => b32_handler(stem),
        (stem, "b64") => b64_handler(stem),
        _ => None,
    }
}

/// `(a << shift) + b`, and whether that overflows 32 bits.
fn shift_and_add(a: u32, shift: u32, b: u32) -> (u32, bool) {
    let sum = (u64::from(a) << shift) + u64::from(b);
    (sum as u32, sum >> 32 != 0)
}

/// The width of the bit field that `s_bfe` extracts. The low bits of the same source give its position.
#[inline(always)]
fn field_width(source: u32) -> u32 {
    (source >> 16) & 127
}

/// Doubles each bit.
fn replicate_bits(value: u32) -> u64 {
    (0..32).map(|bit| (u64::from((value >> bit) & 1) * 0b11) << (2 * bit)).sum()
}

#[inline(always)]
fn m0(wave: &Wave) -> u32 {
    wave.scalars[usize::from(M0)]
}

fn arithmetic_handler(name: &str) -> Option<Handler> {
    Some(match name {
        "add_u32" => op!(flagged |a: u32, b: u32| a.overflowing_add(b)),
        "sub_u32" => op!(flagged |a: u32, b: u32| a.overflowing_sub(b)),
        "add_i32" => op!(flagged |a: i32, b: i32| a.overflowing_add(b)),
        "sub_i32" => op!(flagged |a: i32, b: i32| a.overflowing_sub(b)),
        "addc_u32" => op!(flagged |a: u32, b: u32, scc: bool| a.carrying_add(b, scc)),
        "subb_u32" => op!(flagged |a: u32, b: u32, scc: bool| a.borrowing_sub(b, scc)),
        "lshl1_add_u32" => op!(flagged |a: u32, b: u32| shift_and_add(a, 1, b)),
        "lshl2_add_u32" => op!(flagged |a: u32, b: u32| shift_and_add(a, 2, b)),
        "lshl3_add_u32" => op!(flagged |a: u32, b: u32| shift_and_add(a, 3, b)),
        "lshl4_add_u32" => op!(flagged |a: u32, b: u32| shift_and_add(a, 4, b)),
        "abs_i32" => op!(nonzero |a: i32| a.wrapping_abs()),
        "absdiff_i32" => op!(nonzero |a: i32, b: i32| a.wrapping_sub(b).wrapping_abs()),
        "min_i32" => op!(flagged |a: i32, b: i32| (a.min(b), a < b)),
        "min_u32" => op!(flagged |a: u32, b: u32| (a.min(b), a < b)),
        "max_i32" => op!(flagged |a: i32, b: i32| (a.max(b), a >= b)),
        "max_u32" => op!(flagged |a: u32, b: u32| (a.max(b), a >= b)),
        "mul_i32" => op!(value |a: u32, b: u32| a.wrapping_mul(b)),
        "add_nc_u64" => op!(value |a: u64, b: u64| a.wrapping_add(b)),
        "sub_nc_u64" => op!(value |a: u64, b: u64| a.wrapping_sub(b)),
        "mul_u64" => op!(value |a: u64, b: u64| a.wrapping_mul(b)),
        "mul_hi_u32" => op!(value |a: u32, b: u32| mul_high_unsigned(a, b)),
        "mul_hi_i32" => op!(value |a: i32, b: i32| mul_high_signed(a, b)),

        "movk_i32" => op!(value |k: i32| k),
        "cmovk_i32" => op!(value |d: i32, k: i32, scc: bool| if scc { k } else { d }),
        "addk_i32" => op!(flagged |d: i32, k: i32| d.overflowing_add(k)),
        "mulk_i32" => op!(value |d: i32, k: i32| d.wrapping_mul(k)),

        "ashr_i32" => op!(nonzero |a: i32, b: u32| a.wrapping_shr(b)),
        "ashr_i64" => op!(nonzero |a: i64, b: u32| a.wrapping_shr(b)),
        "bfe_u32" => op!(nonzero |a: u32, b: u32| a.wrapping_shr(b) & low_mask(field_width(b)) as u32),
        "bfe_u64" => op!(nonzero |a: u64, b: u32| a.wrapping_shr(b) & low_mask(field_width(b))),
        "bfe_i32" => op!(nonzero |a: i32, b: u32| sign_extend(a.wrapping_shr(b).into(), field_width(b)) as i32),
        "bfe_i64" => op!(nonzero |a: i64, b: u32| sign_extend(a.wrapping_shr(b), field_width(b))),
        // `clz` counts leading zeros, and `cls` leading sign bits. Each gives all ones if no other bit ends the run.
        "clz_i32_u32" => op!(value |a: u32| count_or_all_ones(a.leading_zeros(), 32)),
        "clz_i32_u64" => op!(value |a: u64| count_or_all_ones(a.leading_zeros(), 64)),
        "cls_i32" => op!(value |a: i32| leading_sign_bits(a.into(), 32)),
        "cls_i32_i64" => op!(value |a: i64| leading_sign_bits(a, 64)),
        "sext_i32_i8" => op!(value |a: i32| i32::from(a as i8)),
        "sext_i32_i16" => op!(value |a: i32| i32::from(a as i16)),
        "bitreplicate_b64_b32" => op!(value |a: u32| replicate_bits(a)),
        // The two letters say which half, low or high, is taken of the first source and of the second.
        "pack_ll_b32_b16" => op!(value |a: u32, b: u32| a & 0xffff | (b << 16)),
        "pack_lh_b32_b16" => op!(value |a: u32, b: u32| a & 0xffff | b & !0xffff),
        "pack_hl_b32_b16" => op!(value |a: u32, b: u32| (a >> 16) | (b << 16)),
        "pack_hh_b32_b16" => op!(value |a: u32, b: u32| (a >> 16) | b & !0xffff),
        // The `movrel` moves add the register `m0` to the number of the source (`s`) or the destination (`d`). Here
        // `m0` holds a separate index for each.
        "movrelsd_2_b32" => |wave, op, _| move_relative::<u32>(wave, op, split_m0(m0(wave))),
        _ => return None,
    })
}

/// `s_cmp` compares two sources, and `s_cmpk` compares the register in the destination's field with the immediate.
fn comparison_handler(name: &str) -> Option<Handler> {
    /// The handler of a relation between two parameters of [`op!`]. `lg` is "less or greater".
    macro_rules! relations {
        ($relation:expr, |$left:ident: $type:ty, $right:ident: $right_type:ty|) => {
            match $relation {
                "eq" => op!(test |$left: $type, $right: $right_type| $left == <$type>::from($right)),
                "lg" => op!(test |$left: $type, $right: $right_type| $left != <$type>::from($right)),
                "gt" => op!(test |$left: $type, $right: $right_type| $left > <$type>::from($right)),
                "ge" => op!(test |$left: $type, $right: $right_type| $left >= <$type>::from($right)),
                "lt" => op!(test |$left: $type, $right: $right_type| $left < <$type>::from($right)),
                "le" => op!(test |$left: $type, $right: $right_type| $left <= <$type>::from($right)),
                _ => return None,
            }
        };
    }

    let parts: Vec<&str> = name.split('_').collect();
    Some(match parts[..] {
        ["cmp", relation, "i32"] => relations!(relation, |a: i32, b: i32|),
        ["cmp", relation, "u32"] => relations!(relation, |a: u32, b: u32|),
        ["cmp", relation, "u64"] => relations!(relation, |a: u64, b: u64|),
        ["cmpk", relation, "i32"] => relations!(relation, |d: i32, k: i16|),
        ["cmpk", relation, "u32"] => relations!(relation, |d: u32, k: u16|),
        _ => return None,
    })
}

/// Sets `exec`, the mask of active lanes, to `combine` of the first source and `exec`. The destination gets the old
/// `exec` if `save_old`, and otherwise the new one.
#[inline(always)]
fn update_exec<T: Value>(wave: &mut Wave, op: &Op, save_old: bool, combine: impl Fn(T, T) -> T) -> OpResult {
    let old = read(wave, Operand::Scalar(EXEC));
    let new = combine(read(wave, op.operand(Role::A)), old);
    write(wave, Operand::Scalar(EXEC), new);
    write(wave, op.operand(Role::Dst), if save_old { old } else { new });
    wave.scc = new.raw() != 0;
    Ok(())
}

/// Copies a register, after adding an index to the source's number and another to the destination's. Out of range, the
/// hardware reads `s0` and writes nothing.
fn move_relative<T: Value>(wave: &mut Wave, op: &Op, [source_index, dst_index]: [u32; 2]) -> OpResult {
    let moved = |role: Role, index: u32, out_of_range: Operand| match op.operand(role) {
        Operand::Scalar(base) if index != 0 => {
            let register = index.wrapping_add(base.into());
            // The general registers end where `vcc` starts.
            if register < VCC.into() { Operand::Scalar(register as u8) } else { out_of_range }
        }
        other => other,
    };
    let value: T = read(wave, moved(Role::A, source_index, Operand::Scalar(0)));
    write(wave, moved(Role::Dst, dst_index, Operand::Null), value);
    Ok(())
}

/// Defines a function that finds the handlers for the unsigned type `$t`, by a name without its `_b32` or `_b64`.
macro_rules! bitwise {
    ($function:ident, $t:ty) => {
        fn $function(stem: &str) -> Option<Handler> {
            const BITS: u32 = <$t>::BITS;

            /// Sets `pattern << (step * n)` wherever the `n`th group of four bits of `value` is not zero.
            fn mark_quads(value: $t, pattern: $t, step: u32) -> $t {
                (0..BITS / 4).filter(|quad| value >> (4 * quad) & 15 != 0).map(|quad| pattern << (step * quad)).sum()
            }

            /// A logical operation in one of its three forms: on two sources, or on a source and `exec`, keeping the
            /// old `exec` (`_saveexec`) or the new one (`_wrexec`).
            macro_rules! logic {
                ($form:expr, $combine:expr) => {
                    match $form {
                        "" => op!(nonzero |a: $t, b: $t| $combine(a, b)),
                        "_saveexec" => |wave, op, _| update_exec::<$t>(wave, op, true, $combine),
                        _ => |wave, op, _| update_exec::<$t>(wave, op, false, $combine),
                    }
                };
            }

            let form = ["_saveexec", "_wrexec"].into_iter().find(|form| stem.ends_with(form)).unwrap_or("");
            Some(match stem.strip_suffix(form)? {
                "and" => logic!(form, |a: $t, b: $t| a & b),
                "or" => logic!(form, |a: $t, b: $t| a | b),
                "xor" => logic!(form, |a: $t, b: $t| a ^ b),
                "nand" => logic!(form, |a: $t, b: $t| !(a & b)),
                "nor" => logic!(form, |a: $t, b: $t| !(a | b)),
                "xnor" => logic!(form, |a: $t, b: $t| !(a ^ b)),
                // `not0` and `not1` invert the first or the second source.
                "and_not0" => logic!(form, |a: $t, b: $t| !a & b),
                "and_not1" => logic!(form, |a: $t, b: $t| a & !b),
                "or_not0" => logic!(form, |a: $t, b: $t| !a | b),
                "or_not1" => logic!(form, |a: $t, b: $t| a | !b),
                "not" => op!(nonzero |a: $t| !a),
                "mov" => op!(value |a: $t| a),
                "cmov" => op!(value |a: $t, d: $t, scc: bool| if scc { a } else { d }),
                "cselect" => op!(value |a: $t, b: $t, scc: bool| if scc { a } else { b }),
                "lshl" => op!(nonzero |a: $t, b: u32| a.wrapping_shl(b)),
                "lshr" => op!(nonzero |a: $t, b: u32| a.wrapping_shr(b)),
                // Makes the mask of a bit field.
                "bfm" => op!(value |a: u32, b: u32| (low_mask(a % BITS) as $t).wrapping_shl(b)),
                "brev" => op!(value |a: $t| a.reverse_bits()),
                // Counts of trailing zeros and of trailing ones. Each is all ones if no other bit ends the run.
                "ctz_i32" => op!(value |a: $t| count_or_all_ones(a.trailing_zeros(), BITS)),
                "cto_i32" => op!(value |a: $t| count_or_all_ones(a.trailing_ones(), BITS)),
                "bcnt0_i32" => op!(nonzero |a: $t| a.count_zeros()),
                "bcnt1_i32" => op!(nonzero |a: $t| a.count_ones()),
                "bitset0" => op!(value |a: u32, d: $t| d & !(1 << (a % BITS))),
                "bitset1" => op!(value |a: u32, d: $t| d | 1 << (a % BITS)),
                "bitcmp0" => op!(test |a: $t, b: u32| a.wrapping_shr(b) & 1 == 0),
                "bitcmp1" => op!(test |a: $t, b: u32| a.wrapping_shr(b) & 1 == 1),
                // `quadmask` gives one bit for each group of four that is not zero. `wqm` (whole quad mode) fills the
                // group.
                "quadmask" => op!(nonzero |a: $t| mark_quads(a, 1, 1)),
                "wqm" => op!(nonzero |a: $t| mark_quads(a, 0b1111, 4)),
                "movrels" => |wave, op, _| move_relative::<$t>(wave, op, [m0(wave), 0]),
                "movreld" => |wave, op, _| move_relative::<$t>(wave, op, [0, m0(wave)]),
                _ => return None,
            })
        }
    };
}

bitwise!(b32_handler, u32);
bitwise!(b64_handler, u64);
