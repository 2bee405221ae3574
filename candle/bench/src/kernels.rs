//! Single operations on a large matrix, in GB/s of the bytes that each must move.

use candle_core::{DType, Result, Tensor};
use candle_nn::ops::{rms_norm, softmax_last_dim};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::{Bench, record};

/// A timed run repeats an operation for this long, so that its start and its end count for little.
const RUN_SECONDS: f64 = 0.1;

struct Inputs {
    x: Tensor,
    y: Tensor,
    row: Tensor,
    /// As many random rows as there are rows.
    picks: Tensor,
}

/// A name, how many matrices it reads and writes, and the operation.
type Case = (&'static str, usize, fn(&Inputs) -> Result<Tensor>);

const CASES: [Case; 11] = [
    ("add", 3, |inputs| &inputs.x + &inputs.y),
    ("add_row", 2, |inputs| inputs.x.broadcast_add(&inputs.row)),
    ("gelu", 2, |inputs| inputs.x.gelu()),
    ("transpose", 2, |inputs| inputs.x.t()?.contiguous()),
    ("sum_rows", 1, |inputs| inputs.x.sum(1)),
    ("sum_columns", 1, |inputs| inputs.x.sum(0)),
    ("sum_all", 1, |inputs| inputs.x.sum_all()),
    ("argmax_rows", 1, |inputs| inputs.x.argmax(1)),
    ("softmax", 2, |inputs| softmax_last_dim(&inputs.x)),
    ("rms_norm", 2, |inputs| rms_norm(&inputs.x, &inputs.row, 1e-5)),
    ("select_rows", 2, |inputs| inputs.x.index_select(&inputs.picks, 0)),
];

impl Inputs {
    fn new(bench: &Bench, dtype: DType) -> Result<Self> {
        let (rows, columns) = if bench.tiny { (128, 64) } else { (16384, 4096) };
        let mut rng = SmallRng::seed_from_u64(1);
        let picks = Tensor::from_iter((0..rows).map(|_| rng.random_range(0..rows as u32)), &bench.device)?;
        let mut random = |shape: &[usize]| {
            let values = (0..shape.iter().product()).map(|_: usize| rng.random::<f32>() * 4.0 - 2.0).collect();
            Tensor::from_vec(values, shape, &bench.device)?.to_dtype(dtype)
        };
        Ok(Self { x: random(&[rows, columns])?, y: random(&[rows, columns])?, row: random(&[columns])?, picks })
    }
}

/// Measures the cases that are wanted, and says how many those were.
pub fn run(bench: &Bench) -> Result<usize> {
    let mut count = 0;
    for dtype in [DType::F32, DType::BF16] {
        let named = CASES.map(|case| (format!("kernel/{}/{}", dtype.as_str(), case.0), case));
        let wanted = Vec::from_iter(named.into_iter().filter(|(name, _)| bench.wants(name)));
        if wanted.is_empty() {
            continue;
        }
        let inputs = Inputs::new(bench, dtype)?;
        for (name, (_, matrices, operation)) in &wanted {
            let result = operation(&inputs)?;
            let each = |calls: usize| {
                let seconds = bench.median_seconds(3, || (0..calls).try_for_each(|_| operation(&inputs).map(drop)));
                seconds.map(|seconds| seconds / calls as f64)
            };
            // The first estimate has much of a run's fixed cost in it, so there is a second.
            let calls = |share: f64, seconds: f64| (share * RUN_SECONDS / seconds).ceil() as usize;
            let seconds = each(calls(1.0, each(calls(0.25, each(1)?))?))?;
            let bytes = matrices * inputs.x.elem_count() * dtype.size_in_bytes();
            record::print(name, bytes as f64 / seconds / 1e9, "GB/s", &result)?;
        }
        count += wanted.len();
    }
    Ok(count)
}
