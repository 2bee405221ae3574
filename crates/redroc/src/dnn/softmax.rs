//! Softmax and log-softmax along one axis of a tensor, and their gradients.
//!
//! MIOpen's kernels sum `f16` in `f16`, and leave a NaN out of a log-softmax's sum. So both passes run the kernels of
//! `softmax.hip`, which compute in `f32`. A *line* is the set of elements that differ only in their index along the
//! chosen axis, such as one row of a matrix. Each line is one of the [`Segments`] that a kernel reduces over.

use super::kernels::{Segments, kernel_file, launch};
use super::{Float, Miopen, Shape, Tensor};
use crate::hip::library::own_kernels::KernelFile;
use crate::hip::{DevicePtr, DevicePtrMut};
use crate::{Error, Result};

/// The kernels' source. `kernel_file!` embeds the file, after the headers that all of `dnn`'s kernels share.
const KERNELS: KernelFile = kernel_file!("softmax.hip");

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
    /// The lines of a tensor along the chosen axis.
    fn lines(self, shape: Shape) -> Result<Segments> {
        let (Self::Along(axis) | Self::LogAlong(axis)) = self;
        let Some(inner) = shape.stride(axis) else {
            return Err(Error::invalid(format!("a {shape} tensor has no axis {axis}")));
        };

        // In either layout, the elements are those of a row-major `outer` × `size` × `inner` tensor.
        let size = shape.dims()[axis];
        let outer = shape.len() / size / inner;
        // The second list has a 1 on the axis that is reduced.
        Ok(Segments::new(&[outer, size, inner], &[outer, 1, inner]))
    }

    fn is_logarithm(self) -> bool {
        matches!(self, Self::LogAlong(_))
    }
}

/// # Softmax
impl Miopen {
    /// Sets `y` to the softmax of `x`. Elements that are normalised together all become NaN if they include a NaN or a
    /// +∞, or are all −∞.
    ///
    /// # Errors
    ///
    /// If the shapes differ or lack the chosen axis, and the [common errors](crate::dnn#errors).
    pub fn softmax<T: Float>(
        &self,
        softmax: Softmax,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        // `routine` keeps all the steps out of any graph capture, and starts each error with the method's name.
        self.stream().routine("softmax", || self.launch_softmax(softmax, x, y))
    }

    /// Sets `dx` to the gradient of `x`, given the forward pass's `y` and its gradient.
    ///
    /// # Errors
    ///
    /// As for [`softmax`](Self::softmax).
    pub fn softmax_backward<T: Float>(
        &self,
        softmax: Softmax,
        y: &Tensor<T, impl DevicePtr<T>>,
        dy: &Tensor<T, impl DevicePtr<T>>,
        dx: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        self.stream().routine("softmax_backward", || {
            let dy = dy.expect_shape("dy", y.shape())?;
            let dx = dx.expect_shape("dx", y.shape())?;
            let lines = softmax.lines(y.shape())?;

            let is_logarithm = u32::from(softmax.is_logarithm());
            // SAFETY: the lines cover each tensor exactly, and only `dx` is written.
            unsafe {
                // The kernel is compiled on first use. After its name come the workgroup count and its arguments.
                launch!(
                    self,
                    KERNELS,
                    softmax_backward::<T>,
                    lines.workgroups(),
                    [lines, is_logarithm, y.as_view(), dy.view, dx.view]
                )
            }
        })
    }

    /// The body of [`softmax`](Self::softmax), which the CTC loss also runs under its own name.
    pub(super) fn launch_softmax<T: Float>(
        &self,
        softmax: Softmax,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        let y = y.expect_shape("y", x.shape())?;
        let lines = softmax.lines(x.shape())?;

        let is_logarithm = u32::from(softmax.is_logarithm());
        // SAFETY: the lines cover both tensors exactly, and only `y` is written.
        unsafe { launch!(self, KERNELS, softmax::<T>, lines.workgroups(), [lines, is_logarithm, x.as_view(), y.view]) }
    }
}
