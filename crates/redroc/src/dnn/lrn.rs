//! Local response normalisation.
//!
//! MIOpen's kernels slide one sum along the channels, which carries a NaN or a large value's error to all that
//! follow, and they square `f16` in `f16`. So `lrn.hip` stands in for them.

use std::marker::PhantomData;

use bytemuck::NoUninit;

use super::check::{LIMIT, require};
use super::kernels::{BLOCK, Divisor, RUN, kernel_file, launch};
use super::tensor::Operand;
use super::{Float, Miopen, Shape, Tensor};
use crate::Result;
use crate::hip::library::own_kernels::KernelFile;
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice};

const KERNELS: KernelFile = kernel_file!("lrn.hip");

/// The neighbours that an [`Lrn`] takes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LrnRegion {
    /// `size` channels at one place.
    AcrossChannels,
    /// A square of `size` × `size` places in one channel.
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
    /// With `alpha` 10⁻⁴, `beta` 0.75 and `k` 1. The region's width, `size`, is odd.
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

    fn on(&self, x: Shape) -> Result<Region> {
        x.expect_rank("x", 4)?;
        let Self { region, size, alpha, beta, k } = *self;
        require!(size % 2 == 1 && size <= LIMIT, "`size` is {size}, but must be odd, and at most {LIMIT}");
        require!(k > 0.0, "`k` is {k}, but must be positive");
        let side = |axis: usize, reach: usize| Side {
            stride: Divisor::new(x.stride(axis).unwrap_or(1)),
            size: Divisor::new(x.dims()[axis]),
            reach: reach as u32,
        };
        let reach = size / 2;
        let width = size as f32;
        let (inner, outer, area) = match region {
            LrnRegion::AcrossChannels => (side(1, reach), side(0, 0), width),
            LrnRegion::WithinChannel => (side(3, reach), side(2, reach), width * width),
        };
        // The outer side's stride is a multiple of the inner one's.
        let has_runs = (inner.stride.value as usize).is_multiple_of(RUN).into();
        Ok(Region { inner, outer, weight: alpha / area, beta, k, has_runs })
    }
}

/// The `Side` of `lrn.hip`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
struct Side {
    stride: Divisor,
    size: Divisor,
    reach: u32,
}

/// The `Region` of `lrn.hip`: the settings, on tensors of one shape.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
struct Region {
    inner: Side,
    outer: Side,
    weight: f32,
    beta: f32,
    k: f32,
    has_runs: u32,
}

impl Region {
    fn blocks(&self, len: usize) -> usize {
        len.div_ceil(if self.has_runs == 1 { BLOCK * RUN } else { BLOCK })
    }
}

// SAFETY: it is made of `u32` and `f32` alone.
unsafe impl NoUninit for Region {}

/// What [`Miopen::lrn_backward`] needs from the forward pass: its settings, its shape and its divisors.
#[derive(Debug)]
pub struct LrnState<T> {
    region: Region,
    shape: Shape,
    inverse_roots: HipSlice<f32>,
    element: PhantomData<T>,
}

/// # Local response normalisation
impl Miopen {
    /// Sets `y` to `x`, normalised. A NaN reaches only the elements whose regions hold it.
    ///
    /// # Errors
    ///
    /// If the shapes differ or lack four axes, `size` is even, or `k` is not positive.
    pub fn lrn<T: Float>(
        &self,
        lrn: Lrn,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        self.stream().routine("lrn", || self.normalise_locally(lrn, x.operand(), y, false).map(drop))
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
        self.stream().routine("lrn_training", || self.normalise_locally(lrn, x.operand(), y, true))
    }

    /// Sets `dx` to the gradient of `x`, given the forward pass's `x` and `y`, and the gradient of `y`.
    ///
    /// # Errors
    ///
    /// If a shape is not that of the forward pass.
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
            let x = x.expect("x", shape)?;
            let y = y.expect("y", shape)?;
            let dy = dy.expect("dy", shape)?;
            let dx = dx.expect("dx", shape)?;
            let len = shape.len();
            // SAFETY: each buffer has the shape that the region was made for, and only `dx` is written.
            unsafe {
                launch!(
                    self,
                    KERNELS,
                    lrn_backward::<T>,
                    state.region.blocks(len),
                    [state.region, len as u32, x.view, y.view, dy.view, state.inverse_roots, dx.view]
                )
            }
        })
    }

    fn normalise_locally<T: Float>(
        &self,
        lrn: Lrn,
        x: Operand<T>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
        keep: bool,
    ) -> Result<LrnState<T>> {
        let shape = x.shape();
        let region = lrn.on(shape)?;
        let y = y.expect("y", shape)?;
        let len = shape.len();
        // An empty buffer's address is null.
        let inverse_roots = self.stream().uninitialised::<f32>(if keep { len } else { 0 })?;
        // SAFETY: each buffer that is not null has the shape that the region was made for, and `x` is not written.
        unsafe {
            launch!(self, KERNELS, lrn::<T>, region.blocks(len), [region, len as u32, x.view, y.view, inverse_roots])
        }?;
        Ok(LrnState { region, shape, inverse_roots, element: PhantomData })
    }
}
