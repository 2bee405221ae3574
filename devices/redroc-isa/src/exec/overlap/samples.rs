//! Finds an instruction of each form of each opcode, by decoding seeded random words.

use std::collections::{BTreeMap, BTreeSet};

use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::{is_memory, is_register};
use crate::decode::{Decoded, Dpp, Format, Instruction, Opcode, Operand, Role, decode};
use crate::isa::Isa;

/// How many words of an encoding are drawn for each opcode that it has room for.
const DRAWS: usize = 120;
/// The source codes that announce SDWA, DPP16 and DPP8.
const EXTRA_WORD: [u32; 3] = [249, 250, 233];

/// The top bits of flat, global and scratch instructions.
const FLAT: u32 = 0x37;

/// The top bits that select an encoding, how many they are, and how many bits its opcode has.
fn encodings(isa: Isa) -> Vec<(u32, u32, u32)> {
    let scalar = [(0b10, 2, 7), (0b1011, 4, 5), (0x17d, 9, 8), (0x17e, 9, 7), (0x17f, 9, 7)];
    let short_vector = [(0, 1, 6), (0x3f, 7, 8), (0x3e, 7, 8)];
    let memory = [(0x36, 6, 8), (FLAT, 6, 9), (0x38, 6, 8)];
    let own: &[_] = match isa {
        Isa::Gfx11 => &[(0x3d, 6, 8), (0x35, 6, 10), (0xcc, 8, 7), (0x32, 6, 7)],
        Isa::Gfx90a | Isa::Gfx942 => &[(0x30, 6, 8), (0x34, 6, 10), (0x1a7, 9, 8)],
    };
    [&scalar[..], &short_vector, &memory, own].concat()
}

/// What sets one form of an opcode apart: whatever makes the interpreter take other steps.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Form {
    names: [&'static str; 2],
    format: u8,
    lane_pattern: u8,
    selects_bytes: bool,
    /// For a memory instruction, which operands are registers.
    registers: [bool; 5],
}

impl Form {
    fn of(decoded: &Decoded) -> Self {
        let instruction = &decoded.first;
        Self {
            names: [instruction.opcode.name, decoded.second.map_or("", |second| second.opcode.name)],
            format: instruction.opcode.format as u8,
            lane_pattern: match instruction.modifiers.dpp {
                None => 0,
                Some(Dpp::Row { .. }) => 1,
                Some(Dpp::Eight { .. }) => 2,
            },
            selects_bytes: instruction.modifiers.sdwa.is_some(),
            registers: instruction.operands.map(|operand| is_memory(instruction) && is_register(operand)),
        }
    }
}

/// Whether the decoder takes it, though it means nothing on hardware.
fn is_meaningless(instruction: &Instruction) -> bool {
    let Instruction { opcode, modifiers, .. } = instruction;
    let has_base = opcode.format == Format::Smem && opcode.slots.iter().any(|slot| slot.0 == Role::A);
    let base_is_null = has_base && !is_register(instruction.operand(Role::A));
    let has_extra_word = modifiers.dpp.is_some() || modifiers.sdwa.is_some();
    base_is_null || has_extra_word && opcode.name.starts_with("v_read")
}

/// Leaves out what would only make an instruction fault, or has no single result when its registers overlap.
fn tamed(mut decoded: Decoded) -> Decoded {
    let instruction = &mut decoded.first;
    if is_memory(instruction) {
        // Offsets become small and aligned.
        instruction.immediate &= if instruction.opcode.format == Format::Ds { 0x0108 } else { 0x18 };
        let constants = instruction.operands.iter_mut().filter(|operand| !is_register(**operand));
        constants.for_each(|constant| *constant = Operand::Null);
    }
    if instruction.opcode.name == "v_swap_b16" {
        // With the two halves of one register, both results would be in it.
        instruction.modifiers.op_sel = 0;
    }
    decoded
}

/// Instructions that the interpreter executes, with every implemented opcode among them.
pub(super) fn of_every_form(isa: Isa) -> Vec<Decoded> {
    let mut rng = SmallRng::seed_from_u64(15);
    let implemented = isa.implemented();
    let mut samples: BTreeMap<Form, Decoded> = BTreeMap::new();
    for (top, top_bits, opcode_bits) in encodings(isa) {
        for _ in 0..DRAWS << opcode_bits {
            let mut words: [u32; 4] = rng.random();
            words[0] = top << (32 - top_bits) | words[0] >> top_bits;
            // The first source is in the first word or the second.
            if let Some(code) = EXTRA_WORD.get(rng.random_range(0..2 * EXTRA_WORD.len())) {
                let word = &mut words[usize::from(words[0] >> 31 == 1)];
                *word = *word & !0x1ff | code;
            }
            if top == FLAT && rng.random() {
                let no_scalar_base = if isa.is_cdna() { 0x7f } else { 0x7c };
                words[1] = words[1] & !(0x7f << 16) | no_scalar_base << 16;
            }
            let Ok(decoded) = decode(isa, &words) else { continue };
            if is_meaningless(&decoded.first) {
                continue;
            }
            let form = Form::of(&decoded);
            if !samples.contains_key(&form) && implemented.contains(form.names[0]) && decoded.is_executable() {
                samples.insert(form, tamed(decoded));
            }
        }
    }

    let instructions = samples.values().flat_map(|decoded| std::iter::once(decoded.first).chain(decoded.second));
    let found: BTreeSet<(&str, u8)> =
        instructions.map(|found| (found.opcode.name, found.opcode.format as u8)).collect();
    let wanted = Opcode::all(isa).iter().filter(|opcode| implemented.contains(opcode.name));
    let missed: Vec<&Opcode> = wanted.filter(|opcode| !found.contains(&(opcode.name, opcode.format as u8))).collect();
    assert!(missed.is_empty(), "no instruction was drawn of {missed:?}");
    samples.into_values().collect()
}
