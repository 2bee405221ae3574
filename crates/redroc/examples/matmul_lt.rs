//! A linear layer in half precision, `y = relu(x·wᵀ + bias)`, in one hipBLASLt kernel.
//!
//! `cargo redroc run --features blaslt --example matmul_lt`

use half::f16;
use redroc::blaslt::{Activation, HipBlasLt, MatmulOptions};
use redroc::hip::HipContext;
use redroc::matrix::{Layout, Matrix, MatrixMut};

fn main() -> redroc::Result<()> {
    let samples = 5;
    let inputs = 24;
    let outputs = 7;
    // Small whole numbers, whose sums `f16` holds exactly.
    let numbers = |len, period| (0..len).map(|i| f16::from_f32((i % period) as f32 - 3.0)).collect::<Vec<_>>();
    let x = numbers(samples * inputs, 7);
    let w = numbers(outputs * inputs, 5);
    let bias = numbers(outputs, 6);

    let stream = HipContext::new(0)?.default_stream();
    let x_gpu = stream.clone_htod(&x)?;
    let w_gpu = stream.clone_htod(&w)?;
    let bias_gpu = stream.clone_htod(&bias)?;
    let mut y_gpu = stream.alloc_zeros::<f16>(samples * outputs)?;

    HipBlasLt::new(stream.clone())?.matmul(
        Matrix::new(&x_gpu, Layout::row_major(samples, inputs))?,
        Matrix::new(&w_gpu, Layout::row_major(outputs, inputs))?.t(),
        MatrixMut::new(&mut y_gpu, Layout::row_major(samples, outputs))?,
        MatmulOptions::new().bias_per_column(&bias_gpu).activation(Activation::Relu),
    )?;

    for (sample, row) in x.chunks(inputs).zip(stream.clone_dtoh(&y_gpu)?.chunks(outputs)) {
        for ((weights, bias), y) in w.chunks(inputs).zip(&bias).zip(row) {
            let sum: f32 = sample.iter().zip(weights).map(|(x, w)| x.to_f32() * w.to_f32()).sum();
            assert_eq!(y.to_f32(), (sum + bias.to_f32()).max(0.0));
        }
        println!("{row:?}");
    }
    println!("The layer matches the host's.");
    Ok(())
}
