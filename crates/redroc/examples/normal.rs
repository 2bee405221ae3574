//! Draws normally distributed numbers on the GPU, and checks their mean and spread.
//!
//! `cargo redroc run --features rand --example normal`

use redroc::hip::HipContext;
use redroc::rand::RocRand;

const COUNT: usize = 100_001;
const MEAN: f32 = 10.0;
const STD: f32 = 2.0;

fn main() -> redroc::Result<()> {
    let stream = HipContext::new(0)?.default_stream();
    let generator = RocRand::new(42, stream.clone())?;

    let mut samples = stream.alloc_zeros::<f32>(COUNT)?;
    generator.fill_with_normal(&mut samples, MEAN, STD)?;
    let samples = stream.clone_dtoh(&samples)?;

    let average =
        |of: &dyn Fn(f32) -> f32| (samples.iter().map(|&x| f64::from(of(x))).sum::<f64>() / COUNT as f64) as f32;
    let mean = average(&|x| x);
    let std = average(&|x| (x - mean).powi(2)).sqrt();
    let near = average(&|x| f32::from((x - MEAN).abs() < STD));
    println!(
        "{COUNT} samples: mean {mean:.3}, standard deviation {std:.3}, {:.1}% within one of the mean",
        near * 100.0
    );

    assert!((mean - MEAN).abs() < 0.03 && (std - STD).abs() < 0.03 && (near - 0.6827).abs() < 0.01);
    Ok(())
}
