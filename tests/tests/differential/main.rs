//! Compiles the same C++ for the host and for the emulated GPU, and compares what the two compute.
//!
//! Each file in `kernels/` is built in several ways, since each brings out other instructions.
//! Every instruction of every build must also decode as LLVM's disassembler says.
//!
//! A kernel there is a *case* (see `case.h`): each thread takes seeded [`inputs`] and writes a list of records, one for
//! each value that it computes. On the host, `host.h` imitates HIP's threads. The two lists are then compared.

mod eight_bit;
mod encodings;
mod inputs;

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::fmt::Write;

use object::{Object, ObjectSection};
use redroc::hip::{HipContext, LaunchConfig};
use redroc::rtc::Compiler;
use redroc_tests::Decoders;

const CASE: &str = include_str!("../../kernels/case.h");
const HOST: &str = include_str!("../../kernels/host.h");
/// The room for each thread's records, as in `case.h`.
const RECORDS: usize = 512;
/// A workgroup's dimensions. It is three-dimensional, and has whole waves at both sizes.
const BLOCK: [u32; 3] = [8, 4, 4];
/// The threads of one workgroup.
const THREADS: usize = 128;

/// A value that a thread computed, as in `case.h`.
#[repr(C)]
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
struct Record {
    bits: u64,
    /// The source line, the float's width and the allowed ulps. It is 0 in a record that was never written.
    check: u64,
}

impl Record {
    /// The line of the case that made the record.
    fn line(self) -> u64 {
        self.check >> 32
    }

    /// The value's width in bits if it is a float, or else 0.
    fn float_width(self) -> u64 {
        (self.check >> 16) & 0xff
    }

    /// How many units in the last place the two sides may differ by.
    fn ulps(self) -> u64 {
        self.check & 0xffff
    }
}
/// `run_on_host` of `host.h`, which takes a kernel, its arguments, the number of workgroups and their dimensions.
type RunOnHost = unsafe extern "C" fn(*const c_void, *const *const c_void, u32, *const [u32; 3]);

/// Whether two records agree: floats within their ulps, any NaN with any other, and the rest exactly.
fn agree(host: Record, gpu: Record) -> bool {
    if host.check != gpu.check {
        return false;
    }
    let width = host.float_width();
    // The bits of +∞ at each width. Any larger magnitude is a NaN.
    let infinity = match width {
        16 => 0x7c00,
        32 => 0x7f80_0000,
        64 => f64::INFINITY.to_bits(),
        _ => return host.bits == gpu.bits,
    };
    let sign_bit = 1 << (width - 1);

    let is_nan = |bits: u64| bits & !sign_bit > infinity;
    if is_nan(host.bits) || is_nan(gpu.bits) {
        return is_nan(host.bits) == is_nan(gpu.bits);
    }
    if host.ulps() == 0 {
        return host.bits == gpu.bits;
    }

    // Numbers the floats in order, with both zeros as 0: AMD's `expm1` and `log1p` drop a zero's sign.
    let ordinal = |bits: u64| {
        let magnitude = i128::from(bits & !sign_bit);
        if bits & sign_bit == 0 { magnitude } else { -magnitude }
    };
    ordinal(host.bits).abs_diff(ordinal(gpu.bits)) <= host.ulps().into()
}

