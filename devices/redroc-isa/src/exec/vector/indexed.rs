//! CDNA's indexing mode, in which a number from `m0` is added to vector register numbers.
//!
//! This is part of the emulator, which interprets GPU machine code on the host.
//!
//! Compilers use it for arrays in registers. For each vector instruction between `s_set_gpr_idx_on` and
//! `s_set_gpr_idx_off`, `lower` makes [`run`] the handler. That moves the operands, and then calls the operation's own
//! handler. Bits 0 to 7 of `m0` are the index, and bits 12 to 15 say which operands it applies to.
//!
//! A `Role` says which operand is meant, in any encoding: one of the three sources, or the destination `Dst`.

use crate::decode::{ACCUMULATORS, M0, Operand, Role, Size};
use crate::exec::{Context, Op, OpResult};
use crate::wave::Wave;

pub(in crate::exec) fn run(wave: &mut Wave, op: &Op, context: &mut Context) -> OpResult {
    let m0 = wave.scalars[usize::from(M0)];
    let index = (m0 & 0xff) as u16;
    let indexed_roles = (m0 >> 12) as u8;

    let mut moved = *op;
    for role in Role::SOURCES_AND_DST {
        if role.is_set_in(indexed_roles)
            && let Operand::Vector(base) = op.operand(role)
            && let Size::Words(count) = op.size(role)
        {
            let first = base + index;
            let last = first + u16::from(count) - 1;
            let stays_in_file = last / ACCUMULATORS == base / ACCUMULATORS;
            // Out of range, the hardware reads `v0` and writes nothing.
            let out_of_range = if role == Role::Dst { Operand::Null } else { Operand::Vector(0) };
            moved.set_operand(role, if stays_in_file { Operand::Vector(first) } else { out_of_range });
        }
    }
    (op.operation)(wave, &moved, context)
}
