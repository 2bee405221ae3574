//! The emulator's speed on rocBLAS's sgemm, and its use of host memory.
//!
//! `cargo redroc --device emulator bench -p redroc --features blas --bench emulator`
//!
//! Each figure comes from a child process, since the emulator reads its settings and its cores once.

use std::error::Error;
use std::process::Command;
use std::time::Instant;

use redroc::blas::{Gemm, RocBlas};
use redroc::hip::HipContext;
use redroc::matrix::{Layout, Matrix, MatrixMut};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ROUNDS: u32 = 3;
/// On a shared machine, times differ more between processes than within one.
const PROCESSES: usize = 6;
const SIZE: usize = 512;

/// In the child: prints the seconds that the fastest of several products took.
fn multiply(batch: usize) -> Result<()> {
    let stream = HipContext::new(0)?.default_stream();
    let blas = RocBlas::new(stream.clone())?;
    let layout = Layout::col_major(SIZE, SIZE).batched(batch, SIZE * SIZE);
    let a = stream.clone_htod(&vec![1.0f32; batch * SIZE * SIZE])?;
    let mut c = stream.alloc_zeros::<f32>(batch * SIZE * SIZE)?;
    let mut fastest = f64::INFINITY;
    for _ in 0..ROUNDS {
        let a = Matrix::new(&a, layout)?;
        let start = Instant::now();
        blas.gemm(1.0, a, a, 0.0, MatrixMut::new(&mut c, layout)?)?;
        stream.synchronize()?;
        fastest = fastest.min(start.elapsed().as_secs_f64());
    }
    assert!(stream.clone_dtoh(&c)?.iter().all(|&sum| sum == SIZE as f32));
    println!("{fastest}");
    Ok(())
}

/// The seconds and the wave instructions of one product.
fn measure(batch: usize, cores: &str, check: bool) -> Result<(f64, f64)> {
    let stats = tempfile::NamedTempFile::new()?;
    let mut command = Command::new("taskset");
    command
        .args(["--cpu-list", cores])
        .arg(std::env::var("REDROC_RUNNER").map_err(|_| "run this with `cargo redroc`")?);
    command.arg("start").args(std::env::args().take(1)).args(["--multiply", &batch.to_string()]);
    command.env("REDROC_ALLOCATOR", "direct");
    let output = command
        .env("REDROC_EMU_STATS_FILE", stats.path())
        .env("REDROC_EMU_CHECK", u8::from(check).to_string())
        .output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    // The costliest kernel comes first, after the header.
    let table = std::fs::read_to_string(stats.path())?;
    let instructions: f64 =
        table.lines().nth(1).and_then(|row| row.split('\t').nth(1)).ok_or("no kernel ran on the emulator")?.parse()?;
    Ok((String::from_utf8(output.stdout)?.trim().parse()?, instructions / f64::from(ROUNDS)))
}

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
    let mut fastest = [(f64::INFINITY, 0.0); 4];
    for _ in 0..PROCESSES {
        let setups = [(1, "0", false), (1, "0,1", false), (1, "0", true), (10, "0", false)];
        for (best, (batch, cores, check)) in fastest.iter_mut().zip(setups) {
            let (seconds, instructions) = measure(batch, cores, check)?;
            *best = (seconds.min(best.0), instructions);
        }
    }
    let [(one, instructions), (two, _), (checked, _), (larger, more_instructions)] = fastest;
    println!(
        "{}, sgemm {SIZE}³: {:.1} million wave instructions",
        stream.context().properties().arch,
        instructions / 1e6
    );
    println!("one core: {:.0} ms, {:.1} million a second", one * 1e3, instructions / one / 1e6);
    println!("two cores: {:.2}× as fast", one / two);
    println!("--check: {:.2}× the time", checked / one);
    println!(
        "a batch of ten: {:.1}× the instructions, {:.1}× the time",
        more_instructions / instructions,
        larger / one
    );

    let before = resident_kib()?;
    // SAFETY: nothing reads it.
    let _untouched = unsafe { stream.alloc::<u8>(8 << 30) }?;
    println!("8 GiB of untouched device memory: {} KiB of host memory", resident_kib()? - before);
    Ok(())
}
