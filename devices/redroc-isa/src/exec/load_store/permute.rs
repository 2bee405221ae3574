//! Emulates the shared memory instructions that only route data between lanes, and touch no memory.
//!
//! | Instruction | Each active lane |
//! | --- | --- |
//! | `ds_bpermute_b32` | Reads from the lane that its address names |
//! | `ds_bpermute_fi_b32` | Does the same, even if that lane is inactive |
//! | `ds_permute_b32` | Sends to the lane that its address names |
//! | `ds_swizzle_b32` | Reads from the lane that a pattern in the immediate gives it |
//!
//! Source `A` is the address and `B` the data, but the swizzle has no address, and its data is `A`.

use crate::decode::Role;
use crate::exec::{Handler, Op, OpResult};
use crate::wave::{LANES, Wave, per_lane, set_bits};

pub(super) fn handler(name: &str) -> Option<Handler> {
    Some(match name {
        "ds_bpermute_b32" => |wave, op, _| gather(wave, op, Role::B, wave.exec(), addressed_lane(wave, op)),
        "ds_bpermute_fi_b32" => |wave, op, _| gather(wave, op, Role::B, u64::MAX, addressed_lane(wave, op)),
        "ds_permute_b32" => |wave, op, _| scatter(wave, op),
        // The pattern applies to each group of 32 lanes.
        "ds_swizzle_b32" => |wave, op, _| {
            gather(wave, op, Role::A, wave.exec(), |lane| lane & 32 | swizzle(op.immediate as usize, lane % 32))
        },
        _ => return None,
    })
}

/// A function from a lane to the lane that its address names. An address is four times a lane's number, and wraps
/// round within the group of lanes that the instruction set can reach.
fn addressed_lane(wave: &Wave, op: &Op) -> impl Fn(usize) -> usize + use<> {
    // Here and below, 0 selects the operand's first register.
    let addresses = wave.all_lanes(op.operand(Role::A), 0);
    let offset = op.immediate;
    let group_mask = op.isa.features().permute_lanes.min(wave.lane_count()) - 1;
    move |lane| {
        let named = addresses[lane].wrapping_add_signed(offset) as usize / 4;
        // The group comes from the lane's own number, and the place within it from the address.
        lane & !group_mask | named & group_mask
    }
}

/// Each lane reads the operand `data` of the lane `source(lane)`, or zero if `readable` lacks that lane.
#[inline(always)]
fn gather(wave: &mut Wave, op: &Op, data: Role, readable: u64, source: impl Fn(usize) -> usize) -> OpResult {
    // Both halves are read before either is written, since the destination may be the source.
    let mut results = [[0; LANES]; 2];
    for half in wave.halves() {
        let sources = per_lane(|lane| (source(LANES * (half & 1) + lane) % 64) as u32);
        results[half & 1] = wave.gather(op.operand(data), 0, &sources, readable);
    }
    for half in wave.halves() {
        wave.set_word(op.operand(Role::Dst), 0, half, wave.active_lanes(half), &results[half & 1]);
    }
    Ok(())
}

/// A lane that several lanes send to gets the highest one's data, and a lane that none sends to gets zero.
fn scatter(wave: &mut Wave, op: &Op) -> OpResult {
    let target = addressed_lane(wave, op);
    let values = wave.all_lanes(op.operand(Role::B), 0);
    let mut received = [0; 64];
    for lane in set_bits(wave.exec()) {
        received[target(lane)] = values[lane];
    }
    wave.set_lanes(op.operand(Role::Dst), 0, wave.exec(), |lane| received[lane]);
    Ok(())
}

/// The lane, out of 32, that `lane` reads under a 16-bit pattern. The pattern's top bits choose among four modes.
fn swizzle(pattern: usize, lane: usize) -> usize {
    // The low five bits are a mask over the lane's number, in every mode but the one for groups of four.
    let mask = pattern & 31;
    match pattern {
        // The butterfly order of an FFT: the lane's bits outside the mask are reversed.
        0xe000.. => {
            // Reversing a byte leaves the lane's five bits at its top.
            let reversed = usize::from((lane as u8).reverse_bits() >> 3);
            (reversed >> mask.count_ones()) | lane & mask
        }
        // A rotation of the lane's bits outside the mask.
        0xc000.. => {
            let distance = (pattern >> 5) & 31;
            let is_right = (pattern >> 10) & 1 != 0;
            let rotated = if is_right { lane + 32 - distance } else { lane + distance };
            lane & mask | rotated & !mask & 31
        }
        // Within each group of four lanes, two bits for each lane name its source.
        0x8000.. => lane & !3 | (pattern >> (2 * (lane & 3))) & 3,
        // The lane's number goes through an AND, an OR and an XOR.
        _ => {
            let or_mask = (pattern >> 5) & 31;
            let xor_mask = (pattern >> 10) & 31;
            (lane & mask | or_mask) ^ xor_mask
        }
    }
}
