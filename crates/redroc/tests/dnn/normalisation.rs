//! Tests MIOpen's batch normalisation and local response normalisation (LRN) against their formulas on the host.
//!
//! A backward pass must give the gradient of `y · dy`, which `Host::gradient` finds by finite differences. Of a large
//! tensor, it computes only a few elements.
//!
//! The `Rig` uploads row-major `f64` tensors in its current `layout`, which starts as NCHW, and fills each `output`
//! with NaN. Its `check` allows the type's tolerance times the largest expected magnitude.

use redroc::dnn::{BatchNorm, BatchNormMode, Float, Layout, Lrn, LrnRegion, RunningStatistics};

use crate::host::{Host, LAYOUTS, Number, Rig, indices};

// Makes a test of each generic function for each of the types listed, and gives it a new rig.
for_types! {
    spatial_batch_norm_matches: f32, f16, bf16;
    per_activation_batch_norm_matches: f32, f16, bf16;
    lrn_matches: f32, f16;
}

/// N×C×H×W. The sizes are arbitrary, but differ so that a swap of axes shows.
const DIMS: &[usize] = &[2, 4, 3, 5];
/// What batch normalisation adds to each variance. It is large enough that leaving it out would show.
const EPSILON: f64 = 0.125;

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The biased variance, which divides by the number of values.
fn variance(values: &[f64]) -> f64 {
    mean(&values.iter().map(|value| value * value).collect::<Vec<_>>()) - mean(values).powi(2)
}

/// Batch normalisation's formula, with the parameters and statistics broadcast over `x`.
fn normalise(x: &Host, [scale, bias, mean, variance]: [&Host; 4]) -> Host {
    Host::from_fn(&x.dims, |at| {
        scale.at(at) * (x.at(at) - mean.at(at)) / (variance.at(at) + EPSILON).sqrt() + bias.at(at)
    })
}

/// Checks one training pass, its three gradients, and then inference with the running statistics that it left.
/// `parameter_dims` is `dims` with a 1 on each axis that the statistics are taken over.
pub fn check_batch_norm<T: Number>(rig: &mut Rig, mode: BatchNormMode, dims: &[usize], parameter_dims: &[usize]) {
    let x = rig.random(dims);
    let dy = rig.random(dims);
    let scale = rig.random(parameter_dims);
    let bias = rig.random(parameter_dims);
    // `reduce` takes each statistic across the axes where `parameter_dims` is 1, and keeps them with size 1.
    let train = |x: &Host, scale: &Host, bias: &Host| {
        normalise(x, [scale, bias, &x.reduce(parameter_dims, mean), &x.reduce(parameter_dims, variance)])
    };
    let norm = BatchNorm::new(mode).epsilon(EPSILON).momentum(0.25);
    let device_x = rig.upload::<T>(&x);
    let device_scale = rig.buffer(&scale);
    let device_bias = rig.buffer(&bias);
    let mut running = RunningStatistics::new(&rig.stream, scale.values.len()).unwrap();
    let mut y = rig.output(dims);
    let mut dx = rig.output(dims);
    let mut dscale = rig.output(parameter_dims);
    let mut dbias = rig.output(parameter_dims);

    let state =
        rig.dnn.batch_norm_training(norm, &device_x, (&device_scale, &device_bias), &mut running, &mut y).unwrap();
    rig.check(("y", mode, dims), &y, &train(&x, &scale, &bias));
    let gradients = (&mut dscale.as_view_mut(), &mut dbias.as_view_mut());
    rig.dnn.batch_norm_backward(&state, &device_x, &device_scale, &rig.upload(&dy), &mut dx, gradients).unwrap();
    rig.check(("dx", mode, dims), &dx, &x.gradient(|x| train(x, &scale, &bias).dot(&dy)));
    rig.check(("dscale", mode, dims), &dscale, &scale.gradient(|scale| train(&x, scale, &bias).dot(&dy)));
    rig.check(("dbias", mode, dims), &dbias, &bias.gradient(|bias| train(&x, &scale, bias).dot(&dy)));

    // The running statistics start at 0 and 1, and move a quarter of the way to the mean and the unbiased variance.
    // `count` is the number of values that share one mean and variance.
    let count = (x.values.len() / scale.values.len()) as f64;
    let means = x.reduce(parameter_dims, |values| 0.25 * mean(values));
    let variances = x.reduce(parameter_dims, |values| 0.75 + 0.25 * variance(values) * count / (count - 1.0));
    let mut y = rig.output(dims);
    rig.dnn.batch_norm(norm, &device_x, (&device_scale, &device_bias), &running, &mut y).unwrap();
    rig.check(("inference", mode, dims), &y, &normalise(&x, [&scale, &bias, &means, &variances]));
}

