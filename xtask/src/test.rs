//! `cargo xtask test`: every test, on the emulated GPU or a real one.

use anyhow::Result;

use crate::shell::{cargo, root, run};
use crate::{RELEASES, conformance, hub, rust_src};

/// The same packages and features in every step, so that cargo builds everything once.
const PACKAGES: &str = "--workspace --exclude redroc-benchmarks";
const FEATURES: &str = "--features redroc/blas,redroc/blaslt,redroc/fft,redroc/rand,redroc/solver,redroc/sparse,\
                        redroc/dnn,redroc/smi,redroc-tests/manual";
const EXAMPLES: &str = "vec_add saxpy async_streams graph multi_gpu";
const LIBRARY_EXAMPLES: &str =
    "rocblas_basic sgemm matmul_lt normal fft solve conjugate_gradient miopen_basic multi_tensor train_cnn array sort";
const RUST_EXAMPLES: &str = "rust_kernel rust_kernel_async rust_reduce rust_mandelbrot";
const CANDLE_EXAMPLES: &str = "matmul train_mlp custom_op";
/// Examples that download a model, and compare with the CPU. Only the full tier runs more than the first.
const CANDLE_MODELS: [&str; 3] =
    ["embed -- --check", "generate -- --check --tokens 4", "generate -- --check --tokens 4 --quantized"];
/// Of candle's own tests, those that use the GPU.
/// Two assert CUDA's exact rounding; see `docs/candle.md`. Skipping them skips a third, whose name starts the same.
const CANDLE_UPSTREAM: [&str; 2] = [
    "--test integration --test unit -- _gpu cuda allocates_twice --skip cuda_mmv_q8_1 --skip cuda_mm_q8_1",
    "--test unit -- cuda_mm_q8_1_pad",
];

// Two GPUs each, since the tests need two. These are the two that every maths library has kernels for.
const RDNA: &str = "gfx1100,gfx1100";
const CDNA: &str = "gfx90a,gfx90a";
/// For the runtime's tests: pairs of unlike GPUs.
const MIXED: [&str; 3] = ["gfx1100,gfx1102", "gfx1101,gfx90a", "gfx1102,gfx1100"];
/// The libraries that the full tier tests on each older release.
const OLDER_LIBRARIES: [(&str, &str); 2] =
    [("6.4", "blas blaslt fft rand solver sparse smi"), ("5.7", "blas solver sparse smi")];

/// The test programs that mean something on a real AMD GPU,
const HARDWARE_PROGRAMS: &str =
    "hip blas blaslt fft rand solver sparse dnn kernels generated differential ops order nn quant huge array";
/// and those of their tests that need a particular emulated one.
const EMULATOR_TESTS: [&str; 3] = [
    "a_second_architecture_in_one_process",
    "an_unlisted_gpu_gets_bitcode",
    "conversions_round_to_the_nearest_even_code",
];

#[derive(clap::Args)]
pub struct Options {
    /// Also every release, every architecture, the checker, all of `conformance`, and `package`.
    #[arg(long)]
    full: bool,
    /// Use this machine's AMD GPU and ROCm, and leave out the tests of the emulator itself.
    #[arg(long, conflicts_with = "full")]
    amd: bool,
    /// Run only the steps whose command has this text, such as `--rocm 6.4` or `conformance`.
    #[arg(long, value_name = "TEXT", default_value = "", allow_hyphen_values = true)]
    only: String,
}

/// The arguments of each `cargo` command to run.
#[derive(Default)]
struct Steps(Vec<String>);

impl Steps {
    /// The named test programs, or with none named, every test there is.
    fn test(&mut self, release: &str, gpus: &str, programs: &str) {
        let which: String = programs.split_whitespace().map(|program| format!(" --test {program}")).collect();
        self.0.push(format!("redroc --rocm {release} --arch {gpus} test {PACKAGES} {FEATURES}{which}"));
    }

    fn examples(&mut self, release: &str, gpus: &str, names: &str) {
        let run = |name| format!("redroc --rocm {release} --arch {gpus} run --quiet {FEATURES} --example {name}");
        self.0.extend(names.split(' ').map(run));
    }

