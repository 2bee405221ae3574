//! Activation functions.

use redroc_sys::miopen::{miopenActivationDescriptor, miopenActivationMode_t as Mode};

use super::check::{named, require};
use super::handle::{Descriptor, ONE, ZERO};
use super::{Float, Miopen, Shape, Tensor};
use crate::Result;
use crate::hip::{DevicePtr, DevicePtrMut};

/// A function that is applied to each element.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Activation {
    /// `x`.
    Identity,
    /// `1 / (1 + exp(−x))`.
    Sigmoid,
    /// `tanh(x)`.
    Tanh,
    /// `max(x, 0)`.
    Relu,
    /// `min(max(x, 0), ceiling)`.
    ClippedRelu {
        /// The largest result, which is positive.
        ceiling: f32,
    },
    /// `x` if that is positive, or else `slope × x`.
    LeakyRelu {
        /// The factor for negative values.
        slope: f32,
    },
    /// `x` if that is positive, or else `alpha × (exp(x) − 1)`.
    Elu {
        /// How far below zero the result can go.
        alpha: f32,
    },
    /// `ln(1 + exp(x))`.
    Softplus,
    /// `|x|`.
    Abs,
}

impl Activation {
    /// MIOpen's mode, and its three parameters.
    pub(super) fn parts(self) -> Result<(Mode, [f64; 3])> {
        let (mode, alpha) = match self {
            Self::Identity => (Mode::miopenActivationPASTHRU, 1.0),
            Self::Sigmoid => (Mode::miopenActivationLOGISTIC, 1.0),
            Self::Tanh => (Mode::miopenActivationTANH, 1.0),
            Self::Relu => (Mode::miopenActivationRELU, 1.0),
            Self::ClippedRelu { ceiling } => {
                require!(ceiling > 0.0, "`ceiling` is {ceiling}, but must be positive");
                (Mode::miopenActivationCLIPPEDRELU, ceiling)
            }
            Self::LeakyRelu { slope } => (Mode::miopenActivationLEAKYRELU, slope),
            Self::Elu { alpha } => (Mode::miopenActivationELU, alpha),
            Self::Softplus => (Mode::miopenActivationSOFTRELU, 1.0),
            Self::Abs => (Mode::miopenActivationABS, 1.0),
        };
        Ok((mode, [alpha.into(), 1.0, 1.0]))
    }

    fn describe(self) -> Result<Descriptor<miopenActivationDescriptor>> {
        let (mode, [alpha, beta, gamma]) = self.parts()?;
        let function = descriptor!(miopenCreateActivationDescriptor, miopenDestroyActivationDescriptor)?;
        // SAFETY: the descriptor is live.
        unsafe { call!(miopen::miopenSetActivationDescriptor(function.raw(), mode, alpha, beta, gamma)) }?;
        Ok(function)
    }
}

/// # Activation
impl Miopen {
    /// Sets each element of `y` to the function of that of `x`.
    pub fn activation<T: Float>(
        &self,
        function: Activation,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        named("activation", || {
            let (x, y, function) = (x.operand(), y.expect("y", x.shape())?, function.describe()?);
            let all = Shape::new(&[1, 1, 1, x.shape().len()])?.describe::<T>()?;
            let (f, d) = (function.raw(), all.raw());
            // SAFETY: the descriptor has as many elements as each tensor.
            self.run(&[x.span(), y.span()], |h| unsafe {
                call!(miopen::miopenActivationForward(h, f, ONE, d, x.raw(), ZERO, d, y.raw()))
            })
        })
    }

    /// Sets `dx` to the gradient of `x`, given the forward pass's `x` and `y`, and the gradient of `y`.
    pub fn activation_backward<T: Float>(
        &self,
        function: Activation,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &Tensor<T, impl DevicePtr<T>>,
        dy: &Tensor<T, impl DevicePtr<T>>,
        dx: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        named("activation_backward", || {
            let (shape, function) = (x.shape(), function.describe()?);
            let tensors = [x.operand(), y.expect("y", shape)?, dy.expect("dy", shape)?, dx.expect("dx", shape)?];
            let all = Shape::new(&[1, 1, 1, shape.len()])?.describe::<T>()?;
            let (f, d, [x, y, dy, dx]) = (function.raw(), all.raw(), tensors.map(|tensor| tensor.raw()));
            // SAFETY: the descriptor has as many elements as each tensor.
            self.run(&tensors.map(|tensor| tensor.span()), |h| unsafe {
                call!(miopen::miopenActivationBackward(h, f, ONE, d, y, d, dy, d, x, ZERO, d, dx))
            })
        })
    }
}
