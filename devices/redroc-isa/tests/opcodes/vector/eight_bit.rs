//! Tests the emulator's conversions to and from the two 8-bit floats, whose formats differ between CDNA 3 and RDNA 4.
//!
//! Each case starts from a wave with four random vector registers, and `rig.check` requires the instruction to turn it
//! into exactly the expected state.
//!
//! `fp8` has 4 exponent bits and 3 fraction bits, and `bf8` has 5 and 2. In a mnemonic, `pk` converts two values and
//! `sr` rounds stochastically. A format's `decode` turns bits into an `f64`, and `encode` rounds one back to nearest.

use std::ops::Range;

use crate::harness::encode::{LongFields, vgpr};
use crate::harness::{Cases, FloatResult, Place, Random, Rig};
use crate::numbers::{F32, Format, SINGLE, ones, power_of_two};

/// A pair of vector registers. The sources are `v0` and `v1`.
const DESTINATION: usize = 2;

pub fn cases(cases: &mut Cases) {
    let Some([fp8, bf8]) = cases.target.generation.float8_formats else { return };
    for (name, format) in [("fp8", fp8), ("bf8", bf8)] {
        cases.add(&format!("v_cvt_f32_{name}"), move |rig| check_widening(rig, format, 1));
        cases.add(&format!("v_cvt_pk_f32_{name}"), move |rig| check_widening(rig, format, 2));
        cases.add(&format!("v_cvt_pk_{name}_f32"), move |rig| check_narrowing(rig, format));
        cases.add(&format!("v_cvt_sr_{name}_f32"), move |rig| check_stochastic_rounding(rig, format));
    }
}

/// The instructions that widen `count` bytes, from `first_byte` of `v0` on.
fn widening_instructions(rig: &Rig, count: usize, first_byte: usize) -> Vec<Vec<u32>> {
    // The operand code that announces a word of byte selectors (SDWA), and that word's choice of the whole result.
    const SDWA: u32 = 249;
    const WHOLE_DESTINATION: u32 = 6 << 8;
    let short = |source| rig.target.short(rig.opcode, DESTINATION, source, 0);

    let selecting = if rig.target.generation.has_sdwa {
        // Selectors 0 to 3 are the bytes, and 4 and 5 the halves.
        let selector = if count == 1 { first_byte } else { 4 + first_byte / 2 } as u32;
        [short(SDWA), vec![(selector << 16) | WHOLE_DESTINATION]].concat()
    } else {
        // Bit 0 of `op_sel` chooses the half, and bit 1 the byte in it.
        let op_sel = [0b00, 0b10, 0b01, 0b11][first_byte];
        let fields = LongFields { destination: DESTINATION, sources: [vgpr(0), 0, 0], op_sel, ..Default::default() };
        rig.target.long(rig.opcode, fields)
    };
    match (count, first_byte) {
        (_, 0) => vec![selecting, short(vgpr(0))],
        // Adding 128 to a register's number names its high half.
        (2, _) if rig.target.generation.has_half_registers => vec![selecting, short(vgpr(128))],
        _ => vec![selecting],
    }
}

/// Widens `count` bytes at a time, from each position in a register.
fn check_widening(rig: &mut Rig, format: Format, count: usize) {
    for first_byte in (0..4).step_by(count) {
        for body in widening_instructions(rig, count, first_byte) {
            check_every_value(rig, &body, format, first_byte..first_byte + count);
        }
    }
}

/// Requires that `body` widens these bytes of `v0`, each of which takes every 8-bit value in some lane of some trial.
fn check_every_value(rig: &mut Rig, body: &[u32], format: Format, bytes: Range<usize>) {
    for first_value in (0..256).step_by(rig.target.lanes) {
        let mut before = rig.state(4);
        before.exec = rig.target.all_lanes();
        for lane in 0..before.lanes {
            // `Place::element(register, bits, n)` is the `n`th value of `bits` bits from the bottom of `register`.
            for byte in 0..4 {
                before.vectors.set(Place::element(0, 8, byte), lane, (first_value + lane + 64 * byte) as u64);
            }
        }

        let mut expected = before.clone();
        let mut floats = Vec::new();
        for (index, byte) in bytes.clone().enumerate() {
            let place = Place::element(DESTINATION, 32, index);
            for lane in before.active_lanes() {
                let value = format.decode(before.vectors.get(Place::element(0, 8, byte), lane));
                expected.vectors.set(place, lane, SINGLE.encode(value));
            }
            floats.push(FloatResult { place, format: SINGLE, ulps: 0 });
        }
        rig.check_floats(body, &before, expected, &floats);
    }
}

