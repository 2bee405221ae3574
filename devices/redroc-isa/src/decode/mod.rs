//! Decodes AMD GPU machine words into instructions for the emulator. What an instruction means is not known here; that
//! is `exec`'s job.
//!
//! [`decode`] takes three steps:
//!
//! 1. The reader of the generation (`cdna`, `rdna1`, `rdna3` or `rdna4`) tells the encoding from the first word's top
//!    bits, and cuts the words into fields. `reader` and `sdwa` have the encodings that several of them share.
//! 2. The opcode field selects a row of the `generated` table, an [`Opcode`], which says which fields are operands.
//! 3. `reader` turns those fields into [`Operand`]s, giving an [`Instruction`] of one form for all encodings.
//!
//! `print` writes an instruction in the assembler's syntax.

mod cdna;
mod generated;
mod instruction;
mod modifiers;
mod opcode;
mod print;
mod rdna1;
mod rdna3;
mod rdna4;
mod reader;
mod sdwa;

pub(crate) use instruction::{ACCUMULATORS, EXEC, INLINE_FLOATS, Instruction, M0, Operand, Special, TTMP0, VCC};
pub(crate) use modifiers::{Dpp, Modifiers, RowPattern, SdwaPart, SdwaUnused};
pub(crate) use opcode::{Format, Opcode, Role, Size};

use redroc_targets::Encodings;

use crate::Isa;
use reader::Reader;

/// One instruction, or a pair that issues together. It displays in the assembler's syntax.
#[derive(Clone, Copy, Debug)]
pub struct Decoded {
    pub(crate) first: Instruction,
    /// The other instruction of a dual-issue (VOPD) pair.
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

    /// An instruction of this opcode whose operands are all null, for asking about the opcode as such.
    pub(crate) fn with_null_operands(isa: Isa, opcode: &'static Opcode) -> Self {
        let mut instruction = Instruction::blank(isa, opcode);
        for &opcode::Slot(role, _, size) in opcode.slots {
            instruction.set(role, Operand::Null, size);
        }
        Self { first: instruction, second: None, words: 1 }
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
///
/// # Errors
///
/// - [`DecodeError::Truncated`] if `words` is empty, or shorter than the instruction.
/// - [`DecodeError::Unknown`] if the encoding or the opcode is none of this instruction set's compute instructions.
/// - [`DecodeError::Operand`] if an operand or a modifier is reserved, runs past the end of its register file, or asks
///   for something that kernels cannot use, such as the global data share.
pub fn decode(isa: Isa, words: &[u32]) -> Result<Decoded, DecodeError> {
    let mut reader = Reader::new(isa, words)?;
    let (first, second) = match isa.encodings() {
        Encodings::Cdna => (cdna::read(&mut reader)?, None),
        Encodings::Rdna1 => (rdna1::read(&mut reader)?, None),
        Encodings::Rdna3 => rdna3::read(&mut reader)?,
        Encodings::Rdna4 => rdna4::read(&mut reader)?,
    };
    Ok(Decoded { first, second, words: reader.words_read() })
}
