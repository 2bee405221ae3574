//! Emulates packed operations, which do one thing to two pairs of values at once, and multiply-adds of mixed precision.
//!
//! A packed operand is two 16-bit values in a register, or two `f32` in a pair of registers. The operation gives a low
//! and a high result, and for each the modifiers say which value of each source to take, and whether to negate it:
//!
//! | | Takes the source's high value if set in | Negates it if set in |
//! | --- | --- | --- |
//! | Low result | `op_sel` | `neg` |
//! | High result | `op_sel_hi` | `abs` |
//!
//! The helpers work on one *half* of a wave, or 32 lanes, at a time. The function given to a `map` helper takes one
//! value from each of the sources A, B and C.

use half::f16;
use rustc_apfloat::Round;

use super::extremes::{max, max_number, maximum, min, min_number, minimum};
use super::float::{soft_add, soft_fma, soft_mul};
use super::half_floats::{fma_for_f16, narrow, widen};
use super::integer::wrap_or_saturate;
use super::lanewise::{finish_float, staging_register, write_16_bit_result, write_result};
use crate::decode::{Operand, Role};
use crate::exec::value::{Float, Value, pack, unpack};
use crate::exec::{Handler, Op, OpResult};
use crate::wave::{DataType, FIRST_STAGING, LANES, Lanes, Mode, Wave, per_lane};

pub(super) fn handler(name: &str) -> Option<Handler> {
    Some(match name {
        "pk_add_u16" => |wave, op, _| map_exact_pairs::<u16>(wave, op, |a, b, _| a + b),
        "pk_add_i16" => |wave, op, _| map_exact_pairs::<i16>(wave, op, |a, b, _| a + b),
        "pk_sub_u16" => |wave, op, _| map_exact_pairs::<u16>(wave, op, |a, b, _| a - b),
        "pk_sub_i16" => |wave, op, _| map_exact_pairs::<i16>(wave, op, |a, b, _| a - b),
        "pk_mad_u16" => |wave, op, _| map_exact_pairs::<u16>(wave, op, |a, b, c| a * b + c),
        "pk_mad_i16" => |wave, op, _| map_exact_pairs::<i16>(wave, op, |a, b, c| a * b + c),
        "pk_mul_lo_u16" => |wave, op, _| map_pairs(wave, op, |a: u16, b, _| a.wrapping_mul(b)),
        "pk_min_u16" => |wave, op, _| map_pairs(wave, op, |a: u16, b, _| a.min(b)),
        "pk_min_i16" => |wave, op, _| map_pairs(wave, op, |a: i16, b, _| a.min(b)),
        "pk_max_u16" => |wave, op, _| map_pairs(wave, op, |a: u16, b, _| a.max(b)),
        "pk_max_i16" => |wave, op, _| map_pairs(wave, op, |a: i16, b, _| a.max(b)),
        // `rev` means that the shift count is the first source.
        "pk_lshlrev_b16" => |wave, op, _| map_pairs(wave, op, |by: u16, b, _| b << (by & 15)),
        "pk_lshrrev_b16" => |wave, op, _| map_pairs(wave, op, |by: u16, b, _| b >> (by & 15)),
        "pk_ashrrev_i16" => |wave, op, _| map_pairs(wave, op, |by: i16, b, _| b >> (by & 15)),

        "pk_add_f16" => |wave, op, _| map_f16_pairs(wave, op, |a, b, _| a + b, |a, b, _, round| soft_add(a, b, round)),
        "pk_mul_f16" => |wave, op, _| map_f16_pairs(wave, op, |a, b, _| a * b, |a, b, _, round| soft_mul(a, b, round)),
        "pk_fma_f16" | "pk_fmac_f16" => |wave, op, _| map_f16_pairs(wave, op, fma_for_f16, soft_fma),
        "pk_min_f16" => |wave, op, _| select_f16_pairs(wave, op, min),
        "pk_max_f16" => |wave, op, _| select_f16_pairs(wave, op, max),
        "pk_min_num_f16" => |wave, op, _| select_f16_pairs(wave, op, |_, a, b| min_number(a, b)),
        "pk_max_num_f16" => |wave, op, _| select_f16_pairs(wave, op, |_, a, b| max_number(a, b)),
        "pk_minimum_f16" => |wave, op, _| select_f16_pairs(wave, op, |_, a, b| minimum(a, b)),
        "pk_maximum_f16" => |wave, op, _| select_f16_pairs(wave, op, |_, a, b| maximum(a, b)),

        "pk_add_f32" => |wave, op, _| map_f32_pairs(wave, op, |a, b, _| a + b, |a, b, _, round| soft_add(a, b, round)),
        "pk_mul_f32" => |wave, op, _| map_f32_pairs(wave, op, |a, b, _| a * b, |a, b, _, round| soft_mul(a, b, round)),
        "pk_fma_f32" => |wave, op, _| map_f32_pairs(wave, op, f32::mul_add, soft_fma),
        "pk_mov_b32" => |wave, op, _| move_pair(wave, op),

        "fma_mix_f32" => |wave, op, _| mixed_fma(wave, op, MixedResult::F32),
        "fma_mixlo_f16" => |wave, op, _| mixed_fma(wave, op, MixedResult::LowF16),
        "fma_mixhi_f16" => |wave, op, _| mixed_fma(wave, op, MixedResult::HighF16),
        _ => return None,
    })
}

