//! Elementwise arithmetic, and changes of layout.
//!
//! MIOpen's arithmetic rounds factors and products to the element type, and its minimum and maximum drop a NaN,
//! so `tensor_ops.hip` stands in for it.

use super::check::named;
use super::handle::{ONE, ZERO};
use super::kernels::{Axes, elementwise_blocks, kernel_file, launch};
use super::tensor::Operand;
use super::{Element, Float, Layout, Miopen, Shape, Tensor};
use crate::Result;
use crate::hip::library::own_kernels::KernelFile;
use crate::hip::{DevicePtr, DevicePtrMut};

const KERNELS: KernelFile = kernel_file!("tensor_ops.hip");

/// How [`Miopen::op_tensor`] combines two elements.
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

/// # Tensor operations
///
/// Each result is worked out in `f32`, and then rounded to the element type. An output whose factor is zero is
/// overwritten, even where it held NaN.
impl Miopen {
    /// Sets `c` to `op(alpha × a, beta × b) + gamma × c`.
    ///
    /// `a` has the shape of `c`. Each axis of `b` is as long as that of `c`, or is 1 and is repeated.
    ///
    /// # Errors
    ///
    /// If the shapes or layouts do not agree so.
    pub fn op_tensor<T: Float>(
        &self,
        op: TensorOp,
        (alpha, a): (f32, &Tensor<T, impl DevicePtr<T>>),
        (beta, b): (f32, &Tensor<T, impl DevicePtr<T>>),
        (gamma, c): (f32, &mut Tensor<T, impl DevicePtrMut<T>>),
    ) -> Result<()> {
        self.stream().routine("op_tensor", || {
            let a = a.expect("a", c.shape())?;
            self.combine(op, [alpha, beta, gamma], a, ("b", b.operand()), c.operand())
        })
    }

    /// Adds `alpha × x` to `y`: a bias, or a step of gradient descent.
    ///
    /// Each axis of `x` is as long as that of `y`, or is 1 and is repeated.
    ///
    /// # Errors
    ///
    /// If the shapes or layouts do not agree so.
    pub fn add<T: Float>(
        &self,
        alpha: f32,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        self.stream().routine("add", || {
            self.combine(TensorOp::Add, [1.0, alpha, 0.0], y.operand(), ("x", x.operand()), y.operand())
        })
    }

    /// Multiplies every element by `alpha`.
    pub fn scale<T: Float>(&self, alpha: f32, x: &mut Tensor<T, impl DevicePtrMut<T>>) -> Result<()> {
        // The larger of the product and itself.
        let x = x.operand();
        self.stream().routine("scale", || self.combine(TensorOp::Max, [alpha, alpha, 0.0], x, ("x", x), x))
    }

    /// Copies `x` to `y`, which has the same sizes but may have another layout.
    pub fn transform<T: Element>(
        &self,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        named("transform", || {
            let y = y.expect("y", x.shape().with_layout(y.shape().layout()))?;
            // SAFETY: the sizes are the same.
            unsafe { self.reorder(x.operand(), y) }
        })
    }

    /// `a` has the shape of `c`, and may be `c`.
    fn combine<T: Float>(
        &self,
        op: TensorOp,
        [alpha, beta, gamma]: [f32; 3],
        a: Operand<T>,
        (name, b): (&str, Operand<T>),
        c: Operand<T>,
    ) -> Result<()> {
        let [whole, part] = c.shape().merged_with(name, b.shape())?;
        let b_axes = Axes::broadcast(&whole, &part);
        let code = op as u32;
        let len = c.shape().len() as u32;
        let blocks = elementwise_blocks(c.shape().len());
        // SAFETY: `a` and `c` have `len` elements, the axes lead into `b`, and only `c` is written.
        unsafe {
            launch!(
                self,
                KERNELS,
                combine::<T>,
                blocks,
                [code, len, b_axes, alpha, a.view, beta, b.view, gamma, c.view]
            )
        }
    }

    /// # Safety
    ///
    /// `x` and `y` must have the same sizes.
    unsafe fn reorder<T: Element>(&self, x: Operand<T>, y: Operand<T>) -> Result<()> {
        // The kernel does not compile for `bf16`, but with these factors it only moves bits.
        let describe = if size_of::<T>() == 2 { Shape::describe::<half::f16> } else { Shape::describe::<T> };
        let from = describe(&x.shape())?;
        let to = describe(&y.shape())?;
        // SAFETY: the caller's promise.
        self.run(&[x.span(), y.span()], |h| unsafe {
            call!(miopen::miopenTransformTensor(h, ONE, from.raw(), x.raw(), ZERO, to.raw(), y.raw()))
        })
    }

    /// Runs an operation that MIOpen has only for row-major elements, on copies of the tensors that are
    /// in another order. `operation` overwrites its output, and must ignore its operands' layouts.
    pub(super) fn in_row_major<T: Element, const N: usize>(
        &self,
        inputs: [Operand<T>; N],
        output: Operand<T>,
        operation: impl FnOnce([Operand<T>; N], Operand<T>) -> Result<()>,
    ) -> Result<()> {
        let room_for = |shape: Shape| {
            let room = || Tensor::<T>::uninitialised(self.stream(), shape.with_layout(Layout::Nchw));
            (!shape.is_row_major()).then(room).transpose()
        };
        let mut copies = [const { None }; N];
        let result = room_for(output.shape())?;
        for (copy, input) in copies.iter_mut().zip(inputs) {
            *copy = room_for(input.shape())?;
            // SAFETY: the copy has the input's sizes.
            copy.iter().try_for_each(|copy| unsafe { self.reorder(input, copy.operand()) })?;
        }
        let inputs = std::array::from_fn(|index| copies[index].as_ref().map_or(inputs[index], Tensor::operand));
        operation(inputs, result.as_ref().map_or(output, Tensor::operand))?;
        // SAFETY: the result has the output's sizes.
        result.iter().try_for_each(|result| unsafe { self.reorder(result.operand(), output) })
    }
}
