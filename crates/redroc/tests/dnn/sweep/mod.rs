//! Tests every MIOpen routine on awkward data: extreme scales, a large mean, constants, NaN and infinities.
//!
//! Each element is compared with a formula in `f64`, whose NaNs and infinities are PyTorch's. Its error is bounded by a
//! number of roundings of the terms that it is made from, so small results are checked as closely as large ones. *A
//! rounding* is a relative error of `f32::EPSILON`, since the kernels compute in `f32`. A backward pass is checked on
//! the device's own forward result.
//!
//! This module adds the means to `Rig`, the fixture of `host.rs` that holds a MIOpen handle and a seeded generator, and
//! to `Host`, its row-major `f64` tensor. An `Expected` is a value with the absolute error that it allows.

/// Makes tests of generic functions that take a length, from rows `function: quick types | slow types;`.
///
/// Each quick type gets a test of two lengths: 33, which is one past a 32-lane wave and odd, and 64, which is whole
/// waves. The ignored `whole_sweep` runs every type at each of `ORDERS`, the lengths around 32, 64 and 128, and
/// switches between NCHW and NHWC from one length to the next.
macro_rules! sweeps {
    ($($test:ident: $($quick:ident)+ | $($slow:ident)*;)*) => {$(
        mod $test {
            #[allow(unused_imports, reason = "not every test has both")]
            use half::{bf16, f16};
            $(
                #[test]
                fn $quick() {
                    let rig = &mut crate::host::Rig::new();
                    [33, 64].into_iter().for_each(|length| super::$test::<$quick>(rig, length));
                }
            )+

            #[test]
            #[ignore = "slow: every length, layout and type"]
            fn whole_sweep() {
                let rig = &mut crate::host::Rig::new();
                let layouts = crate::host::LAYOUTS.into_iter().cycle();
                for (length, layout) in redroc_tests::awkward::ORDERS.into_iter().zip(layouts) {
                    rig.layout = layout;
                    $(super::$test::<$quick>(rig, length);)+
                    $(super::$test::<$slow>(rig, length);)*
                }
            }
        }
    )*};
}

mod elementwise;
mod normalisation;
mod reductions;
mod sequences;
mod windows;

use std::fmt::Debug;

use rand::Rng;
use redroc::dnn::{Layout, Tensor};
use redroc_tests::samples::{Expected, samples};

use crate::host::{Host, Number, Rig, indices};

/// A result that is computed in `f32`, with this many roundings of terms whose sizes add up to `size`.
fn within(value: f64, roundings: f64, size: f64) -> Expected {
    /// A subnormal intermediate has an absolute error.
    const UNDERFLOW: f64 = f32::MIN_POSITIVE as f64 * f32::EPSILON as f64;
    Expected { value, error: roundings * (f64::from(f32::EPSILON) * size.abs() + UNDERFLOW) }
}

/// The nearest value that `T` holds.
fn rounded<T: Number>(value: f64) -> f64 {
    T::narrow(value).widen()
}

/// The sum of the magnitudes, which bounds the error of a sum in any order.
fn sum_of_sizes(values: &[f64]) -> f64 {
    values.iter().map(|value| value.abs()).sum()
}

/// Two inputs of one call, and the name that labels a failure.
struct Pair {
    name: String,
    first: Host,
    second: Host,
}

impl Rig {
    /// Random values within ±2, which use every bit of the type.
    fn ordinary<T: Number>(&mut self, dims: &[usize]) -> Host {
        Host::from_fn(dims, |_| rounded::<T>(self.rng.random_range(-2.0..2.0)))
    }

    /// One named tensor for each kind of awkward data in [`samples`], rounded to `T`.
    fn awkward<T: Number>(&mut self, dims: &[usize]) -> Vec<(String, Host)> {
        let ordinary = self.ordinary::<T>(dims);
        let tensor_of = |values| Host { dims: dims.to_vec(), values }.map(rounded::<T>);
        let awkward = samples(T::FORMAT, &ordinary.values);
        awkward.into_iter().map(|sample| (sample.name, tensor_of(sample.values))).collect()
    }

    /// Each awkward tensor beside an ordinary one, in both orders.
    fn awkward_pairs<T: Number>(&mut self, first_dims: &[usize], second_dims: &[usize]) -> Vec<Pair> {
        let mut pairs = Vec::new();
        for (name, first) in self.awkward::<T>(first_dims) {
            pairs.push(Pair { name: format!("{name} in the first"), first, second: self.ordinary::<T>(second_dims) });
        }
        for (name, second) in self.awkward::<T>(second_dims) {
            pairs.push(Pair { name: format!("{name} in the second"), first: self.ordinary::<T>(first_dims), second });
        }
        pairs
    }

    /// Downloads a tensor of either layout into row-major order.
    fn download<T: Number>(&self, tensor: &Tensor<T>) -> Host {
        let stored = self.stream.clone_dtoh(&tensor.as_view()).unwrap();
        let mut host = Host { dims: tensor.shape().dims().to_vec(), values: vec![0.0; stored.len()] };
        // Laying out the row-major offsets themselves tells where each stored element belongs.
        let places = Host { values: (0..stored.len()).map(|place| place as f64).collect(), ..host.clone() };
        let layout: Layout = tensor.shape().layout();
        for (place, value) in places.in_layout(layout).into_iter().zip(stored) {
            host.values[place as usize] = value.widen();
        }
        host
    }

    /// Downloads a tensor, asserts that each element is as `expected` says for its index, and returns the download. An
    /// element passes if it lies between `value − error` and `value + error`, each rounded to the element type. So even
    /// `Expected::exactly` allows that one rounding, and a value beyond the type's range must overflow. An expected NaN
    /// needs a NaN, and an infinity the same infinity.
    #[track_caller]
    fn expect<T: Number>(&self, what: impl Debug, tensor: &Tensor<T>, expected: impl Fn(&[usize]) -> Expected) -> Host {
        let host = self.download(tensor);
        for (index, &actual) in indices(&host.dims).zip(&host.values) {
            let expected = expected(&index);
            let shape = tensor.shape();
            assert!(
                expected.admits(actual, rounded::<T>),
                "{what:?}: {index:?} of {shape} {} is {actual:e}, not {:e} ± {:e}",
                std::any::type_name::<T>(),
                expected.value,
                expected.error
            );
        }
        host
    }
}

impl Host {
    /// Combines corresponding elements. `other` is broadcast to this tensor's sizes.
    fn zip(&self, other: &Self, function: impl Fn(f64, f64) -> f64) -> Self {
        Self::from_fn(&self.dims, |at| function(self.at(at), other.at(at)))
    }

    /// Sums over the axes where `dims` is 1.
    fn sums(&self, dims: &[usize]) -> Self {
        self.reduce(dims, |values| values.iter().sum())
    }
}
