//! Batch normalisation.

use std::marker::PhantomData;
use std::sync::Arc;

use redroc_sys::miopen::{miopenBatchNormMode_t, miopenTensorDescriptor};

use super::check::{length, named, require};
use super::handle::{Descriptor, ONE, ZERO};
use super::{Element, Layout, Miopen, Shape, Tensor};
use crate::Result;
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice, HipStream, HipView};

/// Which elements share a mean, a variance, a scale and a bias.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BatchNormMode {
    /// Those of one channel.
    #[default]
    Spatial,
    /// Those at one place in each sample. Parameters are in the order of a sample's elements.
    PerActivation,
}

/// Batch normalisation of an N×C×… tensor: `y = scale × (x − mean) / √(variance + epsilon) + bias`.
///
/// Scales, biases and statistics are `f32` whatever the tensor's type.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct BatchNorm {
    mode: BatchNormMode,
    epsilon: f64,
    momentum: f64,
}

impl Default for BatchNorm {
    fn default() -> Self {
        Self::new(BatchNormMode::default())
    }
}

impl BatchNorm {
    /// With an epsilon of 10⁻⁵ and a momentum of 0.1.
    pub const fn new(mode: BatchNormMode) -> Self {
        Self { mode, epsilon: 1e-5, momentum: 0.1 }
    }

    /// Sets the positive number that keeps the divisor from zero.
    pub const fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// Sets the weight of a batch in the running statistics, from 0 to 1.
    pub const fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }
}

/// The statistics that training gathers and inference uses.
#[derive(Debug)]
pub struct RunningStatistics {
    /// The moving average of the batches' means.
    pub mean: HipSlice<f32>,
    /// The moving average of the batches' unbiased variances.
    pub variance: HipSlice<f32>,
}

impl RunningStatistics {
    /// `len` means of 0 and variances of 1.
    pub fn new(stream: &Arc<HipStream>, len: usize) -> Result<Self> {
        // Zeros first, since a capture only records the fill.
        let (mean, mut variance) = (stream.alloc_zeros(len)?, stream.alloc_zeros(len)?);
        stream.fill(&mut variance, 1.0).map(|()| Self { mean, variance })
    }
}

/// What [`Miopen::batch_norm_backward`] needs from the forward pass: its settings, its shape, and the
/// batch's statistics.
#[derive(Debug)]
pub struct BatchNormState<T> {
    problem: Problem,
    mean: HipSlice<f32>,
    inverse_deviation: HipSlice<f32>,
    element: PhantomData<T>,
}

/// A normalisation of tensors of one shape, as MIOpen takes it.
#[derive(Debug)]
struct Problem {
    mode: miopenBatchNormMode_t,
    epsilon: f64,
    shape: Shape,
    /// How many parameters there are of each kind.
    count: usize,
    data: Descriptor<miopenTensorDescriptor>,
    parameters: Descriptor<miopenTensorDescriptor>,
}

impl Problem {
    fn new<T: Element>(norm: BatchNorm, shape: Shape) -> Result<Self> {
        let BatchNorm { epsilon, momentum, .. } = norm;
        require!(epsilon > 0.0, "`epsilon` is {epsilon}, but must be positive");
        require!((0.0..=1.0).contains(&momentum), "`momentum` is {momentum}, but must be from 0 to 1");
        require!(shape.dims().len() >= 2, "`x` is {shape}, and so has no channels");
        let (n, c) = (shape.dims()[0], shape.dims()[1]);
        let w = shape.dims()[2..].last().copied().unwrap_or(1);
        let h = shape.len() / n / c / w;
        let (mode, layout, parameters) = match norm.mode {
            BatchNormMode::Spatial => {
                let layout = if shape.is_row_major() { Layout::Nchw } else { Layout::Nhwc };
                (miopenBatchNormMode_t::miopenBNSpatial, layout, [1, c, 1, 1])
            }
            BatchNormMode::PerActivation => (miopenBatchNormMode_t::miopenBNPerActivation, Layout::Nchw, [1, c, h, w]),
        };
        let (data, parameters) = (Shape::new(&[n, c, h, w])?.with_layout(layout), Shape::new(&parameters)?);
        let (count, parameters) = (parameters.len(), parameters.with_layout(layout).describe::<f32>()?);
        Ok(Self { mode, epsilon, shape, count, data: data.describe::<T>()?, parameters })
    }

    fn parameter<'a>(&self, name: &str, buffer: &'a impl DevicePtr<f32>) -> Result<HipView<'a, f32>> {
        length(name, buffer.as_view().len(), self.count).map(|()| buffer.as_view())
    }

    fn running<'a>(&self, running: &'a RunningStatistics) -> Result<[HipView<'a, f32>; 2]> {
        Ok([self.parameter("running.mean", &running.mean)?, self.parameter("running.variance", &running.variance)?])
    }
}

