//! An [`Op`], the unit that the emulator executes: an instruction, or one step of it, bound to the function that
//! carries it out.
//!
//! `bind` makes ops, and works out there all that need not be worked out each time an op runs. `run` then calls
//! `(op.handler)(wave, op, context)`. An op dereferences to its [`Instruction`], for the operands and modifiers.

use super::context::Context;
use super::load_store::Transfer;
use crate::decode::{Instruction, Modifiers, Operand, Role};
use crate::wave::Wave;

/// Carries an op out for a whole wave.
pub(crate) type Handler = fn(&mut Wave, &Op, &mut Context) -> OpResult;

/// `Ok` if the wave goes on to its next op.
pub(crate) type OpResult = Result<(), Stop>;

/// Why a wave does not go on to its next op. It is one byte, so that it returns in a register.
pub(crate) enum Stop {
    /// The wave gives up the rest of its turn.
    Yield,
    /// The wave waits for the rest of its workgroup.
    Barrier,
    /// The wave has finished.
    End,
    /// The wave cannot go on. [`Context::take_fault`] gives the cause.
    Fault,
}

/// In [`Op::plain_registers`], marks an operand that is no *plain* register: a vector register with no modifier.
pub(super) const NOT_PLAIN: u16 = u16::MAX;

#[derive(Clone, Copy)]
pub(crate) struct Op {
    pub handler: Handler,
    /// The instruction's address.
    pub pc: u64,
    /// Change its operands only through [`Self::set_operand`].
    pub(super) instruction: Instruction,
    /// For each source and the destination, its number if it is a vector register with no modifier, or else
    /// [`NOT_PLAIN`]. Vector handlers use such registers in place.
    pub(super) plain_registers: [u16; 4],
    /// The result is neither scaled nor clamped.
    pub(super) has_plain_result: bool,
    /// A 16-bit result clears the other half of its register.
    pub(super) clears_other_half: bool,
    pub class: OpClass,
    /// For a memory instruction, the details that its name gives.
    pub(super) transfer: Transfer,
    /// The handler of the operation itself. In CDNA's register indexing mode, `handler` adds an index to the register
    /// numbers and then calls this one. Otherwise an operation's op has the same function in both.
    pub(super) operation: Handler,
}

/// What the checker's [twin](crate::twin) must know of an operation. The optional checker finds uses of uninitialised
/// data by repeating each op on the twin, a copy of the wave in which such data is inverted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OpClass {
    /// Any memory instruction but a compare-and-swap.
    Memory,
    CompareAndSwap,
    /// A vector comparison of values with this many bits.
    Comparison {
        bits: u8,
    },
    /// A vector minimum, maximum or median of values with this many bits.
    Selection {
        bits: u8,
    },
    /// A scalar comparison of values with this many bits.
    ScalarComparison {
        bits: u8,
    },
    Other,
}

impl Op {
    /// Replaces a source or the destination, and keeps [`Self::plain_registers`] true. A role's number is both the
    /// operand's index and its bit in a modifier.
    pub(super) fn set_operand(&mut self, role: Role, operand: Operand) {
        let Modifiers { neg, abs, op_sel, .. } = self.modifiers;
        // Each modifier has a bit per source: negate it, take its magnitude, or take its high 16 bits (`op_sel`).
        let is_modified = if role == Role::Dst { !self.has_plain_result } else { role.is_set_in(neg | abs | op_sel) };
        self.instruction.operands[role as usize] = operand;
        self.plain_registers[role as usize] = match operand {
            Operand::Vector(register) if !is_modified => register,
            _ => NOT_PLAIN,
        };
    }

    /// An op that sees this op's operands, and does something else with them.
    pub(super) fn with_handler(&self, handler: Handler) -> Self {
        Self { handler, class: OpClass::Other, ..*self }
    }
}

impl std::ops::Deref for Op {
    type Target = Instruction;

    fn deref(&self) -> &Instruction {
        &self.instruction
    }
}
