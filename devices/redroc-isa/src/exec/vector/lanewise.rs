//! Reads a vector instruction's sources, applies a function to each lane, and writes the result.

use half::f16;

use crate::decode::Role;
use crate::exec::value::{Float, Value};
use crate::exec::{Op, Step};
use crate::wave::{Kind, LANES, Lanes, Mode, Wave, each};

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
        let (a, b, c) = (
            read::<A>(wave, op, Role::A, half),
            read::<B>(wave, op, Role::B, half),
            read::<C>(wave, op, Role::C, half),
        );
        let mut bits = 0;
        let values = each(|lane| {
            let (value, bit) = function(LANES * half + lane, a[lane], b[lane], c[lane]).split();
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

#[inline(always)]
fn read<T: Value>(wave: &Wave, op: &Op, role: Role, half: usize) -> Lanes<T> {
    let operand = op.operand(role);
    let plain = op.plain_sources && !wave.mode.flushes_inputs(T::KIND);
    match T::KIND {
        Kind::Nothing => [T::default(); LANES],
        Kind::Bit => {
            let bits = (wave.mask(operand) >> (LANES * half)) as u32;
            each(|lane| T::from_raw((bits >> lane).into()))
        }
        Kind::B32 | Kind::F32 if plain => {
            let words = wave.word(operand, 0, half, T::KIND);
            each(|lane| T::from_raw(words[lane].into()))
        }
        Kind::U64 | Kind::I64 | Kind::F64 => {
            let doubles = read_double(wave, op, role, half, T::KIND);
            each(|lane| T::from_raw(doubles[lane]))
        }
        _ => {
            let words = read_modified(wave, op, role, half, T::KIND);
            each(|lane| T::from_raw(words[lane].into()))
        }
    }
}

/// The bits to clear and the bits to flip for a source's `abs` and `neg`.
#[inline(always)]
fn sign_changes(op: &Op, role: Role, sign: u64) -> (u64, u64) {
    (sign * u64::from(role.of(op.modifiers.abs)), sign * u64::from(role.of(op.modifiers.neg)))
}

#[inline(never)]
fn read_modified(wave: &Wave, op: &Op, role: Role, half: usize, kind: Kind) -> Lanes {
    let words = wave.word(op.operand(role), 0, half, kind);
    let short = matches!(kind, Kind::B16 | Kind::F16 | Kind::Bf16);
    let shift = if short && role.of(op.modifiers.op_sel) { 16 } else { 0 };
    let (clear, flip) = sign_changes(op, role, if short { f16::SIGN } else { f32::SIGN });
    let words = each(|lane| (words[lane] >> shift & !clear as u32) ^ flip as u32);
    match kind {
        _ if !wave.mode.flushes_inputs(kind) => words,
        Kind::F16 => words.map(|word| f16::from_raw(word.into()).flushed().raw() as u32),
        _ => words.map(|word| f32::from_bits(word).flushed().to_bits()),
    }
}

#[inline(never)]
fn read_double(wave: &Wave, op: &Op, role: Role, half: usize, kind: Kind) -> Lanes<u64> {
    let doubles = wave.double(op.operand(role), half, kind);
    let (clear, flip) = sign_changes(op, role, f64::SIGN);
    let doubles = each(|lane| (doubles[lane] & !clear) ^ flip);
    if wave.mode.flushes_inputs(kind) { doubles.map(|bits| f64::from_bits(bits).flushed().to_bits()) } else { doubles }
}

#[inline(always)]
pub(super) fn write<T: Value>(wave: &mut Wave, op: &Op, half: usize, lanes: u32, values: Lanes<T>) {
    if matches!(T::KIND, Kind::Nothing | Kind::Bit) {
        return;
    }
    let mut raw = each(|lane| values[lane].raw());
    if matches!(T::KIND, Kind::F16 | Kind::F32 | Kind::F64) && (!op.plain_result || wave.mode.flushes_outputs(T::KIND))
    {
        return write_finished(wave, op, half, lanes, T::KIND, &mut raw);
    }
    write_raw(wave, op, half, lanes, T::KIND, |lane| values[lane].raw());
}

#[inline(always)]
fn write_raw(wave: &mut Wave, op: &Op, half: usize, lanes: u32, kind: Kind, raw: impl Fn(usize) -> u64) {
    let (dst, low) = (op.operand(Role::Dst), each(|lane| raw(lane) as u32));
    match kind {
        Kind::B16 | Kind::F16 | Kind::Bf16 => {
            write_short(wave, op, half, lanes, &low, Role::Dst.of(op.modifiers.op_sel))
        }
        Kind::U64 | Kind::I64 | Kind::F64 => {
            wave.set_word(dst, 0, half, lanes, &low);
            wave.set_word(dst, 1, half, lanes, &each(|lane| (raw(lane) >> 32) as u32));
        }
        _ => wave.set_word(dst, 0, half, lanes, &low),
    }
}

/// Writes one half of each lane's register, and keeps or clears the other.
#[inline(never)]
pub(super) fn write_short(wave: &mut Wave, op: &Op, half: usize, lanes: u32, values: &Lanes, high: bool) {
    let (dst, shift) = (op.operand(Role::Dst), if high { 16 } else { 0 });
    let old = wave.word(dst, 0, half, Kind::B32);
    let kept = if op.clears_rest { 0 } else { !(0xffff << shift) };
    wave.set_word(dst, 0, half, lanes, &each(|lane| old[lane] & kept | values[lane] << shift));
}

#[inline(never)]
fn write_finished(wave: &mut Wave, op: &Op, half: usize, lanes: u32, kind: Kind, raw: &mut Lanes<u64>) {
    for bits in raw.iter_mut() {
        *bits = match kind {
            Kind::F16 => finish(f16::from_raw(*bits), op, wave.mode).raw(),
            Kind::F32 => finish(f32::from_raw(*bits), op, wave.mode).raw(),
            _ => finish(f64::from_raw(*bits), op, wave.mode).raw(),
        };
    }
    write_raw(wave, op, half, lanes, kind, |lane| raw[lane]);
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
