//! Turns decoded GPU instructions into the *ops* that the emulator runs. An op is an instruction, or one step of it,
//! bound to the *handler* function that runs it for a whole wave.
//!
//! Most instructions become the one op that [`bind`] makes, which fills in implied operands and finds the handler. What
//! only some instructions have becomes ops of its own around that one, so that the handlers of the operations need not
//! look for it. Values pass between the ops in [`TEMPORARIES`], registers that the architecture lacks.
//!
//! | The instruction has | Before the operation | After it |
//! | --- | --- | --- |
//! | A DPP lane pattern | Gather the first source, and narrow `exec` | Restore `exec` |
//! | SDWA part selectors | Extract the sources' parts | Insert the result |
//! | A `v_cmpx` with its own destination | | Copy the result to `exec` |
//! | A load into shared memory | | Store the loaded word there |

use super::bind::{bind, has_no_effect};
use super::vector::{dpp, indexed, sdwa};
use super::{Context, Op, OpResult, scalar};
use crate::decode::{Decoded, EXEC, Instruction, Opcode, Operand, Role, SdwaPart, Size};
use crate::fault::Cause;
use crate::wave::{DataType, TEMPORARIES, Wave};

/// Appends the ops of a *block*: a run of instructions that ends at a branch or where the wave may stop.
pub(crate) struct Lowering<'a> {
    ops: &'a mut Vec<Op>,
    ends_block: bool,
    /// The instructions lie between `s_set_gpr_idx_on` and `s_set_gpr_idx_off`, where vector register numbers are
    /// relative to `m0`.
    is_indexing: bool,
}

impl<'a> Lowering<'a> {
    pub fn new(ops: &'a mut Vec<Op>) -> Self {
        Self { ops, ends_block: false, is_indexing: false }
    }

    /// Whether the latest instruction may branch or stop the wave, and so must be the last of its block.
    pub fn ends_block(&self) -> bool {
        self.ends_block
    }

    /// Appends the ops that carry out the instruction at `pc`, which are none if it has no effect here. It fails with
    /// [`Cause::Unsupported`] if the interpreter lacks the operation, or this form of it.
    pub fn add(&mut self, decoded: &Decoded, pc: u64) -> Result<(), Cause> {
        let first = bind(decoded.first, pc)?;
        match decoded.second {
            None => self.add_single(first)?,
            Some(second) => self.add_pair(first, bind(second, pc)?),
        }
        Ok(())
    }

    /// Both instructions of a dual-issue pair read their sources before either writes, so the order matters.
    fn add_pair(&mut self, mut first: Op, second: Op) {
        // An `Op` dereferences to its `Instruction`.
        if !reads_result(&second, &first) {
            self.ops.extend([first, second]);
        } else if !reads_result(&first, &second) {
            self.ops.extend([second, first]);
        } else {
            // Each reads the other's destination, so the first result waits in a temporary. `with_handler` copies an
            // op, to run another function on the same operands.
            let copy_result = first.with_handler(copy_temporary_to_dst);
            first.set_operand(Role::Dst, TEMPORARIES[0]);
            self.ops.extend([first, second, copy_result]);
        }
    }

    fn add_single(&mut self, original: Op) -> Result<(), Cause> {
        let name = original.opcode.name;
        if has_no_effect(name) {
            return Ok(());
        }
        let ends_block = scalar::control::flow_handler(name).is_some();
        let has_dpp = original.modifiers.dpp.is_some();
        let has_sdwa = original.modifiers.sdwa.is_some();

        // Indexing is known only within a block, and the extra ops of DPP and SDWA know only fixed registers.
        let breaks_indexing = self.is_indexing && (ends_block || has_dpp || has_sdwa);
        // `v_movrel…` and `v_swaprel` add a number from `m0` to their register numbers.
        let is_relative_move_with_dpp = has_dpp && name.contains("rel");
        if breaks_indexing || is_relative_move_with_dpp {
            return Err(Cause::Unsupported("relative registers in this place"));
        }
        self.ends_block = ends_block;

        // The extra ops are made from `original`, and `operation` is redirected to the temporaries.
        let mut operation = original;
        match name {
            "s_set_gpr_idx_on" => self.is_indexing = true,
            "s_set_gpr_idx_off" => self.is_indexing = false,
            // `indexed::run` adds the index to the register numbers, and then calls the operation's own handler.
            _ if self.is_indexing && name.starts_with("v_") => operation.handler = indexed::run,
            _ => {}
        }

        let mut after = Vec::new();
        after.extend(self.prepare_dpp(&original, &mut operation));
        after.extend(self.prepare_sdwa(&original, &mut operation));
        if original.isa.features().cmpx_has_destination && name.starts_with("v_cmpx_") {
            after.push(original.with_handler(copy_dst_to_exec));
        }
        if original.flags.to_shared {
            operation.set_operand(Role::Dst, TEMPORARIES[0]);
            after.push(store_temporary_to_shared(&original)?);
        }
        self.ops.push(operation);
        self.ops.extend(after);
        Ok(())
    }

