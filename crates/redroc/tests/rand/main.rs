//! Tests `redroc::rand` through the real rocRAND, AMD's GPU library of random numbers. Run it with
//! `cargo redroc --gpus 2 test --features rand`.
//!
//! There are three kinds of reference: the generators' published definitions ([`published`] and [`twister`]), rocRAND's
//! own generator for the CPU ([`host`]), and each distribution's moments and quantiles. A *word* is a generator's raw
//! output of 32 or 64 bits. Every generator is seeded, so a statistical check gives the same answer on each run.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each raw call is given a buffer made beside it")]

#[path = "../common/mod.rs"]
mod common;
mod discrete;
mod distributions;
mod hiprand;
mod host;
mod limits;
mod published;
mod sequences;
mod sharing;
mod sweep;
mod twister;

use common::handles::stream;
use redroc::hip::{HipSlice, Pod};
use redroc::rand::{RocRand, UniformElement};

/// The default generator, Philox4x32-10, on a new stream.
fn philox(seed: u64) -> RocRand {
    RocRand::new(seed, stream()).unwrap()
}

/// What `fill` writes to a new buffer.
#[track_caller]
fn drawn<T: Pod>(generator: &RocRand, len: usize, fill: impl FnOnce(&mut HipSlice<T>) -> redroc::Result<()>) -> Vec<T> {
    let mut out = generator.stream().alloc_zeros(len).unwrap();
    fill(&mut out).unwrap();
    generator.stream().clone_dtoh(&out).unwrap()
}

/// The next `len` uniform values. For an integer type these are the generator's raw bits.
#[track_caller]
fn uniform<T: UniformElement>(generator: &RocRand, len: usize) -> Vec<T> {
    drawn(generator, len, |out| generator.fill_with_uniform(out))
}

/// Asserts that the mean and variance are within five standard errors, given the distribution's kurtosis. Right values
/// fail such a check for fewer than one seed in a million, if the estimates are about normal.
#[track_caller]
fn assert_moments(what: &str, values: impl IntoIterator<Item = f64>, mean: f64, variance: f64, kurtosis: f64) {
    let values: Vec<f64> = values.into_iter().collect();
    let n = values.len() as f64;
    let seen_mean = values.iter().sum::<f64>() / n;
    let seen_variance = values.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / n;

    let mean_error = (variance / n).sqrt();
    let variance_error = variance * ((kurtosis - 1.0) / n).sqrt();
    assert!((seen_mean - mean).abs() < 5.0 * mean_error, "{what}: mean {seen_mean}, not {mean}");
    assert!(
        (seen_variance - variance).abs() < 5.0 * variance_error,
        "{what}: variance {seen_variance}, not {variance}"
    );
}

/// Asserts the moments of a Poisson distribution: its mean and variance are λ, and its kurtosis is 3 + 1/λ.
#[track_caller]
fn assert_poisson(counts: &[u32], lambda: f64) {
    let values = counts.iter().map(|&count| f64::from(count));
    assert_moments(&format!("Poisson {lambda}"), values, lambda, lambda, 3.0 + 1.0 / lambda);
}