/// A source's 16-bit values for the low and the high result, in the low and the high half of each word.
#[inline(always)]
pub(super) fn read_pair(wave: &Wave, op: &Op, role: Role, half: usize, data_type: DataType) -> Lanes {
    let modifiers = op.modifiers;
    let low_shift = if role.is_set_in(modifiers.op_sel) { 16 } else { 0 };
    let high_shift = if role.is_set_in(modifiers.op_sel_hi) { 16 } else { 0 };
    // The sign bits of the low and the high value. As in the table above, `abs` here negates the high one.
    let signs = (u32::from(role.is_set_in(modifiers.neg)) << 15) | (u32::from(role.is_set_in(modifiers.abs)) << 31);

    // The operand's first register, with no modifiers applied yet.
    let words = wave.word(op.operand(role), 0, half, data_type);
    let pairs = per_lane(|lane| ((words[lane] >> low_shift) & 0xffff | (words[lane] >> high_shift << 16)) ^ signs);
    if wave.mode.flushes_inputs(data_type) { map_each_f16(pairs, f16::flushed) } else { pairs }
}

/// Returns the number of a register that holds what [`read_pair`] gives. If the modifiers change nothing, that is the
/// source's own register, and otherwise its staging register.
#[inline(always)]
pub(super) fn prepare_pair(wave: &mut Wave, op: &Op, role: Role, half: usize, data_type: DataType) -> usize {
    match usize::from(op.plain_registers[role as usize]) {
        // A plain register has no `neg`, `abs` or `op_sel`. Any other source has a number beyond this range.
        register @ ..FIRST_STAGING
            if role.is_set_in(op.modifiers.op_sel_hi) && !wave.mode.flushes_inputs(data_type) =>
        {
            register
        }
        _ => {
            stage_pair(wave, op, role, half, data_type);
            staging_register(role)
        }
    }
}

#[inline(never)]
fn stage_pair(wave: &mut Wave, op: &Op, role: Role, half: usize, data_type: DataType) {
    wave.vectors[half & 1][staging_register(role)] = read_pair(wave, op, role, half, data_type);
}

/// Applies `function` to both `f16` values of each word.
#[inline(never)]
fn map_each_f16(pairs: Lanes, function: impl Fn(f16) -> f16) -> Lanes {
    per_lane(|lane| pack(function(unpack(pairs[lane], 0)), function(unpack(pairs[lane], 1))))
}

/// Carries out a packed operation on 16-bit values, by applying `function` for each lane's low and high result.
#[inline(always)]
fn map_pairs<T: Value>(wave: &mut Wave, op: &Op, function: impl Fn(T, T, T) -> T) -> OpResult {
    for half in wave.halves() {
        let a = prepare_pair(wave, op, Role::A, half, T::TYPE);
        let b = prepare_pair(wave, op, Role::B, half, T::TYPE);
        let c = prepare_pair(wave, op, Role::C, half, T::TYPE);
        let value = |register: usize, lane: usize, index: usize| unpack(wave.vectors[half & 1][register][lane], index);
        let result = |lane, index| function(value(a, lane, index), value(b, lane, index), value(c, lane, index));
        let results = per_lane(|lane| pack(result(lane, 0), result(lane, 1)));
        write_result(wave, op, half, wave.active_lanes(half), results);
    }
    Ok(())
}

/// [`map_pairs`] for integer arithmetic whose exact result wraps or saturates, as the `clamp` modifier says.
#[inline(always)]
fn map_exact_pairs<T: Value + Into<i64> + TryFrom<i64>>(
    wave: &mut Wave,
    op: &Op,
    exact: impl Fn(i64, i64, i64) -> i64,
) -> OpResult {
    map_pairs(wave, op, |a: T, b, c| wrap_or_saturate(op, exact(a.into(), b.into(), c.into())))
}

