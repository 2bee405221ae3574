//! Tests the emulator's MODE register: the instructions that read and write it, and its effect on float arithmetic.
//!
//! MODE's lowest two bits choose how `f32` results are rounded. Bits 4 and 5 say whether subnormal `f32` sources and
//! results are kept. The two bits above each of those fields do the same for `f16` and `f64`.
//!
//! Each case starts from a wave of random registers (`rig.state(n)` has `n` vector ones), and `rig.check` requires the
//! code to turn it into exactly the expected state. A GPU skips the mnemonics that it lacks.

use crate::harness::encode::{LongFields, vgpr};
use crate::harness::{Cases, FloatResult, Place, Rig, State};
use crate::numbers::{F32, SINGLE, bit, ones};

/// The scalar register that `s_getreg_b32` writes and `s_setreg_b32` reads.
const SCALAR: u32 = 0;
const PRODUCT: Place = Place::new(2, 32);

/// The immediate by which `s_getreg_b32` and `s_setreg_b32` name `count` bits of MODE, from bit `low`.
/// The register's number is in bits 0 to 5, `low` in bits 6 to 10, and `count - 1` in bits 11 to 15.
fn mode_field(low: u32, count: u32) -> u16 {
    const MODE_REGISTER: u32 = 1;
    (MODE_REGISTER | (low << 6) | ((count - 1) << 11)) as u16
}

pub fn cases(cases: &mut Cases) {
    cases.add("s_getreg_b32", |rig| {
        // Each pair is a lowest bit and a count: all that a kernel starts with, the rounding field, the subnormal
        // field, a range across those two, and the last bit.
        let bits = rig.target.generation.float_mode_bits;
        for (low, count) in [(0, bits), (0, 4), (4, 4), (3, 2), (bits - 1, 1)] {
            let mut before = rig.state(0);
            before.mode = rig.random.word() & ones(bits) as u32;
            let mut expected = before.clone();
            expected.set_scalar(SCALAR, 32, (u64::from(before.mode) >> low) & ones(count));
            rig.check(&rig.target.sopk(rig.opcode, SCALAR, mode_field(low, count)), &before, expected);
        }
    });

    // Each instruction below sets four bits of MODE, and ignores the higher bits of its operand.
    for low in [0, 4] {
        cases.add("s_setreg_b32", move |rig| {
            check_setting(rig, low, |rig, _| rig.target.sopk(rig.opcode, SCALAR, mode_field(low, 4)));
        });
        cases.add("s_setreg_imm32_b32", move |rig| {
            check_setting(rig, low, |rig, value| {
                [rig.target.sopk(rig.opcode, 0, mode_field(low, 4)), vec![value]].concat()
            });
        });
    }
    for (mnemonic, low) in [("s_round_mode", 0), ("s_denorm_mode", 4)] {
        cases.add(mnemonic, move |rig| {
            check_setting(rig, low, |rig, value| rig.target.sopp(rig.opcode, value as u16 & 15))
        });
    }

    cases.add("v_mul_f32", check_output_modifiers);
    cases.add("s_mul_f32", check_scalar_products);
}

/// The scalar unit follows the same mode as the vector unit.
fn check_scalar_products(rig: &mut Rig) {
    let body = rig.target.scalar(rig.opcode, SCALAR, [1, 2]);
    // Each way of rounding, and then each way of treating subnormals. The factors are as in `state_with_factors`.
    for mode in [0xf0, 0xf1, 0xf2, 0xf3, 0xc0, 0xd0, 0xe0] {
        let pairs = [
            [rig.random.bits() & 0x807f_ffff, SINGLE.encode(1e9)],
            [SINGLE.encode(0.3), SINGLE.encode(2e-38)],
            [rig.random.ordinary(SINGLE), rig.random.ordinary(SINGLE)],
            [rig.random.ordinary(SINGLE), rig.random.ordinary(SINGLE)],
        ];
        for [a, b] in pairs {
            let mut before = State { mode, ..rig.state(0) };
            before.set_scalar(1, 32, a);
            before.set_scalar(2, 32, b);
            let mut expected = before.clone();
            expected.set_scalar(SCALAR, 32, multiply(SINGLE.decode(a), SINGLE.decode(b), mode));
            rig.check(&body, &before, expected);
        }
    }
}

