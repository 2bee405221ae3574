//! Batch normalisation of a neural network's tensors, and its gradient.
//!
//! MIOpen's kernels take a variance as `E[x²] − E[x]²` in `f32`, which cancels when the mean is large. So every pass
//! runs the kernels of `batch_norm.hip`, which sum deviations from one of the elements instead.
//!
//! The elements that share a mean are one of the [`Segments`] of a reduction. Training and the backward pass each
//! launch a reduction over the segments, and then an elementwise kernel. Inference needs only the elementwise kernel.

use std::marker::PhantomData;
use std::sync::Arc;

use super::check::{length, require};
use super::kernels::{Axes, Segments, elementwise_workgroups, kernel_file, launch};
use super::{Element, Miopen, Shape, Tensor};
use crate::Result;
use crate::hip::library::own_kernels::KernelFile;
use crate::hip::{DeviceAddress, DevicePtr, DevicePtrMut, HipSlice, HipStream, HipView};

/// The kernels' source. `kernel_file!` embeds the file, after the headers that all of `dnn`'s kernels share.
const KERNELS: KernelFile = kernel_file!("batch_norm.hip");

/// Room for the `Statistics` of `batch_norm.hip`: a mean in two parts, and an inverse standard deviation.
/// Only kernels read and write it.
type Statistics = [f32; 3];
/// Room for the `GradientMeans` of `batch_norm.hip`. Only kernels read and write it.
type GradientMeans = [f32; 2];

/// The smallest positive `f32`, a subnormal. A smaller epsilon is raised to it, so that it does not round to zero.
const MIN_F32_EPSILON: f32 = f32::from_bits(1);

/// Which elements share a mean, a variance, a scale and a bias.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BatchNormMode {
    /// The elements of one channel.
    #[default]
    Spatial,
    /// The elements at one position in every sample. Parameters are in the order of a sample's elements.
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
    /// With an epsilon of 10⁻⁵ and a momentum of 0.1, which are also PyTorch's defaults.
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
    ///
    /// # Errors
    ///
    /// As for [`HipStream::alloc_zeros`].
    pub fn new(stream: &Arc<HipStream>, len: usize) -> Result<Self> {
        let mean = stream.alloc_zeros(len)?;
        // During a graph capture the fill is only recorded, so the buffer must be initialised without it.
        let mut variance = stream.alloc_zeros(len)?;
        stream.fill(&mut variance, 1.0)?;
        Ok(Self { mean, variance })
    }
}

/// What [`Miopen::batch_norm_backward`] needs from the forward pass: its settings, its shape, and the
/// batch's statistics.
#[derive(Debug)]
pub struct BatchNormState<T> {
    problem: Problem,
    statistics: HipSlice<Statistics>,
    element: PhantomData<T>,
}

/// A normalisation of tensors of one shape. A segment is a set of elements that share a mean.
#[derive(Debug)]
struct Problem {
    shape: Shape,
    /// The number of segments, and so the length of each vector of parameters or statistics.
    segment_count: usize,
    segments: Segments,
    /// Maps an element's index to its segment.
    segment_axes: Axes,
}

impl Problem {
    /// Checks the settings, and finds the segments of a tensor of this shape.
    fn new(norm: BatchNorm, shape: Shape) -> Result<Self> {
        let BatchNorm { mode, epsilon, momentum } = norm;
        // `require!` returns an `InvalidArgument` error unless its condition holds.
        require!(epsilon > 0.0, "`epsilon` is {epsilon}, but must be positive");
        require!((0.0..=1.0).contains(&momentum), "`momentum` is {momentum}, but must be from 0 to 1");
        require!(shape.dims().len() >= 2, "`x` is {shape}, and so has no channels");

        // In every mode and layout, the tensor is a row-major `outer` × `segment_count` × `inner`.
        let (segment_count, inner) = match mode {
            // Axis 1 has the channels, and axis 0 the samples.
            BatchNormMode::Spatial => (shape.dims()[1], shape.stride(1).unwrap_or(1)),
            BatchNormMode::PerActivation => (shape.len() / shape.dims()[0], 1),
        };
        let outer = shape.len() / segment_count / inner;
        let full = [outer, segment_count, inner];
        let collapsed = [1, segment_count, 1];

        Ok(Self {
            shape,
            segment_count,
            // Both take the tensor's sizes, and the same sizes with a 1 on each axis that is averaged over.
            segments: Segments::new(&full, &collapsed),
            segment_axes: Axes::broadcast(&full, &collapsed),
        })
    }

