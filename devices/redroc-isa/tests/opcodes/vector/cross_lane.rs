//! Tests the emulator's instructions that move values between lanes, or depend on the lane's number.
//!
//! Each case starts from a wave with some lanes off and random registers (`rig.state(n)` has `n` vector ones), and
//! `rig.check` requires the code to turn it into exactly the expected state. A GPU skips the mnemonics that it lacks.

use super::dpp::Dpp;
use super::instance::{Extension, Instance, VECTOR_REGISTERS};
use super::operation::integer;
use crate::harness::encode::{LongFields, vgpr};
use crate::harness::{Cases, Rig, State};
use crate::numbers::{U32, ones};

// Vector registers.
const VALUE: usize = 0;
/// An address for a permutation through LDS, a lane's own selector, or the addend of a count.
const SECOND: usize = 1;
const DESTINATION: usize = 2;
// Scalar registers.
const SCALAR_VALUE: u32 = 0;
/// A lane's number, or a pair of registers with four bits for each lane of a row.
const SELECTOR: u32 = 2;

pub fn cases(cases: &mut Cases) {
    add_single_lane_moves(cases);
    cases.add("v_mbcnt_lo_u32_b32", |rig| check_count_below_lane(rig, 0));
    cases.add("v_mbcnt_hi_u32_b32", |rig| check_count_below_lane(rig, 32));
    cases.add("v_permlane16_b32 v_permlane16_var_b32", |rig| check_row_permutation(rig, 0));
    cases.add("v_permlanex16_b32 v_permlanex16_var_b32", |rig| check_row_permutation(rig, 16));
    cases.add("v_permlane64_b32", |rig| {
        // It exchanges the halves of a wave of 64 lanes, and does nothing in a wave of 32.
        let before = rig.state(4);
        let expected = written(&before, |lane| (before.lanes == 64).then(|| before.vectors.word(VALUE, lane ^ 32)));
        rig.check(&rig.target.short(rig.opcode, DESTINATION, vgpr(VALUE), 0), &before, expected);
    });
    // The `ds_` permutes go through the hardware of LDS (shared memory), but touch no memory.
    cases.add("ds_swizzle_b32", check_swizzle);
    cases.add("ds_bpermute_b32 ds_bpermute_fi_b32", check_gather);
    cases.add("ds_permute_b32", check_scatter);
    cases.add("v_mov_b32", check_dpp_patterns);
}

/// The state in which each active lane's destination has its new value, if it gets one.
fn written(before: &State, value: impl Fn(usize) -> Option<u32>) -> State {
    let mut state = before.clone();
    for lane in before.active_lanes() {
        if let Some(word) = value(lane) {
            state.vectors.set_word(DESTINATION, lane, word);
        }
    }
    state
}

/// What another lane reads from `lane` through LDS: zero if `lane` is off.
fn value_if_active(state: &State, lane: usize) -> u32 {
    if state.is_active(lane) { state.vectors.word(VALUE, lane) } else { 0 }
}

/// `v_readlane_b32` and `v_writelane_b32` ignore EXEC, the mask of active lanes, and take the lane's number modulo the
/// wave size.
fn add_single_lane_moves(cases: &mut Cases) {
    cases.add("v_readlane_b32", |rig| {
        let body = rig.target.plain_long(rig.opcode, SCALAR_VALUE as usize, [vgpr(VALUE), SELECTOR, 0]);
        // The number of random trials is arbitrary.
        for _ in 0..16 {
            let before = rig.state(4);
            let lane = before.scalar(SELECTOR, 32) as usize % before.lanes;
            let mut expected = before.clone();
            expected.set_scalar(SCALAR_VALUE, 32, before.vectors.word(VALUE, lane).into());
            rig.check(&body, &before, expected);
        }
    });
    cases.add("v_writelane_b32", |rig| {
        let body = rig.target.plain_long(rig.opcode, DESTINATION, [SCALAR_VALUE, rig.target.m0(), 0]);
        for _ in 0..16 {
            let before = rig.state(4);
            let lane = before.m0 as usize % before.lanes;
            let mut expected = before.clone();
            expected.vectors.set_word(DESTINATION, lane, before.scalar(SCALAR_VALUE, 32) as u32);
            rig.check(&body, &before, expected);
        }
    });
    cases.add("v_readfirstlane_b32", |rig| {
        let body = rig.target.short(rig.opcode, SCALAR_VALUE as usize, vgpr(VALUE), 0);
        // With 0 no lane is active, and lane 0 is read. `0b1_0100` has two active lanes, of which the lower counts. The
        // others have only the first or only the last lane.
        for exec in [0, 1, 0b1_0100, 1 << (rig.target.lanes - 1)] {
            let before = State { exec, ..rig.state(4) };
            let lane = before.active_lanes().next().unwrap_or(0);
            let mut expected = before.clone();
            expected.set_scalar(SCALAR_VALUE, 32, before.vectors.word(VALUE, lane).into());
            rig.check(&body, &before, expected);
        }
    });
}

/// The first source is 32 bits of a lane mask, from `first_lane`. Each lane counts those set for the lanes below it.
fn check_count_below_lane(rig: &mut Rig, first_lane: u32) {
    let before = rig.state(4);
    let expected = written(&before, |lane| {
        let below = (u64::from(before.vectors.word(VALUE, lane)) << first_lane) & ones(lane as u32);
        Some(before.vectors.word(SECOND, lane).wrapping_add(below.count_ones()))
    });
    rig.check(&rig.target.plain_long(rig.opcode, DESTINATION, [vgpr(VALUE), vgpr(SECOND), 0]), &before, expected);
}

