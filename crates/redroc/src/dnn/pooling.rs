//! Maximum and average pooling.
//!
//! Averages are MIOpen's. Its maximum drops a NaN, and starts from the lowest finite number, so `pooling.hip`
//! stands in for it.

use std::marker::PhantomData;
use std::ptr::null_mut;

use bytemuck::NoUninit;
use redroc_sys::miopen::{miopenIndexType_t, miopenPoolingDescriptor, miopenTensorDescriptor};
use redroc_sys::miopen::{miopenPoolingMode_t, miopenPoolingWorkspaceIndexMode_t};

use super::check::{ints, positions, require};
use super::handle::{Descriptor, ONE, ZERO};
use super::kernels::{BLOCK, Divisor, RUN, kernel_file, launch};
use super::tensor::Operand;
use super::{Float, Layout, Miopen, Shape, Tensor};
use crate::Result;
use crate::hip::library::own_kernels::KernelFile;
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice};

const KERNELS: KernelFile = kernel_file!("pooling.hip");

/// What a pooling takes from each window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PoolingMode {
    /// The largest element, or NaN if there is one.
    Max,
    /// The mean of the elements that are not padding.
    AverageWithoutPadding,
    /// The mean, with padding counted as zeros.
    AverageWithPadding,
}

/// The settings of a pooling over `D` spatial axes, which is 2 or 3.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Pooling<const D: usize = 2> {
    mode: PoolingMode,
    window: [usize; D],
    stride: [usize; D],
    padding: [usize; D],
}

impl<const D: usize> Pooling<D> {
    /// Windows that lie side by side, with no padding.
    pub const fn new(mode: PoolingMode, window: [usize; D]) -> Self {
        const { assert!(D == 2 || D == 3, "a pooling has 2 or 3 spatial axes") };
        Self { mode, window, stride: window, padding: [0; D] }
    }

    /// Moves the window this far at each step.
    pub const fn stride(self, stride: [usize; D]) -> Self {
        Self { stride, ..self }
    }

    /// Lets the window pass both ends of each spatial axis by this much, which is at most half of it.
    pub const fn padding(self, padding: [usize; D]) -> Self {
        Self { padding, ..self }
    }

    /// The shape of `y`, or why `x` and the settings do not suit each other. Only whole windows count.
    pub fn output_shape(&self, x: Shape) -> Result<Shape> {
        self.settings()?;
        x.expect_rank("x", D + 2)?;
        let mut dims = [x.dims()[0], x.dims()[1], 1, 1, 1];
        for axis in 0..D {
            let window = self.window[axis];
            let padding = self.padding[axis];
            require!(
                padding <= window / 2,
                "`padding[{axis}]` is {padding}, which is over half the window of {window}"
            );
            dims[axis + 2] = positions(axis, x.dims()[axis + 2], padding, window as u64, self.stride[axis])?;
        }
        Ok(Shape::new(&dims[..D + 2])?.with_layout(x.layout()))
    }

    fn settings(&self) -> Result<[[i32; D]; 3]> {
        Ok([ints("window", self.window, 1)?, ints("padding", self.padding, 0)?, ints("stride", self.stride, 1)?])
    }

    /// The depth, height and width of a pooling from `x` to `y`, which has the shape that follows from it.
    fn sides(&self, x: Shape, y: Shape) -> Sides {
        let one = Divisor::new(1);
        let mut sides = [Side { input: one, output: one, stride: one, window: 1, padding: 0 }; 3];
        for (axis, side) in sides[3 - D..].iter_mut().enumerate() {
            *side = Side {
                input: Divisor::new(x.dims()[axis + 2]),
                output: Divisor::new(y.dims()[axis + 2]),
                stride: Divisor::new(self.stride[axis]),
                window: self.window[axis] as u32,
                padding: self.padding[axis] as u32,
            };
        }
        Sides { sides, runs_per_row: Divisor::new(x.dims()[D + 1].div_ceil(RUN)) }
    }

    fn describe(&self, mode: miopenPoolingMode_t) -> Result<Descriptor<miopenPoolingDescriptor>> {
        let settings = self.settings()?;
        let [window, padding, stride] = settings.each_ref().map(|values| values.as_ptr());
        let pooling = descriptor!(miopenCreatePoolingDescriptor, miopenDestroyPoolingDescriptor)?;
        let raw = pooling.raw();
        let in_image = miopenPoolingWorkspaceIndexMode_t::miopenPoolingWorkspaceIndexImage;
        // SAFETY: the descriptor is live, and each array holds `D` values.
        unsafe {
            call!(miopen::miopenSetNdPoolingDescriptor(raw, mode, D as i32, window, padding, stride))?;
            call!(miopen::miopenSetPoolingIndexType(raw, miopenIndexType_t::miopenIndexUint32))?;
            call!(miopen::miopenSetPoolingWorkSpaceIndexMode(raw, in_image))?;
        }
        Ok(pooling)
    }
}

/// The `Side` of `pooling.hip`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
struct Side {
    input: Divisor,
    output: Divisor,
    stride: Divisor,
    window: u32,
    padding: u32,
}

/// The `Sides` of `pooling.hip`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
struct Sides {
    sides: [Side; 3],
    runs_per_row: Divisor,
}

// SAFETY: it is made of `u32` alone.
unsafe impl NoUninit for Sides {}

/// How a pooling of one shape runs.
#[derive(Debug)]
enum Method {
    Max {
        sides: Sides,
        /// For each element of `y`, its offset in `x`. Inference leaves it empty, and so null.
        sources: HipSlice<u32>,
    },
    Average(Descriptor<miopenPoolingDescriptor>),
}

