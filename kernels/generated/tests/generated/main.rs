//! Runs the generator's programs on the host and on the GPU, and compares what each thread leaves in `out`.
//!
//! The host's builds are not optimised, and stop at any overflow or other undefined behaviour that they can detect.
//! `REDROC_PROGRAM_SEEDS=7..8` runs the programs of one seed alone.
//!
//! A program is a random function that each thread runs. It reads the tables `words` and `bytes`, the input `common`
//! that all threads share, and the thread's `own` input. It may change the thread's `out`, and returns a checksum.
//! `PROGRAMS` has the Rust ones, which `build.rs` has compiled. The C++ ones of the same seeds are compiled here.

mod inputs;

use redroc::hip::{HipContext, HipSlice};
use redroc::rtc::Compiler;
use redroc_generated_tests::{Buffers, Bytes, Input, Out, PROGRAMS, Words};
use redroc_program_generator::{HIP_SUPPORT, Language, program};

use inputs::Inputs;

const ENTRY: &str = include_str!("entry.h");
/// No optimisation, no fused multiply-adds, and a trap at any undefined behaviour.
const HOST_OPTIONS: &str = "-shared -fPIC -O0 -w -std=c++17 -ffp-contract=off \
                            -fsanitize=undefined,float-cast-overflow -fsanitize-undefined-trap-on-error";
/// Each compilation of C++ has this many programs, since parsing HIP's headers takes longer than compiling several.
const BATCH: usize = 100;

/// Runs one program in both places. If they disagree, prints how, with the program.
fn agrees(
    language: Language,
    seed: u64,
    on_host: impl Fn(&Words, &Bytes, Input, Input, &mut Out) -> u64,
    on_gpu: impl FnOnce(&Buffers, &mut HipSlice<Out>) -> redroc::Result<()>,
) -> bool {
    let inputs = Inputs::new(seed);
    let mut expected = inputs.out.clone();
    for (&own, out) in inputs.own.iter().zip(&mut expected) {
        let sum = on_host(&inputs.words, &inputs.bytes, inputs.common, own, out);
        // The kernel does the same with its checksum.
        out[0] = out[0].wrapping_add(sum);
    }

    let describe =
        |problem: String| format!("{language:?} program of seed {seed}: {problem}\n{}", program(language, seed));
    // A fault ends this process's use of the GPU, so later programs could only fail too.
    let actual = inputs.run_on_gpu(on_gpu).unwrap_or_else(|error| panic!("{}", describe(error.to_string())));

    let Some(thread) = (0..expected.len()).find(|&thread| actual[thread] != expected[thread]) else { return true };
    let difference = format!(
        "thread {thread} has\n  common {:x?}\n  own    {:x?}\nand leaves\n  host   {:x?}\n  GPU    {:x?}",
        inputs.common, inputs.own[thread], expected[thread], actual[thread]
    );
    println!("{}", describe(difference));
    false
}

/// Runs `find_differing` in a process of its own, so that one language's fault is not blamed on the other's programs.
#[track_caller]
fn assert_none_differ(find_differing: impl FnOnce() -> Vec<u64>) {
    redroc_tests::isolated(&[], || {
        let seeds = find_differing();
        assert!(seeds.is_empty(), "{} of {} programs differ: seeds {seeds:?}", seeds.len(), PROGRAMS.len());
    });
}

#[test]
fn rust_programs_give_the_same_on_the_gpu_as_on_the_host() {
    // The iterator is lazy, so the programs run only once the child process collects it.
    let differing =
        PROGRAMS.iter().filter(|program| !agrees(Language::Rust, program.seed, program.on_host, program.on_gpu));
    assert_none_differ(|| differing.map(|program| program.seed).collect());
}

#[test]
fn hip_programs_give_the_same_on_the_gpu_as_on_the_host() {
    let seeds: Vec<u64> = PROGRAMS.iter().map(|program| program.seed).collect();
    assert_none_differ(|| seeds.chunks(BATCH).flat_map(differing_hip_programs).collect());
}

/// Compiles the C++ programs of these seeds together, and gives the seeds of those whose results differ.
fn differing_hip_programs(seeds: &[u64]) -> Vec<u64> {
    type OnHost = extern "C" fn(&Words, &Bytes, &Input, &Input, &mut Out) -> u64;

    let programs: String =
        seeds.iter().map(|&seed| format!("{}ENTRY({seed})\n", program(Language::Hip, seed))).collect();
    let source = format!("{ENTRY}{HIP_SUPPORT}{programs}");
    let built = redroc_tests::build("c++", &source, HOST_OPTIONS, "host.so");
    // SAFETY: the library was just built from our own source.
    let library = unsafe { libloading::Library::new(&built.path) }.unwrap();

    let code = Compiler::new().option("-ffp-contract=off").option("-w").compile(&source);
    let code = code.unwrap_or_else(|error| panic!("seeds {seeds:?}: {error}"));
    let module = HipContext::new(0).unwrap().load_module(&code).unwrap();

    let differs = |&seed: &u64| {
        let name = format!("entry_{seed}");
        // SAFETY: `entry.h` defines the function with this type.
        let function = unsafe { library.get::<OnHost>(&name) }.unwrap();
        let on_host = |words: &_, bytes: &_, common, own, out: &mut _| function(words, bytes, &common, &own, out);
        !agrees(Language::Hip, seed, on_host, |buffers, out| {
            let Buffers { words, bytes, common, own } = buffers;
            let kernel = module.load_function(&name)?;
            let stream = words.stream();
            // SAFETY: the buffers have the sizes that the generator assumes, and `own` and `out` one for each thread.
            unsafe {
                stream
                    .launch_builder(&kernel)
                    .arg(words)
                    .arg(bytes)
                    .arg(common)
                    .arg(own)
                    .arg(out)
                    .launch(buffers.config())
            }
        })
    };
    seeds.iter().copied().filter(differs).collect()
}
