//! Tests the emulator's statistics of cache lines, bank conflicts, matrix instructions and occupancy, on kernels whose
//! true figures are worked out here. The checker's tests cover the columns before the kernel's name.

use std::path::Path;

use redroc::rtc::Compiler;

use crate::*;

/// The heading of a file from redroc's first release.
const FIRST_HEADING: &str = "launches\tinstructions\tread\twritten\tscalar read\tregisters\tscratch\tshared\tkernel";

/// Runs each kernel of `stats.hip` in one workgroup of 64 threads, in a child process that appends to `file`. Returns
/// the child's standard error, or `None` in a child.
fn run_kernels(processor: &str, file: &Path) -> Option<String> {
    let ended = emulated(processor, processor).env("REDROC_EMU_STATS_FILE", file).run(|| {
        let context = HipContext::new(0).unwrap();
        let code = redroc::rtc::compile(include_str!("stats.hip")).unwrap();
        let module = context.load_module(&code).unwrap();
        let stream = context.default_stream();
        let mut data = stream.alloc_zeros::<i32>(64 * 32).unwrap();
        for name in code.kernel_names() {
            let function = module.load_function(name).unwrap();
            let config = LaunchConfig { shared_mem_bytes: 64 * 128, ..one_workgroup(64) };
            unsafe { stream.launch_builder(&function).arg(&mut data).launch(config) }.unwrap();
        }
        stream.synchronize().unwrap();
    });
    ended.map(|ended| ended.stderr)
}

/// The cells of a kernel's row that are under these titles.
fn cells<'a, const N: usize>(table: &'a str, kernel: &str, titles: [&str; N]) -> [&'a str; N] {
    let rows = Vec::from_iter(table.lines().map(|line| Vec::from_iter(line.split('\t'))));
    let row = rows.iter().find(|row| row[8] == kernel).unwrap_or_else(|| panic!("no {kernel} in {table}"));
    titles.map(|title| row[rows[0].iter().position(|&other| other == title).unwrap()])
}

/// Lines touched and lines needed: first for two waves of 32 lanes with lines of 128 bytes, and then for one wave of 64
/// with lines of 64 bytes.
const LINES: [(&str, [[u64; 2]; 2]); 7] = [
    ("packed", [[2, 2], [4, 4]]),
    // Each wave's last word spills into another line.
    ("shifted", [[4, 2], [5, 4]]),
    ("strided", [[64, 2], [64, 4]]),
    // A wave of 32 lanes wants only half a line, but cannot have less than one.
    ("in_pairs", [[2, 2], [2, 2]]),
    ("wide_and_reversed", [[8, 8], [16, 16]]),
    // Four words, 64 bytes apart.
    ("sparse_store", [[2, 2], [4, 1]]),
    ("words", [[0, 0], [0, 0]]),
];

/// Bank cycles and bank conflicts, which are the same at both wave sizes. The 64 lanes make two phases with 4 bytes for
/// each, four with 8 bytes, and eight with 16.
const BANKS: [(&str, [u64; 2]); 14] = [
    ("words", [2, 0]),
    ("every_other_word", [4, 2]),
    ("one_bank", [64, 62]),
    ("one_word", [2, 0]),
    ("two_words_of_one_bank", [4, 2]),
    ("bytes", [2, 0]),
    ("two_addresses", [4, 0]),
    ("double_words", [4, 0]),
    ("every_other_double_word", [8, 4]),
    ("wide_reads", [8, 0]),
    ("wide_writes", [8, 0]),
    // A read serves lanes 0 to 3 with 20 to 23, which have the other banks. A write serves them with 4 to 7.
    ("staggered_reads", [8, 0]),
    ("staggered_writes", [16, 8]),
    ("strided", [0, 0]),
];

#[test]
fn cache_lines_bank_conflicts_and_matrix_instructions_are_counted() {
    // Each GPU has its column of `LINES`, and the waves that 64 threads make on it.
    for (processor, index, waves) in [("gfx1100", 0, 2), ("gfx90a", 1, 1), ("gfx1201", 0, 2)] {
        let file = tempfile::NamedTempFile::new().unwrap();
        if run_kernels(processor, file.path()).is_none() {
            continue;
        }
        let table = std::fs::read_to_string(&file).unwrap();
        let figures = |kernel, titles| cells(&table, kernel, titles).map(|cell| cell.parse::<u64>().unwrap());

        for (kernel, lines) in LINES {
            assert_eq!(figures(kernel, ["lines touched", "lines needed"]), lines[index], "{kernel} on {processor}");
        }
        for (kernel, banks) in BANKS {
            // RDNA 4 groups the lanes of a read as it does those of a write.
            let banks = if (processor, kernel) == ("gfx1201", "staggered_reads") { [16, 8] } else { banks };
            assert_eq!(figures(kernel, ["bank cycles", "bank conflicts"]), banks, "{kernel} on {processor}");
        }
        assert_eq!(figures("five_products", ["launches", "matrix"]), [1, 5 * waves], "{processor}");
        assert_eq!(figures("packed", ["launches", "matrix"]), [1, 0], "{processor}");
    }
}

