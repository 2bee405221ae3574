//! CDNA's mode in which `m0` is added to vector register numbers.

use crate::decode::{ACCUMULATORS, M0, Operand, Role, Size};
use crate::exec::{Memory, Op, Step};
use crate::wave::Wave;

/// Out of range, the hardware reads `v0` and writes nothing.
pub(in crate::exec) fn run(wave: &mut Wave, op: &Op, memory: &mut Memory) -> Step {
    let m0 = wave.scalars[usize::from(M0)];
    let mut shifted = *op;
    for role in [Role::A, Role::B, Role::C, Role::Dst].into_iter().filter(|role| role.of((m0 >> 12) as u8)) {
        let size = op.sizes[role as usize];
        if let (Operand::Vector(n), Size::Words(count)) = (op.operand(role), size) {
            let operand = match n + (m0 & 0xff) as u16 {
                first if (first + u16::from(count) - 1) / ACCUMULATORS == n / ACCUMULATORS => Operand::Vector(first),
                _ if role == Role::Dst => Operand::Null,
                _ => Operand::Vector(0),
            };
            shifted.replace(role, operand);
        }
    }
    (op.inner)(wave, &shifted, memory)
}