    /// A command in candle's workspace.
    fn candle(&mut self, release: &str, gpus: &str, command: &str, arguments: &str) {
        let workspace = "--locked --manifest-path candle/Cargo.toml";
        self.0.push(format!("redroc --rocm {release} --arch {gpus} {command} {workspace} {arguments}"));
    }
}

fn steps(full: bool) -> Steps {
    let mut steps = Steps::default();
    let newest = RELEASES[0];
    steps.test(newest, RDNA, "");
    steps.examples(newest, RDNA, LIBRARY_EXAMPLES);
    steps.test(newest, CDNA, if full { "" } else { "hip blas differential kernels generated" });
    for gpus in [RDNA, CDNA] {
        steps.0.extend(
            RUST_EXAMPLES
                .split(' ')
                .map(|name| format!("redroc --rocm {newest} --arch {gpus} --check run --quiet --example {name}")),
        );
        steps.0.push(format!("redroc --rocm {newest} --arch {gpus} test {PACKAGES} {FEATURES} --bench against_hip"));
    }
    steps.test(newest, "gfx942,gfx942", if full { "hip blas differential" } else { "differential" });
    for (index, release) in RELEASES.into_iter().enumerate() {
        for (_, gpus) in MIXED.into_iter().enumerate().filter(|&(machine, _)| full || machine == index) {
            steps.test(release, gpus, "hip");
        }
        if index != 0 {
            steps.test(release, RDNA, "kernels");
        }
        if full || index == 0 {
            steps.examples(release, MIXED[index], EXAMPLES);
        }
    }
    if full {
        steps.0.push(format!(
            "redroc --rocm {newest} --arch {RDNA} test {PACKAGES} {FEATURES} --test machine_code --test quant -- --ignored"
        ));
        steps.examples(newest, CDNA, LIBRARY_EXAMPLES);
        for checked in [RDNA, CDNA].map(|gpus| format!("{gpus} --check --suppressions tests/suppressions.txt")) {
            steps.test(newest, &checked, "");
            steps.0.push(format!("{} --test ops --test order -- --ignored remaining", steps.0[steps.0.len() - 1]));
            steps.examples(newest, &checked, &format!("{EXAMPLES} {LIBRARY_EXAMPLES}"));
        }
        for (release, libraries) in OLDER_LIBRARIES {
            steps.test(release, RDNA, libraries);
        }
    }
    if full {
        generated_steps(&mut steps);
        for gpus in [RDNA, CDNA] {
            let test = format!("test {PACKAGES} {FEATURES} --tests -- --ignored whole_sweep");
            steps.0.push(format!("redroc --rocm {newest} --arch {gpus} {test}"));
        }
    }
    candle_steps(&mut steps, full);
    steps
}

/// 2,000 random programs of each language, in batches that one build of Rust kernels can hold.
fn generated_steps(steps: &mut Steps) {
    for first in (0..2000).step_by(500) {
        let seeds = format!("--config env.REDROC_PROGRAM_SEEDS='{first}..{}'", first + 500);
        for gpus in [RDNA, CDNA] {
            let test = format!("test {PACKAGES} {FEATURES} {seeds} --test generated");
            steps.0.push(format!("redroc --rocm {} --arch {gpus} {test}", RELEASES[0]));
        }
    }
}

fn candle_steps(steps: &mut Steps, full: bool) {
    let newest = RELEASES[0];
    for gpus in if full { &[RDNA, CDNA][..] } else { &[RDNA] } {
        steps.candle(newest, gpus, "test", "--workspace --exclude candle-upstream-tests");
        for tests in CANDLE_UPSTREAM {
            steps.candle(newest, gpus, "test", &format!("--workspace {tests}"));
        }
        for name in CANDLE_EXAMPLES.split(' ') {
            steps.candle(newest, gpus, "run", &format!("--quiet --example {name}"));
        }
    }
    if full {
        steps.candle(newest, RDNA, "test", "--workspace --test gpu -- --ignored quantized");
    }
    let checked = format!("{RDNA} --check");
    steps.candle(newest, &checked, "test", "--workspace --test quantized_llama");
    for model in &CANDLE_MODELS[..if full { CANDLE_MODELS.len() } else { 1 }] {
        steps.candle(newest, RDNA, "run", &format!("--quiet --example {model}"));
    }
    for model in CANDLE_MODELS.iter().filter(|model| full && model.starts_with("generate")) {
        steps.candle(newest, &checked, "run", &format!("--quiet --example {model}"));
    }
    for release in RELEASES[1..].iter().filter(|_| full) {
        steps.candle(release, RDNA, "test", "--workspace --test gpu smoke");
    }
    steps.0.push(format!("xtask candle-project{}", if full { "" } else { " --no-run" }));
}

