//! Operations on several short values per register: pairs, dot products and mixed precision.

use half::{bf16, f16};

use super::float::{max, min, soft_add, soft_fma, soft_mul};
use super::integer::saturate;
use super::lanewise::{finish, map, write, write_short};
use crate::decode::{Format, Operand, Role};
use crate::exec::bits::{ones, sign_extend};
use crate::exec::value::{Float, Value, pack};
use crate::exec::{Handler, Op, OpResult};
use crate::wave::{DataType, LANES, Lanes, Mode, Wave, per_lane};

const SOURCES: [Role; 3] = [Role::A, Role::B, Role::C];

pub(super) fn handler(name: &str) -> Option<Handler> {
    Some(match name {
        "pk_add_u16" => |wave, op, _| integers::<u16>(wave, op, |a, b, _| a + b),
        "pk_add_i16" => |wave, op, _| integers::<i16>(wave, op, |a, b, _| a + b),
        "pk_sub_u16" => |wave, op, _| integers::<u16>(wave, op, |a, b, _| a - b),
        "pk_sub_i16" => |wave, op, _| integers::<i16>(wave, op, |a, b, _| a - b),
        "pk_mad_u16" => |wave, op, _| integers::<u16>(wave, op, |a, b, c| a * b + c),
        "pk_mad_i16" => |wave, op, _| integers::<i16>(wave, op, |a, b, c| a * b + c),
        "pk_mul_lo_u16" => |wave, op, _| pairs(wave, op, |a: u16, b, _| a.wrapping_mul(b)),
        "pk_min_u16" => |wave, op, _| pairs(wave, op, |a: u16, b, _| a.min(b)),
        "pk_min_i16" => |wave, op, _| pairs(wave, op, |a: i16, b, _| a.min(b)),
        "pk_max_u16" => |wave, op, _| pairs(wave, op, |a: u16, b, _| a.max(b)),
        "pk_max_i16" => |wave, op, _| pairs(wave, op, |a: i16, b, _| a.max(b)),
        "pk_lshlrev_b16" => |wave, op, _| pairs(wave, op, |by: u16, b, _| b << (by & 15)),
        "pk_lshrrev_b16" => |wave, op, _| pairs(wave, op, |by: u16, b, _| b >> (by & 15)),
        "pk_ashrrev_i16" => |wave, op, _| pairs(wave, op, |by: i16, b, _| b >> (by & 15)),

        "pk_add_f16" => |wave, op, _| halves(wave, op, |a, b, _| a + b, |a, b, _, round| soft_add(a, b, round)),
        "pk_mul_f16" => |wave, op, _| halves(wave, op, |a, b, _| a * b, |a, b, _, round| soft_mul(a, b, round)),
        "pk_fma_f16" | "pk_fmac_f16" => |wave, op, _| halves(wave, op, Float::fused, soft_fma),
        "pk_min_f16" => |wave, op, _| extreme(wave, op, min),
        "pk_max_f16" => |wave, op, _| extreme(wave, op, max),

        "pk_add_f32" => |wave, op, _| singles(wave, op, |a, b, _| a + b, |a, b, _, round| soft_add(a, b, round)),
        "pk_mul_f32" => |wave, op, _| singles(wave, op, |a, b, _| a * b, |a, b, _, round| soft_mul(a, b, round)),
        "pk_fma_f32" => |wave, op, _| singles(wave, op, f32::mul_add, soft_fma),
        "pk_mov_b32" => |wave, op, _| {
            for half in wave.halves() {
                let words = [Role::A, Role::B].map(|role| read_single(wave, op, role, half, op.modifiers.op_sel, 0));
                (0..2).for_each(|word| {
                    wave.set_word(op.operand(Role::Dst), word, half, wave.active_lanes(half), &words[word])
                });
            }
            Ok(())
        },

        "fma_mix_f32" => |wave, op, _| mixed(wave, op, None),
        "fma_mixlo_f16" => |wave, op, _| mixed(wave, op, Some(false)),
        "fma_mixhi_f16" => |wave, op, _| mixed(wave, op, Some(true)),

        "dot2_f32_f16" | "dot2acc_f32_f16" => |wave, op, _| dot_to_single::<f16>(wave, op),
        "dot2_f32_bf16" | "dot2acc_f32_bf16" => |wave, op, _| dot_to_single::<bf16>(wave, op),
        "dot2_f16_f16" => |wave, op, _| map(wave, op, |a, b, c: f16| f16::narrow(dot_of_words::<f16>(a, b) + c.wide())),
        "dot2_bf16_bf16" => {
            |wave, op, _| map(wave, op, |a, b, c: bf16| bf16::from_f64(dot_of_words::<bf16>(a, b) + c.to_f64()))
        }
        // In the mixed forms, a source's `neg` bit marks it as signed.
        "dot4_i32_iu8" => |wave, op, _| integer_dot::<i32, 8>(wave, op, op.modifiers.neg),
        "dot8_i32_iu4" => |wave, op, _| integer_dot::<i32, 4>(wave, op, op.modifiers.neg),
        "dot2_i32_i16" | "dot2acc_i32_i16" => |wave, op, _| integer_dot::<i32, 16>(wave, op, 3),
        "dot4_i32_i8" | "dot4acc_i32_i8" => |wave, op, _| integer_dot::<i32, 8>(wave, op, 3),
        "dot8_i32_i4" | "dot8acc_i32_i4" => |wave, op, _| integer_dot::<i32, 4>(wave, op, 3),
        "dot2_u32_u16" => |wave, op, _| integer_dot::<u32, 16>(wave, op, 0),
        "dot4_u32_u8" => |wave, op, _| integer_dot::<u32, 8>(wave, op, 0),
        "dot8_u32_u4" => |wave, op, _| integer_dot::<u32, 4>(wave, op, 0),
        _ => return None,
    })
}

