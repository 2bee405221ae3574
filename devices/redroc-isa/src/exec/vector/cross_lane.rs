//! Moves between lanes, and between registers chosen at run time.

use crate::decode::{M0, Operand, Role};
use crate::exec::{Handler, Op, OpResult};
use crate::wave::{DataType, LANES, Wave};

pub(super) fn handler(name: &str) -> Option<Handler> {
    Some(match name {
        "readfirstlane_b32" => |wave, op, _| read_lane(wave, op, wave.exec().trailing_zeros() as usize),
        "readlane_b32" => |wave, op, _| read_lane(wave, op, wave.scalar(op.operand(Role::B), DataType::B32) as usize),
        "writelane_b32" => |wave, op, _| {
            let [value, lane] = [Role::A, Role::B].map(|role| wave.scalar(op.operand(role), DataType::B32));
            wave.set_lanes(op.operand(Role::Dst), 0, 1 << (lane as usize % wave.lane_count()), |_| value as u32);
            Ok(())
        },
        "permlane16_b32" => |wave, op, _| permute_rows(wave, op, 0),
        "permlanex16_b32" => |wave, op, _| permute_rows(wave, op, 16),
        "permlane64_b32" => |wave, op, _| {
            let values = wave.all_lanes(op.operand(Role::A), 0);
            wave.set_lanes(op.operand(Role::Dst), 0, if wave.is_wave64 { wave.exec() } else { 0 }, |lane| {
                values[lane ^ 32]
            });
            Ok(())
        },
        "swap_b32" => |wave, op, _| swap(wave, [op.operand(Role::A), op.operand(Role::Dst)], [0, 0], u32::MAX),
        "swap_b16" => |wave, op, _| {
            let shifts = [Role::A, Role::Dst].map(|role| 16 * u32::from(role.is_set_in(op.modifiers.op_sel)));
            swap(wave, [op.operand(Role::A), op.operand(Role::Dst)], shifts, 0xffff)
        },
        "swaprel_b32" => |wave, op, _| swap(wave, relative(op, split_m0(wave)), [0, 0], u32::MAX),
        "movrels_b32" => |wave, op, _| move_relative(wave, op, [m0(wave), 0]),
        "movreld_b32" => |wave, op, _| move_relative(wave, op, [0, m0(wave)]),
        "movrelsd_b32" => |wave, op, _| move_relative(wave, op, [m0(wave); 2]),
        "movrelsd_2_b32" => |wave, op, _| move_relative(wave, op, split_m0(wave)),
        _ => return None,
    })
}

fn read_lane(wave: &mut Wave, op: &Op, lane: usize) -> OpResult {
    let lane = lane % wave.lane_count();
    let value = wave.word(op.operand(Role::A), 0, lane / LANES, DataType::B32)[lane % LANES];
    wave.set_scalar(op.operand(Role::Dst), DataType::B32, value.into());
    Ok(())
}

/// Each lane picks a lane of its own row of 16, or of the row beside it.
fn permute_rows(wave: &mut Wave, op: &Op, across: usize) -> OpResult {
    let selectors =
        wave.scalar(op.operand(Role::B), DataType::B32) | wave.scalar(op.operand(Role::C), DataType::B32) << 32;
    let fetch_inactive = Role::A.is_set_in(op.modifiers.op_sel);
    let zero_if_invalid = Role::B.is_set_in(op.modifiers.op_sel);
    let values = wave.all_lanes(op.operand(Role::A), 0);
    let old = wave.all_lanes(op.operand(Role::Dst), 0);
    let exec = wave.exec();
    wave.set_lanes(op.operand(Role::Dst), 0, exec, |lane| {
        match (lane & !15 ^ across) | (selectors >> (4 * (lane & 15))) as usize & 15 {
            source if fetch_inactive || exec >> source & 1 != 0 => values[source],
            _ if zero_if_invalid => 0,
            _ => old[lane],
        }
    });
    Ok(())
}

/// Exchanges the fields that `mask` covers at each register's shift.
fn swap(wave: &mut Wave, registers: [Operand; 2], shifts: [u32; 2], mask: u32) -> OpResult {
    let before = registers.map(|register| wave.all_lanes(register, 0));
    for (to, from) in [(0, 1), (1, 0)] {
        let old = wave.all_lanes(registers[to], 0);
        let value =
            |lane: usize| old[lane] & !(mask << shifts[to]) | (before[from][lane] >> shifts[from] & mask) << shifts[to];
        wave.set_lanes(registers[to], 0, wave.exec(), value);
    }
    Ok(())
}

fn m0(wave: &Wave) -> u32 {
    wave.scalars[usize::from(M0)]
}

fn split_m0(wave: &Wave) -> [u32; 2] {
    [m0(wave) & 0x3ff, m0(wave) >> 16 & 0x3ff]
}

/// The source and the destination, each moved on by a number of registers. Compilers compute such
/// indices speculatively; out of range, the hardware reads `v0` and writes nothing.
fn relative(op: &Op, by: [u32; 2]) -> [Operand; 2] {
    let shifted = |role: Role, by: u32, beyond: Operand| match op.operand(role) {
        Operand::Vector(n) => u8::try_from(by.wrapping_add(n.into())).map_or(beyond, |n| Operand::Vector(n.into())),
        other => other,
    };
    [shifted(Role::A, by[0], Operand::Vector(0)), shifted(Role::Dst, by[1], Operand::Null)]
}

fn move_relative(wave: &mut Wave, op: &Op, by: [u32; 2]) -> OpResult {
    let [source, dst] = relative(op, by);
    for half in wave.halves() {
        let values = wave.word(source, 0, half, DataType::B32);
        wave.set_word(dst, 0, half, wave.active_lanes(half), &values);
    }
    Ok(())
}
