//! Batch normalisation.
//!
//! MIOpen's kernels take a variance as `E[x²] − E[x]²` in `f32`, which cancels when the mean is large, so
//! `batch_norm.hip` stands in for them. Training and the backward pass each reduce, and then map every element.

use std::marker::PhantomData;
use std::sync::Arc;

use super::check::{length, require};
use super::kernels::{Axes, Groups, elementwise_blocks, kernel_file, launch};
use super::{Element, Miopen, Shape, Tensor};
use crate::Result;
use crate::hip::library::own_kernels::KernelFile;
use crate::hip::{DeviceAddress, DevicePtr, DevicePtrMut, HipSlice, HipStream, HipView};

const KERNELS: KernelFile = kernel_file!("batch_norm.hip");

/// The `Statistics` of `batch_norm.hip`: a mean in two parts, and an inverse deviation.
type Statistics = [f32; 3];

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
        let mean = stream.alloc_zeros(len)?;
        let mut variance = stream.alloc_zeros(len)?;
        stream.fill(&mut variance, 1.0).map(|()| Self { mean, variance })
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

/// A normalisation of tensors of one shape.
#[derive(Debug)]
struct Problem {
    shape: Shape,
    /// How many groups of elements share a mean, and so how many parameters there are of each kind.
    count: usize,
    groups: Groups,
    /// From an element to its group.
    group_axes: Axes,
}

impl Problem {
    fn new(norm: BatchNorm, shape: Shape) -> Result<Self> {
        let BatchNorm { mode, epsilon, momentum } = norm;
        require!(epsilon > 0.0, "`epsilon` is {epsilon}, but must be positive");
        require!((0.0..=1.0).contains(&momentum), "`momentum` is {momentum}, but must be from 0 to 1");
        require!(shape.dims().len() >= 2, "`x` is {shape}, and so has no channels");
        let (count, inner) = match mode {
            BatchNormMode::Spatial => (shape.dims()[1], shape.stride(1).unwrap_or(1)),
            BatchNormMode::PerActivation => (shape.len() / shape.dims()[0], 1),
        };
        let whole = [shape.len() / count / inner, count, inner];
        let kept = [1, count, 1];
        Ok(Self { shape, count, groups: Groups::new(&whole, &kept), group_axes: Axes::broadcast(&whole, &kept) })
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
    ///
    /// # Errors
    ///
    /// If the shapes or lengths do not agree, `x` has no channels, or a setting is out of range.
    pub fn batch_norm<T: Element>(
        &self,
        norm: BatchNorm,
        x: &Tensor<T, impl DevicePtr<T>>,
        (scale, bias): (&impl DevicePtr<f32>, &impl DevicePtr<f32>),
        running: &RunningStatistics,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        self.stream().routine("batch_norm", || {
            let problem = Problem::new(norm, x.shape())?;
            let y = y.expect("y", x.shape())?;
            let [mean, variance] = problem.running(running)?;
            let scale = problem.parameter("scale", scale)?;
            let bias = problem.parameter("bias", bias)?;
            let epsilon = (norm.epsilon as f32).max(f32::from_bits(1));
            let len = x.shape().len();
            // SAFETY: both tensors have `len` elements, each vector has one for each group, and only `y` is written.
            unsafe {
                launch!(
                    self,
                    KERNELS,
                    normalise::<T>,
                    elementwise_blocks(len),
                    [
                        len as u32,
                        problem.group_axes,
                        x.as_view(),
                        scale,
                        bias,
                        DeviceAddress::NULL,
                        epsilon,
                        mean,
                        variance,
                        y.view
                    ]
                )
            }
        })
    }

    /// Sets `y` to `x`, normalised with its own statistics, and moves `running` towards those.
    ///
    /// A NaN or an infinity makes NaN of every element that shares its mean, and of their running variance.
    ///
    /// # Errors
    ///
    /// As for [`batch_norm`](Self::batch_norm), and if each variance would be of one value.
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
            let Problem { shape, count, groups, group_axes } = problem;
            require!(shape.len() > count, "`x` is {shape}, which leaves one value to each variance");
            let x = x.as_view();
            let y = y.expect("y", shape)?;
            let [mean, variance] = problem.running(running)?;
            let scale = problem.parameter("scale", scale)?;
            let bias = problem.parameter("bias", bias)?;
            let statistics = self.stream().uninitialised::<Statistics>(count)?;

            // SAFETY: the groups cover `x` exactly, each vector has an element for each, and `running` is
            // borrowed mutably.
            groups.reduce(self, |plan, partials| unsafe {
                launch!(
                    self,
                    KERNELS,
                    measure::<T>,
                    plan.blocks(),
                    [*plan, groups, norm.epsilon, norm.momentum, x, statistics, mean, variance, *partials]
                )
            })?;
            let len = shape.len();
            // SAFETY: both tensors have `len` elements, each vector has one for each group, and only `y` is written.
            unsafe {
                launch!(
                    self,
                    KERNELS,
                    normalise::<T>,
                    elementwise_blocks(len),
                    [len as u32, group_axes, x, scale, bias, statistics, 0f32, mean, variance, y.view]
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
    /// If a shape or a length is not that of the forward pass.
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
            let Problem { shape, count, groups, group_axes } = *problem;
            let x = x.expect("x", shape)?;
            let dy = dy.expect("dy", shape)?;
            let dx = dx.expect("dx", shape)?;
            let scale = problem.parameter("scale", scale)?;
            let dscale = problem.parameter("dscale", dscale)?;
            let dbias = problem.parameter("dbias", dbias)?;
            let gradient_means = self.stream().uninitialised::<[f32; 2]>(count)?;

            let len = shape.len();
            // SAFETY: the groups cover both tensors exactly, each vector has an element for each, and `dscale`
            // and `dbias` are borrowed mutably.
            groups.reduce(self, |plan, partials| unsafe {
                launch!(
                    self,
                    KERNELS,
                    measure_gradients::<T>,
                    plan.blocks(),
                    [
                        *plan,
                        (len / count) as u32,
                        x.view,
                        dy.view,
                        *statistics,
                        dscale,
                        dbias,
                        gradient_means,
                        *partials
                    ]
                )
            })?;
            // SAFETY: each tensor has `len` elements, each vector has one for each group, and only `dx` is written.
            unsafe {
                launch!(
                    self,
                    KERNELS,
                    normalise_backward::<T>,
                    elementwise_blocks(len),
                    [len as u32, group_axes, x.view, dy.view, scale, *statistics, gradient_means, dx.view]
                )
            }
        })
    }
}
