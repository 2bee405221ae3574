//! Tests MIOpen's softmax, batch normalisation and local response normalisation (LRN) on awkward data, against their
//! formulas.
//!
//! `rig.awkward_pairs` puts a tensor with extreme scales, a large mean, constants, NaN or infinities beside an
//! `ordinary` one, random within ±2, in both orders. `reduced_dims` are the input's sizes, with a 1 on each axis that
//! is summed over. `Host::reduce` and `sums` give tensors of those sizes, which `at` and `zip` broadcast back.
//!
//! `rig.expect` checks each element against a closure's value and error, with one more rounding to the element type,
//! and returns the download. `within(value, roundings, size)` allows an error of `roundings` × `f32::EPSILON` × `size`.
//! A count of roundings that no comment derives is a margin for the `f32` operations that make one result.

use half::f16;
use redroc::dnn::{BatchNorm, BatchNormMode, Float, Lrn, LrnRegion, RunningStatistics, Softmax, Tensor};
use redroc_tests::samples::Expected;

use super::{Pair, sum_of_sizes, within};
use crate::host::{Host, Number, Rig, indices};

// Makes tests that call each function with several lengths. Types after the `|` run only in an ignored, slow test.
sweeps! {
    softmax: f32 f16 |;
    batch_norm: f32 | f16 bf16;
    lrn: f32 f16 |;
}

/// The roundings allowed for a sum. A thread adds up to 64 terms in turn, each with a few roundings of its own. Their
/// errors do not all have one sign. So 32 is a margin, not a worst-case bound: it is 64 additions, each wrong by at
/// most half of `f32::EPSILON`.
const SUM_ROUNDINGS: f64 = 32.0;

/// `x − ln Σ exp x` along an axis. The largest value is subtracted first, so that no `exp` overflows.
pub fn log_softmax(x: &Host, axis: usize) -> Host {
    let mut reduced_dims = x.dims.clone();
    reduced_dims[axis] = 1;
    let largest = x.reduce(&reduced_dims, |values| values.iter().copied().fold(f64::NEG_INFINITY, f64::max));
    let shifted = x.zip(&largest, |x, largest| x - largest);
    shifted.zip(&shifted.map(f64::exp).sums(&reduced_dims), |shifted, total| shifted - total.ln())
}

fn softmax<T: Number + Float>(rig: &mut Rig, length: usize) {
    // The kernel arranges its threads in one way for the contiguous axis, and in another for a strided one.
    for (dims, axis, reduced_dims) in [([2, 1, length], 2, [2, 1, 1]), ([2, length, 2], 1, [2, 1, 2])] {
        for Pair { name, first: x, second: dy } in rig.awkward_pairs::<T>(&dims, &dims) {
            let logs = log_softmax(&x, axis);
            let run = |softmax| {
                let mut y = rig.output::<T>(&dims);
                let mut dx = rig.output(&dims);
                rig.dnn.softmax(softmax, &rig.upload(&x), &mut y).unwrap();
                rig.dnn.softmax_backward(softmax, &y, &rig.upload(&dy), &mut dx).unwrap();
                (y, dx)
            };

            let (y, dx) = run(Softmax::Along(axis));
            // An exponential turns the absolute error of its argument into a relative one. The logarithms are never
            // positive, so subtracting one adds its magnitude to the roundings.
            let y = rig.expect(("y", &name), &y, |at| {
                within(logs.at(at).exp(), SUM_ROUNDINGS - logs.at(at), logs.at(at).exp())
            });
            // The gradient of a softmax is y · (dy − Σ y·dy), with the sum along the axis.
            let products = y.zip(&dy, |y, dy| y * dy);
            let dots = products.sums(&reduced_dims);
            let sizes = products.reduce(&reduced_dims, sum_of_sizes);
            rig.expect(("dx", &name), &dx, |at| {
                within(y.at(at) * (dy.at(at) - dots.at(at)), SUM_ROUNDINGS, y.at(at) * (dy.at(at).abs() + sizes.at(at)))
            });

            let (y, dx) = run(Softmax::LogAlong(axis));
            let y = rig.expect(("log y", &name), &y, |at| within(logs.at(at), 2.0, SUM_ROUNDINGS - logs.at(at)));
            // The gradient of a log-softmax is dy − exp(y) · Σ dy.
            let totals = dy.sums(&reduced_dims);
            let sizes = dy.reduce(&reduced_dims, sum_of_sizes);
            rig.expect(("log dx", &name), &dx, |at| {
                let probability = y.at(at).exp();
                within(
                    dy.at(at) - probability * totals.at(at),
                    SUM_ROUNDINGS,
                    dy.at(at).abs() + probability * sizes.at(at),
                )
            });
        }
    }
}