fn spatial_batch_norm_matches<T: Number>(rig: &mut Rig) {
    for layout in LAYOUTS {
        rig.layout = layout;
        // The spatial mode has one set of parameters and statistics for each channel.
        check_batch_norm::<T>(rig, BatchNormMode::Spatial, DIMS, &[1, 4, 1, 1]);
    }
}

fn per_activation_batch_norm_matches<T: Number>(rig: &mut Rig) {
    for layout in LAYOUTS {
        rig.layout = layout;
        // This mode has one set for each element of an image, and so takes its statistics over the batch alone.
        check_batch_norm::<T>(rig, BatchNormMode::PerActivation, &[5, 2, 3, 2], &[1, 2, 3, 2]);
    }
}

#[test]
fn batch_norm_takes_other_ranks() {
    let rig = &mut Rig::new();
    check_batch_norm::<f32>(rig, BatchNormMode::Spatial, &[5, 3], &[1, 3]);
    check_batch_norm::<f32>(rig, BatchNormMode::Spatial, &[2, 4, 3, 1, 5], &[1, 4, 1, 1, 1]);
}

/// Checks inference, the training pass and the gradient of an LRN with α = 0.5, β = 0.75 and k = 2.
pub fn check_lrn<T: Number + Float>(rig: &mut Rig, region: LrnRegion, size: usize, dims: &[usize]) {
    let x = rig.random(dims);
    let dy = rig.random(dims);
    let window = if region == LrnRegion::AcrossChannels { [1, size, 1, 1] } else { [1, 1, size, size] };
    let lrn = Lrn::new(region, size).alpha(0.5).beta(0.75).k(2.0);
    // A tap is one place in the window. Each element is divided by (k + α · the window's mean square)^β, and places
    // outside the tensor count as zeros.
    let taps = Vec::from_iter(indices(&window));
    let on_host = |x: &Host| {
        Host::from_fn(dims, |at| {
            let square = |tap: &Vec<usize>| {
                // The window is centred on `at`. A place before the start wraps round, and so is out of bounds too.
                let from = [0, 1, 2, 3].map(|axis| (at[axis] + tap[axis]).wrapping_sub(window[axis] / 2));
                if from.iter().zip(dims).all(|(at, size)| at < size) { x.at(&from).powi(2) } else { 0.0 }
            };
            let sum_of_squares: f64 = taps.iter().map(square).sum();
            x.at(at) / (2.0 + 0.5 * sum_of_squares / taps.len() as f64).powf(0.75)
        })
    };
    let device_x = rig.upload::<T>(&x);
    let mut y = rig.output(dims);
    let mut trained = rig.output(dims);
    let mut dx = rig.output(dims);
    rig.dnn.lrn(lrn, &device_x, &mut y).unwrap();
    let state = rig.dnn.lrn_training(lrn, &device_x, &mut trained).unwrap();
    rig.dnn.lrn_backward(&state, &device_x, &trained, &rig.upload(&dy), &mut dx).unwrap();

    rig.check(("y", lrn, dims), &y, &on_host(&x));
    rig.check(("y in training", lrn, dims), &trained, &on_host(&x));
    rig.check(("dx", lrn, dims), &dx, &x.gradient(|x| on_host(x).dot(&dy)));
}

fn lrn_matches<T: Number + Float>(rig: &mut Rig) {
    check_lrn::<T>(rig, LrnRegion::WithinChannel, 3, DIMS);
    rig.layout = Layout::Nhwc;
    check_lrn::<T>(rig, LrnRegion::AcrossChannels, 3, DIMS);
    // These windows are larger than the tensor's 4 channels, and than its 3 rows.
    check_lrn::<T>(rig, LrnRegion::AcrossChannels, 11, DIMS);
    check_lrn::<T>(rig, LrnRegion::WithinChannel, 5, DIMS);
}