    /// DPP (data-parallel primitives) takes the first source, `A`, from another lane, and may narrow `exec`, the mask
    /// of active lanes. For such an instruction, appends the op that goes before `operation`, and returns any that goes
    /// after it.
    fn prepare_dpp(&mut self, original: &Op, operation: &mut Op) -> Option<Op> {
        original.modifiers.dpp?;
        self.ops.push(original.with_handler(dpp::gather));
        operation.set_operand(Role::A, TEMPORARIES[0]);
        // A source that names `exec` is redirected to the saved copy, since the gather narrows `exec` itself.
        for source in [Role::B, Role::C] {
            operation.set_operand(source, dpp::source_after_gather(operation.operand(source)));
        }

        // Restoring `exec` would undo a result that is written there.
        let writes_exec = [Role::Dst, Role::Carry].iter().any(|&role| original.operand(role) == Operand::Scalar(EXEC));
        (!writes_exec).then(|| original.with_handler(dpp::restore_exec))
    }

    /// SDWA (sub-dword addressing) uses only a byte or a half of an operand. For such an instruction, appends the op
    /// that goes before `operation`, and returns any that goes after it.
    fn prepare_sdwa(&mut self, original: &Op, operation: &mut Op) -> Option<Op> {
        let parts = original.modifiers.sdwa?;
        self.ops.push(original.with_handler(sdwa::extract));
        // `extract` leaves source `A` in the first temporary, and `B` in the second.
        for (source, part) in [Role::A, Role::B].into_iter().zip(parts.sources) {
            if part != SdwaPart::Whole {
                operation.set_operand(source, TEMPORARIES[source as usize]);
            }
        }

        if parts.result == SdwaPart::Whole {
            return None;
        }
        operation.set_operand(Role::Dst, sdwa::RESULT);
        Some(original.with_handler(sdwa::insert))
    }
}

fn reads_result(reader: &Instruction, writer: &Instruction) -> bool {
    Role::SOURCES.iter().any(|&source| reader.operand(source) == writer.operand(Role::Dst))
}

fn copy_temporary_to_dst(wave: &mut Wave, op: &Op, _: &mut Context) -> OpResult {
    for half in wave.halves() {
        // A half is 32 lanes, and 0 selects an operand's first register.
        let values = wave.word(TEMPORARIES[0], 0, half, DataType::B32);
        wave.set_word(op.operand(Role::Dst), 0, half, wave.active_lanes(half), &values);
    }
    Ok(())
}

fn copy_dst_to_exec(wave: &mut Wave, op: &Op, _: &mut Context) -> OpResult {
    wave.set_lane_mask(Operand::Scalar(EXEC), wave.lane_mask(op.operand(Role::Dst)));
    Ok(())
}

/// The second op of a one-word load into shared memory. Such a load puts each lane's word where
/// `ds_write_addtid_b32` would: at `m0`, plus the offset, plus four times the lane's number.
fn store_temporary_to_shared(load: &Op) -> Result<Op, Cause> {
    let loads_one_word = load.opcode.name.contains("load") && load.size(Role::Dst) == Size::Words(1);
    let store_opcode = Opcode::all(load.isa).iter().find(|opcode| opcode.name == "ds_write_addtid_b32");
    let (true, Some(store_opcode)) = (loads_one_word, store_opcode) else {
        return Err(Cause::Unsupported("this transfer to shared memory"));
    };

    let mut store = Instruction { immediate: load.immediate, ..Instruction::blank(load.isa, store_opcode) };
    store.set(Role::B, TEMPORARIES[0], Size::Words(1));
    bind(store, load.pc)
}
