//! Emulates the instructions that move data between scalar registers and memory, once for a whole wave.
//!
//! Operand A is a 64-bit base address or a [buffer descriptor](super::buffer), and B is an offset. The data is in the
//! destination operand, in stores too. Addresses are rounded down to a word, or to the size of a smaller access.

use super::buffer::BufferDescriptor;
use crate::decode::{Operand, Role, Size};
use crate::exec::bits::{low_mask, sign_extend};
use crate::exec::{Context, Op, OpResult};
use crate::memory::LaneAddresses;
use crate::wave::{DataType, LANES, Wave};

/// The instruction's address as it was given, and how many bytes from there lie within its buffer's bounds.
#[inline(always)]
fn exact_address_and_bound(wave: &Wave, op: &Op) -> (u64, u64) {
    let offset = wave.scalar(op.operand(Role::B), DataType::B32).wrapping_add_signed(op.immediate.into());
    if !op.transfer.through_descriptor {
        let base = wave.scalar(op.operand(Role::A), DataType::U64);
        return (base.wrapping_add(offset), u64::MAX);
    }

    let buffer = BufferDescriptor::read(wave, op.operand(Role::A), op.isa);
    // With a stride of zero, `records` counts bytes.
    let buffer_bytes = buffer.records * buffer.stride.max(1);
    (buffer.base.wrapping_add(offset), buffer_bytes.saturating_sub(offset))
}

/// The address of an access of whole words, and how many words from there lie within its buffer's bounds.
#[inline(always)]
fn address_and_bound(wave: &Wave, op: &Op) -> (u64, usize) {
    let (address, bytes_in_bounds) = exact_address_and_bound(wave, op);
    (address & !3, (bytes_in_bounds / 4) as usize)
}

/// Loads one or two bytes, by way of the word that holds them, and extends them to a register.
pub(super) fn load_part<const BYTES: usize>(wave: &mut Wave, op: &Op, context: &mut Context) -> OpResult {
    let (address, bytes_in_bounds) = exact_address_and_bound(wave, op);
    let mut word = 0;
    if bytes_in_bounds >= BYTES as u64 {
        context.load_scalar(address & !3, std::slice::from_mut(&mut word))?;
    }

    let first_byte = address as usize % 4 / BYTES * BYTES;
    let part = i64::from(word >> (8 * first_byte));
    let bits = 8 * BYTES as u32;
    let extended = if op.transfer.is_signed { sign_extend(part, bits) as u64 } else { part as u64 & low_mask(bits) };
    wave.set_scalar(op.operand(Role::Dst), DataType::B32, extended);
    Ok(())
}

/// Loads up to 16 words. Words beyond a buffer's bounds read as zero.
pub(super) fn load(wave: &mut Wave, op: &Op, context: &mut Context) -> OpResult {
    // A load into the null register does nothing.
    let Operand::Scalar(first) = op.operand(Role::Dst) else { return Ok(()) };
    let Size::Words(count) = op.size(Role::Dst) else { return Ok(()) };
    let (address, words_in_bounds) = address_and_bound(wave, op);

    let registers = &mut wave.scalars[first.into()..][..count.into()];
    let (in_bounds, beyond) = registers.split_at_mut(words_in_bounds.min(count.into()));
    beyond.fill(0);
    if in_bounds.is_empty() { Ok(()) } else { context.load_scalar(address, in_bounds) }
}

/// A store or an atomic as an access by one lane, or by none if it does not lie wholly within its buffer's bounds.
fn as_one_lane(wave: &Wave, op: &Op, bytes: usize) -> LaneAddresses {
    let (address, words_in_bounds) = address_and_bound(wave, op);
    let is_in_bounds = words_in_bounds >= bytes / 4;
    LaneAddresses { mask: is_in_bounds.into(), ..LaneAddresses::single(wave, address) }
}

/// The four registers from the data operand on, of which a store or an atomic uses the first few.
fn data_words(wave: &Wave, op: &Op) -> [u32; 4] {
    let first = if let Operand::Scalar(first) = op.operand(Role::Dst) { usize::from(first) } else { 0 };
    std::array::from_fn(|word| wave.scalars[first + word])
}

pub(super) fn store<const BYTES: usize>(wave: &mut Wave, op: &Op, context: &mut Context) -> OpResult {
    // `store` takes each word for every lane, though only lane 0 is used.
    let data = data_words(wave, op).map(|word| [word; LANES]);
    context.store::<BYTES>(&as_one_lane(wave, op, BYTES), &data)
}

pub(super) fn atomic<const BYTES: usize>(wave: &mut Wave, op: &Op, context: &mut Context) -> OpResult {
    // The function gives the new value from the old one and the data. Every atomic's op has one.
    let Some(function) = op.transfer.atomic else { return Ok(()) };
    // A second value, as in a compare-and-swap, follows the first in the registers.
    let words = data_words(wave, op).map(u64::from);
    let data = if BYTES == 4 { words[0] } else { words[0] | (words[1] << 32) };
    let second_data = if BYTES == 4 { words[1] } else { words[2] | (words[3] << 32) };

    let lanes = as_one_lane(wave, op, BYTES);
    let old_values = context.update::<BYTES>(&lanes, &|_, old| function(old, data, second_data))?;
    // In an atomic, the `glc` bit asks for the old value, which replaces the data.
    if op.flags.glc {
        let data_type = if BYTES == 4 { DataType::B32 } else { DataType::U64 };
        wave.set_scalar(op.operand(Role::Dst), data_type, old_values[0]);
    }
    Ok(())
}
