//! Reads buffer descriptors, and works out the addresses of the emulated vector instructions that use them.
//!
//! A descriptor is four scalar registers that describe an array of records. A lane's address is
//!
//! ```text
//! base + scalar offset + stride × the lane's index + the lane's offset + the instruction's offset
//! ```
//!
//! The descriptor also gives bounds. An access outside them is no fault: a load gets zeros, and a store is dropped.

use crate::Isa;
use crate::decode::{Operand, Role};
use crate::exec::{Context, Op, Stop};
use crate::fault::Cause;
use crate::host::PRIVATE_APERTURE;
use crate::memory::{Base, LaneAddresses};
use crate::wave::{DataType, LANES, Wave, lanes_where, per_lane};

/// The descriptor through which older GPUs reach scratch memory: words interleaved by lane, from address zero.
pub(crate) const SCRATCH_DESCRIPTOR: [u32; 4] = [0, SWIZZLE_ENABLE, u32::MAX, ADD_LANE_ENABLE | INDEX_STRIDE_64];

// Bits of a descriptor's second word and of its fourth.
const SWIZZLE_ENABLE: u32 = 1 << 31;
const ADD_LANE_ENABLE: u32 = 1 << 23;
const INDEX_STRIDE_64: u32 = 3 << 21;

/// The most bytes that one lane accesses.
const WIDEST_ACCESS: u32 = 16;

pub(super) struct BufferDescriptor {
    pub base: u64,
    /// Bytes per record.
    pub stride: u64,
    /// The number of records, or of bytes if accesses are checked by their offset.
    pub records: u64,
    /// Only RDNA's descriptors have this field.
    bounds_check: BoundsCheck,
    /// Records are interleaved in memory.
    is_swizzled: bool,
    /// Each lane's number is added to its index.
    adds_lane: bool,
}

/// What puts an access inside a buffer's bounds.
#[derive(Clone, Copy)]
enum BoundsCheck {
    /// Its index is below `records`, and it lies within the stride.
    IndexAndOffset,
    /// Its index is below `records`.
    Index,
    /// `records` is not zero.
    NotEmpty,
    /// It lies within `records` bytes of the base.
    Offset,
}

impl BufferDescriptor {
    /// Reads the descriptor in the four scalar registers from `operand` on. Any other operand gives an empty buffer.
    #[inline]
    pub fn read(wave: &Wave, operand: Operand, isa: Isa) -> Self {
        let word = |index: usize| match operand {
            Operand::Scalar(first) => wave.scalars[usize::from(first) + index],
            _ => 0,
        };
        Self {
            base: u64::from(word(0)) | (u64::from(word(1) & 0xffff) << 32),
            stride: ((word(1) >> 16) & 0x3fff).into(),
            records: word(2).into(),
            bounds_check: match (word(3) >> 28) & 3 {
                0 => BoundsCheck::IndexAndOffset,
                1 => BoundsCheck::Index,
                2 => BoundsCheck::NotEmpty,
                _ => BoundsCheck::Offset,
            },
            is_swizzled: word(1) & isa.features().descriptor_swizzle_bits != 0,
            adds_lane: word(3) & ADD_LANE_ENABLE != 0,
        }
    }
}

