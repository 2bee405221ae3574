//! Maximum pooling of row-major tensors, and its gradient, with the kernels of `max.hip`.
//!
//! MIOpen's maximum drops a NaN, and starts from the lowest finite number in place of −∞, so it is not used. In
//! training, the forward kernel saves the offset of each maximum, and the backward kernel sends the gradient to that
//! offset.

use bytemuck::NoUninit;

use super::Pooling;
use crate::Result;
use crate::dnn::kernels::{Divisor, VECTOR_WIDTH, WORKGROUP_SIZE, kernel_file, launch};
use crate::dnn::tensor::Operand;
use crate::dnn::{Float, Miopen, Shape};
use crate::hip::HipSlice;
use crate::hip::library::own_kernels::KernelFile;

/// The kernels' source. `kernel_file!` embeds the file, after the headers that all of `dnn`'s kernels share.
const KERNELS: KernelFile = kernel_file!("max.hip");

/// The `PoolingAxis` of `max.hip`: the pooling along one spatial axis. A `Divisor` is a number with the constants by
/// which a kernel divides by it quickly.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
struct PoolingAxis {
    input_size: Divisor,
    output_size: Divisor,
    stride: Divisor,
    window: u32,
    padding: u32,
}

/// The `Geometry` of `max.hip`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
struct Geometry {
    /// Depth, height and width. A pooling in two dimensions has a depth of 1.
    axes: [PoolingAxis; 3],
    /// A row of `x` is cut into this many vectors of up to [`VECTOR_WIDTH`] elements.
    vectors_per_row: Divisor,
}

// SAFETY: the struct is `repr(C)` and made of `u32` alone, so it has no padding.
unsafe impl NoUninit for Geometry {}

impl Geometry {
    fn new<const D: usize>(pooling: Pooling<D>, x: Shape, y: Shape) -> Self {
        let one = Divisor::new(1);
        let mut axes = [PoolingAxis { input_size: one, output_size: one, stride: one, window: 1, padding: 0 }; 3];
        // The `D` spatial axes fill the end of `axes`. In a tensor they start at axis 2, after N and C.
        for (index, axis) in axes[3 - D..].iter_mut().enumerate() {
            *axis = PoolingAxis {
                input_size: Divisor::new(x.dims()[index + 2]),
                output_size: Divisor::new(y.dims()[index + 2]),
                stride: Divisor::new(pooling.stride[index]),
                window: pooling.window[index] as u32,
                padding: pooling.padding[index] as u32,
            };
        }

        let width = x.dims()[D + 1];
        Self { axes, vectors_per_row: Divisor::new(width.div_ceil(VECTOR_WIDTH)) }
    }
}

/// A maximum pooling of tensors of one shape.
#[derive(Debug)]
pub(super) struct MaxPooling {
    geometry: Geometry,
    /// For each element of `y`, its offset in `x`. For inference this is empty, and so the kernel gets a null pointer.
    argmax: HipSlice<u32>,
}

impl MaxPooling {
    /// `y` must be the shape that [`Pooling::output_shape`] gives for `x`.
    pub fn new<const D: usize>(dnn: &Miopen, pooling: Pooling<D>, x: Shape, y: Shape, training: bool) -> Result<Self> {
        let argmax = dnn.stream().uninitialised(if training { y.len() } else { 0 })?;
        Ok(Self { geometry: Geometry::new(pooling, x, y), argmax })
    }

    /// # Safety
    ///
    /// `x` and `y` must be row-major, with the sizes that were given to `new`. `y` must be writable.
    pub unsafe fn forward<T: Float>(&self, dnn: &Miopen, x: Operand<T>, y: Operand<T>) -> Result<()> {
        let len = y.shape().len();
        let workgroups = len.div_ceil(WORKGROUP_SIZE);
        // SAFETY: the caller promises tensors that fit the geometry, and `argmax` is null or as long as `y`.
        unsafe {
            // The kernel is compiled on first use. After its name come the workgroup count and its arguments.
            launch!(dnn, KERNELS, max_pool::<T>, workgroups, [self.geometry, len as u32, x.view, y.view, self.argmax])
        }
    }

    /// # Safety
    ///
    /// [`forward`](Self::forward) must have run in training. `dy` and `dx` must be row-major, with the sizes of its
    /// `y` and `x`. `dx` must be writable.
    pub unsafe fn backward<T: Float>(&self, dnn: &Miopen, dy: Operand<T>, dx: Operand<T>) -> Result<()> {
        let [.., width] = self.geometry.axes;
        let rows = dx.shape().len() / width.input_size.value as usize;
        let vectors = rows * self.geometry.vectors_per_row.value as usize;
        // SAFETY: the caller promises tensors that fit the geometry and `argmax`, and only `dx` is written.
        unsafe {
            launch!(
                dnn,
                KERNELS,
                max_pool_backward::<T>,
                vectors.div_ceil(WORKGROUP_SIZE),
                [self.geometry, vectors as u32, self.argmax, dy.view, dx.view]
            )
        }
    }
}
