//! The self-test's timings. Each also checks what it computed, since the speed of a wrong result means nothing.
//!
//! Devices differ in speed by a factor of 100,000, so the clock chooses both the size and the number of runs. A timing
//! climbs a ladder of sizes until one run takes [`LONG_RUN`], or the ladder or the GPU's memory ends. At that size it
//! times a few batches of runs, each with one wait at its end, and reports the median batch and the slowest.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use half::f16;
use redroc::blas::{Gemm, GemmEx, RocBlas};
use redroc::blaslt::{HipBlasLt, MatmulOptions};
use redroc::hip::{DevicePtrMut, HipSlice, Pod};
use redroc::matrix::{self, Matrix, MatrixMut};
use redroc_ops::{self as ops, BlockFormat, Expr, Layout, Quantized, TensorMut};

use super::data::{self, Number, expect_close, expect_equal, integers, times_transposed};
use super::kernels::tensor;
use super::products::Multiply;
use super::quantized::{self, Weights};
use super::runtime::{Advance, expect_same, words};
use super::{Outcome, Stream};

/// A launch costs some microseconds, which is nothing beside a run of this length.
const LONG_RUN: Duration = Duration::from_millis(25);
/// Long enough for a GPU to raise its clocks.
const BATCH_TIME: Duration = Duration::from_millis(100);
const BATCHES: usize = 5;
/// The sizes of buffers, in MiB. Two of the largest outgrow any GPU's last-level cache.
const BUFFER_LADDER: [usize; 5] = [1, 4, 16, 64, 256];
const MIB: usize = 1 << 20;
/// Large buffers repeat after this many elements. It is a prime, so that a misplaced block lands on other values.
const PERIOD: usize = 250_007;

/// Enqueues the work that is timed, once.
type Work<'a> = &'a mut dyn FnMut() -> Result<()>;

/// The seconds that one run takes.
#[derive(Clone, Copy)]
struct Times {
    median: f64,
    slowest: f64,
}

impl Times {
    /// Describes a run of `amount` bytes or operations, as a rate in thousands of millions.
    fn rate(self, amount: usize, unit: &str, size: &str) -> Outcome {
        let rate = |seconds: f64| three_digits(amount as f64 / seconds / 1e9);
        Outcome::Measured(format!("{} {unit} (slowest {}) at {size}", rate(self.median), rate(self.slowest)))
    }

    fn latency(self) -> Outcome {
        let micros = |seconds: f64| three_digits(seconds * 1e6);
        Outcome::Measured(format!("{} µs (slowest {})", micros(self.median), micros(self.slowest)))
    }
}

/// Writes a number with at least three significant digits, and no exponent.
fn three_digits(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 9.0) as usize;
    format!("{value:.decimals$}")
}

fn time_batch(stream: &Stream, runs: u32, work: Work) -> Result<Duration> {
    let start = Instant::now();
    for _ in 0..runs {
        work()?;
    }
    stream.synchronize()?;
    Ok(start.elapsed())
}

fn measure(stream: &Stream, work: Work) -> Result<Times> {
    let mut runs = 1;
    while time_batch(stream, runs, work)? < BATCH_TIME {
        runs *= 2;
    }
    let mut seconds = [0.0; BATCHES];
    for batch in &mut seconds {
        *batch = time_batch(stream, runs, work)?.as_secs_f64() / f64::from(runs);
    }
    seconds.sort_by(f64::total_cmp);
    Ok(Times { median: seconds[BATCHES / 2], slowest: seconds[BATCHES - 1] })
}

/// One size of a ladder.
struct Rung<'a> {
    stream: &'a Stream,
    size: usize,
    is_last: bool,
}

impl Rung<'_> {
    /// Runs the work, and returns its times unless a larger size should be tried.
    fn time(&self, work: Work) -> Result<Option<Times>> {
        // The first run compiles and loads kernels. Of the next two the faster counts, in case the host was busy.
        time_batch(self.stream, 1, work)?;
        let is_short = |work: Work| time_batch(self.stream, 1, work).map(|time| time < LONG_RUN);
        if !self.is_last && (is_short(work)? || is_short(work)?) {
            return Ok(None);
        }
        measure(self.stream, work).map(Some)
    }
}

/// Tries `sizes` in turn, until `attempt` gives a result. `bytes` is the GPU memory that a size needs.
fn climb(
    stream: &Stream,
    sizes: &[usize],
    bytes: &dyn Fn(usize) -> usize,
    attempt: &dyn Fn(Rung) -> Result<Option<Outcome>>,
) -> Result<Outcome> {
    // The allocator's cache may keep each smaller size too, and the desktop may need memory meanwhile.
    stream.context().trim()?;
    let budget = stream.context().memory_info()?.free / 3;
    for (index, &size) in sizes.iter().enumerate() {
        let is_last = sizes.get(index + 1).is_none_or(|&next| bytes(next) > budget);
        if let Some(outcome) = attempt(Rung { stream, size, is_last })? {
            return Ok(outcome);
        }
    }
    bail!("no size was timed")
}

