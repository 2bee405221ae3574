//! Moves data between vector registers and memory.

use super::address::targets;
use super::space::Memory;
use super::targets::Data;
use crate::decode::{Format, Operand, Role};
use crate::exec::{Op, Step};
use crate::wave::{Kind, LANES, Lanes, Wave, each};

/// The offset of each of an instruction's addresses, with the operand that holds its data.
#[inline(always)]
fn accesses(op: &Op) -> impl Iterator<Item = (i32, Operand)> {
    let data = op.operand(if op.opcode.format == Format::Buffer { Role::Dst } else { Role::B });
    let (first, second) = match op.transfer.pair_unit {
        None => (op.immediate, None),
        Some(unit) => (unit * (op.immediate & 0xff), Some((unit * (op.immediate >> 8), op.operand(Role::C)))),
    };
    std::iter::once((first, data)).chain(second)
}

#[inline(never)]
pub(super) fn load<const BYTES: usize>(wave: &mut Wave, op: &Op, memory: &mut Memory) -> Step {
    let words = BYTES.div_ceil(4);
    let dst = op.operand(Role::Dst);
    for half in wave.halves() {
        let lanes = wave.active(half);
        if lanes == 0 {
            continue;
        }
        // A pair has at most two words each. Nothing is written before all is read, since the
        // destination may hold the address.
        let mut data: Data = [[0; LANES]; 4];
        let mut count: usize = 0;
        for (offset, _) in accesses(op) {
            if count != 0 {
                data.copy_within(..2, 2);
            }
            let targets = targets(wave, op, (half, offset, BYTES), memory)?;
            memory.load::<BYTES>(&targets, &mut data)?;
            count += 1;
        }
        if BYTES < 4 {
            data[0] = widen(wave, op, half, &data[0], 32 - 8 * BYTES as u32);
        }
        for word in 0..words {
            wave.set_word(dst, (count - 1) * words + word, half, lanes, &data[word]);
            if BYTES <= 8 && count == 2 {
                wave.set_word(dst, word, half, lanes, &data[2 + word]);
            }
        }
    }
    Ok(())
}

/// Extends a short value to its register, or to half of it.
fn widen(wave: &Wave, op: &Op, half: usize, values: &Lanes, spare_bits: u32) -> Lanes {
    let spare_bits = if op.transfer.signed { spare_bits } else { 0 };
    let values = each(|lane| ((values[lane] << spare_bits) as i32 >> spare_bits) as u32);
    let Some(shift) = op.transfer.half else { return values };
    let old = wave.word(op.operand(Role::Dst), 0, half, Kind::B32);
    // Registers with error correction, as CDNA's are, can only be written whole.
    let kept = if op.isa.is_cdna() { 0 } else { !(0xffff << shift) };
    each(|lane| old[lane] & kept | (values[lane] & 0xffff) << shift)
}

#[inline(never)]
pub(super) fn store<const BYTES: usize>(wave: &mut Wave, op: &Op, memory: &mut Memory) -> Step {
    let words = BYTES.div_ceil(4);
    for half in wave.halves() {
        for (offset, source) in accesses(op) {
            let mut data: Data = [[0; LANES]; 4];
            for (word, place) in data[..words].iter_mut().enumerate() {
                *place = wave.word(source, word, half, Kind::B32);
            }
            if let Some(shift) = op.transfer.half {
                data[0] = data[0].map(|word| word >> shift);
            }
            let targets = targets(wave, op, (half, offset, BYTES), memory)?;
            memory.store::<BYTES>(&targets, &data)?;
        }
    }
    Ok(())
}

pub(super) fn update<const BYTES: usize>(wave: &mut Wave, op: &Op, memory: &mut Memory) -> Step {
    let Some(change) = op.transfer.atomic else { return Ok(()) };
    let format = op.opcode.format;
    let words = BYTES / 4;
    for half in wave.halves() {
        let read = |operand: Operand| match BYTES {
            4 => wave.word(operand, 0, half, Kind::B32).map(u64::from),
            _ => wave.double(operand, half, Kind::U64),
        };
        let mut olds = [None; 2];
        for ((offset, source), old) in accesses(op).zip(&mut olds) {
            // Outside shared memory, the second data follows the first in its registers.
            let second = match source {
                Operand::Vector(first) if format != Format::Ds => Operand::Vector(first + words as u16),
                _ => op.operand(Role::C),
            };
            let data = read(source);
            let second = read(second);
            let targets = targets(wave, op, (half, offset, BYTES), memory)?;
            *old = Some(memory.update::<BYTES>(&targets, &|lane, old| change(old, data[lane], second[lane]))?);
        }

        let dst = if format == Format::Buffer && !op.flags.glc { Operand::Null } else { op.operand(Role::Dst) };
        for (index, old) in olds.iter().flatten().enumerate() {
            for word in 0..words {
                wave.set_word(
                    dst,
                    index * words + word,
                    half,
                    wave.active(half),
                    &each(|lane| (old[lane] >> (32 * word)) as u32),
                );
            }
        }
    }
    Ok(())
}
