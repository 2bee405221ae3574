//! Tests rocRAND's generators with arguments at and beyond what is allowed. Those beyond must be refused by name, and
//! those at the limit must give known values or the right moments, with no access outside the buffer.
//!
//! Seeds and numbers of rounds are arbitrary. The number in `RocRand::pseudo` is a seed, and the one in
//! `RocRand::quasi` is the number of dimensions.

use half::f16;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use redroc::ErrorKind;
use redroc::hip::{HipViewMut, Pod};
use redroc::rand::{Pseudo, Quasi, RocRand};
use redroc_tests::{assert_refused, isolated};

use crate::{assert_poisson, drawn, philox, stream, uniform};

/// The variables of a child process whose buffers are neither cached nor rounded up, so that a stray access faults.
const DIRECT: &[(&str, &str)] = &[("REDROC_ALLOCATOR", "direct")];

#[test]
fn bad_parameters_are_refused_by_name() {
    let generator = philox(0);
    let mut floats = generator.stream().alloc_zeros::<f64>(4).unwrap();
    for bad in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        assert_refused(generator.fill_with_normal(&mut floats, bad, 1.0), &["fill_with_normal", "`mean`"]);
        assert_refused(generator.fill_with_log_normal(&mut floats, 0.0, bad), &["fill_with_log_normal", "`std`"]);
    }
    assert_refused(generator.fill_with_normal(&mut floats, 0.0, -1.0), &["`std` is -1"]);
    // The largest mean is 2e9, which keeps every likely count within a C `int`.
    for bad in [f64::NAN, f64::INFINITY, 0.0, -1.0, 2.1e9] {
        let refused = generator.fill_with_poisson(&mut floats.reinterpret_mut().unwrap(), bad);
        assert_refused(refused, &["fill_with_poisson", "`lambda`"]);
    }
}

#[test]
fn settings_that_a_generator_lacks_are_refused() {
    assert_refused(philox(0).set_dimensions(2), &["set_dimensions", "quasi-random"]);
    let mut twister = RocRand::pseudo(Pseudo::Mtgp32, 1, stream()).unwrap();
    assert_eq!(assert_refused(twister.set_offset(1), &["Mtgp32", "`offset`"]).kind(), ErrorKind::Unsupported);

    let mut sobol = RocRand::quasi(Quasi::Sobol32, 1, stream()).unwrap();
    assert_refused(sobol.set_seed(1), &["set_seed", "`seed`"]);
    let mut wide = sobol.stream().alloc_zeros::<u64>(2).unwrap();
    assert_refused(sobol.fill_with_uniform(&mut wide), &["`out`", "Sobol32", "64-bit"]);
    // rocRAND has tables for 20,000 dimensions. The last would pass for 1 if it were cut to 32 bits.
    for bad in [0, 20_001, (1 << 32) + 1] {
        assert_refused(sobol.set_dimensions(bad), &["set_dimensions", "`dimensions`"]);
        assert_refused(RocRand::quasi(Quasi::Sobol64, bad, stream()), &["RocRand::quasi", "`dimensions`"]);
    }
}

#[test]
fn a_quasi_random_sequence_ends_rather_than_repeats() {
    let mut sobol = RocRand::quasi(Quasi::Sobol64, 1, stream()).unwrap();
    // rocRAND counts points in 32 bits, so a sequence has 2³² of them. This starts three before the end.
    assert_refused(sobol.set_offset(1 << 32), &["set_offset", "`offset`"]);
    sobol.set_offset((1 << 32) - 3).unwrap();
    // `uniform` downloads the next values. This uses up two of the three points, whose values do not matter.
    uniform::<u64>(&sobol, 2);
    let mut two = sobol.stream().alloc_zeros::<u64>(2).unwrap();
    assert_refused(sobol.fill_with_uniform(&mut two), &["`out` holds 2 points", "only 1 more"]);
    // The refused fill took nothing, so the last point is still there. It is 2⁻³², as a fraction of 2⁶⁴.
    assert_eq!(uniform::<u64>(&sobol, 1), [1 << 32]);
    sobol.set_offset(0).unwrap();
    assert_eq!(uniform::<u64>(&sobol, 2), [0, 1 << 63]);
}

#[test]
fn the_last_dimension_has_tables() {
    let sobol = RocRand::quasi(Quasi::Sobol32, 20_000, stream()).unwrap();
    // 20,000 is the most dimensions allowed. A fill has both points' coordinates for one dimension after another, and
    // in every dimension they are 0 and ½.
    assert_eq!(uniform::<u32>(&sobol, 40_000), [0, 1 << 31].repeat(20_000));
}

#[test]
fn extreme_poisson_means_stay_inside_their_tables() {
    isolated(DIRECT, || {
        let generator = philox(9);
        assert_eq!(drawn(&generator, 99, |out| generator.fill_with_poisson(out, 1e-300)), [0; 99]);
        let mut out = generator.stream().alloc_zeros(20_001).unwrap();
        // rocRAND samples a table for a mean of up to 4000, and rounds a normal value above that. From 3990 to just
        // under 4000 it could overrun that table, so redroc uses its own. 2e9 is the largest mean allowed.
        for lambda in [0.01, 3989.9, 3999.75, 4000.0, 4000.5, 2e9] {
            generator.fill_with_poisson(&mut out, lambda).unwrap();
            assert_poisson(&generator.stream().clone_dtoh(&out).unwrap(), lambda);
        }
    });
}

