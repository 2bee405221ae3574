//! Plans and launches the one kernel that all operations on images share, from pooling to resizing.
//!
//! The kernel in `image.hip` has one thread for each element of the output. From the thread's index, a `Walk` computes
//! offsets in the input and the weight, which account for the batch and the channel, and two coordinates, y and x. An
//! operation describes itself by a [`Launch`]: what a [`Step`] along each axis of the output does to those four
//! numbers, and the height and the width of the input as [`ImageAxis`] values.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use redroc::Result;
use redroc::hip::HipStream;

use crate::Tensor;
use crate::kernel::{Source, linear_grid, source_file};
use crate::tensor::Pointer;
use crate::walk::{Axes, Axis, Divisor, Walk, index_type};

static SOURCE: Source = Source::new(source_file!("image.hip"), &[]);

/// The operands of the walk: offsets in the output, the input and the weight, and the coordinates y and x.
const OPERANDS: usize = 5;

/// The input's height or width, with the window or the resampling along it. `image.hip` describes the fields.
/// Those that an operation does not use are zero.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct ImageAxis {
    pub length: u64,
    pub stride: i64,
    pub taps: u64,
    pub tap_stride: i64,
    pub padding: u64,
    pub dilation: u64,
    pub window_stride: Divisor,
    pub scale: f64,
    pub centre: f64,
}

impl ImageAxis {
    /// A tensor's axis `first` as the height, and the next axis as the width.
    pub fn pair(x: &Tensor, first: usize) -> [Self; 2] {
        [first, first + 1].map(|axis| Self {
            length: x.shape()[axis] as u64,
            stride: x.layout().strides()[axis] as i64,
            ..Self::zeroed()
        })
    }
}

/// The kernel's first argument. `image.hip` describes the fields.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Plan {
    walk: Walk<OPERANDS>,
    image_axes: [ImageAxis; 2],
    channels: i64,
    in_channel_stride: i64,
    weight_channel_stride: i64,
}

/// What one step along an axis of the output does.
#[derive(Clone, Copy)]
pub(super) enum Step {
    /// Adds this stride to the offset in the input.
    Input(isize),
    /// Adds this stride to the offset in the weight.
    Weight(isize),
    /// Adds this much to y.
    Down(usize),
    /// Adds this much to x.
    Across(usize),
}

impl Step {
    /// A step along one of the input's axes.
    pub fn along(x: &Tensor, axis: usize) -> Self {
        Self::Input(x.layout().strides()[axis])
    }

    /// The walk's strides for an axis with this step, whose stride in the output is given.
    fn strides(self, out_stride: isize) -> [isize; OPERANDS] {
        match self {
            Self::Input(stride) => [out_stride, stride, 0, 0, 0],
            Self::Weight(stride) => [out_stride, 0, stride, 0, 0],
            Self::Down(distance) => [out_stride, 0, 0, distance as isize, 0],
            Self::Across(distance) => [out_stride, 0, 0, 0, distance as isize],
        }
    }
}

/// Everything that the kernel needs, but for the output.
pub(super) struct Launch<'a> {
    /// The name of the operation's struct in `image.hip`.
    pub operation: &'static str,
    pub x: &'a Tensor<'a>,
    /// The filters of a transposed convolution. Their first axis is summed over, with the second axis of `x`.
    pub weight: Option<&'a Tensor<'a>>,
    /// One for each axis of the output. There must be no more than one walk can hold.
    pub steps: &'a [Step],
    pub image_axes: [ImageAxis; 2],
    /// A bound on the coordinates that the kernel derives from a window.
    pub max_coordinate: usize,
}

impl Launch<'_> {
    /// Enqueues the kernel, unless `out` is empty.
    ///
    /// # Safety
    ///
    /// The tensors must have one type. The steps and the image axes must have the inputs' own strides,
    /// each for an axis of the length that the operation takes it to have.
    pub unsafe fn run(&self, stream: &Arc<HipStream>, out: &Tensor) -> Result<()> {
        let Self { operation, x, weight, steps, image_axes, max_coordinate } = *self;
        if out.layout().is_empty() {
            return Ok(());
        }

        let out_axes = out.layout().axes().zip(steps);
        let axes = Axes::sorted(out_axes.map(|((len, stride), step)| Axis { len, strides: step.strides(stride) }));
        let input_extent = extent(x).max(weight.map_or(0, extent));
        let index_type = index_type(axes.max_offset().max(max_coordinate).max(input_extent));

        let mut plan = Plan { walk: axes.walk(), image_axes, ..Plan::zeroed() };
        if let Some(weight) = weight {
            plan.channels = weight.shape()[0] as i64;
            plan.in_channel_stride = x.layout().strides()[1] as i64;
            plan.weight_channel_stride = weight.layout().strides()[0] as i64;
        }

        let kernel = SOURCE.kernel(stream, format_args!("image<{operation}, {}, {index_type}>", x.dtype()))?;
        let weight = weight.map_or(Pointer::NULL, Tensor::pointer);
        // SAFETY: the caller's promise. The kernel checks or clamps each coordinate against its image axis.
        unsafe { kernel.launch(stream, linear_grid(axes.count()), &[&plan, &out.pointer(), &x.pointer(), &weight]) }
    }
}

/// A bound on a tensor's offsets and indices. A broadcast axis may be longer than the buffer.
fn extent(tensor: &Tensor) -> usize {
    tensor.shape().iter().copied().fold(tensor.layout().buffer_len(), usize::max)
}