/// Carries out packed `f16` arithmetic. When rounding to nearest it is `nearest`, which works in `f32` as `half_floats`
/// explains. In the other modes it is `directed`.
#[inline(always)]
fn map_f16_pairs(
    wave: &mut Wave,
    op: &Op,
    nearest: impl Fn(f32, f32, f32) -> f32,
    directed: fn(f16, f16, f16, Round) -> f16,
) -> OpResult {
    #[inline(never)]
    fn map_directed(wave: &mut Wave, op: &Op, directed: fn(f16, f16, f16, Round) -> f16) -> OpResult {
        let mode = wave.mode;
        map_pairs(wave, op, |a, b, c| finish_float(directed(a, b, c, f16::rounding(mode)), op, mode))
    }

    let mode = wave.mode;
    if !mode.rounds_to_nearest(DataType::F16) {
        return map_directed(wave, op, directed);
    }
    for half in wave.halves() {
        let a = prepare_pair(wave, op, Role::A, half, DataType::F16);
        let b = prepare_pair(wave, op, Role::B, half, DataType::F16);
        let c = prepare_pair(wave, op, Role::C, half, DataType::F16);
        let active = wave.active_lanes(half);
        let dst = usize::from(op.plain_registers[Role::Dst as usize]);
        let is_direct = dst < FIRST_STAGING && active == u32::MAX && !mode.flushes_outputs(DataType::F16);
        let target = if is_direct { dst } else { staging_register(Role::Dst) };

        // Four lanes have eight values, which the host converts at once.
        let registers = &mut wave.vectors[half & 1];
        for group in 0..LANES / 4 {
            let read = |register: usize| widen::<8>(&bytemuck::cast(registers[register].as_chunks::<4>().0[group]));
            let [a, b, c] = [read(a), read(b), read(c)];
            let mut values = [0.0; 8];
            for (index, value) in values.iter_mut().enumerate() {
                *value = nearest(a[index], b[index], c[index]);
            }
            registers[target].as_chunks_mut::<4>().0[group] = bytemuck::cast(narrow(&values));
        }

        if !is_direct {
            // `finish_float` applies the output modifiers, such as `clamp`, and flushes a denormal if the mode asks.
            let mut results = registers[target];
            if !op.has_plain_result || mode.flushes_outputs(DataType::F16) {
                results = map_each_f16(results, |value| finish_float(value, op, mode));
            }
            write_result(wave, op, half, active, results);
        }
    }
    Ok(())
}

/// [`map_pairs`] for the minimum or maximum of two `f16`.
fn select_f16_pairs(wave: &mut Wave, op: &Op, select: impl Fn(Mode, f16, f16) -> f16) -> OpResult {
    let mode = wave.mode;
    map_pairs(wave, op, |a, b, _| finish_float(select(mode, a, b), op, mode))
}

/// One word of a source that is a pair of registers. The role's bit in `select` picks the word, and its bit in
/// `negate` flips the sign. A constant stands for both words.
#[inline(always)]
fn read_word_of_pair(wave: &Wave, op: &Op, role: Role, half: usize, select: u8, negate: u8) -> Lanes {
    let operand = op.operand(role);
    let word = usize::from(role.is_set_in(select));
    let sign = u32::from(role.is_set_in(negate)) << 31;
    let words = match operand {
        // A scalar operand has a second word only when it is read as a 64-bit type.
        Operand::Scalar(_) => wave.word(operand, word, half, DataType::U64),
        Operand::Vector(_) => wave.word(operand, word, half, DataType::F32),
        _ => wave.word(operand, 0, half, DataType::F32),
    };
    per_lane(|lane| words[lane] ^ sign)
}

/// Writes the low and the high result to a pair of registers, in the active lanes of one half.
#[inline(always)]
fn write_word_pair(wave: &mut Wave, op: &Op, half: usize, results: &[Lanes; 2]) {
    for (word, values) in results.iter().enumerate() {
        wave.set_word(op.operand(Role::Dst), word, half, wave.active_lanes(half), values);
    }
}

/// `v_pk_mov_b32` takes its low result from A and its high result from B. `op_sel` picks the word of both.
fn move_pair(wave: &mut Wave, op: &Op) -> OpResult {
    for half in wave.halves() {
        // The 0 negates neither source.
        let words = [Role::A, Role::B].map(|role| read_word_of_pair(wave, op, role, half, op.modifiers.op_sel, 0));
        write_word_pair(wave, op, half, &words);
    }
    Ok(())
}

