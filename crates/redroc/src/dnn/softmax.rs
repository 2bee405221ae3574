//! Softmax along one axis.

use redroc_sys::miopen::{miopenSoftmaxAlgorithm_t, miopenSoftmaxMode_t};

use super::check::named;
use super::handle::{ONE, ZERO};
use super::{Float, Miopen, Shape, Tensor};
use crate::hip::{DevicePtr, DevicePtrMut};
use crate::{Error, Result};

const MODE: miopenSoftmaxMode_t = miopenSoftmaxMode_t::MIOPEN_SOFTMAX_MODE_CHANNEL;

/// A softmax, and the axis along which its probabilities sum to one. Large inputs do not overflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Softmax {
    /// The probabilities.
    Along(usize),
    /// Their logarithms.
    LogAlong(usize),
}

impl Softmax {
    /// The algorithm, and a row-major shape of the same memory whose channels are the chosen axis.
    fn on(self, shape: Shape) -> Result<(miopenSoftmaxAlgorithm_t, Shape)> {
        let (algorithm, axis) = match self {
            Self::Along(axis) => (miopenSoftmaxAlgorithm_t::MIOPEN_SOFTMAX_ACCURATE, axis),
            Self::LogAlong(axis) => (miopenSoftmaxAlgorithm_t::MIOPEN_SOFTMAX_LOG, axis),
        };
        let inner = shape.stride(axis).ok_or_else(|| Error::invalid(format!("a {shape} tensor has no axis {axis}")))?;
        let size = shape.dims()[axis];
        Ok((algorithm, Shape::new(&[shape.len() / size / inner, size, 1, inner])?))
    }
}

/// # Softmax
impl Miopen {
    /// Sets `y` to the softmax of `x`.
    pub fn softmax<T: Float>(
        &self,
        softmax: Softmax,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        named("softmax", || {
            let (x, y, (algorithm, shape)) = (x.operand(), y.expect("y", x.shape())?, softmax.on(x.shape())?);
            let d = shape.describe::<T>()?;
            // SAFETY: the descriptor has as many elements as each tensor.
            self.run(&[x.span(), y.span()], |h| unsafe {
                call!(miopen::miopenSoftmaxForward_V2(
                    h,
                    ONE,
                    d.raw(),
                    x.raw(),
                    ZERO,
                    d.raw(),
                    y.raw(),
                    algorithm,
                    MODE
                ))
            })
        })
    }

    /// Sets `dx` to the gradient of `x`, given the forward pass's `y` and its gradient.
    pub fn softmax_backward<T: Float>(
        &self,
        softmax: Softmax,
        y: &Tensor<T, impl DevicePtr<T>>,
        dy: &Tensor<T, impl DevicePtr<T>>,
        dx: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        named("softmax_backward", || {
            let tensors = [y.operand(), dy.expect("dy", y.shape())?, dx.expect("dx", y.shape())?];
            let (algorithm, shape) = softmax.on(y.shape())?;
            let (d, [y, dy, dx]) = (shape.describe::<T>()?, tensors.map(|tensor| tensor.raw()));
            // SAFETY: the descriptor has as many elements as each tensor.
            self.run(&tensors.map(|tensor| tensor.span()), |h| unsafe {
                call!(miopen::miopenSoftmaxBackward_V2(
                    h,
                    ONE,
                    d.raw(),
                    y,
                    d.raw(),
                    dy,
                    ZERO,
                    d.raw(),
                    dx,
                    algorithm,
                    MODE
                ))
            })
        })
    }
}
