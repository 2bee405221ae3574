//! Elementwise arithmetic on a neural network's tensors.
//!
//! MIOpen's `miopenOpTensor` rounds factors and products to the element type, and its minimum and maximum drop a NaN.
//! So all three methods here run the one kernel of `tensor_ops.hip`, which computes
//! `c = op(alpha × a, beta × b) + gamma × c` in `f32`, and broadcasts `b`.

use super::kernels::{Axes, elementwise_workgroups, kernel_file, launch};
use super::tensor::Operand;
use super::{Float, Miopen, Tensor};
use crate::Result;
use crate::hip::library::own_kernels::KernelFile;
use crate::hip::{DevicePtr, DevicePtrMut};

/// The kernels' source. `kernel_file!` embeds the file, after the headers that all of `dnn`'s kernels share.
const KERNELS: KernelFile = kernel_file!("tensor_ops.hip");

/// How [`Miopen::op_tensor`] combines two elements.
// The variants are in the order of `enum Operation` in `tensor_ops.hip`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TensorOp {
    /// Their sum.
    Add,
    /// Their product.
    Mul,
    /// The smaller, or NaN if either is.
    Min,
    /// The larger, or NaN if either is.
    Max,
}

/// The factors in `c = op(alpha × a, beta × b) + gamma × c`.
#[derive(Clone, Copy)]
struct Factors {
    alpha: f32,
    beta: f32,
    gamma: f32,
}

/// # Tensor operations
///
/// Each result is worked out in `f32`, and then rounded to the element type. An output whose factor is zero is
/// overwritten, even where it held NaN.
impl Miopen {
    /// Sets `c` to `op(alpha × a, beta × b) + gamma × c`.
    ///
    /// `a` has the shape of `c`. Each axis of `b` is as long as that of `c`, or is 1 and is broadcast.
    ///
    /// # Errors
    ///
    /// If the shapes break those rules or the layouts differ, and the [common errors](crate::dnn#errors).
    pub fn op_tensor<T: Float>(
        &self,
        op: TensorOp,
        (alpha, a): (f32, &Tensor<T, impl DevicePtr<T>>),
        (beta, b): (f32, &Tensor<T, impl DevicePtr<T>>),
        (gamma, c): (f32, &mut Tensor<T, impl DevicePtrMut<T>>),
    ) -> Result<()> {
        // `routine` keeps all these steps out of any graph capture, and starts each error with the method's name.
        self.stream().routine("op_tensor", || {
            let a = a.expect_shape("a", c.shape())?;
            self.combine(op, Factors { alpha, beta, gamma }, a, ("b", b.operand()), c.operand())
        })
    }

    /// Adds `alpha × x` to `y`: a bias, or a step of gradient descent.
    ///
    /// Each axis of `x` is as long as that of `y`, or is 1 and is broadcast.
    ///
    /// # Errors
    ///
    /// If the shapes break that rule or the layouts differ, and the [common errors](crate::dnn#errors).
    pub fn add<T: Float>(
        &self,
        alpha: f32,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        // Only the kernel's `b` can be broadcast, so `x` is passed as `b`, and `y` is both `a` and `c`.
        let factors = Factors { alpha: 1.0, beta: alpha, gamma: 0.0 };
        let y = y.operand();
        self.stream().routine("add", || self.combine(TensorOp::Add, factors, y, ("x", x.operand()), y))
    }

    /// Multiplies every element by `alpha`.
    ///
    /// # Errors
    ///
    /// Only the [common errors](crate::dnn#errors).
    pub fn scale<T: Float>(&self, alpha: f32, x: &mut Tensor<T, impl DevicePtrMut<T>>) -> Result<()> {
        // The kernel always has two operands, and `max(alpha × x, alpha × x)` is exactly `alpha × x`.
        let factors = Factors { alpha, beta: alpha, gamma: 0.0 };
        let x = x.operand();
        self.stream().routine("scale", || self.combine(TensorOp::Max, factors, x, ("x", x), x))
    }

    /// Checks `b`, which errors call `b_name`, and launches the kernel. `a` must have the shape of `c`, and may be `c`.
    fn combine<T: Float>(
        &self,
        op: TensorOp,
        Factors { alpha, beta, gamma }: Factors,
        a: Operand<T>,
        (b_name, b): (&str, Operand<T>),
        c: Operand<T>,
    ) -> Result<()> {
        // `merge_axes` checks that `b` can be broadcast to `c`, and reduces both shapes to as few axes as possible.
        // With `b_axes`, the kernel turns an index in `c` into the offset of the matching element of `b`.
        let merged = c.shape().merge_axes(b_name, b.shape())?;
        let b_axes = Axes::broadcast(&merged.full, &merged.collapsed);

        let len = c.shape().len();
        // SAFETY: `a` and `c` have `len` elements, `b_axes` gives offsets within `b`, and only `c` is written.
        unsafe {
            // The kernel is compiled on first use. After its name come the workgroup count and its arguments.
            launch!(
                self,
                KERNELS,
                combine::<T>,
                elementwise_workgroups(len),
                [op as u32, len as u32, b_axes, alpha, a.view, beta, b.view, gamma, c.view]
            )
        }
    }
}
