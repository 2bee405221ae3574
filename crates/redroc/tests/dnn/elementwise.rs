//! Tests MIOpen's activations, softmax and dropout against their formulas on the host. Dropout's mask is read from its
//! own output.
//!
//! A backward pass must give the gradient of `y · dy`, which `Host::gradient` finds by finite differences.
//!
//! The `Rig` uploads row-major `f64` tensors in its current `layout`, which starts as NCHW, and fills each `output`
//! with NaN. Its `check` allows the type's tolerance times the largest expected magnitude.

use redroc::dnn::{Activation, Float, Layout, Softmax};

use crate::host::{Host, Number, Rig};

// Makes a test of each generic function for each of the types listed, and gives it a new rig.
for_types! {
    activations_match: f32, f16;
    softmax_matches: f32, f16;
    dropout_keeps_its_mask_for_the_gradient: f32, f16;
}

/// N×C×H×W, with 120 elements. The sizes are arbitrary, but differ so that a swap of axes shows.
const DIMS: &[usize] = &[2, 4, 3, 5];

/// An activation's formula, for finite `x`.
fn activate(function: Activation, x: f64) -> f64 {
    match function {
        Activation::Identity => x,
        Activation::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Activation::Tanh => x.tanh(),
        Activation::Relu => x.max(0.0),
        Activation::ClippedRelu { ceiling } => x.clamp(0.0, ceiling.into()),
        Activation::LeakyRelu { slope } => x.max(0.0) + f64::from(slope) * x.min(0.0),
        Activation::Elu { alpha } => x.max(0.0) + f64::from(alpha) * x.min(0.0).exp_m1(),
        Activation::Softplus => x.exp().ln_1p(),
        Activation::Abs => x.abs(),
        _ => unreachable!(),
    }
}

fn activations_match<T: Number + Float>(rig: &mut Rig) {
    use Activation::*;
    rig.layout = Layout::Nhwc;
    // Random values are odd sixteenths within ±2, and so clear of the activations' corners.
    let x = rig.random(DIMS);
    let dy = rig.random(DIMS);
    let device_x = rig.upload::<T>(&x);
    let device_dy = rig.upload(&dy);
    let with_settings = [ClippedRelu { ceiling: 1.5 }, LeakyRelu { slope: 0.25 }, Elu { alpha: 0.5 }];
    for function in [Identity, Sigmoid, Tanh, Relu, Softplus, Abs].into_iter().chain(with_settings) {
        let mut y = rig.output(DIMS);
        let mut dx = rig.output(DIMS);
        let on_host = |x: &Host| x.map(|x| activate(function, x));
        rig.dnn.activation(function, &device_x, &mut y).unwrap();
        rig.dnn.activation_backward(function, &device_x, &y, &device_dy, &mut dx).unwrap();
        rig.check(("y", function), &y, &on_host(&x));
        rig.check(("dx", function), &dx, &x.gradient(|x| on_host(x).dot(&dy)));
    }
}

/// `x − ln Σ exp x` along an axis, for values that are small enough for a plain `exp`.
pub fn log_softmax(x: &Host, axis: usize) -> Host {
    let mut dims = x.dims.clone();
    dims[axis] = 1;
    // `reduce` sums across the axis that is now 1, and `at` broadcasts along it.
    let sums = x.reduce(&dims, |values| values.iter().map(|value| value.exp()).sum());
    Host::from_fn(&x.dims, |index| x.at(index) - sums.at(index).ln())
}

/// Checks a softmax along `axis`, or its logarithm, and the gradient.
pub fn check_softmax<T: Number + Float>(rig: &mut Rig, axis: usize, logarithm: bool, dims: &[usize]) {
    let x = rig.random(dims);
    let dy = rig.random(dims);
    let softmax = if logarithm { Softmax::LogAlong(axis) } else { Softmax::Along(axis) };
    let on_host = |x: &Host| log_softmax(x, axis).map(|value| if logarithm { value } else { value.exp() });
    let mut y = rig.output::<T>(dims);
    let mut dx = rig.output(dims);

    // A shift does not change a softmax. The shifted values are exact in each type, and too large for a plain `exp`.
    rig.dnn.softmax(softmax, &rig.upload(&x.map(|value| value + 100.0)), &mut y).unwrap();
    rig.dnn.softmax_backward(softmax, &y, &rig.upload(&dy), &mut dx).unwrap();
    rig.check(("y", softmax, dims), &y, &on_host(&x));
    rig.check(("dx", softmax, dims), &dx, &x.gradient(|x| on_host(x).dot(&dy)));
}

