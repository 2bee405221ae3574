//! Moves data between registers and memory.

use super::address::{Descriptor, buffer, clipped, direct};
use super::space::{Memory, Targets};
use crate::decode::{Format, Operand, Role, Size};
use crate::exec::{Op, Step};
use crate::wave::{Kind, LANES, Lanes, Wave, each};

type Data = [Lanes; 4];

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

/// One word's targets, where a buffer ends inside some lane's access and each word is clipped apart.
fn word_of(targets: &Targets, room: &Lanes<u64>, word: usize) -> Targets {
    let mut targets = clipped(targets, room, 4 * (word + 1));
    targets.addresses = targets.addresses.map(|address| address + 4 * word as u64);
    targets
}

pub(super) fn load<const BYTES: usize>(wave: &mut Wave, op: &Op, memory: &mut Memory) -> Step {
    let words = BYTES.div_ceil(4);
    for half in wave.halves() {
        // Nothing is written before all is read, since the destination may hold the address.
        let mut loaded: [Option<Data>; 2] = [None; 2];
        for ((offset, _), data) in accesses(op).zip(&mut loaded) {
            let data = data.insert([[0; LANES]; 4]);
            if op.opcode.format != Format::Buffer {
                memory.load::<BYTES>(&direct(wave, op, half, offset), data)?;
                continue;
            }
            let (targets, room) = buffer(wave, op, half, memory)?;
            let whole = clipped(&targets, &room, BYTES);
            if BYTES <= 4 || whole.mask == clipped(&targets, &room, 4).mask {
                memory.load::<BYTES>(&whole, data)?;
                continue;
            }
            for (word, place) in data[..words].iter_mut().enumerate() {
                let mut single = [[0; LANES]; 4];
                memory.load::<4>(&word_of(&targets, &room, word), &mut single)?;
                *place = single[0];
            }
        }

        let (dst, lanes) = (op.operand(Role::Dst), wave.active(half));
        for (index, data) in loaded.iter_mut().flatten().enumerate() {
            if BYTES < 4 {
                data[0] = widen(wave, op, half, &data[0], 32 - 8 * BYTES as u32);
            }
            for (word, values) in data[..words].iter().enumerate() {
                wave.set_word(dst, index * words + word, half, lanes, values);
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
    each(|lane| old[lane] & !(0xffff << shift) | (values[lane] & 0xffff) << shift)
}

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
            if op.opcode.format != Format::Buffer {
                memory.store::<BYTES>(&direct(wave, op, half, offset), &data)?;
                continue;
            }
            let (targets, room) = buffer(wave, op, half, memory)?;
            if BYTES < 4 {
                memory.store::<BYTES>(&clipped(&targets, &room, BYTES), &data)?;
                continue;
            }
            for (word, values) in data[..words].iter().enumerate() {
                memory.store::<4>(&word_of(&targets, &room, word), &[*values; 4])?;
            }
        }
    }
    Ok(())
}

pub(super) fn update<const BYTES: usize>(wave: &mut Wave, op: &Op, memory: &mut Memory) -> Step {
    let Some(change) = op.transfer.atomic else { return Ok(()) };
    let (format, words) = (op.opcode.format, BYTES / 4);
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
            let (data, second) = (read(source), read(second));
            let targets = match format {
                Format::Buffer => {
                    buffer(wave, op, half, memory).map(|(targets, room)| clipped(&targets, &room, BYTES))?
                }
                _ => direct(wave, op, half, offset),
            };
            *old = Some(memory.update(&targets, BYTES, |lane, old| change(old, data[lane], second[lane]))?);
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

pub(super) fn load_scalar(wave: &mut Wave, op: &Op, memory: &mut Memory) -> Step {
    scalar_words(wave, op, memory, wave.scalar(op.operand(Role::A), Kind::U64), u64::MAX)
}

pub(super) fn load_scalar_buffer(wave: &mut Wave, op: &Op, memory: &mut Memory) -> Step {
    let buffer = Descriptor::read(wave, op.operand(Role::A));
    scalar_words(wave, op, memory, buffer.base, buffer.records * buffer.stride.max(1))
}

/// Words beyond `size` bytes from the base read as zero.
fn scalar_words(wave: &mut Wave, op: &Op, memory: &mut Memory, base: u64, size: u64) -> Step {
    let (Operand::Scalar(first), Size::Words(count)) = (op.operand(Role::Dst), op.sizes[Role::Dst as usize]) else {
        return Ok(());
    };
    let offset = wave.scalar(op.operand(Role::B), Kind::B32).wrapping_add_signed(op.immediate.into());
    let inside =
        if size == u64::MAX { count.into() } else { (size.saturating_sub(offset) / 4).min(count.into()) as usize };
    let (words, beyond) = wave.scalars[first.into()..][..count.into()].split_at_mut(inside);
    beyond.fill(0);
    if words.is_empty() { Ok(()) } else { memory.load_scalar(base.wrapping_add(offset) & !3, words) }
}
