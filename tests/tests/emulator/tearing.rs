//! Tests that on the GPU emulator no kernel sees part of an aligned 8-byte piece of another kernel's access.
//!
//! Two kernels of `tearing.hip` run at once. The writer stores the same count in every word of an access, so two words
//! of one piece that differ when the reader loads them are a *tear*.

use redroc::hip::DevicePtr;
use redroc::rtc::Compiler;

use crate::*;

/// Each kind of access in `tearing.hip`: through a global or flat pointer, through a buffer descriptor, or read by a
/// scalar load. The number is how many 4-byte words it moves.
const ACCESSES: [&str; 7] = ["Global2", "Global3", "Global4", "Flat4", "Buffer<4>", "Buffer<3>", "Scalar4"];

/// Runs a writer beside a reader for each kind of access, at both alignments. Returns those that were torn.
fn torn_accesses() -> redroc::Result<Vec<String>> {
    let context = HipContext::new(0)?;
    let names = |access: &str| [format!("writer<{access}>"), format!("reader<{access}>")];
    let compiler =
        ACCESSES.into_iter().flat_map(names).fold(Compiler::new(), |compiler, name| compiler.name_expression(&name));
    let code = compiler.compile(include_str!("tearing.hip"))?;
    let module = context.load_module(&code)?;
    let streams = [context.new_stream()?, context.new_stream()?];

    let mut torn = Vec::new();
    // The offsets in bytes put the access on an 8-byte boundary, and halfway between two.
    for (access, offset) in ACCESSES.into_iter().flat_map(|access| [(access, 0u32), (access, 4)]) {
        let memory = streams[0].alloc_zeros::<u32>(8)?;
        // The reader's counts of tears and of changes, and its flag that stops the writer.
        let tally = streams[0].alloc_zeros::<u32>(3)?;
        // As bare addresses, so that neither stream waits for the other.
        let memory_address = memory.device_ptr(&streams[0])?;
        let tally_address = tally.device_ptr(&streams[0])?;
        streams[0].synchronize()?;

        for (stream, name) in streams.iter().zip(names(access)) {
            let function = module.load_function(code.lowered_name(&name).unwrap())?;
            let mut launch = stream.launch_builder(&function);
            unsafe { launch.arg(&memory_address).arg(&offset).arg(&tally_address).launch(one_workgroup(1)) }?;
        }
        context.synchronize()?;

        let [tears, changes, _] = streams[0].clone_dtoh(&tally)?[..] else { unreachable!() };
        // The reader saw the count change, so the two kernels did run at once. The reader keeps loading until it has
        // seen three changes.
        assert!(changes >= 3);
        if tears != 0 {
            torn.push(format!("{access} at offset {offset}: {tears} tears in {changes} changes"));
        }
    }
    Ok(torn)
}

#[test]
fn aligned_halves_of_wide_accesses_are_whole() {
    // In a child process on one emulated GPU, with the emulator's memory checker off and then on. `check` also names
    // the child, and `run` fails if the closure panics there.
    for check in ["0", "1"] {
        let child = emulated("gfx1100", check).env("REDROC_EMU_CHECK", check).env("REDROC_ALLOCATOR", "direct");
        child.run(|| assert_eq!(torn_accesses().unwrap(), [""; 0]));
    }
}