#[test]
fn a_softmax_may_sum_past_the_largest_f16() {
    let rig = &Rig::new();
    // Equal values each add exp(0) = 1 to the sum, which reaches 2¹⁷. The largest `f16` is 65,504.
    let x = rig.upload::<f16>(&Host { dims: vec![1 << 17], values: vec![3.0; 1 << 17] });
    let mut y = Tensor::zeros(&rig.stream, x.shape()).unwrap();
    rig.dnn.softmax(Softmax::Along(0), &x, &mut y).unwrap();
    assert!(rig.stream.clone_dtoh(&y.as_view()).unwrap().iter().all(|y| y.to_f64() == 2f64.powi(-17)));
}

/// The mean, taken about the first value so that it is exact for constants.
fn mean(values: &[f64]) -> f64 {
    // Subtracting an infinite first value from itself would turn an infinite mean into NaN.
    let first = if values[0].is_finite() { values[0] } else { 0.0 };
    first + values.iter().map(|value| value - first).sum::<f64>() / values.len() as f64
}

/// Trains on `x` from means of 0 and variances of 0, takes the gradients, and then infers.
fn check_batch_norm<T: Number>(rig: &mut Rig, mode: BatchNormMode, reduced_dims: &[usize], pair: &Pair) {
    const EPSILON: f64 = 1e-5;
    let Pair { name, first: x, second: dy } = pair;
    let norm = BatchNorm::new(mode).epsilon(EPSILON).momentum(0.5);
    let scale = rig.ordinary::<f32>(reduced_dims);
    // About half of the biases are zero, since any other would swamp the result of a tiny input.
    let bias = rig.ordinary::<f32>(reduced_dims).map(|bias| bias.max(0.0));
    let parameters = (&rig.buffer(&scale), &rig.buffer(&bias));
    let count = (x.values.len() / scale.values.len()) as f64;

    let means = x.reduce(reduced_dims, mean);
    let deviations = x.zip(&means, |x, mean| x - mean);
    let variances = deviations.map(|deviation| deviation * deviation).reduce(reduced_dims, mean);
    let inverse_stds = variances.map(|variance| 1.0 / (variance + EPSILON).sqrt());
    let normalised = deviations.zip(&inverse_stds, |deviation, inverse| deviation * inverse);
    // The error of a mean is in proportion to the spread of the values, however large the mean is.
    let spreads =
        deviations.reduce(reduced_dims, |values| values.iter().fold(0.0, |most, value| value.abs().max(most)));
    // The largest magnitude of a normalised value in each group.
    let reach = spreads.zip(&inverse_stds, |spread, inverse| spread * inverse);

    let device_x = rig.upload::<T>(x);
    let zeros = || rig.stream.alloc_zeros(scale.values.len()).unwrap();
    let mut running = RunningStatistics { mean: zeros(), variance: zeros() };
    let mut y = rig.output(&x.dims);
    let state = rig.dnn.batch_norm_training(norm, &device_x, parameters, &mut running, &mut y).unwrap();
    rig.expect(("y", mode, name), &y, |at| {
        within(
            scale.at(at) * normalised.at(at) + bias.at(at),
            SUM_ROUNDINGS,
            scale.at(at).abs() * reach.at(at) + bias.at(at),
        )
    });

    let mut dx = rig.output(&x.dims);
    let mut dscale = rig.output::<f32>(reduced_dims);
    let mut dbias = rig.output::<f32>(reduced_dims);
    let gradients = (&mut dscale.as_view_mut(), &mut dbias.as_view_mut());
    rig.dnn.batch_norm_backward(&state, &device_x, parameters.0, &rig.upload(dy), &mut dx, gradients).unwrap();
    // With x̂ for the normalised input: dbias = Σ dy, dscale = Σ dy·x̂, and
    // dx = scale / √(variance + ε) · (dy − (dbias + x̂·dscale) / count).
    let totals = dy.sums(reduced_dims);
    let sizes = dy.reduce(reduced_dims, sum_of_sizes);
    let dots = dy.zip(&normalised, |dy, normalised| dy * normalised).sums(reduced_dims);
    rig.expect(("dbias", mode, name), &dbias, |at| within(totals.at(at), SUM_ROUNDINGS, sizes.at(at)));
    rig.expect(("dscale", mode, name), &dscale, |at| within(dots.at(at), SUM_ROUNDINGS, sizes.at(at) * reach.at(at)));
    rig.expect(("dx", mode, name), &dx, |at| {
        let factor = scale.at(at) * inverse_stds.at(at);
        let centred = dy.at(at) - (totals.at(at) + normalised.at(at) * dots.at(at)) / count;
        within(
            factor * centred,
            SUM_ROUNDINGS,
            factor * (dy.at(at).abs() + sizes.at(at) * (1.0 + reach.at(at).powi(2)) / count),
        )
    });

    // Wraps a running statistic as a tensor, which is what `expect` takes.
    let copy = |buffer| Tensor::from_host(&rig.stream, dbias.shape(), &rig.stream.clone_dtoh(buffer).unwrap()).unwrap();
    // With a momentum of 0.5, the statistics move from 0 half way to the mean and to the unbiased variance.
    let running_means = rig.expect(("running mean", mode, name), &copy(&running.mean), |at| {
        within(0.5 * means.at(at), 1.0, means.at(at).abs() + SUM_ROUNDINGS * spreads.at(at))
    });
    let running_variances = rig.expect(("running variance", mode, name), &copy(&running.variance), |at| {
        within(0.5 * variances.at(at) * count / (count - 1.0), SUM_ROUNDINGS, spreads.at(at).powi(2))
    });
    rig.dnn.batch_norm(norm, &device_x, parameters, &running, &mut y).unwrap();
    rig.expect(("inference", mode, name), &y, |at| {
        let scaled = scale.at(at) * (x.at(at) - running_means.at(at)) / (running_variances.at(at) + EPSILON).sqrt();
        // Inference takes no sums. Four roundings must cover the root, the division, the scale and the bias.
        within(scaled + bias.at(at), 4.0, scaled.abs() + bias.at(at))
    });
}

