//! Times single candle operations, such as a sum or a softmax, on a large matrix on the GPU.
//!
//! Each figure is a bandwidth: the bytes that the operation must read and write, over the time that it takes.

use candle_core::{DType, Result, Tensor};
use candle_nn::ops::{rms_norm, softmax_last_dim};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::{Bench, record};

/// A timed run repeats an operation for this long, so that its start and its end count for little.
const RUN_SECONDS: f64 = 0.1;

/// Two random matrices, and a random row as wide as they are.
struct Inputs {
    x: Tensor,
    y: Tensor,
    row: Tensor,
    /// A random row number for each row.
    row_indices: Tensor,
}

struct Case {
    name: &'static str,
    /// How many whole matrices the operation reads and writes.
    matrices: usize,
    operation: fn(&Inputs) -> Result<Tensor>,
}

const CASES: [Case; 11] = [
    Case { name: "add", matrices: 3, operation: |inputs| &inputs.x + &inputs.y },
    Case { name: "add_row", matrices: 2, operation: |inputs| inputs.x.broadcast_add(&inputs.row) },
    Case { name: "gelu", matrices: 2, operation: |inputs| inputs.x.gelu() },
    Case { name: "transpose", matrices: 2, operation: |inputs| inputs.x.t()?.contiguous() },
    Case { name: "sum_rows", matrices: 1, operation: |inputs| inputs.x.sum(1) },
    Case { name: "sum_columns", matrices: 1, operation: |inputs| inputs.x.sum(0) },
    Case { name: "sum_all", matrices: 1, operation: |inputs| inputs.x.sum_all() },
    Case { name: "argmax_rows", matrices: 1, operation: |inputs| inputs.x.argmax(1) },
    Case { name: "softmax", matrices: 2, operation: |inputs| softmax_last_dim(&inputs.x) },
    Case { name: "rms_norm", matrices: 2, operation: |inputs| rms_norm(&inputs.x, &inputs.row, 1e-5) },
    Case { name: "select_rows", matrices: 2, operation: |inputs| inputs.x.index_select(&inputs.row_indices, 0) },
];

impl Inputs {
    fn new(bench: &Bench, dtype: DType) -> Result<Self> {
        // The sizes and the seed are arbitrary. In full, a matrix of `f32` has 256 MiB; `tiny` is for an emulated GPU.
        let rows = if bench.tiny { 128 } else { 16384 };
        let columns = if bench.tiny { 64 } else { 4096 };
        let mut rng = SmallRng::seed_from_u64(1);
        let row_indices = Tensor::from_iter((0..rows).map(|_| rng.random_range(0..rows as u32)), &bench.device)?;
        let mut random = |shape: &[usize]| {
            // Evenly spread from −2 to 2.
            let values = (0..shape.iter().product()).map(|_: usize| rng.random::<f32>() * 4.0 - 2.0).collect();
            Tensor::from_vec(values, shape, &bench.device)?.to_dtype(dtype)
        };
        Ok(Self { x: random(&[rows, columns])?, y: random(&[rows, columns])?, row: random(&[columns])?, row_indices })
    }
}

/// Measures the cases that the filters ask for, and returns their number.
pub fn run(bench: &Bench) -> Result<usize> {
    let mut count = 0;
    for dtype in [DType::F32, DType::BF16] {
        let full_name = |case: &Case| format!("kernel/{}/{}", dtype.as_str(), case.name);
        let wanted: Vec<&Case> = CASES.iter().filter(|case| bench.wants(&full_name(case))).collect();
        if wanted.is_empty() {
            continue;
        }

        let inputs = Inputs::new(bench, dtype)?;
        for case in &wanted {
            // This first call also compiles the kernel.
            let result = (case.operation)(&inputs)?;
            let seconds = seconds_per_call(bench, || (case.operation)(&inputs))?;
            let bytes = case.matrices * inputs.x.elem_count() * dtype.size_in_bytes();
            // The line also gets samples of `result`, so that two builds' results can be compared.
            record::print(&full_name(case), bytes as f64 / seconds / 1e9, "GB/s", &result)?;
        }
        count += wanted.len();
    }
    Ok(count)
}

/// The time of one call, from runs of as many calls as fill [`RUN_SECONDS`].
fn seconds_per_call(bench: &Bench, operation: impl Fn() -> Result<Tensor>) -> Result<f64> {
    let time = |calls: usize| -> Result<f64> {
        // The median of three runs.
        let seconds = bench.median_seconds(3, || (0..calls).try_for_each(|_| operation().map(drop)))?;
        Ok(seconds / calls as f64)
    };
    let calls_to_fill = |seconds: f64, per_call: f64| (seconds / per_call).ceil() as usize;

    // The time of a single call is largely a run's fixed cost, so a short run refines that estimate.
    let rough = time(1)?;
    // The short run takes about a quarter of the full one. The fraction is arbitrary.
    let refined = time(calls_to_fill(RUN_SECONDS / 4.0, rough))?;
    time(calls_to_fill(RUN_SECONDS, refined))
}
