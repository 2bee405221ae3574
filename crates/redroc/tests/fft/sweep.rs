//! Tests each kind of rocFFT transform on awkward data: extreme scales, a large mean, constants, NaN and infinities.
//!
//! The reference is the DFT's defining sum, in `f64`, and [`check_signal`] derives the error bound. A batch has the
//! awkward signal between two *ordinary* ones, random from −1 to 1, whose results it must not disturb. `samples` makes
//! the awkward signals from an ordinary one.
//!
//! rocFFT uses Bluestein's algorithm, a convolution by three longer transforms, for lengths with a large prime factor,
//! such as 19, 31 and 127. `ORDERS` and the other long lengths lie on both sides of 32, 64 and 128.

use std::f64::consts::TAU;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use redroc::fft::{Complex, Field, Real, Transform, f16};
use redroc_tests::assert_refused;
use redroc_tests::awkward::{Format, ORDERS};
use redroc_tests::samples::{Expected, samples};

use crate::host::{C64, Element};
use crate::several_gpus::{execute, gpus};
use crate::stream;

// The sign of the exponent in each direction.
const FORWARD: f64 = -1.0;
const INVERSE: f64 = 1.0;

/// The transform of a packed signal with these lengths, by its definition.
fn direct_dft(signal: &[C64], lengths: &[usize], direction: f64) -> Vec<C64> {
    // The phase between input `from` and output `to`, in whole turns, summed over the axes.
    let turns = |mut from: usize, mut to: usize| {
        let mut turns = 0.0;
        for &length in lengths.iter().rev() {
            // The product of the two indices along this axis, modulo its length, as a fraction of a turn.
            turns += (from % length * (to % length) % length) as f64 / length as f64;
            from /= length;
            to /= length;
        }
        turns
    };
    let output = |to| signal.iter().enumerate().map(|(from, x)| x * C64::cis(direction * TAU * turns(from, to))).sum();
    (0..signal.len()).map(output).collect()
}

/// The whole spectrum of a real signal of this length, from its first half.
fn mirrored(half: &[C64], length: usize) -> Vec<C64> {
    (0..length).map(|index| if index < half.len() { half[index] } else { half[length - index].conj() }).collect()
}

/// Checks a transform on one GPU, with every awkward signal.
fn check<I: Element, O: Element>(transform: Transform<I, O>, direction: f64, format: Format) {
    let stream = stream();
    let plan = transform.clone().batch(3).plan(&stream).unwrap();
    check_batches(transform, direction, format, |signals| {
        let mut output = stream.alloc_zeros::<O>(plan.output_len()).unwrap();
        plan.execute(&mut stream.clone_htod(signals).unwrap(), &mut output).unwrap();
        stream.clone_dtoh(&output).unwrap()
    });
}

/// The same on two GPUs. The input and the output are each cut in two along their own axis, where axis 0 is the batch.
fn check_distributed<I: Element, O: Element>(
    transform: Transform<I, O>,
    direction: f64,
    format: Format,
    [input_axis, output_axis]: [usize; 2],
) {
    let batched = transform.clone().batch(3);
    let from = Field::split(&batched.input_shape(), input_axis, &gpus()).unwrap();
    let to = Field::split(&batched.output_shape(), output_axis, &gpus()).unwrap();
    let plan = batched.plan_distributed(&from, &to).unwrap();
    check_batches(transform, direction, format, |signals| execute(&batched, &plan, [&from, &to], signals));
}

