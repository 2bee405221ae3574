//! Sets the registers that an emulated wave starts with. `run` calls [`start_wave`] for each wave of a workgroup.
//!
//! The kernel's descriptor says which values it wants, and they are packed in a fixed order:
//!
//! ```text
//! s0                                     user_register_count
//! | user registers | preloaded arguments | system registers |
//! ```
//!
//! User registers are the same for the whole launch, and system registers depend on the wave. RDNA 4 has
//! the workgroup's position in the trap handler's registers instead. The first vector registers hold each thread's
//! coordinates. All other registers keep what they held, as on hardware.

use crate::decode::{EXEC, Operand, TTMP0};
use crate::dispatch::{Dispatch, Property, SystemRegister, Workgroup};
use crate::exec::{Context, OpResult, SCRATCH_DESCRIPTOR};
use crate::wave::{DataType, LANES, Wave};

/// A kernel whose first arguments arrive in registers starts this many bytes after its entry. The code that is skipped
/// is there for firmware that cannot preload.
const PRELOAD_SKIP: u64 = 256;

/// The bits that each of a thread's coordinates has in `v0`.
const COORDINATE_BITS: u32 = 10;

/// Makes `wave` the `index`th wave of a workgroup. It faults if arguments are to be preloaded from a bad address.
pub(crate) fn start_wave(
    wave: &mut Wave,
    index: usize,
    dispatch: &Dispatch,
    workgroup: Workgroup,
    context: &mut Context,
) -> OpResult {
    let kernel = &dispatch.kernel;
    let isa = dispatch.code.isa;
    let lanes = kernel.lanes(isa);
    wave.index = index;
    wave.is_wave64 = lanes == 64;
    wave.mode = kernel.initial_mode().as_in(isa);
    wave.pc = kernel.entry;

    // `EXEC` has a bit for each active lane. A workgroup's last wave may have fewer threads than lanes.
    let threads_in_wave = lanes.min(workgroup.thread_count() - index * lanes);
    wave.set_scalar(Operand::Scalar(EXEC), DataType::U64, u64::MAX >> (64 - threads_in_wave));

    let next_register = set_user_registers(wave, dispatch);
    if kernel.preloaded_words() != 0 && isa.features().preloads_arguments {
        preload_arguments(wave, next_register, dispatch, context)?;
    }
    set_system_registers(wave, dispatch, workgroup);
    set_thread_coordinates(wave, workgroup, kernel.thread_dimensions());
    if !isa.features().packs_thread_coordinates {
        unpack_thread_coordinates(wave, kernel.thread_dimensions());
    }
    Ok(())
}

/// Returns the number of the first register after those that it has set.
fn set_user_registers(wave: &mut Wave, dispatch: &Dispatch) -> usize {
    let kernel = &dispatch.kernel;
    let mut next = 0;
    if kernel.has(Property::ScratchDescriptor) {
        wave.scalars[..4].copy_from_slice(&SCRATCH_DESCRIPTOR);
        next += 4;
    }

    let mut push_if = |property: Property, words: u8, value: u64| {
        if kernel.has(property) {
            // This writes a pair even for the one-register value, which comes last.
            wave.set_scalar(Operand::Scalar(next), DataType::U64, value);
            next += words;
        }
    };
    // The number is how many registers the value takes.
    push_if(Property::PacketAddress, 2, dispatch.packet);
    push_if(Property::QueueAddress, 2, dispatch.queue);
    push_if(Property::ArgumentsAddress, 2, dispatch.arguments);
    push_if(Property::DispatchId, 2, dispatch.id);
    // Flat addresses reach scratch memory whatever its base is said to be.
    push_if(Property::FlatScratchBase, 2, 0);
    push_if(Property::ScratchSize, 1, dispatch.scratch_bytes.into());
    next.into()
}

fn preload_arguments(wave: &mut Wave, first_register: usize, dispatch: &Dispatch, context: &mut Context) -> OpResult {
    let kernel = &dispatch.kernel;
    let registers = &mut wave.scalars[first_register..][..kernel.preloaded_words()];
    for (word, register) in (kernel.first_preloaded_word()..).zip(registers) {
        let address = dispatch.arguments.wrapping_add(4 * word);
        context.load_scalar(address, std::slice::from_mut(register))?;
    }
    wave.pc = wave.pc.wrapping_add(PRELOAD_SKIP);
    Ok(())
}

fn set_system_registers(wave: &mut Wave, dispatch: &Dispatch, workgroup: Workgroup) {
    let is_first_wave = u32::from(wave.index == 0);
    let wave_index = if dispatch.code.isa.features().reports_wave_index { wave.index as u32 } else { 0 };
    let wave_count = workgroup.thread_count().div_ceil(wave.lane_count()) as u32;
    let values = [
        (SystemRegister::WorkgroupX, workgroup.position[0]),
        (SystemRegister::WorkgroupY, workgroup.position[1]),
        (SystemRegister::WorkgroupZ, workgroup.position[2]),
        (SystemRegister::WorkgroupInfo, (is_first_wave << 31) | (wave_index << 20) | wave_count),
        // Each thread's scratch memory is an address space of its own here, so no wave needs an offset.
        (SystemRegister::ScratchOffset, 0),
    ];

    let mut values = &values[..];
    if dispatch.code.isa.features().position_in_trap_registers {
        set_trap_registers(wave, dispatch, workgroup);
        values = &values[workgroup.position.len()..];
    }

    let mut next = dispatch.kernel.user_register_count();
    for &(register, value) in values {
        if dispatch.kernel.wants(register) {
            wave.scalars[next] = value;
            next += 1;
        }
    }
}

/// Puts the workgroup's position and the wave's index where RDNA 4 has them.
fn set_trap_registers(wave: &mut Wave, dispatch: &Dispatch, workgroup: Workgroup) {
    let [x, y, z] = workgroup.position;
    // A kernel that does not ask for z takes all of `ttmp7` as y.
    let z = if dispatch.kernel.wants(SystemRegister::WorkgroupZ) { z } else { 0 };
    let trap_registers = &mut wave.scalars[usize::from(TTMP0)..];
    trap_registers[7] = (z << 16) | (y & 0xffff);
    trap_registers[8] = (wave.index as u32) << 25;
    trap_registers[9] = x;
}

/// Moves the first `dimensions` of each thread's coordinates from `v0` to a register each.
fn unpack_thread_coordinates(wave: &mut Wave, dimensions: u32) {
    for half in wave.halves() {
        let packed = wave.vectors[half][0];
        for axis in 0..dimensions {
            let coordinate = |word: u32| (word >> (COORDINATE_BITS * axis)) & ((1 << COORDINATE_BITS) - 1);
            wave.vectors[half][axis as usize] = packed.map(coordinate);
        }
    }
}

/// Packs the first `dimensions` of each thread's coordinates into `v0`.
fn set_thread_coordinates(wave: &mut Wave, workgroup: Workgroup, dimensions: u32) {
    let wanted_bits = (1 << (COORDINATE_BITS * dimensions)) - 1;
    let [width, height, _] = workgroup.size;
    let [mut x, mut y, mut z] = workgroup.thread_at(wave.index * wave.lane_count());
    for lane in 0..wave.lane_count() {
        let packed = x | (y << COORDINATE_BITS) | (z << (2 * COORDINATE_BITS));
        // The indices are the half of the wave (32 lanes), the register, and the lane in that half.
        wave.vectors[lane / LANES][0][lane % LANES] = packed & wanted_bits;

        x += 1;
        if x == width {
            x = 0;
            y += 1;
            if y == height {
                y = 0;
                z += 1;
            }
        }
    }
}
