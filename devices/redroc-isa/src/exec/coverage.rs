//! Answers which GPU instructions the emulator implements, by trying to *lower* them: to find the functions that
//! execute them.
//!
//! These methods are on the decoder's types, but live here so that `decode` needs to know nothing of `exec`.

use std::collections::BTreeSet;

use super::lower::Lowering;
use crate::decode::{Decoded, Opcode};
use crate::isa::Isa;

impl Decoded {
    /// Whether this crate can execute the instruction.
    pub fn is_executable(&self) -> bool {
        // Only success matters, so the output is thrown away and the instruction's address is given as 0.
        Lowering::new(&mut Vec::new()).add(self, 0).is_ok()
    }
}

impl Isa {
    /// The mnemonics of the opcodes that this crate executes.
    pub fn implemented(self) -> BTreeSet<&'static str> {
        Opcode::all(self)
            .iter()
            // Placeholder operands are enough to make an instruction that can be lowered.
            .filter(|opcode| Decoded::with_null_operands(self, opcode).is_executable())
            .map(|opcode| opcode.name)
            .collect()
    }
}
