//! How each kind of memory instruction forms its addresses.

use super::space::Memory;
use super::targets::{Targets, lanes_where};
use crate::decode::{Format, Isa, M0, Operand, Role};
use crate::exec::{Op, Stop};
use crate::fault::Cause;
use crate::host::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::wave::{Kind, LANES, Wave, each};

/// Where one half of a wave accesses `bytes` bytes, with the given offset for the instruction's own.
#[inline(always)]
pub(super) fn targets(
    wave: &Wave,
    op: &Op,
    (half, offset, bytes): (usize, i32, usize),
    memory: &mut Memory,
) -> Result<Targets, Stop> {
    match op.opcode.format {
        Format::Buffer => buffer(wave, op, half, bytes, memory),
        _ => Ok(direct(wave, op, half, offset)),
    }
}

#[inline(always)]
fn direct(wave: &Wave, op: &Op, half: usize, offset: i32) -> Targets {
    let vector = op.operand(Role::A);
    let scalar = op.operand(Role::C);
    let words = match op.transfer.by_lane {
        true => each(|lane| 4 * (LANES * half + lane) as u32),
        false => wave.word(vector, 0, half, Kind::B32),
    };
    let within = |aperture: u64, base: u32| {
        each(|lane| aperture | u64::from(words[lane].wrapping_add(base).wrapping_add_signed(offset)))
    };
    let addresses = match op.opcode.format {
        Format::Ds if op.transfer.by_lane => within(SHARED_APERTURE, wave.scalars[usize::from(M0)] & 0xffff),
        Format::Ds => within(SHARED_APERTURE, 0),
        Format::Scratch => within(PRIVATE_APERTURE, wave.scalar(scalar, Kind::B32) as u32),
        _ if scalar == Operand::Null && !op.transfer.by_lane => {
            let pointers = wave.double(vector, half, Kind::U64);
            each(|lane| pointers[lane].wrapping_add_signed(offset.into()))
        }
        _ => {
            let base = wave.scalar(scalar, Kind::U64).wrapping_add_signed(offset.into());
            each(|lane| base.wrapping_add(words[lane].into()))
        }
    };
    Targets::new(wave, half, addresses)
}

/// The four scalar registers that describe a buffer.
pub(super) struct Descriptor {
    pub base: u64,
    pub stride: u64,
    pub records: u64,
    /// RDNA's choice of what is compared with `records`.
    bounds_rule: u32,
    swizzled: bool,
    adds_lane: bool,
}

/// The descriptor that a gfx90a kernel is given for its scratch memory: words interleaved by lane, from address zero.
pub(crate) const SCRATCH_DESCRIPTOR: [u32; 4] = [0, 1 << 31, u32::MAX, 1 << 23 | 3 << 21];

impl Descriptor {
    pub fn read(wave: &Wave, operand: Operand) -> Self {
        let word =
            |index: usize| if let Operand::Scalar(n) = operand { wave.scalars[usize::from(n) + index] } else { 0 };
        Self {
            base: u64::from(word(0)) | u64::from(word(1) & 0xffff) << 32,
            stride: (word(1) >> 16 & 0x3fff).into(),
            records: word(2).into(),
            bounds_rule: word(3) >> 28 & 3,
            swizzled: word(1) >> 30 != 0,
            adds_lane: word(3) >> 23 & 1 != 0,
        }
    }
}

fn buffer(wave: &Wave, op: &Op, half: usize, bytes: usize, memory: &mut Memory) -> Result<Targets, Stop> {
    let buffer = Descriptor::read(wave, op.operand(Role::C));
    let register =
        |used: bool, word: usize| if used { wave.word(op.operand(Role::A), word, half, Kind::B32) } else { [0; LANES] };
    let indices = register(op.flags.indexed, 0);
    let offsets = register(op.flags.offset, op.flags.indexed.into());
    let offsets = each(|lane| offsets[lane].wrapping_add_signed(op.immediate));
    let shared_offset = wave.scalar(op.operand(Role::B), Kind::B32);
    let start = buffer.base + shared_offset;

    if buffer.swizzled && buffer.adds_lane && op.isa == Isa::Gfx90a && !op.flags.indexed {
        // What the scalar registers hold counts the bytes of all 64 lanes.
        let frame = (start / 64) as u32;
        return Ok(Targets::new(
            wave,
            half,
            each(|lane| PRIVATE_APERTURE | u64::from(offsets[lane].wrapping_add(frame))),
        ));
    }
    if buffer.swizzled || buffer.adds_lane {
        return Err(memory.fault(Cause::Unsupported("swizzled buffers")));
    }

    let rule = match op.isa.is_cdna() {
        true if op.flags.indexed && buffer.stride != 0 => 1,
        true => 3,
        false => buffer.bounds_rule,
    };
    let limit = match rule {
        0 => buffer.stride as u32,
        3 => buffer.records.saturating_sub(shared_offset) as u32,
        _ => 0,
    };
    // How many bytes each lane may access, as far as that matters.
    let room = each(|lane| match rule {
        0 | 1 if u64::from(indices[lane]) >= buffer.records => 0,
        2 if buffer.records == 0 => 0,
        1 | 2 => 16,
        _ => limit.saturating_sub(offsets[lane]).min(16),
    });
    let stride = buffer.stride as u32;
    let addresses = each(|lane| start + u64::from(stride) * u64::from(indices[lane]) + u64::from(offsets[lane]));
    let mut targets = Targets::new(wave, half, addresses);
    // A load or store of several words is clipped word by word.
    let unit = if op.transfer.atomic.is_some() { bytes } else { bytes.min(4) } as u32;
    targets.mask &= lanes_where(|lane| room[lane] >= unit);
    targets.clipped = targets.mask & lanes_where(|lane| room[lane] < bytes as u32);
    if targets.clipped != 0 {
        targets.room = room.map(|room| room as u8 & !3);
    }
    Ok(targets)
}