/// Checks a batch for each awkward signal. `run` does the transform on a packed batch of three.
fn check_batches<I: Element, O: Element>(
    transform: Transform<I, O>,
    direction: f64,
    format: Format,
    run: impl Fn(&[I]) -> Vec<O>,
) {
    let signal_shape = if O::IS_REAL { transform.output_shape() } else { transform.input_shape() };
    let lengths = &signal_shape[1..];
    let length: usize = lengths.iter().product();
    let input_len: usize = transform.input_shape().iter().product();
    let output_len: usize = transform.output_shape().iter().product();

    // Makes an input from alternating real and imaginary parts.
    let to_signal = |parts: &[f64]| -> Vec<I> {
        // A real signal's spectrum is real at zero frequency and at the highest.
        let is_real = |index: usize| O::IS_REAL && (2 * index).is_multiple_of(length);
        let element = |(index, pair): (usize, &[f64])| C64::new(pair[0], if is_real(index) { 0.0 } else { pair[1] });
        parts.chunks(2).enumerate().map(element).map(I::narrow).collect()
    };
    let mut rng = SmallRng::seed_from_u64(8);
    let ordinary = Vec::from_iter((0..2 * input_len).map(|_| rng.random_range(-1.0..1.0)));

    for sample in samples(format, &ordinary) {
        let signals = [to_signal(&ordinary), to_signal(&sample.values), to_signal(&ordinary)];
        let output = run(&signals.concat());
        for (signal, output) in signals.iter().zip(output.chunks(output_len)) {
            let what = format!("{} in {transform:?}", sample.name);
            let signal = Vec::from_iter(signal.iter().map(|x| x.widen()));
            // A real inverse takes half a spectrum, and the defining sum needs the whole.
            let signal = if O::IS_REAL { mirrored(&signal, length) } else { signal };
            let output = Vec::from_iter(output.iter().map(|y| y.widen()));
            check_signal(&what, &signal, &output, &direct_dft(&signal, lengths, direction), format);
        }
    }
}

/// Compares the `output` for one `signal` with the `expected` one. `what` names the case in a failure.
fn check_signal(what: &str, signal: &[C64], output: &[C64], expected: &[C64], format: Format) {
    if signal.iter().any(|x| !x.is_finite()) {
        // Every output depends on every input, but for factors of exactly zero in a real inverse.
        let finite = output.iter().filter(|y| y.is_finite()).count();
        let is_real = output.iter().all(|y| y.im == 0.0);
        assert!(finite == 0 || (is_real && finite <= output.len() / 2), "{what}: {output:?}");
        return;
    }

    let length = signal.len() as f64;
    let sum_of_magnitudes: f64 = signal.iter().map(|x| x.norm()).sum();
    let norm = signal.iter().fold(0.0, |norm: f64, x| norm.hypot(x.norm()));
    // The error of a fast transform has a norm of a few roundings for each level, times the output's norm. Here each
    // level is allowed one relative error of the type's ε, there are log₂(4·length) levels, and the output's norm is
    // √length times the input's. The 4 is for Bluestein's algorithm. Each of Bluestein's three transforms is up to four
    // times as long. A subnormal term has an absolute error.
    let smallest = 2f64.powi(format.min_exponent);
    let error = format.epsilon * (4.0 * length).log2() * (length.sqrt() * norm + length * smallest);
    // Intermediate sums have the element type. Those of Bluestein's algorithm grow by the length once more.
    let may_overflow = 4.0 * sum_of_magnitudes * length > 2f64.powi(format.max_exponent);

    // A real forward transform stores only the first half of `expected`, and `zip` stops there.
    for (index, (actual, expected)) in output.iter().zip(expected).enumerate() {
        for (actual, value) in [(actual.re, expected.re), (actual.im, expected.im)] {
            // No rounding is allowed on top of `error`, so `admits` gets the identity as its rounding function.
            let is_right = Expected { value, error }.admits(actual, |value| value);
            assert!(
                is_right || (may_overflow && !actual.is_finite()),
                "{what}: {index} has {actual:e}, not {value:e} ± {error:e}"
            );
        }
    }
}

/// Checks complex and real transforms in both directions.
fn every_kind<T: Real + Element>(length: usize, format: Format) {
    check(Transform::<Complex<T>, Complex<T>>::forward(&[length]), FORWARD, format);
    check(Transform::<Complex<T>, Complex<T>>::inverse(&[length]), INVERSE, format);
    check(Transform::<T, _>::real_forward(&[length]), FORWARD, format);
    check(Transform::<_, T>::real_inverse(&[length]), INVERSE, format);
}

