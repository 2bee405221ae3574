//! Tests MIOpen's activations, tensor arithmetic, dropout and changes of layout on awkward data, against each element's
//! formula.
//!
//! The `Rig`'s `ordinary` tensors are random within ±2, and its `awkward` ones have extreme scales, a large mean,
//! constants, NaN or infinities. `awkward_pairs` puts one of each side by side, in both orders.
//!
//! `rig.expect` checks each element against a closure's value and error, with one more rounding to the element type,
//! and returns the download. `within(value, roundings, size)` allows an error of `roundings` × `f32::EPSILON` × `size`.
//! A count of roundings that no comment derives is a margin for the `f32` operations that make one result.

use half::f16;
use redroc::dnn::{Activation, Float, Layout, TensorOp};
use redroc_tests::samples::Expected;

use super::{Pair, within};
use crate::host::{Host, Number, Rig};

// Makes tests that call each function with several lengths. Types after the `|` run only in an ignored, slow test.
sweeps! {
    activations: f32 f16 |;
    arithmetic: f32 f16 |;
}

// Makes a test of each generic function for each of the types listed, and gives it a new rig.
for_types! {
    dropout_scales_what_it_keeps: f32, f16;
    transform_keeps_every_value: f32, f16, bf16;
}

/// Every activation, with settings that are exact in each type.
pub const ACTIVATIONS: [Activation; 9] = [
    Activation::Identity,
    Activation::Sigmoid,
    Activation::Tanh,
    Activation::Relu,
    Activation::ClippedRelu { ceiling: 1.5 },
    Activation::LeakyRelu { slope: 0.25 },
    Activation::Elu { alpha: 0.5 },
    Activation::Softplus,
    Activation::Abs,
];

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// An activation's formula, which keeps a NaN.
pub fn activate(function: Activation, x: f64) -> f64 {
    match function {
        Activation::Sigmoid => sigmoid(x),
        Activation::Tanh => x.tanh(),
        Activation::Relu => x.clamp(0.0, f64::INFINITY),
        Activation::ClippedRelu { ceiling } => x.clamp(0.0, ceiling.into()),
        Activation::LeakyRelu { slope } if x < 0.0 => f64::from(slope) * x,
        Activation::Elu { alpha } if x < 0.0 => f64::from(alpha) * x.exp_m1(),
        // From 40 on, softplus is `x` to within `f64`'s precision, and `exp` would in the end overflow.
        Activation::Softplus if x < 40.0 => x.exp().ln_1p(),
        Activation::Abs => x.abs(),
        _ => x,
    }
}

/// An element of `dx`, from the input `x`, the device's own output `y`, and `dy`.
fn gradient(function: Activation, x: f64, y: f64, dy: f64) -> f64 {
    match function {
        Activation::Sigmoid => dy * y * (1.0 - y),
        Activation::Tanh => dy * (1.0 - y * y),
        Activation::Relu if x <= 0.0 => 0.0,
        Activation::ClippedRelu { ceiling } if x <= 0.0 || x >= ceiling.into() => 0.0,
        // The kernel passes `dy` on unchanged only where `x > 0`. That is false for a NaN, so it takes the negative
        // side's formula. A leaky ReLU then gives a finite gradient, and an ELU gives NaN.
        Activation::LeakyRelu { slope } if x <= 0.0 || x.is_nan() => dy * f64::from(slope),
        Activation::Elu { alpha } if x <= 0.0 || x.is_nan() => dy * f64::from(alpha) * x.exp(),
        Activation::Softplus => dy * sigmoid(x),
        Activation::Abs => dy * (f64::from(x > 0.0) - f64::from(x < 0.0)),
        _ => dy,
    }
}

fn activations<T: Number + Float>(rig: &mut Rig, length: usize) {
    let dims = &[length];
    let mut pairs = rig.awkward_pairs::<T>(dims, dims);
    // From −96 to 96 in steps of 6, which passes ±88, about where `exp` leaves the normal range of `f32`.
    let ramp = Host::from_fn(dims, |at| 6.0 * (at[0] % 33) as f64 - 96.0);
    pairs.push(Pair { name: "a ramp".into(), first: ramp, second: rig.ordinary::<T>(dims) });
    for Pair { name, first: x, second: dy } in pairs {
        let device_x = rig.upload::<T>(&x);
        let device_dy = rig.upload(&dy);
        for function in ACTIVATIONS {
            let mut y = rig.output(dims);
            let mut dx = rig.output(dims);
            rig.dnn.activation(function, &device_x, &mut y).unwrap();
            rig.dnn.activation_backward(function, &device_x, &y, &device_dy, &mut dx).unwrap();
            // Allows eight roundings of the value itself. That is a margin for the GPU's `exp`, `tanh` and logarithm.
            let relative = |value| within(value, 8.0, value);
            // From here `y` is the downloaded result, so the gradient is judged on the `y` that the GPU was given.
            let y = rig.expect(("y", function, &name), &y, |at| relative(activate(function, x.at(at))));
            rig.expect(("dx", function, &name), &dx, |at| relative(gradient(function, x.at(at), y.at(at), dy.at(at))));
        }
    }
}

