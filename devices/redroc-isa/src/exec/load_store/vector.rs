//! Emulates the instructions that move data between vector registers and memory, for every kind of address.
//!
//! Each handler is compiled for a constant number of `BYTES` per lane. For each half of the wave (32 lanes), a load or
//! a store first tries the fast path in [`direct`]. Failing that, it has [`address`](super::address) form the lanes'
//! addresses, and the [`Context`] make the access. Some shared memory instructions have two addresses, which differ
//! only in their offsets; each then moves at most two words.
//!
//! Source `A` is the address, `B` the data, and `C` the second data in shared memory.

use super::address::lane_addresses;
use super::direct;
use crate::decode::{Format, Operand, Role};
use crate::exec::{Context, Op, OpResult};
use crate::memory::LaneData;
use crate::wave::{DataType, LANES, Lanes, Wave, per_lane};

/// The operand with the data that a store or an atomic has for its first address.
#[inline(always)]
pub(super) fn stored_operand(op: &Op) -> Operand {
    // A buffer instruction has one field for its data, loaded or stored, which is decoded as the destination.
    op.operand(if op.opcode.format == Format::Buffer { Role::Dst } else { Role::B })
}

/// For each of an instruction's one or two addresses, its offset and the operand with the data to store there.
#[inline(always)]
pub(super) fn offsets_and_data(op: &Op) -> impl Iterator<Item = (i32, Operand)> {
    let data = stored_operand(op);
    // `pair_unit` marks an instruction with two addresses, and is the unit of its offsets in bytes.
    let (first, second) = match op.transfer.pair_unit {
        None => ((op.immediate, data), None),
        Some(unit) => {
            let [first, second] = op.offset_pair();
            ((unit * first, data), Some((unit * second, op.operand(Role::C))))
        }
    };
    std::iter::once(first).chain(second)
}

pub(super) fn load<const BYTES: usize>(wave: &mut Wave, op: &Op, context: &mut Context) -> OpResult {
    for half in wave.halves() {
        let is_done = match op.opcode.format {
            _ if wave.active_lanes(half) == 0 => true,
            Format::Ds => direct::load::<BYTES, true>(wave, op, half, context),
            _ => direct::load::<BYTES, false>(wave, op, half, context),
        };
        if !is_done {
            load_half::<BYTES>(wave, op, half, context)?;
        }
    }
    Ok(())
}

#[inline(never)]
fn load_half<const BYTES: usize>(wave: &mut Wave, op: &Op, half: usize, context: &mut Context) -> OpResult {
    // Nothing is written before all is read, since the destination may hold the address. `data` is indexed by word
    // and then by lane. Each load fills it from its start, so the first of two loads moves up to `data[2..]`.
    let mut data: LaneData = [[0; LANES]; 4];
    let mut loads: usize = 0;
    for (offset, _) in offsets_and_data(op) {
        if loads != 0 {
            data.copy_within(..2, 2);
        }
        let addresses = lane_addresses(wave, op, half, offset, BYTES, context)?;
        context.load::<BYTES>(&addresses, &mut data)?;
        loads += 1;
    }
    if BYTES < 4 {
        data[0] = extend_to_register::<BYTES>(wave, op, half, &data[0]);
    }

    let words = BYTES.div_ceil(4);
    let dst = op.operand(Role::Dst);
    let active = wave.active_lanes(half);
    for word in 0..words {
        // The second argument counts the destination's registers from 0.
        wave.set_word(dst, (loads - 1) * words + word, half, active, &data[word]);
        // The first of two loads goes to the lower registers. Two loads never have over 8 bytes each, and saying so
        // lets the compiler drop this branch for the larger sizes.
        if BYTES <= 8 && loads == 2 {
            wave.set_word(dst, word, half, active, &data[2 + word]);
        }
    }
    Ok(())
}

