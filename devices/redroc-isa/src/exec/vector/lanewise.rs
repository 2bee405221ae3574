//! The loop that most emulated vector instructions share: it reads the sources, applies a function to each lane, and
//! writes the result.
//!
//! [`map`] is inlined into hundreds of handlers, so its loop knows only the common case: *plain* registers, which are
//! whole vector registers with no modifiers. Every other case goes through a pair of *staging* registers, by code that
//! all handlers share:
//!
//! ```text
//! a plain register ──────────────────►┐                  ┌──► a plain register, if all lanes are active
//!                                     ├─► the function ──┤
//! any other source ─► stage ─► staging┘                  └──► staging ─► commit ─► any other destination
//! ```
//!
//! [`stage`] broadcasts constants and scalar registers, picks halves, applies `abs` and `neg`, and flushes denormals.
//! [`commit`] scales, clamps and flushes the result, and writes only the active lanes.
//!
//! A wave is processed one *half*, or 32 lanes, at a time. A `Role` names an operand: a source (`A`, `B`, `C`) or the
//! destination (`Dst`).

use half::f16;

use crate::decode::{Operand, Role};
use crate::exec::value::{Float, Value};
use crate::exec::{Op, OpResult};
use crate::wave::{DataType, FIRST_STAGING, LANES, Lanes, Mode, VectorRegisters, Wave, per_lane};

/// What a lane computes: a value for the destination, a `bool` for a destination that is a mask, or a value and a
/// `bool` for the destination and the carry.
pub(super) trait LaneResult {
    type Value: Value;
    /// The operand that takes a bit from each lane, if any does.
    const MASK_ROLE: Option<Role>;
    /// The value, and the bit for the mask.
    fn split(self) -> (Self::Value, bool);
}

impl<T: Value> LaneResult for T {
    type Value = T;
    const MASK_ROLE: Option<Role> = if let DataType::Bit = T::TYPE { Some(Role::Dst) } else { None };

    #[inline(always)]
    fn split(self) -> (T, bool) {
        (self, self.raw() != 0)
    }
}

impl<T: Value> LaneResult for (T, bool) {
    type Value = T;
    const MASK_ROLE: Option<Role> = Some(Role::Carry);

    #[inline(always)]
    fn split(self) -> (T, bool) {
        self
    }
}

/// Carries an op out by applying `function` to each active lane's sources. A source that the op lacks has type `()`.
#[inline(always)]
pub(super) fn map<A: Value, B: Value, C: Value, R: LaneResult>(
    wave: &mut Wave,
    op: &Op,
    function: impl Fn(A, B, C) -> R,
) -> OpResult {
    map_indexed(wave, op, |_, a, b, c| function(a, b, c))
}

/// Like [`map`], for a function that also takes the lane's number in the wave.
///
/// The function runs on inactive lanes too, so that the loop has no branch, and must not panic on any values.
#[inline(always)]
pub(super) fn map_indexed<A: Value, B: Value, C: Value, R: LaneResult>(
    wave: &mut Wave,
    op: &Op,
    function: impl Fn(usize, A, B, C) -> R,
) -> OpResult {
    let mut result_mask = 0;
    for half in wave.halves() {
        let active = wave.active_lanes(half);
        if active == 0 {
            continue;
        }
        let a = prepare_source(wave, op, Role::A, half, A::TYPE);
        let b = prepare_source(wave, op, Role::B, half, B::TYPE);
        let c = prepare_source(wave, op, Role::C, half, C::TYPE);

        // `half & 1` changes nothing, but spares a bounds check.
        let registers = &wave.vectors[half & 1];
        let mut result_bits = 0;
        let values = per_lane(|lane| {
            let a = read_lane(registers, a, lane);
            let b = read_lane(registers, b, lane);
            let c = read_lane(registers, c, lane);
            let (value, bit) = function(LANES * half + lane, a, b, c).split();
            result_bits |= u32::from(bit) << lane;
            value
        });

        result_mask |= u64::from(result_bits & active) << (LANES * half);
        write_result(wave, op, half, active, values);
    }

    // The mask is written last, since the second half may read the registers that take it.
    if let Some(role) = R::MASK_ROLE {
        wave.set_lane_mask(op.operand(role), result_mask);
    }
    Ok(())
}

/// Reads a source in all lanes of one half, with its modifiers applied, for a handler that cannot use [`map`].
#[inline(always)]
pub(super) fn read_source<T: Value>(wave: &mut Wave, op: &Op, role: Role, half: usize) -> Lanes<T> {
    let source = prepare_source(wave, op, role, half, T::TYPE);
    per_lane(|lane| read_lane(&wave.vectors[half & 1], source, lane))
}

