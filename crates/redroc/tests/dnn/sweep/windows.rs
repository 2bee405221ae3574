//! Tests MIOpen's pooling and convolution on awkward data: extreme scales, a large mean, constants, NaN and infinities.
//!
//! The host lists the terms of each element of a result, and their sum and magnitudes give the expected value and its
//! error.
//!
//! MIOpen compiles these routines for each shape, so the tests use the shapes of the other modules where they can.
//!
//! `rig.expect` checks each element against a closure's value and error, with one more rounding to the element type.
//! `within(value, roundings, size)` allows an error of `roundings` × `f32::EPSILON` × `size`. Tensors are uploaded in
//! the rig's current `layout`, but the host's indices are always in the order N, C, H, W.

use redroc::ErrorKind;
use redroc::dnn::{Float, FusedConvolution, Layout, Pooling, PoolingMode};
use redroc_tests::awkward::{Format, ORDERS};
use redroc_tests::samples::Expected;

use super::elementwise::{ACTIVATIONS, activate};
use super::{Pair, rounded, sum_of_sizes, within};
use crate::convolution::{Case, PADDED, UNEVEN};
use crate::host::{Host, Number, Rig, indices, shape};

// Makes tests that call each function with several lengths. Types after the `|` run only in an ignored, slow test.
sweeps! {
    max_pooling: f32 | f16;
}

// Makes a test of each generic function for each of the types listed, and gives it a new rig.
for_types! {
    average_pooling: f32, f16;
}

/// Checks inference, the training pass and the gradient of one pooling, with awkward data in `x` and then in `dy`. The
/// other of the two is ordinary: random within ±2.
fn check_pooling<T: Number + Float, const D: usize>(
    rig: &mut Rig,
    mode: PoolingMode,
    [window, stride, padding]: [[usize; D]; 3],
    x_dims: &[usize],
) {
    let pooling = Pooling::new(mode, window).stride(stride).padding(padding);
    let y_shape = pooling.output_shape(shape(x_dims)).unwrap();
    let y_dims = y_shape.dims();
    // Only its `offset` is used, which turns an index of `x` into a row-major position.
    let blank = Host::from_fn(x_dims, |_| 0.0);
    // The offset in `x` under one tap (one place) of the window at `at`, or `None` in the padding.
    let place_under = |at: &[usize], tap: &[usize]| {
        let mut from = at.to_vec();
        for axis in 0..D {
            // The spatial axes start at 2. A place in the leading padding wraps round, and so is out of bounds.
            from[axis + 2] = (at[axis + 2] * stride[axis] + tap[axis]).wrapping_sub(padding[axis]);
        }
        from.iter().zip(x_dims).all(|(at, size)| at < size).then(|| blank.offset(&from))
    };
    // For each element of `y`, the offsets in `x` that its window covers.
    let windows: Vec<Vec<usize>> =
        indices(y_dims).map(|at| indices(&window).filter_map(|tap| place_under(&at, &tap)).collect()).collect();
    let taps = window.iter().product::<usize>() as f64;

    for Pair { name, first: x, second: dy } in rig.awkward_pairs::<T>(x_dims, y_dims) {
        // The terms of each element of `y` and of `dx`.
        let mut y_terms: Vec<Vec<f64>> = Vec::new();
        let mut dx_terms: Vec<Vec<f64>> = vec![Vec::new(); x.values.len()];
        for (places, dy) in windows.iter().zip(&dy.values) {
            // The last NaN, or else the first maximum.
            let better = |best: usize, place: usize| {
                if x.values[place] > x.values[best] || x.values[place].is_nan() { place } else { best }
            };
            let (places, weight) = match mode {
                PoolingMode::Max => (vec![places.iter().copied().reduce(better).unwrap()], 1.0),
                PoolingMode::AverageWithoutPadding => (places.clone(), 1.0 / places.len() as f64),
                _ => (places.clone(), 1.0 / taps),
            };
            y_terms.push(places.iter().map(|&place| weight * x.values[place]).collect());
            places.iter().for_each(|&place| dx_terms[place].push(weight * dy));
        }
        // One rounding is allowed for each tap of the window.
        let total = |terms: &[f64]| within(terms.iter().sum(), taps, sum_of_sizes(terms));

        let device_x = rig.upload::<T>(&x);
        let mut y = rig.output(y_dims);
        let mut trained = rig.output(y_dims);
        let mut dx = rig.output(x_dims);
        rig.dnn.pooling(pooling, &device_x, &mut y).unwrap();
        let state = rig.dnn.pooling_training(pooling, &device_x, &mut trained).unwrap();
        rig.dnn.pooling_backward(&state, &rig.upload(&dy), &mut dx).unwrap();
        // `dy` has the sizes of `y`, so its `offset` serves for both.
        rig.expect(("y", mode, &name), &y, |at| total(&y_terms[dy.offset(at)]));
        rig.expect(("y in training", mode, &name), &trained, |at| total(&y_terms[dy.offset(at)]));
        rig.expect(("dx", mode, &name), &dx, |at| total(&dx_terms[x.offset(at)]));
    }
}

