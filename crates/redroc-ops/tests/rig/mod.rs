//! Seeded random tensors in random layouts, for the test programs of `redroc-ops` and `redroc-array`.
//!
//! A typical test goes through four steps:
//!
//! 1. A [`Rig`] draws a shape and values, as an `ndarray` array on the host.
//! 2. [`Rig::input`] uploads the values in a random layout, and [`Rig::output`] makes room for the result.
//! 3. The test runs the operation on the GPU, and computes the same result on the host.
//! 4. [`Uploaded::assert_near`] compares the two, and checks that the gaps of the layout were not written.
//!
//! [`sweep`] adds inputs that are numerically hard, with a bound on the error of each element of a result. The tests'
//! seeds, sizes and numbers of rounds are arbitrary unless a comment explains them.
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

/// What a result holds before the operation runs, so that an element that is never written shows.
pub const UNWRITTEN: i64 = 77;

/// What a buffer holds between and before a tensor's elements, so that a stray read or write shows.
pub const GAP: i64 = 99;

/// An element type that a host reference can compute with, in `f64` or `i64`. Conversions are those of `as`.
pub trait HostElement: Element {
    /// The relative error of one rounding, or 0 for an integer.
    const EPSILON: f64;
    fn from_f64(x: f64) -> Self;
    fn from_i64(x: i64) -> Self;
    fn f64(self) -> f64;
    fn i64(self) -> i64;
}

/// Implements [`HostElement`] for the primitive types before the `;`, and through `f32` for the 16-bit floats after it.
macro_rules! impl_host_element {
    ($($type:ty: $epsilon:expr),*; $($half:ty: $half_epsilon:expr),*) => {
        $(impl HostElement for $type {
            const EPSILON: f64 = $epsilon;
            fn from_f64(x: f64) -> Self { x as _ }
            fn from_i64(x: i64) -> Self { x as _ }
            fn f64(self) -> f64 { self as _ }
            fn i64(self) -> i64 { self as _ }
        })*
        $(impl HostElement for $half {
            const EPSILON: f64 = $half_epsilon;
            fn from_f64(x: f64) -> Self { Self::from_f32(x as f32) }
            fn from_i64(x: i64) -> Self { Self::from_f32(x as f32) }
            fn f64(self) -> f64 { self.to_f64() }
            fn i64(self) -> i64 { self.to_f32() as _ }
        })*
    };
}
// Each epsilon is 2⁻ᵖ rounded up, for a significand of p = 24, 53, 11 and 8 bits.
impl_host_element!(u8: 0.0, i16: 0.0, u32: 0.0, i32: 0.0, i64: 0.0, f32: 6e-8, f64: 1.2e-16; f16: 4.9e-4, bf16: 4e-3);

/// A test's own stream and seeded generator. The order of the draws decides which cases a test runs.
pub struct Rig {
    pub stream: Arc<HipStream>,
    pub rng: SmallRng,
}

/// A tensor on the GPU, in a buffer whose other elements must not change.
pub struct Uploaded<T: HostElement> {
    pub buffer: HipSlice<T>,
    pub layout: Layout,
    /// The whole buffer as it was uploaded, gaps included.
    before: Vec<T>,
}

impl Rig {
    /// Makes a new stream on the first GPU, and a random generator from `seed`. The seeds that tests pass are
    /// arbitrary, as are the odds with which the methods below draw each kind of case.
    pub fn new(seed: u64) -> Self {
        Self { stream: HipContext::new(0).unwrap().new_stream().unwrap(), rng: SmallRng::seed_from_u64(seed) }
    }

    /// A shape with `ndim` axes and at most `max_elements` elements. One axis in 40 has length 0.
    pub fn shape(&mut self, ndim: usize, max_elements: usize) -> Vec<usize> {
        let mut room = max_elements;
        let mut length = || {
            // Powers of two suit vector accesses and whole waves. The other lengths leave a remainder.
            let lengths = [1, 2, 3, 5, 7, 8, 16, 17, 32, 33, 48, 64, 100, 128, 257, 1024, 1031];
            let fitting = &lengths[..lengths.partition_point(|&len| len <= room)];
            let len = *fitting.choose(&mut self.rng).unwrap();
            room /= len;
            if self.rng.random_ratio(1, 40) { 0 } else { len }
        };

        let mut shape: Vec<usize> = (0..ndim).map(|_| length()).collect();
        // The first axes had the most room, so half the time the long axes go last.
        if self.rng.random() {
            shape.reverse();
        }
        shape
    }

