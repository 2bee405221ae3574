//! The plan of `cargo xtask test`: every suite, with the GPUs and the ROCm releases that each tier runs it on.
//!
//! Steps start in the order of this file. Long ones come early, so that the cores finish together.
//!
//! A *suite* is one piece of work, and a *step* runs it on one device. A *tier* is a size of test run: `.quick()` needs
//! no ROCm, `.ci(devices)` is the default, `.full(devices)` adds to that for `--full`, and `.hardware()` is for a real
//! GPU. `.alone()` lets no other step run beside the suite. `Suite::tests` takes an area, a name, cargo's target
//! options, and the test programs' filters. `Host` means no GPU.
//!
//! The *checker* is the emulator's detector of bad accesses, uninitialised data, races and leaks. A `SUPPRESSED` device
//! has it on, without the findings that tests cause on purpose. An `UNCACHED` one has the allocator's cache off, so
//! that a stray access faults. A *whole sweep* is a slow, ignored test that tries every size, layout or type.

use super::area::Area::*;
use super::device::Device::{self, Host};
use super::device::{Mode, NEWEST_ROCM};
use super::step::{Step, Workspace};
use super::suite::{Suite, UsesHipBlasLt};
use crate::{RELEASES, conformance};

// Each device has two GPUs, since some tests need a second. Every maths library has kernels for gfx1100, whose waves
// have 32 lanes, and for gfx90a, whose waves have 64.
const TWO_GFX1100: &str = "gfx1100,gfx1100";
const TWO_GFX90A: &str = "gfx90a,gfx90a";

const RDNA: Device = Device::emulated(TWO_GFX1100, Mode::Plain);
const CDNA: Device = Device::emulated(TWO_GFX90A, Mode::Plain);
const CDNA_3: Device = Device::emulated("gfx942,gfx942", Mode::Plain);
const CDNA_UNCACHED: Device = Device::emulated(TWO_GFX90A, Mode::Uncached);
const RDNA_CHECKED: Device = Device::emulated(TWO_GFX1100, Mode::Checked);
const CDNA_CHECKED: Device = Device::emulated(TWO_GFX90A, Mode::Checked);
const RDNA_SUPPRESSED: Device = Device::emulated(TWO_GFX1100, Mode::CheckedWithSuppressions);
const CDNA_SUPPRESSED: Device = Device::emulated(TWO_GFX90A, Mode::CheckedWithSuppressions);
const RDNA_SCATTERED: Device = Device::emulated(TWO_GFX1100, Mode::Scattered);
const CDNA_SCATTERED: Device = Device::emulated(TWO_GFX90A, Mode::Scattered);
const RDNA_2: Device = Device::emulated("gfx1030,gfx1030", Mode::Plain);
const RDNA_4: Device = Device::emulated("gfx1201,gfx1201", Mode::Plain);
const GFX1031: Device = Device::emulated("gfx1031", Mode::Plain);
const ROCM_6: Device = Device::with_rocm(TWO_GFX1100, "6.4");
const ROCM_5: Device = Device::with_rocm(TWO_GFX1100, "5.7");

/// Where the full tier runs nearly every suite: at both wave sizes, with the checker and without.
const THOROUGH: [Device; 4] = [RDNA, CDNA, RDNA_SUPPRESSED, CDNA_SUPPRESSED];

/// Both wave sizes, for a suite that must be clean under the checker with nothing suppressed.
const CHECKED: [Device; 2] = [RDNA_CHECKED, CDNA_CHECKED];

/// One GPU of each other generation of RDNA: 1, 2, 3.5 and 4. CI runs a slice on them, and the full tier runs all that
/// CI runs on [`RDNA`].
const OTHER_RDNA: [Device; 4] = [
    Device::emulated("gfx1010,gfx1010", Mode::Plain),
    RDNA_2,
    Device::emulated("gfx1151,gfx1151", Mode::Plain),
    RDNA_4,
];

/// With [`CHECKED`], every family of GPUs under the checker. Each has other matrix instructions, or none.
const OTHER_FAMILIES_CHECKED: [Device; 5] = [
    Device::emulated("gfx1010", Mode::Checked),
    Device::emulated("gfx1030", Mode::Checked),
    Device::emulated("gfx1151", Mode::Checked),
    Device::emulated("gfx1201", Mode::Checked),
    Device::emulated("gfx942", Mode::Checked),
];

