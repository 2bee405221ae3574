//! Sorts a scatter's indices, and launches its kernels.

use std::sync::Arc;

use bytemuck::NoUninit;
use redroc::Result;
use redroc::hip::HipStream;

use crate::indices::{IndexedAxis, Picks};
use crate::kernel::{BLOCK, Fault, Source, grid, source_file};
use crate::layout::PerAxis;
use crate::tensor::{Pointer, Scratch};
use crate::walk::{Axes, Axis, Walk, index_type};
use crate::{DType, Layout, SortOrder, Tensor, top_k};

static KERNELS: Source = Source::new(source_file!("scatter.hip"), &[]);
static OUT_OF_RANGE: Fault = Fault::new(
    "scatter, scatter_add or index_add: an index was out of range for its axis, and its element was left out",
);

// These are as in `scatter.hip`.
const CHUNK_SHIFT: usize = 5;
const SOURCE: usize = 0;
const TARGET: usize = 1;
const LINE: usize = 3;
const OPERANDS: usize = 5;

/// What becomes of the elements whose indices are equal.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Write {
    Last,
    Sum,
}

#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Plan {
    walk: Walk<OPERANDS>,
    origin: [i64; OPERANDS],
    axis: IndexedAxis,
    length: u64,
    source_step: i64,
    sorted_step: i64,
    lines: u64,
    levels: u64,
}

/// The indices in ascending order along an axis, and the places that they had, both in this layout.
fn sort(stream: &Arc<HipStream>, indices: &Tensor, axis: usize, place: DType, layout: &Layout) -> Result<[Scratch; 2]> {
    let mut sorted = Scratch::new(stream, layout.len(), indices.dtype().size())?;
    let mut places = Scratch::new(stream, layout.len(), place.size())?;
    let values = &mut sorted.tensor_mut(indices.dtype(), layout.clone())?;
    top_k(stream, indices, axis, SortOrder::Ascending, values, &mut places.tensor_mut(place, layout.clone())?)?;
    Ok([sorted, places])
}

/// The source and the indices have one shape, which is not empty and fits the target's.
pub(super) fn run(
    stream: &Arc<HipStream>,
    write: Write,
    source: &Tensor,
    picks: &Picks,
    target: &Tensor,
) -> Result<()> {
    let indices = &picks.tensor;
    let axis = picks.axis;
    let indexed = picks.axis_of(target, 1);
    let shape = source.shape();
    let count = source.layout().len();
    let length = shape[axis];
    let lines = count / shape[axis];
    let index =
        index_type([source, indices, target].iter().map(|one| one.layout().buffer_len()).fold(count, usize::max));

    // Lines that share their indices are sorted once, and a line of one is sorted already.
    let distinct =
        indices.layout().axes().enumerate().map(|(at, (len, step))| if at != axis && step == 0 { 1 } else { len });
    let distinct: PerAxis<usize> = distinct.collect();
    let indices = indices.with_layout(Layout::new(&distinct, indices.layout().strides(), indices.layout().offset())?);
    let layout = if length > 1 { Layout::contiguous(&distinct)? } else { indices.layout().clone() };
    let scratch = (length > 1).then(|| sort(stream, &indices, axis, index, &layout)).transpose()?;
    let [sorted, places] =
        scratch.as_ref().map_or([indices.pointer(), Pointer::NULL], |both| both.each_ref().map(Scratch::pointer));
    let from = source.layout().strides();
    let to = target.layout().strides();
    let listed = layout.broadcast_strides(shape)?;

    // Neighbouring threads take neighbours in the source, or in the target where the source repeats.
    let mut order: PerAxis<usize> = (0..shape.len()).collect();
    order.sort_by_key(|&at| std::cmp::Reverse(if from[at] == 0 { to[at] } else { from[at] }.unsigned_abs()));
    let axes_of = |level: usize| {
        let shift = level * CHUNK_SHIFT;
        let mut within = lines;
        Axes::merged(order.iter().map(|&at| {
            if at == axis {
                return Axis { len: length >> shift, strides: [0, 0, 0, 0, 1 << shift] };
            }
            within /= shape[at];
            Axis { len: shape[at], strides: [from[at], to[at], listed[at], within as isize, 0] }
        }))
    };
    let axes = axes_of(0);
    let widest = target.dtype().per_pack();
    let suits = |operand: usize, tensor: &Tensor| {
        let step = if tensor.shape()[axis] > 1 { tensor.layout().strides()[axis] } else { 0 };
        axes.is_packable(operand, widest) && tensor.is_aligned(widest) && step % widest as isize == 0
    };
    let packs = axes.inner().strides[LINE - 1..] == [0, 1, 0]
        && axes.inner().len.is_multiple_of(widest)
        && suits(SOURCE, source)
        && suits(TARGET, target);
    let width = if packs { widest } else { 1 };

    let dtype = if write == Write::Last { target.dtype().bits() } else { target.dtype() };
    let kernel = |name| KERNELS.kernel(stream, format_args!("{name}<{dtype}, {}, {index}, {width}>", indices.dtype()));
    let for_each_plan = |level: usize, levels: usize, launch: &dyn Fn(_, &Plan) -> Result<()>| {
        let axes = axes_of(level).packed(width);
        let walk = axes.walk();
        axes.for_each_outer(|origin| {
            let plan = Plan {
                walk,
                origin: origin.map(|offset| offset as i64),
                axis: indexed,
                length: length as u64,
                source_step: from[axis] as i64,
                sorted_step: listed[axis] as i64,
                lines: lines as u64,
                levels: levels as u64,
            };
            launch(grid((walk.count as usize).div_ceil(BLOCK), 1, BLOCK), &plan)
        })
    };
    let source = source.pointer();
    let target = target.pointer();
    if write == Write::Last {
        let kernel = kernel("scatter")?;
        // SAFETY: the plan has the tensors' own strides, packs are whole and aligned, and the kernel clamps
        // each place and checks each index.
        return for_each_plan(0, 0, &|config, plan| unsafe {
            kernel.launch_reporting(stream, config, &[plan, &source, &sorted, &places, &target], &OUT_OF_RANGE)
        });
    }

    // A level is made only if it has two chunks.
    let levels = (length / 2).max(1).ilog2() as usize / CHUNK_SHIFT;
    let chunks: usize = (1..=levels).map(|level| length >> (level * CHUNK_SHIFT)).sum();
    let sums = (levels > 0).then(|| Scratch::new(stream, chunks * lines, dtype.computed().size())).transpose()?;
    let sums = sums.as_ref().map_or(Pointer::NULL, Scratch::pointer);
    for below in 0..levels {
        let kernel = kernel("sum_chunks")?;
        // SAFETY: as above. There is room for each chunk's sum, and it is read only under the condition that wrote it.
        for_each_plan(below + 1, below, &|config, plan| unsafe {
            kernel.launch(stream, config, &[plan, &source, &sorted, &places, &sums])
        })?;
    }
    let kernel = kernel("scatter_add")?;
    // SAFETY: as above.
    for_each_plan(0, levels, &|config, plan| unsafe {
        kernel.launch_reporting(stream, config, &[plan, &source, &sorted, &places, &target, &sums], &OUT_OF_RANGE)
    })
}