    /// A random layout. A third are contiguous; the rest may be offset, padded, stepped, reversed or permuted.
    pub fn layout(&mut self, shape: &[usize]) -> Layout {
        let rng = &mut self.rng;
        if rng.random_ratio(1, 3) {
            return Layout::contiguous(shape).unwrap();
        }

        // The axes from the innermost in memory to the outermost.
        let mut order: Vec<usize> = (0..shape.len()).rev().collect();
        if rng.random_ratio(1, 3) {
            order.shuffle(rng);
        }

        let mut strides = vec![0; shape.len()];
        // How many elements of the buffer the axes laid out so far cover.
        let mut span = 1;
        // An offset or padding of 16 elements keeps 16-byte accesses aligned for every type, and 1 or 3 does not.
        let mut offset = *[0, 0, 16, 1, 3].choose(rng).unwrap();

        for axis in order {
            let stride = span * if rng.random_ratio(1, 8) { 2 } else { 1 };
            let reversed = rng.random_ratio(1, 8);
            strides[axis] = if reversed { -(stride as isize) } else { stride as isize };

            // No step is taken along an axis of length 1, so any stride is valid there. Try the extremes.
            // The two tests of parity only vary the cases, without a random draw.
            if shape[axis] == 1 && (axis + shape.len()).is_multiple_of(2) {
                strides[axis] = if span % 2 == 0 { isize::MIN } else { isize::MAX };
            }

            if reversed {
                // A reversed axis starts at its far end, so that no position is negative.
                offset += stride * shape[axis].saturating_sub(1);
            }
            let padding = if shape.len() > 4 { 0 } else { *[0, 0, 0, 16, 1].choose(rng).unwrap() };
            span = stride * shape[axis].max(1) + padding;
        }
        Layout::new(shape, &strides, offset).unwrap()
    }

    /// Floats within ±4, or integers within ±100, which wrap if unsigned.
    pub fn ordinary<T: HostElement>(&mut self, shape: &[usize]) -> ArrayD<T> {
        ArrayD::from_shape_simple_fn(shape, || match T::DTYPE.is_float() {
            true => T::from_f64(self.rng.random_range(-4.0..4.0)),
            false => T::from_i64(self.rng.random_range(-100..=100)),
        })
    }

    /// Like [`Self::ordinary`], but one value in `rarity` is an edge case: NaN, an infinity, −0, −1 or 2.5. For an
    /// integer type these convert as by `as`, which gives 0 and the type's limits among others.
    pub fn with_extremes<T: HostElement>(&mut self, shape: &[usize], rarity: u32) -> ArrayD<T> {
        let extremes = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, -1.0, 2.5].map(T::from_f64);
        self.ordinary(shape)
            .mapv(|x| if self.rng.random_ratio(1, rarity) { *extremes.choose(&mut self.rng).unwrap() } else { x })
    }

    /// Uploads values in a random layout.
    pub fn input<T: HostElement>(&mut self, values: &ArrayD<T>) -> Uploaded<T> {
        let layout = self.layout(values.shape());
        self.place(values, layout)
    }

    /// Room for a result, in a random layout and filled with [`UNWRITTEN`].
    pub fn output<T: HostElement>(&mut self, shape: &[usize]) -> Uploaded<T> {
        self.input(&ArrayD::from_elem(shape, T::from_i64(UNWRITTEN)))
    }

    /// Uploads values in row-major order.
    pub fn dense<T: HostElement>(&self, values: &ArrayD<T>) -> Uploaded<T> {
        self.place(values, Layout::contiguous(values.shape()).unwrap())
    }

    /// Uploads values in the given layout. The buffer ends with the last element, so that the emulator, which checks
    /// each access against the allocations, reports any access past it.
    pub fn place<T: HostElement>(&self, values: &ArrayD<T>, layout: Layout) -> Uploaded<T> {
        let mut before = vec![T::from_i64(GAP); layout.buffer_len()];
        for (offset, &value) in buffer_offsets(&layout).zip(values) {
            before[offset] = value;
        }
        Uploaded { buffer: self.stream.clone_htod(&before).unwrap(), layout, before }
    }
}

