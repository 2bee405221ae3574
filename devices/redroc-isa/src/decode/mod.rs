//! Turns machine words into instructions.

mod fields;
mod gfx11;
mod instruction;
mod opcode;
mod print;

pub(crate) use instruction::{Dpp, EXEC, FLOATS, Instruction, M0, Operand, Special, VCC};
pub(crate) use opcode::{Format, Role, Size};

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

    /// Whether this crate can execute it.
    pub fn is_executable(&self) -> bool {
        crate::exec::lower(self, 0, &mut Vec::new()).is_ok()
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
pub fn decode(words: &[u32]) -> Result<Decoded, DecodeError> {
    let mut reader = fields::Reader::new(words)?;
    let (first, second) = reader.read()?;
    Ok(Decoded { first, second, words: reader.length() })
}