pub fn queued_launch(stream: &Stream) -> Result<Outcome> {
    time_launches(stream, false)
}

pub fn launch_and_wait(stream: &Stream) -> Result<Outcome> {
    time_launches(stream, true)
}

fn time_launches(stream: &Stream, waits_for_each: bool) -> Result<Outcome> {
    let advance = Advance::load(stream)?;
    let initial = words(3);
    let mut x = stream.clone_htod(&initial)?;
    let mut launches = 0;
    let times = measure(stream, &mut || {
        launches += 1;
        advance.launch(stream, &mut x)?;
        if waits_for_each {
            stream.synchronize()?;
        }
        Ok(())
    })?;
    expect_same("after all launches", &stream.clone_dtoh(&x)?, &Advance::on_host(&initial, launches))?;
    Ok(times.latency())
}

#[derive(Clone, Copy)]
enum Direction {
    Upload,
    Download,
    WithinDevice,
}

pub fn upload(stream: &Stream) -> Result<Outcome> {
    time_copies(stream, Direction::Upload)
}

pub fn download(stream: &Stream) -> Result<Outcome> {
    time_copies(stream, Direction::Download)
}

pub fn device_copy(stream: &Stream) -> Result<Outcome> {
    time_copies(stream, Direction::WithinDevice)
}

/// The host's side is pinned memory. A copy within the GPU counts both the bytes read and those written.
fn time_copies(stream: &Stream, direction: Direction) -> Result<Outcome> {
    climb(stream, &BUFFER_LADDER, &|mib| 2 * mib * MIB, &|rung| {
        let bytes = rung.size * MIB;
        let len = bytes / size_of::<u32>();
        let mut values = words(PERIOD).repeat(len.div_ceil(PERIOD));
        values.truncate(len);
        let mut on_gpu = stream.alloc_zeros::<u32>(len)?;
        let mut other_on_gpu;
        let mut pinned;
        let (mut source, mut target, traffic) = match direction {
            Direction::Upload => {
                pinned = stream.alloc_pinned(len)?;
                (pinned.as_view_mut(), on_gpu.as_view_mut(), bytes)
            }
            Direction::Download => {
                pinned = stream.alloc_pinned(len)?;
                (on_gpu.as_view_mut(), pinned.as_view_mut(), bytes)
            }
            Direction::WithinDevice => {
                other_on_gpu = stream.alloc_zeros(len)?;
                (on_gpu.as_view_mut(), other_on_gpu.as_view_mut(), 2 * bytes)
            }
        };
        stream.memcpy_htod(&values, &mut source)?;
        let times = rung.time(&mut || Ok(stream.memcpy_dtod(&source, &mut target)?))?;
        expect_same("the copy", &stream.clone_dtoh(&target)?, &values)?;
        Ok(times.map(|times| times.rate(traffic, "GB/s", &format!("{} MiB", rung.size))))
    })
}

/// A buffer of `len` elements that repeats `pattern`, which spares the host from making and holding them all.
fn repeated<T: Pod>(stream: &Stream, pattern: &HipSlice<T>, len: usize) -> Result<HipSlice<T>> {
    let mut buffer = stream.alloc_zeros(len)?;
    for start in (0..len).step_by(pattern.len()) {
        let count = pattern.len().min(len - start);
        stream.memcpy_dtod(&pattern.slice(..count)?, &mut buffer.slice_mut(start..start + count)?)?;
    }
    Ok(buffer)
}

pub fn elementwise_sum(stream: &Stream) -> Result<Outcome> {
    let patterns = [integers(1, PERIOD, 1000), integers(2, PERIOD, 1000)];
    let sums = Vec::from_iter(patterns[0].iter().zip(&patterns[1]).map(|(x, y)| (x + y) as f32));
    let formula = Expr::input(0) + Expr::input(1);
    climb(stream, &BUFFER_LADDER, &|mib| 3 * mib * MIB, &|rung| {
        let len = rung.size * MIB / size_of::<f32>();
        let x = repeated(stream, &data::upload::<f32>(stream, &patterns[0])?, len)?;
        let y = repeated(stream, &data::upload::<f32>(stream, &patterns[1])?, len)?;
        let mut sum = stream.alloc_zeros::<f32>(len)?;
        let inputs = [&tensor(&x, &[len])?, &tensor(&y, &[len])?];
        let mut out = TensorMut::new(&mut sum, Layout::contiguous(&[len])?)?;

        let times = rung.time(&mut || Ok(ops::map(stream, &formula, &inputs, &mut out)?))?;
        for found in stream.clone_dtoh(&sum)?.chunks(PERIOD) {
            expect_same("the sums", found, &sums[..found.len()])?;
        }
        Ok(times.map(|times| times.rate(3 * rung.size * MIB, "GB/s", &format!("3 × {} MiB", rung.size))))
    })
}