/// Returns what [`read_lane`] needs to read a source: the number of a register that holds it as the operation is to
/// see it, staging it if need be. For a source that is a mask, it returns this half's bits instead.
#[inline(always)]
fn prepare_source(wave: &mut Wave, op: &Op, role: Role, half: usize, data_type: DataType) -> usize {
    match (data_type, usize::from(op.plain_registers[role as usize])) {
        (DataType::Nothing, _) => 0,
        (DataType::Bit, _) => (wave.lane_mask(op.operand(role)) >> (LANES * half)) as usize,
        // `plain_registers` has `u16::MAX` for a source that is not plain. The range excludes that, and also spares the
        // loop its bounds checks.
        (_, register @ ..FIRST_STAGING) if !wave.mode.flushes_inputs(data_type) => register,
        _ => {
            let is_word = matches!(data_type, DataType::B32 | DataType::F32) && !wave.mode.flushes_inputs(data_type);
            if !(is_word && stage_uniform_word(wave, op, role, half)) {
                stage(wave, op, role, half, data_type);
            }
            staging_register(role)
        }
    }
}

/// Reads one lane's value. `source` is a register's number, or for a `bool` the bits of a mask.
#[inline(always)]
fn read_lane<T: Value>(registers: &[Lanes], source: usize, lane: usize) -> T {
    T::from_raw(match T::TYPE {
        DataType::Nothing => 0,
        DataType::Bit => (source as u32 >> lane).into(),
        DataType::U64 | DataType::I64 | DataType::F64 => {
            u64::from(registers[source][lane]) | (u64::from(registers[source + 1][lane]) << 32)
        }
        _ => registers[source][lane].into(),
    })
}

/// Writes all lanes of a register, or of a pair for a 64-bit type.
#[inline(always)]
fn write_all_lanes<T: Value>(registers: &mut VectorRegisters, register: usize, values: &Lanes<T>) {
    registers[register] = per_lane(|lane| values[lane].raw() as u32);
    if T::TYPE.is_64_bit() {
        registers[register + 1] = per_lane(|lane| (values[lane].raw() >> 32) as u32);
    }
}

/// The first of a role's pair of staging registers.
#[inline(always)]
pub(super) const fn staging_register(role: Role) -> usize {
    FIRST_STAGING + 2 * role as usize
}

/// Does the work of [`stage`] in its commonest case, which is a 32-bit scalar register, integer or literal with no
/// modifier. Returns `false` for any other source.
#[inline(never)]
fn stage_uniform_word(wave: &mut Wave, op: &Op, role: Role, half: usize) -> bool {
    let word = match op.operand(role) {
        _ if role.is_set_in(op.modifiers.abs | op.modifiers.neg) => return false,
        Operand::Scalar(register) => wave.scalars[usize::from(register)],
        Operand::Integer(value) => value as u32,
        Operand::Literal(bits) => bits,
        _ => return false,
    };
    wave.vectors[half & 1][staging_register(role)] = [word; LANES];
    true
}

/// Puts a source in its staging registers, with its modifiers applied. `op_sel` picks the high 16 bits of a register.
#[inline(never)]
fn stage(wave: &mut Wave, op: &Op, role: Role, half: usize, data_type: DataType) {
    let operand = op.operand(role);
    let staging = staging_register(role);
    let is_16_bit = data_type.is_16_bit();
    let sign_bit = if is_16_bit { 1 << 15 } else { 1 << 31 };
    let cleared_bit = sign_bit * u32::from(role.is_set_in(op.modifiers.abs));
    let flipped_bit = sign_bit * u32::from(role.is_set_in(op.modifiers.neg));
    let shift = if is_16_bit && role.is_set_in(op.modifiers.op_sel) { 16 } else { 0 };

    // The modifiers change only the word that has the sign.
    // That is word 1 of a 64-bit value, whose word 0 is copied as it is, and word 0 of any other.
    let sign_word = usize::from(data_type.is_64_bit());
    if sign_word == 1 {
        wave.vectors[half & 1][staging] = wave.word(operand, 0, half, data_type);
    }
    let modify = |word: u32| ((word >> shift) & !cleared_bit) ^ flipped_bit;
    wave.vectors[half & 1][staging + sign_word] = match operand {
        Operand::Vector(first) => {
            let words = &wave.vectors[half & 1][usize::from(first) + sign_word];
            per_lane(|lane| modify(words[lane]))
        }
        uniform => [modify((wave.scalar(uniform, data_type) >> (32 * sign_word)) as u32); LANES],
    };

    if wave.mode.flushes_inputs(data_type) {
        map_staged_floats(wave, half, role, data_type, f16::flushed, f32::flushed, f64::flushed);
    }
}

