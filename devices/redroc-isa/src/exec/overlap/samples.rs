//! Finds an instruction of each form of each opcode. The emulator's [overlap tests](super) run these with a source that
//! shares registers with the destination.
//!
//! The crate has no assembler, so the instructions come from decoding seeded random words, with only the bits that
//! select an encoding fixed. The first instruction of each [`Form`] is kept, and every implemented opcode must turn up.

use std::collections::{BTreeMap, BTreeSet};

use rand::{Rng, SeedableRng, rngs::SmallRng};
use redroc_targets::Encodings;

use super::{is_memory, is_register};
use crate::Isa;
use crate::decode::{Decoded, Dpp, Format, Instruction, Opcode, Operand, Role, decode};

/// How many words of an encoding are drawn for each opcode that it has room for.
/// The number is not derived. It must be enough for every opcode to turn up, which `of_every_form` asserts.
const DRAWS: usize = 120;
/// The values of the first source's field that announce an extra word: SDWA, which selects bytes or halves of operands,
/// and DPP16 and DPP8, which take the source from another lane.
const EXTRA_WORD: [u32; 3] = [249, 250, 233];

/// The top bits of flat, global and scratch instructions, before RDNA 4 and in it.
const FLAT: u32 = 0x37;
const THREE_WORD_FLAT: u32 = 0x3b;

/// The top bits that select an instruction encoding.
#[derive(Clone, Copy)]
struct Encoding {
    prefix: u32,
    prefix_bits: u32,
    /// About how many bits tell its opcodes apart, which decides how many words are drawn.
    opcode_bits: u32,
}

/// An instruction set's encodings, which have their names from AMD's manuals.
fn encodings(isa: Isa) -> Vec<Encoding> {
    let new = |prefix, prefix_bits, opcode_bits| Encoding { prefix, prefix_bits, opcode_bits };
    // Scalar operations. SOP2 is 0b10, SOPK 0b1011, SOP1 0x17d, SOPC 0x17e, and SOPP 0x17f.
    let scalar = [new(0b10, 2, 7), new(0b1011, 4, 5), new(0x17d, 9, 8), new(0x17e, 9, 7), new(0x17f, 9, 7)];
    // One-word vector operations. VOP2 is 0, VOP1 0x3f, and VOPC 0x3e.
    let short_vector = [new(0, 1, 6), new(0x3f, 7, 8), new(0x3e, 7, 8)];
    // Shared memory (DS) is 0x36, and buffers are 0x38 or on RDNA 4 0x31.
    let memory = match isa.encodings() {
        Encodings::Rdna4 => [new(0x36, 6, 8), new(THREE_WORD_FLAT, 6, 10), new(0x31, 6, 10)],
        _ => [new(0x36, 6, 8), new(FLAT, 6, 9), new(0x38, 6, 8)],
    };
    let of_family: &[_] = match isa.encodings() {
        // Scalar memory is 0x30, VOP3 0x34, and VOP3P 0x1a7.
        Encodings::Cdna => &[new(0x30, 6, 8), new(0x34, 6, 10), new(0x1a7, 9, 8)],
        // Scalar memory is 0x3d, VOP3 0x35, VOP3P 0xcc, and dual issue (VOPD), where there is any, 0x32.
        _ => &[new(0x3d, 6, 8), new(0x35, 6, 10), new(0xcc, 8, 7), new(0x32, 6, 7)],
    };
    [&scalar[..], &short_vector, &memory, of_family].concat()
}

/// Random words of an encoding, with the rare field values that make other forms set often.
fn random_words(rng: &mut SmallRng, isa: Isa, encoding: Encoding) -> [u32; 4] {
    let mut words: [u32; 4] = rng.random();
    words[0] = (encoding.prefix << (32 - encoding.prefix_bits)) | (words[0] >> encoding.prefix_bits);

    // Half of the time, the first source announces an extra word. That source is in the first word of the one-word
    // vector encodings, whose top bit is clear, and otherwise in the second.
    if let Some(code) = EXTRA_WORD.get(rng.random_range(0..2 * EXTRA_WORD.len())) {
        let word = &mut words[usize::from(words[0] >> 31 == 1)];
        // The first source's field is the low nine bits.
        *word = *word & !0x1ff | code;
    }
    // One value of the scalar base's 7-bit field says that there is none, which random bits seldom give.
    if [FLAT, THREE_WORD_FLAT].contains(&encoding.prefix) && rng.random() {
        let (word, lowest_bit, no_scalar_base) = match isa.encodings() {
            Encodings::Cdna => (1, 16, 0x7f),
            Encodings::Rdna1 => (1, 16, 0x7d),
            Encodings::Rdna3 => (1, 16, 0x7c),
            Encodings::Rdna4 => (0, 0, 0x7c),
        };
        words[word] = words[word] & !(0x7f << lowest_bit) | (no_scalar_base << lowest_bit);
    }
    words
}

