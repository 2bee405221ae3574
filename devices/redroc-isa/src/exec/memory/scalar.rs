//! Moves data between scalar registers and memory.

use super::address::Descriptor;
use super::space::Memory;
use super::targets::Targets;
use crate::decode::{Operand, Role, Size};
use crate::exec::{Op, Step};
use crate::wave::{Kind, LANES, Wave};

/// The address, and how many words lie within the buffer from there.
#[inline(always)]
fn place(wave: &Wave, op: &Op) -> (u64, usize) {
    let offset = wave.scalar(op.operand(Role::B), Kind::B32).wrapping_add_signed(op.immediate.into());
    if !op.transfer.through_descriptor {
        return (wave.scalar(op.operand(Role::A), Kind::U64).wrapping_add(offset) & !3, usize::MAX);
    }
    let buffer = Descriptor::read(wave, op.operand(Role::A));
    let room = (buffer.records * buffer.stride.max(1)).saturating_sub(offset) / 4;
    (buffer.base.wrapping_add(offset) & !3, room as usize)
}

/// Words beyond a buffer read as zero.
pub(super) fn load(wave: &mut Wave, op: &Op, memory: &mut Memory) -> Step {
    let (Operand::Scalar(first), Size::Words(count)) = (op.operand(Role::Dst), op.sizes[Role::Dst as usize]) else {
        return Ok(());
    };
    let (address, room) = place(wave, op);
    let (words, beyond) = wave.scalars[first.into()..][..count.into()].split_at_mut(room.min(count.into()));
    beyond.fill(0);
    if words.is_empty() { Ok(()) } else { memory.load_scalar(address, words) }
}

/// The place as one lane's, or no lane's if it is beyond the buffer, and the words of the data.
fn operands(wave: &Wave, op: &Op, bytes: usize) -> (Targets, [u32; 4]) {
    let (address, room) = place(wave, op);
    let first = if let Operand::Scalar(n) = op.operand(Role::Dst) { usize::from(n) } else { 0 };
    let targets = Targets { mask: (room >= bytes / 4).into(), ..Targets::single(wave, address) };
    (targets, std::array::from_fn(|word| wave.scalars[first + word]))
}

pub(super) fn store<const BYTES: usize>(wave: &mut Wave, op: &Op, memory: &mut Memory) -> Step {
    let (targets, words) = operands(wave, op, BYTES);
    memory.store::<BYTES>(&targets, &words.map(|word| [word; LANES]))
}

pub(super) fn update<const BYTES: usize>(wave: &mut Wave, op: &Op, memory: &mut Memory) -> Step {
    let Some(change) = op.transfer.atomic else { return Ok(()) };
    let (targets, words) = operands(wave, op, BYTES);
    let [a, b, c, d] = words.map(u64::from);
    let (data, second, kind) = if BYTES == 4 { (a, b, Kind::B32) } else { (a | b << 32, c | d << 32, Kind::U64) };
    let old = memory.update::<BYTES>(&targets, &|_, old| change(old, data, second))?;
    if op.flags.glc {
        wave.set_scalar(op.operand(Role::Dst), kind, old[0]);
    }
    Ok(())
}