/// A source's values for the low and the high result, in the two halves of a word.
#[inline(never)]
fn read_pair(wave: &Wave, op: &Op, role: Role, half: usize, data_type: DataType) -> Lanes {
    let words = wave.word(op.operand(role), 0, half, data_type);
    let modifiers = op.modifiers;
    let [low, high] = [modifiers.op_sel, modifiers.op_sel_hi].map(|bits| if role.is_set_in(bits) { 16 } else { 0 });
    let signs = u32::from(role.is_set_in(modifiers.neg)) << 15 | u32::from(role.is_set_in(modifiers.abs)) << 31;
    let words = per_lane(|lane| (words[lane] >> low & 0xffff | words[lane] >> high << 16) ^ signs);
    match wave.mode.flushes_inputs(data_type) {
        true => words.map(|word| pack(part::<f16>(word, 0).flushed(), part::<f16>(word, 1).flushed())),
        false => words,
    }
}

#[inline(always)]
pub(super) fn part<T: Value>(word: u32, index: usize) -> T {
    T::from_raw((word >> (16 * index)).into())
}

#[inline(always)]
fn pairs<T: Value>(wave: &mut Wave, op: &Op, function: impl Fn(T, T, T) -> T) -> OpResult {
    for half in wave.halves() {
        let [a, b, c] = SOURCES.map(|role| read_pair(wave, op, role, half, T::TYPE));
        let result =
            |lane: usize, index: usize| function(part(a[lane], index), part(b[lane], index), part(c[lane], index));
        write(wave, op, half, wave.active_lanes(half), per_lane(|lane| pack(result(lane, 0), result(lane, 1))));
    }
    Ok(())
}

/// Wraps or saturates an exact result.
#[inline(always)]
pub(super) fn fit<T: Value + TryFrom<i64>>(op: &Op, exact: i64) -> T {
    if op.modifiers.clamp { saturate(exact) } else { T::from_raw(exact as u64) }
}

