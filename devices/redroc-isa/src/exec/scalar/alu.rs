//! Scalar arithmetic, logic and comparison.

use crate::decode::{EXEC, M0, Operand, Role, VCC};
use crate::exec::bits::{found, leading_sign, mul_high_signed, mul_high_unsigned, ones, sign_extend};
use crate::exec::value::Value;
use crate::exec::{Handler, Op, OpResult};
use crate::wave::Wave;

#[inline(always)]
fn get<T: Value>(wave: &Wave, operand: Operand) -> T {
    T::from_raw(wave.scalar(operand, T::TYPE))
}

#[inline(always)]
fn put<T: Value>(wave: &mut Wave, operand: Operand, value: T) {
    wave.set_scalar(operand, T::TYPE, value.raw());
}

/// A handler from a closure-like form. Each parameter names where it comes from: the sources `a`
/// and `b`, the destination `d`, the immediate `k`, or the condition code `scc`. The first word
/// says what becomes of the result.
macro_rules! op {
    ($result:ident |$($name:ident: $type:ty),*| $body:expr) => {
        |wave, op, _| {
            $(let $name: $type = op!(@get $name wave op);)*
            op!(@put $result wave op $body);
            Ok(())
        }
    };
    (@get a $wave:ident $op:ident) => { get($wave, $op.operand(Role::A)) };
    (@get b $wave:ident $op:ident) => { get($wave, $op.operand(Role::B)) };
    (@get d $wave:ident $op:ident) => { get($wave, $op.operand(Role::Dst)) };
    (@get k $wave:ident $op:ident) => { Value::from_raw($op.immediate as u64) };
    (@get scc $wave:ident $op:ident) => { $wave.scc };
    (@put value $wave:ident $op:ident $value:expr) => { put($wave, $op.operand(Role::Dst), $value) };
    (@put test $wave:ident $op:ident $value:expr) => { $wave.scc = $value };
    (@put nonzero $wave:ident $op:ident $value:expr) => {{
        let value = $value;
        op!(@put flagged $wave $op (value, value != 0))
    }};
    (@put flagged $wave:ident $op:ident $value:expr) => {{
        let (value, flag) = $value;
        $wave.scc = flag;
        put($wave, $op.operand(Role::Dst), value)
    }};
}

pub(super) fn handler(name: &str) -> Option<Handler> {
    arithmetic(name).or_else(|| compare(name)).or_else(|| match name.rsplit_once('_')? {
        (stem, "b32") => bitwise_32(stem),
        (stem, "b64") => bitwise_64(stem),
        _ => None,
    })
}

fn shift_and_add(a: u32, shift: u32, b: u32) -> (u32, bool) {
    let sum = (u64::from(a) << shift) + u64::from(b);
    (sum as u32, sum >> 32 != 0)
}

fn arithmetic(name: &str) -> Option<Handler> {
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
        "mul_hi_u32" => op!(value |a: u32, b: u32| mul_high_unsigned(a, b)),
        "mul_hi_i32" => op!(value |a: i32, b: i32| mul_high_signed(a, b)),

        "movk_i32" => op!(value |k: i32| k),
        "cmovk_i32" => op!(value |d: i32, k: i32, scc: bool| if scc { k } else { d }),
        "addk_i32" => op!(flagged |d: i32, k: i32| d.overflowing_add(k)),
        "mulk_i32" => op!(value |d: i32, k: i32| d.wrapping_mul(k)),

        "ashr_i32" => op!(nonzero |a: i32, b: u32| a.wrapping_shr(b)),
        "ashr_i64" => op!(nonzero |a: i64, b: u32| a.wrapping_shr(b)),
        "bfe_u32" => op!(nonzero |a: u32, b: u32| a.wrapping_shr(b) & ones(b >> 16 & 127) as u32),
        "bfe_u64" => op!(nonzero |a: u64, b: u32| a.wrapping_shr(b) & ones(b >> 16 & 127)),
        "bfe_i32" => op!(nonzero |a: i32, b: u32| sign_extend(a.wrapping_shr(b).into(), b >> 16 & 127) as i32),
        "bfe_i64" => op!(nonzero |a: i64, b: u32| sign_extend(a.wrapping_shr(b), b >> 16 & 127)),
        "clz_i32_u32" => op!(value |a: u32| found(a.leading_zeros(), 32)),
        "clz_i32_u64" => op!(value |a: u64| found(a.leading_zeros(), 64)),
        "cls_i32" => op!(value |a: i32| leading_sign(a.into(), 32)),
        "cls_i32_i64" => op!(value |a: i64| leading_sign(a, 64)),
        "sext_i32_i8" => op!(value |a: i32| i32::from(a as i8)),
        "sext_i32_i16" => op!(value |a: i32| i32::from(a as i16)),
        "bitreplicate_b64_b32" => {
            op!(value |a: u32| (0..32).map(|bit| (u64::from(a >> bit & 1) * 3) << (2 * bit)).sum::<u64>())
        }
        "pack_ll_b32_b16" => op!(value |a: u32, b: u32| a & 0xffff | b << 16),
        "pack_lh_b32_b16" => op!(value |a: u32, b: u32| a & 0xffff | b & !0xffff),
        "pack_hl_b32_b16" => op!(value |a: u32, b: u32| a >> 16 | b << 16),
        "pack_hh_b32_b16" => op!(value |a: u32, b: u32| a >> 16 | b & !0xffff),
        "movrelsd_2_b32" => |wave, op, _| {
            let m0 = wave.scalars[usize::from(M0)];
            move_relative::<u32>(wave, op, m0 & 0x3ff, m0 >> 16 & 0x3ff)
        },
        _ => return None,
    })
}