#[test]
fn a_file_from_the_first_release_keeps_its_columns() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{FIRST_HEADING}\n")).unwrap();
    let stderr = run_kernels("gfx1100", file.path()).unwrap();

    let table = std::fs::read_to_string(&file).unwrap();
    assert!(table.lines().all(|line| line.split('\t').count() == 9), "{table}");
    assert_eq!(cells(&table, "packed", ["read"]), ["256"]);
    assert!(stderr.contains("has no columns after `kernel`"), "{stderr}");
}

/// Uses `THREADS` threads, `SHARED` bytes of shared memory, and the registers up to `LAST_REGISTER`.
const OCCUPANCY_SOURCE: &str = r#"
extern "C" __global__ __attribute__((amdgpu_flat_work_group_size(THREADS, THREADS))) void NAME() {
    __shared__ volatile char bytes[SHARED];
    bytes[0] = 1;
    asm volatile("" : : : LAST_REGISTER);
}"#;

struct OccupancyCase {
    name: &'static str,
    threads: u32,
    shared_bytes: u32,
    last_register: &'static str,
    /// On RDNA, keeps each workgroup to one compute unit of a pair.
    cu_mode: bool,
    /// The waves per SIMD and their limit, on gfx1100 and on gfx90a.
    expected: [[&'static str; 2]; 2],
}

/// A pair of gfx1100's compute units has 4 SIMDs and 128 KiB. Each SIMD holds 16 waves, and has 1,536 registers in
/// units of 24. One of gfx90a's has 4 SIMDs and 64 KiB. Each holds 8 waves, with 512 vector and 800 scalar registers.
const OCCUPANCY_CASES: [OccupancyCase; 6] = {
    const SMALL: OccupancyCase = OccupancyCase {
        name: "small",
        threads: 256,
        shared_bytes: 4,
        last_register: "v1",
        cu_mode: false,
        expected: [["16", "none"], ["8", "none"]],
    };
    [
        SMALL,
        OccupancyCase {
            name: "vector_registers",
            threads: 128,
            last_register: "v127",
            expected: [["10", "registers"], ["4", "registers"]],
            ..SMALL
        },
        OccupancyCase { name: "scalars", last_register: "s101", expected: [["16", "none"], ["7", "scalars"]], ..SMALL },
        // Three workgroups of eight waves fit, or one of four.
        OccupancyCase { name: "shared", shared_bytes: 40_000, expected: [["6", "shared"], ["1", "shared"]], ..SMALL },
        // One workgroup of eight waves fits, on two SIMDs.
        OccupancyCase {
            name: "shared_in_cu_mode",
            shared_bytes: 40_000,
            cu_mode: true,
            expected: [["4", "shared"], ["1", "shared"]],
            ..SMALL
        },
        // Two workgroups fit, and leave a quarter of the places empty.
        OccupancyCase { name: "large", threads: 768, expected: [["12", "workgroup"], ["6", "workgroup"]], ..SMALL },
    ]
};

/// Runs a case's kernel, and returns the occupancy that LLVM gives for it.
fn run_occupancy_case(case: &OccupancyCase) -> String {
    let compiler = Compiler::new()
        .option("-Rpass-analysis=kernel-resource-usage")
        .option(if case.cu_mode { "-mcumode" } else { "-mno-cumode" })
        .define("NAME", case.name)
        .define("THREADS", case.threads)
        .define("SHARED", case.shared_bytes)
        .define("LAST_REGISTER", format!("{:?}", case.last_register));
    let code = compiler.compile(OCCUPANCY_SOURCE).unwrap();

    let context = HipContext::new(0).unwrap();
    let function = context.load_module(&code).unwrap().load_function(case.name).unwrap();
    unsafe { context.default_stream().launch_builder(&function).launch(one_workgroup(case.threads)) }.unwrap();
    context.synchronize().unwrap();

    let (_, figure) = code.log().split_once("Occupancy [waves/SIMD]: ").unwrap_or_else(|| panic!("{}", code.log()));
    figure.split_whitespace().next().unwrap().into()
}

#[test]
fn occupancy_is_limited_by_the_scarcest_resource_as_llvm_says() {
    for (index, processor) in ["gfx1100", "gfx90a"].into_iter().enumerate() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let ended = emulated(processor, processor).env("REDROC_EMU_STATS_FILE", file.path()).run(|| {
            for case in &OCCUPANCY_CASES {
                assert_eq!(run_occupancy_case(case), case.expected[index][0], "LLVM's for {}", case.name);
            }
        });
        if ended.is_none() {
            continue;
        }
        let table = std::fs::read_to_string(&file).unwrap();
        for OccupancyCase { name, expected, .. } in OCCUPANCY_CASES {
            assert_eq!(cells(&table, name, ["occupancy", "limit"]), expected[index], "{name} on {processor}");
        }
    }
}
