//! Tests the emulator's scalar loads, and the scalar stores and atomics of CDNA and RDNA 1. Each comes with a pointer
//! (`s_`) or a *descriptor* (`s_buffer_`), which is four scalar registers with a buffer's base and size.
//!
//! Each test makes a wave with random registers and memory, and `rig.check` requires the instruction to turn it into
//! exactly the expected state. A GPU skips the mnemonics that it lacks.

use super::atomic::Atomic;
use super::buffer::{BUFFER_START, DESCRIPTOR, set_descriptor};
use crate::harness::{Cases, MEMORY_BYTES, Memory, Rig, ScalarMemoryFields, State};
use crate::numbers::{I16, Type, U16};

// Scalar registers. `DATA` is the first of sixteen, which the widest load fills.
const OFFSET: u32 = 2;
const DATA: u32 = 8;

pub fn cases(cases: &mut Cases) {
    for prefix in ["s", "s_buffer"] {
        for words in [1, 2, 3, 4, 8, 16] {
            let older_width = if words == 1 { "dword".into() } else { format!("dwordx{words}") };
            let loads = format!("{prefix}_load_b{} {prefix}_load_{older_width}", 32 * words);
            cases.add(&loads, move |rig| check_load(rig, words));
            cases.add(&format!("{prefix}_store_{older_width}"), move |rig| check_store(rig, words));
        }
        for ty in [Type::Unsigned(8), Type::Signed(8), U16, I16] {
            cases.add(&ty.name(&format!("{prefix}_load_*")), move |rig| check_narrow_load(rig, ty));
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
    // The state needs no vector registers.
    let mut state = rig.state(0);
    state.global = Memory::random(&mut rig.random, MEMORY_BYTES);
    // The descriptor, or else the pointer, goes in the registers from `DESCRIPTOR` on, and points at `BUFFER_START`.
    // With a stride of 0, the descriptor's range counts bytes.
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
    let address = (BUFFER_START + register_part).wrapping_add_signed(offset as isize);

    // Now and then a pointer is lowered, and the offset's highest bit below the sign makes up for that.
    let mut high_bit = 0;
    if !uses_descriptor(rig) && offset >= 0 && rig.random.flag() {
        high_bit = 1 << (rig.target.generation.scalar_offset_bits - 2);
        state.set_scalar(DESCRIPTOR, 64, state.scalar(DESCRIPTOR, 64) - high_bit as u64);
    }
    let offset = offset | high_bit;

    let offset_register = has_offset_register.then_some(OFFSET);
    let fields = ScalarMemoryFields { data: DATA, base: DESCRIPTOR, offset_register, offset, returns: false };
    Setup { state, fields, address }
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

/// Loads from each aligned place in a word, and extends the value to the whole register.
fn check_narrow_load(rig: &mut Rig, ty: Type) {
    let bytes = ty.bits() as usize / 8;
    for in_word in (0..4).step_by(bytes) {
        for is_negative in [false, true] {
            let Setup { state: mut before, mut fields, address } = set_up(rig, is_negative);
            let address = address + in_word;
            // The offset register carries the place in the word, if there is one.
            match fields.offset_register {
                Some(register) => before.scalars[register as usize] += in_word as u32,
                None => fields.offset += in_word as i32,
            }
            let bits = (rig.random.bits() >> (65 - ty.bits())) | (u64::from(is_negative) << (ty.bits() - 1));
            before.global.write(address, bytes, bits);

            // A buffer's range either ends just after the value, or just before it, so that it reads as zero.
            let ranges: &[usize] = if uses_descriptor(rig) { &[bytes, 0] } else { &[bytes] };
            for &bytes_in_range in ranges {
                if uses_descriptor(rig) {
                    set_descriptor(rig, &mut before, 0, address - BUFFER_START + bytes_in_range);
                }
                let mut expected = before.clone();
                expected.set_scalar(DATA, 32, if bytes_in_range == 0 { 0 } else { ty.integer(bits) as u64 });
                rig.check(&rig.target.scalar_memory(rig.opcode, fields), &before, expected);
            }
        }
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
            // Random values for memory and for both data operands. `apply` then gives what memory must hold.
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
