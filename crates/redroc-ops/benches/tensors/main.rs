//! Prints the rate of each tensor kernel in GB/s, beside that of a buffer-to-buffer copy on the same GPU.
//!
//! An argument keeps only the lines that contain it. `peers.py` adds PyTorch's rates.

mod cases;

use std::sync::Arc;

use cases::{DTYPES, MATRIX_CASES, Operands};
use redroc::Result;
use redroc::hip::{HipContext, HipStream};
use redroc_timing::Rounds;

/// The `u32` elements of the copy that rates are compared with: 256 MiB.
const COPY_ELEMENTS: usize = 1 << 26;
/// Each shape, with the cases that run on it. All have about as many elements as the copy. A case is the name of an
/// operation in `cases.rs`, and a `permute` is a copy with its axes in the order of the digits.
const SHAPES: [(&[usize], &[&str]); 5] = [
    // Sides that are powers of two.
    (&[16384, 4096], &MATRIX_CASES),
    // Rows that are not aligned.
    (&[16381, 4093], &MATRIX_CASES),
    // Short rows.
    (&[1 << 20, 64], &MATRIX_CASES),
    // Long rows.
    (&[512, 1 << 17], &MATRIX_CASES),
    (&[64, 64, 128, 128], &["permute 0231", "permute 0213"]),
];
const CALLS_PER_BATCH: usize = 20;
/// How many batches `repeat` runs. Each batch makes its own untimed first call.
const BATCHES: Rounds = Rounds { warm_up: 0, measured: 7 };

/// Times batches of calls by the GPU's clock, and gives the median rate in GB/s. `call` enqueues the work, and gives
/// the bytes that it moves.
fn rate(stream: &Arc<HipStream>, mut call: impl FnMut() -> Result<usize>) -> Result<f64> {
    let measure_batch = || -> Result<f64> {
        // This call keeps the GPU busy while the first timed one is enqueued.
        call()?;
        let start = stream.record_timed_event()?;
        let bytes: usize = (0..CALLS_PER_BATCH).map(|_| call()).sum::<Result<usize>>()?;
        let end = stream.record_timed_event()?;
        stream.synchronize()?;
        Ok(bytes as f64 / start.elapsed(&end)?.as_secs_f64() / 1e9)
    };
    Ok(BATCHES.repeat(measure_batch)?.median())
}

/// The rate of a copy from one GPU buffer to another, counting both the bytes read and the bytes written.
fn copy_rate(stream: &Arc<HipStream>) -> Result<f64> {
    // Scrambled values, since zeros would draw less power, and so run faster.
    // The factor is 2³² over the golden ratio, the usual one for a multiplicative hash.
    let scrambled: Vec<u32> = (0..COPY_ELEMENTS as u32).map(|i| i.wrapping_mul(0x9e37_79b9)).collect();
    let from = stream.clone_htod(&scrambled)?;
    let mut to = stream.alloc_zeros::<u32>(COPY_ELEMENTS)?;
    rate(stream, || {
        stream.memcpy_dtod(&from, &mut to)?;
        Ok(2 * size_of::<u32>() * COPY_ELEMENTS)
    })
}

fn geometric_mean(values: &[f64]) -> f64 {
    let sum_of_logs: f64 = values.iter().map(|value| value.ln()).sum();
    (sum_of_logs / values.len() as f64).exp()
}

fn main() -> Result<()> {
    // cargo passes options of its own, such as `--bench`.
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let context = HipContext::new(0)?;
    let stream = context.default_stream();
    let copy_rate = copy_rate(&stream)?;
    println!("# {}: a copy moves {copy_rate:.0} GB/s", context.properties().name);

    for (shape, cases) in SHAPES {
        let shape_name = Vec::from_iter(shape.iter().map(usize::to_string)).join("x");
        let mut ratios = Vec::new();
        for dtype in DTYPES {
            let mut operands = Operands::new(&stream, dtype, shape)?;
            for case in cases {
                let name = format!("{shape_name}\t{dtype}\t{case}");
                if name.contains(&filter) {
                    let rate = rate(&stream, || operands.run(case))?;
                    println!("{name}\t{rate:.0}");
                    ratios.push(rate / copy_rate);
                }
            }
        }
        if !ratios.is_empty() {
            let mean = geometric_mean(&ratios);
            println!("# {shape_name}: {:.1}% of the copy's rate, in geometric mean", 100.0 * mean);
        }
    }
    Ok(())
}
