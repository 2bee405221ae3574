//! Tests rocRAND's distributions with extreme and non-finite parameters, and at the ends of a quasi-random sequence.
//!
//! Normal values are compared with the same generator's standard values, shifted and scaled on the host. Quasi-random
//! values are compared with the exact quantiles of the generator's *words* (its raw outputs of 32 or 64 bits), which
//! the host computes with `libm`. Seeds, and lengths with no comment, are arbitrary.

use half::f16;
use redroc::rand::{Discrete, NormalElement, Quasi, RocRand};
use redroc_tests::assert_refused;
use redroc_tests::awkward::{Format, NOT_FINITE, ORDERS};
use redroc_tests::samples::Expected;

use crate::{assert_poisson, drawn, philox, stream, uniform};

/// The point of a Sobol sequence that comes just before the one with the highest word in the first dimension.
const BEFORE_HIGHEST_WORD: u64 = 0xaaaa_aaa9;

/// A floating-point element type.
pub trait Number: NormalElement + Into<f64> {
    /// The type's range and precision.
    const FORMAT: Format;
    /// Rounds to this type.
    fn narrow(value: f64) -> Self;
}

/// Implements [`Number`] for each row `type: format, narrow;`.
macro_rules! number {
    ($($type:ty: $format:ident, $narrow:expr;)*) => {$(
        impl Number for $type {
            const FORMAT: Format = Format::$format;
            fn narrow(value: f64) -> Self {
                $narrow(value)
            }
        }
    )*};
}

number! {
    f16: F16, f16::from_f64;
    f32: F32, |value| value as f32;
    f64: F64, |value| value;
}

/// The nearest value that `T` holds.
fn rounded<T: Number>(value: f64) -> f64 {
    T::narrow(value).into()
}

/// Each pair of a mean and a deviation must only shift and scale the standard values of the same generator.
fn check_parameters<T: Number>(new_generator: impl Fn() -> RocRand, len: usize) {
    let draw = |mean: f64, std: f64, logarithmic: bool| -> Vec<f64> {
        let generator = new_generator();
        let values: Vec<T> = drawn(&generator, len, |out| match logarithmic {
            true => generator.fill_with_log_normal(out, T::narrow(mean), T::narrow(std)),
            false => generator.fill_with_normal(out, T::narrow(mean), T::narrow(std)),
        });
        values.into_iter().map(Into::into).collect()
    };
    let normal = |mean: f64, std: f64| draw(mean, std, false);
    let log_normal = |mean: f64, std: f64| draw(mean, std, true);
    let standard = normal(0.0, 1.0);
    let Format { epsilon, min_exponent, max_exponent } = T::FORMAT;
    let smallest = 2f64.powi(min_exponent);
    let largest = 2f64.powi(max_exponent);
    // `scales` gives five powers of two across the type's range, and these are near its two ends. `large_mean` below is
    // so large that values which differ by about 1 keep only a third of their bits beside it.
    let [tiny, .., huge] = T::FORMAT.scales();
    // With the last, `std × z` overflows for some values that the mean brings back within range.
    let pairs =
        [(0.0, tiny), (0.0, huge), (T::FORMAT.large_mean(), 1.0), (-huge, 0.0), (-1.5 * largest, 1.5 * largest)];
    for (mean, std) in pairs {
        for (&z, actual) in standard.iter().zip(normal(mean, std)) {
            // The standard value was rounded too. So its error of ε·|z| is scaled by `std`. The terms with `smallest`
            // cover subnormal numbers, whose error is absolute.
            let error = epsilon * std * (z.abs() + smallest) + epsilon * smallest;
            let expected = Expected { value: std.mul_add(z, mean), error };
            // The result must lie between `value − error` and `value + error`, each rounded to `T`. An expected
            // infinity needs the same infinity.
            assert!(expected.admits(actual, rounded::<T>), "{mean:e} + {std:e} × {z} is {actual:e}, not {expected:?}");
        }
    }

    // The log-normal means go up to where the exponential overflows, and down to where it underflows.
    let edge = largest.ln().round();
    for (mean, std) in [(0.0, tiny), (2.0, 0.0), (edge, 1.0), (-edge, 1.0), (huge, 1.0), (-huge, 1.0)] {
        for (&z, actual) in standard.iter().zip(log_normal(mean, std)) {
            // The exponent's absolute error becomes a relative one. That error is about ε times the exponent's terms.
            // Both 2s are margins, which must cover the error of `exp` itself.
            let slack = 2.0 * epsilon * (2.0 + mean.abs() + std * z.abs());
            let [low, high] = [-slack, slack].map(|slack| rounded::<T>((mean + std * z + slack).exp()));
            // A result that may be subnormal is also allowed to be zero.
            let is_flushed = actual == 0.0 && low < smallest;
            assert!((low..=high).contains(&actual) || is_flushed, "exp({mean:e} + {std:e} × {z}) is {actual:e}");
        }
    }
}

