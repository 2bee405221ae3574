//! Compares arrays with `ndarray`'s.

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
use rig::{Host, Rig};

impl Rig {
    fn any_shape(&mut self, fewest: usize) -> Vec<usize> {
        let ndim = self.rng.random_range(fewest..=4);
        self.shape(ndim, 600)
    }

    fn axis_order(&mut self, ndim: usize) -> Vec<usize> {
        let mut order = Vec::from_iter(0..ndim);
        order.shuffle(&mut self.rng);
        order
    }

    /// Uploads values as a part of a larger array, which may be stepped, reversed, offset and permuted.
    fn array<T: Host + Element>(&mut self, values: &ArrayD<T>) -> Array<T> {
        if self.rng.random_ratio(1, 3) {
            return Array::from_ndarray(&self.stream, values).unwrap();
        }
        let order = self.axis_order(values.ndim());
        let stored = values.view().permuted_axes(&*order);
        let (lengths, picks): (Vec<usize>, Vec<SliceInfoElem>) = (stored.shape().iter())
            .map(|&len| {
                let start: isize = self.rng.random::<bool>().into();
                let step: isize = *[1, 1, 1, 1, 2, -1].choose(&mut self.rng).unwrap();
                (start as usize + len * step.unsigned_abs(), SliceInfoElem::Slice { start, end: None, step })
            })
            .unzip();
        let mut whole = ArrayD::from_elem(lengths, T::from_i64(99));
        whole.slice_mut(&*picks).assign(&stored);
        let back: Vec<usize> =
            (0..order.len()).map(|axis| order.iter().position(|&own| own == axis).unwrap()).collect();
        Array::from_ndarray(&self.stream, &whole).unwrap().into_slice(picks).unwrap().into_permuted(back).unwrap()
    }

    /// Values with a few extremes, on the host and on the GPU.
    fn pair<T: Host + Element>(&mut self, shape: &[usize]) -> (ArrayD<T>, Array<T>) {
        let values = self.wild(shape, 100);
        let array = self.array(&values);
        (values, array)
    }
}

/// Asserts that each element is within `tolerance·(1 + |wanted|)`. With 0 they must be equal. NaN matches NaN.
#[track_caller]
fn assert_near<T: Host + Element>(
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

#[track_caller]
fn assert_same<T: Host + Element>(got: &ArrayBase<T, impl Storage<T>>, wanted: &ArrayRef<T, impl Dimension>) {
    assert_near(got, wanted, 0.0);
}
