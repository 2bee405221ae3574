//! Compiles the same C++ for the host and for the emulated GPU, and compares what the two compute.
//!
//! Each file in `kernels/` is built in several ways, since each brings out other instructions.
//! Every instruction of every build must also decode as LLVM's disassembler says.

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
/// As in `case.h`.
const RECORDS: usize = 512;
/// Three-dimensional, and whole waves at both sizes.
const BLOCK: [u32; 3] = [8, 4, 4];
const THREADS: usize = 128;

type Record = [u64; 2];
type RunOnHost = unsafe extern "C" fn(*const c_void, *const *const c_void, u32, *const [u32; 3]);

/// Whether two records agree: floats within their ulps, any NaN with any other, and the rest exactly.
fn agree([host, check]: Record, [gpu, gpu_check]: Record) -> bool {
    let width = check >> 16 & 0xff;
    let ulps = check & 0xffff;
    let infinity = match width {
        _ if check != gpu_check => return false,
        16 => 0x7c00,
        32 => 0x7f80_0000,
        64 => f64::INFINITY.to_bits(),
        _ => return host == gpu,
    };
    let [host_nan, gpu_nan] = [host, gpu].map(|bits| bits & !(1 << (width - 1)) > infinity);
    // Both zeros are the same distance from any number; AMD's `expm1` and `log1p` drop a zero's sign.
    let [host_place, gpu_place] =
        [host, gpu].map(|bits| i128::from(bits & !(1 << (width - 1))) * (1 - 2 * i128::from(bits >> (width - 1))));
    match () {
        _ if host_nan || gpu_nan => host_nan == gpu_nan,
        _ if ulps == 0 => host == gpu,
        _ => host_place.abs_diff(gpu_place) <= ulps.into(),
    }
}

fn compare(file: &str, source: &str, options: &str, blocks: u32) {
    let context = HipContext::new(0).unwrap();
    let processor = context.properties().arch.processor();
    let native = context.properties().warp_size;
    let lanes = if options.contains("wavefrontsize64") { 64 } else { native };
    let optimised = !options.contains("-O0");
    let whole = format!(
        "#define LANES {lanes}\n#define NATIVE_LANES {native}\n#define OPTIMISED {optimised}\n{CASE}\n#line 1 \"{file}\"\n{source}"
    );
    let host_options =
        format!("-shared -fPIC -O1 -w -std=c++17 -ffp-contract=off -fno-strict-aliasing -DLANES={lanes}");
    let host_source = format!("#define FLUSH_DENORMALS {}\n{HOST}\n{whole}", options.contains("flush-denormals"));
    let built = redroc_tests::build("c++", &host_source, &host_options, "host.so");
    // SAFETY: the library was just built from our own source.
    let host = unsafe { libloading::Library::new(&built.path) }.unwrap();

    let all_options = ["-ffp-contract=off", "-fno-strict-aliasing", "-w"].into_iter().chain(options.split(' '));
    let code = all_options.fold(Compiler::new(), Compiler::option).compile(&whole).unwrap();
    let elf = object::read::elf::ElfFile64::<object::LittleEndian>::parse(code.as_bytes()).unwrap();
    let words: Vec<u32> = bytemuck::pod_collect_to_vec(elf.section_by_name(".text").unwrap().data().unwrap());
    assert!(Decoders::new(processor, lanes).check_all(&words) > 0);
    context.set_stack_size(8192).unwrap();
    let stream = context.default_stream();
    let module = context.load_module(&code).unwrap();

    let mut report = String::new();
    assert!(code.kernel_names().count() > 0);
    for (seed, name) in code.kernel_names().enumerate() {
        let threads = THREADS * blocks as usize;
        let inputs = inputs::generate(seed as u64 + u64::from(lanes), threads);
        let mut records = vec![Record::default(); threads * RECORDS];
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

        assert!(records.chunks(RECORDS).all(|own| own[0][1] != 0), "{name} has a thread that recorded nothing");
        let mut first_by_line = BTreeMap::new();
        for (index, (&host, gpu)) in records.iter().zip(stream.clone_dtoh(&records_gpu).unwrap()).enumerate() {
            if !agree(host, gpu) {
                let earlier = records[index - index % RECORDS..index]
                    .iter()
                    .rev()
                    .take_while(|record| record[1] >> 32 == host[1] >> 32);
                first_by_line.entry((host[1] >> 32, earlier.count() + 1)).or_insert((host[0], gpu[0], index / RECORDS));
            }
        }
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
        with_lane_patterns "-O3 -mllvm -amdgpu-atomic-optimizer-strategy=DPP" 4;
}
