//! Tests a rocRAND generator's place in its sequence: seeds, offsets and dimensions, and what one fill leaves for the
//! next.
//!
//! The expected values are the known first values of Philox and Sobol, or what the same generator gave before.
//! `uniform` downloads the next uniform values, and `drawn` what any fill writes. Seeds other than 0 are arbitrary.

use redroc::rand::{Pseudo, Quasi, RocRand};
use redroc_tests::isolated;

use crate::{assert_poisson, drawn, philox, stream, uniform};

#[test]
fn a_seed_starts_its_sequence_again() {
    for algorithm in [Pseudo::Philox4x32, Pseudo::Mtgp32] {
        // The seed is 1.
        let mut generator = RocRand::pseudo(algorithm, 1, stream()).unwrap();
        let first = uniform::<u32>(&generator, 9);
        generator.set_seed(2).unwrap();
        let mut other = generator.stream().alloc_zeros::<u32>(9).unwrap();
        generator.fill_with_uniform(&mut other).unwrap();
        generator.set_seed(1).unwrap();
        assert_eq!(uniform::<u32>(&generator, 9), first);
        assert_ne!(generator.stream().clone_dtoh(&other).unwrap(), first);
    }
}

#[test]
fn new_dimensions_start_again_at_the_offset() {
    // The sequence starts with one dimension.
    let mut generator = RocRand::quasi(Quasi::Sobol32, 1, stream()).unwrap();
    generator.set_offset(2).unwrap();
    // Points 2 and 3 are (¾, ¼) and (¼, ¾), here in 256ths.
    assert_eq!(uniform::<u8>(&generator, 2), [192, 64]);
    generator.set_dimensions(2).unwrap();
    assert_eq!(generator.dimensions(), 2);
    // A fill has every point's first coordinate, and then every point's second.
    assert_eq!(uniform::<u8>(&generator, 4), [192, 64, 64, 192]);
}

#[test]
fn an_empty_fill_does_not_move_the_sequence() {
    let generator = philox(0);
    uniform::<u64>(&generator, 0);
    drawn(&generator, 0, |out| generator.fill_with_normal(out, 0.0f32, 1.0));
    drawn(&generator, 0, |out| generator.fill_with_log_normal(out, 0.0f64, 1.0));
    drawn(&generator, 0, |out| generator.fill_with_poisson(out, 1.0));
    // Philox's first word for a seed of zero.
    assert_eq!(uniform::<u32>(&generator, 1), [0x6627_e8d5]);
}

#[test]
fn no_spread_gives_the_mean() {
    let generator = philox(0);
    assert_eq!(drawn(&generator, 3, |out| generator.fill_with_normal(out, 2.5f32, 0.0)), [2.5; 3]);
}

#[test]
fn poisson_means_may_alternate_on_a_busy_stream() {
    isolated(&[], || {
        let generator = philox(5);
        let stream = generator.stream();
        let mut fills = [2.0, 300.0, 2.0].map(|lambda| (lambda, stream.alloc_zeros(1001).unwrap()));
        drawn(&generator, 1, |out| generator.fill_with_poisson(out, 2.0));
        // rocRAND keeps one table of probabilities, for the latest mean. Each fill is still queued behind a sleeping
        // callback when the next asks for another mean, and must not end up sampling that one's table.
        for (lambda, out) in &mut fills {
            stream.add_callback(|| std::thread::sleep(std::time::Duration::from_millis(100))).unwrap();
            generator.fill_with_poisson(out, *lambda).unwrap();
        }
        // The counts' mean and variance must each be within five standard errors of their own λ.
        fills.iter().for_each(|(lambda, out)| assert_poisson(&stream.clone_dtoh(out).unwrap(), *lambda));
    });
}

#[test]
fn the_ends_of_a_quasi_random_sequence_give_finite_normal_values() {
    for sequence in [Quasi::Sobol32, Quasi::Sobol64] {
        let mut generator = RocRand::quasi(sequence, 1, stream()).unwrap();
        // The points nearest to 0 and to 1, where the normal quantile tends to infinity. The Gray code of 0xaaaa_aaaa,
        // which selects that point's bits, is all ones.
        for offset in [0, 0xaaaa_aaaa] {
            generator.set_offset(offset).unwrap();
            let single = drawn(&generator, 1, |out| generator.fill_with_normal(out, 0.0f32, 1.0))[0];
            generator.set_offset(offset).unwrap();
            let double = drawn(&generator, 1, |out| generator.fill_with_normal(out, 0.0f64, 1.0))[0];
            assert!(single.is_finite() && double.is_finite(), "{single} {double}");
        }
    }
}