/// What sets one form of an opcode apart: whatever makes the interpreter take other steps.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Form {
    names: [&'static str; 2],
    format: u8,
    /// 0 for no DPP, 1 for DPP16, and 2 for DPP8.
    dpp: u8,
    has_sdwa: bool,
    /// For a memory instruction, which operands are registers.
    registers: [bool; 5],
}

impl Form {
    fn of(decoded: &Decoded) -> Self {
        let instruction = &decoded.first;
        Self {
            names: [instruction.opcode.name, decoded.second.map_or("", |second| second.opcode.name)],
            format: instruction.opcode.format as u8,
            dpp: match instruction.modifiers.dpp {
                None => 0,
                Some(Dpp::Row { .. }) => 1,
                Some(Dpp::Eight { .. }) => 2,
            },
            has_sdwa: instruction.modifiers.sdwa.is_some(),
            registers: instruction.operands.map(|operand| is_memory(instruction) && is_register(operand)),
        }
    }
}

/// Whether the decoder accepts an instruction, though it means nothing on hardware.
fn is_meaningless(instruction: &Instruction) -> bool {
    let Instruction { opcode, modifiers, .. } = instruction;
    // In a memory instruction, source `A` is the address.
    let has_base = opcode.format == Format::Smem && opcode.roles().any(|role| role == Role::A);
    let base_is_null = has_base && !is_register(instruction.operand(Role::A));
    let has_extra_word = modifiers.dpp.is_some() || modifiers.sdwa.is_some();
    // A scalar memory access with no base register, or DPP or SDWA on an operation that gives one scalar value.
    let gives_scalar = opcode.name.starts_with("v_read") || opcode.name.starts_with("v_s_");
    base_is_null || has_extra_word && gives_scalar
}

/// Removes from an instruction what would only make it fault, or has no single result when its registers overlap.
fn made_runnable(mut decoded: Decoded) -> Decoded {
    let instruction = &mut decoded.first;
    if is_memory(instruction) {
        // Offsets become small and aligned: 0, 8, 16 or 24. A shared memory instruction's immediate may be two offsets
        // of a byte each, so it keeps one bit of each byte.
        instruction.immediate &= if instruction.opcode.format == Format::Ds { 0x0108 } else { 0x18 };
        for constant in instruction.operands.iter_mut().filter(|operand| !is_register(**operand)) {
            *constant = Operand::Null;
        }
    }
    if instruction.opcode.name == "v_swap_b16" {
        // With the two halves of one register, both results would be in it.
        instruction.modifiers.op_sel = 0;
    }
    decoded
}

/// Instructions that the interpreter executes, with every implemented opcode among them.
pub(super) fn of_every_form(isa: Isa) -> Vec<Decoded> {
    // Any seed that draws every opcode would do.
    let mut rng = SmallRng::seed_from_u64(15);
    let implemented = crate::implemented(isa);
    let mut samples: BTreeMap<Form, Decoded> = BTreeMap::new();
    for encoding in encodings(isa) {
        for _ in 0..DRAWS << encoding.opcode_bits {
            let Ok(decoded) = decode(isa, &random_words(&mut rng, isa, encoding)) else { continue };
            if is_meaningless(&decoded.first) {
                continue;
            }
            let form = Form::of(&decoded);
            if !samples.contains_key(&form) && implemented.contains(form.names[0]) && decoded.is_executable() {
                samples.insert(form, made_runnable(decoded));
            }
        }
    }

    // Every row of the opcode table that is implemented must have been drawn.
    let instructions = samples.values().flat_map(|decoded| std::iter::once(decoded.first).chain(decoded.second));
    let found: BTreeSet<(&str, u8)> =
        instructions.map(|found| (found.opcode.name, found.opcode.format as u8)).collect();
    let wanted = Opcode::all(isa).iter().filter(|opcode| implemented.contains(opcode.name));
    let missed: Vec<&Opcode> = wanted.filter(|opcode| !found.contains(&(opcode.name, opcode.format as u8))).collect();
    assert!(missed.is_empty(), "no instruction was drawn of {missed:?}");
    samples.into_values().collect()
}
