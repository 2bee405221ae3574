//! Binds a decoded GPU instruction to its *handler*, the function that runs it for a whole wave. The result is an
//! [`Op`], which the emulator executes.
//!
//! `lower` calls [`bind`] once for each instruction. It first removes the differences between encodings and
//! generations, in the name and in the operands, so that a handler sees one form. It then asks `scalar`, `vector` or
//! `load_store` for the handler of that name.

use super::load_store::{self, Transfer};
use super::op::NOT_PLAIN;
use super::{Handler, Op, OpClass, names, scalar, vector};
use crate::decode::{EXEC, Format, Instruction, Operand, Role, Size, VCC};
use crate::fault::Cause;

/// Makes the op of the instruction at `pc`, or fails with [`Cause::Unsupported`] if its operation has no handler.
pub(super) fn bind(mut instruction: Instruction, pc: u64) -> Result<Op, Cause> {
    let name = &*names::canonical_name(&instruction);
    normalise_operands(name, &mut instruction);
    let Instruction { opcode, modifiers, .. } = instruction;
    let (handler, transfer) = find_handler(name, &instruction).ok_or(Cause::Unsupported(opcode.name))?;

    let mut op = Op {
        handler,
        operation: handler,
        pc,
        instruction,
        plain_registers: [NOT_PLAIN; 4],
        // `omod`, the output modifier, scales a result.
        has_plain_result: !modifiers.clamp && modifiers.omod == 0,
        clears_other_half: clears_other_half(name, &instruction),
        class: classify(name, opcode.format),
        transfer,
    };
    // Setting each operand to itself fills in `plain_registers`: the numbers of the operands that are vector registers
    // with no modifier, which handlers can use in place.
    for role in Role::SOURCES_AND_DST {
        op.set_operand(role, instruction.operand(role));
    }
    Ok(op)
}

/// The operation's handler, and for a memory instruction the details of its access (a `Transfer`).
fn find_handler(name: &str, instruction: &Instruction) -> Option<(Handler, Transfer)> {
    use Format::*;
    let handler: Handler = match instruction.opcode.format {
        _ if has_no_effect(name) => |_, _, _| Ok(()),
        // It has a memory encoding, but only reads the clock.
        Smem if name == "s_memtime" => scalar::handler(name)?,
        Sop1 | Sop2 | Sopc | Sopk | Sopp => scalar::handler(name)?,
        // These run on the vector unit, but once for the whole wave.
        Vop3 if name.starts_with("v_s_") => scalar::float::handler(name.trim_start_matches("v_s_"))?,
        Vop1 | Vop2 | Vopc | Vop3 | Vop3p | Vopd => {
            let operation = name.trim_start_matches("v_").trim_start_matches("dual_");
            vector::handler(operation, instruction.modifiers.clamp)?
        }
        Smem | Ds | Flat | Scratch | Global | Buffer => return load_store::handler(name, instruction.opcode.format),
    };
    Some((handler, Transfer::default()))
}

/// Whether this is a wait, cache control or a scheduling hint. None matters here, where every instruction completes
/// before the next starts.
pub(super) fn has_no_effect(name: &str) -> bool {
    const PREFIXES: &[&str] = &[
        "s_nop",
        "s_wait",
        "s_delay_alu",
        "s_clause",
        "s_setprio",
        "s_set_inst_prefetch",
        "s_inst_prefetch",
        "s_prefetch",
        "s_buffer_prefetch",
        "s_version",
        "s_wakeup",
        "s_icache_inv",
        "s_dcache_inv",
        "s_dcache_wb",
        "s_gl1_inv",
        "s_incperflevel",
        "s_decperflevel",
        "s_ttracedata",
        "buffer_gl",
        "buffer_inv",
        "buffer_wb",
        "global_inv",
        "global_wb",
        "v_nop",
        "v_pipeflush",
    ];
    starts_with_any(name, PREFIXES)
}

fn starts_with_any(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// Fills in the operands that an opcode implies, and puts them in RDNA 3's order. The roles `A`, `B` and `C` are the
/// sources, and a role's number is both the operand's index and its bit in a modifier.
fn normalise_operands(name: &str, instruction: &mut Instruction) {
    let features = instruction.isa.features();
    // Such as `v_fmac_f32`. `smfmac` is a sparse matrix instruction, whose third source is no addend.
    let is_multiply_accumulate = name.contains("mac_") && !name.contains("smfmac");
    let is_dot_accumulate = name.contains("acc_");

    if is_multiply_accumulate || is_dot_accumulate {
        // The destination is also the third source, and the same 16-bit half of its register, which `op_sel` picks, is
        // meant.
        instruction.set(Role::C, instruction.operand(Role::Dst), instruction.size(Role::Dst));
        let op_sel = &mut instruction.modifiers.op_sel;
        let is_high_half = Role::Dst.is_set_in(*op_sel);
        *op_sel &= !(1 << Role::C as u8);
        *op_sel |= u8::from(is_high_half) << Role::C as u8;
    } else if name.starts_with("v_cmpx_") && !features.cmpx_has_destination {
        // RDNA's `v_cmpx` writes its comparison only to `exec`, the mask of active lanes, and does not name it.
        instruction.set(Role::Dst, Operand::Scalar(EXEC), Size::Mask);
    } else if name == "v_dual_cndmask_b32" {
        // A dual-issue selection always takes its condition from `vcc`, the lane mask that comparisons write by
        // default.
        instruction.set(Role::C, Operand::Scalar(VCC), Size::Mask);
    } else if name.starts_with("ds_cmpstore") && features.ds_compare_value_comes_first {
        // The handler expects the new value first, and the value to compare with second.
        instruction.operands.swap(Role::B as usize, Role::C as usize);
    }

    // Only VOP3P has `op_sel_hi`. In the other encodings, a packed operation's high result takes the high halves.
    if instruction.opcode.format != Format::Vop3p {
        instruction.modifiers.op_sel_hi = 0b111;
    }
}

/// Whether a 16-bit result of this instruction clears the other half of its register.
///
/// Where results do so at all, the exceptions are the packed encoding, the multiply-adds, and the operations that exist
/// only in VOP3. But the `legacy` forms of those last two clear it again. With an SDWA word, which says itself what
/// becomes of a register's other bits, the operation's result is always a whole word.
fn clears_other_half(name: &str, instruction: &Instruction) -> bool {
    let opcode = instruction.opcode;
    if instruction.modifiers.sdwa.is_some() {
        return true;
    }
    if !instruction.isa.features().short_results_clear_register || opcode.format == Format::Vop3p {
        return false;
    }
    let keeps_other_half = starts_with_any(name, &["v_mac", "v_mad"]) || !opcode.has_short_form();
    !keeps_other_half || opcode.name.contains("legacy")
}

/// What the optional checker must know of an operation, to follow uninitialised data through it.
fn classify(name: &str, format: Format) -> OpClass {
    // Names end in their type, such as `f16`, so the last two characters are its bits. Any other name counts as 32.
    let bits = name[name.len() - 2..].parse().unwrap_or(32);
    if name.contains("cmpswap") || name.contains("cmpstore") {
        OpClass::CompareAndSwap
    } else if format.is_memory() {
        OpClass::Memory
    } else if name.starts_with("s_cmp") {
        OpClass::ScalarComparison { bits }
    } else if name.starts_with("v_cmp") {
        OpClass::Comparison { bits }
    } else if starts_with_any(name, &["v_min", "v_max", "v_med", "v_dual_min", "v_dual_max"]) {
        OpClass::Selection { bits }
    } else {
        OpClass::Other
    }
}