/// Where the full tier also runs our own kernels: with each workgroup's waves far apart, to show a missing barrier.
const SCATTERED: [Device; 2] = [RDNA_SCATTERED, CDNA_SCATTERED];

/// Pairs of unlike GPUs, for the runtime's tests. There is one pair for each of [`RELEASES`].
const UNLIKE_PAIRS: [&str; RELEASES.len()] = ["gfx1100,gfx1102", "gfx1101,gfx90a", "gfx1102,gfx1100"];

/// The unit tests that load ROCm, by parts of their names. All the others run on the host.
const UNIT_TESTS_WITH_ROCM: [&str; 8] = [
    "the_newest_rocm_takes",
    "code_object::twins::",
    "rtc::defence::",
    "hip::stream::",
    "fft::raw::",
    "loader::image::",
    "run::plans::",
    "run::staging::",
];

pub fn steps() -> Vec<Step> {
    let groups = [
        fetching(),
        tensors(),
        libraries(),
        conformance(),
        candle(),
        older_candles(),
        runtime(),
        kernels(),
        tools(),
        examples(),
    ];
    let suites: Vec<Suite> = groups.into_iter().flatten().map(on_every_rdna).collect();
    suites.iter().flat_map(Suite::steps).collect()
}

/// Adds the other generations of RDNA to a suite that CI runs on [`RDNA`].
fn on_every_rdna(suite: Suite) -> Suite {
    if suite.tests_the_gpu_in_ci(RDNA) { suite.full(OTHER_RDNA) } else { suite }
}

/// A program would fetch its own libraries. Fetching them all at once reads Debian's index once, and not for each.
fn fetching() -> Vec<Suite> {
    let amds_tests = "--deb librocblas5-tests --deb librocsolver0-tests --deb librocrand1-tests";
    vec![
        Suite::program(Command, "fetch", &format!("cargo-redroc --rocm {NEWEST_ROCM} fetch all {amds_tests}"))
            .ci([Host]),
    ]
}

fn tensors() -> Vec<Suite> {
    let at_both_wave_sizes =
        |name| Suite::test(Tensors, name).ci([RDNA, CDNA_UNCACHED]).full(THOROUGH).full(SCATTERED).hardware();
    let all_programs = "--test ops --test array --test quant --test order --test nn";
    vec![
        at_both_wave_sizes("ops"),
        at_both_wave_sizes("array"),
        at_both_wave_sizes("quant"),
        Suite::tests(Tensors, "quantized-product", "--test quant", "every_format_multiplies").full([GFX1031]),
        Suite::tests(Tensors, "many-rows", "--test quant", "many_rows::").ci([RDNA_2]).full(OTHER_FAMILIES_CHECKED),
        Suite::tests(Tensors, "matrix", "--test matrix", "--skip emulated_")
            .ci([RDNA, CDNA_UNCACHED])
            .full(CHECKED)
            .full(OTHER_FAMILIES_CHECKED)
            .full(SCATTERED)
            .full([ROCM_6])
            .hardware(),
        Suite::tests(Tensors, "matrix-f16", "--test matrix", "::f16 --skip wide_heads").ci([RDNA_2, RDNA_4]),
        Suite::tests(Tensors, "matrix-counts", "--test matrix", "emulated_").ci([RDNA, RDNA_4, CDNA]).full([CDNA_3]),
        Suite::tests(Tensors, "matrix-whole-sweep", "--test matrix", "--ignored")
            .full([RDNA, CDNA, CDNA_3])
            .full(OTHER_RDNA),
        at_both_wave_sizes("order"),
        Suite::test(Tensors, "nn").ci([RDNA, CDNA_UNCACHED]).ci(OTHER_RDNA).full(THOROUGH).full(SCATTERED).hardware(),
        // Scans have several barriers each, and compile quickly.
        Suite::tests(Tensors, "scans", "--test order", "scans::").ci([RDNA_SCATTERED]),
        Suite::test(Tensors, "machine_code").with_own_gpus().ci([RDNA]).full(THOROUGH),
        Suite::test(Tensors, "huge").hardware(),
        Suite::tests(Tensors, "other-gpus", "--test machine_code --test quant", "--ignored").full([RDNA]),
        Suite::tests(Tensors, "remaining-types", "--test ops --test order", "--ignored remaining")
            .full([RDNA_SUPPRESSED, CDNA_SUPPRESSED]),
        Suite::tests(Tensors, "tensors-whole-sweep", all_programs, "--ignored whole_sweep").full([RDNA, CDNA]),
    ]
}