    /// Views the argument `name`, which must have one element for each segment.
    fn per_segment<'a>(&self, name: &str, buffer: &'a impl DevicePtr<f32>) -> Result<HipView<'a, f32>> {
        let view = buffer.as_view();
        length(name, view.len(), self.segment_count)?;
        Ok(view)
    }
}

/// # Batch normalisation
impl Miopen {
    /// Sets `y` to `x`, normalised with the running statistics.
    ///
    /// # Errors
    ///
    /// - If `x` has only one axis, or `y` has another shape.
    /// - If `scale`, `bias` or a running statistic does not have one element for each mean of the [`BatchNormMode`].
    /// - If the epsilon is not positive, or the momentum is not from 0 to 1.
    /// - The [common errors](crate::dnn#errors).
    pub fn batch_norm<T: Element>(
        &self,
        norm: BatchNorm,
        x: &Tensor<T, impl DevicePtr<T>>,
        (scale, bias): (&impl DevicePtr<f32>, &impl DevicePtr<f32>),
        running: &RunningStatistics,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        // `routine` keeps all these steps out of any graph capture, and starts each error with the method's name.
        self.stream().routine("batch_norm", || {
            let problem = Problem::new(norm, x.shape())?;
            let y = y.expect_shape("y", x.shape())?;
            let mean = problem.per_segment("running.mean", &running.mean)?;
            let variance = problem.per_segment("running.variance", &running.variance)?;
            let scale = problem.per_segment("scale", scale)?;
            let bias = problem.per_segment("bias", bias)?;

            let epsilon = (norm.epsilon as f32).max(MIN_F32_EPSILON);
            // Given this null pointer, the kernel normalises with the running statistics.
            let no_batch_statistics = DeviceAddress::NULL;
            let len = x.shape().len();
            // SAFETY: both tensors have `len` elements, each vector has one for each segment, and only `y` is written.
            unsafe {
                // The kernel is compiled on first use. After its name come the workgroup count and its arguments.
                launch!(
                    self,
                    KERNELS,
                    normalise::<T>,
                    elementwise_workgroups(len),
                    [
                        len as u32,
                        problem.segment_axes,
                        x.as_view(),
                        scale,
                        bias,
                        no_batch_statistics,
                        epsilon,
                        mean,
                        variance,
                        y.view
                    ]
                )
            }
        })
    }