/// Runs every step, since a report from real hardware is worth most when it is whole.
fn run_on_amd(only: &str) -> Result<()> {
    let programs: String = HARDWARE_PROGRAMS.split(' ').map(|program| format!(" --test {program}")).collect();
    let skipped: String = EMULATOR_TESTS.iter().map(|name| format!(" --skip {name}")).collect();
    let candle = "test --locked --no-fail-fast --manifest-path candle/Cargo.toml --workspace";
    let mut commands = vec![
        format!("test {PACKAGES} {FEATURES} --no-fail-fast{programs} -- --include-ignored{skipped}"),
        format!("test {PACKAGES} {FEATURES} --no-fail-fast --doc"),
        format!("{candle} --exclude candle-upstream-tests"),
    ];
    commands.extend(CANDLE_UPSTREAM.map(|tests| format!("{candle} {tests}")));
    let examples = [EXAMPLES, LIBRARY_EXAMPLES, RUST_EXAMPLES].into_iter().flat_map(|names| names.split(' '));
    commands.extend(examples.map(|name| format!("run --quiet {FEATURES} --example {name}")));
    let run_candle = |name| format!("run --quiet --locked --manifest-path candle/Cargo.toml --example {name}");
    commands.extend(CANDLE_EXAMPLES.split(' ').map(run_candle));
    commands.retain(|command| command.contains(only));
    anyhow::ensure!(!commands.is_empty(), "no step has `{only}` in its command");

    run(&mut cargo("redroc --device amd exec -- true"))?;
    let sources = rust_src::ensure()?;
    let attempt = |command| run(cargo(&format!("redroc --device amd {command}")).env(rust_src::VARIABLE, &sources));
    let failures: Vec<String> =
        commands.iter().filter_map(|command| Some(attempt(command).err()?.to_string())).collect();
    anyhow::ensure!(
        failures.is_empty(),
        "{} of {} steps failed:\n{}",
        failures.len(),
        commands.len(),
        failures.join("\n")
    );
    Ok(())
}

pub fn run_all(Options { full, amd, only }: &Options) -> Result<()> {
    if *amd {
        return run_on_amd(only);
    }
    let coverage = root().join("target/opcodes.txt");
    if only.is_empty() {
        std::fs::create_dir_all(root().join("target"))?;
        std::fs::write(&coverage, "")?;
    }
    let mut commands = steps(*full).0;
    commands.extend(conformance::commands(&conformance::Options { slice: !full, ..Default::default() }));
    commands.extend(full.then(|| "run --quiet --package redroc-conformance -- coverage target/opcodes.txt".into()));
    commands.extend(full.then(|| "xtask package".into()));
    let mut wanted = commands.iter().filter(|command| command.contains(only)).peekable();
    anyhow::ensure!(wanted.peek().is_some(), "no step has `{only}` in its command");
    let sources = rust_src::ensure()?;
    wanted.try_for_each(|arguments| {
        let mut command = cargo(arguments);
        if CANDLE_MODELS.iter().any(|model| arguments.ends_with(model)) {
            command.env("PATH", hub::ensure()?);
        }
        // Stable rustdoc ignores the error code of a `compile_fail` test, which could then fail for any reason.
        command.env("RUSTDOC", root().join("xtask/unstable-rustdoc"));
        run(command.env(rust_src::VARIABLE, &sources).env("REDROC_EMU_COVERAGE_FILE", &coverage))
    })
}
