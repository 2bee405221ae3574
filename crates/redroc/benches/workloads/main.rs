//! The emulator's speed on real workloads: against the emulator in another build of `cargo-redroc`, and on two cores
//! against one.
//!
//! `cargo redroc --arch gfx1100 bench -p redroc --features blas --bench workloads -- OTHER-CARGO-REDROC`
//!
//! Each time comes from a child process, since a process has one emulator and one ROCm. The child is this same program,
//! started with `--run WORKLOAD`. It checks its results, and prints its fastest time. The parent starts the children in
//! turn, and compares those of the same round.

mod ggml;

use std::error::Error;
use std::process::Command;

use redroc::blas::{Gemm, RocBlas};
use redroc::hip::{HipContext, LaunchConfig};
use redroc::matrix::{Layout, Matrix, MatrixMut};
use redroc_timing::{Rounds, Samples, seconds};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// How often a child runs its workload. The first run also loads and translates the kernels.
const RUNS: Rounds = Rounds { warm_up: 1, measured: 5 };
/// The children for each setup. On a shared machine, times differ more between processes than within one.
const PROCESSES: Rounds = Rounds { warm_up: 0, measured: 7 };

struct Workload {
    name: &'static str,
    rocm: &'static str,
    /// Runs in the child, and returns the seconds of each run.
    run: fn() -> Result<Samples>,
}

const WORKLOADS: [Workload; 4] = [
    Workload { name: "ggml's Q8_0 product", rocm: ggml::ROCM, run: || ggml::time(ggml::quantized_product) },
    Workload { name: "ggml's attention", rocm: ggml::ROCM, run: || ggml::time(ggml::attention) },
    Workload { name: "rocBLAS's sgemm", rocm: "7.2", run: sgemm },
    Workload { name: "1,000 tiny launches", rocm: "7.2", run: tiny_launches },
];

/// The product of two 512×512 matrices.
fn sgemm() -> Result<Samples> {
    const SIZE: usize = 512;
    let stream = HipContext::new(0)?.default_stream();
    let blas = RocBlas::new(stream.clone())?;
    let layout = Layout::col_major(SIZE, SIZE);
    let a = stream.clone_htod(&vec![1.0f32; SIZE * SIZE])?;
    let mut c = stream.alloc_zeros::<f32>(SIZE * SIZE)?;
    let times = RUNS.repeat(|| {
        let a = Matrix::new(&a, layout)?;
        seconds(|| {
            blas.gemm(1.0, a, a, 0.0, MatrixMut::new(&mut c, layout)?)?;
            stream.synchronize()
        })
    })?;
    assert!(stream.clone_dtoh(&c)?.iter().all(|&sum| sum == SIZE as f32));
    Ok(times)
}

/// Launches of eight workgroups with next to no work, which show what it costs to spread a kernel over the cores.
fn tiny_launches() -> Result<Samples> {
    const LAUNCHES: usize = 1000;
    const SOURCE: &str = r#"extern "C" __global__ void count(unsigned* counts) { counts[blockIdx.x]++; }"#;
    let context = HipContext::new(0)?;
    let stream = context.default_stream();
    let count = context.load_module(&redroc::rtc::compile(SOURCE)?)?.load_function("count")?;
    let mut counts = stream.alloc_zeros::<u32>(8)?;
    let config = LaunchConfig { grid_dim: (8, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
    let times = RUNS.repeat(|| {
        seconds(|| {
            for _ in 0..LAUNCHES {
                // SAFETY: each of the eight threads has an element of its own.
                unsafe { stream.launch_builder(&count).arg(&mut counts).launch(config) }?;
            }
            stream.synchronize()
        })
    })?;
    assert_eq!(stream.clone_dtoh(&counts)?, [(LAUNCHES * (RUNS.warm_up + RUNS.measured)) as u32; 8]);
    Ok(times)
}

/// Runs a command to its end, and returns what it printed.
fn output(command: &mut Command) -> Result<String> {
    let output = command.output().map_err(|error| format!("cannot start {command:?}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{command:?} failed: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

/// Starts a child under `cargo_redroc`, on the cores in a list for `taskset`, and returns its fastest time.
fn measure(workload: &Workload, arch: &str, cargo_redroc: &str, cores: &str) -> Result<f64> {
    let this_program = std::env::args().next().ok_or("this program has no name")?;
    let mut command = Command::new("taskset");
    command.args(["--cpu-list", cores, cargo_redroc, "--rocm", workload.rocm, "--arch", arch]);
    command.args(["exec", "--", &this_program, "--run", workload.name]);
    Ok(output(&mut command)?.trim().parse()?)
}

/// How many times as fast `faster` is: the median over the rounds, and the worst round.
fn gain(slower: &Samples, faster: &Samples) -> String {
    let ratios = slower.ratios_to(faster);
    format!("{:.2}× ({:.2}×)", ratios.median(), ratios.min())
}

fn compare_with(other: &str) -> Result<()> {
    // `cargo redroc` leaves its own path, and the GPUs that it emulates, in these variables.
    let advice = "run this with `cargo redroc --device emulator bench`";
    let own = std::env::var("REDROC_RUNNER").map_err(|_| advice)?;
    let arch = std::env::var("REDROC_EMU_GPUS").map_err(|_| advice)?;
    let packages = ggml::PACKAGES.iter().flat_map(|package| ["--deb", package]);
    output(Command::new(&own).args(["--rocm", ggml::ROCM, "fetch"]).args(packages))?;

    println!("{arch}: medians of {} rounds, with the worst round in brackets\n", PROCESSES.measured);
    println!("| Workload | One core | Against the other | Two cores against one | Against the other on two |");
    println!("| --- | --- | --- | --- | --- |");
    for workload in &WORKLOADS {
        let setups = [(&*own, "0"), (other, "0"), (&*own, "0,1"), (other, "0,1")];
        let arch = &arch;
        let times =
            PROCESSES.in_turn(&mut setups.map(|(command, cores)| move || measure(workload, arch, command, cores)))?;
        let [one_core, other_on_one, two_cores, other_on_two] = &times[..] else { unreachable!() };
        println!(
            "| {} | {:.1} ms | {} | {} | {} |",
            workload.name,
            one_core.median() * 1e3,
            gain(other_on_one, one_core),
            gain(one_core, two_cores),
            gain(other_on_two, two_cores),
        );
    }
    Ok(())
}

fn main() -> Result<()> {
    // `cargo bench` adds `--bench`.
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|argument| argument != "--bench"));
    match &arguments[..] {
        [flag, name] if flag == "--run" => {
            let workload = WORKLOADS.iter().find(|workload| workload.name == name).ok_or("no such workload")?;
            println!("{}", (workload.run)()?.min());
            Ok(())
        }
        [other] => compare_with(other),
        _ => Err("after `--`, give the path of another cargo-redroc to compare with".into()),
    }
}
