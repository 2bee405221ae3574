//! Checks the machine code that AMD's GPUs would run for the tensor benchmark's cases, and the bytes that it would
//! move. A case is one operation, such as `softmax`.
//!
//! These tests stand in for timings where there is no AMD GPU. The emulator's count of bytes is compared with the least
//! that each case needs, and LLVM's disassembler shows whether each kernel has 16-byte loads and stores.

#[path = "../benches/tensors/cases.rs"]
mod cases;
#[path = "rig/disassembly.rs"]
mod disassembly;

use cases::{DTYPES, MATRIX_CASES, Operands};
use disassembly::scratch_and_instructions;
use redroc::hip::HipContext;
use redroc_tests::{Child, Disassembler, KernelCounts};

/// Runs the cases whose name `wanted` accepts, and gives the bytes that the last one must read and write.
fn run_cases(wanted: impl Fn(&str) -> bool) -> usize {
    let stream = HipContext::new(0).unwrap().default_stream();
    // Rows of 4,096, as in the benchmark's first shape. The launch plans change when there are too few rows to fill the
    // GPU, and 64 for each multiprocessor are enough to avoid that.
    let shape = [64 * stream.context().properties().multiprocessors as usize, 4096];
    let mut needed = 0;
    for dtype in DTYPES {
        let mut cases = MATRIX_CASES.iter().filter(|case| wanted(&format!("{case} of {dtype}"))).peekable();
        if cases.peek().is_some() {
            let mut operands = Operands::new(&stream, dtype, &shape).unwrap();
            cases.for_each(|case| needed = operands.run(case).unwrap());
        }
    }
    stream.synchronize().unwrap();
    needed
}

#[test]
fn no_case_moves_more_than_a_tenth_over_the_bytes_that_it_needs() {
    for name in DTYPES.iter().flat_map(|dtype| MATRIX_CASES.map(|case| format!("{case} of {dtype}"))) {
        let file = tempfile::NamedTempFile::new().unwrap();
        // The first variable names the file for the emulator's table. The second switches its optional checks off.
        let child = Child::new(&name).env("REDROC_EMU_STATS_FILE", file.path()).env("REDROC_EMU_CHECK", "0");
        // The case runs in a child process, for which the emulator writes a table of figures for each kernel. The test
        // binary runs itself again for that. The child skips the other cases, for which `run` gives `None`, and exits
        // after its own closure. In the parent, `run` gives the child's output.
        let Some(ended) = child.run(|| println!("needs {}", run_cases(|case| case == name))) else { continue };
        let (_, after_label) = ended.stdout.split_once("needs ").unwrap();
        let needed: u64 = after_label.lines().next().unwrap().parse().unwrap();

        let kernels = KernelCounts::read_all(file.path());
        let moved: u64 = kernels.iter().filter(|kernel| !kernel.is_hips_own()).map(|kernel| kernel.bytes_moved).sum();
        // The extra tenth is a margin. It must cover small extra traffic, such as a reduction's partial results, but
        // not a second pass over a tensor.
        println!("{name}: {:.3}", moved as f64 / needed as f64);
        assert!((needed..=needed + needed / 10).contains(&moved), "{name} needs {needed} bytes:\n{kernels:#?}");
    }
}

/// Loads every case's kernels, compiles them again for each processor, and inspects the code.
fn check_machine_code(processors: &[&str]) {
    run_cases(|_| true);
    for processor in processors {
        // The second argument is the number of lanes in a wave.
        let llvm = Disassembler::new(processor, if processor.starts_with("gfx9") { 64 } else { 32 });
        // This compiles every kernel that the process has loaded again, for that GPU.
        let kernels = redroc_ops::__compile_loaded(&processor.parse().unwrap()).unwrap();
        // About one kernel for each case in each of the two types, since cases may share one.
        assert!(kernels.len() >= 2 * (MATRIX_CASES.len() - 1));
        for (name, code) in kernels {
            let (scratch, instructions) = scratch_and_instructions(&code, &llvm);
            // Each instruction has two spellings: that of RDNA 3 and later, and the older one.
            let has = |names: [&str; 2]| instructions.iter().any(|instruction| names.contains(&instruction.as_str()));
            assert_eq!(scratch, 0, "{name} uses scratch memory on {processor}");

            // A reduction writes little, and its second pass reads little.
            let loads = has(["global_load_b128", "global_load_dwordx4"]) || name.starts_with("reduce_partials");
            let stores = has(["global_store_b128", "global_store_dwordx4"]) || name.starts_with("reduce_");
            assert!(loads && stores, "{name} lacks 16-byte accesses on {processor}");
        }
    }
}

#[test]
fn kernels_have_wide_accesses_and_no_scratch() {
    check_machine_code(&["gfx1100", "gfx90a"]);
}

#[test]
#[ignore = "slow; the full tier runs it"]
fn kernels_have_wide_accesses_and_no_scratch_on_other_gpus() {
    check_machine_code(&["gfx1010", "gfx1030", "gfx1102", "gfx1201", "gfx942"]);
}
