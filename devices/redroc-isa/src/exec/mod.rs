//! What each operation means. An operation is found by name, so encodings and generations share it.

mod bits;
mod memory;
mod scalar;
mod value;
mod vector;

pub(crate) use memory::Memory;

use crate::decode::{Decoded, EXEC, Format, Instruction, Operand, Role, Size, VCC, decode};
use crate::fault::Cause;
use crate::wave::{TEMPORARY, Wave};

/// Why a wave does not go on to its next instruction. One byte, so that it returns in a register.
pub(crate) enum Stop {
    Yield,
    Barrier,
    End,
    /// [`Memory`] holds the cause.
    Fault,
}

pub(crate) type Step = Result<(), Stop>;
pub(crate) type Handler = fn(&mut Wave, &Op, &mut Memory) -> Step;

/// An instruction, ready to run.
pub(crate) struct Op {
    pub handler: Handler,
    pub pc: u64,
    instruction: Instruction,
    /// Whether the sources need no modifier, and whether the result needs none.
    plain_sources: bool,
    plain_result: bool,
    transfer: memory::Transfer,
}

impl std::ops::Deref for Op {
    type Target = Instruction;

    fn deref(&self) -> &Instruction {
        &self.instruction
    }
}

impl Op {
    pub fn ends_block(&self) -> bool {
        scalar::control::flow(self.opcode.name).is_some()
    }
}

/// Appends the steps that carry out the instruction at `pc`: none if it has no effect here.
pub(crate) fn lower(decoded: &Decoded, pc: u64, ops: &mut Vec<Op>) -> Result<(), Cause> {
    let mut first = explicit(decoded.first);
    let sequence = match decoded.second.map(explicit) {
        None if has_no_effect(first.opcode.name) => vec![],
        None => vec![first],
        // Both halves of a pair read their sources before either writes.
        Some(second) if !reads_result(&second, &first) => vec![first, second],
        Some(second) if !reads_result(&first, &second) => vec![second, first],
        Some(second) => {
            const V_MOV_B32: u32 = 0x7e00_0300;
            let mut copy = decode(&[V_MOV_B32])?.first;
            copy.set(Role::Dst, first.operand(Role::Dst), Size::Words(1));
            copy.set(Role::A, Operand::Vector(TEMPORARY), Size::Words(1));
            first.set(Role::Dst, Operand::Vector(TEMPORARY), Size::Words(1));
            vec![first, second, copy]
        }
    };
    ops.extend(sequence.into_iter().map(|instruction| bind(instruction, pc)).collect::<Result<Vec<_>, _>>()?);
    Ok(())
}

fn reads_result(reader: &Instruction, writer: &Instruction) -> bool {
    [Role::A, Role::B, Role::C].iter().any(|&role| reader.operand(role) == writer.operand(Role::Dst))
}

/// Waits, cache control and scheduling hints: every instruction here completes before the next.
fn has_no_effect(name: &str) -> bool {
    const STARTS: [&str; 17] = [
        "s_nop",
        "s_wait",
        "s_delay_alu",
        "s_clause",
        "s_setprio",
        "s_set_inst_prefetch",
        "s_version",
        "s_wakeup",
        "s_icache_inv",
        "s_dcache_inv",
        "s_gl1_inv",
        "s_incperflevel",
        "s_decperflevel",
        "s_ttracedata",
        "buffer_gl",
        "v_nop",
        "v_pipeflush",
    ];
    STARTS.iter().any(|start| name.starts_with(start))
}

/// Fills in the operands that an opcode implies.
fn explicit(mut instruction: Instruction) -> Instruction {
    let name = instruction.opcode.name;
    if name.contains("_fmac_") || name.contains("_dot2acc_") {
        instruction.set(Role::C, instruction.operand(Role::Dst), instruction.sizes[Role::Dst as usize]);
        let high = Role::Dst.of(instruction.modifiers.op_sel);
        instruction.modifiers.op_sel = instruction.modifiers.op_sel & !4 | u8::from(high) << 2;
    } else if name.starts_with("v_cmpx_") {
        instruction.set(Role::Dst, Operand::Scalar(EXEC), Size::Mask);
    } else if name == "v_dual_cndmask_b32" {
        instruction.set(Role::C, Operand::Scalar(VCC), Size::Mask);
    }
    // Packed operations in the short encodings take each half from its own place.
    if instruction.opcode.format != Format::Vop3p {
        instruction.modifiers.op_sel_hi = 7;
    }
    instruction
}

fn bind(instruction: Instruction, pc: u64) -> Result<Op, Cause> {
    use Format::*;
    let (name, modifiers) = (instruction.opcode.name, instruction.modifiers);
    let mut transfer = memory::Transfer::default();
    let handler = match instruction.opcode.format {
        Sop1 | Sop2 | Sopc | Sopk | Sopp => scalar::handler(name),
        Vop1 | Vop2 | Vopc | Vop3 | Vop3p | Vopd => {
            vector::handler(name.trim_start_matches("v_").trim_start_matches("dual_"), modifiers.clamp)
        }
        Smem | Ds | Flat | Scratch | Global | Buffer => memory::handler(&instruction, &mut transfer),
    };
    Ok(Op {
        handler: handler.ok_or(Cause::Unsupported(name))?,
        pc,
        instruction,
        plain_sources: modifiers.neg | modifiers.abs == 0 && modifiers.dpp.is_none(),
        plain_result: !modifiers.clamp && modifiers.omod == 0,
        transfer,
    })
}