fn batch_norm<T: Number>(rig: &mut Rig, length: usize) {
    let spatial = (BatchNormMode::Spatial, [2, 2, 1, length], [1, 2, 1, 1]);
    let per_activation = (BatchNormMode::PerActivation, [length, 2, 1, 2], [1, 2, 1, 2]);
    for (mode, dims, reduced_dims) in [spatial, per_activation] {
        for pair in rig.awkward_pairs::<T>(&dims, &dims) {
            check_batch_norm::<T>(rig, mode, &reduced_dims, &pair);
        }
    }
}

#[test]
fn a_small_spread_about_a_large_mean_is_normalised() {
    let rig = &mut Rig::new();
    // With 9 channels, 16 threads share each one and take up to 64 values each. So a batch of 1100 is more than the
    // 1024 that one workgroup reduces, and needs a second launch to merge the parts.
    for dims in [[64, 1, 1, 1], [1100, 9, 1, 1]] {
        let first = Host::from_fn(&dims, |at| [1000.1f32, 999.9][at[0] % 2].into());
        let pair = Pair { name: "1000 ± 0.1".into(), first, second: rig.ordinary::<f32>(&dims) };
        check_batch_norm::<f32>(rig, BatchNormMode::Spatial, &[1, dims[1], 1, 1], &pair);
    }
}

