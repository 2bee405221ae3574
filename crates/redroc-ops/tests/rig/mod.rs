//! Seeded random tensors in random layouts, for every test program of this crate.
#![allow(dead_code, reason = "each program uses a part")]

pub mod sweep;

use std::sync::Arc;

use half::{bf16, f16};
use ndarray::{ArrayD, Dimension, indices};
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use redroc::hip::{HipContext, HipSlice, HipStream};
use redroc_ops::{Element, Layout, Tensor, TensorMut};

/// Conversions as by `as`.
pub trait Host: Element {
    /// The relative error of one rounding, or 0 for an integer.
    const EPSILON: f64;
    fn from_f64(x: f64) -> Self;
    fn from_i64(x: i64) -> Self;
    fn f64(self) -> f64;
    fn i64(self) -> i64;
}

macro_rules! hosts {
    ($($type:ty: $epsilon:expr),*; $($half:ty: $half_epsilon:expr),*) => {
        $(impl Host for $type {
            const EPSILON: f64 = $epsilon;
            fn from_f64(x: f64) -> Self { x as _ }
            fn from_i64(x: i64) -> Self { x as _ }
            fn f64(self) -> f64 { self as _ }
            fn i64(self) -> i64 { self as _ }
        })*
        $(impl Host for $half {
            const EPSILON: f64 = $half_epsilon;
            fn from_f64(x: f64) -> Self { Self::from_f32(x as f32) }
            fn from_i64(x: i64) -> Self { Self::from_f32(x as f32) }
            fn f64(self) -> f64 { self.to_f64() }
            fn i64(self) -> i64 { self.to_f32() as _ }
        })*
    };
}
hosts!(u8: 0.0, i16: 0.0, u32: 0.0, i32: 0.0, i64: 0.0, f32: 6e-8, f64: 1.2e-16; f16: 4.9e-4, bf16: 4e-3);

pub struct Rig {
    pub stream: Arc<HipStream>,
    pub rng: SmallRng,
}

/// A tensor on the GPU, in a buffer whose other elements must not change.
pub struct Placed<T: Host> {
    pub buffer: HipSlice<T>,
    pub layout: Layout,
    before: Vec<T>,
}

impl Rig {
    pub fn new(seed: u64) -> Self {
        Self { stream: HipContext::new(0).unwrap().new_stream().unwrap(), rng: SmallRng::seed_from_u64(seed) }
    }

    /// A shape with this many axes and up to about `most` elements. A few are empty.
    pub fn shape(&mut self, ndim: usize, most: usize) -> Vec<usize> {
        let mut room = most;
        let mut length = || {
            let lengths = [1, 2, 3, 5, 7, 8, 16, 17, 32, 33, 48, 64, 100, 128, 257, 1024, 1031];
            let fitting = &lengths[..lengths.partition_point(|&len| len <= room)];
            let len = *fitting.choose(&mut self.rng).unwrap();
            room /= len;
            if self.rng.random_ratio(1, 40) { 0 } else { len }
        };
        let mut shape: Vec<usize> = (0..ndim).map(|_| length()).collect();
        if self.rng.random() {
            shape.reverse();
        }
        shape
    }

    /// A third are plain. The rest may be offset, padded, stepped, reversed or permuted.
    pub fn layout(&mut self, shape: &[usize]) -> Layout {
        let rng = &mut self.rng;
        if rng.random_ratio(1, 3) {
            return Layout::contiguous(shape).unwrap();
        }
        let mut order: Vec<usize> = (0..shape.len()).rev().collect();
        if rng.random_ratio(1, 3) {
            order.shuffle(rng);
        }
        let mut strides = vec![0; shape.len()];
        let mut span = 1;
        let mut offset = *[0, 0, 16, 1, 3].choose(rng).unwrap();
        for axis in order {
            let stride = span * if rng.random_ratio(1, 8) { 2 } else { 1 };
            let reversed = rng.random_ratio(1, 8);
            strides[axis] = if reversed { -(stride as isize) } else { stride as isize };
            // No step is taken along such an axis, so its stride may be any.
            if shape[axis] == 1 && (axis + shape.len()).is_multiple_of(2) {
                strides[axis] = if span % 2 == 0 { isize::MIN } else { isize::MAX };
            }
            offset += if reversed { stride * shape[axis].saturating_sub(1) } else { 0 };
            span =
                stride * shape[axis].max(1) + if shape.len() > 4 { 0 } else { *[0, 0, 0, 16, 1].choose(rng).unwrap() };
        }
        Layout::new(shape, &strides, offset).unwrap()
    }

    /// Floats within ±4, or integers within ±100, which wrap if unsigned.
    pub fn tame<T: Host>(&mut self, shape: &[usize]) -> ArrayD<T> {
        ArrayD::from_shape_simple_fn(shape, || match T::DTYPE.is_float() {
            true => T::from_f64(self.rng.random_range(-4.0..4.0)),
            false => T::from_i64(self.rng.random_range(-100..=100)),
        })
    }