/// The destination's new value after a load of one or two bytes. The loaded value is extended to the whole register, or
/// in a `d16` load to half of it.
#[inline(always)]
pub(super) fn extend_to_register<const BYTES: usize>(wave: &Wave, op: &Op, half: usize, loaded: &Lanes) -> Lanes {
    let unused_bits = u32::BITS.saturating_sub(8 * BYTES as u32);
    let sign_shift = if op.transfer.is_signed { unused_bits } else { 0 };
    // Shifting up and then arithmetically down copies the sign into the unused bits.
    let extended = per_lane(|lane| ((loaded[lane] << sign_shift) as i32 >> sign_shift) as u32);
    // `half_shift` marks a `d16` access, which uses 16 bits of a register, and is their position: 0 or 16.
    let Some(shift) = op.transfer.half_shift else { return extended };

    let old = wave.word(op.operand(Role::Dst), 0, half, DataType::B32);
    let kept_bits = if op.isa.features().d16_loads_clear_register { 0 } else { !(0xffff << shift) };
    per_lane(|lane| old[lane] & kept_bits | ((extended[lane] & 0xffff) << shift))
}

pub(super) fn store<const BYTES: usize>(wave: &mut Wave, op: &Op, context: &mut Context) -> OpResult {
    for half in wave.halves() {
        let is_done = match op.opcode.format {
            Format::Ds => direct::store::<BYTES, true>(wave, op, half, context),
            _ => direct::store::<BYTES, false>(wave, op, half, context),
        };
        if !is_done {
            store_half::<BYTES>(wave, op, half, context)?;
        }
    }
    Ok(())
}

#[inline(never)]
fn store_half<const BYTES: usize>(wave: &Wave, op: &Op, half: usize, context: &mut Context) -> OpResult {
    for (offset, source) in offsets_and_data(op) {
        let mut data: LaneData = [[0; LANES]; 4];
        for (word, values) in data[..BYTES.div_ceil(4)].iter_mut().enumerate() {
            *values = wave.word(source, word, half, DataType::B32);
        }
        if let Some(shift) = op.transfer.half_shift {
            data[0] = per_lane(|lane| data[0][lane] >> shift);
        }

        let addresses = lane_addresses(wave, op, half, offset, BYTES, context)?;
        context.store::<BYTES>(&addresses, &data)?;
    }
    Ok(())
}

pub(super) fn atomic<const BYTES: usize>(wave: &mut Wave, op: &Op, context: &mut Context) -> OpResult {
    // The function gives the new value from the old one and up to two data values. Every atomic's op has one.
    let Some(function) = op.transfer.atomic else { return Ok(()) };
    let format = op.opcode.format;
    let words = BYTES / 4;
    for half in wave.halves() {
        let read = |operand: Operand| match BYTES {
            4 => wave.word(operand, 0, half, DataType::B32).map(u64::from),
            _ => wave.double_word(operand, half, DataType::U64),
        };

        // What memory held at each address. As in a load, no register is written before all are read.
        let mut old_values = [None; 2];
        for ((offset, source), old_value) in offsets_and_data(op).zip(&mut old_values) {
            // Outside shared memory, a second value follows the first in its registers.
            let second_source = match source {
                Operand::Vector(first) if format != Format::Ds => Operand::Vector(first + words as u16),
                _ => op.operand(Role::C),
            };
            let data = read(source);
            let second_data = read(second_source);
            let update = |lane: usize, old: u64| function(old, data[lane], second_data[lane]);

            let addresses = lane_addresses(wave, op, half, offset, BYTES, context)?;
            *old_value = Some(context.update::<BYTES>(&addresses, &update)?);
        }

        // A buffer atomic's destination holds its data, and is overwritten only if the `glc` bit asks for the old
        // value. A write to `Operand::Null` is dropped.
        let dst = if format == Format::Buffer && !op.flags.glc { Operand::Null } else { op.operand(Role::Dst) };
        for (index, old) in old_values.iter().flatten().enumerate() {
            for word in 0..words {
                let values = per_lane(|lane| (old[lane] >> (32 * word)) as u32);
                wave.set_word(dst, index * words + word, half, wave.active_lanes(half), &values);
            }
        }
    }
    Ok(())
}
