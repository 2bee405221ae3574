//! A linear layer in half precision, `y = relu(x·wᵀ + bias)`, in one call to `matmul`.
//!
//! `cargo redroc run --features blaslt --example matmul_lt`

use half::f16;
use redroc::blaslt::{Activation, HipBlasLt, MatmulOptions};
use redroc::hip::HipContext;
use redroc::matrix::{Layout, Matrix, MatrixMut};

const SAMPLES: usize = 5;
const INPUTS: usize = 24;
const OUTPUTS: usize = 7;

/// Small whole numbers that repeat after `period` elements. `f16` holds their sums exactly.
fn small_integers(len: usize, period: usize) -> Vec<f16> {
    (0..len).map(|i| f16::from_f32((i % period) as f32 - 3.0)).collect()
}

/// One output of the layer for one sample, to check the GPU's against.
fn output_on_host(sample: &[f16], weights: &[f16], bias: f16) -> f32 {
    let sum: f32 = sample.iter().zip(weights).map(|(x, w)| x.to_f32() * w.to_f32()).sum();
    (sum + bias.to_f32()).max(0.0)
}

fn main() -> redroc::Result<()> {
    // `x` has a row for each sample, and `w` has a row for each output. The periods are arbitrary.
    let x = small_integers(SAMPLES * INPUTS, 7);
    let w = small_integers(OUTPUTS * INPUTS, 5);
    let bias = small_integers(OUTPUTS, 6);

    let stream = HipContext::new(0)?.default_stream();
    let x_gpu = stream.clone_htod(&x)?;
    let w_gpu = stream.clone_htod(&w)?;
    let bias_gpu = stream.clone_htod(&bias)?;
    let mut y_gpu = stream.alloc_zeros::<f16>(SAMPLES * OUTPUTS)?;

    let lt = HipBlasLt::new(stream.clone())?;
    lt.matmul(
        Matrix::new(&x_gpu, Layout::row_major(SAMPLES, INPUTS))?,
        Matrix::new(&w_gpu, Layout::row_major(OUTPUTS, INPUTS))?.t(),
        MatrixMut::new(&mut y_gpu, Layout::row_major(SAMPLES, OUTPUTS))?,
        MatmulOptions::new().bias_per_column(&bias_gpu).activation(Activation::Relu),
    )?;

    let y = stream.clone_dtoh(&y_gpu)?;
    for (sample, row) in x.chunks(INPUTS).zip(y.chunks(OUTPUTS)) {
        for (output, weights) in w.chunks(INPUTS).enumerate() {
            assert_eq!(row[output].to_f32(), output_on_host(sample, weights, bias[output]));
        }
        println!("{row:?}");
    }
    println!("The layer matches the host's.");
    Ok(())
}