#[test]
fn extreme_parameters_only_shift_and_scale() {
    check_parameters::<f16>(|| philox(1), 130);
    check_parameters::<f32>(|| philox(1), 130);
    check_parameters::<f64>(|| philox(1), 130);
}

#[test]
#[ignore = "slow: every length"]
fn whole_sweep_of_parameters() {
    let sobol = || RocRand::quasi(Quasi::Sobol32, 1, stream()).unwrap();
    // Lengths around 32, 64 and 128.
    for len in ORDERS {
        check_parameters::<f32>(|| philox(2), len);
        check_parameters::<f16>(sobol, len);
        check_parameters::<f32>(sobol, len);
        check_parameters::<f64>(sobol, len);
    }
}

#[test]
fn parameters_that_are_not_finite_are_refused() {
    fn check<T: Number>(generator: &RocRand) {
        let out = &mut generator.stream().alloc_zeros::<T>(4).unwrap();
        let one = T::narrow(1.0);
        for bad in NOT_FINITE.map(T::narrow) {
            assert_refused(generator.fill_with_normal(out, bad, one), &["`mean`", "finite"]);
            assert_refused(generator.fill_with_normal(out, one, bad), &["`std`", "finite"]);
            assert_refused(generator.fill_with_log_normal(out, bad, one), &["`mean`", "finite"]);
            assert_refused(generator.fill_with_log_normal(out, one, bad), &["`std`", "finite"]);
        }
    }
    let generator = &philox(3);
    check::<f16>(generator);
    check::<f32>(generator);
    check::<f64>(generator);
    for bad in NOT_FINITE {
        assert_refused(
            generator.fill_with_poisson(&mut generator.stream().alloc_zeros(4).unwrap(), bad),
            &["`lambda`"],
        );
        assert_refused(Discrete::new(generator.stream(), &[1.0, bad], 0), &["`weights[1]`", "finite"]);
    }
}

#[test]
fn counts_follow_their_parameters_at_any_scale() {
    let generator = &philox(4);
    let weighted = |scale: f64| {
        let generator = philox(5);
        let table = Discrete::new(generator.stream(), &[scale, 0.0, 3.0 * scale], 0).unwrap();
        drawn(&generator, 130, |out| generator.fill_with_discrete(out, &table))
    };
    // With weights of 1, 0 and 3, the lowest quarter of the words choose 0 and the rest choose 2.
    let words = uniform::<u32>(&philox(5), 130);
    let expected = Vec::from_iter(words.into_iter().map(|word| if word < 1 << 30 { 0 } else { 2 }));
    for scale in Format::F64.scales() {
        assert_eq!(weighted(scale), expected, "{scale:e}");
    }
    // Means of about 2⁻⁸⁹⁵ and 2⁻⁸⁴, at which every count is zero.
    for lambda in [Format::F64.scales()[0], Format::F32.scales()[1]] {
        assert_eq!(drawn(generator, 130, |out| generator.fill_with_poisson(out, lambda)), [0; 130]);
    }
    // The counts' mean and variance must each be within five standard errors of λ.
    for lambda in [31.0, 64.0, 130.0, Format::F32.large_mean()] {
        assert_poisson(&drawn(generator, 4000, |out| generator.fill_with_poisson(out, lambda)), lambda);
    }
}

/// The standard normal value of the middle of a word's share of the unit interval, by bisection.
pub fn normal_quantile(word: u64, bits: i32) -> f64 {
    // The distribution is symmetric, so the search is in the nearer tail, where probabilities keep their precision.
    let complement = !word & (u64::MAX >> (64 - bits));
    let tail = (word.min(complement) as f64 + 0.5) * 2f64.powi(-bits);
    // Even a 64-bit word's quantile is below 10, and 64 halvings exhaust the precision of `f64`.
    let mut range = 0.0..10.0;
    for _ in 0..64 {
        let middle: f64 = (range.start + range.end) / 2.0;
        let is_too_near = libm::erfc(middle / std::f64::consts::SQRT_2) / 2.0 > tail;
        range = if is_too_near { middle..range.end } else { range.start..middle };
    }
    if word < complement { -range.start } else { range.start }
}

