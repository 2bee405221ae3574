//! The host's cost for a small `gemm`, as a ratio to the raw `rocblas_sgemm` call.
//!
//! `cargo redroc bench -p redroc --features blas --bench gemm_overhead`
//!
//! Batches of `gemm` calls and of raw calls alternate on one stream, and only the enqueuing is timed.

use std::error::Error;
use std::hint::black_box;

use redroc::blas::{Gemm, RocBlas};
use redroc::hip::{DevicePtr, HipContext};
use redroc::matrix::{Layout, Matrix, MatrixMut};
use redroc::sys::rocblas::{self, rocblas_operation, rocblas_status};
use redroc_timing::{Rounds, seconds_per_call};

/// The rows and columns of each matrix.
const N: i32 = 8;
/// The calls in one timed batch. This count and the numbers of rounds are arbitrary.
const CALLS: u32 = 16;
const ROUNDS: Rounds = Rounds { warm_up: 10, measured: 300 };

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

fn check(status: rocblas_status) -> Result {
    if status == rocblas_status::rocblas_status_success { Ok(()) } else { Err(format!("{status:?}").into()) }
}

fn main() -> Result {
    let stream = HipContext::new(0)?.new_stream()?;
    let blas = RocBlas::new(stream.clone())?;
    let len = (N * N) as usize;
    let layout = Layout::col_major(N as usize, N as usize);
    let a = stream.clone_htod(&vec![1.0f32; len])?;
    let mut c = stream.alloc_zeros::<f32>(len)?;
    let raw_a = a.device_ptr(&stream)?.as_ptr::<f32>();
    let raw_c = c.device_ptr(&stream)?.as_ptr::<f32>();

    let mut handle = std::ptr::null_mut();
    // SAFETY: the call writes a new handle.
    check(unsafe { rocblas::rocblas_create_handle(&mut handle) }?)?;
    // SAFETY: the handle and the stream are live.
    check(unsafe { rocblas::rocblas_set_stream(handle, stream.as_raw()) }?)?;

    // Both closures compute C ← 1·AA + 0·C. With A all ones, every element of C becomes N.
    let mut raw = || {
        let op = rocblas_operation::rocblas_operation_none;
        // SAFETY: both buffers hold N×N elements, and are used on this stream only.
        check(unsafe { rocblas::rocblas_sgemm(handle, op, op, N, N, N, &1.0, raw_a, N, raw_a, N, &0.0, raw_c, N) }?)
    };
    // Making and checking the `Matrix` views is part of the cost, so `black_box` keeps the compiler from doing it once.
    let mut safe = || {
        let left = Matrix::new(&a, black_box(layout))?;
        let right = Matrix::new(&a, black_box(layout))?;
        Ok(blas.gemm(1.0, left, right, 0.0, MatrixMut::new(&mut c, black_box(layout))?)?)
    };
    let time_batch = |call: &mut dyn FnMut() -> Result| -> Result<f64> {
        // The mean time of one call. The wait that follows is not timed: it lets the next batch start on an idle GPU.
        let seconds = seconds_per_call(CALLS, call)?;
        stream.synchronize()?;
        Ok(seconds)
    };

    let mut rivals: [&mut dyn FnMut() -> Result<f64>; 2] =
        [&mut || time_batch(&mut raw), &mut || time_batch(&mut safe)];
    // `in_turn` runs both rivals once in each round, and returns the times of each, in the order of `rivals`.
    let samples = ROUNDS.in_turn(&mut rivals)?;
    assert_eq!(stream.clone_dtoh(&c)?, vec![N as f32; len]);
    // SAFETY: the handle's work is done, and it is not used again.
    check(unsafe { rocblas::rocblas_destroy_handle(handle) }?)?;

    let raw_times = &samples[0];
    let safe_times = &samples[1];
    let gpu = &stream.context().properties().name;
    println!("{N}×{N} sgemm on {gpu}, medians of {} batches of {CALLS}", ROUNDS.measured);
    println!("rocblas_sgemm  {:8.2} µs", raw_times.median() * 1e6);
    println!("RocBlas::gemm  {:8.2} µs", safe_times.median() * 1e6);
    // `ratios_to` divides each round's safe time by the raw time of the same round.
    println!("ratio          {:8.3}", safe_times.ratios_to(raw_times).median());
    Ok(())
}
