//! Maximum and average pooling.

use std::marker::PhantomData;

use redroc_sys::miopen::{miopenIndexType_t, miopenPoolingDescriptor};
use redroc_sys::miopen::{miopenPoolingMode_t, miopenPoolingWorkspaceIndexMode_t};

use super::check::{ints, named, positions, require};
use super::handle::{Descriptor, ONE, ZERO};
use super::tensor::Operand;
use super::{Float, Layout, Miopen, Shape, Tensor};
use crate::Result;
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice};

/// What a pooling takes from each window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PoolingMode {
    /// The largest element.
    Max,
    /// The mean of the elements that are not padding.
    AverageWithoutPadding,
    /// The mean, with padding counted as zeros.
    AverageWithPadding,
}

/// The settings of a pooling over `D` spatial axes, which is 2 or 3.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Pooling<const D: usize = 2> {
    mode: PoolingMode,
    window: [usize; D],
    stride: [usize; D],
    padding: [usize; D],
}

impl<const D: usize> Pooling<D> {
    /// Windows that lie side by side, with no padding.
    pub const fn new(mode: PoolingMode, window: [usize; D]) -> Self {
        const { assert!(D == 2 || D == 3, "a pooling has 2 or 3 spatial axes") };
        Self { mode, window, stride: window, padding: [0; D] }
    }

    /// Moves the window this far at each step.
    pub const fn stride(self, stride: [usize; D]) -> Self {
        Self { stride, ..self }
    }

    /// Lets the window pass both ends of each spatial axis by this much, which is at most half of it.
    pub const fn padding(self, padding: [usize; D]) -> Self {
        Self { padding, ..self }
    }

    /// The shape of `y`, or why `x` and the settings do not suit each other. Only whole windows count.
    pub fn output_shape(&self, x: Shape) -> Result<Shape> {
        self.settings()?;
        x.expect_rank("x", D + 2)?;
        let mut dims = [x.dims()[0], x.dims()[1], 1, 1, 1];
        for axis in 0..D {
            let (window, padding) = (self.window[axis], self.padding[axis]);
            require!(
                padding <= window / 2,
                "`padding[{axis}]` is {padding}, which is over half the window of {window}"
            );
            dims[axis + 2] = positions(axis, x.dims()[axis + 2], padding, window as u64, self.stride[axis])?;
        }
        Ok(Shape::new(&dims[..D + 2])?.with_layout(x.layout()))
    }

    fn settings(&self) -> Result<[[i32; D]; 3]> {
        Ok([ints("window", self.window, 1)?, ints("padding", self.padding, 0)?, ints("stride", self.stride, 1)?])
    }

    fn describe(&self) -> Result<Descriptor<miopenPoolingDescriptor>> {
        let mode = match self.mode {
            PoolingMode::Max => miopenPoolingMode_t::miopenPoolingMax,
            PoolingMode::AverageWithoutPadding => miopenPoolingMode_t::miopenPoolingAverage,
            PoolingMode::AverageWithPadding => miopenPoolingMode_t::miopenPoolingAverageInclusive,
        };
        let settings = self.settings()?;
        let [window, padding, stride] = settings.each_ref().map(|values| values.as_ptr());
        let pooling = descriptor!(miopenCreatePoolingDescriptor, miopenDestroyPoolingDescriptor)?;
        let (raw, in_image) = (pooling.raw(), miopenPoolingWorkspaceIndexMode_t::miopenPoolingWorkspaceIndexImage);
        // SAFETY: the descriptor is live, and each array holds `D` values.
        unsafe {
            call!(miopen::miopenSetNdPoolingDescriptor(raw, mode, D as i32, window, padding, stride))?;
            call!(miopen::miopenSetPoolingIndexType(raw, miopenIndexType_t::miopenIndexUint32))?;
            call!(miopen::miopenSetPoolingWorkSpaceIndexMode(raw, in_image))?;
        }
        Ok(pooling)
    }
}

/// What [`Miopen::pooling_backward`] needs from the forward pass: its settings, its shapes, and where
/// each maximum was.
#[derive(Debug)]
pub struct PoolingState<T> {
    pooling: Descriptor<miopenPoolingDescriptor>,
    shapes: [Shape; 2],
    /// One for each element of `y`, or none for an average.
    indices: HipSlice<u32>,
    element: PhantomData<T>,
}

/// # Pooling
///
/// Tensors in [`Layout::Nhwc`] go through row-major copies.
impl Miopen {
    /// Sets each element of `y` from its window of `x`.
    pub fn pooling<T: Float, const D: usize>(
        &self,
        pooling: Pooling<D>,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        named("pooling", || self.pool(pooling, x.operand(), y, false).map(drop))
    }

    /// Like [`pooling`](Self::pooling), and keeps what the backward pass needs.
    pub fn pooling_training<T: Float, const D: usize>(
        &self,
        pooling: Pooling<D>,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<PoolingState<T>> {
        named("pooling_training", || self.pool(pooling, x.operand(), y, pooling.mode == PoolingMode::Max))
    }

    /// Sets `dx` to the gradient of `x`, given that of `y`.
    pub fn pooling_backward<T: Float>(
        &self,
        state: &PoolingState<T>,
        dy: &Tensor<T, impl DevicePtr<T>>,
        dx: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        named("pooling_backward", || {
            let (dx, dy) = (dx.expect("dx", state.shapes[0])?, dy.expect("dy", state.shapes[1])?);
            let [large, small] = state.shapes.map(|shape| shape.with_layout(Layout::Nchw).describe::<T>());
            let (large, small, indices) = (large?, small?, state.indices.as_view());
            self.in_row_major([dy], dx, |[dy], dx| {
                let spans = [dy.span(), dx.span(), indices.span()];
                let (p, l, s, dy, dx) = (state.pooling.raw(), large.raw(), small.raw(), dy.raw(), dx.raw());
                // SAFETY: the shapes and indices are the forward pass's. MIOpen asks for `x` and `y` but
                // reads neither, so their gradients stand in.
                self.run(&spans, |h| unsafe {
                    call!(miopen::miopenPoolingBackward(h, p, ONE, s, dy, s, dy, l, dx, ZERO, l, dx, indices.raw()))
                })
            })
        })
    }

    fn pool<T: Float, const D: usize>(
        &self,
        pooling: Pooling<D>,
        x: Operand<T>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
        indexed: bool,
    ) -> Result<PoolingState<T>> {
        let y = y.expect("y", pooling.output_shape(x.shape())?)?;
        let (pooling, shapes) = (pooling.describe()?, [x.shape(), y.shape()]);
        // MIOpen can transpose for itself, but asks for too small a workspace to do it in.
        let [large, small] = shapes.map(|shape| shape.with_layout(Layout::Nchw).describe::<T>());
        let (large, small) = (large?, small?);
        let indices = self.stream().uninitialised::<u32>(if indexed { y.shape().len() } else { 0 })?;
        self.in_row_major([x], y, |[x], y| {
            let (p, l, s, work) = (pooling.raw(), large.raw(), small.raw(), indices.as_view());
            let (spans, x, y, bytes) = ([x.span(), y.span(), work.span()], x.raw(), y.raw(), work.len() * 4);
            // SAFETY: `y` has the shape that follows from `x`, and there is an index for each element.
            self.run(&spans, |h| unsafe {
                call!(miopen::miopenPoolingForward(h, p, ONE, l, x, ZERO, s, y, indexed, work.raw(), bytes))
            })
        })?;
        Ok(PoolingState { pooling, shapes, indices, element: PhantomData })
    }
}
