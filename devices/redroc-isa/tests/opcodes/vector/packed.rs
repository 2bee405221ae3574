//! Tests the emulator on packed instructions, which compute two results in each lane, and on the multiply-adds that mix
//! `f16` and `f32` sources.
//!
//! A packed operand holds a low and a high element. For each source, a bit of `op_sel` chooses the element that goes
//! into the low result and a bit of `op_sel_hi` the one for the high result. Each result has its own negation bits.
//!
//! Each case starts from a wave with random registers and some lanes off, and works out the state that AMD's manuals
//! prescribe. The `Rig` assembles the instruction and requires it to reach that state. A case is skipped on a GPU that
//! lacks its mnemonic.

use super::float::{fused_single, greatest_number, greatest_or_nan, least_number, least_or_nan, maximum, minimum};
use super::lanewise::draw_sources;
use super::operation::{Operation, float, integer};
use crate::harness::encode::{LongFields, vgpr};
use crate::harness::{Cases, FloatResult, Place, Rig, State};
use crate::numbers::{F16, F32, Format, HALF, I16, SINGLE, Type, U16, bit};

// The first register of each operand. They are two apart, since two `f32` elements take a pair of registers.
const SOURCES: [usize; 3] = [0, 2, 4];
const DESTINATION: usize = 6;

/// What is done to each element.
///
/// An entry has the mnemonic, the result's type, the sources' types, and the reference function. A `*` in a mnemonic
/// stands for the type's name. An exact integer result wraps to its type, or with `saturating` is limited to the type's
/// range if the instruction's `clamp` bit is set. `fused_single` is a multiply-add in `f32` that rounds once.
fn operations() -> Vec<Operation> {
    let mut operations = vec![
        integer("v_pk_mul_lo_u16", U16, &[U16; 2], |a, b, _| a * b),
        integer("v_pk_lshlrev_b16", U16, &[U16; 2], |count, b, _| b << (count % 16)),
        integer("v_pk_lshrrev_b16", U16, &[U16; 2], |count, b, _| b >> (count % 16)),
        integer("v_pk_ashrrev_i16", I16, &[U16, I16], |count, b, _| b >> (count % 16)),
        float("v_pk_fma_f16", F16, &[F16; 3], f64::mul_add),
        float("v_pk_fma_f32", F32, &[F32; 3], fused_single),
    ];
    for ty in [I16, U16] {
        operations.extend([
            integer("v_pk_add_*", ty, &[ty; 2], |a, b, _| a + b).saturating(),
            integer("v_pk_sub_*", ty, &[ty; 2], |a, b, _| a - b).saturating(),
            integer("v_pk_mad_*", ty, &[ty; 3], |a, b, c| a * b + c).saturating(),
            integer("v_pk_min_*", ty, &[ty; 2], |a, b, _| a.min(b)),
            integer("v_pk_max_*", ty, &[ty; 2], |a, b, _| a.max(b)),
        ]);
    }
    for ty in [F16, F32] {
        operations.extend([
            float("v_pk_add_*", ty, &[ty; 2], |a, b, _| a + b),
            float("v_pk_mul_*", ty, &[ty; 2], |a, b, _| a * b),
            float("v_pk_min_*", ty, &[ty; 2], |a, b, _| minimum(a, b)),
            float("v_pk_max_*", ty, &[ty; 2], |a, b, _| maximum(a, b)),
            float("v_pk_min_num_*", ty, &[ty; 2], |a, b, _| least_number(a, b)),
            float("v_pk_max_num_*", ty, &[ty; 2], |a, b, _| greatest_number(a, b)),
            float("v_pk_minimum_*", ty, &[ty; 2], |a, b, _| least_or_nan(a, b)),
            float("v_pk_maximum_*", ty, &[ty; 2], |a, b, _| greatest_or_nan(a, b)),
        ]);
    }
    operations
}

pub fn cases(cases: &mut Cases) {
    for operation in operations() {
        cases.add(&operation.mnemonics.clone(), move |rig| check_packed(rig, &operation));
    }
    // This multiply-add has a one-word encoding, without modifiers. Its destination is also its third source.
    cases.add("v_pk_fmac_f16", |rig| {
        let body = rig.target.short(rig.opcode, DESTINATION, vgpr(SOURCES[0]), SOURCES[1]);
        let operation = float(rig.opcode, F16, &[F16; 3], f64::mul_add);
        check_elements(rig, &operation, &body, [SOURCES[0], SOURCES[1], DESTINATION], unmodified(3));
    });
    cases.add("v_pk_mov_b32", check_packed_move);

    // The last argument is the element of the destination that is written: 0 for the low one, and 1 for the high.
    cases.add("v_fma_mix_f32", |rig| check_mixed(rig, SINGLE, 0));
    cases.add("v_fma_mixlo_f16", |rig| check_mixed(rig, HALF, 0));
    cases.add("v_fma_mixhi_f16", |rig| check_mixed(rig, HALF, 1));
}

/// The fields of an instruction with `count` sources, each of whose elements stays in its place.
fn unmodified(count: usize) -> LongFields {
    let mut sources = SOURCES.map(vgpr);
    sources[count..].fill(0);
    // `op_sel` of 0 takes every low element for the low result, and `op_sel_hi` every high one for the high result.
    LongFields { destination: DESTINATION, sources, op_sel_hi: 0b111, ..LongFields::default() }
}

