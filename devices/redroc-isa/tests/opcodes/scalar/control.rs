//! Tests the emulator's branches, calls, messages and end of a wave, and the instructions that must change nothing that
//! a program sees.
//!
//! Each case starts from a wave of random registers (`rig.state(n)` has `n` vector ones), and `rig.check` requires the
//! code to turn it into exactly the expected state. A GPU skips the mnemonics that it lacks.
//!
//! Most cases run an instruction together with the *mark*, a move that sets `s0`, which shows whether control reached
//! it.

use crate::harness::encode::inline_integer;
use crate::harness::{CLOCK, Cases, Rig, ScalarMemoryFields, State};
use crate::numbers::ones;

// Scalar registers.
/// Is set to [`MARK`] by an instruction that control may skip.
const MARKED: u32 = 0;
const JUMP_TARGET: u32 = 2;
const RESULT: u32 = 4;

/// An arbitrary value that fits an inline constant.
const MARK: u32 = 42;

/// Waits, hints, and cache and trace controls. The emulator has no caches, and finishes each instruction at once.
/// The prefetches get a random address, which must not fault.
const WITHOUT_EFFECT: &str = "
    s_nop v_nop v_pipeflush s_sleep s_wakeup s_setprio s_version s_clause s_delay_alu s_set_inst_prefetch_distance
    s_waitcnt s_waitcnt_depctr s_waitcnt_vscnt s_waitcnt_vmcnt s_waitcnt_expcnt s_waitcnt_lgkmcnt s_wait_idle
    s_wait_event s_incperflevel s_decperflevel s_ttracedata s_ttracedata_imm
    s_sleep_var s_wait_alu s_wait_bvhcnt s_wait_dscnt s_wait_expcnt s_wait_kmcnt s_wait_loadcnt s_wait_loadcnt_dscnt
    s_wait_samplecnt s_wait_storecnt s_wait_storecnt_dscnt
    s_inst_prefetch s_prefetch_inst s_prefetch_inst_pc_rel s_prefetch_data s_prefetch_data_pc_rel s_buffer_prefetch_data
    global_inv global_wb global_wbinv
    s_icache_inv s_gl1_inv s_dcache_inv s_dcache_inv_vol s_dcache_wb s_dcache_wb_vol
    buffer_gl0_inv buffer_gl1_inv buffer_inv buffer_invl2 buffer_wbl2 buffer_wbinvl1 buffer_wbinvl1_vol";