/// What [`Miopen::pooling_backward`] needs from the forward pass: its settings, its shapes, and where
/// each maximum was.
#[derive(Debug)]
pub struct PoolingState<T> {
    method: Method,
    /// Those of `x` and `y`.
    shapes: [Shape; 2],
    element: PhantomData<T>,
}

/// # Pooling
///
/// Tensors in [`Layout::Nhwc`] go through row-major copies.
impl Miopen {
    /// Sets each element of `y` from its window of `x`.
    ///
    /// # Errors
    ///
    /// Unless `y` has the shape that [`Pooling::output_shape`] gives.
    pub fn pooling<T: Float, const D: usize>(
        &self,
        pooling: Pooling<D>,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        self.stream().routine("pooling", || self.pool(pooling, x.operand(), y, false).map(drop))
    }

    /// Like [`pooling`](Self::pooling), and keeps what the backward pass needs.
    ///
    /// # Errors
    ///
    /// As for `pooling`.
    pub fn pooling_training<T: Float, const D: usize>(
        &self,
        pooling: Pooling<D>,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<PoolingState<T>> {
        self.stream().routine("pooling_training", || self.pool(pooling, x.operand(), y, true))
    }

    /// Sets `dx` to the gradient of `x`, given that of `y`. Of a maximum, it goes to the window's last NaN, or
    /// else to its first maximum.
    ///
    /// # Errors
    ///
    /// If a shape is not that of the forward pass.
    pub fn pooling_backward<T: Float>(
        &self,
        state: &PoolingState<T>,
        dy: &Tensor<T, impl DevicePtr<T>>,
        dx: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        self.stream().routine("pooling_backward", || {
            let dx = dx.expect("dx", state.shapes[0])?;
            let dy = dy.expect("dy", state.shapes[1])?;
            self.in_row_major([dy], dx, |[dy], dx| match &state.method {
                Method::Max { sides, sources } => {
                    let width = dx.shape().dims().last().copied().unwrap_or(1);
                    let runs = dx.shape().len() / width * width.div_ceil(RUN);
                    // SAFETY: the shapes and sources are those of a training pass, and only `dx` is written.
                    unsafe {
                        launch!(
                            self,
                            KERNELS,
                            max_pool_backward::<T>,
                            runs.div_ceil(BLOCK),
                            [*sides, runs as u32, *sources, dy.view, dx.view]
                        )
                    }
                }
                Method::Average(pooling) => {
                    let [large, small] = describe_row_major::<T>(state.shapes)?;
                    let spans = [dy.span(), dx.span()];
                    let [l, s] = [large.raw(), small.raw()];
                    let [dy, dx] = [dy.raw(), dx.raw()];
                    // SAFETY: the shapes are the forward pass's. MIOpen asks for `x` and `y` but reads neither, so
                    // their gradients stand in. An average has no workspace.
                    self.run(&spans, |h| unsafe {
                        call!(miopen::miopenPoolingBackward(
                            h,
                            pooling.raw(),
                            ONE,
                            s,
                            dy,
                            s,
                            dy,
                            l,
                            dx,
                            ZERO,
                            l,
                            dx,
                            null_mut()
                        ))
                    })
                }
            })
        })
    }

    fn pool<T: Float, const D: usize>(
        &self,
        pooling: Pooling<D>,
        x: Operand<T>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
        training: bool,
    ) -> Result<PoolingState<T>> {
        let y = y.expect("y", pooling.output_shape(x.shape())?)?;
        let shapes = [x.shape(), y.shape()];
        let len = y.shape().len();
        let method = match pooling.mode {
            PoolingMode::Max => Method::Max {
                sides: pooling.sides(x.shape(), y.shape()),
                sources: self.stream().uninitialised(if training { len } else { 0 })?,
            },
            PoolingMode::AverageWithoutPadding => {
                Method::Average(pooling.describe(miopenPoolingMode_t::miopenPoolingAverage)?)
            }
            PoolingMode::AverageWithPadding => {
                Method::Average(pooling.describe(miopenPoolingMode_t::miopenPoolingAverageInclusive)?)
            }
        };
        self.in_row_major([x], y, |[x], y| match &method {
            // SAFETY: `y` has the shape that follows from `x`, and `sources` is null or as long as `y`.
            Method::Max { sides, sources } => unsafe {
                launch!(
                    self,
                    KERNELS,
                    max_pool::<T>,
                    len.div_ceil(BLOCK),
                    [*sides, len as u32, x.view, y.view, *sources]
                )
            },
            Method::Average(pooling) => {
                let [large, small] = describe_row_major::<T>(shapes)?;
                let [l, s] = [large.raw(), small.raw()];
                // SAFETY: `y` has the shape that follows from `x`, and an average has no workspace.
                self.run(&[x.span(), y.span()], |h| unsafe {
                    call!(miopen::miopenPoolingForward(
                        h,
                        pooling.raw(),
                        ONE,
                        l,
                        x.raw(),
                        ZERO,
                        s,
                        y.raw(),
                        false,
                        null_mut(),
                        0
                    ))
                })
            }
        })?;
        Ok(PoolingState { method, shapes, element: PhantomData })
    }
}

/// MIOpen can transpose for itself, but asks for too small a workspace to do it in.
fn describe_row_major<T: Float>(shapes: [Shape; 2]) -> Result<[Descriptor<miopenTensorDescriptor>; 2]> {
    let [x, y] = shapes.map(|shape| shape.with_layout(Layout::Nchw).describe::<T>());
    Ok([x?, y?])
}
