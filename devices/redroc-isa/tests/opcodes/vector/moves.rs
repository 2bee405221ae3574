//! Tests the emulator on the moves within a lane that go beyond `v_mov`: swaps, moves indexed by the scalar register
//! M0, and moves of accumulation registers.
//!
//! Each case starts from a wave with random registers and some lanes off, and works out the state that AMD's manuals
//! prescribe. `rig.check` requires the code to reach that state. A case is skipped on a GPU that lacks its mnemonic.

use crate::harness::encode::{LongFields, vgpr};
use crate::harness::{Cases, Place, Registers, Rig, State};

// The vector registers that the instructions name.
const SOURCE: usize = 1;
const DESTINATION: usize = 2;
const REGISTERS: usize = 12;

/// The mnemonic, a value of M0, and how many registers that adds to the source and to the destination. The indices are
/// arbitrary, and stay within `REGISTERS`.
const RELATIVE_MOVES: &[(&str, u32, [usize; 2])] = &[
    ("v_movrels_b32", 5, [5, 0]),
    ("v_movreld_b32", 5, [0, 5]),
    ("v_movrelsd_b32", 5, [5, 5]),
    // Here M0 has the source's index in its low half, and the destination's in its high half.
    ("v_movrelsd_2_b32", 3 | (7 << 16), [3, 7]),
];

pub fn cases(cases: &mut Cases) {
    for &(mnemonic, m0, offsets) in RELATIVE_MOVES {
        cases.add(mnemonic, move |rig| {
            let before = State { m0, ..rig.state(REGISTERS) };
            rig.check(&named_move(rig, rig.opcode), &before, moved(&before, offsets));
        });
    }
    add_swaps(cases);
    add_indexing_mode(cases);
    add_accumulator_moves(cases);
}

/// The one-word encoding of `opcode`, from `SOURCE` to `DESTINATION`. The 0 stands for the unused second source.
fn named_move(rig: &Rig, opcode: &str) -> Vec<u32> {
    rig.target.short(opcode, DESTINATION, vgpr(SOURCE), 0)
}

/// The state after a move between the registers that lie so much further on than the named ones.
fn moved(before: &State, [source_offset, destination_offset]: [usize; 2]) -> State {
    let mut state = before.clone();
    for lane in before.active_lanes() {
        state.vectors.set_word(
            DESTINATION + destination_offset,
            lane,
            before.vectors.word(SOURCE + source_offset, lane),
        );
    }
    state
}

fn add_swaps(cases: &mut Cases) {
    fn check_swap(rig: &mut Rig, body: &[u32], m0: u32, [first, second]: [Place; 2]) {
        let before = State { m0, ..rig.state(REGISTERS) };
        let mut expected = before.clone();
        for lane in before.active_lanes() {
            expected.vectors.set(first, lane, before.vectors.get(second, lane));
            expected.vectors.set(second, lane, before.vectors.get(first, lane));
        }
        rig.check(body, &before, expected);
    }

    cases.add("v_swap_b32", |rig| {
        check_swap(rig, &named_move(rig, rig.opcode), 0, [Place::new(SOURCE, 32), Place::new(DESTINATION, 32)]);
    });
    cases.add("v_swaprel_b32", |rig| {
        // M0 has the source's index in its low half, and the destination's in its high half. Both are arbitrary.
        let places = [Place::new(SOURCE + 3, 32), Place::new(DESTINATION + 7, 32)];
        check_swap(rig, &named_move(rig, rig.opcode), 3 | (7 << 16), places);
    });
    cases.add("v_swap_b16", |rig| {
        for [source_half, destination_half] in [[0, 0], [0, 1], [1, 0], [1, 1]] {
            // Adding 128 to a register's number names its high half.
            let source = vgpr(SOURCE + 128 * source_half);
            let body = rig.target.short(rig.opcode, DESTINATION + 128 * destination_half, source, 0);
            let places = [Place::element(SOURCE, 16, source_half), Place::element(DESTINATION, 16, destination_half)];
            check_swap(rig, &body, 0, places);
        }
    });
}