/// Carries out packed `f32` arithmetic, which is `nearest` when rounding to nearest, and `directed` in the other modes.
#[inline(always)]
fn map_f32_pairs(
    wave: &mut Wave,
    op: &Op,
    nearest: impl Fn(f32, f32, f32) -> f32,
    directed: fn(f32, f32, f32, Round) -> f32,
) -> OpResult {
    /// One result for each lane, with flushing and clamping.
    #[inline(never)]
    fn general_lanes(op: &Op, mode: Mode, sources: [Lanes; 3], function: &dyn Fn(f32, f32, f32) -> f32) -> Lanes {
        let flush = |value: f32| if mode.flushes_inputs(DataType::F32) { value.flushed() } else { value };
        per_lane(|lane| {
            let source = |index: usize| flush(f32::from_bits(sources[index][lane]));
            finish_float(function(source(0), source(1), source(2)), op, mode).to_bits()
        })
    }

    let modifiers = &op.modifiers;
    let mode = wave.mode;
    let to_nearest = mode.rounds_to_nearest(DataType::F32);
    let keeps_denormals = !mode.flushes_inputs(DataType::F32) && !mode.flushes_outputs(DataType::F32);
    let is_host_arithmetic = op.has_plain_result && to_nearest && keeps_denormals;
    let rounded = |a, b, c| if to_nearest { nearest(a, b, c) } else { directed(a, b, c, f32::rounding(mode)) };

    for half in wave.halves() {
        // Both results are computed before either is written, since a source may be the destination.
        let result = |select: u8, negate: u8| {
            let read = |role: Role| read_word_of_pair(wave, op, role, half, select, negate);
            let a = read(Role::A);
            let b = read(Role::B);
            let c = read(Role::C);
            let float = f32::from_bits;
            if is_host_arithmetic {
                per_lane(|lane| nearest(float(a[lane]), float(b[lane]), float(c[lane])).to_bits())
            } else {
                general_lanes(op, mode, [a, b, c], &rounded)
            }
        };
        let results = [result(modifiers.op_sel, modifiers.neg), result(modifiers.op_sel_hi, modifiers.abs)];
        write_word_pair(wave, op, half, &results);
    }
    Ok(())
}

/// The type of a mixed-precision result, and its place in the destination.
#[derive(Clone, Copy, PartialEq)]
enum MixedResult {
    F32,
    LowF16,
    HighF16,
}

/// An `f32` fused multiply-add whose sources may each be an `f16`, as may its result.
fn mixed_fma(wave: &mut Wave, op: &Op, result: MixedResult) -> OpResult {
    let mode = wave.mode;
    for half in wave.halves() {
        let a = read_mixed(wave, op, Role::A, half);
        let b = read_mixed(wave, op, Role::B, half);
        let c = read_mixed(wave, op, Role::C, half);
        let active = wave.active_lanes(half);
        let values = per_lane(|lane| a[lane].mul_add(b[lane], c[lane]));
        if result == MixedResult::F32 {
            write_result(wave, op, half, active, values);
            continue;
        }

        let bits = narrow(&values);
        let mut narrowed = per_lane(|lane| u32::from(bits[lane]));
        if !op.has_plain_result || mode.flushes_outputs(DataType::F16) {
            narrowed = per_lane(|lane| finish_float(f16::from_bits(bits[lane]), op, mode).raw() as u32);
        }
        write_16_bit_result(wave, op, half, active, &narrowed, result == MixedResult::HighF16);
    }
    Ok(())
}

/// A source of [`mixed_fma`]. Here `op_sel_hi` marks the source as an `f16`, `op_sel` picks its half of the register,
/// and `abs` and `neg` take the magnitude and negate, as in unpacked operations.
#[inline(always)]
fn read_mixed(wave: &Wave, op: &Op, role: Role, half: usize) -> Lanes<f32> {
    let modifiers = op.modifiers;
    let is_f16 = role.is_set_in(modifiers.op_sel_hi);
    let data_type = if is_f16 { DataType::F16 } else { DataType::F32 };
    let flushes = wave.mode.flushes_inputs(data_type);

    let mut words = wave.word(op.operand(role), 0, half, data_type);
    let values = if is_f16 {
        if flushes {
            words = map_each_f16(words, f16::flushed);
        }
        let shift = if role.is_set_in(modifiers.op_sel) { 16 } else { 0 };
        widen(&per_lane(|lane| (words[lane] >> shift) as u16))
    } else if flushes {
        per_lane(|lane| f32::from_bits(words[lane]).flushed())
    } else {
        per_lane(|lane| f32::from_bits(words[lane]))
    };

    let cleared_bit = u32::from(role.is_set_in(modifiers.abs)) << 31;
    let flipped_bit = u32::from(role.is_set_in(modifiers.neg)) << 31;
    per_lane(|lane| f32::from_bits((values[lane].to_bits() & !cleared_bit) ^ flipped_bit))
}
