//! Tensors on the host, and how they are compared with the device's.

use std::sync::Arc;

use half::{bf16, f16};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use redroc::dnn::{Element, Layout, Miopen, Shape, Tensor};
use redroc::hip::{DevicePtr, HipContext, HipSlice, HipStream};
use redroc_tests::awkward::Format;

pub const LAYOUTS: [Layout; 2] = [Layout::Nchw, Layout::Nhwc];

/// An expected value that every finite one matches.
const ANY_NUMBER: f64 = f64::INFINITY;

pub trait Number: Element {
    /// The error allowed, as a share of the largest expected value.
    const TOLERANCE: f64;
    const FORMAT: Format;

    fn narrow(value: f64) -> Self;
    fn widen(self) -> f64;
}

macro_rules! number {
    ($($type:ty: $narrow:expr, $tolerance:expr, $format:ident;)*) => {$(
        impl Number for $type {
            const TOLERANCE: f64 = $tolerance;
            const FORMAT: Format = Format::$format;

            fn narrow(value: f64) -> Self {
                $narrow(value)
            }

            fn widen(self) -> f64 {
                self.into()
            }
        }
    )*};
}

number! {
    f32: |value| value as f32, 2e-5, F32;
    f16: f16::from_f64, 6e-3, F16;
    bf16: bf16::from_f64, 2e-2, BF16;
}

/// A row-major tensor.
#[derive(Clone, Debug)]
pub struct Host {
    pub dims: Vec<usize>,
    pub values: Vec<f64>,
}

/// Every index of a tensor, in row-major order.
pub fn indices(dims: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..dims.iter().product()).map(move |flat: usize| {
        (0..dims.len()).map(|axis| flat / dims[axis + 1..].iter().product::<usize>() % dims[axis]).collect()
    })
}

impl Host {
    pub fn from_fn(dims: &[usize], mut value: impl FnMut(&[usize]) -> f64) -> Self {
        Self { dims: dims.to_vec(), values: indices(dims).map(|index| value(&index)).collect() }
    }

    /// Axes of size 1 are repeated.
    pub fn offset(&self, index: &[usize]) -> usize {
        self.dims.iter().zip(index).fold(0, |flat, (&size, &at)| flat * size + if size == 1 { 0 } else { at })
    }

    pub fn at(&self, index: &[usize]) -> f64 {
        self.values[self.offset(index)]
    }

    pub fn map(&self, function: impl Fn(f64) -> f64) -> Self {
        Self { dims: self.dims.clone(), values: self.values.iter().map(|&value| function(value)).collect() }
    }

    pub fn dot(&self, other: &Self) -> f64 {
        assert_eq!(self.dims, other.dims);
        self.values.iter().zip(&other.values).map(|(a, b)| a * b).sum()
    }

    /// For each element of a tensor of sizes `dims`, the elements of this one that share its place on
    /// the axes where `dims` is not 1.
    pub fn groups(&self, dims: &[usize]) -> Vec<Vec<f64>> {
        let small = Self::from_fn(dims, |_| 0.0);
        let mut groups = vec![Vec::new(); small.values.len()];
        indices(&self.dims).for_each(|index| groups[small.offset(&index)].push(self.at(&index)));
        groups
    }

    pub fn reduce(&self, dims: &[usize], function: impl Fn(&[f64]) -> f64) -> Self {
        Self { dims: dims.to_vec(), values: self.groups(dims).iter().map(|group| function(group)).collect() }
    }

    /// The gradient of `loss` here, by central differences. Of a large one, only a sample.
    pub fn gradient(&self, loss: impl Fn(&Self) -> f64) -> Self {
        const STEP: f64 = 1e-5;
        let moved = |index: &[usize], step| {
            let mut moved = self.clone();
            moved.values[self.offset(index)] += step;
            loss(&moved)
        };
        let len = self.values.len();
        Self::from_fn(&self.dims, |index| {
            match len <= 256 || (len - 1 - self.offset(index)).is_multiple_of(len / 8 + 1) {
                true => (moved(index, STEP) - moved(index, -STEP)) / (2.0 * STEP),
                false => ANY_NUMBER,
            }
        })
    }

    pub fn in_layout(&self, layout: Layout) -> Vec<f64> {
        if layout == Layout::Nchw || self.dims.len() < 3 {
            return self.values.clone();
        }
        let mut dims = self.dims.clone();
        dims[1..].rotate_left(1);
        let value = |mut index: Vec<usize>| {
            index[1..].rotate_right(1);
            self.at(&index)
        };
        indices(&dims).map(value).collect()
    }
}

pub fn shape(dims: &[usize]) -> Shape {
    Shape::new(dims).unwrap()
}

pub struct Rig {
    pub stream: Arc<HipStream>,
    pub dnn: Miopen,
    pub rng: SmallRng,
    /// The layout of the tensors that it makes.
    pub layout: Layout,
}

impl Rig {
    pub fn new() -> Self {
        let stream = HipContext::new(0).unwrap().new_stream().unwrap();
        Self {
            dnn: Miopen::new(stream.clone()).unwrap(),
            stream,
            rng: SmallRng::seed_from_u64(5),
            layout: Layout::Nchw,
        }
    }

    /// Odd sixteenths between −2 and 2: exact in every type, and clear of the activations' corners.
    pub fn random(&mut self, dims: &[usize]) -> Host {
        Host::from_fn(dims, |_| f64::from(2 * self.rng.random_range(-16..16) + 1) / 16.0)
    }

    pub fn buffer<T: Number>(&self, host: &Host) -> HipSlice<T> {
        self.stream.clone_htod(&host.in_layout(self.layout).into_iter().map(T::narrow).collect::<Vec<_>>()).unwrap()
    }

    pub fn upload<T: Number>(&self, host: &Host) -> Tensor<T> {
        Tensor::new(self.buffer(host), shape(&host.dims).with_layout(self.layout)).unwrap()
    }

    /// Full of NaN, which shows if an operation reads its output or leaves part of it.
    pub fn output<T: Number>(&self, dims: &[usize]) -> Tensor<T> {
        self.upload(&Host::from_fn(dims, |_| f64::NAN))
    }

    #[track_caller]
    pub fn check<T: Number>(&self, what: impl std::fmt::Debug, tensor: &Tensor<T, impl DevicePtr<T>>, expected: &Host) {
        assert_eq!(tensor.shape().dims(), expected.dims, "{what:?}");
        self.check_values(what, &tensor.as_view(), &expected.in_layout(tensor.shape().layout()), T::TOLERANCE);
    }

    #[track_caller]
    pub fn check_values<T: Number>(
        &self,
        what: impl std::fmt::Debug,
        buffer: &impl DevicePtr<T>,
        expected: &[f64],
        tolerance: f64,
    ) {
        let actual: Vec<f64> = self.stream.clone_dtoh(buffer).unwrap().into_iter().map(T::widen).collect();
        let known = expected.iter().filter(|&&value| value != ANY_NUMBER);
        let allowed = tolerance * known.fold(0.1, |most: f64, value| most.max(value.abs()));
        assert_eq!(actual.len(), expected.len(), "{what:?}");
        for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
            let close = (actual - expected).abs() <= allowed || (*expected == ANY_NUMBER && actual.is_finite());
            assert!(close, "{what:?} in {:?}: element {index} is {actual}, not {expected}", self.layout);
        }
    }
}