/// The rate at which weights are read, which limits how fast a language model decodes.
pub fn quantized_matvec(stream: &Stream) -> Result<Outcome> {
    const FORMAT: BlockFormat = BlockFormat::Q4K;
    const DEPTH: usize = 4096;
    const ROW_BYTES: usize = DEPTH / FORMAT.weights() * FORMAT.bytes();
    const DISTINCT_ROWS: usize = 251;
    let weights = Weights::random(DISTINCT_ROWS * DEPTH, Weights::add_q4_k);
    let pattern = stream.clone_htod(&weights.bytes)?;
    let inputs = quantized::activations(DEPTH);
    let products = times_transposed(&inputs, &weights.values, DEPTH);
    let x = data::upload::<f32>(stream, &inputs)?;
    let x = tensor(&x, &[1, DEPTH])?;

    climb(stream, &[256, 1024, 4096, 16_384, 65_536, 262_144], &|rows| rows * ROW_BYTES, &|rung| {
        let rows = rung.size;
        let bytes = repeated(stream, &pattern, rows * ROW_BYTES)?;
        let w = Quantized::new(&bytes, FORMAT, &[rows, DEPTH])?;
        let mut y = stream.alloc_zeros::<f32>(rows)?;
        let mut out = TensorMut::new(&mut y, Layout::contiguous(&[1, rows])?)?;

        let times = rung.time(&mut || Ok(ops::matvec_quantized(stream, &x, &w, &mut out)?))?;
        let expected = Vec::from_iter(products.iter().copied().cycle().take(rows));
        expect_close("the product", &data::download(stream, &y)?, &expected, quantized::TOLERANCE)?;
        Ok(times.map(|times| times.rate(bytes.len(), "GB/s", &format!("{rows}×{DEPTH}"))))
    })
}

pub fn gemm_f32(stream: &Stream) -> Result<Outcome> {
    let blas = RocBlas::new(stream.clone())?;
    time_gemm::<f32>(stream, &|a, b, c| blas.gemm(1.0, a, b, 0.0, c))
}

pub fn gemm_f16(stream: &Stream) -> Result<Outcome> {
    let blas = RocBlas::new(stream.clone())?;
    time_gemm::<f16>(stream, &|a, b, c| blas.gemm_ex(1.0, a, b, 0.0, c))
}

pub fn lt_gemm_f16(stream: &Stream) -> Result<Outcome> {
    let lt = HipBlasLt::new(stream.clone())?;
    time_gemm::<f16>(stream, &|a, b, c| lt.matmul(a, b, c, MatmulOptions::new()))
}

/// Times `a·bᵀ` for square matrices, and checks three of its rows. The elements are −1, 0 and 1, whose random sums
/// stay far below the 2,048 up to which `f16` is exact.
fn time_gemm<T: Number>(stream: &Stream, multiply: Multiply<T>) -> Result<Outcome> {
    climb(stream, &[64, 128, 256, 512, 1024, 2048, 4096], &|n| 3 * n * n * size_of::<T>(), &|rung| {
        let n = rung.size;
        let a = integers(3, n * n, 1);
        let b = integers(4, n * n, 1);
        let a_gpu = data::upload::<T>(stream, &a)?;
        let b_gpu = data::upload::<T>(stream, &b)?;
        let mut c_gpu = stream.alloc_zeros::<T>(n * n)?;
        let square = matrix::Layout::row_major(n, n);
        let a_matrix = Matrix::new(&a_gpu, square)?;
        let b_matrix = Matrix::new(&b_gpu, square)?.t();

        let times = rung.time(&mut || Ok(multiply(a_matrix, b_matrix, MatrixMut::new(&mut c_gpu, square)?)?))?;
        for row in [0, n / 2 + 1, n - 1] {
            let elements = row * n..(row + 1) * n;
            let found = data::download(stream, &c_gpu.slice(elements.clone())?)?;
            expect_equal(&format!("row {row} of {n}"), &found, &times_transposed(&a[elements], &b, n))?;
        }
        Ok(times.map(|times| times.rate(2 * n * n * n, "GFLOP/s", &format!("{n}×{n}×{n}"))))
    })
}
