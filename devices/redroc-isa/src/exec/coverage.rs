//! Answers which instructions the interpreter implements, by trying to lower them.
//!
//! This is part of the emulator, which interprets GPU machine code on the host.
//!
//! These methods are on the decoder's types, but live here so that `decode` needs to know nothing of `exec`.
//!
//! To *lower* an instruction is to find the functions that execute it, which fails if the interpreter has none.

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
