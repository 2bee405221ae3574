//! The one launch that every operation on images makes.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use redroc::Result;
use redroc::hip::HipStream;

use crate::Tensor;
use crate::kernel::{BLOCK, Source, grid, source_file};
use crate::tensor::Pointer;
use crate::walk::{Axes, Axis, Divisor, Walk, index_type};

static SOURCE: Source = Source::new(source_file!("image.hip"), &[]);

/// See `image.hip`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct Side {
    pub length: u64,
    pub step: i64,
    pub taps: u64,
    pub tap_step: i64,
    pub padding: u64,
    pub dilation: u64,
    pub stride: Divisor,
    pub scale: f64,
    pub centre: f64,
}

impl Side {
    /// The axis `first` of a tensor, and the next.
    pub fn pair(x: &Tensor, first: usize) -> [Self; 2] {
        let shape = x.shape();
        let strides = x.layout().strides();
        [first, first + 1].map(|axis| Self { length: shape[axis] as u64, step: strides[axis] as i64, ..Self::zeroed() })
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Plan {
    walk: Walk<5>,
    sides: [Side; 2],
    channels: [i64; 3],
}

/// What one step along an axis of the output moves.
#[derive(Clone, Copy)]
pub(super) enum Step {
    /// The offsets in the input and in the weight.
    Offsets(isize, isize),
    Down(usize),
    Across(usize),
}

impl Step {
    pub fn along(x: &Tensor, axis: usize) -> Self {
        Self::Offsets(x.layout().strides()[axis], 0)
    }
}

pub(super) struct Job<'a> {
    /// The kernel's `Operation`.
    pub operation: &'static str,
    pub x: &'a Tensor<'a>,
    /// Its first axis is summed over, with the second of `x`.
    pub weight: Option<&'a Tensor<'a>>,
    /// One for each axis of the output, which has no more than one launch walks.
    pub steps: &'a [Step],
    pub sides: [Side; 2],
    /// No coordinate gets further from zero.
    pub reach: usize,
}

impl Job<'_> {
    /// # Safety
    ///
    /// The tensors must have one type. The steps and the sides must have the inputs' own strides,
    /// each for an axis of the length that the operation takes it to have.
    pub unsafe fn run(&self, stream: &Arc<HipStream>, out: &Tensor) -> Result<()> {
        let Self { operation, x, weight, .. } = *self;
        if out.layout().is_empty() {
            return Ok(());
        }
        let axes = Axes::sorted(out.layout().axes().zip(self.steps).map(|((len, to), step)| {
            let strides = match *step {
                Step::Offsets(input, weight) => [to, input, weight, 0, 0],
                Step::Down(places) => [to, 0, 0, places as isize, 0],
                Step::Across(places) => [to, 0, 0, 0, places as isize],
            };
            Axis { len, strides }
        }));
        // An axis whose stride is 0 may be longer than its buffer.
        let extents = [x]
            .into_iter()
            .chain(weight)
            .flat_map(|one| one.shape().iter().copied().chain([one.layout().buffer_len()]));
        let index = index_type(extents.fold(axes.reach().max(self.reach), usize::max));
        let channels = weight.map_or([0; 3], |weight| {
            [weight.shape()[0] as i64, x.layout().strides()[1] as i64, weight.layout().strides()[0] as i64]
        });
        let plan = Plan { walk: axes.walk(), sides: self.sides, channels };
        let kernel = SOURCE.kernel(stream, format_args!("image<{operation}, {}, {index}>", x.dtype()))?;
        let config = grid(axes.count().div_ceil(BLOCK), 1, BLOCK);
        let weight = weight.map_or(Pointer::NULL, Tensor::pointer);
        // SAFETY: the caller's promise. The kernel checks or clamps each coordinate against its side.
        unsafe { kernel.launch(stream, config, &[&plan, &out.pointer(), &x.pointer(), &weight]) }
    }
}
