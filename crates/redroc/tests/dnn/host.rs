//! Tensors on the host, which hold the expected results, and the [`Rig`]: the fixture of every MIOpen test, which makes
//! inputs, uploads them and compares outputs.
//!
//! A [`Host`] is always row-major and in `f64`. The rig converts it to the element type and layout under test.

use std::sync::Arc;

use half::{bf16, f16};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use redroc::dnn::{Element, Layout, Miopen, Shape, Tensor};
use redroc::hip::{DevicePtr, HipContext, HipSlice, HipStream};
use redroc_tests::awkward::Format;

/// Channels first, and channels last.
pub const LAYOUTS: [Layout; 2] = [Layout::Nchw, Layout::Nhwc];

/// An expected value that every finite result matches. It marks the elements that [`Host::gradient`] skips.
const ANY_NUMBER: f64 = f64::INFINITY;

/// An element type, with its conversions to and from `f64`.
pub trait Number: Element {
    /// The error allowed, as a share of the largest expected value.
    const TOLERANCE: f64;
    /// The type's range and precision.
    const FORMAT: Format;

    /// Rounds to this type.
    fn narrow(value: f64) -> Self;
    /// The same value, exactly.
    fn widen(self) -> f64;
}

/// Implements [`Number`] for each row `type: narrow, tolerance, format;`.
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

// The tolerances are margins of about 170 ε in `f32`, 6 ε in `f16` and 2.5 ε in `bf16`, where ε is the machine epsilon.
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
    let stride = move |axis: usize| dims[axis + 1..].iter().product::<usize>();
    let index_of = move |offset: usize| (0..dims.len()).map(|axis| offset / stride(axis) % dims[axis]).collect();
    (0..dims.iter().product()).map(index_of)
}

impl Host {
    /// Calls `value` with each index, in row-major order.
    pub fn from_fn(dims: &[usize], mut value: impl FnMut(&[usize]) -> f64) -> Self {
        Self { dims: dims.to_vec(), values: indices(dims).map(|index| value(&index)).collect() }
    }

    /// Where an index is in `values`. Axes of size 1 are broadcast, so any index along them counts as 0.
    pub fn offset(&self, index: &[usize]) -> usize {
        self.dims.iter().zip(index).fold(0, |flat, (&size, &at)| flat * size + if size == 1 { 0 } else { at })
    }

    /// The element at an index, with axes of size 1 broadcast.
    pub fn at(&self, index: &[usize]) -> f64 {
        self.values[self.offset(index)]
    }

    pub fn map(&self, function: impl Fn(f64) -> f64) -> Self {
        Self { dims: self.dims.clone(), values: self.values.iter().map(|&value| function(value)).collect() }
    }

    /// The sum of the products of corresponding elements.
    pub fn dot(&self, other: &Self) -> f64 {
        assert_eq!(self.dims, other.dims);
        self.values.iter().zip(&other.values).map(|(a, b)| a * b).sum()
    }

    /// For each element of a tensor of sizes `dims`, the elements of this one that share its place on
    /// the axes where `dims` is not 1.
    pub fn groups(&self, dims: &[usize]) -> Vec<Vec<f64>> {
        let reduced = Self::from_fn(dims, |_| 0.0);
        let mut groups = vec![Vec::new(); reduced.values.len()];
        for index in indices(&self.dims) {
            groups[reduced.offset(&index)].push(self.at(&index));
        }
        groups
    }

    /// A tensor of sizes `dims`, with `function` of each of the [`Self::groups`].
    pub fn reduce(&self, dims: &[usize], function: impl Fn(&[f64]) -> f64) -> Self {
        Self { dims: dims.to_vec(), values: self.groups(dims).iter().map(|group| function(group)).collect() }
    }

