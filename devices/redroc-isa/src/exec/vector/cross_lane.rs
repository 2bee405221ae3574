//! Emulates moves between lanes, between vector and scalar registers, and between registers that are chosen at run
//! time.
//!
//! These operations are not a function of one lane's sources, so their handlers read and write the registers
//! themselves, and ignore the arithmetic modifiers. The *relative* moves (`movrel`, `swaprel`) add a number from `m0`
//! to a register's number, which is how compilers index an array in registers.
//!
//! `A`, `B` and `C` are an instruction's sources. Wherever a register is read or written, the 0 after the operand
//! selects its first register.

use crate::decode::{M0, Operand, Role};
use crate::exec::bits::split_m0;
use crate::exec::{Handler, Op, OpResult};
use crate::wave::{DataType, LANES, Wave};

pub(super) fn handler(name: &str) -> Option<Handler> {
    Some(match name {
        // `exec` is the mask of active lanes. With none active the count is 64, which wraps round to lane 0.
        "readfirstlane_b32" => |wave, op, _| read_lane(wave, op, wave.exec().trailing_zeros() as usize),
        "readlane_b32" => |wave, op, _| read_lane(wave, op, wave.scalar(op.operand(Role::B), DataType::B32) as usize),
        "writelane_b32" => |wave, op, _| write_lane(wave, op),

        "permlane16_b32" => |wave, op, _| permute_rows(wave, op, 0, packed_selectors(wave, op)),
        "permlanex16_b32" => |wave, op, _| permute_rows(wave, op, 16, packed_selectors(wave, op)),
        "permlane16_var_b32" => |wave, op, _| permute_rows(wave, op, 0, own_selectors(wave, op)),
        "permlanex16_var_b32" => |wave, op, _| permute_rows(wave, op, 16, own_selectors(wave, op)),
        "permlane64_b32" => |wave, op, _| exchange_halves(wave, op),

        "swap_b32" => |wave, op, _| swap(wave, [op.operand(Role::A), op.operand(Role::Dst)], [0, 0], u32::MAX),
        "swap_b16" => |wave, op, _| {
            // An operand's bit of `op_sel` picks the high 16 bits of its register.
            let shifts = [Role::A, Role::Dst].map(|role| 16 * u32::from(role.is_set_in(op.modifiers.op_sel)));
            swap(wave, [op.operand(Role::A), op.operand(Role::Dst)], shifts, 0xffff)
        },
        "swaprel_b32" => |wave, op, _| swap(wave, relative_operands(op, split_m0(m0(wave))), [0, 0], u32::MAX),

        // `s` indexes the source, and `d` the destination. In `sd_2` and `swaprel`, `m0` holds an index for each.
        "movrels_b32" => |wave, op, _| move_relative(wave, op, [m0(wave), 0]),
        "movreld_b32" => |wave, op, _| move_relative(wave, op, [0, m0(wave)]),
        "movrelsd_b32" => |wave, op, _| move_relative(wave, op, [m0(wave); 2]),
        "movrelsd_2_b32" => |wave, op, _| move_relative(wave, op, split_m0(m0(wave))),
        _ => return None,
    })
}

/// Copies one lane of A, whether active or not, to a scalar register. `lane` wraps round at the wave's size.
fn read_lane(wave: &mut Wave, op: &Op, lane: usize) -> OpResult {
    let lane = lane % wave.lane_count();
    let value = wave.word(op.operand(Role::A), 0, lane / LANES, DataType::B32)[lane % LANES];
    wave.set_scalar(op.operand(Role::Dst), DataType::B32, value.into());
    Ok(())
}

/// Copies the scalar A to the lane that B names, whether active or not.
fn write_lane(wave: &mut Wave, op: &Op) -> OpResult {
    let value = wave.scalar(op.operand(Role::A), DataType::B32) as u32;
    let lane = wave.scalar(op.operand(Role::B), DataType::B32) as usize % wave.lane_count();
    wave.set_lanes(op.operand(Role::Dst), 0, 1 << lane, |_| value);
    Ok(())
}

/// The selectors of a permutation that is the same in each row: B and C together have four bits for each place.
fn packed_selectors(wave: &Wave, op: &Op) -> impl Fn(usize) -> usize + use<> {
    let low_selectors = wave.scalar(op.operand(Role::B), DataType::B32);
    let high_selectors = wave.scalar(op.operand(Role::C), DataType::B32);
    let selectors = low_selectors | (high_selectors << 32);
    move |lane| (selectors >> (4 * (lane & 15))) as usize
}