/// The mnemonics, and when the branch is taken. SCC is the scalar condition code, VCC a comparison's lane mask, and
/// EXEC the mask of active lanes.
type Branch = (&'static str, fn(&State) -> bool);

const BRANCHES: &[Branch] = &[
    ("s_branch", |_| true),
    ("s_cbranch_scc0", |state| !state.scc),
    ("s_cbranch_scc1", |state| state.scc),
    ("s_cbranch_vccz", |state| state.vcc & ones(state.lanes as u32) == 0),
    ("s_cbranch_vccnz", |state| state.vcc & ones(state.lanes as u32) != 0),
    ("s_cbranch_execz", |state| state.exec == 0),
    ("s_cbranch_execnz", |state| state.exec != 0),
    // No debugger is attached.
    ("s_cbranch_cdbgsys s_cbranch_cdbguser s_cbranch_cdbgsys_or_user s_cbranch_cdbgsys_and_user", |_| false),
];

pub fn cases(cases: &mut Cases) {
    cases.add(WITHOUT_EFFECT, |rig| {
        let before = rig.state(4);
        // `bare` assembles an instruction with all operand fields zero.
        rig.check(&[rig.target.bare(rig.opcode), mark(rig)].concat(), &before, marked(&before));
    });

    for &(mnemonics, is_taken) in BRANCHES {
        cases.add(mnemonics, move |rig| check_branch(rig, is_taken));
    }
    cases.add("s_getpc_b64", |rig| {
        let before = rig.state(0);
        let body = rig.target.scalar(rig.opcode, RESULT, [0, 0]);
        // The result is the address after this 4-byte instruction. `next_body_address` is where the code will lie.
        rig.check(&body, &before, with_result(&before, 64, rig.next_body_address() + 4));
    });
    // The last argument says whether the jump saves a return address. `s_call_b64` jumps over one word.
    cases.add("s_setpc_b64", |rig| check_jump(rig, rig.target.scalar(rig.opcode, 0, [JUMP_TARGET, 0]), false));
    cases.add("s_swappc_b64", |rig| check_jump(rig, rig.target.scalar(rig.opcode, RESULT, [JUMP_TARGET, 0]), true));
    cases.add("s_call_b64", |rig| check_jump(rig, rig.target.sopk(rig.opcode, RESULT, 1), true));

    // The mark is never saved, since the wave ends before the code that saves its registers.
    cases.add("s_endpgm", |rig| {
        let before = rig.state(0);
        rig.check(&[mark(rig), rig.target.bare(rig.opcode)].concat(), &before, before.clone());
    });
    cases.add("s_trap", |rig| {
        /// The trap number that LLVM gives `abort`.
        const ABORT: u16 = 2;
        let before = rig.state(0);
        rig.check_trap(&rig.target.sopp(rig.opcode, ABORT), &before);
    });

    add_messages(cases);
}

fn add_messages(cases: &mut Cases) {
    // The numbers of two messages in AMD's manuals.
    const INTERRUPT: u16 = 1;
    const GET_REAL_TIME: u32 = 131;

    cases.add("s_sendmsg", |rig| {
        let before = rig.state(0);
        rig.check(&rig.target.sopp(rig.opcode, INTERRUPT), &before, State { interrupts: 1, ..before.clone() });
    });
    for (mnemonic, bits) in [("s_sendmsg_rtn_b32", 32), ("s_sendmsg_rtn_b64", 64)] {
        cases.add(mnemonic, move |rig| {
            let before = rig.state(0);
            let body = rig.target.scalar(rig.opcode, RESULT, [GET_REAL_TIME, 0]);
            // The test's host always reports the time `CLOCK`.
            rig.check(&body, &before, with_result(&before, bits, CLOCK));
        });
    }
    cases.add("s_memrealtime", |rig| {
        let before = rig.state(0);
        let body = rig.target.scalar_memory(rig.opcode, ScalarMemoryFields { data: RESULT, ..Default::default() });
        rig.check(&body, &before, with_result(&before, 64, CLOCK));
    });
}

/// The one-word instruction that sets [`MARKED`].
fn mark(rig: &Rig) -> Vec<u32> {
    rig.target.scalar_move(MARKED, inline_integer(MARK as i32))
}

fn marked(before: &State) -> State {
    let mut state = before.clone();
    state.scalars[MARKED as usize] = MARK;
    state
}

fn with_result(before: &State, bits: u32, value: u64) -> State {
    let mut state = before.clone();
    state.set_scalar(RESULT, bits, value);
    state
}

/// Branches forwards and backwards, in such a way that only a branch that is not taken reaches the mark. A branch's
/// offset, the number given to `sopp`, counts words from the next instruction.
fn check_branch(rig: &mut Rig, is_taken: fn(&State) -> bool) {
    let target = rig.target;
    let forwards = [target.sopp(rig.opcode, 1), mark(rig)].concat();
    // The backward test jumps over `to_the_end` to the tested branch. If taken, the tested branch goes back to
    // `to_the_end`, which jumps past the mark.
    let to_the_branch = target.sopp("s_branch", 1);
    let to_the_end = target.sopp("s_branch", 2);
    let backwards = [to_the_branch, to_the_end, target.sopp(rig.opcode, -2i16 as u16), mark(rig)].concat();

    // A mask with only its upper half set is empty in a wave of 32 lanes.
    let masks = [0, 1, 1 << 63];
    for body in [forwards, backwards] {
        // Every pair of masks for VCC and EXEC, with SCC alternating.
        for trial in 0..masks.len() * masks.len() {
            let mut before = rig.state(0);
            before.vcc = masks[trial % masks.len()];
            before.exec = masks[trial / masks.len()] & target.all_lanes();
            before.scc = trial % 2 == 0;
            let expected = if is_taken(&before) { before.clone() } else { marked(&before) };
            rig.check(&body, &before, expected);
        }
    }
}

/// Checks a one-word jump over the mark, which may leave the address of the mark in [`RESULT`].
fn check_jump(rig: &mut Rig, jump: Vec<u32>, saves_return_address: bool) {
    let mut before = rig.state(0);
    let mark_address = rig.next_body_address() + 4;
    before.set_scalar(JUMP_TARGET, 64, mark_address + 4);
    let expected = if saves_return_address { with_result(&before, 64, mark_address) } else { before.clone() };
    rig.check(&[jump, mark(rig)].concat(), &before, expected);
}