/// The window, stride and padding for two spatial axes.
const IMAGE: [[usize; 2]; 3] = [[3, 2], [1, 2], [1, 0]];
/// The window, stride and padding for three spatial axes.
const VOLUME: [[usize; 3]; 3] = [[2, 2, 2], [2, 1, 1], [1, 0, 0]];

fn max_pooling<T: Number + Float>(rig: &mut Rig, length: usize) {
    check_pooling::<T, 2>(rig, PoolingMode::Max, IMAGE, &[1, 2, 3, length]);
    check_pooling::<T, 3>(rig, PoolingMode::Max, VOLUME, &[1, 1, 2, 2, length]);
}

fn average_pooling<T: Number + Float>(rig: &mut Rig) {
    for mode in [PoolingMode::AverageWithoutPadding, PoolingMode::AverageWithPadding] {
        check_pooling::<T, 2>(rig, mode, IMAGE, &[2, 4, 3, 5]);
        check_pooling::<T, 3>(rig, mode, VOLUME, &[1, 2, 3, 3, 3]);
    }
}

#[test]
#[ignore = "slow: every length"]
fn whole_sweep_of_average_pooling() {
    let rig = &mut Rig::new();
    let modes = [PoolingMode::AverageWithoutPadding, PoolingMode::AverageWithPadding];
    // The lengths are around 32, 64 and 128.
    for (length, mode) in ORDERS.into_iter().zip(modes.into_iter().cycle()) {
        check_pooling::<f32, 2>(rig, mode, IMAGE, &[1, 2, 3, length]);
        check_pooling::<f32, 2>(rig, mode, IMAGE, &[1, 1, length, 3]);
        check_pooling::<f32, 3>(rig, mode, VOLUME, &[1, 1, 2, 2, length]);
    }
    for (length, mode) in [33, 130].into_iter().zip(modes) {
        check_pooling::<half::f16, 2>(rig, mode, IMAGE, &[1, 2, 3, length]);
    }
}

/// One window covers the whole image. In `f16`, its sum overflows or stops growing, though `f16` holds its mean.
#[test]
#[ignore = "slow: each window compiles kernels"]
fn whole_sweep_of_wide_windows() {
    let rig = &mut Rig::new();
    for length in [33, 130] {
        let whole_image = [[2, length], [2, length], [0, 0]];
        check_pooling::<half::f16, 2>(rig, PoolingMode::AverageWithPadding, whole_image, &[1, 2, 2, length]);
    }
}

#[test]
fn the_maximum_of_a_window_with_a_nan_is_nan() {
    let rig = &Rig::new();
    let x = rig.upload::<f32>(&Host { dims: vec![1, 1, 2, 2], values: vec![1.0, f64::NAN, 2.0, 0.0] });
    let mut y = rig.upload(&Host::from_fn(&[1; 4], |_| 0.0));
    rig.dnn.pooling(Pooling::new(PoolingMode::Max, [2, 2]), &x, &mut y).unwrap();
    rig.expect("y", &y, |_| Expected::exactly(f64::NAN));
}

// The position of each tensor in the triples below.
const X: usize = 0;
const W: usize = 1;
const Y: usize = 2;

