//! Reads a tensor's elements by index: [`gather`] and [`index_select`], which share the kernel in `gather.hip`.
//!
//! The kernel moves bytes, so it does not depend on the element type. The host treats the bytes of an element as
//! one more axis. Where one index picks a whole dense row, that axis merges with the row's, and the kernel can move
//! *items* of up to 16 bytes. Otherwise an item is one element.
//!
//! The *walk* turns a thread's index into an offset in each tensor. From there the thread takes `UNROLL` steps along
//! one axis, the *unrolled* axis. `walk.rs` plans both.

use std::sync::Arc;

use bytemuck::NoUninit;
use redroc::Result;
use redroc::hip::HipStream;

use crate::indices::{CheckedIndices, IndexedAxis};
use crate::kernel::{Fault, Source, linear_grid, source_file};
use crate::walk::{Axes, Axis, UnrolledAxis, Walk, index_type};
use crate::{Indices, Tensor, TensorMut};

static SOURCE: Source = Source::new(source_file!("gather.hip"), &[]);
static OUT_OF_RANGE: Fault =
    Fault::new("gather or index_select: an index was out of range for its axis, and zero was written in its place");

// The operands of the walk, as in `gather.hip`. The last is the position on the unrolled axis.
const OUT: usize = 0;
const IN: usize = 1;
const INDICES: usize = 2;
const OPERANDS: usize = 4;

/// The strides of an axis of bytes that are adjacent in the output and the input, and share one index.
const ADJACENT_BYTES: [isize; OPERANDS] = [1, 1, 0, 0];

/// Items per thread.
const UNROLL: usize = 4;
/// An axis whose items share an index is unrolled only if it is this long, which gives each of 32 neighbouring threads
/// all its steps. On a shorter one, those threads would access addresses that are far apart.
const MIN_SHARED_INDEX_LEN: usize = 32 * UNROLL;

/// The kernel's first argument. `gather.hip` describes the fields.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Plan {
    walk: Walk<OPERANDS>,
    unrolled: UnrolledAxis<OPERANDS>,
    indexed_axis: IndexedAxis,
}

/// Picks one element for each index: along axis 1, `out[i][j][k] = x[i][indices[i][j][k]][k]`.
///
/// `out` has the shape of the indices, which along the other axes are no longer than `x`.
///
/// # Errors
///
/// Fails if `x` lacks the axis, if the indices are not integers or do not fit `x`, if `out` has another shape than
/// the indices or another type than `x`, or as [any operation](crate#errors) can. An index out of range is
/// [reported later](Indices).
pub fn gather(stream: &Arc<HipStream>, x: &Tensor, indices: Indices, out: &mut TensorMut) -> Result<()> {
    run("gather", stream, x, &indices.check_per_element("gather", x)?, out.inner())
}

/// Picks a whole slice for each index: along axis 1, `out[i][j][k] = x[i][indices[j]][k]`.
///
/// The indices have one axis. `out` has the shape of `x`, with their length along the indexed axis.
///
/// # Errors
///
/// Fails if `x` lacks the axis, if the indices are not a list of integers, if `out` has another shape than that or
/// another type than `x`, or as [any operation](crate#errors) can. An index out of range is [reported
/// later](Indices).
pub fn index_select(stream: &Arc<HipStream>, x: &Tensor, indices: Indices, out: &mut TensorMut) -> Result<()> {
    run("index_select", stream, x, &indices.check_per_slice("index_select", x)?, out.inner())
}