fn libraries() -> Vec<Suite> {
    let library = |area, name| Suite::test(area, name).ci([RDNA]).full(THOROUGH);
    let advice = |targets| Suite::tests(Blas, "override-advice", targets, "--ignored with_a_stand_in");
    // Debian's MIOpen 6.4 cannot compile kernels. Debian's ROCm 5.7 has only some of the libraries.
    let mut suites = vec![
        library(Dnn, "dnn").hardware(),
        Suite::test(Blas, "blas").ci([RDNA, CDNA]).full(THOROUGH).full([CDNA_3, ROCM_6, ROCM_5]).hardware(),
        library(Blas, "blaslt").using_hipblaslt(UsesHipBlasLt::Throughout).full([ROCM_6]).hardware(),
        library(Fft, "fft").full([ROCM_6]).hardware(),
        library(Rand, "rand").full([ROCM_6]).hardware(),
        library(Solver, "solver").full([ROCM_6, ROCM_5]).hardware(),
        library(Sparse, "sparse").full([ROCM_6, ROCM_5]).hardware(),
        library(Smi, "smi").full([ROCM_6, ROCM_5]),
        library(Pressure, "memory_pressure").using_hipblaslt(UsesHipBlasLt::InSomeTests),
        Suite::tests(Dnn, "reduction-advice", "--test dnn", "--ignored miopens_reduction").full([RDNA]),
        advice("--test blas --test blaslt --test rand --test sparse").ci([Device::emulated("gfx1103", Mode::Plain)]),
        // hipBLASLt has no kernels for this GPU's relative either.
        advice("--test blas --test rand --test sparse").full([GFX1031]),
        // This rocBLAS has one common index, and is patched to use gfx1030's kernels on gfx1031.
        Suite::tests(Blas, "blas-products", "--test blas", "gemm::products_match_the_host::s")
            .full(["gfx1010", "gfx1031"].map(|gpu| Device::with_rocm(gpu, "5.7"))),
    ];
    let swept = [
        (Blas, "blas"),
        (Blas, "blaslt"),
        (Dnn, "dnn"),
        (Fft, "fft"),
        (Rand, "rand"),
        (Solver, "solver"),
        (Sparse, "sparse"),
    ];
    for (area, name) in swept {
        let sweep =
            Suite::tests(area, &format!("{name}-whole-sweep"), &format!("--test {name}"), "--ignored whole_sweep");
        suites.push(sweep.full([RDNA, CDNA]));
    }
    suites
}

fn conformance() -> Vec<Suite> {
    let cases = |name, sample: &conformance::Sample| {
        Suite::program(Conformance, name, &format!("redroc-conformance {}", sample.arguments()))
    };
    let one_gpu = |sample: &conformance::Sample| [Device::with_rocm(sample.processor, sample.author.rocm())];

    let mut suites = Vec::new();
    for sample in conformance::SLICE {
        suites.push(cases("conformance-slice", sample).ci(one_gpu(sample)));
    }
    // These fetch their own packages, of which some are too large for CI.
    for sample in conformance::WHOLE {
        let name = match sample.author {
            conformance::Author::Amd => "conformance",
            conformance::Author::Ggml => "conformance-ggml",
        };
        suites.push(cases(name, sample).full(one_gpu(sample)));
    }
    suites.push(Suite::program(Conformance, "opcode-scan", "xtask conformance --scan").full([Host]).alone());
    suites
}

