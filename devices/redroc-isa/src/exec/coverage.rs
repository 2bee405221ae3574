//! Answers which GPU instructions the emulator implements, by trying to *lower* them: to find the functions that
//! execute them.
//!
//! This lives here, and not beside the decoder's types, so that `decode` needs to know nothing of `exec`.

use std::collections::BTreeSet;

use super::lower::Lowering;
use crate::Isa;
use crate::decode::{Decoded, Opcode};

impl Decoded {
    /// Whether this crate can execute the instruction.
    pub fn is_executable(&self) -> bool {
        // Only success matters, so the output is thrown away and the instruction's address is given as 0.
        Lowering::new(&mut Vec::new()).add(self, 0).is_ok()
    }
}

/// The mnemonics of an instruction set's opcodes that this crate executes.
pub fn implemented(isa: Isa) -> BTreeSet<&'static str> {
    Opcode::all(isa)
        .iter()
        // Placeholder operands are enough to make an instruction that can be lowered.
        .filter(|opcode| Decoded::with_null_operands(isa, opcode).is_executable())
        .map(|opcode| opcode.name)
        .collect()
}