/// The selectors of a permutation in which each lane has its own, in B.
fn own_selectors(wave: &Wave, op: &Op) -> impl Fn(usize) -> usize + use<> {
    let selectors = wave.all_lanes(op.operand(Role::B), 0);
    move |lane| selectors[lane] as usize
}

/// Each lane reads a lane of a row of 16: of its own row if `row_flip` is 0, and of the row beside it if 16.
///
/// The low four bits of `selector(lane)` name the lane to read. Two bits of `op_sel` say what happens if that lane is
/// inactive.
fn permute_rows(wave: &mut Wave, op: &Op, row_flip: usize, selector: impl Fn(usize) -> usize) -> OpResult {
    let fetch_inactive = Role::A.is_set_in(op.modifiers.op_sel);
    let zero_if_invalid = Role::B.is_set_in(op.modifiers.op_sel);

    // `all_lanes` reads inactive lanes too, and `set_lanes` writes only the lanes of its mask.
    let values = wave.all_lanes(op.operand(Role::A), 0);
    let old = wave.all_lanes(op.operand(Role::Dst), 0);
    let exec = wave.exec();
    wave.set_lanes(op.operand(Role::Dst), 0, exec, |lane| {
        let source_row = (lane & !15) ^ row_flip;
        let source = source_row | (selector(lane) & 15);
        if fetch_inactive || (exec >> source) & 1 != 0 {
            values[source]
        } else if zero_if_invalid {
            0
        } else {
            old[lane]
        }
    });
    Ok(())
}

/// Each lane reads the same lane of the wave's other half (32 lanes). In a 32-lane wave, it does nothing.
fn exchange_halves(wave: &mut Wave, op: &Op) -> OpResult {
    let values = wave.all_lanes(op.operand(Role::A), 0);
    let written_lanes = if wave.is_wave64 { wave.exec() } else { 0 };
    wave.set_lanes(op.operand(Role::Dst), 0, written_lanes, |lane| values[lane ^ LANES]);
    Ok(())
}

/// Exchanges a field of two registers. In each register, the field is `mask` shifted up by that register's shift.
fn swap(wave: &mut Wave, registers: [Operand; 2], shifts: [u32; 2], mask: u32) -> OpResult {
    let before = registers.map(|register| wave.all_lanes(register, 0));
    for (to, from) in [(0, 1), (1, 0)] {
        // Read again, since the two fields may be in one register.
        let current = wave.all_lanes(registers[to], 0);
        wave.set_lanes(registers[to], 0, wave.exec(), |lane| {
            let field = (before[from][lane] >> shifts[from]) & mask;
            current[lane] & !(mask << shifts[to]) | (field << shifts[to])
        });
    }
    Ok(())
}

fn m0(wave: &Wave) -> u32 {
    wave.scalars[usize::from(M0)]
}

/// The source and the destination, each moved on by its number of registers.
///
/// Compilers compute such indices speculatively. Out of range, the hardware reads `v0` and writes nothing, which a
/// write to `Operand::Null` stands for.
fn relative_operands(op: &Op, [source_index, dst_index]: [u32; 2]) -> [Operand; 2] {
    let moved = |role: Role, index: u32, out_of_range: Operand| match op.operand(role) {
        // There are 256 vector registers, so a number is in range just if it fits a `u8`.
        Operand::Vector(base) => match u8::try_from(index.wrapping_add(base.into())) {
            Ok(register) => Operand::Vector(register.into()),
            Err(_) => out_of_range,
        },
        other => other,
    };
    [moved(Role::A, source_index, Operand::Vector(0)), moved(Role::Dst, dst_index, Operand::Null)]
}

/// Copies a register. `indices` are added to the numbers of the source and of the destination.
fn move_relative(wave: &mut Wave, op: &Op, indices: [u32; 2]) -> OpResult {
    let [source, dst] = relative_operands(op, indices);
    for half in wave.halves() {
        let values = wave.word(source, 0, half, DataType::B32);
        wave.set_word(dst, 0, half, wave.active_lanes(half), &values);
    }
    Ok(())
}
