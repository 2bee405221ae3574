//! How each kind of memory instruction forms its addresses.

use super::space::{Memory, Targets};
use crate::decode::{Format, M0, Operand, Role};
use crate::exec::{Op, Stop};
use crate::fault::Cause;
use crate::host::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::wave::{Kind, LANES, Lanes, Wave, each};

/// The addresses of any instruction but a buffer's, with the given offset for its own.
#[inline(always)]
pub(super) fn direct(wave: &Wave, op: &Op, half: usize, offset: i32) -> Targets {
    let (vector, scalar) = (op.operand(Role::A), op.operand(Role::C));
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
    bounds_rule: u32,
    swizzled: bool,
}

impl Descriptor {
    pub fn read(wave: &Wave, operand: Operand) -> Self {
        let word =
            |index: usize| if let Operand::Scalar(n) = operand { wave.scalars[usize::from(n) + index] } else { 0 };
        Self {
            base: u64::from(word(0)) | u64::from(word(1) & 0xffff) << 32,
            stride: (word(1) >> 16 & 0x3fff).into(),
            records: word(2).into(),
            bounds_rule: word(3) >> 28 & 3,
            swizzled: word(1) >> 30 != 0 || word(3) >> 23 & 1 != 0,
        }
    }
}

/// A buffer instruction's addresses, and how many bytes its descriptor allows from each.
pub(super) fn buffer(wave: &Wave, op: &Op, half: usize, memory: &mut Memory) -> Result<(Targets, Lanes<u64>), Stop> {
    let buffer = Descriptor::read(wave, op.operand(Role::C));
    if buffer.swizzled {
        return Err(memory.fault(Cause::Unsupported("swizzled buffers")));
    }
    let register =
        |used: bool, word: usize| if used { wave.word(op.operand(Role::A), word, half, Kind::B32) } else { [0; LANES] };
    let (indices, offsets) = (register(op.flags.indexed, 0), register(op.flags.offset, op.flags.indexed.into()));
    let offsets = each(|lane| u64::from(offsets[lane].wrapping_add_signed(op.immediate)));
    let shared_offset = wave.scalar(op.operand(Role::B), Kind::B32);

    let room = each(|lane| match (buffer.bounds_rule, u64::from(indices[lane]) < buffer.records) {
        (0, true) => buffer.stride.saturating_sub(offsets[lane]),
        (1, true) => u64::MAX,
        (2, _) if buffer.records != 0 => u64::MAX,
        (3, _) => buffer.records.saturating_sub(shared_offset + offsets[lane]),
        _ => 0,
    });
    let addresses = each(|lane| buffer.base + shared_offset + buffer.stride * u64::from(indices[lane]) + offsets[lane]);
    Ok((Targets::new(wave, half, addresses), room))
}

/// The targets whose buffer has room for this many bytes.
#[inline(always)]
pub(super) fn clipped(targets: &Targets, room: &Lanes<u64>, bytes: usize) -> Targets {
    let mut targets = *targets;
    targets.mask &= (0..LANES).fold(0, |mask, lane| mask | u32::from(room[lane] >= bytes as u64) << lane);
    targets
}
