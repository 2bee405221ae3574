//! Emulates branches, calls, barriers, messages and hardware registers.
//!
//! Code runs in *blocks*, which are runs of instructions without a branch. The operations in [`flow_handler`] are the
//! ones that end a block, and `lower`, which builds the blocks, asks it to learn which those are. While a block runs,
//! `wave.pc` already holds the address after it. So a branch that is not taken does nothing, and a call finds its
//! return address there. The operations in [`state_handler`] can be anywhere in a block.

use crate::decode::{M0, Operand, Role, VCC};
use crate::exec::bits::low_mask;
use crate::exec::{Context, Handler, Op, OpResult, Stop};
use crate::fault::Cause;
use crate::host::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::wave::{DataType, Mode, Wave};

// The numbers of the hardware registers that the emulator has, besides those that say where a wave runs.
const MODE_REGISTER: u32 = 1;
/// The top 16 bits of the shared aperture, above those of the private aperture. An *aperture* is the range of flat
/// addresses that reaches shared or private memory.
const APERTURES_REGISTER: u32 = 15;
/// The low word of a count of cycles, and the high word where the count has one.
const CYCLES_REGISTER: u32 = 29;
const HIGH_CYCLES_REGISTER: u32 = 30;

/// The number by which RDNA 4's barrier instructions name the workgroup's barrier.
const WORKGROUP_BARRIER: i8 = -1;

/// The immediate counts words from the next instruction.
#[inline(always)]
fn branch(wave: &mut Wave, op: &Op, taken: bool) -> OpResult {
    if taken {
        wave.pc = wave.pc.wrapping_add_signed(4 * i64::from(op.immediate));
    }
    Ok(())
}

/// The handler of an operation that may branch or stop the wave. An `Err` hands the wave back to the scheduler, and is
/// an error only if it comes from `context.fault`.
pub(in crate::exec) fn flow_handler(name: &str) -> Option<Handler> {
    Some(match name {
        "s_branch" => |wave, op, _| branch(wave, op, true),
        // `scc` is the scalar condition code, `vcc` a comparison's lane mask, and `exec` the mask of active lanes.
        "s_cbranch_scc0" => |wave, op, _| branch(wave, op, !wave.scc),
        "s_cbranch_scc1" => |wave, op, _| branch(wave, op, wave.scc),
        "s_cbranch_vccz" => |wave, op, _| branch(wave, op, wave.lane_mask(Operand::Scalar(VCC)) == 0),
        "s_cbranch_vccnz" => |wave, op, _| branch(wave, op, wave.lane_mask(Operand::Scalar(VCC)) != 0),
        "s_cbranch_execz" => |wave, op, _| branch(wave, op, wave.exec() == 0),
        "s_cbranch_execnz" => |wave, op, _| branch(wave, op, wave.exec() != 0),
        // No debugger is attached.
        _ if name.starts_with("s_cbranch_cdbg") => |_, _, _| Ok(()),
        "s_call_b64" => |wave, op, _| {
            wave.set_scalar(op.operand(Role::Dst), DataType::U64, wave.pc);
            branch(wave, op, true)
        },
        // `s_setpc_b64` has a null destination, so its return address is dropped.
        "s_setpc_b64" | "s_swappc_b64" => |wave, op, _| {
            let target = wave.scalar(op.operand(Role::A), DataType::U64);
            wave.set_scalar(op.operand(Role::Dst), DataType::U64, wave.pc);
            wave.pc = target;
            Ok(())
        },
        "s_barrier" => |_, _, _| Err(Stop::Barrier),
        // RDNA 4 has a wave signal a barrier, and then wait for it. Here a wave arrives only when it waits.
        "s_barrier_wait" => |_, op, context| {
            expect_workgroup_barrier(op.immediate == WORKGROUP_BARRIER.into(), context)?;
            Err(Stop::Barrier)
        },
        // Whatever the wave is waiting for, another wave or a host thread must get on with it.
        "s_sleep" | "s_sleep_var" => |_, _, _| {
            std::thread::yield_now();
            Err(Stop::Yield)
        },
        "s_endpgm" => |_, _, _| Err(Stop::End),
        "s_trap" => |_, op, context| {
            // A breakpoint does nothing without a debugger. Any other trap aborts the kernel.
            const DEBUG_TRAP: i32 = 3;
            if op.immediate & 0xff == DEBUG_TRAP { Ok(()) } else { Err(context.fault(Cause::Trap)) }
        },
        // Only a debugger could let a halted wave go on.
        "s_sethalt" => |_, op, context| if op.immediate & 1 == 0 { Ok(()) } else { Err(context.fault(Cause::Trap)) },
        // Padding after a program, which only a stray jump reaches.
        "s_code_end" => |_, _, context| Err(context.fault(Cause::Jump)),
        _ => return None,
    })
}

