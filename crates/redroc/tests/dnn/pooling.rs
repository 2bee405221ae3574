//! Tests MIOpen's pooling and its gradient against a loop over each window on the host.
//!
//! The backward pass must give the gradient of `y · dy`, which `Host::gradient` finds by finite differences. Of a large
//! tensor, it computes only a few elements.
//!
//! The `Rig` uploads row-major `f64` tensors in its current `layout`, which starts as NCHW, and fills each `output`
//! with NaN. Its `check` allows the type's tolerance times the largest expected magnitude.

use rand::seq::SliceRandom;
use redroc::dnn::{Float, Layout, Pooling, PoolingMode};

use crate::host::{Host, Number, Rig, indices};

// Makes a test of each generic function for each of the types listed, and gives it a new rig.
for_types! {
    each_mode_matches: f32, f16;
}

pub const MODES: [PoolingMode; 3] =
    [PoolingMode::Max, PoolingMode::AverageWithoutPadding, PoolingMode::AverageWithPadding];

/// Checks inference, the training pass and the gradient of one pooling with `D` spatial axes.
pub fn check<T: Number + Float, const D: usize>(
    rig: &mut Rig,
    mode: PoolingMode,
    [window, stride, padding]: [[usize; D]; 3],
    x_dims: &[usize],
    y_dims: &[usize],
) {
    let on_host = |x: &Host| {
        Host::from_fn(y_dims, |at| {
            // A tap is one place in the window, and gives `None` in the padding. A place before the image wraps round,
            // and so is out of bounds too.
            let value_under = |tap: Vec<usize>| {
                let mut from = at.to_vec();
                for axis in 0..D {
                    // Axes 0 and 1 are the image and the channel, so the spatial axes start at 2.
                    from[axis + 2] = (at[axis + 2] * stride[axis] + tap[axis]).wrapping_sub(padding[axis]);
                }
                let is_inside = from.iter().zip(x_dims).all(|(at, size)| at < size);
                is_inside.then(|| x.at(&from))
            };
            let values: Vec<_> = indices(&window).filter_map(value_under).collect();
            match mode {
                PoolingMode::Max => values.into_iter().fold(f64::MIN, f64::max),
                PoolingMode::AverageWithoutPadding => values.iter().sum::<f64>() / values.len() as f64,
                // `AverageWithPadding` counts the padding as zeros.
                _ => values.iter().sum::<f64>() / window.iter().product::<usize>() as f64,
            }
        })
    };

    let mut x = rig.random(x_dims);
    let dy = rig.random(y_dims);
    // No two values are equal, so each window has one maximum. Sixteenths from −5 upwards are exact in `f16`.
    x.values = (0..x.values.len()).map(|index| index as f64 / 16.0 - 5.0).collect();
    x.values.shuffle(&mut rig.rng);

    let pooling = Pooling::new(mode, window).stride(stride).padding(padding);
    let device_x = rig.upload::<T>(&x);
    let mut y = rig.output(y_dims);
    let mut trained = rig.output(y_dims);
    let mut dx = rig.output(x_dims);
    rig.dnn.pooling(pooling, &device_x, &mut y).unwrap();
    let state = rig.dnn.pooling_training(pooling, &device_x, &mut trained).unwrap();
    rig.dnn.pooling_backward(&state, &rig.upload(&dy), &mut dx).unwrap();

    rig.check(("y", pooling), &y, &on_host(&x));
    rig.check(("y in training", pooling), &trained, &on_host(&x));
    rig.check(("dx", pooling), &dx, &x.gradient(|x| on_host(x).dot(&dy)));
}

fn each_mode_matches<T: Number + Float>(rig: &mut Rig) {
    for (mode, layout) in MODES.into_iter().zip([Layout::Nhwc, Layout::Nchw, Layout::Nchw]) {
        rig.layout = layout;
        // The window, stride and padding, then the sizes of `x` and `y`. Windows overlap and are padded in height, and
        // miss the last column.
        check::<T, 2>(rig, mode, [[3, 2], [1, 2], [1, 0]], &[2, 4, 3, 5], &[2, 4, 3, 2]);
    }
}

#[test]
fn a_volume_can_be_pooled() {
    let rig = &mut Rig::new();
    for mode in MODES {
        // The window, stride and padding, then the sizes of `x` and `y`.
        check::<f32, 3>(rig, mode, [[2, 2, 2], [2, 1, 1], [1, 0, 0]], &[1, 2, 3, 3, 3], &[1, 2, 2, 2, 2]);
    }
}

/// Training records the index of each window's maximum, and the backward pass stores through it. In a window that is
/// all NaN or all −∞ no value compares greater, and the index must be in bounds all the same.
#[test]
fn windows_without_a_maximum_leave_no_stray_index() {
    /// Pools a tensor that is all `value`. With `dy` all ones, each window may add at most 1 to the sum of `dx`.
    fn check_gradient<const D: usize>(rig: &Rig, pooling: Pooling<D>, dims: &[usize], value: f64) {
        let x = rig.upload::<f32>(&Host::from_fn(dims, |_| value));
        let y_shape = pooling.output_shape(x.shape()).unwrap();
        let dy = rig.upload(&Host::from_fn(y_shape.dims(), |_| 1.0));
        let mut y = rig.output(y_shape.dims());
        let state = rig.dnn.pooling_training(pooling, &x, &mut y).unwrap();
        let mut dx = rig.output(dims);
        rig.dnn.pooling_backward(&state, &dy, &mut dx).unwrap();
        let total: f32 = rig.stream.clone_dtoh(&dx.as_view()).unwrap().iter().sum();
        assert!((0.0..=y_shape.len() as f32).contains(&total), "{total}");
    }

    // The direct allocator's buffers are exact, so a store through a stray index faults.
    redroc_tests::isolated(&[("REDROC_ALLOCATOR", "direct")], || {
        let rig = &Rig::new();
        for value in [f64::NAN, f64::NEG_INFINITY] {
            check_gradient(
                rig,
                Pooling::new(PoolingMode::Max, [3, 2]).stride([1, 2]).padding([1, 0]),
                &[2, 4, 3, 5],
                value,
            );
            let volume = Pooling::new(PoolingMode::Max, [2, 2, 2]).stride([2, 1, 1]).padding([1, 0, 0]);
            check_gradient(rig, volume, &[1, 2, 3, 3, 3], value);
        }
    });
}
