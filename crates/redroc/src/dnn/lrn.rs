//! A neural network's local response normalisation (LRN), and its gradient.
//!
//! MIOpen's kernels slide one running sum along the channels, which carries a NaN, or a large value's rounding error,
//! to all the channels that follow. They also square `f16` in `f16`. So both passes run the kernels of `lrn.hip`,
//! which sum each element's window afresh. This module checks the settings, and turns them into that file's `Window`.

use std::marker::PhantomData;

use bytemuck::NoUninit;

use super::check::{MAX_COUNT, require};
use super::kernels::{Divisor, VECTOR_WIDTH, WORKGROUP_SIZE, kernel_file, launch};
use super::tensor::Operand;
use super::{Float, Miopen, Shape, Tensor};
use crate::Result;
use crate::hip::library::own_kernels::KernelFile;
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice};

/// The kernels' source. `kernel_file!` embeds the file, after the headers that all of `dnn`'s kernels share.
const KERNELS: KernelFile = kernel_file!("lrn.hip");

/// The neighbours that an [`Lrn`] takes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LrnRegion {
    /// `size` channels at one pixel.
    AcrossChannels,
    /// A square of `size` × `size` pixels in one channel.
    WithinChannel,
}

/// Local response normalisation of an N×C×H×W tensor: `y = x / (k + alpha × m)^beta`, where `m` is the
/// mean of `x²` over a region centred on the element, with zeros beyond the edges.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Lrn {
    region: LrnRegion,
    size: usize,
    alpha: f32,
    beta: f32,
    k: f32,
}

impl Lrn {
    /// With `alpha` 10⁻⁴, `beta` 0.75 and `k` 1, which are also PyTorch's defaults. The region's width, `size`, is odd.
    pub const fn new(region: LrnRegion, size: usize) -> Self {
        Self { region, size, alpha: 1e-4, beta: 0.75, k: 1.0 }
    }

    /// Sets the factor of the mean square.
    pub const fn alpha(self, alpha: f32) -> Self {
        Self { alpha, ..self }
    }

    /// Sets the exponent.
    pub const fn beta(self, beta: f32) -> Self {
        Self { beta, ..self }
    }

    /// Sets the offset, which is positive.
    pub const fn k(self, k: f32) -> Self {
        Self { k, ..self }
    }

    /// Checks the settings, and lays the region over a tensor of shape `x`.
    fn window(&self, x: Shape) -> Result<Window> {
        const N: usize = 0;
        const C: usize = 1;
        const H: usize = 2;
        const W: usize = 3;

        x.expect_rank("x", 4)?;
        let Self { region, size, alpha, beta, k } = *self;
        // `require!` returns an `InvalidArgument` error unless its condition holds.
        require!(size % 2 == 1 && size <= MAX_COUNT, "`size` is {size}, but must be odd, and at most {MAX_COUNT}");
        require!(k > 0.0, "`k` is {k}, but must be positive");

        let along = |axis: usize, radius: usize| WindowAxis {
            stride: Divisor::new(x.stride(axis).unwrap_or(1)),
            size: Divisor::new(x.dims()[axis]),
            radius: radius as u32,
        };
        let radius = size / 2;
        // A window has two axes. Across channels it needs only one, so N stands in as the other, with a radius of 0.
        let (inner, outer) = match region {
            LrnRegion::AcrossChannels => (along(C, radius), along(N, 0)),
            LrnRegion::WithinChannel => (along(W, radius), along(H, radius)),
        };
        let elements_per_window = match region {
            LrnRegion::AcrossChannels => size as f32,
            LrnRegion::WithinChannel => size as f32 * size as f32,
        };

        // The outer axis's stride is a multiple of the inner axis's, so only the inner one needs testing.
        let is_vectorised = (inner.stride.value as usize).is_multiple_of(VECTOR_WIDTH);
        Ok(Window { inner, outer, weight: alpha / elements_per_window, beta, k, is_vectorised: is_vectorised.into() })
    }
}

/// The `WindowAxis` of `lrn.hip`: an axis of the tensor, along which the window extends `radius` elements each way. A
/// `Divisor` is a number with the constants by which a kernel divides by it quickly.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
struct WindowAxis {
    stride: Divisor,
    size: Divisor,
    radius: u32,
}