fn check_packed(rig: &mut Rig, operation: &Operation) {
    let count = operation.sources.len();
    // Trial 0 has no modifiers, and trial 1 selects elements at random. The others also saturate or negate.
    for trial in 0..4 {
        let mut fields = unmodified(count);
        if trial > 0 {
            fields.op_sel = rig.random.below(1 << count) as u32;
            fields.op_sel_hi ^= rig.random.below(1 << count) as u32;
            fields.clamp = operation.saturates && trial > 1;
        }
        // Only a float type has a `format`, and only floats can be negated.
        if trial > 1 && operation.result.format().is_some() {
            fields.neg = rig.random.below(1 << count) as u32;
            // In a packed instruction, the field `abs` takes no absolute value. It negates the high result's sources.
            fields.abs = rig.random.below(1 << count) as u32;
        }
        // `long` gives the two-word encoding, which has the modifiers.
        check_elements(rig, operation, &rig.target.long(rig.opcode, fields), SOURCES, fields);
    }
}

/// Checks an instruction that has its sources in `registers`, and the modifiers in `fields`.
fn check_elements(rig: &mut Rig, operation: &Operation, body: &[u32], registers: [usize; 3], fields: LongFields) {
    let bits = operation.result.bits();
    // Eight vector registers hold the four operands. `Place::element(register, bits, index)` is the `index`th value of
    // `bits` bits from that register on.
    let mut before = rig.state(8);
    for lane in 0..before.lanes {
        for element in 0..2 {
            for (register, value) in registers.into_iter().zip(draw_sources(operation, &mut rig.random)) {
                before.vectors.set(Place::element(register, bits, element), lane, value);
            }
        }
    }

    let mut expected = before.clone();
    let mut floats = Vec::new();
    // The low result (element 0) follows `op_sel` and `neg`. The high one follows `op_sel_hi`, and `abs` negates its
    // sources.
    for (element, selectors, negations) in [(0, fields.op_sel, fields.neg), (1, fields.op_sel_hi, fields.abs)] {
        let place = Place::element(DESTINATION, bits, element);
        for lane in before.active_lanes() {
            let sources = std::array::from_fn(|index| {
                let selected = Place::element(registers[index], bits, bit(selectors.into(), index).into());
                // A source is negated by flipping its sign, which is the element's top bit.
                before.vectors.get(selected, lane) ^ (u64::from(bit(negations.into(), index)) << (bits - 1))
            });
            expected.vectors.set(place, lane, operation.evaluate(sources, fields.clamp).bits);
        }
        // A float result is allowed no error: 0 units in the last place.
        floats.extend(operation.result.format().map(|format| FloatResult { place, format, ulps: 0 }));
    }
    rig.check_floats(body, &before, expected, &floats);
}

/// Each word of the result comes from its own source, whose bit of `op_sel` chooses the element.
fn check_packed_move(rig: &mut Rig) {
    for op_sel in 0..4 {
        let before = rig.state(8);
        let mut expected = before.clone();
        for lane in before.active_lanes() {
            for (index, source) in SOURCES.into_iter().enumerate().take(2) {
                let selected = Place::element(source, 32, bit(op_sel.into(), index).into());
                expected.vectors.set_word(DESTINATION + index, lane, before.vectors.get(selected, lane) as u32);
            }
        }
        rig.check(&rig.target.long(rig.opcode, LongFields { op_sel, ..unmodified(2) }), &before, expected);
    }
}

/// A mixed multiply-add computes in `f32`, and writes the given element of its destination in the given format.
fn check_mixed(rig: &mut Rig, format: Format, element: usize) {
    let place = Place::element(DESTINATION, format.bits(), element);
    // Every choice of which of the three sources are `f16`. Only those may take a high half.
    for op_sel_hi in 0..8 {
        let op_sel = rig.random.word() & op_sel_hi;
        // One bit for each source. Here `abs` does take the absolute value, before `neg` applies.
        let neg = rig.random.word() & 7;
        let abs = rig.random.word() & 7;
        let fields = LongFields { op_sel, op_sel_hi, neg, abs, ..unmodified(3) };

        let mut before = rig.state(8);
        for lane in 0..before.lanes {
            for index in 0..3 {
                let (format, place) = mixed_source(fields, index);
                // An edge case, a value of modest size, or any bits.
                before.vectors.set(place, lane, rig.random.awkward(Type::Float(format)));
            }
        }
        let mut expected = before.clone();
        for lane in before.active_lanes() {
            let [a, b, c] = std::array::from_fn(|index| mixed_value(&before, lane, fields, index));
            expected.vectors.set(place, lane, format.encode(fused_single(a, b, c)));
        }
        let body = rig.target.long(rig.opcode, fields);
        rig.check_floats(&body, &before, expected, &[FloatResult { place, format, ulps: 0 }]);
    }
}

/// In a mixed multiply-add, `op_sel_hi` says that a source is `f16`, and `op_sel` which half holds it.
fn mixed_source(fields: LongFields, index: usize) -> (Format, Place) {
    let format = if bit(fields.op_sel_hi.into(), index) { HALF } else { SINGLE };
    (format, Place::element(SOURCES[index], format.bits(), bit(fields.op_sel.into(), index).into()))
}

fn mixed_value(state: &State, lane: usize, fields: LongFields, index: usize) -> f64 {
    let (format, place) = mixed_source(fields, index);
    let value = format.decode(state.vectors.get(place, lane));
    let value = if bit(fields.abs.into(), index) { value.abs() } else { value };
    if bit(fields.neg.into(), index) { -value } else { value }
}
