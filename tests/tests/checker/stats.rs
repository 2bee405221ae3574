//! Tests the statistics that the GPU emulator reports for each kernel against counts worked out from a small kernel's
//! source and disassembly.
//!
//! `checked`, from `main.rs`, makes a child process with one emulated GPU. The child runs the kernel and prints its
//! length in instructions. The parent compares that with the table that the emulator writes.

use crate::*;

/// Uses vector registers up to v40, 40 bytes of scratch memory for `own`, and 400 bytes of shared memory. The empty
/// `asm` marks v40 as used, and `volatile` keeps the compiler from removing the two arrays.
const SOURCE: &str = r#"
extern "C" __global__ void twice(const double* x, float* y) {
    __shared__ volatile int shared[100];
    volatile int own[10];
    shared[threadIdx.x] = own[threadIdx.x % 10] = 1;
    asm volatile("" : : : "v40");
    const unsigned i = blockIdx.x * 64 + threadIdx.x;
    y[i] = 2 * x[i];
}"#;

#[test]
fn launches_instructions_bytes_and_sizes_are_counted() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let child = checked("only", "gfx90a").env("REDROC_EMU_STATS", "1").env("REDROC_EMU_STATS_FILE", file.path());
    let ended = child.env("REDROC_EMU_CHECK", "0").run(|| {
        let context = HipContext::new(0).unwrap();
        let code = redroc::rtc::compile(SOURCE).unwrap();
        let twice = context.load_module(&code).unwrap().load_function("twice").unwrap();
        let stream = context.default_stream();
        let x = stream.alloc_zeros::<f64>(640).unwrap();
        let mut y = stream.alloc_zeros::<f32>(640).unwrap();

        let config = LaunchConfig { grid_dim: (10, 1, 1), block_dim: (64, 1, 1), shared_mem_bytes: 0 };
        (0..3).for_each(|_| unsafe { stream.launch_builder(&twice).arg(&x).arg(&mut y).launch(config) }.unwrap());
        stream.synchronize().unwrap();

        // The kernel has no branch, so each wave runs all that comes up to its end.
        use object::{Object, ObjectSection};
        let elf = object::read::elf::ElfFile64::<object::LittleEndian>::parse(code.as_bytes()).unwrap();
        let words: Vec<u32> = bytemuck::pod_collect_to_vec(elf.section_by_name(".text").unwrap().data().unwrap());
        let llvm = redroc_tests::Disassembler::new("gfx90a", 64);
        let mut at = 0;
        let texts = std::iter::from_fn(|| llvm.disassemble(&words[at..]).inspect(|(length, _)| at += length));
        // The 1 counts `s_endpgm` itself, the instruction that ends a wave.
        println!("length {}", 1 + texts.take_while(|(_, text)| text != "s_endpgm").count());
    });
    // Only the parent gets here, since the child exits after the closure.
    let ended = ended.unwrap();
    let (_, after_label) = ended.stdout.split_once("length ").unwrap();
    let length: u64 = after_label.lines().next().unwrap().parse().unwrap();

    let table = std::fs::read_to_string(&file).unwrap();
    assert!(
        table.starts_with("launches\tinstructions\tread\twritten\tscalar read\tregisters\tscratch\tshared\tkernel\t")
    );
    let (row, later_columns) = table.lines().find_map(|line| line.split_once("\ttwice\t")).unwrap();
    let numbers: Vec<u64> = row.split('\t').map(|number| number.parse().unwrap()).collect();
    // Three launches of ten waves. Each of 640 threads reads a `double` and writes a `float`.
    assert_eq!(numbers[..4], [3, 30 * length, 3 * 640 * 8, 3 * 640 * 4]);
    // Each wave reads two pointers with scalar loads. Registers are allocated in eights, so v40 needs 48. The columns
    // from 4 on are the scalar bytes read, the registers, and the bytes of scratch and of shared memory. Scratch memory
    // must hold the 40 bytes of `own`; the range up to 64 is a margin for what the compiler adds.
    assert!(numbers[4] >= 30 * 16 && numbers[5] == 48 && (40..=64).contains(&numbers[6]) && numbers[7] == 400, "{row}");
    // Standard error has the same row, but with the kernel's name last.
    let printed = ended.stderr.lines().find(|line| line.ends_with("  twice")).unwrap();
    assert_eq!(printed.split_whitespace().collect::<Vec<_>>().join("\t"), format!("{row}\t{later_columns}\ttwice"));
}