/// Builds `source` for the host, and with `options` for the GPU. Runs each of its cases on `blocks` workgroups on both,
/// and fails with the first difference at each line.
fn compare(file: &str, source: &str, options: &str, blocks: u32) {
    let context = HipContext::new(0).unwrap();
    let processor = context.properties().arch.processor();
    let native = context.properties().warp_size;
    let lanes = if options.contains("wavefrontsize64") { 64 } else { native };
    let optimised = !options.contains("-O0");
    // `#line` restarts the numbering, so that a record's line is that of the case's own file.
    let full_source = format!(
        "#define LANES {lanes}\n#define NATIVE_LANES {native}\n#define OPTIMISED {optimised}\n{CASE}\n#line 1 \"{file}\"\n{source}"
    );
    // Neither side may fuse a product with a sum, since that rounds differently. Without `-fno-gnu-unique`, two
    // tests that run at once would share the statics of templates, which stand for shared memory.
    let host_options = format!(
        "-shared -fPIC -O1 -w -std=c++17 -ffp-contract=off -fno-strict-aliasing -fno-gnu-unique -DLANES={lanes}"
    );
    let host_source = format!("#define FLUSH_DENORMALS {}\n{HOST}\n{full_source}", options.contains("flush-denormals"));
    let built = redroc_tests::build("c++", &host_source, &host_options, "host.so");
    // SAFETY: the library was just built from our own source.
    let host = unsafe { libloading::Library::new(&built.path) }.unwrap();

    let all_options = ["-ffp-contract=off", "-fno-strict-aliasing", "-w"].into_iter().chain(options.split(' '));
    let code = all_options.fold(Compiler::new(), Compiler::option).compile(&full_source).unwrap();
    let elf = object::read::elf::ElfFile64::<object::LittleEndian>::parse(code.as_bytes()).unwrap();
    let words: Vec<u32> = bytemuck::pod_collect_to_vec(elf.section_by_name(".text").unwrap().data().unwrap());
    // Panics unless the emulator can execute every instruction, and decodes it as LLVM does. Returns their number.
    assert!(Decoders::new(processor, lanes).check_all(&words) > 0);
    // The cases have recursion and large private arrays. The 8,192 bytes for each thread are a margin, which must cover
    // the deepest case.
    context.set_stack_size(8192).unwrap();
    let stream = context.default_stream();
    let module = context.load_module(&code).unwrap();

    let mut report = String::new();
    assert!(code.kernel_names().count() > 0);
    for (seed, name) in code.kernel_names().enumerate() {
        let threads = THREADS * blocks as usize;
        let inputs = inputs::generate(seed as u64 + u64::from(lanes), threads);
        let mut records = vec![Record::default(); threads * RECORDS];
        // Sixteen words that all threads share, and two for each thread.
        let mut memory = vec![0u64; 16 + 2 * threads];
        let inputs_gpu = stream.clone_htod(&inputs).unwrap();
        let function = module.load_function(name).unwrap();
        let mut records_gpu = stream.clone_htod(&records).unwrap();
        let mut memory_gpu = stream.clone_htod(&memory).unwrap();

        let config = LaunchConfig { grid_dim: (blocks, 1, 1), block_dim: BLOCK.into(), shared_mem_bytes: 0 };
        let arguments =
            [inputs.as_ptr().cast(), records.as_mut_ptr().cast_const().cast(), memory.as_mut_ptr().cast_const().cast()];
        // SAFETY: each case takes these three buffers, and keeps within their sizes.
        unsafe {
            stream
                .launch_builder(&function)
                .arg(&inputs_gpu)
                .arg(&mut records_gpu)
                .arg(&mut memory_gpu)
                .launch(config)
                .unwrap();
            host.get::<RunOnHost>("run_on_host").unwrap()(*host.get(name).unwrap(), arguments.as_ptr(), blocks, &BLOCK);
        }

        assert!(records.chunks(RECORDS).all(|own| own[0].check != 0), "{name} has a thread that recorded nothing");
        // A line records several values, so a difference is known by its line and its number within the line.
        let mut first_by_line = BTreeMap::new();
        for (index, (&host, gpu)) in records.iter().zip(stream.clone_dtoh(&records_gpu).unwrap()).enumerate() {
            if !agree(host, gpu) {
                let thread = index / RECORDS;
                let earlier = &records[thread * RECORDS..index];
                let nth = 1 + earlier.iter().rev().take_while(|record| record.line() == host.line()).count();
                first_by_line.entry((host.line(), nth)).or_insert((host.bits, gpu.bits, thread));
            }
        }
        // A few differences are enough to read.
        for ((line, nth), (host, gpu, thread)) in first_by_line.into_iter().take(8) {
            writeln!(
                report,
                "{file}:{line}, value {nth}, in {name}: host {host:#x}, GPU {gpu:#x}, from {:?}",
                inputs[thread]
            )
            .unwrap();
        }
        if stream.clone_dtoh(&memory_gpu).unwrap() != memory {
            writeln!(report, "{name} left other values in global memory").unwrap();
        }
    }
    assert!(report.is_empty(), "with {options}:\n{report}");
}

/// Makes a module for each file, with a test for each build: its name, compiler options and number of workgroups. That
/// number is arbitrary: more workgroups try more inputs, and take longer.
macro_rules! files {
    ($($file:ident: $($build:ident $options:literal $blocks:literal),*;)*) => {$(
        mod $file {$(
            #[test]
            fn $build() {
                let source = include_str!(concat!("../../kernels/", stringify!($file), ".hip"));
                super::compare(concat!(stringify!($file), ".hip"), source, $options, $blocks);
            }
        )*}
    )*};
}

files! {
    integers: optimised "-O3" 32, unoptimised "-O0" 4, in_64_lanes "-O3 -mwavefrontsize64" 8;
    floats: optimised "-O3" 32, unoptimised "-O0" 2, in_64_lanes "-O3 -mwavefrontsize64" 8;
    flushed: optimised "-O3 -fgpu-flush-denormals-to-zero" 32;
    maths: optimised "-O3" 32, unoptimised "-O0" 2, in_64_lanes "-O3 -mwavefrontsize64" 8;
    control: optimised "-O3" 8, small "-Os" 4, unoptimised "-O0" 2, in_64_lanes "-O3 -mwavefrontsize64" 4;
    sharing: optimised "-O3" 8, unoptimised "-O0" 2, in_64_lanes "-O3 -mwavefrontsize64" 4,
        // Has LLVM combine a wave's atomics with DPP, the instructions' modifier that reads from another lane.
        with_lane_patterns "-O3 -mllvm -amdgpu-atomic-optimizer-strategy=DPP" 4;
}
