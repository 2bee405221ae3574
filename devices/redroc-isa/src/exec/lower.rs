//! Turns each instruction into steps. What only some instructions have, such as lane patterns and
//! byte selectors, becomes a step of its own, so that the operations proper need not look for it.

use super::vector::{dpp, indexed, sdwa};
use super::{Class, Handler, Op, memory, names, scalar, vector};
use crate::decode::{Decoded, EXEC, Format, Instruction, Opcode, Operand, Role, Sdwa, Size, VCC};
use crate::fault::Cause;
use crate::wave::TEMPORARIES;

/// The steps of instructions that run in a row.
#[derive(Default)]
pub(crate) struct Lowering {
    pub ops: Vec<Op>,
    /// The latest instruction may branch or stop the wave.
    pub ended: bool,
    /// Vector register numbers are relative to `m0`.
    indexing: bool,
}

impl Lowering {
    /// Appends the steps that carry out the instruction at `pc`: none if it has no effect here.
    pub fn add(&mut self, decoded: &Decoded, pc: u64) -> Result<(), Cause> {
        let mut first = bind(decoded.first, pc)?;
        let Some(second) = decoded.second else { return self.single(first) };
        let second = bind(second, pc)?;
        // Both halves of a pair read their sources before either writes.
        if !reads_result(&second, &first) {
            self.ops.extend([first, second]);
        } else if !reads_result(&first, &second) {
            self.ops.extend([second, first]);
        } else {
            let copy = step(&first, |wave, op, _| {
                for half in wave.halves() {
                    let values = wave.word(TEMPORARIES[0], 0, half, crate::wave::Kind::B32);
                    wave.set_word(op.operand(Role::Dst), 0, half, wave.active(half), &values);
                }
                Ok(())
            });
            first.replace(Role::Dst, TEMPORARIES[0]);
            self.ops.extend([first, second, copy]);
        }
        Ok(())
    }

    fn single(&mut self, mut op: Op) -> Result<(), Cause> {
        let name = op.opcode.name;
        let whole = op;
        if has_no_effect(name) {
            return Ok(());
        }
        let ends = scalar::control::flow(name).is_some();
        let patterned = op.modifiers.dpp.is_some();
        let selects = op.modifiers.sdwa;
        if self.indexing && (ends || patterned || selects.is_some()) || patterned && name.contains("rel") {
            return Err(Cause::Unsupported("relative registers in this place"));
        }
        self.ended = ends;
        match name {
            "s_set_gpr_idx_on" | "s_set_gpr_idx_off" => self.indexing = name.ends_with("on"),
            _ if self.indexing && name.starts_with("v_") => op.handler = indexed::run,
            _ => {}
        }

        let mut after = Vec::new();
        if patterned {
            self.ops.push(step(&whole, dpp::gather));
            op.replace(Role::A, TEMPORARIES[0]);
            for source in [Role::B, Role::C] {
                op.replace(source, dpp::before_gather(op.operand(source)));
            }
            let writes_exec = [Role::Dst, Role::Carry].iter().any(|&role| whole.operand(role) == Operand::Scalar(EXEC));
            after.extend((!writes_exec).then(|| step(&whole, dpp::restore)));
        }
        if let Some(sdwa) = selects {
            self.ops.push(step(&whole, sdwa::extract));
            for source in (0..2).filter(|&source| sdwa.sources[source] != Sdwa::WHOLE) {
                op.replace([Role::A, Role::B][source], TEMPORARIES[source]);
            }
            if sdwa.result != Sdwa::WHOLE {
                op.replace(Role::Dst, TEMPORARIES[2]);
                after.push(step(&whole, sdwa::insert));
            }
        }
        if whole.isa.is_cdna() && name.starts_with("v_cmpx_") {
            after.push(step(&whole, |wave, op, _| {
                wave.set_mask(Operand::Scalar(EXEC), wave.mask(op.operand(Role::Dst)));
                Ok(())
            }));
        }
        if whole.flags.to_shared {
            op.replace(Role::Dst, TEMPORARIES[0]);
            after.push(store_by_lane(&whole)?);
        }
        self.ops.push(op);
        self.ops.extend(after);
        Ok(())
    }
}

/// A step that sees an instruction's own operands, and does something else with them.
fn step(op: &Op, handler: Handler) -> Op {
    Op { handler, class: Class::Other, ..*op }
}

/// The second half of a load that goes to shared memory.
fn store_by_lane(load: &Op) -> Result<Op, Cause> {
    let opcode = Opcode::all(load.isa).iter().find(|opcode| opcode.name == "ds_write_addtid_b32");
    let fits = load.opcode.name.contains("load") && matches!(load.sizes[Role::Dst as usize], Size::Words(1));
    let opcode = opcode.filter(|_| fits).ok_or(Cause::Unsupported("this transfer to shared memory"))?;
    let mut store = Instruction { immediate: load.immediate, ..Instruction::blank(load.isa, opcode) };
    store.set(Role::B, TEMPORARIES[0], Size::Words(1));
    bind(store, load.pc)
}

