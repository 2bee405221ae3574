//! Turns LLVM bitcode into a code object (an ELF file of GPU machine code), with ROCm's compiler library, comgr.
//!
//! It has two callers. `rtc` passes hipRTC's optimised bitcode, so that the [`defences`] can edit it during code
//! generation. Rust kernels pass their embedded bitcode when the GPU is not one that they were built for.
//!
//! The *defences* are edits to the module's text that avoid two miscompilations in some releases of LLVM. Each step
//! below is one `run_action`: comgr reads one in-memory file, and returns the output of the given kind and its log.
//!
//! ```text
//! bitcode ──────────────────────────────────────────► object file ──link──► code object
//!    └─ with a faulty LLVM: stop ─► edit ─► resume ──┘
//! ```

use std::ffi::CStr;

pub(crate) use super::comgr::ActionOutput;
use super::comgr::{Action, FileKind, InputFile, run_action};
use super::{CodeObject, defences};
use crate::{Arch, Error, ErrorKind, Result};

/// The first LLVM whose `slsr` pass miscompiles. Older ones do not know [`SKIP_SLSR`].
pub(crate) const FIRST_FAULTY_LLVM: u32 = 22;

/// Options that turn off LLVM's straight-line strength reduction, and no other pass.
///
/// Given `p[sext(a)]` and `p[sext(b)]`, that pass computes the second address from the first by adding
/// `sext(b - a)`. That is wrong whenever `b - a` wraps in the narrow type, as it does for a `bool` and its negation.
///
/// LLVM remembers a disabled pass until the process ends. So whatever MIOpen and rocFFT compile afterwards skips
/// the pass too, which is harmless, and no later option can turn it on again. Repeating the option is allowed.
pub(crate) const SKIP_SLSR: [&CStr; 2] = [c"-mllvm", c"-opt-disable=slsr"];

/// Options that have clang go straight to code generation.
pub(crate) const NO_OPTIMISER: [&CStr; 2] = [c"-Xclang", c"-disable-llvm-passes"];

/// The major version of comgr's LLVM. comgr has no call for it, so this preprocesses a macro that holds it.
pub(crate) fn llvm_version(gpu: &Arch) -> Result<u32> {
    let source =
        InputFile { kind: FileKind::AMD_COMGR_DATA_KIND_SOURCE, name: c"version.cl", bytes: b"__clang_major__\n" };
    let preprocess = Action::AMD_COMGR_ACTION_SOURCE_TO_PREPROCESSOR;
    let output = run_action(gpu, preprocess, &[c"-nogpulib"], source, source.kind)?;

    let text = String::from_utf8_lossy(&output.bytes);
    // The output may also have line markers. The expanded macro is the last line that is only a number.
    let version = text.lines().rev().find_map(|line| line.trim().parse().ok());
    version.ok_or_else(|| Error::new(ErrorKind::Compile, "its compiler does not tell its version"))
}

/// Optimises, compiles and links bitcode that LLVM of the major version `bitcode_llvm` wrote.
///
/// In the errors, "its" means ROCm's: the caller puts them after a sentence that names ROCm.
pub(crate) fn to_code_object(bitcode: &[u8], bitcode_llvm: u32, gpu: &Arch) -> Result<CodeObject> {
    // An older LLVM may abort on newer bitcode. Older releases of comgr also give their actions different numbers.
    let comgr_llvm = llvm_version(gpu)?;
    if comgr_llvm < bitcode_llvm {
        return Err(Error::new(
            ErrorKind::Unsupported,
            format!("its LLVM is version {comgr_llvm}, and the code needs {bitcode_llvm}"),
        ));
    }

    let mut options = vec![c"-O3"];
    if comgr_llvm >= FIRST_FAULTY_LLVM {
        options.extend(SKIP_SLSR);
    }
    let linked = compile(bitcode, comgr_llvm, gpu, &options)?;
    CodeObject::parse(&linked.bytes)
}

/// Compiles and links bitcode. `comgr_llvm` is comgr's [`llvm_version`], which must be 21 or newer: older releases of
/// comgr give their actions other numbers, and would do the wrong one.
pub(crate) fn compile(bitcode: &[u8], comgr_llvm: u32, gpu: &Arch, options: &[&CStr]) -> Result<ActionOutput> {
    // `-nogpulib` keeps clang from looking for ROCm's device libraries.
    let options = [&[c"-nogpulib"], options].concat();
    let input = InputFile { kind: FileKind::AMD_COMGR_DATA_KIND_BC, name: c"kernels.bc", bytes: bitcode };
    let object = if defences::FAULTY_LLVMS.contains(&comgr_llvm) {
        generate_defended_object(gpu, &options, input)?
    } else {
        generate_object(gpu, &options, input)?
    };

    let linked = link(gpu, &object.bytes)?;
    Ok(ActionOutput { bytes: linked.bytes, log: object.log + &linked.log })
}

/// Compiles a module to a relocatable object file.
fn generate_object(gpu: &Arch, options: &[&CStr], module: InputFile) -> Result<ActionOutput> {
    let action = Action::AMD_COMGR_ACTION_CODEGEN_BC_TO_RELOCATABLE;
    run_action(gpu, action, options, module, FileKind::AMD_COMGR_DATA_KIND_RELOCATABLE)
}

/// Like [`generate_object`], in two runs with the defences' edits between them.
fn generate_defended_object(gpu: &Arch, options: &[&CStr], module: InputFile) -> Result<ActionOutput> {
    // A run that stops early writes the module in place of the assembly that it was asked for.
    let stop_options = [options, &defences::STOP].concat();
    let to_assembly = Action::AMD_COMGR_ACTION_CODEGEN_BC_TO_ASSEMBLY;
    let stopped = run_action(gpu, to_assembly, &stop_options, module, FileKind::AMD_COMGR_DATA_KIND_SOURCE)?;

    let edited = defences::apply(&String::from_utf8_lossy(&stopped.bytes))
        .ok_or_else(|| Error::new(ErrorKind::Compile, "its compiler did not write the module where it stopped"))?;

    let resume_options = [options, &NO_OPTIMISER, &defences::RESUME].concat();
    let edited_module = InputFile { kind: module.kind, name: c"kernels.ll", bytes: edited.as_bytes() };
    let object = generate_object(gpu, &resume_options, edited_module)?;
    Ok(ActionOutput { bytes: object.bytes, log: stopped.log + &object.log })
}

/// Links one object file into a code object.
fn link(gpu: &Arch, object: &[u8]) -> Result<ActionOutput> {
    let input = InputFile { kind: FileKind::AMD_COMGR_DATA_KIND_RELOCATABLE, name: c"kernels.o", bytes: object };
    let action = Action::AMD_COMGR_ACTION_LINK_RELOCATABLE_TO_EXECUTABLE;
    run_action(gpu, action, &[], input, FileKind::AMD_COMGR_DATA_KIND_EXECUTABLE)
}