    /// The same, with one in `rarity` an extreme: NaN, an infinity, a zero, or an integer's end.
    pub fn wild<T: Host>(&mut self, shape: &[usize], rarity: u32) -> ArrayD<T> {
        let extremes = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, -1.0, 2.5].map(T::from_f64);
        let tame = self.tame(shape);
        tame.mapv(|x| if self.rng.random_ratio(1, rarity) { *extremes.choose(&mut self.rng).unwrap() } else { x })
    }

    /// Uploads values in a random layout.
    pub fn input<T: Host>(&mut self, values: &ArrayD<T>) -> Placed<T> {
        let layout = self.layout(values.shape());
        self.place(values, layout)
    }

    /// Room for a result, in a random layout.
    pub fn output<T: Host>(&mut self, shape: &[usize]) -> Placed<T> {
        self.input(&ArrayD::from_elem(shape, T::from_i64(77)))
    }

    /// Uploads values in row-major order.
    pub fn dense<T: Host>(&self, values: &ArrayD<T>) -> Placed<T> {
        self.place(values, Layout::contiguous(values.shape()).unwrap())
    }

    /// The buffer ends with the last element, so that the checker sees any access past it.
    pub fn place<T: Host>(&self, values: &ArrayD<T>, layout: Layout) -> Placed<T> {
        let mut before = vec![T::from_i64(99); layout.buffer_len()];
        places(&layout).zip(values).for_each(|(place, &x)| before[place] = x);
        Placed { buffer: self.stream.clone_htod(&before).unwrap(), layout, before }
    }
}

/// Nine axes of which no two merge, whether sorted or not: more than one launch walks.
pub fn many_axes() -> Layout {
    Layout::new(&[2; 9], &Vec::from_iter((0..9).map(|axis| (2 << axis) - 1)), 0).unwrap()
}

/// Each element's place in its buffer, in row-major order.
pub fn places(layout: &Layout) -> impl Iterator<Item = usize> {
    indices(layout.shape()).into_iter().map(|index| {
        let steps = index.slice().iter().zip(layout.strides()).map(|(&i, stride)| i as isize * stride);
        layout.offset().checked_add_signed(steps.sum()).unwrap()
    })
}

impl<T: Host> Placed<T> {
    pub fn tensor(&self) -> Tensor<'_> {
        Tensor::new(&self.buffer, self.layout.clone()).unwrap()
    }

    pub fn tensor_mut(&mut self) -> TensorMut<'_> {
        TensorMut::new(&mut self.buffer, self.layout.clone()).unwrap()
    }

    /// Downloads the elements, and asserts that nothing between them changed.
    pub fn read(&self) -> ArrayD<T> {
        let mut all = self.buffer.stream().clone_dtoh(&self.buffer).unwrap();
        let own = places(&self.layout).map(|place| std::mem::replace(&mut all[place], self.before[place])).collect();
        let bytes = bytemuck::cast_slice::<T, u8>;
        assert!(bytes(&all) == bytes(&self.before), "a write missed {:?}", self.layout);
        ArrayD::from_shape_vec(self.layout.shape(), own).unwrap()
    }

    /// Asserts that each element is within `tolerance·(1 + |expected|)`. With 0 they must be equal. NaN matches NaN.
    #[track_caller]
    pub fn assert_near(&self, expected: &ArrayD<T>, tolerance: f64, case: impl std::fmt::Debug) {
        assert_eq!(self.layout.shape(), expected.shape(), "{case:?}");
        for ((index, &got), &wanted) in self.read().indexed_iter().zip(expected) {
            let x = got.f64();
            let y = wanted.f64();
            let near = y.is_finite() && (x - y).abs() < tolerance * (1.0 + y.abs());
            assert!(
                got == wanted || near || x.is_nan() && y.is_nan(),
                "{} at {:?} is {got}, not {wanted}, in {:?}, for {case:?}",
                T::DTYPE,
                index.slice(),
                self.layout
            );
        }
    }
}

/// Makes a module with one test for each type, which calls a generic function of the same name.
#[macro_export]
macro_rules! for_types {
    ($function:ident: $($type:ident)*) => {
        $crate::for_types!($function: $($type #[test])*);
    };
    (slow $function:ident: $($type:ident)*) => {
        $crate::for_types!($function: $($type #[test] #[ignore = "slow; the full tier runs it"])*);
    };
    ($function:ident: $($type:ident $(#[$mark:meta])+)*) => {
        mod $function {
            #[allow(unused_imports)]
            use half::{bf16, f16};
            $($(#[$mark])+ fn $type() { super::$function::<$type>() })*
        }
    };
}
