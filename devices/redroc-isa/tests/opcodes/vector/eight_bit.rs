//! Tests the emulator's conversions to and from CDNA 3's two 8-bit float formats.
//!
//! Each case starts from a wave with four random vector registers, and `rig.check` requires the instruction to turn it
//! into exactly the expected state.
//!
//! `fp8` has 4 exponent bits and 3 fraction bits, and `bf8` has 5 and 2. In a mnemonic, `pk` converts two values and
//! `sr` rounds stochastically. A format's `decode` turns bits into an `f64`, and `encode` rounds one back to nearest.

use crate::harness::encode::{LongFields, vgpr};
use crate::harness::{Cases, FloatResult, Place, Random, Rig};
use crate::numbers::{BF8, F32, FP8, Format, SINGLE, ones, power_of_two};

/// A pair of vector registers. The sources are `v0` and `v1`.
const DESTINATION: usize = 2;

pub fn cases(cases: &mut Cases) {
    for (name, format) in [("fp8", FP8), ("bf8", BF8)] {
        cases.add(&format!("v_cvt_f32_{name}"), move |rig| check_widening(rig, format, 1));
        cases.add(&format!("v_cvt_pk_f32_{name}"), move |rig| check_widening(rig, format, 2));
        cases.add(&format!("v_cvt_pk_{name}_f32"), move |rig| check_narrowing(rig, format));
        cases.add(&format!("v_cvt_sr_{name}_f32"), move |rig| check_stochastic_rounding(rig, format));
    }
}

/// Widens `count` bytes at a time, from each position in a register. Between them the lanes hold every 8-bit value.
fn check_widening(rig: &mut Rig, format: Format, count: usize) {
    // The operand code that announces a word of byte selectors (SDWA), and that word's choice of the whole result.
    const SDWA: u32 = 249;
    const WHOLE_DESTINATION: u32 = 6 << 8;

    for first_byte in (0..4).step_by(count) {
        let body = match first_byte {
            0 => rig.target.short(rig.opcode, DESTINATION, vgpr(0), 0),
            _ => {
                // Selectors 0 to 3 are the bytes, and 4 and 5 the halves.
                let selector = if count == 1 { first_byte } else { 4 + first_byte / 2 } as u32;
                [rig.target.short(rig.opcode, DESTINATION, SDWA, 0), vec![(selector << 16) | WHOLE_DESTINATION]]
                    .concat()
            }
        };
        let mut before = rig.state(4);
        before.exec = rig.target.all_lanes();
        for lane in 0..before.lanes {
            // `Place::element(register, bits, n)` is the `n`th value of `bits` bits from the bottom of `register`.
            for byte in 0..4 {
                before.vectors.set(Place::element(0, 8, byte), lane, (64 * byte + lane) as u64);
            }
        }

        let mut expected = before.clone();
        let mut floats = Vec::new();
        for index in 0..count {
            let place = Place::element(DESTINATION, 32, index);
            for lane in before.active_lanes() {
                let value = format.decode(before.vectors.get(Place::element(0, 8, first_byte + index), lane));
                expected.vectors.set(place, lane, SINGLE.encode(value));
            }
            floats.push(FloatResult { place, format: SINGLE, ulps: 0 });
        }
        rig.check_floats(&body, &before, expected, &floats);
    }
}

/// The bits of an `f32` that is *awkward* (an edge case, a value of modest size, or any bits), or else on or beside the
/// midpoint between two 8-bit values.
fn near_a_tie(random: &mut Random, format: Format) -> u64 {
    if random.one_in(3) {
        return random.awkward(F32);
    }
    // 0x7f is the greatest positive value, so `lower + 1` is still a number.
    let lower = random.below(0x7f) as u64;
    let midpoint = (format.decode(lower) + format.decode(lower + 1)) / 2.0;
    // The midpoint, or the `f32` just below or above it, with either sign.
    (SINGLE.encode(midpoint) + random.below(3) as u64 - 1) | random.bits() & SINGLE.sign_bit()
}

/// Rounds two values to nearest, into the half of the destination that `op_sel` chooses.
fn check_narrowing(rig: &mut Rig, format: Format) {
    for half in [0, 1, 0, 1] {
        let mut before = rig.state(4);
        for lane in 0..before.lanes {
            for register in 0..2 {
                before.vectors.set_word(register, lane, near_a_tie(&mut rig.random, format) as u32);
            }
        }
        let mut expected = before.clone();
        for lane in before.active_lanes() {
            for register in 0..2 {
                let narrowed = format.encode(SINGLE.decode(before.vectors.word(register, lane).into()));
                expected.vectors.set(Place::element(DESTINATION, 8, 2 * half + register), lane, narrowed);
            }
        }
        // Bit 3 of `op_sel` is the destination's.
        rig.check(&two_sources(rig, (half as u32) << 3), &before, expected);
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
            // the normal range of both formats.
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