/// # Batch normalisation
impl Miopen {
    /// Sets `y` to `x`, normalised with the running statistics.
    pub fn batch_norm<T: Element>(
        &self,
        norm: BatchNorm,
        x: &Tensor<T, impl DevicePtr<T>>,
        (scale, bias): (&impl DevicePtr<f32>, &impl DevicePtr<f32>),
        running: &RunningStatistics,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        named("batch_norm", || {
            let problem @ Problem { mode, epsilon, .. } = &Problem::new::<T>(norm, x.shape())?;
            let (x, y, [mean, variance]) = (x.operand(), y.expect("y", x.shape())?, problem.running(running)?);
            let vectors = [problem.parameter("scale", scale)?, problem.parameter("bias", bias)?, mean, variance];
            let spans = [&[x.span(), y.span()][..], &vectors.map(|vector| vector.span())].concat();
            let [scale, bias, mean, variance] = vectors.map(|vector| vector.raw());
            let (d, p, x, y) = (problem.data.raw(), problem.parameters.raw(), x.raw(), y.raw());
            // SAFETY: each buffer has as many elements as its descriptor.
            self.run(&spans, |h| unsafe {
                call!(miopen::miopenBatchNormalizationForwardInference(
                    h, *mode, ONE, ZERO, d, x, d, y, p, scale, bias, mean, variance, *epsilon
                ))
            })
        })
    }

    /// Sets `y` to `x`, normalised with its own statistics, and moves `running` towards those.
    pub fn batch_norm_training<T: Element>(
        &self,
        norm: BatchNorm,
        x: &Tensor<T, impl DevicePtr<T>>,
        (scale, bias): (&impl DevicePtr<f32>, &impl DevicePtr<f32>),
        running: &mut RunningStatistics,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<BatchNormState<T>> {
        named("batch_norm_training", || {
            let problem = Problem::new::<T>(norm, x.shape())?;
            let Problem { mode, epsilon, count, shape, .. } = problem;
            require!(shape.len() > count, "`x` is {shape}, which leaves one value to each variance");
            let (x, y, [mean, variance]) = (x.operand(), y.expect("y", shape)?, problem.running(running)?);
            let (scale, bias) = (problem.parameter("scale", scale)?, problem.parameter("bias", bias)?);
            let (saved, inverse_deviation) = (self.stream().uninitialised(count)?, self.stream().uninitialised(count)?);

            let vectors = [scale, bias, mean, variance, saved.as_view(), inverse_deviation.as_view()];
            let spans = [&[x.span(), y.span()][..], &vectors.map(|vector| vector.span())].concat();
            let [scale, bias, mean, variance, batch, inverse] = vectors.map(|vector| vector.raw());
            let (d, p, x, y, weight) = (problem.data.raw(), problem.parameters.raw(), x.raw(), y.raw(), norm.momentum);
            // SAFETY: each buffer has as many elements as its descriptor.
            self.run(&spans, |h| unsafe {
                call!(miopen::miopenBatchNormalizationForwardTraining(
                    h, mode, ONE, ZERO, d, x, d, y, p, scale, bias, weight, mean, variance, epsilon, batch, inverse
                ))
            })?;
            Ok(BatchNormState { problem, mean: saved, inverse_deviation, element: PhantomData })
        })
    }

    /// Sets `dx`, `dscale` and `dbias` to the gradients, given the forward pass's `x` and `scale`, and
    /// the gradient of `y`.
    pub fn batch_norm_backward<T: Element>(
        &self,
        state: &BatchNormState<T>,
        x: &Tensor<T, impl DevicePtr<T>>,
        scale: &impl DevicePtr<f32>,
        dy: &Tensor<T, impl DevicePtr<T>>,
        dx: &mut Tensor<T, impl DevicePtrMut<T>>,
        (dscale, dbias): (&mut impl DevicePtrMut<f32>, &mut impl DevicePtrMut<f32>),
    ) -> Result<()> {
        named("batch_norm_backward", || {
            let (problem, Problem { mode, epsilon, shape, .. }) = (&state.problem, &state.problem);
            let tensors = [x.expect("x", *shape)?, dy.expect("dy", *shape)?, dx.expect("dx", *shape)?];
            let vectors = [
                problem.parameter("scale", scale)?,
                problem.parameter("dscale", dscale)?,
                problem.parameter("dbias", dbias)?,
                state.mean.as_view(),
                state.inverse_deviation.as_view(),
            ];
            let spans = [&tensors.map(|tensor| tensor.span())[..], &vectors.map(|vector| vector.span())].concat();
            let ([x, dy, dx], [scale, ds, db, mean, inverse]) = (tensors.map(|t| t.raw()), vectors.map(|v| v.raw()));
            let (d, p) = (problem.data.raw(), problem.parameters.raw());
            // SAFETY: each buffer has as many elements as its descriptor.
            self.run(&spans, |h| unsafe {
                call!(miopen::miopenBatchNormalizationBackward(
                    h, *mode, ONE, ZERO, ONE, ZERO, d, x, d, dy, d, dx, p, scale, ds, db, *epsilon, mean, inverse
                ))
            })
        })
    }
}
