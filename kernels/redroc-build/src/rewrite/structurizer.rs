//! Keeps LLVM 22's structurizer from miscompiling nested branches in Rust kernels, such as a `match` whose cases share
//! an arm.
//!
//! The structurizer is the pass that reshapes control flow for a wave, whose lanes may take different branches. Where
//! branches join, a *phi* instruction picks a value by the *arm*, or block, that control came from. If an arm gives a
//! phi the result of an instruction that LLVM takes to cost nothing, a widening say, the structurizer hoists the
//! instruction and rewrites the phi as if the arm were the `else` of a simple `if`. In any other shape, some lanes then
//! get another arm's value. No option turns this off, and no GPU code can be made without the pass.
//!
//! The faulty step looks only at the phi's direct predecessors. So the linker stops just before the structurizer,
//! `defend` puts an empty block between each such arm and its phi, and the linker goes on from there. An earlier split
//! would be optimised away. `redroc` does the same for the code that it compiles at run time.

use std::collections::HashSet;
use std::path::Path;

use super::Module;
use crate::Result;
use crate::llvm::{Llvm, Ref};

/// The one release of LLVM that has the fault.
pub const FAULTY_LLVM: u32 = 22;
/// The pass to stop after. Of those before the structurizer, it is the last that the linker knows by name.
pub const LAST_PASS: &str = "amdgpu-unify-divergent-exit-nodes";

/// Turns what the linker writes after [`LAST_PASS`] into the bitcode to go on from.
///
/// That output is YAML, and its first document is the module as an indented block of text.
pub fn defend(llvm: &Llvm, stopped: &str, output: &Path) -> Result<()> {
    let document = stopped.strip_prefix("--- |").ok_or("the linker did not write the module where it stopped")?;
    // A line of three dots ends a YAML document.
    let assembly = document.split("\n...\n").next().unwrap_or(document);
    // SAFETY: this call has no arguments.
    let context = unsafe { (llvm.ContextCreate)() };
    let module = Module::parse(llvm, context, assembly.as_bytes())?;
    for arm in module.arms() {
        module.add_block_after(arm);
    }
    let written = module.write(output);

    // Unlike `rewrite`'s own context, this one is made again for every GPU, so it is worth freeing.
    // SAFETY: this frees the module too, and neither is used again.
    unsafe { (llvm.ContextDispose)(context) };
    written
}

impl Module<'_> {
    /// The blocks that end in an unconditional jump and compute a value which a phi takes from them, once each.
    fn arms(&self) -> Vec<Ref> {
        let llvm = self.llvm;
        let mut arms = Vec::new();
        // SAFETY: each value is checked to be a phi or an instruction before it is used as one, and every block of a
        // parsed module has a terminator.
        unsafe {
            let is_phi = |value| !(llvm.IsAPHINode)(value).is_null();
            for phi in self.instructions().into_iter().filter(|&instruction| is_phi(instruction)) {
                for index in 0..(llvm.CountIncoming)(phi) {
                    let value = (llvm.GetIncomingValue)(phi, index);
                    let block = (llvm.GetIncomingBlock)(phi, index);
                    let is_computed = !(llvm.IsAInstruction)(value).is_null() && !is_phi(value);
                    let has_one_successor = (llvm.GetNumSuccessors)((llvm.GetBasicBlockTerminator)(block)) == 1;
                    if is_computed && has_one_successor && (llvm.GetInstructionParent)(value) == block {
                        arms.push(block);
                    }
                }
            }
        }

        let mut seen = HashSet::new();
        arms.retain(|&arm| seen.insert(arm));
        arms
    }

    /// Puts an empty block between `arm` and its one successor.
    fn add_block_after(&self, arm: Ref) {
        let llvm = self.llvm;
        // SAFETY: the block has a terminator with one successor, and the new block is of the same function.
        unsafe {
            let jump = (llvm.GetBasicBlockTerminator)(arm);
            let added = (llvm.AppendBasicBlockInContext)(self.context, (llvm.GetBasicBlockParent)(arm), c"".as_ptr());
            (llvm.MoveBasicBlockAfter)(added, arm);
            // The C interface cannot set a phi's block. Replacing a block redirects the branches to it and the phis of
            // its successors. Replacing it back restores only the branches, since `added` has no successor yet.
            (llvm.ReplaceAllUsesWith)(arm, added);
            (llvm.ReplaceAllUsesWith)(added, arm);

            let builder = (llvm.CreateBuilderInContext)(self.context);
            (llvm.PositionBuilderAtEnd)(builder, added);
            (llvm.BuildBr)(builder, (llvm.GetSuccessor)(jump, 0));
            (llvm.SetSuccessor)(jump, 0, added);
        }
    }
}