/// Each lane reads a selected lane of its own row of 16, or of the neighbouring row if `row_flip` is 16. The `var`
/// forms take each lane's selector from a vector register.
fn check_row_permutation(rig: &mut Rig, row_flip: usize) {
    let has_vector_selectors = rig.opcode.contains("_var_");
    // The two bits of `op_sel` say what happens if the selected lane is inactive: it is read anyway, or zero is read.
    // With neither, the destination is not written.
    for op_sel in 0..4 {
        let fetches_inactive = op_sel & 1 != 0;
        let reads_zero = op_sel & 2 != 0;
        let before = rig.state(4);
        let expected = written(&before, |lane| {
            let selector = match has_vector_selectors {
                true => before.vectors.word(SECOND, lane).into(),
                false => before.scalar(SELECTOR, 64) >> (lane % 16 * 4),
            };
            let from = (lane & !15 ^ row_flip) + selector as usize % 16;
            match fetches_inactive || before.is_active(from) {
                true => Some(before.vectors.word(VALUE, from)),
                false => reads_zero.then_some(0),
            }
        });
        let sources =
            if has_vector_selectors { [vgpr(VALUE), vgpr(SECOND), 0] } else { [vgpr(VALUE), SELECTOR, SELECTOR + 1] };
        let fields = LongFields { destination: DESTINATION, sources, op_sel, ..LongFields::default() };
        rig.check(&rig.target.long(rig.opcode, fields), &before, expected);
    }
}

/// The offset holds the pattern: a selector for each lane of four, or masks to AND, OR and XOR with a lane's number.
fn check_swizzle(rig: &mut Rig) {
    const WITHIN_FOUR_LANES: usize = 0x8000;
    // An arbitrary twelve trials, of which every third has a selector for each lane of four.
    for trial in 0..12 {
        let pattern = if trial % 3 == 0 { WITHIN_FOUR_LANES | rig.random.below(256) } else { rig.random.below(0x8000) };
        let before = rig.state(4);
        let expected = written(&before, |lane| {
            let from = match pattern & WITHIN_FOUR_LANES {
                // Bits 0 to 4 are the AND mask, 5 to 9 the OR mask and 10 to 14 the XOR mask, within each 32 lanes.
                0 => lane & 32 | ((lane & pattern | (pattern >> 5)) ^ (pattern >> 10)) & 31,
                _ => lane & !3 | (pattern >> (lane % 4 * 2)) & 3,
            };
            Some(value_if_active(&before, from))
        });
        rig.check(&rig.target.ds(rig.opcode, DESTINATION, VALUE, [0, 0], pattern as u16), &before, expected);
    }
}

/// The lane that `lane` names by a byte address. Some GPUs permute each half of a wave of 64 lanes on its own.
fn addressed_lane(rig: &Rig, state: &State, lane: usize, offset: u16) -> usize {
    let group = rig.target.generation.permute_lanes.min(state.lanes);
    let address = state.vectors.word(SECOND, lane) as usize + usize::from(offset);
    lane / group * group + address / 4 % group
}

/// Each lane reads the lane that its address names. The offsets move that by 0, 1 and an arbitrary 50 lanes.
/// The `fi` (fetch inactive) form also reads lanes that are off.
fn check_gather(rig: &mut Rig) {
    let fetches_inactive = rig.opcode.contains("_fi_");
    for offset in [0, 4, 200] {
        let before = rig.state(4);
        let expected = written(&before, |lane| {
            let from = addressed_lane(rig, &before, lane, offset);
            Some(if fetches_inactive { before.vectors.word(VALUE, from) } else { value_if_active(&before, from) })
        });
        rig.check(&rig.target.ds(rig.opcode, DESTINATION, SECOND, [VALUE, 0], offset), &before, expected);
    }
}

/// Of several lanes that send to one, the highest wins. A lane that none sends to gets zero.
fn check_scatter(rig: &mut Rig) {
    for offset in [0, 4, 200] {
        let before = rig.state(4);
        let mut received = vec![0; before.lanes];
        for lane in before.active_lanes() {
            received[addressed_lane(rig, &before, lane, offset)] = before.vectors.word(VALUE, lane);
        }
        let expected = written(&before, |lane| Some(received[lane]));
        rig.check(&rig.target.ds(rig.opcode, DESTINATION, SECOND, [VALUE, 0], offset), &before, expected);
    }
}

/// DPP (data-parallel primitives) makes an instruction take its first source from another lane. This runs many of its
/// patterns through a move, where nothing hides a value from the wrong lane.
fn check_dpp_patterns(rig: &mut Rig) {
    let operation = integer(rig.opcode, U32, &[U32], |a, _, _| a);
    // The number of random trials is arbitrary.
    for _ in 0..100 {
        // An `Instance` is one instruction with its operands, which works out its own expected effect. The first
        // `false` asks for the one-word encoding, and the second allows patterns that switch lanes off.
        let mut instance = Instance::new(rig.target, rig.opcode, &operation, false, &mut rig.random);
        instance.extension = Extension::Dpp(Dpp::random(rig.target, &mut rig.random, false));
        let before = rig.state(VECTOR_REGISTERS);
        let mut expected = before.clone();
        instance.apply(&before, &mut expected);
        rig.check(&instance.encode(), &before, expected);
    }
}
