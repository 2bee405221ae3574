//! A neural network's maximum and average pooling, and their gradients.
//!
//! This module has the settings and the public methods, which check the shapes and put the tensors in row-major
//! order. The work is done by [`max`], with kernels of redroc's own, or by [`average`], with MIOpen's.

mod average;
mod max;

use std::marker::PhantomData;

use average::AveragePooling;
use max::MaxPooling;
use redroc_sys::miopen::miopenPoolingMode_t;

use super::check::{ints_per_axis, require, window_positions};
use super::tensor::Operand;
use super::{Float, Miopen, Shape, Tensor};
use crate::Result;
use crate::hip::{DevicePtr, DevicePtrMut};

/// What a pooling takes from each window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PoolingMode {
    /// The largest element, or NaN if there is one.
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

    /// Lets the window pass both ends of each spatial axis by this much, which is at most half the window.
    pub const fn padding(self, padding: [usize; D]) -> Self {
        Self { padding, ..self }
    }

    /// The shape of `y` for an input of shape `x`. Only whole windows count.
    ///
    /// # Errors
    ///
    /// If `x` does not have `D + 2` axes, a window or a stride is zero, a padding is over half its window, a window is
    /// larger than the padded input, or a size does not fit in an `i32`.
    pub fn output_shape(&self, x: Shape) -> Result<Shape> {
        self.checked_settings()?;
        x.expect_rank("x", D + 2)?;

        // N and C, then room for up to three spatial axes. Spatial axis `axis` is axis `axis + 2` of a tensor.
        let mut dims = [x.dims()[0], x.dims()[1], 1, 1, 1];
        for axis in 0..D {
            let window = self.window[axis];
            let padding = self.padding[axis];
            // `require!` returns an `InvalidArgument` error unless its condition holds.
            require!(
                padding <= window / 2,
                "`padding[{axis}]` is {padding}, which is over half the window of {window}"
            );
            dims[axis + 2] = window_positions(axis, x.dims()[axis + 2], padding, window as u64, self.stride[axis])?;
        }
        Ok(Shape::new(&dims[..D + 2])?.with_layout(x.layout()))
    }

    fn checked_settings(&self) -> Result<CheckedSettings<D>> {
        Ok(CheckedSettings {
            // The last argument is the least value allowed.
            window: ints_per_axis("window", self.window, 1)?,
            padding: ints_per_axis("padding", self.padding, 0)?,
            stride: ints_per_axis("stride", self.stride, 1)?,
        })
    }
}

/// The settings of a [`Pooling`], known to be in range, as the C `int`s that MIOpen takes.
struct CheckedSettings<const D: usize> {
    window: [i32; D],
    padding: [i32; D],
    stride: [i32; D],
}

/// The implementation that a [`PoolingMode`] selects.
#[derive(Debug)]
enum Method {
    Max(MaxPooling),
    Average(AveragePooling),
}

/// What [`Miopen::pooling_backward`] needs from the forward pass: its settings, its shapes, and where
/// each maximum was.
#[derive(Debug)]
pub struct PoolingState<T> {
    method: Method,
    x_shape: Shape,
    y_shape: Shape,
    element: PhantomData<T>,
}

/// # Pooling
///
/// Tensors in [`Layout::Nhwc`](super::Layout::Nhwc) go through row-major copies.
impl Miopen {
    /// Sets each element of `y` from its window of `x`.
    ///
    /// # Errors
    ///
    /// If [`Pooling::output_shape`] fails or `y` has another shape, and the [common errors](crate::dnn#errors).
    pub fn pooling<T: Float, const D: usize>(
        &self,
        pooling: Pooling<D>,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        let training = false;
        // `routine` keeps all the steps out of any graph capture, and starts each error with the method's name.
        self.stream().routine("pooling", || self.pooling_forward(pooling, x.operand(), y, training).map(drop))
    }

    /// Like [`pooling`](Self::pooling), and keeps what the backward pass needs.
    ///
    /// # Errors
    ///
    /// As for `pooling`.
    pub fn pooling_training<T: Float, const D: usize>(
        &self,
        pooling: Pooling<D>,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<PoolingState<T>> {
        let training = true;
        self.stream().routine("pooling_training", || self.pooling_forward(pooling, x.operand(), y, training))
    }

    /// Sets `dx` to the gradient of `x`, given the gradient of `y`.
    ///
    /// In a maximum pooling, a window's gradient goes to its last NaN, or else to its first maximum.
    ///
    /// # Errors
    ///
    /// If a shape is not that of the forward pass, and the [common errors](crate::dnn#errors).
    pub fn pooling_backward<T: Float>(
        &self,
        state: &PoolingState<T>,
        dy: &Tensor<T, impl DevicePtr<T>>,
        dx: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        self.stream().routine("pooling_backward", || {
            let dx = dx.expect_shape("dx", state.x_shape)?;
            let dy = dy.expect_shape("dy", state.y_shape)?;

            // The closure gets row-major temporary copies of any tensors in another order, and `dx` is copied back.
            // SAFETY: only a training pass hands out its state. The operands are row-major and have that pass's sizes,
            // and `dx` is borrowed mutably or is a temporary copy.
            self.in_row_major([dy], dx, |[dy], dx| unsafe {
                match &state.method {
                    Method::Max(max) => max.backward(self, dy, dx),
                    Method::Average(average) => average.backward(self, dy, dx),
                }
            })
        })
    }

    /// The forward pass. Unless it is for `training`, the state is unfit for a backward pass, and must be dropped.
    fn pooling_forward<T: Float, const D: usize>(
        &self,
        pooling: Pooling<D>,
        x: Operand<T>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
        training: bool,
    ) -> Result<PoolingState<T>> {
        let x_shape = x.shape();
        let y_shape = pooling.output_shape(x_shape)?;
        let y = y.expect_shape("y", y_shape)?;

        let method = match pooling.mode {
            PoolingMode::Max => Method::Max(MaxPooling::new(self, pooling, x_shape, y_shape, training)?),
            PoolingMode::AverageWithoutPadding => {
                Method::Average(AveragePooling::new(pooling, miopenPoolingMode_t::miopenPoolingAverage)?)
            }
            PoolingMode::AverageWithPadding => {
                Method::Average(AveragePooling::new(pooling, miopenPoolingMode_t::miopenPoolingAverageInclusive)?)
            }
        };

        // SAFETY: the operands are row-major, and `y` has the sizes that follow from `x`. It is borrowed mutably or is
        // a temporary copy.
        self.in_row_major([x], y, |[x], y| unsafe {
            match &method {
                Method::Max(max) => max.forward(self, x, y),
                Method::Average(average) => average.forward(self, x, y),
            }
        })?;
        Ok(PoolingState { method, x_shape, y_shape, element: PhantomData })
    }
}
