//! The emulator's fast path for the commonest accesses of all: whole words of shared memory, in bounds.
//!
//! Only one host thread runs a workgroup, so its shared memory can be used as a plain slice. One comparison, of the
//! wave's highest address, checks all lanes. If that fails, the general handler in [`vector`] takes over. The optional
//! checker of races, overruns and uninitialised data must see every access, so with it on the slice is empty and the
//! comparison always fails.
//!
//! Source `A` is the address, and `B` and `C` are the data for the first and the second offset.

use super::vector;
use crate::decode::{Operand, Role};
use crate::exec::{Context, Op, OpResult};
use crate::memory::{LaneData, lane_bytes, transpose};
use crate::wave::{DataType, LANES, Lanes, Wave, per_lane, set_bits};

/// The addresses of one instruction in shared memory. Each lane accesses its address plus each offset.
struct SharedAddresses {
    /// The instruction's two offsets in bytes, or its one offset twice.
    offsets: [usize; 2],
    /// The addresses of each half of the wave (32 lanes). Inactive lanes have zero, so that a load can read all lanes
    /// without a test.
    addresses: [Lanes; 2],
}

/// The instruction's addresses, if all its accesses of `bytes` bytes lie within `shared_len` bytes.
#[inline(always)]
fn addresses_in_bounds(wave: &Wave, op: &Op, bytes: usize, shared_len: usize) -> Option<SharedAddresses> {
    // A `2addr` instruction has two 8-bit offsets, which count in units of `pair_unit` bytes.
    let offsets = match op.transfer.pair_unit {
        None => [op.immediate; 2],
        Some(unit) => op.offset_pair().map(|offset| unit * offset),
    };
    let offsets = offsets.map(|offset| offset as u32 as usize);
    let Operand::Vector(register) = op.operand(Role::A) else { return None };

    let mut addresses = [[0; LANES]; 2];
    let mut highest = 0;
    for half in wave.halves() {
        // `half & 1` changes nothing, but spares a bounds check.
        let words = &wave.vectors[half & 1][usize::from(register)];
        let active = wave.active_lanes(half);
        // Negating the lane's bit gives all ones for an active lane, and zero for an inactive one.
        addresses[half & 1] = per_lane(|lane| words[lane] & ((active >> lane) & 1).wrapping_neg());
        for address in addresses[half & 1] {
            highest = highest.max(address);
        }
    }

    let end = highest as usize + offsets[0].max(offsets[1]) + bytes;
    (end <= shared_len).then_some(SharedAddresses { offsets, addresses })
}

pub(super) fn load<const BYTES: usize>(wave: &mut Wave, op: &Op, context: &mut Context) -> OpResult {
    let shared = context.unchecked_shared_bytes();
    let Some(SharedAddresses { offsets, addresses }) = addresses_in_bounds(wave, op, BYTES, shared.len()) else {
        return vector::load::<BYTES>(wave, op, context);
    };

    let words = BYTES / 4;
    // No instruction with two addresses moves over 8 bytes at each. Saying so lets the compiler drop that case.
    let address_count = if BYTES <= 8 && op.transfer.pair_unit.is_some() { 2 } else { 1 };
    for half in wave.halves() {
        for (index, offset) in offsets[..address_count].iter().enumerate() {
            let read = |lane: usize| {
                let mut bytes = [0; 16];
                let start = addresses[half & 1][lane] as usize + offset;
                // SAFETY: `addresses_in_bounds` has checked the highest of these ranges.
                bytes[..BYTES].copy_from_slice(unsafe { shared.get_unchecked(start..start + BYTES) });
                bytes
            };

            // Memory has each lane's words together, and registers have each word's lanes together (`LaneData`), so a
            // load of several words is transposed.
            let mut data: LaneData = [[0; LANES]; 4];
            match BYTES {
                4 => data[0] = per_lane(|lane| u128::from_le_bytes(read(lane)) as u32),
                _ => transpose::<BYTES>(&per_lane(read), &mut data),
            }
            for (word, values) in data[..words].iter().enumerate() {
                wave.set_word(op.operand(Role::Dst), index * words + word, half, wave.active_lanes(half), values);
            }
        }
    }
    Ok(())
}

pub(super) fn store<const BYTES: usize>(wave: &mut Wave, op: &Op, context: &mut Context) -> OpResult {
    let shared = context.unchecked_shared_bytes();
    let Some(SharedAddresses { offsets, addresses }) = addresses_in_bounds(wave, op, BYTES, shared.len()) else {
        return vector::store::<BYTES>(wave, op, context);
    };

    let address_count = if op.transfer.pair_unit.is_some() { 2 } else { 1 };
    for half in wave.halves() {
        for (offset, source) in offsets[..address_count].iter().zip([Role::B, Role::C]) {
            let mut data: LaneData = [[0; LANES]; 4];
            for (word, values) in data[..BYTES / 4].iter_mut().enumerate() {
                // Reads the data's `word`th register in each lane.
                *values = wave.word(op.operand(source), word, half, DataType::B32);
            }
            for lane in set_bits(wave.active_lanes(half).into()) {
                // `% LANES` changes nothing, but spares the bounds checks.
                let start = addresses[half & 1][lane % LANES] as usize + offset;
                shared[start..start + BYTES].copy_from_slice(&lane_bytes(&data, lane % LANES)[..BYTES]);
            }
        }
    }
    Ok(())
}
