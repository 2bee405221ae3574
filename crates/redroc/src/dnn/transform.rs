//! Copies a tensor between the NCHW (row-major) and NHWC (channels last) layouts, with MIOpen's
//! `miopenTransformTensor`.
//!
//! [`Miopen::transform`] offers the copy to users. Pooling and the gradient of a bias have only row-major kernels,
//! and use [`Miopen::in_row_major`] to run them on tensors of either layout.

use super::check::named;
use super::handle::{ONE, ZERO};
use super::tensor::Operand;
use super::{Element, Layout, Miopen, Shape, Tensor};
use crate::Result;
use crate::hip::{DevicePtr, DevicePtrMut};

/// # Changes of layout
impl Miopen {
    /// Copies `x` to `y`, which has the same sizes but may have another layout.
    ///
    /// # Errors
    ///
    /// If the sizes differ, and the [common errors](crate::dnn#errors).
    pub fn transform<T: Element>(
        &self,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        named("transform", || {
            let y = y.expect_shape("y", x.shape().with_layout(y.shape().layout()))?;
            // SAFETY: the sizes are the same.
            unsafe { self.copy_reordered(x.operand(), y) }
        })
    }

    /// Runs an `operation` that needs row-major elements, on temporary copies of the tensors that are in another order.
    ///
    /// The output is copied back but not in, so `operation` must overwrite all of it. `operation` must also ignore its
    /// operands' layouts, since an NHWC tensor whose elements happen to be in row-major order is passed as it is.
    pub(super) fn in_row_major<T: Element, const N: usize>(
        &self,
        inputs: [Operand<T>; N],
        output: Operand<T>,
        operation: impl FnOnce([Operand<T>; N], Operand<T>) -> Result<()>,
    ) -> Result<()> {
        let mut input_copies = [const { None }; N];
        let output_copy = self.row_major_temporary(output.shape())?;
        for (copy, input) in input_copies.iter_mut().zip(inputs) {
            *copy = self.row_major_temporary(input.shape())?;
            if let Some(copy) = copy {
                // SAFETY: the copy has the input's sizes.
                unsafe { self.copy_reordered(input, copy.operand()) }?;
            }
        }

        let row_major_inputs = std::array::from_fn(|i| input_copies[i].as_ref().map_or(inputs[i], Tensor::operand));
        let row_major_output = output_copy.as_ref().map_or(output, Tensor::operand);
        operation(row_major_inputs, row_major_output)?;

        if let Some(copy) = &output_copy {
            // SAFETY: the copy has the output's sizes.
            unsafe { self.copy_reordered(copy.operand(), output) }?;
        }
        Ok(())
    }

    /// Allocates an uninitialised NCHW tensor with the sizes of `shape`, unless `shape` is row-major already.
    fn row_major_temporary<T: Element>(&self, shape: Shape) -> Result<Option<Tensor<T>>> {
        if shape.is_row_major() {
            return Ok(None);
        }
        Tensor::uninitialised(self.stream(), shape.with_layout(Layout::Nchw)).map(Some)
    }

    /// Copies `x` to `y`, each in its own layout.
    ///
    /// # Safety
    ///
    /// `x` and `y` must have the same sizes.
    unsafe fn copy_reordered<T: Element>(&self, x: Operand<T>, y: Operand<T>) -> Result<()> {
        // MIOpen's kernel does not compile for `bf16`. With an `alpha` of 1 and a `beta` of 0 it only moves bits, so
        // the kernel for `f16` serves both 16-bit types.
        let describe = if size_of::<T>() == 2 { Shape::describe::<half::f16> } else { Shape::describe::<T> };
        let x_desc = describe(&x.shape())?;
        let y_desc = describe(&y.shape())?;

        // `submit` locks the stream, and orders the call after earlier work on the buffers whose `span`s are listed. It
        // fails during a graph capture.
        // SAFETY: each descriptor fits its tensor, and the caller promises equal sizes.
        self.submit(&[x.span(), y.span()], |handle| unsafe {
            // `ONE` and `ZERO` are the factors in MIOpen's `output = alpha × result + beta × output`.
            call!(miopen::miopenTransformTensor(handle, ONE, x_desc.raw(), x.raw(), ZERO, y_desc.raw(), y.raw()))
        })
    }
}
