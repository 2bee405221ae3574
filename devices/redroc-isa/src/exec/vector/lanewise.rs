//! Reads a vector instruction's sources, applies a function to each lane, and writes the result.
//!
//! The loop that is compiled for each operation knows only whole registers. Any other source is
//! first staged in a spare one, and any other result is committed from one, by code that all share.

use half::f16;

use crate::decode::Role;
use crate::exec::value::{Float, Value};
use crate::exec::{Op, Step};
use crate::wave::{Kind, LANES, Lanes, Mode, Registers, SPARE, Wave, each};

/// What a lane computes: a value, a bit of a mask, or both.
pub(super) trait Outcome {
    type Value: Value;
    /// The operand that takes the mask.
    const MASK: Option<Role>;
    fn split(self) -> (Self::Value, bool);
}

impl<T: Value> Outcome for T {
    type Value = T;
    const MASK: Option<Role> = if let Kind::Bit = T::KIND { Some(Role::Dst) } else { None };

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
) -> Step {
    map_indexed(wave, op, |_, a, b, c| function(a, b, c))
}

/// Like [`map`], for a function that also takes the lane's number.
#[inline(always)]
pub(super) fn map_indexed<A: Value, B: Value, C: Value, R: Outcome>(
    wave: &mut Wave,
    op: &Op,
    function: impl Fn(usize, A, B, C) -> R,
) -> Step {
    let mut mask = 0;
    for half in wave.halves() {
        let lanes = wave.active(half);
        if lanes == 0 {
            continue;
        }
        let a = source(wave, op, Role::A, half, A::KIND);
        let b = source(wave, op, Role::B, half, B::KIND);
        let c = source(wave, op, Role::C, half, C::KIND);
        let registers = &wave.vectors[half & 1];
        let mut bits = 0;
        let values = each(|lane| {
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
        wave.set_mask(op.operand(role), mask);
    }
    Ok(())
}

/// The register that holds a source as the operation is to see it; for a mask, its bits.
#[inline(always)]
fn source(wave: &mut Wave, op: &Op, role: Role, half: usize, kind: Kind) -> usize {
    match (kind, usize::from(op.plain[role as usize])) {
        (Kind::Nothing, _) => 0,
        (Kind::Bit, _) => (wave.mask(op.operand(role)) >> (LANES * half)) as usize,
        (_, register @ ..SPARE) if !wave.mode.flushes_inputs(kind) => register,
        _ => {
            stage(wave, op, role, half, kind);
            spare(role)
        }
    }
}

#[inline(always)]
fn read<T: Value>(registers: &[Lanes], source: usize, lane: usize) -> T {
    T::from_raw(match T::KIND {
        Kind::Nothing => 0,
        Kind::Bit => (source as u32 >> lane).into(),
        Kind::U64 | Kind::I64 | Kind::F64 => {
            u64::from(registers[source][lane]) | u64::from(registers[source + 1][lane]) << 32
        }
        _ => registers[source][lane].into(),
    })
}

#[inline(always)]
const fn spare(role: Role) -> usize {
    SPARE + 2 * role as usize
}

#[inline(never)]
fn stage(wave: &mut Wave, op: &Op, role: Role, half: usize, kind: Kind) {
    let operand = op.operand(role);
    let short = matches!(kind, Kind::B16 | Kind::F16 | Kind::Bf16);
    let sign = if short { 1 << 15 } else { 1 << 31 };
    let clear = sign * u32::from(role.of(op.modifiers.abs));
    let flip = sign * u32::from(role.of(op.modifiers.neg));
    let shift = if short && role.of(op.modifiers.op_sel) { 16 } else { 0 };
    // The word with the sign in it.
    let top = usize::from(matches!(kind, Kind::U64 | Kind::I64 | Kind::F64));
    if top == 1 {
        wave.vectors[half & 1][spare(role)] = wave.word(operand, 0, half, kind);
    }
    let words = wave.word(operand, top, half, kind);
    wave.vectors[half & 1][spare(role) + top] = each(|lane| (words[lane] >> shift & !clear) ^ flip);
    if wave.mode.flushes_inputs(kind) {
        change(wave, half, role, kind, f16::flushed, f32::flushed, f64::flushed);
    }
}

/// Applies the function for its type to a float in a spare register.
#[inline(always)]
fn change(
    wave: &mut Wave,
    half: usize,
    role: Role,
    kind: Kind,
    short: impl Fn(f16) -> f16,
    single: impl Fn(f32) -> f32,
    double: impl Fn(f64) -> f64,
) {
    let registers = &mut wave.vectors[half & 1];
    let at = spare(role);
    match kind {
        Kind::F16 => put(registers, at, &each(|lane| short(read(registers, at, lane)))),
        Kind::F32 => put(registers, at, &each(|lane| single(read(registers, at, lane)))),
        Kind::F64 => put(registers, at, &each(|lane| double(read(registers, at, lane)))),
        _ => {}
    }
}

#[inline(always)]
fn put<T: Value>(registers: &mut Registers, register: usize, values: &Lanes<T>) {
    registers[register] = each(|lane| values[lane].raw() as u32);
    if matches!(T::KIND, Kind::U64 | Kind::I64 | Kind::F64) {
        registers[register + 1] = each(|lane| (values[lane].raw() >> 32) as u32);
    }
}

#[inline(always)]
pub(super) fn write<T: Value>(wave: &mut Wave, op: &Op, half: usize, lanes: u32, values: Lanes<T>) {
    if matches!(T::KIND, Kind::Nothing | Kind::Bit) {
        return;
    }
    let register = usize::from(op.plain[Role::Dst as usize]);
    let direct = size_of::<T>() >= 4 && register < SPARE && lanes == u32::MAX && !wave.mode.flushes_outputs(T::KIND);
    put(&mut wave.vectors[half & 1], if direct { register } else { spare(Role::Dst) }, &values);
    if !direct {
        commit(wave, op, half, lanes, T::KIND);
    }
}

#[inline(never)]
fn commit(wave: &mut Wave, op: &Op, half: usize, lanes: u32, kind: Kind) {
    let dst = op.operand(Role::Dst);
    let mode = wave.mode;
    if !op.plain_result || mode.flushes_outputs(kind) {
        change(wave, half, Role::Dst, kind, |x| finish(x, op, mode), |x| finish(x, op, mode), |x| finish(x, op, mode));
    }
    let low = wave.vectors[half & 1][spare(Role::Dst)];
    match kind {
        Kind::B16 | Kind::F16 | Kind::Bf16 => {
            write_short(wave, op, half, lanes, &low, Role::Dst.of(op.modifiers.op_sel))
        }
        _ => wave.set_word(dst, 0, half, lanes, &low),
    }
    if matches!(kind, Kind::U64 | Kind::I64 | Kind::F64) {
        let high = wave.vectors[half & 1][spare(Role::Dst) + 1];
        wave.set_word(dst, 1, half, lanes, &high);
    }
}

/// Writes one half of each lane's register, and keeps or clears the other.
#[inline(never)]
pub(super) fn write_short(wave: &mut Wave, op: &Op, half: usize, lanes: u32, values: &Lanes, high: bool) {
    let dst = op.operand(Role::Dst);
    let shift = if high { 16 } else { 0 };
    let old = wave.word(dst, 0, half, Kind::B32);
    let kept = if op.clears_rest { 0 } else { !(0xffff << shift) };
    wave.set_word(dst, 0, half, lanes, &each(|lane| old[lane] & kept | values[lane] << shift));
}

/// Scales, clamps and flushes a result, as the instruction and the mode ask.
#[inline(always)]
pub(super) fn finish<T: Float>(mut value: T, op: &Op, mode: Mode) -> T {
    let flush = mode.flushes_outputs(T::KIND);
    // Scaling is no IEEE operation, and the hardware skips it where IEEE results are expected.
    if op.modifiers.omod != 0 && flush && !mode.ieee() {
        value = value.map(|value| value * [1.0, 2.0, 4.0, 0.5][usize::from(op.modifiers.omod)] + 0.0);
    }
    if op.modifiers.clamp && (mode.clamps_nan_to_zero() || !value.nan()) {
        value = value.map(|value| if value > 0.0 { value.min(1.0) } else { 0.0 });
    }
    if flush { value.flushed() } else { value }
}