fn softmax_matches<T: Number + Float>(rig: &mut Rig) {
    for (layout, axis, logarithm) in [(Layout::Nchw, 1, false), (Layout::Nhwc, 1, true), (Layout::Nhwc, 2, false)] {
        rig.layout = layout;
        check_softmax::<T>(rig, axis, logarithm, DIMS);
    }
}

fn dropout_keeps_its_mask_for_the_gradient<T: Number + Float>(rig: &mut Rig) {
    let x = rig.random(DIMS);
    let dy = rig.random(DIMS);
    let mut masks = Vec::new();
    // `probability` is that of dropping an element, so 0 keeps everything and 1 nothing. At 0.25, seed 1 runs twice and
    // seed 2 once, to show that the seed decides the mask.
    for (probability, seed) in [(0.25, 1), (0.25, 2), (0.25, 1), (0.0, 1), (1.0, 1)] {
        let mut y = rig.output::<T>(DIMS);
        let mut dx = rig.output(DIMS);
        let mask = rig.dnn.dropout(probability, seed, &rig.upload(&x), &mut y).unwrap();
        rig.dnn.dropout_backward(&mask, &rig.upload(&dy), &mut dx).unwrap();
        // The elements of `x` are odd sixteenths and never zero, so a zero in `y` is one that was dropped. The others
        // are scaled by 1 / (1 − p).
        let kept: Vec<_> = rig.stream.clone_dtoh(&y.as_view()).unwrap().iter().map(|y| y.widen() != 0.0).collect();
        let factor = |index: &[usize]| if kept[x.offset(index)] { 1.0 / f64::from(1.0 - probability) } else { 0.0 };
        let on_host = |x: &Host| Host::from_fn(DIMS, |index| x.at(index) * factor(index));
        rig.check("y", &y, &on_host(&x));
        rig.check("dx", &dx, &x.gradient(|x| on_host(x).dot(&dy)));
        masks.push(kept);
    }

    // Of 120 elements, a probability of ¼ keeps 90 on average. The range is three standard deviations each way.
    let counts: Vec<_> = masks.iter().map(|kept| kept.iter().filter(|&&kept| kept).count()).collect();
    assert!(matches!(counts[..], [75..=105, 75..=105, _, 120, 0]), "{counts:?}");
    assert!(masks[0] != masks[1] && masks[0] == masks[2]);
}

#[test]
fn odd_lengths_are_activated_to_the_end() {
    let rig = &mut Rig::new();
    // The kernel takes four elements at once where it can, and these lengths leave one over.
    for len in [1, 257] {
        let x = rig.random(&[len]);
        let mut y = rig.output::<f32>(&[len]);
        rig.dnn.activation(Activation::Relu, &rig.upload(&x), &mut y).unwrap();
        rig.check(len, &y, &x.map(|x| x.max(0.0)));
    }
}

#[test]
fn dropout_covers_more_elements_than_it_has_generators() {
    let rig = &mut Rig::new();
    // MIOpen has at most 16,384 random generators, one for each thread, so some threads take two elements.
    let x = Host { dims: vec![20_001], values: vec![1.0; 20_001] };
    let mut y = rig.output::<f32>(&[20_001]);
    let seed = 3;
    rig.dnn.dropout(0.5, seed, &rig.upload(&x), &mut y).unwrap();
    let y = rig.stream.clone_dtoh(&y.as_view()).unwrap();
    assert!(y.iter().all(|&y| y == 0.0 || y == 2.0));
    // The mean of each third is 1, within about five standard errors: 5 / √6667 ≈ 0.06.
    assert!(y.chunks(6667).all(|part| (part.iter().sum::<f32>() / 6667.0 - 1.0).abs() < 0.06));
}
