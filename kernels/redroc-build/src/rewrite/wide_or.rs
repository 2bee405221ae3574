//! Keeps LLVM from miscompiling an `or` of more than 32 bits in a Rust kernel, such as `x | !u64::from(y)`.
//!
//! LLVM splits such an `or` into 32-bit words only after it has selected instructions. If a word of an operand then
//! turns out to be all ones, the pass `si-fold-operands` folds `x | -1` to `x`. No kernel is fast without that pass.
//!
//! So the result of each wide `or` goes through `ir/hide_ones.ll`, once for each word. A word that is known to be all
//! ones is replaced by the same bits from inline assembly, which LLVM cannot see into. That leaves the faulty fold
//! without a user. For any other word the check is optimised away.

use std::collections::BTreeSet;
use std::ffi::{CString, c_int, c_uint};

use super::Module;
use crate::Result;
use crate::llvm::Ref;

/// `LLVMOr`.
const OR_OPCODE: c_int = 24;
/// `LLVMIntegerTypeKind`.
const INTEGER_TYPE_KIND: c_int = 8;
const WORD_BITS: c_uint = 32;

/// The bit position of each whole word in an integer of `bits` bits.
fn shifts(bits: c_uint) -> impl Iterator<Item = c_uint> {
    (0..bits / WORD_BITS).map(|word| word * WORD_BITS)
}

impl Module<'_> {
    /// Passes each wide `or` through the check. The module must be optimised already,
    /// so that its `or`s are those that will be compiled.
    pub(super) fn defend_wide_ors(&self) -> Result<()> {
        let ors = self.wide_ors();
        if ors.is_empty() {
            return Ok(());
        }

        let widths: BTreeSet<c_uint> = ors.iter().map(|&(_, bits)| bits).collect();
        // The file is a format string, which defines the function `redroc_hide_ones_BITS_SHIFT` for one word of one
        // width.
        let mut definitions = String::new();
        for bits in widths {
            for shift in shifts(bits) {
                definitions += &format!(include_str!("../ir/hide_ones.ll"), bits = bits, shift = shift);
            }
        }
        self.link_assembly(&definitions)?;

        let mut added = BTreeSet::new();
        for (or, bits) in ors {
            for shift in shifts(bits) {
                let function = self.function(&CString::new(format!("redroc_hide_ones_{bits}_{shift}"))?);
                self.pass_through(or, function);
                added.insert(function);
            }
        }
        // LLVM removes an internal function once all its calls are inlined.
        for function in added {
            self.internalize(function);
        }

        // Inlines the checks, and folds away those of words that are not known to be all ones.
        self.run_passes(c"always-inline,function(instcombine<no-verify-fixpoint>,lower-constant-intrinsics,adce)")
    }

    /// Each `or` of integers wider than a word, and that width.
    fn wide_ors(&self) -> Vec<(Ref, c_uint)> {
        let llvm = self.llvm;
        let mut ors = Vec::new();
        for instruction in self.instructions() {
            // SAFETY: an instruction has an opcode and a type, and only an integer type is asked for its width.
            let bits = unsafe {
                let ty = (llvm.TypeOf)(instruction);
                let is_or = (llvm.GetInstructionOpcode)(instruction) == OR_OPCODE;
                if !is_or || (llvm.GetTypeKind)(ty) != INTEGER_TYPE_KIND {
                    continue;
                }
                (llvm.GetIntTypeWidth)(ty)
            };
            if bits > WORD_BITS {
                ors.push((instruction, bits));
            }
        }
        ors
    }

    /// Makes every user of the instruction `or` use `function(or)` in its place.
    fn pass_through(&self, mut or: Ref, function: Ref) {
        let llvm = self.llvm;
        // SAFETY: an `or` never ends its block, and the function takes and gives one value of its type.
        unsafe {
            let builder = (llvm.CreateBuilderInContext)(self.context);
            (llvm.PositionBuilderBefore)(builder, (llvm.GetNextInstruction)(or));
            let call =
                (llvm.BuildCall2)(builder, (llvm.GlobalGetValueType)(function), function, &mut or, 1, c"".as_ptr());
            (llvm.ReplaceAllUsesWith)(or, call);
            // That replaced the call's own argument too.
            (llvm.SetOperand)(call, 0, or);
        }
    }
}