fn candle() -> Vec<Suite> {
    let tests = |name, targets, filters| Suite::tests(Candle, name, targets, filters).in_candle_workspace();
    let at_both_wave_sizes = |suite: Suite| suite.ci([RDNA, CDNA_UNCACHED]).full([CDNA]).full(SCATTERED).hardware();
    let example = |name| Suite::example(Candle, name).in_candle_workspace();
    // These examples download a model, and with `--check` compare their result with the CPU's.
    let model = |name, command| Suite::program(Candle, name, command).in_candle_workspace().with_model();

    let our_targets = "--lib --test gpu --test names --test late_errors --test shared_stream";
    vec![
        at_both_wave_sizes(tests("candle-upstream", "--test integration --test unit", CANDLES_GPU_TESTS)),
        at_both_wave_sizes(tests("candle-upstream-padded", "--test unit", "cuda_mm_q8_1_pad")),
        at_both_wave_sizes(tests("candle", our_targets, "")),
        tests("candle-flash-attn", "--test flash_attn", "--skip emulated_")
            .ci([RDNA])
            .full(CHECKED)
            .full(OTHER_FAMILIES_CHECKED)
            .full(SCATTERED)
            .hardware(),
        tests("candle-flash-attn-whole-sweep", "--test flash_attn", "--ignored").full([RDNA, RDNA_2, RDNA_4, CDNA]),
        tests("candle-fusion", "--test fusion", "--skip emulated_").ci([RDNA]).full(CHECKED).full(SCATTERED).hardware(),
        tests("candle-fusion-whole-sweep", "--test fusion", "--ignored").full([RDNA]),
        tests("candle-decoding", "--test decoding", "--skip emulated_")
            .ci([RDNA])
            .full(CHECKED)
            .full(SCATTERED)
            .hardware(),
        tests("candle-counts", "--test decoding --test flash_attn --test fusion", "emulated_").ci([RDNA]).full([CDNA]),
        tests("candle-decoding-whole-sweep", "--test decoding", "--ignored").full([RDNA, CDNA, RDNA_4]),
        tests("candle-quantized-llama", "--test quantized_llama", "").ci([RDNA, RDNA_CHECKED]).full([CDNA]).hardware(),
        tests("candle-deployment", "--test deployment", "").with_own_gpus().ci([RDNA]).full([CDNA]),
        tests("candle-container", "--test deployment", "--ignored").full([RDNA]),
        tests("candle-doctests", "--doc", "").ci([RDNA]).full([CDNA]).hardware(),
        tests("candle-large-quantized", "--test gpu", "--ignored quantized").full([RDNA]),
        tests("candle-smoke", "--test gpu --test decoding", "smoke the_main_architectures_agree")
            .full([ROCM_6, ROCM_5]),
        model("example-embed", "examples/embed --check").ci([RDNA]),
        model("example-generate", "examples/generate --check --tokens 4").full([RDNA, RDNA_CHECKED]),
        model("example-generate-quantized", "examples/generate --check --tokens 4 --quantized")
            .full([RDNA, RDNA_CHECKED]),
        example("matmul").ci([RDNA]).full([CDNA]).hardware(),
        example("train_mlp").ci([RDNA]).full([CDNA]).hardware(),
        example("custom_op").ci([RDNA]).full([CDNA]).hardware(),
        Suite::program(Candle, "candle-project-resolves", "xtask candle-project --no-run").ci([Host]),
        Suite::program(Candle, "candle-project", "xtask candle-project").full([Host]).alone(),
        Suite::program(Candle, "candle-programs", "xtask candle-programs").full([Host]).alone(),
        Suite::program(Candle, "candle-releases", "xtask candle-releases").full([Host]),
    ]
}

/// Of candle's own tests, these filters pick the ones that use the GPU. Two assert CUDA's exact rounding; see
/// `docs/candle.md`. Skipping them also skips `cuda_mm_q8_1_pad`, whose name starts the same.
const CANDLES_GPU_TESTS: &str = "_gpu cuda allocates_twice --skip cuda_mmv_q8_1 --skip cuda_mm_q8_1";

fn older_candles() -> Vec<Suite> {
    // This test expects more than 8 rows to be rounded as CUDA rounds them; see `docs/candle.md`.
    let gpu_tests = format!("{CANDLES_GPU_TESTS} --skip qmm_b_cuda");
    let mut suites = Vec::new();
    for (release, workspace) in [("0.10", Workspace::Candle0_10), ("0.9", Workspace::Candle0_9)] {
        for (part, targets, filters) in [
            ("upstream", "--test integration --test unit", gpu_tests.as_str()),
            ("upstream-padded", "--test unit", "cuda_mm_q8_1_pad"),
            ("ours", "--test flash_attn --test quantized_llama", ""),
        ] {
            let suite = Suite::tests(Candle, &format!("candle-{release}-{part}"), targets, filters);
            suites.push(suite.in_workspace(workspace).full([RDNA, CDNA]));
        }
    }
    suites
}

/// Each release with its own pair of unlike GPUs.
fn each_release() -> impl Iterator<Item = Device> {
    UNLIKE_PAIRS.into_iter().zip(RELEASES).map(|(gpus, rocm)| Device::with_rocm(gpus, rocm))
}

