//! The emulator's speed on rocBLAS's sgemm, and its use of host memory.
//!
//! `cargo redroc --device emulator bench -p redroc --features blas --bench emulator`
//!
//! The emulator runs GPU code on the CPU. Its work is counted in *wave instructions*: one instruction, executed for all
//! the lanes of one wavefront.
//!
//! Each time comes from a child process, since the emulator reads its settings and its number of cores only once. The
//! child is this same program, started with `--multiply BATCH`. The parent keeps each setup's fastest time.

use std::error::Error;
use std::path::Path;
use std::process::Command;

use redroc::blas::{Gemm, RocBlas};
use redroc::hip::HipContext;
use redroc::matrix::{Layout, Matrix, MatrixMut};
use redroc_timing::{Rounds, seconds};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The products that each child process times. This count, the number of processes and the size below are arbitrary.
const PRODUCTS: Rounds = Rounds { warm_up: 0, measured: 3 };
/// The child processes for each setup. On a shared machine, times differ more between processes than within one.
const PROCESSES: Rounds = Rounds { warm_up: 0, measured: 6 };
/// The rows and columns of each matrix.
const SIZE: usize = 512;

/// In the child: prints the seconds that the fastest of several products took.
fn multiply(batch: usize) -> Result<()> {
    let stream = HipContext::new(0)?.default_stream();
    let blas = RocBlas::new(stream.clone())?;
    let layout = Layout::col_major(SIZE, SIZE).batched(batch, SIZE * SIZE);
    let a = stream.clone_htod(&vec![1.0f32; batch * SIZE * SIZE])?;
    let mut c = stream.alloc_zeros::<f32>(batch * SIZE * SIZE)?;
    let times = PRODUCTS.repeat(|| {
        let a = Matrix::new(&a, layout)?;
        seconds(|| {
            blas.gemm(1.0, a, a, 0.0, MatrixMut::new(&mut c, layout)?)?;
            stream.synchronize()
        })
    })?;
    assert!(stream.clone_dtoh(&c)?.iter().all(|&sum| sum == SIZE as f32));
    println!("{}", times.min());
    Ok(())
}

/// One way to run the child process.
struct Setup {
    /// The matrices in the product's batch.
    batch: usize,
    /// The cores that the child may use, as `taskset` lists them.
    cores: &'static str,
    /// Whether the emulator's checker, which looks for bad accesses, uninitialised data and races, is on.
    check: bool,
}

impl Setup {
    /// Starts a child, and returns the seconds of its fastest product. An empty `stats_file` asks for no statistics.
    fn run(&self, stats_file: &Path) -> Result<f64> {
        // `cargo redroc` leaves its own path here. Its `start` command runs a program on the same kind of device.
        let runner = std::env::var("REDROC_RUNNER").map_err(|_| "run this with `cargo redroc`")?;
        let this_program = std::env::args().next().ok_or("this program has no name")?;
        let output = Command::new("taskset")
            .args(["--cpu-list", self.cores, &runner, "start", &this_program, "--multiply", &self.batch.to_string()])
            // `cargo redroc --check` turns redroc's cache of freed memory off like this, so that the checker sees each
            // buffer's bounds. Every setup here does the same, so the allocator does not affect the comparison.
            .env("REDROC_ALLOCATOR", "direct")
            .env("REDROC_EMU_STATS_FILE", stats_file)
            .env("REDROC_EMU_CHECK", u8::from(self.check).to_string())
            .output()?;
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        Ok(String::from_utf8(output.stdout)?.trim().parse()?)
    }

    /// The wave instructions of one product. They come from a run of their own, since statistics take time.
    fn instructions(&self) -> Result<f64> {
        // The emulator writes a tab-separated table to this file, with a row for each kernel.
        let stats = tempfile::NamedTempFile::new()?;
        self.run(stats.path())?;
        // The costliest kernel comes first, after the header. The second column has its instructions in all launches.
        let table = std::fs::read_to_string(stats.path())?;
        let row = table.lines().nth(1).ok_or("no kernel ran on the emulator")?;
        let instructions: f64 = row.split('\t').nth(1).ok_or("the statistics have no second column")?.parse()?;
        Ok(instructions / PRODUCTS.measured as f64)
    }
}

/// The physical memory that this process uses now (its resident set size), in KiB.
fn resident_kib() -> Result<i64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).ok_or("no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse()?)
}

fn main() -> Result<()> {
    if let [_, flag, batch] = &std::env::args().collect::<Vec<_>>()[..]
        && flag == "--multiply"
    {
        return multiply(batch.parse()?);
    }
    let stream = HipContext::new(0)?.default_stream();
    let base = Setup { batch: 1, cores: "0", check: false };
    // The baseline (one matrix, one core, no checker), and three setups that each change one of its settings.
    let setups =
        [Setup { ..base }, Setup { cores: "0,1", ..base }, Setup { check: true, ..base }, Setup { batch: 10, ..base }];
    // `in_turn` runs every setup once in each round, and returns each setup's times, in the order of `setups`.
    let times = PROCESSES.in_turn(&mut setups.each_ref().map(|setup| || setup.run(Path::new(""))))?;
    let [one_core, two_cores, checked, batch_of_ten] = std::array::from_fn(|setup| times[setup].min());
    let instructions = setups[0].instructions()?;

    println!(
        "{}, sgemm {SIZE}³: {:.1} million wave instructions",
        stream.context().properties().arch,
        instructions / 1e6
    );
    println!("one core: {:.0} ms, {:.1} million a second", one_core * 1e3, instructions / one_core / 1e6);
    println!("two cores: {:.2}× as fast", one_core / two_cores);
    println!("--check: {:.2}× the time", checked / one_core);
    println!(
        "a batch of ten: {:.1}× the instructions, {:.1}× the time",
        setups[3].instructions()? / instructions,
        batch_of_ten / one_core
    );

    let before = resident_kib()?;
    // An emulated allocation should take host memory only once it is written.
    // SAFETY: nothing reads it.
    let _untouched = unsafe { stream.alloc::<u8>(8 << 30) }?;
    println!("8 GiB of untouched device memory: {} KiB of host memory", resident_kib()? - before);
    Ok(())
}
