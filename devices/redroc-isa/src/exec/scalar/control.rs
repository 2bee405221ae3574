//! Branches, calls, barriers, messages and hardware registers.

use crate::decode::{M0, Operand, Role, VCC};
use crate::exec::bits::ones;
use crate::exec::{Context, Handler, Op, OpResult, Stop};
use crate::fault::Cause;
use crate::host::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::wave::{DataType, Wave};

#[inline(always)]
fn branch(wave: &mut Wave, op: &Op, taken: bool) -> OpResult {
    if taken {
        wave.pc = wave.pc.wrapping_add_signed(4 * i64::from(op.immediate));
    }
    Ok(())
}

/// The operations that end a block, and so find the next instruction's address in `wave.pc`.
pub(in crate::exec) fn flow_handler(name: &str) -> Option<Handler> {
    Some(match name {
        "s_branch" => |wave, op, _| branch(wave, op, true),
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
        "s_setpc_b64" | "s_swappc_b64" => |wave, op, _| {
            let target = wave.scalar(op.operand(Role::A), DataType::U64);
            wave.set_scalar(op.operand(Role::Dst), DataType::U64, wave.pc);
            wave.pc = target;
            Ok(())
        },
        "s_barrier" => |_, _, _| Err(Stop::Barrier),
        // Whatever the wave is waiting for, another wave or a host thread must get on with it.
        "s_sleep" => |_, _, _| {
            std::thread::yield_now();
            Err(Stop::Yield)
        },
        "s_endpgm" => |_, _, _| Err(Stop::End),
        "s_trap" => |_, op, context| {
            const DEBUG_TRAP: i32 = 3;
            if op.immediate & 0xff == DEBUG_TRAP { Ok(()) } else { Err(context.fault(Cause::Trap)) }
        },
        // Only a debugger could let a halted wave go on.
        "s_sethalt" => |_, op, context| if op.immediate & 1 == 0 { Ok(()) } else { Err(context.fault(Cause::Trap)) },
        "s_code_end" => |_, _, context| Err(context.fault(Cause::Jump)),
        _ => return None,
    })
}

/// The operations on a wave's special state.
pub(super) fn state_handler(name: &str) -> Option<Handler> {
    Some(match name {
        "s_getpc_b64" => |wave, op, _| {
            wave.set_scalar(op.operand(Role::Dst), DataType::U64, op.pc + 4);
            Ok(())
        },
        "s_round_mode" => |wave, op, _| set_mode(wave, 0, 4, op.immediate as u32),
        "s_denorm_mode" => |wave, op, _| set_mode(wave, 4, 4, op.immediate as u32),
        "s_memtime" => |wave, op, context| {
            wave.set_scalar(op.operand(Role::Dst), DataType::U64, context.clock());
            Ok(())
        },
        // Lowering knows which instructions lie between `on` and `off`.
        "s_set_gpr_idx_on" => |wave, op, _| set_index(wave, Some(op.operand(Role::A)), Some(op.immediate)),
        "s_set_gpr_idx_idx" => |wave, op, _| set_index(wave, Some(op.operand(Role::A)), None),
        "s_set_gpr_idx_mode" => |wave, op, _| set_index(wave, None, Some(op.immediate)),
        "s_set_gpr_idx_off" => |_, _, _| Ok(()),
        "s_getreg_b32" => get_register,
        "s_setreg_b32" => |wave, op, context| set_register(wave, op, context, Role::Dst),
        "s_setreg_imm32_b32" => |wave, op, context| set_register(wave, op, context, Role::A),
        "s_sendmsg" => |_, op, context| {
            const INTERRUPT: i32 = 1;
            const FREE_REGISTERS: i32 = 3;
            match op.immediate & 0xff {
                INTERRUPT => context.host.interrupt(),
                FREE_REGISTERS => {}
                _ => return Err(context.fault(Cause::Unsupported("this message"))),
            }
            Ok(())
        },
        "s_sendmsg_rtn_b32" => |wave, op, context| ask(wave, op, context, DataType::B32),
        "s_sendmsg_rtn_b64" => |wave, op, context| ask(wave, op, context, DataType::U64),
        _ => return None,
    })
}

/// Sets the number that is added to vector registers, and a bit per operand that it is added to.
fn set_index(wave: &mut Wave, index: Option<Operand>, operands: Option<i32>) -> OpResult {
    let m0 = wave.scalars[usize::from(M0)];
    let index = index.map_or(m0, |index| wave.scalar(index, DataType::B32) as u32) & 0xff;
    let operands = operands.map_or(m0, |operands| (operands as u32) << 12) & 0xf000;
    wave.scalars[usize::from(M0)] = m0 & !0xf0ff | operands | index;
    Ok(())
}

fn ask(wave: &mut Wave, op: &Op, context: &mut Context, data_type: DataType) -> OpResult {
    const REAL_TIME: i32 = 0x83;
    if op.immediate != REAL_TIME {
        return Err(context.fault(Cause::Unsupported("this message")));
    }
    wave.set_scalar(op.operand(Role::Dst), data_type, context.clock());
    Ok(())
}

const MODE: u32 = 1;

/// The hardware register that an immediate names, and the lowest bit and the width of its field.
fn register_field(op: &Op) -> (u32, u32, u32) {
    let bits = op.immediate as u32;
    (bits & 63, bits >> 6 & 31, (bits >> 11 & 31) + 1)
}

fn get_register(wave: &mut Wave, op: &Op, context: &mut Context) -> OpResult {
    const APERTURES: u32 = 15;
    const CYCLES: u32 = 29;
    let (register, low, width) = register_field(op);
    let place_on_chip = op.isa.features().location_registers;
    let value = match register {
        APERTURES => SHARED_APERTURE >> 48 << 16 | PRIVATE_APERTURE >> 48,
        MODE => wave.mode.0.into(),
        CYCLES => context.clock() & ones(20),
        _ if place_on_chip.contains(&register) => 0,
        _ => return Err(context.fault(Cause::Unsupported("this hardware register"))),
    };
    wave.set_scalar(op.operand(Role::Dst), DataType::B32, value >> low & ones(width));
    Ok(())
}

fn set_register(wave: &mut Wave, op: &Op, context: &mut Context, source: Role) -> OpResult {
    match register_field(op) {
        (MODE, low, width) => set_mode(wave, low, width, wave.scalar(op.operand(source), DataType::B32) as u32),
        _ => Err(context.fault(Cause::Unsupported("this hardware register"))),
    }
}

fn set_mode(wave: &mut Wave, low: u32, width: u32, value: u32) -> OpResult {
    let mask = (ones(width) << low) as u32;
    wave.mode.0 = wave.mode.0 & !mask | value << low & mask;
    Ok(())
}
