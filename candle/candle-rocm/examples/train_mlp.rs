//! Trains a small network on the GPU to tell which points of a square lie within a circle.

use candle_nn::{AdamW, Module, Optimizer, VarBuilder, VarMap, linear, loss, seq};
use candle_rocm::{D, DType, Device, Result, Tensor};

/// Random points, and their labels: 1 inside the circle, and 0 outside. The circle covers half of the square.
fn samples(count: usize, device: &Device) -> Result<(Tensor, Tensor)> {
    let points = Tensor::rand(-1f32, 1.0, (count, 2), device)?;
    // The square's area is 4, so a circle of half that area has r² = 2/π.
    let inside = points.sqr()?.sum(1)?.lt(std::f64::consts::FRAC_2_PI)?.to_dtype(DType::U32)?;
    Ok((points, inside))
}

fn main() -> anyhow::Result<()> {
    let device = candle_rocm::device(0)?;
    // The seed is arbitrary.
    device.set_seed(1)?;

    let variables = VarMap::new();
    let builder = VarBuilder::from_varmap(&variables, DType::F32, &device);
    // Two coordinates go in, and a score for each of the two labels comes out. The other numbers here are arbitrary.
    // `pp` gives a layer's variables a prefix for their names.
    let hidden = linear(2, 32, builder.pp("hidden"))?;
    let output = linear(32, 2, builder.pp("output"))?;
    let network = seq().add(hidden).add_fn(Tensor::relu).add(output);

    let (points, labels) = samples(256, &device)?;
    let mut optimizer = AdamW::new_lr(variables.all_vars(), 0.05)?;
    for step in 0..=60 {
        let loss = loss::cross_entropy(&network.forward(&points)?, &labels)?;
        optimizer.backward_step(&loss)?;
        if step % 10 == 0 {
            println!("step {step:2}: loss {:.4}", loss.to_scalar::<f32>()?);
        }
    }

    let (points, labels) = samples(512, &device)?;
    let is_correct = network.forward(&points)?.argmax(D::Minus1)?.eq(&labels)?;
    let accuracy = is_correct.to_dtype(DType::F32)?.mean_all()?.to_scalar::<f32>()?;
    println!("{:.1}% of new points are classed correctly", 100.0 * accuracy);
    // Guessing would score 0.5. The bound need only be well above that.
    anyhow::ensure!(accuracy > 0.9, "it has not learnt the circle");
    Ok(())
}
