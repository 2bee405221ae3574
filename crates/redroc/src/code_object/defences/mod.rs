//! Defences against two faults in LLVM's code generator for AMD GPUs that no option avoids.
//!
//! One fault is in the structurizer, the pass that nests branches so that a wave can run them under a mask: it can give
//! some lanes another branch's value. The other folds a 32-bit word of a wider `x | -1` to `x`.
//!
//! Code generation is stopped after the last pass that could undo an edit. [`structurizer`] and [`wide_or`] then edit
//! the module, and code generation goes on from there. comgr has no interface to LLVM's modules, so they edit text.
//! `redroc-build` defends the code that it links against the same faults.

mod structurizer;
mod wide_or;

use std::ffi::CStr;
use std::ops::RangeInclusive;

/// The releases of LLVM that get these defences. Both faults are mended in the sources of the next release. Earlier
/// releases have the fault of [`wide_or`], but ROCm 5.7's hipRTC does not give bitcode that works, and the releases
/// between are untested.
pub(crate) const FAULTY_LLVMS: RangeInclusive<u32> = 21..=22;

/// Options that stop code generation shortly before the structurizer.
pub(super) const STOP: [&CStr; 2] = [c"-mllvm", c"-stop-after=amdgpu-unify-divergent-exit-nodes"];
/// Options that start code generation where [`STOP`] left it.
pub(super) const RESUME: [&CStr; 2] = [c"-mllvm", c"-start-after=amdgpu-unify-divergent-exit-nodes"];

/// Turns what LLVM writes at [`STOP`] into the assembly to [`RESUME`] from.
///
/// That output is YAML, and its first document is the module as an indented block of text.
pub(super) fn apply(stopped: &str) -> Option<String> {
    const DOCUMENT_START: &str = "--- |";
    const DOCUMENT_END: &str = "...";
    const INDENT: &str = "  ";

    let document = stopped.strip_prefix(DOCUMENT_START)?.lines().take_while(|&line| line != DOCUMENT_END);
    let lines: Vec<&str> = document.map(|line| line.strip_prefix(INDENT).unwrap_or(line)).collect();

    // Values and blocks are numbered afresh in each function, so each is edited by itself.
    let mut module = String::new();
    // A line with only a closing brace ends a function.
    for function in lines.split_inclusive(|&line| line == "}") {
        let with_arms_split = structurizer::split_arms(function);
        module += &wide_or::hide_ones(&with_arms_split);
    }
    Some(module)
}

/// Splits a line of the form `%name = instruction` into the name, without its `%`, and the instruction.
fn definition(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix("  %")?.split_once(" = ")
}
