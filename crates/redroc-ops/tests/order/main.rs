//! Tests the sorts, scans and scatters of tensors against results from the host.
//!
//! [`rig`] draws the inputs and uploads them in random layouts. A *line* is the elements along the axis that an
//! operation works on, at one index of the other axes.

#[path = "../rig/mod.rs"]
mod rig;

mod captures;
mod limits;
mod scans;
mod scatters;
mod sorts;

use ndarray::{ArrayD, Axis, Dimension, Zip};
use rand::Rng;
use redroc_ops::*;
use redroc_tests::assert_refused;
use rig::{HostElement, Rig, many_axes};

/// A random shape with up to 4 axes, and one of its axes. The shape has at most 2,000 elements. Both limits are
/// arbitrary.
fn shape_and_axis(rig: &mut Rig) -> (Vec<usize>, usize) {
    let ndim = rig.rng.random_range(1..=4);
    (rig.shape(ndim, 2000), rig.rng.random_range(0..ndim))
}

/// Uploads two lines 2³¹ bytes apart, so that kernels need 64-bit offsets to reach the second.
fn far_apart(rig: &Rig, values: &ArrayD<u8>) -> (redroc::hip::HipSlice<u8>, Layout) {
    let length = values.shape()[1];
    let far = 1 << 31;
    // SAFETY: only the two lines are read, and they are written here.
    let mut buffer = unsafe { rig.stream.alloc::<u8>(far + length) }.unwrap();
    for (start, line) in [0, far].into_iter().zip(values.outer_iter()) {
        rig.stream
            .memcpy_htod(line.as_slice().unwrap(), &mut buffer.slice_mut(start..start + length).unwrap())
            .unwrap();
    }
    (buffer, Layout::new(&[2, length], &[far as isize, 1], 0).unwrap())
}
