//! Local response normalisation.

use std::collections::HashMap;
use std::marker::PhantomData;

use parking_lot::Mutex;
use redroc_sys::miopen::{miopenLRNDescriptor, miopenLRNMode_t};

use super::check::{named, require};
use super::handle::{Descriptor, ONE, ZERO};
use super::tensor::Operand;
use super::{Float, Layout, Miopen, Shape, Tensor};
use crate::Result;
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice};

/// For each of the keys under which a handle keeps LRN kernels, the sizes that they were compiled for.
pub(super) type Shapes = Mutex<HashMap<String, Vec<usize>>>;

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
    /// With `alpha` 10⁻⁴, `beta` 0.75 and `k` 1. The region's width, `size`, is odd, and no more than
    /// that of the axes that it extends along.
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

    fn describe(&self, x: Shape) -> Result<Descriptor<miopenLRNDescriptor>> {
        x.expect_rank("x", 4)?;
        let (Self { size, alpha, beta, k, .. }, dims) = (*self, x.dims());
        let (mode, most) = match self.region {
            LrnRegion::AcrossChannels => (miopenLRNMode_t::miopenLRNCrossChannel, dims[1]),
            LrnRegion::WithinChannel => (miopenLRNMode_t::miopenLRNWithinChannel, dims[2].min(dims[3])),
        };
        // MIOpen's backward kernel loads a whole region of channels, even if the tensor has fewer.
        require!(size % 2 == 1 && size <= most, "`size` is {size}, but must be odd, and at most {most} for {x}");
        require!(k > 0.0, "`k` is {k}, but must be positive");
        let lrn = descriptor!(miopenCreateLRNDescriptor, miopenDestroyLRNDescriptor)?;
        // SAFETY: the descriptor is live.
        unsafe {
            call!(miopen::miopenSetLRNDescriptor(lrn.raw(), mode, size as u32, alpha.into(), beta.into(), k.into()))
        }?;
        Ok(lrn)
    }
}

/// What [`Miopen::lrn_backward`] needs from the forward pass: its settings, its shape and its divisors.
#[derive(Debug)]
pub struct LrnState<T> {
    lrn: Descriptor<miopenLRNDescriptor>,
    shape: Shape,
    scales: HipSlice<u8>,
    element: PhantomData<T>,
}

/// # Local response normalisation
///
/// Tensors in [`Layout::Nhwc`] go through row-major copies.
impl Miopen {
    /// Sets `y` to `x`, normalised.
    pub fn lrn<T: Float>(
        &self,
        lrn: Lrn,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        named("lrn", || self.normalise_locally(lrn, x.operand(), y, false).map(drop))
    }

    /// Like [`lrn`](Self::lrn), and keeps what the backward pass needs.
    pub fn lrn_training<T: Float>(
        &self,
        lrn: Lrn,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<LrnState<T>> {
        named("lrn_training", || self.normalise_locally(lrn, x.operand(), y, true))
    }

    /// Sets `dx` to the gradient of `x`, given the forward pass's `x` and `y`, and the gradient of `y`.
    pub fn lrn_backward<T: Float>(
        &self,
        state: &LrnState<T>,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &Tensor<T, impl DevicePtr<T>>,
        dy: &Tensor<T, impl DevicePtr<T>>,
        dx: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        named("lrn_backward", || {
            let (shape, scales) = (state.shape, state.scales.as_view());
            let inputs = [x.expect("x", shape)?, y.expect("y", shape)?, dy.expect("dy", shape)?];
            let all = shape.with_layout(Layout::Nchw).describe::<T>()?;
            self.in_row_major(inputs, dx.expect("dx", shape)?, |[x, y, dy], dx| {
                let spans = [x.span(), y.span(), dy.span(), dx.span(), scales.span()];
                let (lrn, d, [x, y, dy, dx]) = (state.lrn.raw(), all.raw(), [x, y, dy, dx].map(|tensor| tensor.raw()));
                // SAFETY: each tensor has the shape of the forward pass, which sized the scales.
                self.for_lrn(shape)?.run(&spans, |h| unsafe {
                    call!(miopen::miopenLRNBackward(h, lrn, ONE, d, y, d, dy, d, x, ZERO, d, dx, scales.raw()))
                })
            })
        })
    }

    /// MIOpen's key joins strides and sizes with nothing between the digits. If it is another shape's on
    /// this handle, a new handle serves.
    fn for_lrn(&self, shape: Shape) -> Result<Self> {
        let [n, c, h, w] = [0, 1, 2, 3].map(|axis| shape.dims()[axis]);
        let key = [c * h * w, n, h * w, c, w, h, w].map(|number| number.to_string().repeat(2)).concat();
        let mut shapes = self.lrn_shapes.lock();
        // Settings of any length come before these digits.
        let taken =
            shapes.iter().any(|(other, dims)| dims != shape.dims() && (other.ends_with(&key) || key.ends_with(other)));
        if !taken {
            shapes.insert(key, shape.dims().into());
        }
        drop(shapes);
        if taken { Self::new(self.stream().clone()) } else { Ok(self.clone()) }
    }

    fn normalise_locally<T: Float>(
        &self,
        lrn: Lrn,
        x: Operand<T>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
        keep: bool,
    ) -> Result<LrnState<T>> {
        let shape = x.shape();
        let (lrn, y) = (lrn.describe(shape)?, y.expect("y", shape)?);
        let all = shape.with_layout(Layout::Nchw).describe::<T>()?;
        // SAFETY: the descriptor is live.
        let bytes = if keep { unsafe { get!(|n| miopen::miopenLRNGetWorkSpaceSize(all.raw(), n)) }? } else { 0 };
        let scales = self.stream().uninitialised::<u8>(bytes)?;
        self.in_row_major([x], y, |[x], y| {
            let (d, work) = (all.raw(), scales.as_view());
            // SAFETY: both tensors have the descriptor's sizes, and MIOpen sized the scales.
            self.for_lrn(shape)?.run(&[x.span(), y.span(), work.span()], |h| unsafe {
                call!(miopen::miopenLRNForward(h, lrn.raw(), ONE, d, x.raw(), ZERO, d, y.raw(), keep, work.raw()))
            })
        })?;
        Ok(LrnState { lrn, shape, scales, element: PhantomData })
    }
}
