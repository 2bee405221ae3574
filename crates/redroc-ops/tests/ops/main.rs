//! Tests the general tensor operations, such as copies, reductions and norms, against `ndarray` or formulas in `f64` on
//! the host.
//!
//! [`rig`] draws the inputs and uploads them in random layouts. [`sweep`] and [`sweep_layers`] use numerically hard
//! inputs instead, in contiguous tensors.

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
use rig::{HostElement, Rig, UNWRITTEN, many_axes};

/// A shape with from `min_axes` to 4 axes, and at most 3,000 elements. Both limits are arbitrary.
fn any_shape(rig: &mut Rig, min_axes: usize) -> Vec<usize> {
    let ndim = rig.rng.random_range(min_axes..=4);
    rig.shape(ndim, 3000)
}
