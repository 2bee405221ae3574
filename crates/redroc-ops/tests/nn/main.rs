//! Compares the operations of neural networks with plain loops on the host.

#[path = "../rig/mod.rs"]
mod rig;

mod resampling;
mod rotations;
mod windows;

use ndarray::{ArrayD, Dimension, IxDyn};
use rand::Rng;
use redroc_ops::*;
use redroc_tests::assert_refused;
use rig::{Host, Rig};

/// Random lengths, each from 1 to its limit.
fn lengths<const N: usize>(rig: &mut Rig, limits: [usize; N]) -> [usize; N] {
    limits.map(|limit| rig.rng.random_range(1..=limit))
}

fn coordinates<const N: usize>(index: &IxDyn) -> [usize; N] {
    index.slice().try_into().unwrap()
}

/// For a sum of this many terms within ±16, which is made in at least `f32` and rounded once.
fn tolerance<T: Host>(terms: usize) -> f64 {
    2.0 * T::EPSILON + 16.0 * terms as f64 * T::EPSILON.min(<f32 as Host>::EPSILON)
}