#[test]
fn short_transforms_of_awkward_signals() {
    every_kind::<f32>(8, Format::F32);
    check(Transform::<Complex<f16>, _>::forward(&[8]), FORWARD, Format::F16);
    check(Transform::<C64, _>::forward(&[19]), FORWARD, Format::F64);
    check(Transform::<Complex<f32>, _>::forward(&[5, 8]), FORWARD, Format::F32);
}

#[test]
#[ignore = "slow: each length compiles kernels"]
fn whole_sweep_of_transforms() {
    for length in ORDERS {
        check(Transform::<Complex<f32>, _>::forward(&[length]), FORWARD, Format::F32);
    }
    for length in [31, 64] {
        every_kind::<f16>(length, Format::F16);
    }
    every_kind::<f32>(33, Format::F32);
    every_kind::<f64>(66, Format::F64);
    check(Transform::<Complex<f32>, _>::forward(&[4, 5, 8]), FORWARD, Format::F32);
}

#[test]
#[ignore = "slow: each shape and cut compiles kernels"]
fn whole_sweep_of_distributed_transforms() {
    for length in [31, 33, 63, 66, 127, 130] {
        // The last argument has the axes along which the input and the output are cut.
        check_distributed(Transform::<Complex<f32>, _>::forward(&[length]), FORWARD, Format::F32, [1, 0]);
    }
    for axes in [[0, 0], [1, 2], [2, 1]] {
        check_distributed(Transform::<Complex<f32>, _>::forward(&[5, 8]), FORWARD, Format::F32, axes);
    }
    check_distributed(Transform::<Complex<f32>, _>::inverse(&[4, 5, 8]), INVERSE, Format::F32, [1, 2]);
    check_distributed(Transform::<f32, _>::real_forward(&[33]), FORWARD, Format::F32, [1, 1]);
    check_distributed(Transform::<_, f64>::real_inverse(&[66]), INVERSE, Format::F64, [1, 0]);
    check_distributed(Transform::<Complex<f16>, _>::forward(&[64]), FORWARD, Format::F16, [0, 1]);
}

#[test]
fn a_scale_is_applied_in_full_or_refused() {
    /// The first output for eight equal values, which should be `8 * value * scale`.
    fn first_output<T: Real + Element>(value: f64, scale: f64) -> redroc::Result<f64> {
        let stream = stream();
        let plan = Transform::<Complex<T>, Complex<T>>::forward(&[8]).scale(scale).plan(&stream)?;
        let mut output = stream.alloc_zeros(8)?;
        plan.execute(&mut stream.clone_htod(&[Complex::<T>::narrow(value.into()); 8])?, &mut output)?;
        Ok(stream.clone_dtoh(&output)?[0].widen().re)
    }

    // The scales 2⁻²⁰ and 32,768 are both exact in `f16`, though 2⁻²⁰ is subnormal.
    assert_eq!(first_output::<f16>(4096.0, 2f64.powi(-20)).unwrap(), 2f64.powi(-5));
    assert_eq!(first_output::<f16>(2f64.powi(-10), 32768.0).unwrap(), 256.0);
    // The scale of a normalised 224×224 inverse is subnormal too, and is rounded by a little over epsilon.
    let normalised = first_output::<f16>(4096.0, 1.0 / 50_176.0).unwrap();
    // 50,176 is 224², and 32,768 is the sum of the eight values. 2e-3 is about twice the ε of `f16`, for the roundings
    // of the scale and of the result.
    assert!((normalised * 50_176.0 / 32_768.0 - 1.0).abs() < 2e-3, "{normalised}");
    // In `f16`, 1e-8 rounds to zero, 1/307,200 rounds by more than the 4 ε that a plan allows, and 1e6 overflows.
    for (value, scale) in [(4096.0, 1e-8), (4096.0, 1.0 / 307_200.0), (2f64.powi(-10), 1e6)] {
        assert_refused(first_output::<f16>(value, scale), &["`scale`", "f16"]);
    }
    assert_refused(first_output::<f32>(1e30, 1e-50), &["`scale`", "f32"]);
}
