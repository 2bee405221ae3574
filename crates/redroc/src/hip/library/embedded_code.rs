//! Checks that a maths library has kernels for a GPU among those that it embeds, since without them it crashes.
//!
//! rocRAND, rocSOLVER and rocSPARSE hold their kernels in *bundles*, with code for each GPU that they were built for.
//! All of a library's bundles serve the same GPUs, so the first speaks for the rest. If it does not list the GPU, HIP
//! has the last word, since some builds of it run a related GPU's code. A library that cannot be read passes.

use std::fs::File;
use std::path::Path;

use object::read::elf::ElfFile64;
use object::{Object, ObjectSection};
use redroc_sys::Library;

use crate::code_object::bundle;
use crate::hip::lock::{Mutex, Rank};
use crate::hip::{HipContext, loading};
use crate::{Arch, ErrorKind, Result, install_checks};

/// The section of a library that holds its bundles, one after another.
const BUNDLES_SECTION: &str = ".hip_fatbin";

/// Each library and GPU that has passed, as a name and an ordinal.
static PASSED: Mutex<Vec<(&str, usize)>> = Mutex::new(Rank::LoadedLibraries, Vec::new());

/// Loads the library, and fails with [`ErrorKind::Unsupported`] if it has no kernels for the context's GPU.
pub(crate) fn check(library: &'static Library, context: &HipContext) -> Result<()> {
    let path = loading::load(library)?;
    let pair = (library.name(), context.ordinal());
    if PASSED.lock().contains(&pair) {
        return Ok(());
    }
    if let Some(served) = other_gpus_only(path, context) {
        install_checks::refuse(ErrorKind::Unsupported, explain(library, context, &served))?;
    }
    let mut passed = PASSED.lock();
    if !passed.contains(&pair) {
        passed.push(pair);
    }
    Ok(())
}

/// The GPUs that the library at `path` has code for, if it is certain that none of that code runs on the context's.
fn other_gpus_only(path: &Path, context: &HipContext) -> Option<Vec<Arch>> {
    let file = File::open(path).ok()?;
    // SAFETY: nothing may change a library while a program uses it, since the dynamic linker maps it in the same way.
    let bytes = unsafe { memmap2::Mmap::map(&file) }.ok()?;
    let elf = ElfFile64::<object::Endianness>::parse(&*bytes).ok()?;
    let bundles = elf.section_by_name(BUNDLES_SECTION)?.data().ok()?;

    let served = bundle::architectures(bundles).ok()?;
    if served.iter().any(|arch| arch.runs_on(&context.properties().arch)) {
        return None;
    }
    context.bind_to_thread().ok()?;
    // SAFETY: a compiler made the bundle, and the library has HIP load the same code.
    let loaded = unsafe { get!(|module| hip::hipModuleLoadData(module, bundles.as_ptr().cast())) };
    let Ok(module) = loaded else { return Some(served) };
    // SAFETY: the module is new, and nothing has used it.
    _ = unsafe { call!(hip::hipModuleUnload(module)) };
    None
}

/// The error's message: which GPUs the library serves, and what the user can do.
fn explain(library: &Library, context: &HipContext, served: &[Arch]) -> String {
    let name = library.name();
    let processor = context.properties().arch.processor();
    let others = Vec::from_iter(served.iter().map(Arch::to_string)).join(", ");
    let is_served = |other: &str| served.iter().any(|arch| arch.processor() == other);
    let rebuild = format!("install a build for {processor}");
    let remedy = match redroc_common::override_advice(processor, is_served) {
        Some(advice) => format!("{advice}; or {rebuild}"),
        None => rebuild,
    };
    format!("{name} has no kernels for {processor}; it has them for: {others}. To mend that, {remedy}")
}