/// If `data_type` is a float, applies the function for that type to the values in a role's staging registers.
#[inline(always)]
fn map_staged_floats(
    wave: &mut Wave,
    half: usize,
    role: Role,
    data_type: DataType,
    on_f16: impl Fn(f16) -> f16,
    on_f32: impl Fn(f32) -> f32,
    on_f64: impl Fn(f64) -> f64,
) {
    #[inline(always)]
    fn map_register<T: Value>(registers: &mut VectorRegisters, register: usize, function: impl Fn(T) -> T) {
        let values = per_lane(|lane| function(read_lane(registers, register, lane)));
        write_all_lanes(registers, register, &values);
    }

    let registers = &mut wave.vectors[half & 1];
    let staging = staging_register(role);
    match data_type {
        DataType::F16 => map_register(registers, staging, on_f16),
        DataType::F32 => map_register(registers, staging, on_f32),
        DataType::F64 => map_register(registers, staging, on_f64),
        _ => {}
    }
}

/// Writes an op's results to its destination, in the `active` lanes of one half, with the output modifiers applied.
#[inline(always)]
pub(super) fn write_result<T: Value>(wave: &mut Wave, op: &Op, half: usize, active: u32, values: Lanes<T>) {
    // A `bool` result goes to a lane mask, which the caller writes.
    if matches!(T::TYPE, DataType::Nothing | DataType::Bit) {
        return;
    }
    let register = usize::from(op.plain_registers[Role::Dst as usize]);
    // A direct write replaces the whole register in every lane. So a result of less than a word, or an inactive lane,
    // needs `commit`, as does a destination that is not plain, whose number is above all real ones.
    let fills_plain_register = size_of::<T>() >= 4 && register < FIRST_STAGING && active == u32::MAX;
    let is_direct = fills_plain_register && !wave.mode.flushes_outputs(T::TYPE);

    let target = if is_direct { register } else { staging_register(Role::Dst) };
    write_all_lanes(&mut wave.vectors[half & 1], target, &values);
    if !is_direct {
        commit(wave, op, half, active, T::TYPE);
    }
}

/// Moves a result from its staging registers to the destination.
#[inline(never)]
fn commit(wave: &mut Wave, op: &Op, half: usize, active: u32, data_type: DataType) {
    let mode = wave.mode;
    if !op.has_plain_result || mode.flushes_outputs(data_type) {
        map_staged_floats(
            wave,
            half,
            Role::Dst,
            data_type,
            |value| finish_float(value, op, mode),
            |value| finish_float(value, op, mode),
            |value| finish_float(value, op, mode),
        );
    }

    let dst = op.operand(Role::Dst);
    let staging = staging_register(Role::Dst);
    let low_words = wave.vectors[half & 1][staging];
    if data_type.is_16_bit() {
        write_16_bit_result(wave, op, half, active, &low_words, Role::Dst.is_set_in(op.modifiers.op_sel));
    } else {
        wave.set_word(dst, 0, half, active, &low_words);
    }
    if data_type.is_64_bit() {
        let high_words = wave.vectors[half & 1][staging + 1];
        wave.set_word(dst, 1, half, active, &high_words);
    }
}

/// Writes the low or the high 16 bits of each active lane's destination, and keeps or clears the other 16.
#[inline(never)]
pub(super) fn write_16_bit_result(wave: &mut Wave, op: &Op, half: usize, active: u32, values: &Lanes, is_high: bool) {
    let dst = op.operand(Role::Dst);
    let shift = if is_high { 16 } else { 0 };
    let old = wave.word(dst, 0, half, DataType::B32);
    let kept_bits = if op.clears_other_half { 0 } else { !(0xffff << shift) };
    wave.set_word(dst, 0, half, active, &per_lane(|lane| old[lane] & kept_bits | (values[lane] << shift)));
}

/// Scales, clamps and flushes a floating-point result, as the instruction and the mode ask. The modifier `omod` scales
/// it, and `clamp` limits it to the range from 0 to 1.
#[inline(always)]
pub(in crate::exec) fn finish_float<T: Float>(mut value: T, op: &Op, mode: Mode) -> T {
    const OMOD_FACTORS: [f64; 4] = [1.0, 2.0, 4.0, 0.5];

    let flushes = mode.flushes_outputs(T::TYPE);
    // Scaling is no IEEE operation, and the hardware skips it where IEEE results are expected.
    if op.modifiers.omod != 0 && flushes && !mode.ieee() {
        // Adding zero turns −0 into +0.
        value = value.via_f64(|value| value * OMOD_FACTORS[usize::from(op.modifiers.omod)] + 0.0);
    }
    if op.modifiers.clamp && (mode.clamps_nan_to_zero() || !value.is_nan()) {
        // A NaN fails the comparison, and so becomes zero.
        value = value.via_f64(|value| if value > 0.0 { value.min(1.0) } else { 0.0 });
    }
    if flushes { value.flushed() } else { value }
}
