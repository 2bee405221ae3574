//! Reads a vector instruction's sources, applies a function to each lane, and writes the result.
//!
//! The loop that is compiled for each operation knows only whole registers. Any other source is
//! first staged in a spare one, and any other result is committed from one, by code that all share.

use half::f16;

use crate::decode::Role;
use crate::exec::value::{Float, Value};
use crate::exec::{Op, OpResult};
use crate::wave::{DataType, FIRST_STAGING, LANES, Lanes, Mode, VectorRegisters, Wave, per_lane};

/// What a lane computes: a value, a bit of a mask, or both.
pub(super) trait Outcome {
    type Value: Value;
    /// The operand that takes the mask.
    const MASK: Option<Role>;
    fn split(self) -> (Self::Value, bool);
}

impl<T: Value> Outcome for T {
    type Value = T;
    const MASK: Option<Role> = if let DataType::Bit = T::TYPE { Some(Role::Dst) } else { None };

    #[inline(always)]
    fn split(self) -> (T, bool) {
        (self, self.raw() != 0)
    }
}

impl<T: Value> Outcome for (T, bool) {
    type Value = T;
    const MASK: Option<Role> = Some(Role::Carry);

    #[inline(always)]
    fn split(self) -> (T, bool) {
        self
    }
}

#[inline(always)]
pub(super) fn map<A: Value, B: Value, C: Value, R: Outcome>(
    wave: &mut Wave,
    op: &Op,
    function: impl Fn(A, B, C) -> R,
) -> OpResult {
    map_indexed(wave, op, |_, a, b, c| function(a, b, c))
}

/// Like [`map`], for a function that also takes the lane's number.
#[inline(always)]
pub(super) fn map_indexed<A: Value, B: Value, C: Value, R: Outcome>(
    wave: &mut Wave,
    op: &Op,
    function: impl Fn(usize, A, B, C) -> R,
) -> OpResult {
    let mut mask = 0;
    for half in wave.halves() {
        let lanes = wave.active_lanes(half);
        if lanes == 0 {
            continue;
        }
        let a = source(wave, op, Role::A, half, A::TYPE);
        let b = source(wave, op, Role::B, half, B::TYPE);
        let c = source(wave, op, Role::C, half, C::TYPE);
        let registers = &wave.vectors[half & 1];
        let mut bits = 0;
        let values = per_lane(|lane| {
            let a = read(registers, a, lane);
            let b = read(registers, b, lane);
            let c = read(registers, c, lane);
            let (value, bit) = function(LANES * half + lane, a, b, c).split();
            bits |= u32::from(bit) << lane;
            value
        });
        mask |= u64::from(bits & lanes) << (LANES * half);
        write(wave, op, half, lanes, values);
    }
    // Only now, since the second half may read the registers that take it.
    if let Some(role) = R::MASK {
        wave.set_lane_mask(op.operand(role), mask);
    }
    Ok(())
}

/// The register that holds a source as the operation is to see it; for a mask, its bits.
#[inline(always)]
fn source(wave: &mut Wave, op: &Op, role: Role, half: usize, data_type: DataType) -> usize {
    match (data_type, usize::from(op.plain_registers[role as usize])) {
        (DataType::Nothing, _) => 0,
        (DataType::Bit, _) => (wave.lane_mask(op.operand(role)) >> (LANES * half)) as usize,
        (_, register @ ..FIRST_STAGING) if !wave.mode.flushes_inputs(data_type) => register,
        _ => {
            stage(wave, op, role, half, data_type);
            spare(role)
        }
    }
}

#[inline(always)]
fn read<T: Value>(registers: &[Lanes], source: usize, lane: usize) -> T {
    T::from_raw(match T::TYPE {
        DataType::Nothing => 0,
        DataType::Bit => (source as u32 >> lane).into(),
        DataType::U64 | DataType::I64 | DataType::F64 => {
            u64::from(registers[source][lane]) | u64::from(registers[source + 1][lane]) << 32
        }
        _ => registers[source][lane].into(),
    })
}

#[inline(always)]
const fn spare(role: Role) -> usize {
    FIRST_STAGING + 2 * role as usize
}

#[inline(never)]
fn stage(wave: &mut Wave, op: &Op, role: Role, half: usize, data_type: DataType) {
    let operand = op.operand(role);
    let short = data_type.is_16_bit();
    let sign = if short { 1 << 15 } else { 1 << 31 };
    let clear = sign * u32::from(role.is_set_in(op.modifiers.abs));
    let flip = sign * u32::from(role.is_set_in(op.modifiers.neg));
    let shift = if short && role.is_set_in(op.modifiers.op_sel) { 16 } else { 0 };
    // The word with the sign in it.
    let top = usize::from(matches!(data_type, DataType::U64 | DataType::I64 | DataType::F64));
    if top == 1 {
        wave.vectors[half & 1][spare(role)] = wave.word(operand, 0, half, data_type);
    }
    let words = wave.word(operand, top, half, data_type);
    wave.vectors[half & 1][spare(role) + top] = per_lane(|lane| (words[lane] >> shift & !clear) ^ flip);
    if wave.mode.flushes_inputs(data_type) {
        change(wave, half, role, data_type, f16::flushed, f32::flushed, f64::flushed);
    }
}