/// The offsets in `x`, `w` and `y` of each product of a convolution that is not transposed.
fn products(case: Case<2>, [x, w, y]: [&[usize]; 3]) -> Vec<[usize; 3]> {
    let image = Host::from_fn(x, |_| 0.0);
    let taps: Vec<_> = indices(&w[1..]).collect();
    let mut products = Vec::new();
    for (output, at) in indices(y).enumerate() {
        for (number, tap) in taps.iter().enumerate() {
            let [row, column] = [0, 1].map(|axis| {
                (at[axis + 2] * case.stride[axis] + tap[axis + 1] * case.dilation[axis])
                    .wrapping_sub(case.padding[axis])
            });
            // `at[1]` is the filter. It belongs to a group, whose `w[1]` input channels the tap counts within.
            let channel = at[1] / (y[1] / case.groups) * w[1] + tap[0];
            if row < x[2] && column < x[3] {
                products.push([image.offset(&[at[0], channel, row, column]), at[1] * taps.len() + number, output]);
            }
        }
    }
    products
}

/// The three passes are the same sum of products, gathered by each of its three tensors. An infinity or a NaN
/// may or may not be multiplied by padding, so only the tensor that the padding surrounds has them.
///
/// The transposed convolution has the same products, with `x` and `y` in each other's places.
fn convolutions<T: Number>(rig: &mut Rig) {
    let dims: [&[usize]; 3] = [&[2, 4, 3, 5], &[6, 2, 3, 2], &[2, 6, 3, 2]];
    // `UNEVEN` has padding [2, 0], stride [1, 2], dilation [2, 1] and two groups.
    let products = products(UNEVEN, dims);
    let plain = UNEVEN.convolution();
    // The stride of 2 maps widths of both 4 and 5 to 2, and this output padding leads back to 5.
    let transposed = plain.transposed([0, 1]);
    // Each pass names its awkward input, its ordinary input and its result.
    let passes = [[X, W, Y], [Y, W, X], [X, Y, W]].into_iter().flat_map(|pass| [(pass, false), (pass, true)]);
    for ([awkward, ordinary, result], is_transposed) in passes {
        // On gfx90a, MIOpen's backward passes may multiply `f16` as `bf16`, since its matrix units flush subnormals.
        let on_gfx90a = rig.stream.context().properties().arch.processor() == "gfx90a";
        let may_use_bf16 = on_gfx90a && size_of::<T>() == 2 && result != Y;
        let epsilon = if may_use_bf16 { Format::BF16.epsilon } else { T::FORMAT.epsilon };
        let other = rig.ordinary::<T>(dims[ordinary]);
        let blank = Host::from_fn(dims[result], |_| 0.0);
        for (name, input) in rig.awkward::<T>(dims[awkward]) {
            let mut out = rig.output::<T>(dims[result]);
            let first = &rig.upload::<T>(&input);
            let second = &rig.upload::<T>(&other);
            match (result, is_transposed) {
                (Y, false) => rig.dnn.convolution(plain, first, second, &mut out),
                (X, false) => rig.dnn.convolution_backward_data(plain, second, first, &mut out),
                (_, false) => rig.dnn.convolution_backward_weights(plain, first, second, &mut out),
                (Y, true) => rig.dnn.convolution_backward_data(transposed, second, first, &mut out),
                (X, true) => rig.dnn.convolution(transposed, first, second, &mut out),
                (_, true) => rig.dnn.convolution_backward_weights(transposed, second, first, &mut out),
            }
            .unwrap();

            let mut terms: Vec<Vec<f64>> = vec![Vec::new(); blank.values.len()];
            for places in &products {
                terms[places[result]].push(input.values[places[awkward]] * other.values[places[ordinary]]);
            }
            let actual = rig.download(&out);
            rig.expect((["dx", "dw", "y"][result], is_transposed, name), &out, |at| {
                let terms = &terms[blank.offset(at)];
                let sum = within(terms.iter().sum(), terms.len() as f64, sum_of_sizes(terms));
                // Some algorithms store partial sums in the element type, where they may overflow.
                let may_overflow = sum.value.is_finite() && rounded::<T>(sum_of_sizes(terms)).is_infinite();
                if may_overflow && !actual.at(at).is_finite() {
                    // Expecting the result itself excuses this element.
                    return Expected::exactly(actual.at(at));
                }
                // Beyond the error of an `f32` sum, this allows two roundings of the terms to the element type. Adding
                // the smallest normal number covers roundings among the subnormals, whose error is absolute.
                let smallest = 2f64.powi(T::FORMAT.min_exponent);
                Expected { error: sum.error + 2.0 * epsilon * (sum_of_sizes(terms) + smallest), ..sum }
            });
        }
    }
}