/// Where one half of a wave (32 lanes) accesses `bytes` bytes, leaving out what lies beyond the buffer's bounds. Source
/// `A` holds each lane's index and offset, `B` is the scalar offset, and `C` is the descriptor.
pub(super) fn lane_addresses(
    wave: &Wave,
    op: &Op,
    half: usize,
    bytes: usize,
    context: &mut Context,
) -> Result<LaneAddresses, Stop> {
    let features = op.isa.features();
    let buffer = BufferDescriptor::read(wave, op.operand(Role::C), op.isa);
    let scalar_offset = wave.scalar(op.operand(Role::B), DataType::B32);
    let start = buffer.base + scalar_offset;

    // The vector address has an index, an offset, or an index and then an offset. `word` counts its registers from 0.
    let address_word = |is_present: bool, word: usize| {
        if is_present { wave.word(op.operand(Role::A), word, half, DataType::B32) } else { [0; LANES] }
    };
    let indices = address_word(op.flags.has_index, 0);
    let offsets = address_word(op.flags.has_offset, op.flags.has_index.into());
    let offsets = per_lane(|lane| offsets[lane].wrapping_add_signed(op.immediate));

    // Older GPUs reach each lane's private (scratch) memory through `SCRATCH_DESCRIPTOR`. The emulator does not
    // interleave that memory. It turns the access into one at `PRIVATE_APERTURE`, the range of addresses at which each
    // lane finds its own scratch memory.
    let is_scratch = buffer.is_swizzled && buffer.adds_lane && features.scratch_through_descriptor;
    if is_scratch && !op.flags.has_index {
        // The scalar registers count the bytes of all lanes together, so this is one lane's stack frame offset.
        let frame = (start / wave.lane_count() as u64) as u32;
        let addresses = per_lane(|lane| PRIVATE_APERTURE | u64::from(offsets[lane].wrapping_add(frame)));
        return Ok(LaneAddresses::new(wave, half, addresses));
    }
    if buffer.is_swizzled || buffer.adds_lane {
        return Err(context.fault(Cause::Unsupported("swizzled buffers")));
    }

    let check = if features.descriptor_selects_bounds_check {
        buffer.bounds_check
    } else if op.flags.has_index && buffer.stride != 0 {
        BoundsCheck::Index
    } else {
        BoundsCheck::Offset
    };
    // Where a lane's offset must end. The checks that ignore the offset do not use it.
    let offset_limit = match check {
        BoundsCheck::IndexAndOffset => buffer.stride as u32,
        BoundsCheck::Offset => buffer.records.saturating_sub(scalar_offset) as u32,
        BoundsCheck::Index | BoundsCheck::NotEmpty => 0,
    };
    // How many bytes from each lane's address are in bounds, up to the most that an access could need.
    let bytes_in_bounds = per_lane(|lane| match check {
        BoundsCheck::IndexAndOffset | BoundsCheck::Index if u64::from(indices[lane]) >= buffer.records => 0,
        BoundsCheck::NotEmpty if buffer.records == 0 => 0,
        BoundsCheck::Index | BoundsCheck::NotEmpty => WIDEST_ACCESS,
        BoundsCheck::IndexAndOffset | BoundsCheck::Offset => {
            offset_limit.saturating_sub(offsets[lane]).min(WIDEST_ACCESS)
        }
    });

    let stride = buffer.stride as u32;
    let addresses = per_lane(|lane| start + u64::from(stride) * u64::from(indices[lane]) + u64::from(offsets[lane]));
    let mut lanes = LaneAddresses::new(wave, half, addresses);

    // A load or store of several words is clipped word by word, but an atomic is made whole or not at all.
    let least_bytes = if op.transfer.atomic.is_some() { bytes } else { bytes.min(4) } as u32;
    // `mask` has the lanes that access anything, and `clipped` those of them that access only their first words.
    lanes.mask &= lanes_where(|lane| bytes_in_bounds[lane] >= least_bytes);
    lanes.clipped = lanes.mask & lanes_where(|lane| bytes_in_bounds[lane] < bytes as u32);
    if lanes.clipped != 0 {
        // Rounded down to whole words.
        lanes.clipped_bytes = bytes_in_bounds.map(|bytes| bytes as u8 & !3);
    }
    Ok(lanes)
}

/// For an access that has an offset and no index, and whose bounds are a number of bytes, what the lanes' offsets are
/// added to. It agrees with [`lane_addresses`] for the lanes that are wholly in bounds.
#[inline(always)]
pub(super) fn base(wave: &Wave, op: &Op) -> Option<Base> {
    let buffer = BufferDescriptor::read(wave, op.operand(Role::C), op.isa);
    let checks_offset =
        !op.isa.features().descriptor_selects_bounds_check || matches!(buffer.bounds_check, BoundsCheck::Offset);
    if !checks_offset || !op.flags.has_offset || op.flags.has_index || buffer.is_swizzled || buffer.adds_lane {
        return None;
    }
    let offset = wave.scalar(op.operand(Role::B), DataType::B32) + u64::try_from(op.immediate).ok()?;
    Some(Base { address: buffer.base + offset, len: buffer.records.checked_sub(offset)? })
}