fn runtime() -> Vec<Suite> {
    let every_combination =
        RELEASES.into_iter().flat_map(|rocm| UNLIKE_PAIRS.map(|gpus| Device::with_rocm(gpus, rocm)));
    vec![
        Suite::test(Runtime, "hip")
            .ci([RDNA, CDNA])
            .ci(each_release())
            .full(THOROUGH)
            .full([CDNA_3])
            .full(every_combination)
            .hardware(),
        Suite::tests(Runtime, "cuda-source", "--test cuda", "--skip candle::")
            .ci([RDNA])
            .full(CHECKED)
            .full([ROCM_6])
            .hardware(),
        Suite::tests(Runtime, "cuda-source-64-lanes", "--test cuda", "warps:: candle::reduce").ci([CDNA]),
        Suite::tests(Runtime, "cuda-source-candle", "--test cuda", "candle::").full(CHECKED).full([ROCM_6]).hardware(),
        Suite::test(Runtime, "loader").with_own_gpus().ci([RDNA]).full(THOROUGH),
    ]
}

fn kernels() -> Vec<Suite> {
    let mut suites = vec![
        Suite::test(Kernels, "project").ci([RDNA]).full(THOROUGH),
        Suite::test(Kernels, "kernels").ci([RDNA, CDNA, ROCM_6, ROCM_5]).full(THOROUGH).full(SCATTERED).hardware(),
        Suite::test(Kernels, "generated").ci([RDNA, CDNA]).full(THOROUGH).hardware(),
        Suite::tests(Kernels, "against_hip", "--bench against_hip", "").ci([RDNA, CDNA]),
    ];
    // 2,000 random programs of each language, in batches that one build of Rust kernels can hold.
    for first in (0..2000).step_by(500) {
        let seeds = format!("{first}..{}", first + 500);
        let targets = format!("--test generated --config env.REDROC_PROGRAM_SEEDS='{seeds}'");
        suites.push(Suite::tests(Kernels, &format!("generated-{seeds}"), &targets, "").full([RDNA, CDNA]).alone());
    }
    suites
}

/// `cargo redroc`, the emulator, the NVIDIA layer, and the tests that lie among the sources.
fn tools() -> Vec<Suite> {
    let without_rocm = String::from_iter(UNIT_TESTS_WITH_ROCM.map(|name| format!("--skip {name} ")));
    vec![
        Suite::test(Command, "selftest").ci([Host]),
        Suite::tests(Command, "selftest-whole", "--test selftest", "--ignored").full([Host]),
        Suite::test(Command, "cli").with_own_gpus().ci([RDNA]).full(THOROUGH),
        Suite::tests(Command, "cli-valgrind", "--test cli", "--ignored valgrind").full([Host]),
        Suite::test(Command, "archive").ci([Host]),
        Suite::test(Command, "without_apt").full([Host]),
        Suite::test(Command, "hipconfig").ci([Host]),
        Suite::tests(Command, "hipconfig-device-libraries", "--test hipconfig", "--ignored").full([Host]),
        Suite::program(Command, "cubecl/gfx1100", "xtask cubecl --arch gfx1100").full([Host]).alone(),
        Suite::program(Command, "cubecl/gfx90a", "xtask cubecl --arch gfx90a").full([Host]).alone(),
        Suite::program(Docs, "ci-recipe", "xtask ci-recipe").ci([Host]),
        Suite::tests(Docs, "doctests", "--doc", "")
            .using_hipblaslt(UsesHipBlasLt::InSomeTests)
            .ci([RDNA])
            .full(THOROUGH)
            .hardware(),
        Suite::tests(Emulator, "differential", "--test differential", "--skip encodings::")
            .ci([RDNA, CDNA, CDNA_3])
            .full(THOROUGH)
            .hardware(),
        Suite::tests(Emulator, "differential-slice", "--test differential", "floats::optimised sharing::optimised")
            .ci(OTHER_RDNA),
        // This compares the decoders of all instruction sets with LLVM's, whatever the device.
        Suite::tests(Emulator, "encodings", "--test differential", "encodings::").with_own_gpus().ci([RDNA]),
        Suite::test(Emulator, "checker").with_own_gpus().ci([RDNA]).full(THOROUGH),
        Suite::test(Emulator, "emulator").ci([RDNA]).full(THOROUGH),
        Suite::tests(Emulator, "every-gpu", "--test emulator", "--ignored targets::").full([RDNA]),
        Suite::test(Emulator, "opcodes").quick(),
        Suite::test(Emulator, "random_code").quick(),
        Suite::test(Nvidia, "maths").with_own_gpus().ci([RDNA]).full(THOROUGH),
        Suite::tests(Unit, "unit", "--lib --bins", &without_rocm).quick(),
        Suite::tests(Unit, "unit", "--lib", &UNIT_TESTS_WITH_ROCM.join(" ")).ci([RDNA]).full(THOROUGH),
        Suite::program(Package, "package", "xtask package").full([Host]).alone(),
    ]
}

