//! Tests `redroc-array` by comparing its GPU arrays with `ndarray`'s arrays on the host, after doing the same to both.
//!
//! Values come from the [`rig`] of `redroc-ops`, which this file extends to make arrays in random layouts. By
//! convention `a`, `b` and `c` are on the host, and `x`, `y` and `z` are their copies on the GPU. Tolerances near 1e-14
//! for `f64` or 1e-5 for `f32` are margins of tens or hundreds of times the type's epsilon, since the two sides sum in
//! different orders and have different maths libraries. A `Rig` holds a stream and a seeded random generator, and a
//! `HostElement` is an element type that converts to and from `f64` and `i64`.

#[path = "../../../redroc-ops/tests/rig/mod.rs"]
mod rig;

mod constructors;
mod edges;
mod elementwise;
mod indexing;
mod printing;
mod products;
mod reductions;
mod sweep;
mod views;

use ndarray::{ArrayD, ArrayRef, Axis, Dimension, SliceInfoElem, Zip};
use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use redroc::Result;
use redroc_array::*;
use redroc_tests::assert_refused;
use rig::{GAP, HostElement, Rig};

impl Rig {
    /// A shape with from `min_axes` to 4 axes, and at most 600 elements.
    fn any_shape(&mut self, min_axes: usize) -> Vec<usize> {
        let ndim = self.rng.random_range(min_axes..=4);
        self.shape(ndim, 600)
    }

    /// A random permutation of the axes.
    fn axis_order(&mut self, ndim: usize) -> Vec<usize> {
        let mut order = Vec::from_iter(0..ndim);
        order.shuffle(&mut self.rng);
        order
    }

    /// Uploads values as a part of a larger array, which may be stepped, reversed, offset and permuted.
    fn array<T: HostElement + Element>(&mut self, values: &ArrayD<T>) -> Array<T> {
        // One array in three is row-major, with no gaps.
        if self.rng.random_ratio(1, 3) {
            return Array::from_ndarray(&self.stream, values).unwrap();
        }

        let order = self.axis_order(values.ndim());
        let stored = values.view().permuted_axes(&*order);
        let mut lengths = Vec::new();
        let mut slices = Vec::new();
        for &len in stored.shape() {
            // Each axis starts at 0 or 1. One in six takes every other element, and one in six is reversed.
            let start: isize = self.rng.random::<bool>().into();
            let step: isize = *[1, 1, 1, 1, 2, -1].choose(&mut self.rng).unwrap();
            lengths.push(start as usize + len * step.unsigned_abs());
            slices.push(SliceInfoElem::Slice { start, end: None, step });
        }

        // `GAP` is a marker for the elements outside the view, so that a stray read shows.
        let mut whole = ArrayD::from_elem(lengths, T::from_i64(GAP));
        whole.slice_mut(&*slices).assign(&stored);
        // On the GPU, the same slices and the inverse permutation lead back to `values`.
        let inverse_order: Vec<usize> =
            (0..order.len()).map(|axis| order.iter().position(|&own| own == axis).unwrap()).collect();
        Array::from_ndarray(&self.stream, &whole)
            .unwrap()
            .into_slice(slices)
            .unwrap()
            .into_permuted(inverse_order)
            .unwrap()
    }

    /// Random values, of which one in 100 is an edge case such as NaN, on the host and in a random layout on the GPU.
    fn pair<T: HostElement + Element>(&mut self, shape: &[usize]) -> (ArrayD<T>, Array<T>) {
        let values = self.with_extremes(shape, 100);
        let array = self.array(&values);
        (values, array)
    }
}

/// Asserts that each element is within `tolerance·(1 + |wanted|)`. With 0 they must be equal. NaN matches NaN.
#[track_caller]
fn assert_near<T: HostElement + Element>(
    got: &ArrayBase<T, impl Storage<T>>,
    wanted: &ArrayRef<T, impl Dimension>,
    tolerance: f64,
) {
    assert_eq!(got.shape(), wanted.shape());
    for (place, (x, &y)) in got.to_vec().unwrap().into_iter().zip(wanted).enumerate() {
        let near = (x.f64() - y.f64()).abs() < tolerance * (1.0 + y.f64().abs());
        assert!(x == y || near || x.f64().is_nan() && y.f64().is_nan(), "element {place} of {got:?} is {x}, not {y}");
    }
}

/// Asserts that the shapes and elements are equal. NaN matches NaN.
#[track_caller]
fn assert_same<T: HostElement + Element>(got: &ArrayBase<T, impl Storage<T>>, wanted: &ArrayRef<T, impl Dimension>) {
    assert_near(got, wanted, 0.0);
}
