//! The targets that the emulator's opcode tests run on, and the number of each opcode there.
//!
//! The numbers are found by decoding every number of every encoding, so the tests hold no table of them. Whether the
//! decoder gives a number the right name is a matter for its comparison with LLVM's disassembler.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::LazyLock;

use redroc_isa::{Isa, decode};

use super::encode::opcode_bits;
use super::generation::Generation;
use crate::numbers::ones;

/// An instruction set at one wave size.
#[derive(Clone, Copy)]
pub struct Target {
    pub isa: Isa,
    pub lanes: usize,
    pub generation: &'static Generation,
    processor: &'static str,
    opcodes: &'static Opcodes,
}

/// The instruction encodings, by the manuals' names. SOP is a scalar operation, VOP a vector one, SMEM scalar memory,
/// and DS shared memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    Smem,
    Vop1,
    Vop2,
    Vopc,
    Vop3,
    Vop3p,
    Vopd,
    Ds,
    Flat,
    Scratch,
    Global,
    Buffer,
}

/// Each encoding, with how many opcode numbers it has. Higher values of some opcode fields select other encodings.
const ENCODINGS: [(Encoding, u32); 17] = [
    (Encoding::Sop1, 256),
    (Encoding::Sop2, 96),
    (Encoding::Sopc, 128),
    (Encoding::Sopk, 29),
    (Encoding::Sopp, 128),
    (Encoding::Smem, 256),
    (Encoding::Vop1, 256),
    (Encoding::Vop2, 62),
    (Encoding::Vopc, 256),
    (Encoding::Vop3, 896),
    (Encoding::Vop3p, 128),
    (Encoding::Vopd, 32),
    (Encoding::Ds, 256),
    (Encoding::Flat, 128),
    (Encoding::Scratch, 128),
    (Encoding::Global, 128),
    (Encoding::Buffer, 128),
];

/// What is known of one instruction set's opcodes.
struct Opcodes {
    implemented: BTreeSet<&'static str>,
    /// For each mnemonic, its encodings with its number in each, the shortest encoding first.
    numbers: HashMap<&'static str, Vec<(Encoding, u32)>>,
}

impl Opcodes {
    fn discover(isa: Isa) -> Self {
        let mut numbers = HashMap::<_, Vec<_>>::new();
        for (encoding, count) in ENCODINGS {
            for number in 0..count {
                // The instruction's first word with zeros for its operands, or `None` if the target lacks the encoding.
                let Some(first_word) = opcode_bits(Generation::of(isa).layout, encoding, number) else { continue };
                let Ok(decoded) = decode(isa, &[first_word, 0, 0]) else { continue };
                // The number of a dual-issue opcode goes in the pair's second half.
                let mnemonic = decoded.names().last().expect("an instruction has a name");
                numbers.entry(mnemonic).or_default().push((encoding, number));
            }
        }
        Self { implemented: redroc_isa::implemented(isa), numbers }
    }
}

static OPCODES: LazyLock<BTreeMap<Isa, Opcodes>> =
    LazyLock::new(|| Isa::ALL.into_iter().map(|(isa, _)| (isa, Opcodes::discover(isa))).collect());

/// The mnemonics that the interpreter implements for an instruction set.
pub fn implemented(isa: Isa) -> &'static BTreeSet<&'static str> {
    &OPCODES[&isa].implemented
}

impl Target {
    /// Every instruction set, at every wave size that it has.
    pub fn all() -> impl Iterator<Item = Self> {
        Isa::ALL.into_iter().flat_map(|(isa, processor)| {
            let generation = Generation::of(isa);
            let opcodes = &OPCODES[&isa];
            generation.wave_sizes.iter().map(move |&lanes| Self { isa, lanes, generation, processor, opcodes })
        })
    }

    /// The MODE register as HIP kernels have it: round to nearest and keep subnormals. Where they can choose, they also
    /// clamp NaN to zero and follow IEEE 754's rules for signalling NaNs.
    pub fn default_mode(self) -> u32 {
        0x3f0 & ones(self.generation.float_mode_bits) as u32
    }

    /// The lane mask with every lane on.
    pub fn all_lanes(self) -> u64 {
        ones(self.lanes as u32)
    }

    /// The mnemonic, if the interpreter implements it for this target.
    pub fn implemented(self, mnemonic: &str) -> Option<&'static str> {
        self.opcodes.implemented.get(mnemonic).copied()
    }

    /// The encodings and numbers of the first of the space-separated spellings that the target has.
    pub fn encodings(self, spellings: &str) -> &'static [(Encoding, u32)] {
        let known = spellings.split(' ').find_map(|mnemonic| self.opcodes.numbers.get(mnemonic));
        known.unwrap_or_else(|| panic!("{self} has no {spellings}"))
    }

    pub fn shortest_encoding(self, spellings: &str) -> Encoding {
        self.encodings(spellings)[0].0
    }

    /// An opcode's number in an encoding, if it has that encoding.
    pub fn number(self, spellings: &str, encoding: Encoding) -> Option<u32> {
        self.encodings(spellings).iter().find(|(known, _)| *known == encoding).map(|&(_, number)| number)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with {} lanes", self.processor, self.lanes)
    }
}