/// The handler of an operation on a wave's program counter, mode, indexing or hardware registers, or of a message.
pub(super) fn state_handler(name: &str) -> Option<Handler> {
    Some(match name {
        // It gives the address of the next instruction, and is itself 4 bytes long.
        "s_getpc_b64" => |wave, op, _| {
            wave.set_scalar(op.operand(Role::Dst), DataType::U64, op.pc + 4);
            Ok(())
        },
        // Each of these two sets a field of 4 bits, given by its lowest bit.
        "s_round_mode" => |wave, op, _| set_mode(wave, Mode::ROUNDING, 4, op.immediate as u32),
        "s_denorm_mode" => |wave, op, _| set_mode(wave, Mode::DENORMALS, 4, op.immediate as u32),
        "s_memtime" => |wave, op, context| {
            wave.set_scalar(op.operand(Role::Dst), DataType::U64, context.clock());
            Ok(())
        },
        // `lower` knows which instructions lie between `on` and `off`.
        "s_set_gpr_idx_on" => |wave, op, _| set_index(wave, Some(op.operand(Role::A)), Some(op.immediate)),
        "s_set_gpr_idx_idx" => |wave, op, _| set_index(wave, Some(op.operand(Role::A)), None),
        "s_set_gpr_idx_mode" => |wave, op, _| set_index(wave, None, Some(op.immediate)),
        "s_set_gpr_idx_off" => |_, _, _| Ok(()),
        "s_barrier_signal" => |_, op, context| {
            expect_workgroup_barrier(op.operand(Role::A) == Operand::Integer(WORKGROUP_BARRIER), context)
        },
        "s_getreg_b32" => get_register,
        // Its source is in the destination's field.
        "s_setreg_b32" => |wave, op, context| set_register(wave, op, context, Role::Dst),
        "s_setreg_imm32_b32" => |wave, op, context| set_register(wave, op, context, Role::A),
        "s_sendmsg" => send_message,
        "s_sendmsg_rtn_b32" => |wave, op, context| send_query(wave, op, context, DataType::B32),
        "s_sendmsg_rtn_b64" => |wave, op, context| send_query(wave, op, context, DataType::U64),
        _ => return None,
    })
}

/// Faults at any barrier but the workgroup's, which is the only one that a kernel has.
fn expect_workgroup_barrier(is_workgroups: bool, context: &mut Context) -> OpResult {
    if is_workgroups { Ok(()) } else { Err(context.fault(Cause::Unsupported("this barrier"))) }
}

/// Sets either or both of the fields of `m0` that [indexing mode](crate::exec::vector::indexed) uses: the number that
/// is added to vector registers, and a bit for each operand that it is added to.
fn set_index(wave: &mut Wave, index: Option<Operand>, operand_bits: Option<i32>) -> OpResult {
    const INDEX_FIELD: u32 = 0xff;
    const OPERANDS_FIELD: u32 = 0xf000;

    let mut m0 = wave.scalars[usize::from(M0)];
    if let Some(index) = index {
        m0 = m0 & !INDEX_FIELD | wave.scalar(index, DataType::B32) as u32 & INDEX_FIELD;
    }
    if let Some(operand_bits) = operand_bits {
        m0 = m0 & !OPERANDS_FIELD | ((operand_bits as u32) << 12) & OPERANDS_FIELD;
    }
    wave.scalars[usize::from(M0)] = m0;
    Ok(())
}

