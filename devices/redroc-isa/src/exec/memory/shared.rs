//! A short way for the commonest accesses of all: whole words of shared memory, in bounds, with no checker.

use super::space::Memory;
use super::targets::{Data, bytes_of, transpose};
use super::transfer;
use crate::decode::{Operand, Role};
use crate::exec::{Op, Step};
use crate::wave::{Kind, LANES, Lanes, Wave, each, set_bits};

/// The instruction's one or two offsets, and each half's addresses, if all accesses lie within `len` bytes.
/// Inactive lanes get address zero.
#[inline(always)]
fn addresses(wave: &Wave, op: &Op, bytes: usize, len: usize) -> Option<([usize; 2], [Lanes; 2])> {
    let offsets = match op.transfer.pair_unit {
        None => [op.immediate; 2],
        Some(unit) => [unit * (op.immediate & 0xff), unit * (op.immediate >> 8)],
    };
    let Operand::Vector(register) = op.operand(Role::A) else { return None };
    let offsets = offsets.map(|offset| offset as u32 as usize);
    let mut addresses = [[0; LANES]; 2];
    let mut highest = 0;
    for half in wave.halves() {
        let words = &wave.vectors[half & 1][usize::from(register)];
        let lanes = wave.active(half);
        addresses[half & 1] = each(|lane| words[lane] & (lanes >> lane & 1).wrapping_neg());
        for address in addresses[half & 1] {
            highest = highest.max(address);
        }
    }
    (highest as usize + offsets[0].max(offsets[1]) + bytes <= len).then_some((offsets, addresses))
}

pub(super) fn load<const BYTES: usize>(wave: &mut Wave, op: &Op, memory: &mut Memory) -> Step {
    let shared = memory.unwatched_shared();
    let Some((offsets, addresses)) = addresses(wave, op, BYTES, shared.len()) else {
        return transfer::load::<BYTES>(wave, op, memory);
    };
    let words = BYTES / 4;
    let count = if BYTES <= 8 && op.transfer.pair_unit.is_some() { 2 } else { 1 };
    for half in wave.halves() {
        for (index, offset) in offsets[..count].iter().enumerate() {
            let read = |lane: usize| {
                let mut bytes = [0; 16];
                let start = addresses[half & 1][lane] as usize + offset;
                // SAFETY: `addresses` has checked the highest of these ranges.
                bytes[..BYTES].copy_from_slice(unsafe { shared.get_unchecked(start..start + BYTES) });
                bytes
            };
            let mut data: Data = [[0; LANES]; 4];
            match BYTES {
                4 => data[0] = each(|lane| u128::from_le_bytes(read(lane)) as u32),
                _ => transpose::<BYTES>(&each(read), &mut data),
            }
            for (word, values) in data[..words].iter().enumerate() {
                wave.set_word(op.operand(Role::Dst), index * words + word, half, wave.active(half), values);
            }
        }
    }
    Ok(())
}

pub(super) fn store<const BYTES: usize>(wave: &mut Wave, op: &Op, memory: &mut Memory) -> Step {
    let shared = memory.unwatched_shared();
    let Some((offsets, addresses)) = addresses(wave, op, BYTES, shared.len()) else {
        return transfer::store::<BYTES>(wave, op, memory);
    };
    let count = if op.transfer.pair_unit.is_some() { 2 } else { 1 };
    for half in wave.halves() {
        for (offset, source) in offsets[..count].iter().zip([Role::B, Role::C]) {
            let mut data: Data = [[0; LANES]; 4];
            for (word, values) in data[..BYTES / 4].iter_mut().enumerate() {
                *values = wave.word(op.operand(source), word, half, Kind::B32);
            }
            for lane in set_bits(wave.active(half).into()) {
                let start = addresses[half & 1][lane % LANES] as usize + offset;
                shared[start..start + BYTES].copy_from_slice(&bytes_of(&data, lane % LANES)[..BYTES]);
            }
        }
    }
    Ok(())
}