/// Applies the function for its type to a float in a spare register.
#[inline(always)]
fn change(
    wave: &mut Wave,
    half: usize,
    role: Role,
    data_type: DataType,
    short: impl Fn(f16) -> f16,
    single: impl Fn(f32) -> f32,
    double: impl Fn(f64) -> f64,
) {
    let registers = &mut wave.vectors[half & 1];
    let at = spare(role);
    match data_type {
        DataType::F16 => put(registers, at, &per_lane(|lane| short(read(registers, at, lane)))),
        DataType::F32 => put(registers, at, &per_lane(|lane| single(read(registers, at, lane)))),
        DataType::F64 => put(registers, at, &per_lane(|lane| double(read(registers, at, lane)))),
        _ => {}
    }
}

#[inline(always)]
fn put<T: Value>(registers: &mut VectorRegisters, register: usize, values: &Lanes<T>) {
    registers[register] = per_lane(|lane| values[lane].raw() as u32);
    if matches!(T::TYPE, DataType::U64 | DataType::I64 | DataType::F64) {
        registers[register + 1] = per_lane(|lane| (values[lane].raw() >> 32) as u32);
    }
}

#[inline(always)]
pub(super) fn write<T: Value>(wave: &mut Wave, op: &Op, half: usize, lanes: u32, values: Lanes<T>) {
    if matches!(T::TYPE, DataType::Nothing | DataType::Bit) {
        return;
    }
    let register = usize::from(op.plain_registers[Role::Dst as usize]);
    let direct =
        size_of::<T>() >= 4 && register < FIRST_STAGING && lanes == u32::MAX && !wave.mode.flushes_outputs(T::TYPE);
    put(&mut wave.vectors[half & 1], if direct { register } else { spare(Role::Dst) }, &values);
    if !direct {
        commit(wave, op, half, lanes, T::TYPE);
    }
}

#[inline(never)]
fn commit(wave: &mut Wave, op: &Op, half: usize, lanes: u32, data_type: DataType) {
    let dst = op.operand(Role::Dst);
    let mode = wave.mode;
    if !op.has_plain_result || mode.flushes_outputs(data_type) {
        change(
            wave,
            half,
            Role::Dst,
            data_type,
            |x| finish(x, op, mode),
            |x| finish(x, op, mode),
            |x| finish(x, op, mode),
        );
    }
    let low = wave.vectors[half & 1][spare(Role::Dst)];
    match data_type {
        DataType::B16 | DataType::F16 | DataType::Bf16 => {
            write_short(wave, op, half, lanes, &low, Role::Dst.is_set_in(op.modifiers.op_sel))
        }
        _ => wave.set_word(dst, 0, half, lanes, &low),
    }
    if matches!(data_type, DataType::U64 | DataType::I64 | DataType::F64) {
        let high = wave.vectors[half & 1][spare(Role::Dst) + 1];
        wave.set_word(dst, 1, half, lanes, &high);
    }
}

/// Writes one half of each lane's register, and keeps or clears the other.
#[inline(never)]
pub(super) fn write_short(wave: &mut Wave, op: &Op, half: usize, lanes: u32, values: &Lanes, high: bool) {
    let dst = op.operand(Role::Dst);
    let shift = if high { 16 } else { 0 };
    let old = wave.word(dst, 0, half, DataType::B32);
    let kept = if op.clears_other_half { 0 } else { !(0xffff << shift) };
    wave.set_word(dst, 0, half, lanes, &per_lane(|lane| old[lane] & kept | values[lane] << shift));
}

/// Scales, clamps and flushes a result, as the instruction and the mode ask.
#[inline(always)]
pub(super) fn finish<T: Float>(mut value: T, op: &Op, mode: Mode) -> T {
    let flush = mode.flushes_outputs(T::TYPE);
    // Scaling is no IEEE operation, and the hardware skips it where IEEE results are expected.
    if op.modifiers.omod != 0 && flush && !mode.ieee() {
        value = value.map(|value| value * [1.0, 2.0, 4.0, 0.5][usize::from(op.modifiers.omod)] + 0.0);
    }
    if op.modifiers.clamp && (mode.clamps_nan_to_zero() || !value.nan()) {
        value = value.map(|value| if value > 0.0 { value.min(1.0) } else { 0.0 });
    }
    if flush { value.flushed() } else { value }
}
