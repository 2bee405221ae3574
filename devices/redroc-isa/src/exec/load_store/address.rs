//! How each kind of vector memory instruction forms its lanes' flat addresses, for the emulator's loads, stores and
//! atomics in `vector`.
//!
//! | Instruction | Address, before the instruction's own offset is added |
//! | --- | --- |
//! | Shared memory | The shared aperture, and a 32-bit offset from a vector register |
//! | Scratch | The private aperture, and the 32-bit sum of a vector and a scalar register |
//! | Flat, or global with no scalar base | A 64-bit pointer from vector registers |
//! | Global | A 64-bit scalar base, and a 32-bit offset from a vector register |
//! | Buffer | From a descriptor; see [`buffer`] |
//!
//! An *aperture* is the range of flat addresses that stands for shared memory, or for private (scratch) memory.

use super::buffer;
use crate::decode::{Format, M0, Operand, Role};
use crate::exec::{Context, Op, Stop};
use crate::host::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::memory::{Base, LaneAddresses};
use crate::wave::{DataType, LANES, Lanes, Wave, lanes_where, per_lane};

/// Where one half of a wave (32 lanes) accesses `bytes` bytes. `offset` is the instruction's offset, or one of the two
/// offsets of a shared memory instruction with two addresses.
#[inline(always)]
pub(super) fn lane_addresses(
    wave: &Wave,
    op: &Op,
    half: usize,
    offset: i32,
    bytes: usize,
    context: &mut Context,
) -> Result<LaneAddresses, Stop> {
    match op.opcode.format {
        Format::Buffer => buffer::lane_addresses(wave, op, half, bytes, context),
        _ => Ok(without_descriptor(wave, op, half, offset)),
    }
}

#[inline(always)]
fn without_descriptor(wave: &Wave, op: &Op, half: usize, offset: i32) -> LaneAddresses {
    let vector_address = op.operand(Role::A);
    let scalar_base = op.operand(Role::C);
    // The `addtid` (add thread ID) instructions have no vector address. Each lane's offset is four times its number.
    let offset_from_lane = op.transfer.offset_from_lane;
    let lane_offsets = if offset_from_lane {
        per_lane(|lane| 4 * (LANES * half + lane) as u32)
    } else {
        // Reads the operand's first register (word 0) in each lane.
        wave.word(vector_address, 0, half, DataType::B32)
    };
    // The sum wraps at 32 bits, so it never leaves the aperture.
    let within = |aperture: u64, base: u32| {
        per_lane(|lane| aperture | u64::from(lane_offsets[lane].wrapping_add(base).wrapping_add_signed(offset)))
    };

    let addresses = match op.opcode.format {
        // `Ds` is shared memory. Its `addtid` forms take their base from the low 16 bits of the register `m0`.
        Format::Ds if offset_from_lane => within(SHARED_APERTURE, wave.scalars[usize::from(M0)] & 0xffff),
        Format::Ds => within(SHARED_APERTURE, 0),
        Format::Scratch => within(PRIVATE_APERTURE, wave.scalar(scalar_base, DataType::B32) as u32),
        // Flat, or global with no scalar base.
        _ if scalar_base == Operand::Null && !offset_from_lane => {
            let pointers = wave.double_word(vector_address, half, DataType::U64);
            per_lane(|lane| pointers[lane].wrapping_add_signed(offset.into()))
        }
        _ => {
            let base = wave.scalar(scalar_base, DataType::U64).wrapping_add_signed(offset.into());
            per_lane(|lane| base.wrapping_add(lane_offsets[lane].into()))
        }
    };
    LaneAddresses::new(wave, half, addresses)
}

/// For the common instructions outside shared memory, a base such that [`lane_addresses`] gives each `active` lane that
/// base plus its word of the first of `registers`, which are the address's. An address that would wrap round is out of
/// the base's bounds.
#[inline(always)]
pub(super) fn base(wave: &Wave, op: &Op, registers: &[Lanes], active: u32) -> Option<Base> {
    let scalar_base = op.operand(Role::C);
    let address = match op.opcode.format {
        Format::Buffer => return buffer::base(wave, op),
        // Pointers with the same high word have a base in common.
        Format::Flat | Format::Global if scalar_base == Operand::Null => {
            let high_words = &registers[1];
            let high_word = *high_words.get(active.trailing_zeros() as usize)?;
            if active & lanes_where(|lane| high_words[lane] != high_word) != 0 {
                return None;
            }
            u64::from(high_word) << 32
        }
        Format::Flat | Format::Global => wave.scalar(scalar_base, DataType::U64),
        _ => return None,
    };
    Some(Base { address: address.checked_add_signed(op.immediate.into())?, len: u64::MAX })
}