/// A layout of nine axes, of which no two can be merged in any order. A kernel walks at most six axes, so the host must
/// loop over the others.
pub fn many_axes() -> Layout {
    // The strides are 1, 3, 7, 15 and so on. Two axes of length 2 merge only if one stride is twice the other.
    Layout::new(&[2; 9], &Vec::from_iter((0..9).map(|axis| (2 << axis) - 1)), 0).unwrap()
}

/// Each element's offset in its buffer, in row-major order.
pub fn buffer_offsets(layout: &Layout) -> impl Iterator<Item = usize> {
    indices(layout.shape()).into_iter().map(|index| {
        let steps = index.slice().iter().zip(layout.strides()).map(|(&i, stride)| i as isize * stride);
        layout.offset().checked_add_signed(steps.sum()).unwrap()
    })
}

impl<T: HostElement> Uploaded<T> {
    pub fn tensor(&self) -> Tensor<'_> {
        Tensor::new(&self.buffer, self.layout.clone()).unwrap()
    }

    pub fn tensor_mut(&mut self) -> TensorMut<'_> {
        TensorMut::new(&mut self.buffer, self.layout.clone()).unwrap()
    }

    /// Downloads the elements, and asserts that nothing between them changed.
    pub fn read(&self) -> ArrayD<T> {
        let mut whole_buffer = self.buffer.stream().clone_dtoh(&self.buffer).unwrap();

        // With the uploaded values put back in place of the elements, any remaining difference is in a gap.
        let mut elements = Vec::new();
        for offset in buffer_offsets(&self.layout) {
            elements.push(std::mem::replace(&mut whole_buffer[offset], self.before[offset]));
        }
        let bytes = bytemuck::cast_slice::<T, u8>;
        assert!(bytes(&whole_buffer) == bytes(&self.before), "a write missed {:?}", self.layout);

        ArrayD::from_shape_vec(self.layout.shape(), elements).unwrap()
    }

    /// Asserts that each element is within `tolerance·(1 + |expected|)`. With 0 they must be equal. NaN matches NaN.
    ///
    /// `case` describes the inputs in the message of a failure.
    #[track_caller]
    pub fn assert_near(&self, expected: &ArrayD<T>, tolerance: f64, case: impl std::fmt::Debug) {
        assert_eq!(self.layout.shape(), expected.shape(), "{case:?}");
        for ((index, &got), &wanted) in self.read().indexed_iter().zip(expected) {
            let x = got.f64();
            let y = wanted.f64();
            // An expected infinity would make the bound infinite, so it can match only by equality.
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

impl<T: HostElement> Uploaded<T> {
    /// Asserts that each element is `exact`'s, apart from its own rounding and an error of up to `bounds`'. A value
    /// that is not finite must be matched by any that is not.
    #[track_caller]
    pub fn assert_within(&self, exact: &ArrayD<f64>, bounds: &ArrayD<f64>, case: impl std::fmt::Debug) {
        assert_eq!(self.layout.shape(), exact.shape(), "{case:?}");
        // Half the spacing of subnormal `f16`s.
        let floor = if T::DTYPE == redroc_ops::DType::F16 { 3e-8 } else { 0.0 };
        for (number, ((got, &wanted), bound)) in self.read().iter().zip(exact).zip(bounds).enumerate() {
            let got = got.f64();
            let allowed = bound + T::EPSILON * wanted.abs() + floor;
            let is_right = if wanted.is_finite() { (got - wanted).abs() <= allowed } else { !got.is_finite() };
            assert!(
                is_right,
                "element {number} is {got}, not {wanted} ± {allowed}, in {:?}, for {case:?}",
                self.layout
            );
        }
    }
}

/// Makes a module with one test for each type, which calls a generic function of the same name.
///
/// `for_types!(name: u8 f32)` gives the tests `name::u8` and `name::f32`. With `slow` before the name they are ignored,
/// and only the full tier of the test runner runs them.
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
