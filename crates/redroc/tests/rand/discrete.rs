//! Tests random values that are drawn by weight, against a linear search on the host and against exact shares.
//!
//! `Discrete::new(stream, weights, first)` gives the value `first + i` with a probability in proportion to
//! `weights[i]`. Each value takes one *word*, a raw output of the generator. `philox_words` computes the Philox
//! generator's words on the host.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use redroc::hip::HipContext;
use redroc::rand::{Discrete, Quasi, RocRand};
use redroc_tests::{assert_refused, isolated};

use crate::published::philox_words;
use crate::{drawn, philox, stream};

/// The index that a word falls on, when the weights are laid end to end.
fn pick(weights: &[f64], word: u32) -> u32 {
    let fraction = (f64::from(word) + 0.5) / 2f64.powi(32);
    let mut rest = fraction * weights.iter().sum::<f64>();
    for (index, weight) in (0..).zip(weights) {
        rest -= weight;
        if rest < 0.0 {
            return index;
        }
    }
    panic!("{word} falls beyond the last weight");
}

#[test]
fn arbitrary_weights_and_views_match_a_search_on_the_host() {
    isolated(&[("REDROC_ALLOCATOR", "direct")], || {
        let generator = philox(8);
        let mut words = philox_words(8);
        let mut random = SmallRng::seed_from_u64(1);
        let stream = generator.stream();
        // The counts of weights are arbitrary. The direct allocator's buffers are exact, so a search that strays
        // faults.
        for count in [1, 2, 3, 7, 64, 257, 1000] {
            // About a quarter of the weights are zero, but never all.
            let mut weights: Vec<f64> = (0..count).map(|_| random.random_range(-1.0..3.0f64).max(0.0)).collect();
            weights[random.random_range(0..count)] = 1.0;
            // The last value is the largest that fits.
            let first = u32::MAX - (count as u32 - 1);
            let distribution = Discrete::new(stream, &weights, first).unwrap();
            for len in [0, random.random_range(1..600)] {
                // The view starts after four elements, which must stay zero.
                let mut buffer = stream.alloc_zeros(4 + len).unwrap();
                generator.fill_with_discrete(&mut buffer.slice_mut(4..).unwrap(), &distribution).unwrap();
                let values = words.by_ref().take(len).map(|word| first + pick(&weights, word));
                assert_eq!(stream.clone_dtoh(&buffer).unwrap(), [0; 4].into_iter().chain(values).collect::<Vec<_>>());
            }
        }
    });
}

#[test]
fn a_buffer_longer_than_the_grid_is_filled() {
    let generator = philox(2);
    // A launch has at most 2²⁰ threads, so three of them take a second element.
    let len = (1 << 20) + 3;
    let weights = [1.0, 2.0];
    let distribution = Discrete::new(generator.stream(), &weights, 0).unwrap();
    // `drawn` gives what the fill writes to a new buffer.
    let values = drawn(&generator, len, |out| generator.fill_with_discrete(out, &distribution));
    assert!(values.iter().all(|&value| value < 2));
    // The mean, variance and kurtosis of a coin that gives 1 two times in three. The first two must be met within five
    // standard errors.
    crate::assert_moments("discrete", values.into_iter().map(f64::from), 2.0 / 3.0, 2.0 / 9.0, 1.5);
}

#[test]
fn a_quasi_random_sequence_gives_exact_shares_of_any_scale() {
    let generator = RocRand::quasi(Quasi::Sobol32, 1, stream()).unwrap();
    // With the second scale the weights' sum overflows, and the third is the smallest subnormal number.
    for scale in [1.0, f64::MAX / 4.0, 5e-324] {
        let weights = [0.0, 1.0, 0.0, 4.0, 3.0, 0.0].map(|weight| weight * scale);
        // The six weights are those of the values 10 to 15.
        let distribution = Discrete::new(generator.stream(), &weights, 10).unwrap();
        let values = drawn(&generator, 64, |out| generator.fill_with_discrete(out, &distribution));
        // Each aligned run of 64 Sobol points has one point in every 64th of the interval.
        let counts = [10, 11, 12, 13, 14, 15].map(|value| values.iter().filter(|&&seen| seen == value).count());
        assert_eq!(counts, [0, 8, 0, 32, 24, 0]);
    }
}

#[test]
fn bad_weights_are_refused() {
    let stream = stream();
    for bad in [-1.0, f64::NAN, f64::INFINITY] {
        assert_refused(Discrete::new(&stream, &[1.0, bad], 0), &["Discrete::new", "`weights[1]`"]);
    }
    assert_refused(Discrete::new(&stream, &[], 0), &["`weights`", "above zero"]);
    assert_refused(Discrete::new(&stream, &[0.0, 0.0], 0), &["`weights`", "above zero"]);
    assert_refused(Discrete::new(&stream, &[1.0, 1.0], u32::MAX), &["`first`"]);
}

#[test]
fn a_distribution_on_another_gpu_is_refused() {
    let on_second_gpu = Discrete::new(&HipContext::new(1).unwrap().default_stream(), &[1.0], 0).unwrap();
    let generator = philox(0);
    let mut out = generator.stream().alloc_zeros(1).unwrap();
    assert_refused(generator.fill_with_discrete(&mut out, &on_second_gpu), &["`distribution` is on GPU 1"]);
}