/// Checks `out`, and launches the kernel.
fn run(operation: &str, stream: &Arc<HipStream>, x: &Tensor, indices: &CheckedIndices, out: &Tensor) -> Result<()> {
    out.expect(operation, "out", x.dtype(), indices.tensor.shape())?;
    if out.layout().is_empty() {
        return Ok(());
    }

    let element_size = x.dtype().size();
    // Scaled by the element's size, the axis's stride is in bytes.
    let indexed_axis = indices.indexed_axis(x, element_size);
    // The strides of `out` and `x` are in bytes from here on, so the bound for the index type is in bytes too.
    let axes = byte_axes(x, indices, out);
    let item_size = item_size(&axes, &indexed_axis, x, out);
    let index_type = index_type(axes.max_offset().max(x.layout().buffer_len() * element_size));

    // Merging again drops the inner axis if it is just one item long.
    let axes = Axes::merged(axes.packed(item_size).all().iter().copied());
    // Along an axis whose items share an index, a thread loads that index once for all its steps.
    let shared_index_axis = axes.broadcast_axis(INDICES, MIN_SHARED_INDEX_LEN);
    let (axes, unrolled) = axes.unrolled(shared_index_axis, UNROLL);
    let walk = axes.walk();

    let indices_type = indices.tensor.dtype();
    let kernel = SOURCE.kernel(stream, format_args!("gather<{indices_type}, {index_type}, {item_size}, {UNROLL}>"))?;
    let config = linear_grid(walk.count());
    // One launch walks up to six axes, and the host loops over any others. A launch that would start past the end of
    // the unrolled axis is skipped.
    axes.for_each_launch(|offsets| {
        let Some(unrolled) = unrolled.for_launch_at(offsets) else { return Ok(()) };
        let plan = Plan { walk, unrolled, indexed_axis };
        // These two offsets are in bytes, and `pointer_at` counts elements.
        let out = out.pointer_at(offsets[OUT] / element_size as isize);
        let x = x.pointer_at(offsets[IN] / element_size as isize);
        let indices = indices.tensor.pointer_at(offsets[INDICES]);
        // SAFETY: the walk has the tensors' own strides, items are aligned, and the kernel checks each index.
        unsafe { kernel.launch_reporting(stream, config, &[&plan, &out, &x, &indices], &OUT_OF_RANGE) }
    })
}

/// The output's axes and one for the bytes of an element, with the strides of `out` and `x` in bytes.
fn byte_axes(x: &Tensor, indices: &CheckedIndices, out: &Tensor) -> Axes<OPERANDS> {
    let element_size = x.dtype().size();
    let describe = |axis: usize| {
        // Along the indexed axis, the kernel adds the input's offset itself. An empty input is never read, since no
        // index passes the check.
        let x_stride = if axis == indices.axis || x.layout().is_empty() { 0 } else { x.layout().strides()[axis] };
        let out_stride = out.layout().strides()[axis];
        let indices_stride = indices.tensor.layout().strides()[axis];
        let strides = [out_stride * element_size as isize, x_stride * element_size as isize, indices_stride, 0];
        Axis { len: out.shape()[axis], strides }
    };
    let element_axes = (0..out.shape().len()).filter(|&axis| out.shape()[axis] > 1).map(describe);
    Axes::sorted(element_axes.chain([Axis { len: element_size, strides: ADJACENT_BYTES }]))
}

/// The most bytes that one access can move: they must share an index, and be adjacent and aligned in both tensors.
fn item_size(axes: &Axes<OPERANDS>, indexed_axis: &IndexedAxis, x: &Tensor, out: &Tensor) -> usize {
    let element_size = x.dtype().size();
    let inner = axes.inner();
    let is_possible = |bytes: usize| {
        let stays_aligned = |operand: usize, tensor: &Tensor| {
            axes.is_packable(operand, bytes) && tensor.is_aligned(bytes / element_size)
        };
        inner.strides == ADJACENT_BYTES
            && inner.len.is_multiple_of(bytes)
            && indexed_axis.stride % bytes as i64 == 0
            && stays_aligned(OUT, out)
            && stays_aligned(IN, x)
    };
    [16, 8, 4, 2].into_iter().find(|&bytes| bytes >= element_size && is_possible(bytes)).unwrap_or(1)
}
