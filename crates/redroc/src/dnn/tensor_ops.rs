//! Elementwise arithmetic, and changes of layout.

use redroc_sys::miopen::miopenTensorOp_t;

use super::check::named;
use super::handle::{ONE, ZERO, factor};
use super::tensor::Operand;
use super::{Element, Float, Layout, Miopen, Shape, Tensor};
use crate::Result;
use crate::hip::{DevicePtr, DevicePtrMut};

/// How [`Miopen::op_tensor`] combines two elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TensorOp {
    /// Their sum.
    Add,
    /// Their product.
    Mul,
    /// The smaller.
    Min,
    /// The larger.
    Max,
}

/// # Tensor operations
///
/// Factors are rounded to the element type. An output whose factor is zero is overwritten, even where
/// it held NaN.
impl Miopen {
    /// Sets `c` to `op(alpha × a, beta × b) + gamma × c`.
    ///
    /// `a` has the shape of `c`. Each axis of `b` is as long as that of `c`, or is 1 and is repeated.
    pub fn op_tensor<T: Float>(
        &self,
        op: TensorOp,
        (alpha, a): (f32, &Tensor<T, impl DevicePtr<T>>),
        (beta, b): (f32, &Tensor<T, impl DevicePtr<T>>),
        (gamma, c): (f32, &mut Tensor<T, impl DevicePtrMut<T>>),
    ) -> Result<()> {
        named("op_tensor", || {
            let a = a.expect("a", c.shape())?;
            self.combine(op, [alpha, beta, gamma], a, ("b", b.operand()), c.operand())
        })
    }

    /// Adds `alpha × x` to `y`: a bias, or a step of gradient descent.
    ///
    /// Each axis of `x` is as long as that of `y`, or is 1 and is repeated.
    pub fn add<T: Float>(
        &self,
        alpha: f32,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        named("add", || self.combine(TensorOp::Add, [1.0, alpha, 0.0], y.operand(), ("x", x.operand()), y.operand()))
    }

    /// Multiplies every element by `alpha`.
    pub fn scale<T: Float>(&self, alpha: f32, x: &mut Tensor<T, impl DevicePtrMut<T>>) -> Result<()> {
        // The larger of the product and itself. MIOpen's own scaling misreads an `f32` factor for `f16`.
        let x = x.operand();
        named("scale", || self.combine(TensorOp::Max, [alpha, alpha, 0.0], x, ("x", x), x))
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
        factors: [f32; 3],
        a: Operand<T>,
        (name, b): (&str, Operand<T>),
        c: Operand<T>,
    ) -> Result<()> {
        let [whole, part] = c.shape().merged_with(name, b.shape())?.map(|mut dims| {
            // MIOpen's kernels for fewer than four axes do not handle every pattern of repetition.
            dims.resize(dims.len().max(4), 1);
            Shape::new(&dims)?.describe::<T>()
        });
        let (whole, part, [alpha, beta, gamma]) = (whole?, part?, factors.each_ref().map(factor));
        let op = match op {
            TensorOp::Add => miopenTensorOp_t::miopenTensorOpAdd,
            TensorOp::Mul => miopenTensorOp_t::miopenTensorOpMul,
            TensorOp::Min => miopenTensorOp_t::miopenTensorOpMin,
            TensorOp::Max => miopenTensorOp_t::miopenTensorOpMax,
        };
        let (dc, db, spans, [a, b, c]) =
            (whole.raw(), part.raw(), [a, b, c].map(|t| t.span()), [a, b, c].map(|t| t.raw()));
        // SAFETY: the descriptors have as many elements as the tensors.
        self.run(&spans, |h| unsafe { call!(miopen::miopenOpTensor(h, op, alpha, dc, a, beta, db, b, gamma, dc, c)) })
    }

    /// # Safety
    ///
    /// `x` and `y` must have the same sizes.
    unsafe fn reorder<T: Element>(&self, x: Operand<T>, y: Operand<T>) -> Result<()> {
        // The kernel does not compile for `bf16`, but with these factors it only moves bits.
        let describe = if size_of::<T>() == 2 { Shape::describe::<half::f16> } else { Shape::describe::<T> };
        let (from, to) = (describe(&x.shape())?, describe(&y.shape())?);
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
        let (mut copies, result) = ([const { None }; N], room_for(output.shape())?);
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