fn reads_result(reader: &Instruction, writer: &Instruction) -> bool {
    [Role::A, Role::B, Role::C].iter().any(|&role| reader.operand(role) == writer.operand(Role::Dst))
}

/// Waits, cache control and scheduling hints: every instruction here completes before the next.
fn has_no_effect(name: &str) -> bool {
    const STARTS: [&str; 20] = [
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
        "s_dcache_wb",
        "s_gl1_inv",
        "s_incperflevel",
        "s_decperflevel",
        "s_ttracedata",
        "buffer_gl",
        "buffer_inv",
        "buffer_wb",
        "v_nop",
        "v_pipeflush",
    ];
    STARTS.iter().any(|start| name.starts_with(start))
}

/// Fills in the operands that an opcode implies, and puts them in RDNA 3's order.
fn explicit(name: &str, mut instruction: Instruction) -> Instruction {
    let cdna = instruction.isa.is_cdna();
    if name.contains("mac_") && !name.contains("smfmac") || name.contains("acc_") {
        instruction.set(Role::C, instruction.operand(Role::Dst), instruction.sizes[Role::Dst as usize]);
        let high = Role::Dst.of(instruction.modifiers.op_sel);
        instruction.modifiers.op_sel = instruction.modifiers.op_sel & !4 | u8::from(high) << 2;
    } else if name.starts_with("v_cmpx_") && !cdna {
        instruction.set(Role::Dst, Operand::Scalar(EXEC), Size::Mask);
    } else if name == "v_dual_cndmask_b32" {
        instruction.set(Role::C, Operand::Scalar(VCC), Size::Mask);
    } else if name.starts_with("ds_cmpstore") && cdna {
        instruction.operands.swap(Role::B as usize, Role::C as usize);
    }
    // Packed operations in the short encodings take each half from its own place.
    if instruction.opcode.format != Format::Vop3p {
        instruction.modifiers.op_sel_hi = 7;
    }
    instruction
}

fn class(name: &str, format: Format) -> Class {
    use Format::*;
    let bits = name[name.len() - 2..].parse().unwrap_or(32);
    match format {
        _ if name.contains("cmpswap") || name.contains("cmpstore") => Class::CompareAndSwap,
        Smem | Ds | Flat | Scratch | Global | Buffer => Class::Memory,
        _ if name.starts_with("s_cmp") => Class::ScalarComparison,
        _ if name.starts_with("v_cmp") => Class::Comparison(bits),
        _ if ["v_min", "v_max", "v_med", "v_dual_min", "v_dual_max"].iter().any(|start| name.starts_with(start)) => {
            Class::Choice(bits)
        }
        _ => Class::Other,
    }
}

fn bind(instruction: Instruction, pc: u64) -> Result<Op, Cause> {
    use Format::*;
    let name = &*names::common(&instruction);
    let instruction = explicit(name, instruction);
    let Instruction { opcode, modifiers, .. } = instruction;
    let mut transfer = memory::Transfer::default();
    let handler: Option<Handler> = match opcode.format {
        _ if has_no_effect(name) => Some(|_, _, _| Ok(())),
        _ if name == "s_memtime" => scalar::handler(name),
        Sop1 | Sop2 | Sopc | Sopk | Sopp => scalar::handler(name),
        Vop1 | Vop2 | Vopc | Vop3 | Vop3p | Vopd => {
            vector::handler(name.trim_start_matches("v_").trim_start_matches("dual_"), modifiers.clamp)
        }
        Smem | Ds | Flat | Scratch | Global | Buffer => memory::handler(name, &instruction, &mut transfer),
    };
    let handler = handler.ok_or(Cause::Unsupported(opcode.name))?;
    let keeps_rest = ["v_mac", "v_mad"].iter().any(|start| name.starts_with(start)) || !opcode.has_short_form();
    let mut op = Op {
        handler,
        inner: handler,
        pc,
        instruction,
        plain: [u16::MAX; 4],
        plain_result: !modifiers.clamp && modifiers.omod == 0,
        clears_rest: instruction.isa.is_cdna()
            && opcode.format != Vop3p
            && (!keeps_rest || opcode.name.contains("legacy")),
        class: class(name, opcode.format),
        transfer,
    };
    [Role::A, Role::B, Role::C, Role::Dst].into_iter().for_each(|role| op.replace(role, instruction.operand(role)));
    Ok(op)
}
