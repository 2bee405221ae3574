//! Tests the operations that neural networks use (windows, resampling and rotary embeddings) against loops on the host,
//! in `f64`.
//!
//! [`rig`] draws the inputs and uploads them in random layouts.

#[path = "../rig/mod.rs"]
mod rig;

mod resampling;
mod rotations;
mod windows;

use ndarray::{ArrayD, Dimension, IxDyn};
use rand::Rng;
use redroc_ops::*;
use redroc_tests::assert_refused;
use rig::{HostElement, Rig, UNWRITTEN};

/// Random lengths, each from 1 to its limit.
fn lengths<const N: usize>(rig: &mut Rig, limits: [usize; N]) -> [usize; N] {
    limits.map(|limit| rig.rng.random_range(1..=limit))
}

/// An `ndarray` index as an array, so that a pattern can name its coordinates.
fn coordinates<const N: usize>(index: &IxDyn) -> [usize; N] {
    index.slice().try_into().unwrap()
}

/// The tolerance for a sum of `terms` terms, which is made in at least `f32` and rounded to `T` once. A term is at most
/// the product of two ordinary values, which are within ±4, so a term is within ±16. `EPSILON` is the relative error of
/// one rounding to a type. The factor 2 allows one rounding of the GPU's result and one of the host's.
///
/// An element passes if it is within `tolerance·(1 + |expected|)`, so this bounds relative and absolute errors alike.
fn tolerance<T: HostElement>(terms: usize) -> f64 {
    2.0 * T::EPSILON + 16.0 * terms as f64 * T::EPSILON.min(<f32 as HostElement>::EPSILON)
}
