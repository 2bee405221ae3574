//! Draws normally distributed numbers on the GPU, and checks their mean and spread.
//!
//! `cargo redroc run --features rand --example normal`

use redroc::hip::HipContext;
use redroc::rand::RocRand;

const COUNT: usize = 100_001;
const MEAN: f32 = 10.0;
const STD: f32 = 2.0;
/// The share of any normal distribution that lies within one standard deviation of its mean.
const EXPECTED_WITHIN_ONE_STD: f32 = 0.6827;

fn main() -> redroc::Result<()> {
    let stream = HipContext::new(0)?.default_stream();
    let seed = 42;
    let generator = RocRand::new(seed, stream.clone())?;

    let mut samples = stream.alloc_zeros::<f32>(COUNT)?;
    generator.fill_with_normal(&mut samples, MEAN, STD)?;
    let samples = stream.clone_dtoh(&samples)?;

    let mean = average(&samples, |x| x);
    let std = average(&samples, |x| (x - mean).powi(2)).sqrt();
    let share_within_one_std = average(&samples, |x| f32::from((x - MEAN).abs() < STD));
    println!(
        "{COUNT} samples: mean {mean:.3}, standard deviation {std:.3}, {:.1}% within one of the mean",
        share_within_one_std * 100.0
    );

    // With this many samples, each limit is more than four standard errors.
    assert!((mean - MEAN).abs() < 0.03);
    assert!((std - STD).abs() < 0.03);
    assert!((share_within_one_std - EXPECTED_WITHIN_ONE_STD).abs() < 0.01);
    Ok(())
}

/// The mean of `term` over the samples. The sum is in `f64`, so that it loses no digits that matter.
fn average(samples: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    let sum: f64 = samples.iter().map(|&x| f64::from(term(x))).sum();
    (sum / samples.len() as f64) as f32
}
