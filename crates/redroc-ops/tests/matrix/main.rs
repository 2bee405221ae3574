//! Tests the kernels on matrix cores against the host's results in `f64`: products, attention and convolutions. Those
//! of quantized weights and of experts are in the program `quant`.
//!
//! Each element's error is bounded by the sum of the magnitudes of its terms, so a small result beside large ones
//! counts.

#[path = "../rig/mod.rs"]
mod rig;

mod attention;
mod convolutions;
mod machine_code;
mod products;

use ndarray::{ArrayD, Dimension, IxDyn};
use rand::Rng;
use rand::seq::IndexedRandom;
use redroc_ops::*;
use redroc_tests::assert_refused;
use rig::{HostElement, Rig};

/// The error of a sum in `f32`, relative to the sum of its terms' magnitudes, for up to a few thousand terms.
const SUM_ERROR: f64 = 2e-6;

fn pick<T: Copy>(rig: &mut Rig, choices: &[T]) -> T {
    *choices.choose(&mut rig.rng).unwrap()
}

/// Each element's exact value and the bound on its error, from a function of its index that gives both.
fn exact_and_bounds(shape: &[usize], mut element: impl FnMut(&[usize]) -> (f64, f64)) -> (ArrayD<f64>, ArrayD<f64>) {
    let both = ArrayD::from_shape_fn(shape, |index: IxDyn| element(index.slice()));
    (both.mapv(|pair| pair.0), both.mapv(|pair| pair.1))
}

/// The sum of some terms, and the bound on its error in `T`'s kernel.
fn bounded_sum<T: HostElement>(terms: impl Iterator<Item = f64>) -> (f64, f64) {
    let (sum, magnitude) = terms.fold((0.0, 0.0), |(sum, magnitude), term| (sum + term, magnitude + term.abs()));
    (sum, magnitude * if T::DTYPE == DType::F64 { 1e-14 } else { SUM_ERROR })
}

/// The elements in row-major order, which the references index by hand, since `ndarray` is slow without optimisation.
fn flat<T: HostElement>(values: &ArrayD<T>) -> Vec<f64> {
    values.iter().map(|value| value.f64()).collect()
}

/// A contiguous tensor of zeros, for tests of refusals.
fn zeros<T: HostElement>(rig: &Rig, shape: &[usize]) -> rig::Uploaded<T> {
    rig.dense(&ArrayD::from_elem(shape, T::from_i64(0)))
}