#[test]
fn a_negative_running_variance_gives_nan() {
    let rig = &Rig::new();
    let buffer = |value| rig.stream.clone_htod(&[value]).unwrap();
    let running = RunningStatistics { mean: buffer(0.0), variance: buffer(-1.0) };
    let x = rig.upload::<f32>(&Host::from_fn(&[64, 1, 1, 1], |_| 1.0));
    let mut y = Tensor::zeros(&rig.stream, x.shape()).unwrap();
    rig.dnn.batch_norm(BatchNorm::default(), &x, (&buffer(1.0), &buffer(0.0)), &running, &mut y).unwrap();
    rig.expect("y", &y, |_| Expected::exactly(f64::NAN));
}

/// The sum of `x` over the window that is centred on each element.
fn window_sums(x: &Host, window: [usize; 4]) -> Host {
    let taps: Vec<_> = indices(&window).collect();
    Host::from_fn(&x.dims, |at| {
        // A place before the start wraps round, and so is dropped with those past the end.
        let places =
            taps.iter().map(|tap| [0, 1, 2, 3].map(|axis| (at[axis] + tap[axis]).wrapping_sub(window[axis] / 2)));
        places.filter(|place| place.iter().zip(&x.dims).all(|(at, size)| at < size)).map(|place| x.at(&place)).sum()
    })
}

fn lrn<T: Number + Float>(rig: &mut Rig, length: usize) {
    const ALPHA: f64 = 0.5;
    const BETA: f64 = 0.75;
    // Each has the region, the tensor's sizes, and the window's.
    let across = (LrnRegion::AcrossChannels, [1, length, 1, 4], [1, 3, 1, 1]);
    let within_channel = (LrnRegion::WithinChannel, [1, 1, 3, length], [1, 1, 3, 3]);
    for (region, dims, window) in [across, within_channel] {
        let lrn = Lrn::new(region, 3).alpha(ALPHA as f32).beta(BETA as f32).k(2.0);
        let weight = ALPHA / window.iter().product::<usize>() as f64;
        for Pair { name, first: x, second: dy } in rig.awkward_pairs::<T>(&dims, &dims) {
            // The numbers that are raised to the power −β.
            let bases = window_sums(&x.map(|x| x * x), window).map(|squares| 2.0 + weight * squares);
            // A power has the absolute error of its logarithm as a relative one.
            let roundings = |at: &[usize]| SUM_ROUNDINGS + bases.at(at).log2();
            let expected = |at: &[usize]| {
                let value = x.at(at) * bases.at(at).powf(-BETA);
                within(value, roundings(at), value)
            };
            let device_x = rig.upload::<T>(&x);
            let mut y = rig.output(&dims);
            rig.dnn.lrn(lrn, &device_x, &mut y).unwrap();
            rig.expect(("y", region, &name), &y, expected);

            let mut y = rig.output(&dims);
            let mut dx = rig.output(&dims);
            let state = rig.dnn.lrn_training(lrn, &device_x, &mut y).unwrap();
            rig.dnn.lrn_backward(&state, &device_x, &y, &rig.upload(&dy), &mut dx).unwrap();
            let y = rig.expect(("y in training", region, &name), &y, expected);
            // Each `x` is also in the base of every window that covers it. So
            // dx = dy · base^−β − 2β · weight · x · Σ (dy · y / base), with the sum over the window.
            let terms = Host::from_fn(&dims, |at| dy.at(at) * y.at(at) / bases.at(at));
            let totals = window_sums(&terms, window);
            let sizes = window_sums(&terms.map(f64::abs), window);
            rig.expect(("dx", region, &name), &dx, |at| {
                let direct = dy.at(at) * bases.at(at).powf(-BETA);
                let factor = 2.0 * BETA * weight * x.at(at);
                within(direct - factor * totals.at(at), roundings(at), direct.abs() + factor.abs() * sizes.at(at))
            });
        }
    }
}