    /// The gradient of `loss` at this tensor, by central differences.
    ///
    /// Each element costs two evaluations of `loss`. So of a large tensor only a few evenly spaced elements are
    /// computed, among them the last, and the rest are [`ANY_NUMBER`].
    pub fn gradient(&self, loss: impl Fn(&Self) -> f64) -> Self {
        // A tensor of up to `MOST_COMPUTED_WHOLE` elements gets every derivative, and a larger one about `SAMPLES`.
        const STEP: f64 = 1e-5;
        const MOST_COMPUTED_WHOLE: usize = 256;
        const SAMPLES: usize = 8;

        let loss_after_step = |index: &[usize], step| {
            let mut moved = self.clone();
            moved.values[self.offset(index)] += step;
            loss(&moved)
        };
        let len = self.values.len();
        Self::from_fn(&self.dims, |index| {
            let from_end = len - 1 - self.offset(index);
            if len <= MOST_COMPUTED_WHOLE || from_end.is_multiple_of(len / SAMPLES + 1) {
                (loss_after_step(index, STEP) - loss_after_step(index, -STEP)) / (2.0 * STEP)
            } else {
                ANY_NUMBER
            }
        })
    }

    /// The values in the order in which `layout` stores them.
    pub fn in_layout(&self, layout: Layout) -> Vec<f64> {
        if layout == Layout::Nchw || self.dims.len() < 3 {
            return self.values.clone();
        }

        // Moving the channel axis to the end gives the stored sizes. Each stored index is rotated back to look it up.
        let mut dims = self.dims.clone();
        dims[1..].rotate_left(1);
        let value = |mut index: Vec<usize>| {
            index[1..].rotate_right(1);
            self.at(&index)
        };
        indices(&dims).map(value).collect()
    }
}

/// A channels-first shape with these sizes.
pub fn shape(dims: &[usize]) -> Shape {
    Shape::new(dims).unwrap()
}

/// A MIOpen handle on a stream of its own, and a seeded source of inputs.
pub struct Rig {
    pub stream: Arc<HipStream>,
    pub dnn: Miopen,
    pub rng: SmallRng,
    /// The layout of the tensors that the rig uploads. Tests change it as they go.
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

    /// Uploads the values alone, rounded to `T` and in the rig's layout.
    pub fn buffer<T: Number>(&self, host: &Host) -> HipSlice<T> {
        let elements: Vec<T> = host.in_layout(self.layout).into_iter().map(T::narrow).collect();
        self.stream.clone_htod(&elements).unwrap()
    }

    /// Uploads a tensor, rounded to `T` and in the rig's layout.
    pub fn upload<T: Number>(&self, host: &Host) -> Tensor<T> {
        Tensor::new(self.buffer(host), shape(&host.dims).with_layout(self.layout)).unwrap()
    }

    /// A tensor full of NaN, which shows if an operation reads its output or leaves part of it unwritten.
    pub fn output<T: Number>(&self, dims: &[usize]) -> Tensor<T> {
        self.upload(&Host::from_fn(dims, |_| f64::NAN))
    }

    /// Asserts that a tensor has the expected sizes and values, within [`Number::TOLERANCE`]. `what` labels a failure.
    #[track_caller]
    pub fn check<T: Number>(&self, what: impl std::fmt::Debug, tensor: &Tensor<T, impl DevicePtr<T>>, expected: &Host) {
        assert_eq!(tensor.shape().dims(), expected.dims, "{what:?}");
        self.check_values(what, &tensor.as_view(), &expected.in_layout(tensor.shape().layout()), T::TOLERANCE);
    }

    /// Asserts that no element is wrong by more than `tolerance` times the largest expected magnitude.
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
        // The floor of 0.1 leaves room for rounding where every expected value is near zero.
        let largest = known.fold(0.1, |most: f64, value| most.max(value.abs()));
        let allowed = tolerance * largest;
        assert!(allowed.is_finite(), "{what:?}: an infinite expected value would let every result pass");

        assert_eq!(actual.len(), expected.len(), "{what:?}");
        for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
            // A NaN fails both tests, so an element of an `output` that was never written cannot pass.
            let close = (actual - expected).abs() <= allowed || (*expected == ANY_NUMBER && actual.is_finite());
            assert!(close, "{what:?} in {:?}: element {index} is {actual}, not {expected}", self.layout);
        }
    }
}
