//! Tells whether a maths library was built without kernels for a GPU, for the report of `cargo redroc selftest`.
//!
//! rocBLAS and hipBLASLt keep their kernels in files, and redroc refuses a GPU that they lack. Some other libraries
//! embed theirs, as *bundles* with code for each GPU, and crash on a GPU that is not among them. A patched HIP may run
//! a related GPU's code, though. So the answer here only explains a failure, and never keeps a check from running.

use std::fs::File;
use std::sync::Arc;

use object::read::elf::ElfFile64;
use object::{Object, ObjectSection};
use redroc::hip::HipContext;
use redroc_sys::Library;

/// The libraries whose bundles all serve the same GPUs, so that the first bundle speaks for the rest.
const LIBRARIES: [&str; 3] = ["rocrand", "rocsolver", "rocsparse"];

/// Says which GPUs a library has kernels for, if the context's is not one. Returns `None` if it is, or in any doubt.
pub fn lack_of_kernels(library: &Library, context: &Arc<HipContext>) -> Option<String> {
    if !LIBRARIES.contains(&library.name()) {
        return None;
    }
    let file = File::open(library.find().ok()?).ok()?;
    // SAFETY: nothing may change a library while a program uses it, since the dynamic linker maps it in the same way.
    let bytes = unsafe { memmap2::Mmap::map(&file) }.ok()?;
    let elf = ElfFile64::<object::Endianness>::parse(&*bytes).ok()?;
    let bundles = elf.section_by_name(".hip_fatbin")?.data().ok()?;
    // SAFETY: a compiler made the bundle, and the library has HIP load the same code.
    let refusal = unsafe { context.load_module_from_bytes(bundles) }.err()?.to_string();

    let (_, rest) = refusal.split_once("the bundle has code for [")?;
    let (others, _) = rest.split_once(']')?;
    let processor = context.properties().arch.processor();
    Some(format!("{} has no kernels for {processor}; it has them for: {others}", library.name()))
}