/// A tensor operation's formula. Unlike Rust's, its minimum and maximum keep a NaN.
fn combine(op: TensorOp, a: f64, b: f64) -> f64 {
    match op {
        _ if a.is_nan() || b.is_nan() => f64::NAN,
        TensorOp::Add => a + b,
        TensorOp::Mul => a * b,
        TensorOp::Min => a.min(b),
        _ => a.max(b),
    }
}

fn arithmetic<T: Number + Float>(rig: &mut Rig, length: usize) {
    let dims = &[2, 3, length];
    // `b` has one value for each index of axis 1. The GPU broadcasts it over the other axes, as `b.at` does here.
    for Pair { name, first: a, second: b } in rig.awkward_pairs::<T>(dims, &[1, 3, 1]) {
        let device_a = rig.upload::<T>(&a);
        let device_b = rig.upload(&b);
        let c = rig.ordinary::<T>(dims);
        for op in [TensorOp::Add, TensorOp::Mul, TensorOp::Min, TensorOp::Max] {
            // In `f16`, the largest `a` overflows when it is scaled, and yet some results are finite.
            let mut result = rig.upload(&c);
            // Each tensor comes with its factor: `result = op(8 × a, −0.125 × b) + 0.5 × result`.
            rig.dnn.op_tensor(op, (8.0, &device_a), (-0.125, &device_b), (0.5, &mut result)).unwrap();
            rig.expect((op, &name), &result, |at| {
                let combined = combine(op, 8.0 * a.at(at), -0.125 * b.at(at));
                // Two roundings: one for `op`, and one for the last sum. The factors are powers of two, and so exact.
                within(combined + 0.5 * c.at(at), 2.0, combined.abs() + c.at(at).abs())
            });
        }
        let mut result = rig.upload(&a);
        // `result += −0.25 × b`.
        rig.dnn.add(-0.25, &device_b, &mut result).unwrap();
        let sum = rig.expect(("add", &name), &result, |at| {
            let sum = a.at(at) - 0.25 * b.at(at);
            within(sum, 1.0, sum)
        });
        // `sum` is what the GPU left in `result`, so the error of `add` does not count against `scale`.
        rig.dnn.scale(0.5, &mut result).unwrap();
        rig.expect(("scale", &name), &result, |at| Expected::exactly(0.5 * sum.at(at)));
    }
}

#[test]
fn factors_need_not_fit_the_element_type() {
    let rig = &Rig::new();
    // 1e-8 is zero in `f16` and 1e6 is infinite, but `f16` holds both products.
    for (value, factor) in [(32768.0, 1e-8f32), (1.0 / 1024.0, 1e6)] {
        let mut x = rig.upload::<f16>(&Host::from_fn(&[3], |_| value));
        rig.dnn.scale(factor, &mut x).unwrap();
        rig.expect(factor, &x, |_| Expected::exactly(value * f64::from(factor)));
    }
}

/// A dropped element is zero, whatever it was.
fn dropout_scales_what_it_keeps<T: Number + Float>(rig: &mut Rig) {
    let dims = &[2, 4, 3, 5];
    let mut y = rig.output::<T>(dims);
    let mut dx = rig.output(dims);
    let seed = 1;
    for probability in [0.25, 0.9] {
        // A tensor of ones shows the mask, which the same seed then repeats.
        rig.dnn.dropout(probability, seed, &rig.upload(&Host::from_fn(dims, |_| 1.0)), &mut y).unwrap();
        let kept = rig.download(&y);
        assert!(kept.values.contains(&0.0) && kept.values.iter().any(|&value| value > 1.0));
        for (name, x) in rig.awkward::<T>(dims) {
            let mask = rig.dnn.dropout(probability, seed, &rig.upload(&x), &mut y).unwrap();
            rig.dnn.dropout_backward(&mask, &rig.upload(&x), &mut dx).unwrap();
            // With `x` as `dy`, the backward pass repeats the forward one.
            for result in [&y, &dx] {
                rig.expect((probability, &name), result, |at| {
                    let value = if kept.at(at) == 0.0 { 0.0 } else { x.at(at) / (1.0 - f64::from(probability)) };
                    // The factor is rounded to the element type.
                    Expected { value, error: T::FORMAT.epsilon * value.abs() }
                });
            }
        }
    }
}

fn transform_keeps_every_value<T: Number>(rig: &mut Rig) {
    let dims = &[2, 4, 3, 5];
    // `y` is made channels last, and each `x` below channels first, so `transform` has to move the elements.
    rig.layout = Layout::Nhwc;
    let mut y = rig.output::<T>(dims);
    rig.layout = Layout::Nchw;
    for (name, x) in rig.awkward::<T>(dims) {
        rig.dnn.transform(&rig.upload(&x), &mut y).unwrap();
        rig.expect(name, &y, |at| Expected::exactly(x.at(at)));
    }
}
