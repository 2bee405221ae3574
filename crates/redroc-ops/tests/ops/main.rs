//! Compares the general operations with `ndarray`.

#[path = "../rig/mod.rs"]
mod rig;

mod copies;
mod elementwise;
mod gathers;
mod layouts;
mod normalisation;
mod reductions;
mod sweep;
mod sweep_layers;

use ndarray::{ArrayD, Axis, Dimension, Zip};
use rand::Rng;
use redroc_ops::*;
use redroc_tests::assert_refused;
use rig::{Host, Rig, many_axes};

/// A shape with from `fewest` to 4 axes.
fn any_shape(rig: &mut Rig, fewest: usize) -> Vec<usize> {
    let ndim = rig.rng.random_range(fewest..=4);
    rig.shape(ndim, 3000)
}
