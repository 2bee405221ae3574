//! Emulates CDNA's indexing mode, in which a number from `m0` is added to vector register numbers.
//!
//! Compilers use the mode for arrays in registers. The module `lower` turns each instruction, once, into an `Op`, which
//! has a *handler*: the function that executes it. For each vector instruction between `s_set_gpr_idx_on` and
//! `s_set_gpr_idx_off`, `lower` makes [`run`] the handler, and keeps the usual one in `op.operation`.
//!
//! Bits 0 to 7 of the scalar register `m0` are the index. Bits 12, 13 and 14 apply it to the first, second and third
//! source, and bit 15 to the destination.

use crate::decode::{ACCUMULATORS, M0, Operand, Role, Size};
use crate::exec::{Context, Op, OpResult};
use crate::wave::Wave;

/// Adds the index to the register numbers of the chosen operands, in a copy of `op`, and executes that copy.
pub(in crate::exec) fn run(wave: &mut Wave, op: &Op, context: &mut Context) -> OpResult {
    let m0 = wave.scalars[usize::from(M0)];
    let index = (m0 & 0xff) as u16;
    let indexed_roles = (m0 >> 12) as u8;

    let mut moved = *op;
    for role in Role::SOURCES_AND_DST {
        // Only operands of whole vector registers are indexed. Scalar registers, constants and 16-bit operands are left
        // as they are.
        if role.is_set_in(indexed_roles)
            && let Operand::Vector(base) = op.operand(role)
            && let Size::Words(count) = op.size(role)
        {
            let first = base + index;
            let last = first + u16::from(count) - 1;
            // `Operand::Vector` numbers the vector registers and then the accumulation registers. Each file has
            // `ACCUMULATORS` of them, so the quotient says which file a number is in. The indexed operand's last
            // register must be in the file that the instruction named.
            let stays_in_file = last / ACCUMULATORS == base / ACCUMULATORS;
            // Out of range, the hardware reads `v0` and writes nothing. A write to `Operand::Null` is dropped.
            let out_of_range = if role == Role::Dst { Operand::Null } else { Operand::Vector(0) };
            moved.set_operand(role, if stays_in_file { Operand::Vector(first) } else { out_of_range });
        }
    }
    (op.operation)(wave, &moved, context)
}
