//! Average pooling of row-major tensors, and its gradient, with MIOpen's kernels.
//!
//! MIOpen can transpose an NHWC tensor for itself, but asks for too small a workspace to do so. The parent module
//! therefore passes row-major copies, and every tensor is described to MIOpen as NCHW.

use std::ptr::null_mut;

use redroc_sys::miopen::{miopenIndexType_t, miopenPoolingDescriptor, miopenTensorDescriptor};
use redroc_sys::miopen::{miopenPoolingMode_t, miopenPoolingWorkspaceIndexMode_t};

use super::Pooling;
use crate::Result;
use crate::dnn::handle::{Descriptor, ONE, ZERO};
use crate::dnn::tensor::Operand;
use crate::dnn::{Float, Layout, Miopen};

/// MIOpen's descriptor of an average pooling.
#[derive(Debug)]
pub(super) struct AveragePooling {
    descriptor: Descriptor<miopenPoolingDescriptor>,
}

impl AveragePooling {
    /// `mode` must be one of MIOpen's two averages.
    pub fn new<const D: usize>(pooling: Pooling<D>, mode: miopenPoolingMode_t) -> Result<Self> {
        let settings = pooling.checked_settings()?;
        let window = settings.window.as_ptr();
        let padding = settings.padding.as_ptr();
        let stride = settings.stride.as_ptr();
        let index_in_image = miopenPoolingWorkspaceIndexMode_t::miopenPoolingWorkspaceIndexImage;

        // `descriptor!` creates an empty descriptor, and pairs it with the destructor to run on drop.
        let descriptor = descriptor!(miopenCreatePoolingDescriptor, miopenDestroyPoolingDescriptor)?;
        let raw = descriptor.raw();
        // SAFETY: the descriptor is live, and each array holds `D` values.
        unsafe {
            call!(miopen::miopenSetNdPoolingDescriptor(raw, mode, D as i32, window, padding, stride))?;
            // These two settings describe the indices that a maximum pooling saves. An average saves none.
            call!(miopen::miopenSetPoolingIndexType(raw, miopenIndexType_t::miopenIndexUint32))?;
            call!(miopen::miopenSetPoolingWorkSpaceIndexMode(raw, index_in_image))?;
        }
        Ok(Self { descriptor })
    }

    /// # Safety
    ///
    /// `x` and `y` must be row-major, and `y` must be writable and have the sizes that follow from `x`.
    pub unsafe fn forward<T: Float>(&self, dnn: &Miopen, x: Operand<T>, y: Operand<T>) -> Result<()> {
        let x_desc = describe_as_nchw(x)?;
        let y_desc = describe_as_nchw(y)?;
        let workspace_bytes = 0;
        let saves_indices = false;

        // `submit` locks the stream, and orders the call after earlier work on the buffers whose `span`s are listed. It
        // fails during a graph capture.
        // SAFETY: the caller promises sizes that agree, and an average needs no workspace.
        dnn.submit(&[x.span(), y.span()], |handle| unsafe {
            // `ONE` and `ZERO` are the factors in MIOpen's `output = alpha × result + beta × output`. The null is the
            // workspace.
            call!(miopen::miopenPoolingForward(
                handle,
                self.descriptor.raw(),
                ONE,
                x_desc.raw(),
                x.raw(),
                ZERO,
                y_desc.raw(),
                y.raw(),
                saves_indices,
                null_mut(),
                workspace_bytes
            ))
        })
    }

    /// # Safety
    ///
    /// `dy` and `dx` must be row-major, with the sizes of a forward pass's `y` and `x`. `dx` must be writable.
    pub unsafe fn backward<T: Float>(&self, dnn: &Miopen, dy: Operand<T>, dx: Operand<T>) -> Result<()> {
        // `dx` and `dy` are the gradients of the input `x` and the output `y`, and have their shapes.
        let x_desc = describe_as_nchw(dx)?;
        let y_desc = describe_as_nchw(dy)?;
        // MIOpen asks for the forward pass's `x` and `y` but reads neither, so their gradients stand in.
        let unread_x = dx.raw();
        let unread_y = dy.raw();

        // SAFETY: the caller promises sizes that agree, and an average needs no workspace.
        dnn.submit(&[dy.span(), dx.span()], |handle| unsafe {
            call!(miopen::miopenPoolingBackward(
                handle,
                self.descriptor.raw(),
                ONE,
                y_desc.raw(),
                unread_y,
                y_desc.raw(),
                dy.raw(),
                x_desc.raw(),
                unread_x,
                ZERO,
                x_desc.raw(),
                dx.raw(),
                null_mut()
            ))
        })
    }
}

/// Describes a tensor whose elements are in row-major order, even if its shape says NHWC.
fn describe_as_nchw<T: Float>(tensor: Operand<T>) -> Result<Descriptor<miopenTensorDescriptor>> {
    tensor.shape().with_layout(Layout::Nchw).describe::<T>()
}