fn examples() -> Vec<Suite> {
    let of_runtime = ["vec_add", "saxpy", "async_streams", "graph", "multi_gpu"];
    let of_rust_kernels = ["rust_kernel", "rust_kernel_async", "rust_reduce", "rust_mandelbrot"];
    let of_libraries = [
        (Dnn, "train_cnn"),
        (Dnn, "miopen_basic"),
        (Dnn, "multi_tensor"),
        (Blas, "rocblas_basic"),
        (Blas, "sgemm"),
        (Rand, "normal"),
        (Fft, "fft"),
        (Solver, "solve"),
        (Sparse, "conjugate_gradient"),
        (Tensors, "array"),
        (Tensors, "sort"),
    ];

    let mut suites = Vec::new();
    for (area, name) in of_libraries {
        suites.push(Suite::example(area, name).ci([RDNA]).full(THOROUGH).hardware());
    }
    let matmul_lt = Suite::example(Blas, "matmul_lt").using_hipblaslt(UsesHipBlasLt::Throughout);
    suites.push(matmul_lt.ci([RDNA]).full(THOROUGH).hardware());
    for name in of_rust_kernels {
        suites.push(Suite::example(Kernels, name).ci(CHECKED).ci(OTHER_RDNA).hardware());
    }
    // ROCm 5.7 cannot compile a kernel's bitcode, so these GPUs run only if the embedded code serves them.
    let without_fallback = ["gfx1031", "gfx1103"].map(|gpu| Device::with_rocm(gpu, "5.7"));
    suites.push(Suite::example(Kernels, "rust_kernel").ci(without_fallback));
    for name in of_runtime {
        let newest = each_release().take(1);
        suites.push(
            Suite::example(Runtime, name).ci(newest).full(each_release()).full(THOROUGH).full(OTHER_RDNA).hardware(),
        );
    }
    suites
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    use super::super::step::{Tier, Work};
    use super::*;
    use crate::shell::{cargo, output};

    /// The names of a workspace's targets of one kind.
    fn targets(manifest: &str, kind: &str) -> Vec<String> {
        let text = output(&mut cargo(&format!("metadata --no-deps --format-version 1 --manifest-path {manifest}")));
        let metadata: Value = serde_json::from_str(&text.unwrap()).unwrap();
        let all =
            metadata["packages"].as_array().unwrap().iter().flat_map(|package| package["targets"].as_array().unwrap());
        all.filter(|target| target["kind"][0] == kind).map(|target| target["name"].as_str().unwrap().into()).collect()
    }

    #[test]
    fn ci_runs_every_test_program_and_example_but_those_that_are_too_slow() {
        let mut left_out = Vec::new();
        for (workspace, manifest) in [(Workspace::Main, "Cargo.toml"), (Workspace::Candle, "candle/Cargo.toml")] {
            let in_ci =
                steps().into_iter().filter(|step| Tier::Ci.includes(step.tier) && step.workspace() == workspace);
            let commands = String::from_iter(in_ci.map(|step| match step.work {
                Work::Tests { targets, .. } => format!("{targets} "),
                Work::Program { command, .. } => format!("{command} "),
            }));
            let tests = targets(manifest, "test").into_iter().map(|name| format!("--test {name} "));
            let examples = targets(manifest, "example").into_iter().map(|name| format!("examples/{name} "));
            left_out.extend(tests.chain(examples).filter(|wanted| !commands.contains(wanted)));
        }
        left_out.sort();
        // `huge` needs a real GPU, `compile` needs NVIDIA's compiler, and `without_apt` and `generate` take minutes.
        assert_eq!(left_out, ["--test huge ", "--test without_apt ", "examples/compile ", "examples/generate "]);
    }

    #[test]
    fn no_two_steps_share_a_name() {
        let mut names = BTreeSet::new();
        for step in steps() {
            assert!(names.insert(step.name.clone()), "{}", step.name);
        }
    }
}
