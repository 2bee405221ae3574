//! This is part of the opcode tests, which check the AMD GPU emulator's instructions against AMD's manuals. This file
//! covers scalar loads, and CDNA's scalar stores and atomics. Each comes with a pointer (`s_`) or a descriptor
//! (`s_buffer_`).
//!
//! `cases.add` registers a test for each listed mnemonic that the GPU has. The test gets a `Rig`, which names the
//! opcode and assembles code (`rig.target`). `rig.state(n)` makes a wave with random registers, `n` of them vector
//! registers, and some lanes off. `rig.check(code, before, expected)` requires the code to turn one state into the
//! other.
//!
//! A *descriptor* is four scalar registers with a buffer's base and size. `set_descriptor(rig, state, stride, range)`
//! writes one at the register `DESCRIPTOR`, for a buffer at `BUFFER_START` in global memory; with a stride of 0 the
//! range counts bytes. A plain pointer goes in the same registers. `atomic.draw` gives random values for memory and for
//! both data operands, and `atomic.apply` the value that memory must then hold.

use super::atomic::Atomic;
use super::buffer::{BUFFER_START, DESCRIPTOR, set_descriptor};
use crate::harness::encode::ScalarMemoryFields;
use crate::harness::{Cases, MEMORY_BYTES, Memory, Rig, State};

// Scalar registers. `DATA` is the first of sixteen, which the widest load fills.
const OFFSET: u32 = 2;
const DATA: u32 = 8;

pub fn cases(cases: &mut Cases) {
    for prefix in ["s", "s_buffer"] {
        for words in [1, 2, 4, 8, 16] {
            let cdna_width = if words == 1 { "dword".into() } else { format!("dwordx{words}") };
            let loads = format!("{prefix}_load_b{} {prefix}_load_{cdna_width}", 32 * words);
            cases.add(&loads, move |rig| check_load(rig, words));
            cases.add(&format!("{prefix}_store_{cdna_width}"), move |rig| check_store(rig, words));
        }
        for atomic in Atomic::all() {
            cases.add(&atomic.mnemonics(prefix), move |rig| check_atomic(rig, &atomic));
        }
    }
}

/// A state and the fields of an instruction, with the address in the state's global memory that they come to.
struct Setup {
    state: State,
    fields: ScalarMemoryFields,
    address: usize,
}

fn uses_descriptor(rig: &Rig) -> bool {
    rig.opcode.starts_with("s_buffer")
}

/// The address is the base, plus the instruction's offset, plus a register's if `has_offset_register`.
fn set_up(rig: &mut Rig, has_offset_register: bool) -> Setup {
    let mut state = rig.state(0);
    state.global = Memory::random(&mut rig.random, MEMORY_BYTES);
    if uses_descriptor(rig) {
        set_descriptor(rig, &mut state, 0, MEMORY_BYTES - BUFFER_START);
    } else {
        state.set_scalar(DESCRIPTOR, 64, rig.global_address() + BUFFER_START as u64);
    }

    // A multiple of 8, to align a 64-bit atomic, and at least 64, to make up for the lowest offset below.
    // The bounds of the random parts, here and below, are arbitrary.
    let register_part = if has_offset_register { 8 * (8 + rig.random.below(64)) } else { 0 };
    if has_offset_register {
        state.set_scalar(OFFSET, 32, register_part as u64);
    }
    // Only a pointer takes a negative offset, and only if the two offsets' sum is not negative.
    let lowest = if has_offset_register && !uses_descriptor(rig) { -64 } else { 0 };
    let offset = lowest + 8 * rig.random.below(16) as i32;

    let offset_register = has_offset_register.then_some(OFFSET);
    let fields = ScalarMemoryFields { data: DATA, base: DESCRIPTOR, offset_register, offset, returns: false };
    Setup { state, fields, address: (BUFFER_START + register_part).wrapping_add_signed(offset as isize) }
}

fn check_load(rig: &mut Rig, words: usize) {
    for trial in 0..4 {
        // Every second trial has an offset register.
        let Setup { state: mut before, fields, address } = set_up(rig, trial % 2 == 1);
        // Once, a buffer ends half-way through the load. The words beyond it read as zero.
        let words_in_range = if trial == 0 && uses_descriptor(rig) { words / 2 } else { words };
        if words_in_range < words {
            set_descriptor(rig, &mut before, 0, address - BUFFER_START + 4 * words_in_range);
        }

        let mut expected = before.clone();
        for index in 0..words {
            let word = if index < words_in_range { before.global.read(address + 4 * index, 4) } else { 0 };
            expected.set_scalar(DATA + index as u32, 32, word);
        }
        rig.check(&rig.target.scalar_memory(rig.opcode, fields), &before, expected);
    }
}

fn check_store(rig: &mut Rig, words: usize) {
    for has_offset_register in [false, true] {
        let Setup { state: before, fields, address } = set_up(rig, has_offset_register);
        let mut expected = before.clone();
        for index in 0..words {
            expected.global.write(address + 4 * index, 4, before.scalar(DATA + index as u32, 32));
        }
        rig.check(&rig.target.scalar_memory(rig.opcode, fields), &before, expected);
    }
}

fn check_atomic(rig: &mut Rig, atomic: &Atomic) {
    let bits = atomic.ty.bits();
    let Setup { state, fields, address } = set_up(rig, true);
    for returns in [false, true] {
        let body = rig.target.scalar_memory(rig.opcode, ScalarMemoryFields { returns, ..fields });
        // The number of random trials is arbitrary.
        for _ in 0..8 {
            let [old, data, second] = atomic.draw(&mut rig.random);
            let mut before = state.clone();
            before.global.write(address, atomic.bytes(), old);
            before.set_scalar(DATA, bits, data);
            before.set_scalar(DATA + bits / 32, bits, second);

            let mut expected = before.clone();
            expected.global.write(address, atomic.bytes(), atomic.apply(old, data, second));
            if returns {
                expected.set_scalar(DATA, bits, old);
            }
            rig.check(&body, &before, expected);
        }
    }
}
