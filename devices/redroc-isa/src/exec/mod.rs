//! What each operation means. An operation is found by name, so encodings and generations share it.

mod bits;
mod lower;
mod memory;
mod names;
#[cfg(test)]
mod overlap;
mod scalar;
mod value;
mod vector;

pub(crate) use lower::Lowering;
pub(crate) use memory::{Buffers, Memory, SCRATCH_DESCRIPTOR};

use crate::decode::{Instruction, Modifiers, Operand, Role};
use crate::wave::Wave;

/// Why a wave does not go on to its next instruction. One byte, so that it returns in a register.
pub(crate) enum Stop {
    Yield,
    Barrier,
    End,
    /// [`Memory`] holds the cause.
    Fault,
}

pub(crate) type Step = Result<(), Stop>;
pub(crate) type Handler = fn(&mut Wave, &Op, &mut Memory) -> Step;

/// An instruction, or one step of it, ready to run.
#[derive(Clone, Copy)]
pub(crate) struct Op {
    pub handler: Handler,
    pub pc: u64,
    instruction: Instruction,
    /// For each source and the destination, its number if it is a vector register that needs no modifier.
    plain: [u16; 4],
    /// Whether the result is neither scaled nor clamped.
    plain_result: bool,
    /// A 16-bit result clears the rest of its register.
    clears_rest: bool,
    pub class: Class,
    transfer: memory::Transfer,
    /// The operation proper, where `handler` only prepares its operands.
    inner: Handler,
}

/// What the checker must know of an operation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    Memory,
    CompareAndSwap,
    /// A comparison of values with this many bits.
    Comparison(u8),
    /// A minimum, maximum or median of such values.
    Choice(u8),
    ScalarComparison,
    Other,
}

impl Op {
    fn replace(&mut self, role: Role, operand: Operand) {
        let Modifiers { neg, abs, op_sel, .. } = self.modifiers;
        let modified = if role == Role::Dst { !self.plain_result } else { role.of(neg | abs | op_sel) };
        self.instruction.operands[role as usize] = operand;
        self.plain[role as usize] = match operand {
            Operand::Vector(register) if !modified => register,
            _ => u16::MAX,
        };
    }
}

impl std::ops::Deref for Op {
    type Target = Instruction;

    fn deref(&self) -> &Instruction {
        &self.instruction
    }
}