/// The `Window` of `lrn.hip`: the settings, for tensors of one shape.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
struct Window {
    inner: WindowAxis,
    outer: WindowAxis,
    /// The factor of the sum of squares.
    weight: f32,
    beta: f32,
    k: f32,
    /// 1 if the elements of each aligned vector (`VECTOR_WIDTH` consecutive elements) have equal coordinates on both
    /// axes, so that one thread takes them all.
    is_vectorised: u32,
}

impl Window {
    /// The number of workgroups for a tensor of `len` elements.
    fn workgroups(&self, len: usize) -> usize {
        let elements_per_thread = if self.is_vectorised == 1 { VECTOR_WIDTH } else { 1 };
        len.div_ceil(WORKGROUP_SIZE * elements_per_thread)
    }
}

// SAFETY: the struct is `repr(C)` and made of `u32` and `f32` alone, so it has no padding.
unsafe impl NoUninit for Window {}

/// What [`Miopen::lrn_backward`] needs from the forward pass: its settings, its shape and its divisors.
#[derive(Debug)]
pub struct LrnState<T> {
    window: Window,
    shape: Shape,
    /// `1 / √(k + alpha × m)` for each element.
    inverse_roots: HipSlice<f32>,
    element: PhantomData<T>,
}

/// # Local response normalisation
impl Miopen {
    /// Sets `y` to `x`, normalised. A NaN reaches only the elements whose regions hold it.
    ///
    /// # Errors
    ///
    /// If the shapes differ or do not have four axes, `size` is even or too large for an `i32`, or `k` is not
    /// positive; and the [common errors](crate::dnn#errors).
    pub fn lrn<T: Float>(
        &self,
        lrn: Lrn,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        let training = false;
        // `routine` keeps all the steps out of any graph capture, and starts each error with the method's name.
        self.stream().routine("lrn", || self.lrn_forward(lrn, x.operand(), y, training).map(drop))
    }

    /// Like [`lrn`](Self::lrn), and keeps what the backward pass needs.
    ///
    /// # Errors
    ///
    /// As for `lrn`.
    pub fn lrn_training<T: Float>(
        &self,
        lrn: Lrn,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<LrnState<T>> {
        let training = true;
        self.stream().routine("lrn_training", || self.lrn_forward(lrn, x.operand(), y, training))
    }

    /// Sets `dx` to the gradient of `x`, given the forward pass's `x` and `y`, and the gradient of `y`.
    ///
    /// # Errors
    ///
    /// If a shape is not that of the forward pass, and the [common errors](crate::dnn#errors).
    pub fn lrn_backward<T: Float>(
        &self,
        state: &LrnState<T>,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &Tensor<T, impl DevicePtr<T>>,
        dy: &Tensor<T, impl DevicePtr<T>>,
        dx: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        self.stream().routine("lrn_backward", || {
            let shape = state.shape;
            let x = x.expect_shape("x", shape)?;
            let y = y.expect_shape("y", shape)?;
            let dy = dy.expect_shape("dy", shape)?;
            let dx = dx.expect_shape("dx", shape)?;

            let len = shape.len();
            // SAFETY: each buffer has the shape that the window was made for, and only `dx` is written.
            unsafe {
                // The kernel is compiled on first use. After its name come the workgroup count and its arguments.
                launch!(
                    self,
                    KERNELS,
                    lrn_backward::<T>,
                    state.window.workgroups(len),
                    [state.window, len as u32, x.view, y.view, dy.view, state.inverse_roots, dx.view]
                )
            }
        })
    }

    /// The forward pass. Unless it is for `training`, the state is unfit for a backward pass, and must be dropped.
    fn lrn_forward<T: Float>(
        &self,
        lrn: Lrn,
        x: Operand<T>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
        training: bool,
    ) -> Result<LrnState<T>> {
        let shape = x.shape();
        let window = lrn.window(shape)?;
        let y = y.expect_shape("y", shape)?;

        let len = shape.len();
        let workgroups = window.workgroups(len);
        // The kernel saves nothing through a null pointer, which is the address of an empty buffer.
        let inverse_roots = self.stream().uninitialised::<f32>(if training { len } else { 0 })?;
        // SAFETY: each buffer that is not null has the shape that the window was made for, and `x` is not written.
        unsafe { launch!(self, KERNELS, lrn::<T>, workgroups, [window, len as u32, x.view, y.view, inverse_roots]) }?;

        Ok(LrnState { window, shape, inverse_roots, element: PhantomData })
    }
}
