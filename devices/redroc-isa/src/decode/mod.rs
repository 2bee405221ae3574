//! Turns machine words into instructions.

mod cdna;
mod generated;
mod instruction;
mod opcode;
mod print;
mod rdna;
mod reader;

pub(crate) use instruction::{
    ACCUMULATORS, Dpp, EXEC, FLOATS, Instruction, M0, Modifiers, Operand, Sdwa, Special, VCC,
};
pub(crate) use opcode::{Format, Opcode, Role, Size};

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Isa {
    /// RDNA 3.
    Gfx11,
    /// CDNA 2.
    Gfx90a,
    /// CDNA 3.
    Gfx942,
}

impl Isa {
    /// Each of them, with a processor that has it.
    pub const ALL: [(Self, &str); 3] = [(Self::Gfx11, "gfx1100"), (Self::Gfx90a, "gfx90a"), (Self::Gfx942, "gfx942")];

    /// Whether it has 64-lane waves only, and accumulation registers.
    #[inline]
    pub fn is_cdna(self) -> bool {
        self != Self::Gfx11
    }

    /// The mnemonics of the opcodes that this crate executes.
    pub fn implemented(self) -> std::collections::BTreeSet<&'static str> {
        let blank = |opcode: &'static Opcode| {
            let mut instruction = Instruction::blank(self, opcode);
            opcode.slots.iter().for_each(|slot| instruction.set(slot.0, Operand::Null, slot.2));
            Decoded { first: instruction, second: None, words: 1 }
        };
        Opcode::all(self).iter().filter(|opcode| blank(opcode).is_executable()).map(|opcode| opcode.name).collect()
    }
}

/// One instruction, or a pair that issues together. It displays in the assembler's syntax.
#[derive(Clone, Copy, Debug)]
pub struct Decoded {
    pub(crate) first: Instruction,
    pub(crate) second: Option<Instruction>,
    words: usize,
}

impl Decoded {
    /// The encoding's length in 32-bit words.
    pub fn words(&self) -> usize {
        self.words
    }

    /// The mnemonic, or both of a pair's.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.first).chain(self.second).map(|instruction| instruction.opcode.name)
    }

    /// For an access that other waves may share, whether it changes memory.
    pub(crate) fn writes_memory(&self) -> Option<bool> {
        let Opcode { format, name, slots, .. } = self.first.opcode;
        let routes = ["permute", "swizzle"].iter().any(|part| name.contains(part));
        (matches!(format, Format::Ds | Format::Flat | Format::Global | Format::Buffer) && !slots.is_empty() && !routes)
            .then(|| !["_load", "_read"].iter().any(|part| name.contains(part)))
    }

    /// Whether this crate can execute it.
    pub fn is_executable(&self) -> bool {
        crate::exec::Lowering::default().add(self, 0).is_ok()
    }
}

/// Why words are not an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// The words end inside the instruction.
    #[error("the code ends inside an instruction")]
    Truncated,
    /// No compute instruction starts with this word.
    #[error("unknown instruction {0:#010x}")]
    Unknown(u32),
    /// The instruction that starts with this word has an impossible or unsupported operand.
    #[error("instruction {0:#010x} has an invalid operand")]
    Operand(u32),
}

/// Decodes the instruction at the start of `words`.
pub fn decode(isa: Isa, words: &[u32]) -> Result<Decoded, DecodeError> {
    let mut reader = reader::Reader::new(isa, words)?;
    let (first, second) = if isa.is_cdna() { (reader.read_cdna()?, None) } else { reader.read_rdna()? };
    Ok(Decoded { first, second, words: reader.length() })
}