/// Sends a message that has no answer.
fn send_message(_: &mut Wave, op: &Op, context: &mut Context) -> OpResult {
    const INTERRUPT: i32 = 1;
    const FREE_REGISTERS: i32 = 3;
    match op.immediate & 0xff {
        INTERRUPT => context.host.interrupt(),
        FREE_REGISTERS => {}
        _ => return Err(context.fault(Cause::Unsupported("this message"))),
    }
    Ok(())
}

/// Sends a message that has an answer. The emulator knows only the one that asks for the time.
fn send_query(wave: &mut Wave, op: &Op, context: &mut Context, answer_type: DataType) -> OpResult {
    const REAL_TIME: i32 = 0x83;
    if op.immediate != REAL_TIME {
        return Err(context.fault(Cause::Unsupported("this message")));
    }
    wave.set_scalar(op.operand(Role::Dst), answer_type, context.clock());
    Ok(())
}

/// The bits of a hardware register that the immediate of `s_getreg` or `s_setreg` names.
struct RegisterField {
    register: u32,
    lowest_bit: u32,
    width: u32,
}

impl RegisterField {
    fn of(op: &Op) -> Self {
        let bits = op.immediate as u32;
        Self { register: bits & 63, lowest_bit: (bits >> 6) & 31, width: ((bits >> 11) & 31) + 1 }
    }
}

fn get_register(wave: &mut Wave, op: &Op, context: &mut Context) -> OpResult {
    let field = RegisterField::of(op);
    let features = op.isa.features();
    let cycles_mask = low_mask(features.cycle_counter_bits);
    let value = match field.register {
        APERTURES_REGISTER => (SHARED_APERTURE >> 48 << 16) | (PRIVATE_APERTURE >> 48),
        MODE_REGISTER => (wave.mode.0 & !Mode::absent_bits(op.isa)).into(),
        CYCLES_REGISTER => context.clock() & cycles_mask & low_mask(32),
        HIGH_CYCLES_REGISTER if features.cycle_counter_bits > 32 => (context.clock() & cycles_mask) >> 32,
        // These say where on the chip the wave runs, which is always place 0 here.
        register if features.location_registers.contains(&register) => 0,
        _ => return Err(context.fault(Cause::Unsupported("this hardware register"))),
    };
    wave.set_scalar(op.operand(Role::Dst), DataType::B32, (value >> field.lowest_bit) & low_mask(field.width));
    Ok(())
}

/// Writes the operand `source` to a field of `MODE`, the only hardware register whose value matters here.
fn set_register(wave: &mut Wave, op: &Op, context: &mut Context, source: Role) -> OpResult {
    let field = RegisterField::of(op);
    if op.isa.features().ignored_registers.contains(&field.register) {
        return Ok(());
    }
    if field.register != MODE_REGISTER {
        return Err(context.fault(Cause::Unsupported("this hardware register")));
    }
    let value = wave.scalar(op.operand(source), DataType::B32) as u32;
    set_mode(wave, field.lowest_bit, field.width, value)?;
    wave.mode = wave.mode.as_in(op.isa);
    Ok(())
}

/// Replaces `width` bits of the wave's mode.
fn set_mode(wave: &mut Wave, lowest_bit: u32, width: u32, value: u32) -> OpResult {
    let mask = (low_mask(width) << lowest_bit) as u32;
    wave.mode.0 = wave.mode.0 & !mask | (value << lowest_bit) & mask;
    Ok(())
}