/// The bits of an `f32` that is *awkward* (an edge case, a value of modest size, or any bits), or else on or beside the
/// midpoint between two 8-bit values.
fn near_a_tie(random: &mut Random, format: Format) -> u64 {
    if random.one_in(3) {
        return random.awkward(F32);
    }
    let greatest = format.greatest_finite();
    let lower = if random.one_in(8) { greatest } else { random.below(greatest as usize) as u64 };
    // Above the greatest value, the step to overflow is as large as the one before.
    let step_start = lower.min(greatest - 1);
    let midpoint = format.decode(lower) + (format.decode(step_start + 1) - format.decode(step_start)) / 2.0;
    // The midpoint, or the `f32` just below or above it, with either sign.
    (SINGLE.encode(midpoint) + random.below(3) as u64 - 1) | random.bits() & SINGLE.sign_bit()
}

/// Rounds two values to nearest, into the half of the destination that `op_sel` chooses.
fn check_narrowing(rig: &mut Rig, format: Format) {
    /// The bit of the MODE register, `FP16_OVFL`, with which a finite value that is too large gives the greatest one.
    const SATURATES: u32 = 1 << 23;
    let greatest = format.decode(format.greatest_finite());

    for (half, saturates) in [(0, false), (1, false), (0, false), (1, false), (0, true), (1, true)] {
        let mut before = rig.state(4);
        let limit = if saturates { greatest } else { f64::INFINITY };
        if saturates {
            before.mode |= SATURATES;
        }
        for lane in 0..before.lanes {
            for register in 0..2 {
                let bits = near_a_tie(&mut rig.random, format);
                // What saturation makes of infinity is not tested.
                let is_left_out = saturates && SINGLE.decode(bits).is_infinite();
                before.vectors.set_word(register, lane, if is_left_out { 0 } else { bits as u32 });
            }
        }
        let mut expected = before.clone();
        for lane in before.active_lanes() {
            for register in 0..2 {
                let value = SINGLE.decode(before.vectors.word(register, lane).into());
                let narrowed = format.encode(value.clamp(-limit, limit));
                expected.vectors.set(Place::element(DESTINATION, 8, 2 * half + register), lane, narrowed);
            }
        }
        let results = [0, 1].map(|byte| Place::element(DESTINATION, 8, 2 * half + byte));
        let floats = results.map(|place| FloatResult { place, format, ulps: 0 });
        // Bit 3 of `op_sel` is the destination's.
        rig.check_floats(&two_sources(rig, (half as u32) << 3), &before, expected, &floats);
    }
}

/// Adds the top bits of the second source to the fraction bits that are about to be cut off, and writes the byte that
/// `op_sel` chooses. Only normal results are tested: the manual does not say how the bits line up for subnormal ones.
fn check_stochastic_rounding(rig: &mut Rig, format: Format) {
    let dropped_bits = SINGLE.fraction_bits - format.fraction_bits;
    for byte in 0..4 {
        let mut before = rig.state(4);
        for lane in 0..before.lanes {
            // An `ordinary` float has a magnitude from 1/16 to 256. A quarter of it is from 1/64 to 64, which is within
            // the normal range of every format.
            let value = SINGLE.decode(rig.random.ordinary(SINGLE)) * power_of_two(-2);
            before.vectors.set_word(0, lane, SINGLE.encode(value) as u32);
        }
        let mut expected = before.clone();
        for lane in before.active_lanes() {
            let noise = before.vectors.word(1, lane) >> (32 - dropped_bits);
            let cut = u64::from(before.vectors.word(0, lane) + noise) & !ones(dropped_bits);
            expected.vectors.set(Place::element(DESTINATION, 8, byte), lane, format.encode(SINGLE.decode(cut)));
        }
        // Bits 2 and 3 of `op_sel` name the byte.
        rig.check(&two_sources(rig, (byte as u32) << 2), &before, expected);
    }
}

fn two_sources(rig: &Rig, op_sel: u32) -> Vec<u32> {
    let fields = LongFields { destination: DESTINATION, sources: [vgpr(0), vgpr(1), 0], op_sel, ..Default::default() };
    rig.target.long(rig.opcode, fields)
}