/// CDNA has a mode in which the low byte of M0 is added to the register numbers that bits 12 to 15 of M0 choose.
fn add_indexing_mode(cases: &mut Cases) {
    const INDEX_SOURCE: u32 = 0b0001;
    const INDEX_DESTINATION: u32 = 0b1000;

    // Each case turns the mode on with the index 5 from `s0`, may change it, moves, and turns the mode off.
    let add = |cases: &mut Cases, mnemonics, change: fn(&Rig) -> Vec<u32>, index: u32, operands: u32| {
        cases.add(mnemonics, move |rig| {
            let mut before = rig.state(REGISTERS);
            // Only the low byte is the index, so bit 8 must be ignored.
            before.scalars[0] = 0x100 | 5;
            before.scalars[1] = 0x100 | 3;
            let offset = |operand| if operands & operand == 0 { 0 } else { index as usize };
            let indexed = moved(&before, [offset(INDEX_SOURCE), offset(INDEX_DESTINATION)]);

            // A last move, from `v0` to `v1`, shows that the mode is off.
            let mut expected = indexed.clone();
            for lane in before.active_lanes() {
                expected.vectors.set_word(1, lane, indexed.vectors.word(0, lane));
            }
            // The mode's instructions replace only the index and the operand bits of M0.
            expected.m0 = before.m0 & !0xf0ff | (operands << 12) | index;
            let body = [
                // No destination. The sources are `s0`, and the choice of operands to index.
                rig.target.scalar("s_set_gpr_idx_on", 0, [0, INDEX_SOURCE]),
                change(rig),
                named_move(rig, "v_mov_b32"),
                rig.target.bare("s_set_gpr_idx_off"),
                rig.target.short("v_mov_b32", 1, vgpr(0), 0),
            ];
            rig.check(&body.concat(), &before, expected);
        });
    };
    // After the change come the index and the operands that the move must then use. The second case takes its index, 3,
    // from `s1`.
    add(cases, "s_set_gpr_idx_on s_set_gpr_idx_off", |_| Vec::new(), 5, INDEX_SOURCE);
    add(cases, "s_set_gpr_idx_idx", |rig| rig.target.scalar(rig.opcode, 0, [1, 0]), 3, INDEX_SOURCE);
    add(cases, "s_set_gpr_idx_mode", |rig| rig.target.sopp(rig.opcode, INDEX_DESTINATION as u16), 5, INDEX_DESTINATION);
}

/// CDNA's accumulation registers are a second file of vector registers.
fn add_accumulator_moves(cases: &mut Cases) {
    // The mnemonic, and whether its source and its destination are accumulation registers.
    let moves =
        [("v_accvgpr_read_b32", true, false), ("v_accvgpr_write_b32", false, true), ("v_accvgpr_mov_b32", true, true)];
    for (mnemonic, from_accumulator, to_accumulator) in moves {
        cases.add(mnemonic, move |rig| {
            // Four registers in each file.
            let mut before = rig.state(4);
            before.accumulators = Registers::random(&mut rig.random, 4, before.lanes);

            let mut expected = before.clone();
            let from = if from_accumulator { &before.accumulators } else { &before.vectors };
            let to = if to_accumulator { &mut expected.accumulators } else { &mut expected.vectors };
            for lane in before.active_lanes() {
                to.set_word(DESTINATION, lane, from.word(SOURCE, lane));
            }

            let sources = [vgpr(SOURCE), 0, 0];
            let fields = LongFields { destination: DESTINATION, sources, op_sel_hi: 0b111, ..LongFields::default() };
            // Only the move between two accumulation registers has a one-word encoding. The others are in the packed
            // encoding, for which `op_sel_hi: 0b111` is the default.
            let is_short = from_accumulator && to_accumulator;
            let body = if is_short { named_move(rig, rig.opcode) } else { rig.target.long(rig.opcode, fields) };
            rig.check(&body, &before, expected);
        });
    }
}