#[test]
fn convolutions_of_f32() {
    convolutions::<f32>(&mut Rig::new());
}

#[test]
#[ignore = "slow: every layout and type"]
fn whole_sweep_of_convolutions() {
    let rig = &mut Rig::new();
    for layout in [Layout::Nchw, Layout::Nhwc] {
        rig.layout = layout;
        convolutions::<f32>(rig);
        convolutions::<half::f16>(rig);
        convolutions::<half::bf16>(rig);
    }
}

/// Runs a test in a process where MIOpen's search for the fastest algorithm can choose only the GEMM ones, and has no
/// earlier results to reuse.
fn with_gemm_alone(test: impl FnOnce(&mut Rig)) {
    let database = tempfile::tempdir().unwrap();
    let other_algorithms =
        ["MIOPEN_DEBUG_CONV_DIRECT", "MIOPEN_DEBUG_CONV_IMPLICIT_GEMM", "MIOPEN_DEBUG_CONV_WINOGRAD"];
    let mut variables = vec![("MIOPEN_USER_DB_PATH", database.path().to_str().unwrap())];
    variables.extend(other_algorithms.map(|name| (name, "0")));
    redroc_tests::isolated(&variables, || test(&mut Rig::new()));
}

#[test]
fn a_gradient_that_overflows_f16_is_infinite() {
    with_gemm_alone(|rig| {
        let w = rig.upload::<half::f16>(&Host::from_fn(&[2, 2, 3, 3], |_| 1.0));
        let mut dx = rig.output(&[1, 2, 4, 4]);
        // Each element has at least eight terms, and 80,000 is beyond the largest `f16`, 65,504.
        for value in [10_000.0, -10_000.0, f64::INFINITY] {
            let dy = rig.upload(&Host::from_fn(&[1, 2, 4, 4], |_| value));
            rig.dnn.convolution_backward_data(PADDED.convolution(), &w, &dy, &mut dx).unwrap();
            // An infinity with the sign of `value`.
            rig.expect(value, &dx, |_| Expected::exactly(value * f64::INFINITY));
        }
    });
}

#[test]
fn convolutions_by_gemm() {
    with_gemm_alone(|rig| {
        convolutions::<f32>(rig);
        convolutions::<half::f16>(rig);
        convolutions::<half::bf16>(rig);
    });
}

#[test]
fn fused_convolutions_activate_as_plain_ones_do() {
    let rig = &mut Rig::new();
    // `PADDED` keeps an image's size under a 3×3 filter, so these are the sizes of both `x` and `y`.
    let dims = &[1, 2, 4, 4];
    let w = rig.ordinary::<f32>(&[2, 2, 3, 3]);
    let bias = Host { dims: vec![1, 2, 1, 1], values: vec![0.0, 0.5] };
    for function in ACTIVATIONS {
        let fusion =
            FusedConvolution::<f32>::new(&rig.dnn, PADDED.convolution(), shape(dims), shape(&w.dims), function);
        let fused = match fusion {
            Ok(fused) => fused,
            Err(error) => {
                // Debian's MIOpen fuses only on older GPUs.
                assert_ne!(rig.stream.context().properties().arch.processor(), "gfx90a", "{error}");
                assert_eq!(error.kind(), ErrorKind::Unsupported);
                continue;
            }
        };
        for (name, x) in rig.awkward::<f32>(dims) {
            // `zip` broadcasts the bias along its axes of size 1.
            let sums = PADDED.on_host(&x, &w, dims).zip(&bias, |sum, bias| sum + bias);
            let sizes = PADDED.on_host(&x.map(f64::abs), &w.map(f64::abs), dims).zip(&bias, |size, bias| size + bias);
            let mut y = rig.output(dims);
            fused.run(&rig.upload(&x), &rig.upload(&w), &rig.upload(&bias), &mut y).unwrap();
            rig.expect((function, name), &y, |at| {
                // No activation has a slope above 1, so none magnifies the error of a sum's 18 terms (2 channels × 3×3
                // taps).
                let value = activate(function, sums.at(at));
                // An infinite sum may have a finite activation, such as ReLU(−∞) = 0, and then its terms add no error.
                within(value, 18.0, value.abs() + if sums.at(at).is_finite() { sizes.at(at) } else { 0.0 })
            });
        }
    }
}