#[inline(always)]
fn integers<T: Value + Into<i64> + TryFrom<i64>>(
    wave: &mut Wave,
    op: &Op,
    exact: impl Fn(i64, i64, i64) -> i64,
) -> OpResult {
    pairs(wave, op, |a: T, b, c| fit(op, exact(a.into(), b.into(), c.into())))
}

#[inline(always)]
fn halves(
    wave: &mut Wave,
    op: &Op,
    nearest: impl Fn(f16, f16, f16) -> f16,
    directed: fn(f16, f16, f16, rustc_apfloat::Round) -> f16,
) -> OpResult {
    let mode = wave.mode;
    match mode.rounding(DataType::F16) {
        0 => pairs(wave, op, |a, b, c| finish(nearest(a, b, c), op, mode)),
        _ => pairs(wave, op, |a, b, c| finish(directed(a, b, c, f16::round(mode)), op, mode)),
    }
}

/// The word of a register pair that `select` names, negated if `neg` says so. A constant is both words.
#[inline(always)]
fn read_single(wave: &Wave, op: &Op, role: Role, half: usize, select: u8, neg: u8) -> Lanes {
    let operand = op.operand(role);
    let sign = u32::from(role.is_set_in(neg)) << 31;
    let words = match operand {
        Operand::Scalar(_) => wave.word(operand, role.is_set_in(select).into(), half, DataType::U64),
        Operand::Vector(_) => wave.word(operand, role.is_set_in(select).into(), half, DataType::F32),
        _ => wave.word(operand, 0, half, DataType::F32),
    };
    per_lane(|lane| words[lane] ^ sign)
}

/// Two `f32` operations on register pairs.
#[inline(always)]
fn singles(
    wave: &mut Wave,
    op: &Op,
    nearest: impl Fn(f32, f32, f32) -> f32,
    directed: fn(f32, f32, f32, rustc_apfloat::Round) -> f32,
) -> OpResult {
    #[inline(never)]
    fn slowly(op: &Op, mode: Mode, sources: [u32; 3], exact: impl Fn(f32, f32, f32) -> f32) -> u32 {
        let flush = |value: f32| if mode.flushes_inputs(DataType::F32) { value.flushed() } else { value };
        let [a, b, c] = sources.map(f32::from_bits).map(flush);
        finish(exact(a, b, c), op, mode).to_bits()
    }
    let modifiers = &op.modifiers;
    let mode = wave.mode;
    let to_nearest = mode.rounds_to_nearest(DataType::F32);
    let plain = op.has_plain_result
        && to_nearest
        && !mode.flushes_inputs(DataType::F32)
        && !mode.flushes_outputs(DataType::F32);
    let exact = |a, b, c| if to_nearest { nearest(a, b, c) } else { directed(a, b, c, <f32 as Float>::round(mode)) };
    for half in wave.halves() {
        let mut results = [[0; LANES]; 2];
        for (result, (select, neg)) in
            results.iter_mut().zip([(modifiers.op_sel, modifiers.neg), (modifiers.op_sel_hi, modifiers.abs)])
        {
            let read = |role: Role| read_single(wave, op, role, half, select, neg);
            let a = read(Role::A);
            let b = read(Role::B);
            let c = read(Role::C);
            let float = f32::from_bits;
            *result = match plain {
                true => per_lane(|lane| nearest(float(a[lane]), float(b[lane]), float(c[lane])).to_bits()),
                false => per_lane(|lane| slowly(op, mode, [a[lane], b[lane], c[lane]], exact)),
            };
        }
        (0..2)
            .for_each(|word| wave.set_word(op.operand(Role::Dst), word, half, wave.active_lanes(half), &results[word]));
    }
    Ok(())
}

fn extreme(wave: &mut Wave, op: &Op, pick: impl Fn(Mode, f16, f16) -> f16) -> OpResult {
    let mode = wave.mode;
    pairs(wave, op, |a, b, _| finish(pick(mode, a, b), op, mode))
}