/// The first point has the lowest word, so the two offsets reach both ends of the unit interval.
#[test]
fn quasi_random_normal_values_are_the_quantiles_of_their_words() {
    fn check<T: Number>(sequence: Quasi, offset: u64) {
        let generator = || {
            let mut generator = RocRand::quasi(sequence, 2, stream()).unwrap();
            generator.set_offset(offset).unwrap();
            generator
        };
        // Two generators start at the same point: one gives the raw words, and the other the normal values. 66 values
        // are 33 points of 2 dimensions.
        let (words, bits) = match sequence {
            Quasi::Sobol32 => (uniform::<u32>(&generator(), 66).into_iter().map(u64::from).collect(), 32),
            _ => (uniform::<u64>(&generator(), 66), 64),
        };
        let generator = generator();
        let values: Vec<T> =
            drawn(&generator, 66, |out| generator.fill_with_normal(out, T::narrow(0.0), T::narrow(1.0)));
        for (word, actual) in words.into_iter().zip(values) {
            let value = normal_quantile(word, bits);
            // The probability is rounded, and its quantile is good to a few roundings. The 8 is a margin for those, in
            // units of the ε of `f32` or of `f64`.
            let error = 8.0 * T::FORMAT.epsilon.min(f32::EPSILON.into()) * (1.0 + value.abs());
            let actual: f64 = actual.into();
            assert!(Expected { value, error }.admits(actual, rounded::<T>), "{word:#x} gives {actual}, not {value}");
        }
    }
    for sequence in [Quasi::Sobol32, Quasi::Sobol64] {
        for offset in [0, BEFORE_HIGHEST_WORD] {
            check::<f16>(sequence, offset);
            check::<f32>(sequence, offset);
            check::<f64>(sequence, offset);
        }
    }
}

/// Checks quasi-random Poisson counts against the cumulative distribution, at both ends of the unit interval.
///
/// Each count's share of the interval must meet that of the word that it was made from.
fn check_poisson_quantiles(sequence: Quasi, lambda: f64) {
    // Counts more than nine standard deviations from the mean are too rare for any word to reach. The added 9 is a
    // margin for small means, whose upper tail is longer.
    let reach = 9.0 * lambda.sqrt() + 9.0;
    let first = (lambda - reach).max(0.0) as u32;
    let probabilities = (first..(lambda + reach) as u32)
        .map(f64::from)
        // The Poisson probability λᵏ·exp(−λ)/k! of the count k, through its logarithm.
        .map(|count| (count * lambda.ln() - lambda - libm::lgamma(count + 1.0)).exp());
    // The probability of a count below `first + index`.
    let mut below: Vec<f64> = vec![0.0];
    for probability in probabilities {
        below.push(below[below.len() - 1] + probability);
    }
    let total = below[below.len() - 1];

    // The share of one 32-bit word.
    let step = 2f64.powi(-32);
    for offset in [0, BEFORE_HIGHEST_WORD] {
        let generator = || {
            let mut generator = RocRand::quasi(sequence, 2, stream()).unwrap();
            generator.set_offset(offset).unwrap();
            generator
        };
        let words = uniform::<u32>(&generator(), 130);
        let generator = generator();
        let counts = drawn(&generator, 130, |out| generator.fill_with_poisson(out, lambda));
        for (word, count) in words.into_iter().zip(counts) {
            let middle = (f64::from(word) + 0.5) * step;
            // The terms of each exponent above are as large as λ ln λ, and cancel.
            let slack = step + f64::EPSILON * lambda * lambda.ln() * middle.min(1.0 - middle);
            let index = (count - first) as usize;
            let share = below[index] / total - slack..=below[index + 1] / total + slack;
            assert!(share.contains(&middle), "{sequence:?} at {lambda}: {middle} gives {count}, which has {share:?}");
        }
    }
}

#[test]
fn quasi_random_counts_are_the_quantiles_of_their_words() {
    for sequence in [Quasi::Sobol32, Quasi::Sobol64] {
        // rocRAND's table serves means up to 4000. redroc uses its own from 3990 to just under 4000, and above 4000.
        [130.0, 3995.0, 4000.0, 4000.5, 1e5].into_iter().for_each(|lambda| check_poisson_quantiles(sequence, lambda));
    }
}

#[test]
#[ignore = "slow: every sequence, up to the largest mean"]
fn whole_sweep_of_quasi_random_counts() {
    for sequence in [Quasi::Sobol32, Quasi::Sobol64, Quasi::ScrambledSobol32, Quasi::ScrambledSobol64] {
        [31.0, 4001.0, 1e7, 2e9].into_iter().for_each(|lambda| check_poisson_quantiles(sequence, lambda));
    }
}