/// Fills a view that ends where its allocation does, so that an overrun faults. What precedes it must stay zero.
///
/// A length that is no whole number of points must be refused, with nothing written.
fn fill_arbitrary_view<T: Pod>(
    generator: &RocRand,
    random: &mut SmallRng,
    fill: impl FnOnce(&mut HipViewMut<T>) -> redroc::Result<()>,
) {
    let dimensions = generator.dimensions();
    // Half of the views are tiny. Four in five are sure to hold whole points, and each starts up to 16 elements in.
    let most = if random.random() { 4 } else { 70 };
    let len = random.random_range(0..most) * if random.random_bool(0.8) { dimensions } else { 1 };
    let skip = random.random_range(0..17);
    let mut buffer = generator.stream().alloc_zeros::<T>(skip + len).unwrap();
    let filled = fill(&mut buffer.slice_mut(skip..).unwrap());
    let values = generator.stream().clone_dtoh(&buffer).unwrap();
    let untouched = if len % dimensions == 0 {
        filled.unwrap();
        skip
    } else {
        assert_refused(filled, &[&format!("`out` holds {len} elements"), &format!("{dimensions} dimensions")]);
        skip + len
    };
    assert!(bytemuck::cast_slice::<T, u8>(&values[..untouched]).iter().all(|&byte| byte == 0));
}

/// Fills one arbitrary view, with a random distribution and element type.
fn fill_arbitrarily(generator: &RocRand, random: &mut SmallRng) {
    match random.random_range(0..8) {
        0 => fill_arbitrary_view::<u8>(generator, random, |out| generator.fill_with_uniform(out)),
        1 => fill_arbitrary_view::<u16>(generator, random, |out| generator.fill_with_uniform(out)),
        2 => fill_arbitrary_view::<f64>(generator, random, |out| generator.fill_with_uniform(out)),
        3 => fill_arbitrary_view(generator, random, |out| generator.fill_with_normal(out, f16::ONE, f16::ONE)),
        4 => fill_arbitrary_view(generator, random, |out| generator.fill_with_normal(out, 1.0f32, 1.0)),
        5 => fill_arbitrary_view(generator, random, |out| generator.fill_with_log_normal(out, 1.0f64, 1.0)),
        6 => fill_arbitrary_view(generator, random, |out| generator.fill_with_poisson(out, 20.0)),
        _ => fill_arbitrary_view::<u32>(generator, random, |out| generator.fill_with_uniform(out)),
    }
}

#[test]
fn arbitrary_views_are_filled_within_bounds_or_refused() {
    isolated(DIRECT, || {
        let mut random = SmallRng::seed_from_u64(4);
        let rounds_of_each =
            [(Pseudo::Philox4x32, 30), (Pseudo::Threefry2x64, 15), (Pseudo::Mrg32k3a, 60), (Pseudo::Mtgp32, 30)];
        for (algorithm, rounds) in rounds_of_each {
            let generator = RocRand::pseudo(algorithm, random.random(), stream()).unwrap();
            (0..rounds).for_each(|_| fill_arbitrarily(&generator, &mut random));
        }
        for sequence in [Quasi::Sobol32, Quasi::Sobol64, Quasi::ScrambledSobol32, Quasi::ScrambledSobol64] {
            let mut generator = RocRand::quasi(sequence, 1, stream()).unwrap();
            for _ in 0..100 {
                generator.set_dimensions(random.random_range(1..8)).unwrap();
                // Anywhere that leaves room for the fill before the sequence ends, at 2³² points.
                generator.set_offset(random.random_range(0..(1 << 32) - 100)).unwrap();
                fill_arbitrarily(&generator, &mut random);
            }
        }
    });
}

/// A quasi-random normal fill first draws *words*, the generator's raw outputs: 32 bits for `Sobol32`, and 64 for
/// `Sobol64`. Words of the same size as the elements are drawn in place.
#[test]
fn a_quasi_random_normal_fill_needs_no_scratch_if_its_words_fit_its_elements() {
    isolated(DIRECT, || {
        let stream = stream();
        let mut singles = stream.alloc_zeros::<f32>(1024).unwrap();
        let mut doubles = stream.alloc_zeros::<f64>(1024).unwrap();
        let narrow = RocRand::quasi(Quasi::Sobol32, 1, stream.clone()).unwrap();
        let wide = RocRand::quasi(Quasi::Sobol64, 1, stream.clone()).unwrap();
        let peak = || stream.context().allocator_stats().peak_in_use;
        let before = peak();
        narrow.fill_with_normal(&mut singles, 0.0, 1.0).unwrap();
        wide.fill_with_log_normal(&mut doubles, 0.0, 1.0).unwrap();
        assert_eq!(peak(), before);
    });
}

#[test]
#[ignore = "needs an unpatched HIP, on a gfx1031 or gfx1103"]
fn a_gpu_with_a_stand_in_is_told_the_override() {
    assert_refused(RocRand::new(1, stream()), &["no kernels", "HSA_OVERRIDE_GFX_VERSION=", "REDROC_SKIP_CHECKS=1"]);
}