/// An `f32` fma whose sources may each be an `f16`, as may its result: the high or the low one.
fn mixed(wave: &mut Wave, op: &Op, result_high: Option<bool>) -> OpResult {
    let modifiers = op.modifiers;
    let mode = wave.mode;
    for half in wave.halves() {
        let [a, b, c] = SOURCES.map(|role| {
            let data_type = if role.is_set_in(modifiers.op_sel_hi) { DataType::F16 } else { DataType::F32 };
            let words = wave.word(op.operand(role), 0, half, data_type);
            let flush = mode.flushes_inputs(data_type);
            words.map(|word| {
                let short = part::<f16>(word, role.is_set_in(modifiers.op_sel).into());
                let single = f32::from_bits(word);
                let (short, single) = if flush { (short.flushed(), single.flushed()) } else { (short, single) };
                let value = if data_type == DataType::F16 { short.to_f32() } else { single };
                let value = if role.is_set_in(modifiers.abs) { value.abs() } else { value };
                if role.is_set_in(modifiers.neg) { -value } else { value }
            })
        });
        let lanes = wave.active_lanes(half);
        let values = per_lane(|lane| a[lane].mul_add(b[lane], c[lane]));
        match result_high {
            None => write(wave, op, half, lanes, values),
            Some(high) => write_short(
                wave,
                op,
                half,
                lanes,
                &values.map(|value| finish(f16::from_f32(value), op, mode).raw() as u32),
                high,
            ),
        }
    }
    Ok(())
}

#[inline(always)]
fn dot_of_words<T: Value + Into<f64>>(a: u32, b: u32) -> f64 {
    let product = |index: usize| part::<T>(a, index).into() * part::<T>(b, index).into();
    product(0) + product(1)
}

fn dot_to_single<T: Value + Into<f64>>(wave: &mut Wave, op: &Op) -> OpResult {
    let packed = op.opcode.format == Format::Vop3p;
    let sign = u32::from(packed && Role::C.is_set_in(op.modifiers.neg)) << 31;
    for half in wave.halves() {
        let [a, b] = [Role::A, Role::B].map(|role| read_pair(wave, op, role, half, T::TYPE));
        let c = wave.word(op.operand(Role::C), 0, half, DataType::F32);
        let sums =
            per_lane(|lane| (dot_of_words::<T>(a[lane], b[lane]) + f64::from(f32::from_bits(c[lane] ^ sign))) as f32);
        write(wave, op, half, wave.active_lanes(half), sums);
    }
    Ok(())
}

/// The dot product of two words of `BITS`-bit integers. `signed` has a bit per source.
#[inline(always)]
pub(super) fn dot_of_integers<const BITS: u32>(signed: u8, a: u32, b: u32) -> i64 {
    let element = |role: Role, word: u32, index: u32| {
        let bits = i64::from(word >> (BITS * index));
        if role.is_set_in(signed) { sign_extend(bits, BITS) } else { bits & ones(BITS) as i64 }
    };
    (0..32 / BITS).map(|index| element(Role::A, a, index) * element(Role::B, b, index)).sum()
}

fn integer_dot<T: Value + Into<i64> + TryFrom<i64>, const BITS: u32>(wave: &mut Wave, op: &Op, signed: u8) -> OpResult {
    for half in wave.halves() {
        let [a, b, c] = SOURCES.map(|role| match role {
            Role::A | Role::B if BITS == 16 => read_pair(wave, op, role, half, DataType::B16),
            _ => wave.word(op.operand(role), 0, half, DataType::B32),
        });
        let sums = per_lane(|lane| {
            fit::<T>(op, dot_of_integers::<BITS>(signed, a[lane], b[lane]) + T::from_raw(c[lane].into()).into())
        });
        write(wave, op, half, wave.active_lanes(half), sums);
    }
    Ok(())
}