fn compare(name: &str) -> Option<Handler> {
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
    Some(match name.split('_').collect::<Vec<_>>()[..] {
        ["cmp", relation, "i32"] => relations!(relation, |a: i32, b: i32|),
        ["cmp", relation, "u32"] => relations!(relation, |a: u32, b: u32|),
        ["cmp", relation, "u64"] => relations!(relation, |a: u64, b: u64|),
        ["cmpk", relation, "i32"] => relations!(relation, |d: i32, k: i16|),
        ["cmpk", relation, "u32"] => relations!(relation, |d: u32, k: u16|),
        _ => return None,
    })
}

/// Combines a source with `exec` into the new `exec`. The destination gets the old or the new one.
#[inline(always)]
fn update_exec<T: Value>(wave: &mut Wave, op: &Op, save_old: bool, combine: impl Fn(T, T) -> T) -> OpResult {
    let old = get(wave, Operand::Scalar(EXEC));
    let new = combine(get(wave, op.operand(Role::A)), old);
    put(wave, Operand::Scalar(EXEC), new);
    put(wave, op.operand(Role::Dst), if save_old { old } else { new });
    wave.scc = new.raw() != 0;
    Ok(())
}

/// Out of range, the hardware reads `s0` and writes nothing.
fn move_relative<T: Value>(wave: &mut Wave, op: &Op, from: u32, to: u32) -> OpResult {
    let shifted = |role: Role, by: u32, beyond: Operand| match op.operand(role) {
        Operand::Scalar(n) if by != 0 => match by.wrapping_add(n.into()) {
            n if n < VCC.into() => Operand::Scalar(n as u8),
            _ => beyond,
        },
        other => other,
    };
    put::<T>(wave, shifted(Role::Dst, to, Operand::Null), get(wave, shifted(Role::A, from, Operand::Scalar(0))));
    Ok(())
}

/// The operations that exist at both widths.
macro_rules! bitwise {
    ($function:ident, $t:ty) => {
        fn $function(stem: &str) -> Option<Handler> {
            const BITS: u32 = <$t>::BITS;
            /// Sets `pattern << step * n` for each group `n` of four bits that is not empty.
            fn quads(value: $t, pattern: $t, step: u32) -> $t {
                (0..BITS / 4).filter(|quad| value >> (4 * quad) & 15 != 0).map(|quad| pattern << (step * quad)).sum()
            }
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
                "bfm" => op!(value |a: u32, b: u32| (ones(a % BITS) as $t).wrapping_shl(b)),
                "brev" => op!(value |a: $t| a.reverse_bits()),
                "ctz_i32" => op!(value |a: $t| found(a.trailing_zeros(), BITS)),
                "cto_i32" => op!(value |a: $t| found(a.trailing_ones(), BITS)),
                "bcnt0_i32" => op!(nonzero |a: $t| a.count_zeros()),
                "bcnt1_i32" => op!(nonzero |a: $t| a.count_ones()),
                "bitset0" => op!(value |a: u32, d: $t| d & !(1 << (a % BITS))),
                "bitset1" => op!(value |a: u32, d: $t| d | 1 << (a % BITS)),
                "bitcmp0" => op!(test |a: $t, b: u32| a.wrapping_shr(b) & 1 == 0),
                "bitcmp1" => op!(test |a: $t, b: u32| a.wrapping_shr(b) & 1 == 1),
                "quadmask" => op!(nonzero |a: $t| quads(a, 1, 1)),
                "wqm" => op!(nonzero |a: $t| quads(a, 15, 4)),
                "movrels" => |wave, op, _| move_relative::<$t>(wave, op, wave.scalars[usize::from(M0)], 0),
                "movreld" => |wave, op, _| move_relative::<$t>(wave, op, 0, wave.scalars[usize::from(M0)]),
                _ => return None,
            })
        }
    };
}

bitwise!(bitwise_32, u32);
bitwise!(bitwise_64, u64);