    /// Sets `y` to `x`, normalised with the batch's own statistics, and moves `running` towards those.
    ///
    /// A NaN or an infinity makes NaN of every element that shares its mean, and of their running variance.
    ///
    /// # Errors
    ///
    /// As for [`batch_norm`](Self::batch_norm), and if each variance would be that of a single value.
    pub fn batch_norm_training<T: Element>(
        &self,
        norm: BatchNorm,
        x: &Tensor<T, impl DevicePtr<T>>,
        (scale, bias): (&impl DevicePtr<f32>, &impl DevicePtr<f32>),
        running: &mut RunningStatistics,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<BatchNormState<T>> {
        self.stream().routine("batch_norm_training", || {
            let problem = Problem::new(norm, x.shape())?;
            let Problem { shape, segment_count, segments, segment_axes } = problem;
            require!(shape.len() > segment_count, "`x` is {shape}, which leaves one value to each variance");
            let x = x.as_view();
            let y = y.expect_shape("y", shape)?;
            let mean = problem.per_segment("running.mean", &running.mean)?;
            let variance = problem.per_segment("running.variance", &running.variance)?;
            let scale = problem.per_segment("scale", scale)?;
            let bias = problem.per_segment("bias", bias)?;

            // `reduce` calls its closure once, or twice for long segments: the second launch merges the `partials` that
            // the first wrote. `plan` tells the kernel how that launch shares the work among its threads.
            let statistics = self.stream().uninitialised::<Statistics>(segment_count)?;
            // SAFETY: the segments cover `x` exactly, each vector has an element for each segment, and `running` is
            // borrowed mutably.
            segments.reduce(self, |plan, partials| unsafe {
                launch!(
                    self,
                    KERNELS,
                    measure::<T>,
                    plan.workgroups(),
                    [*plan, segments, norm.epsilon, norm.momentum, x, statistics, mean, variance, *partials]
                )
            })?;

            // The batch's statistics already include the epsilon.
            let unused_epsilon = 0f32;
            let len = shape.len();
            // SAFETY: both tensors have `len` elements, each vector has one for each segment, and only `y` is written.
            unsafe {
                launch!(
                    self,
                    KERNELS,
                    normalise::<T>,
                    elementwise_workgroups(len),
                    [len as u32, segment_axes, x, scale, bias, statistics, unused_epsilon, mean, variance, y.view]
                )
            }?;

            Ok(BatchNormState { problem, statistics, element: PhantomData })
        })
    }

    /// Sets `dx`, `dscale` and `dbias` to the gradients, given the forward pass's `x` and `scale`, and
    /// the gradient of `y`.
    ///
    /// # Errors
    ///
    /// If a shape or a length is not that of the forward pass, and the [common errors](crate::dnn#errors).
    pub fn batch_norm_backward<T: Element>(
        &self,
        state: &BatchNormState<T>,
        x: &Tensor<T, impl DevicePtr<T>>,
        scale: &impl DevicePtr<f32>,
        dy: &Tensor<T, impl DevicePtr<T>>,
        dx: &mut Tensor<T, impl DevicePtrMut<T>>,
        (dscale, dbias): (&mut impl DevicePtrMut<f32>, &mut impl DevicePtrMut<f32>),
    ) -> Result<()> {
        self.stream().routine("batch_norm_backward", || {
            let BatchNormState { problem, statistics, .. } = state;
            let Problem { shape, segment_count, segments, segment_axes } = *problem;
            let x = x.expect_shape("x", shape)?;
            let dy = dy.expect_shape("dy", shape)?;
            let dx = dx.expect_shape("dx", shape)?;
            let scale = problem.per_segment("scale", scale)?;
            let dscale = problem.per_segment("dscale", dscale)?;
            let dbias = problem.per_segment("dbias", dbias)?;

            let len = shape.len();
            let segment_len = (len / segment_count) as u32;
            let gradient_means = self.stream().uninitialised::<GradientMeans>(segment_count)?;
            // SAFETY: the segments cover both tensors exactly, each vector has an element for each segment, and
            // `dscale` and `dbias` are borrowed mutably.
            segments.reduce(self, |plan, partials| unsafe {
                launch!(
                    self,
                    KERNELS,
                    measure_gradients::<T>,
                    plan.workgroups(),
                    [*plan, segment_len, x.view, dy.view, *statistics, dscale, dbias, gradient_means, *partials]
                )
            })?;

            // SAFETY: each tensor has `len` elements, each vector has one for each segment, and only `dx` is written.
            unsafe {
                launch!(
                    self,
                    KERNELS,
                    normalise_backward::<T>,
                    elementwise_workgroups(len),
                    [len as u32, segment_axes, x.view, dy.view, scale, *statistics, gradient_means, dx.view]
                )
            }
        })
    }
}