/// Sets the four bits of MODE from bit `low` to each value, reads MODE back, and multiplies in the new mode.
fn check_setting(rig: &mut Rig, low: u32, encode: impl Fn(&Rig, u32) -> Vec<u32>) {
    // The low two bits, which govern `f32`, take each value, and the high two always differ from them.
    for setting in [0b1100, 0b0001, 0b0110, 0b1011] {
        let operand = (rig.random.word() << 4) | setting;
        let mode = rig.target.default_mode() & !(15 << low) | (setting << low);
        let mut before = state_with_factors(rig);
        before.set_scalar(SCALAR, 32, operand.into());

        let mut expected = with_products(&before, |a, b| multiply(a, b, mode));
        expected.set_scalar(SCALAR, 32, mode.into());
        let read_back = rig.target.sopk("s_getreg_b32", SCALAR, mode_field(0, rig.target.generation.float_mode_bits));
        let body = [encode(rig, operand), read_back, rig.target.short("v_mul_f32", PRODUCT.register, vgpr(0), 1)];
        // `ulps: 0` allows no error, but lets any NaN pass for another.
        rig.check_floats(&body.concat(), &before, expected, &[FloatResult { place: PRODUCT, format: SINGLE, ulps: 0 }]);
    }
}

/// An output modifier scales a result. It works only outside IEEE mode, and with subnormals flushed.
fn check_output_modifiers(rig: &mut Rig) {
    for (output_modifier, scale) in [(1, 2.0), (2, 4.0), (3, 0.5)] {
        let mut before = rig.state(4);
        // Rounds to nearest, flushes subnormals, and leaves IEEE mode off.
        before.mode = 0;
        for lane in 0..before.lanes {
            // An `ordinary` float has a magnitude from 1/16 to 256.
            for register in 0..2 {
                before.vectors.set_word(register, lane, rig.random.ordinary(SINGLE) as u32);
            }
        }
        let expected = with_products(&before, |a, b| SINGLE.encode(a * b * scale));
        let sources = [vgpr(0), vgpr(1), 0];
        let fields = LongFields { destination: PRODUCT.register, sources, output_modifier, ..LongFields::default() };
        rig.check(&rig.target.long(rig.opcode, fields), &before, expected);
    }
}

/// A state with factors in `v0` and `v1`. A quarter of the lanes have a subnormal factor or product.
fn state_with_factors(rig: &mut Rig) -> State {
    let mut state = rig.state(4);
    for lane in 0..state.lanes {
        let [a, b] = match lane % 8 {
            // A subnormal (the mask clears the exponent), with a factor that makes the product normal.
            0 => [rig.random.bits() & 0x807f_ffff, SINGLE.encode(1e9)],
            // Just above the least normal `f32`, so a small factor makes the product subnormal.
            1 => [rig.random.ordinary(SINGLE), SINGLE.encode(2e-38)],
            // A mix of edge cases, values of modest size, and any bits.
            _ => [rig.random.awkward(F32), rig.random.awkward(F32)],
        };
        state.vectors.set_word(0, lane, a as u32);
        state.vectors.set_word(1, lane, b as u32);
    }
    state
}

fn with_products(before: &State, multiply: impl Fn(f64, f64) -> u64) -> State {
    let mut state = before.clone();
    for lane in before.active_lanes() {
        let factor = |register| SINGLE.decode(before.vectors.word(register, lane).into());
        state.vectors.set(PRODUCT, lane, multiply(factor(0), factor(1)));
    }
    state
}

/// The bits of an `f32` product in the given mode. `SINGLE` is that type's format: `encode` rounds an `f64` to its
/// bits, `decode` goes back, and `flush` turns a subnormal into zero.
fn multiply(a: f64, b: f64, mode: u32) -> u64 {
    let keeps_subnormal_sources = bit(mode.into(), 4);
    let keeps_subnormal_results = bit(mode.into(), 5);
    let exact = if keeps_subnormal_sources { a * b } else { SINGLE.flush(a) * SINGLE.flush(b) };

    let largest = f64::from(f32::MAX);
    let bits = match (mode & 3, exact > 0.0) {
        _ if !exact.is_finite() => SINGLE.encode(exact),
        // To nearest.
        (0, _) => SINGLE.encode(exact),
        // Setting 1 rounds towards +∞, and 2 towards -∞. For these signs that is away from zero, and `encode_rounding`
        // rounds the magnitude.
        (1, true) | (2, false) => SINGLE.encode_rounding(exact, f64::ceil),
        // Every other case rounds towards zero, and so never overflows to infinity.
        _ => SINGLE.encode_rounding(exact.clamp(-largest, largest), f64::floor),
    };
    if keeps_subnormal_results { bits } else { SINGLE.encode(SINGLE.flush(SINGLE.decode(bits))) }
}
