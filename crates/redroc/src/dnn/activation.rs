//! A neural network's activation functions and their gradients.
//!
//! MIOpen's kernels turn ReLU(−∞) into NaN, clip a NaN to 0, and overflow in the `f16` gradient of softplus. So both
//! passes run the elementwise kernels of `activation.hip`, which compute in `f32` and take the function as a number.

use super::check::require;
use super::kernels::{elementwise_workgroups, kernel_file, launch};
use super::tensor::Operand;
use super::{Element, Float, Miopen, Tensor};
use crate::Result;
use crate::hip::library::own_kernels::KernelFile;
use crate::hip::{DevicePtr, DevicePtrMut};

/// The kernels' source. `kernel_file!` embeds the file, after the headers that all of `dnn`'s kernels share.
const KERNELS: KernelFile = kernel_file!("activation.hip");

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
    /// Checks the function's parameter, and returns the two arguments that select the function in `activation.hip`:
    /// its value of `enum Function`, and the parameter, which is 0 for a function that has none.
    pub(super) fn kernel_arguments(self) -> Result<(u32, f32)> {
        Ok(match self {
            Self::Identity => (0, 0.0),
            Self::Sigmoid => (1, 0.0),
            Self::Tanh => (2, 0.0),
            Self::Relu => (3, 0.0),
            Self::ClippedRelu { ceiling } => {
                // `require!` returns an `InvalidArgument` error unless its condition holds.
                require!(ceiling > 0.0, "`ceiling` is {ceiling}, but must be positive");
                (4, ceiling)
            }
            Self::LeakyRelu { slope } => (5, slope),
            Self::Elu { alpha } => (6, alpha),
            Self::Softplus => (7, 0.0),
            Self::Abs => (8, 0.0),
        })
    }
}

/// # Activation
impl Miopen {
    /// Applies `function` to each element of `x`, and writes the results to `y`. A NaN stays NaN.
    ///
    /// # Errors
    ///
    /// If the shapes differ or a ceiling is not positive, and the [common errors](crate::dnn#errors).
    pub fn activation<T: Float>(
        &self,
        function: Activation,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        // `routine` keeps all these steps out of any graph capture, and starts each error with the method's name.
        self.stream().routine("activation", || {
            let y = y.expect_shape("y", x.shape())?;
            // SAFETY: `y` has the shape of `x`, and is borrowed mutably.
            unsafe { self.launch_activation(function, x.operand(), y) }
        })
    }

    /// Sets `dx` to the gradient of `x`, given the forward pass's `x` and `y`, and the gradient of `y`.
    ///
    /// # Errors
    ///
    /// As for [`activation`](Self::activation).
    pub fn activation_backward<T: Float>(
        &self,
        function: Activation,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &Tensor<T, impl DevicePtr<T>>,
        dy: &Tensor<T, impl DevicePtr<T>>,
        dx: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        self.stream().routine("activation_backward", || {
            let (code, parameter) = function.kernel_arguments()?;
            let shape = x.shape();
            let y = y.expect_shape("y", shape)?;
            let dy = dy.expect_shape("dy", shape)?;
            let dx = dx.expect_shape("dx", shape)?;

            let len = shape.len();
            // SAFETY: each tensor has `len` elements, and only `dx` is written.
            unsafe {
                // The kernel is compiled on first use. After its name come the workgroup count and its arguments.
                launch!(
                    self,
                    KERNELS,
                    activate_backward::<T>,
                    elementwise_workgroups(len),
                    [code, parameter, len as u32, x.as_view(), y.view, dy.view, dx.view]
                )
            }
        })
    }

    /// Launches the forward kernel. A fused convolution also calls this, to activate its output in place.
    ///
    /// # Safety
    ///
    /// `y` must have the shape of `x`, and come from a mutable borrow. It may be `x`.
    pub(super) unsafe fn launch_activation<T: Element>(
        &self,
        function: Activation,
        x: Operand<T>,
        y: Operand<T>,
    ) -> Result<()> {
        let (code, parameter) = function.kernel_arguments()?;
        let len = x.shape().len();
        let workgroups = elementwise_workgroups(len);
        // SAFETY: the caller promises that `y` has `len` elements and may be written.
        unsafe { launch!(self, KERNELS, activate::<T>, workgroups, [code, parameter, len as u32, x.view, y.view]) }
    }
}
