//! Reading by index.

use std::sync::Arc;

use bytemuck::NoUninit;
use redroc::Result;
use redroc::hip::HipStream;

use crate::indices::{IndexedAxis, Picks};
use crate::kernel::{BLOCK, Fault, Source, grid, source_file};
use crate::walk::{Axes, Axis, Stack, Walk, index_type};
use crate::{Indices, Tensor, TensorMut};

static SOURCE: Source = Source::new(source_file!("gather.hip"), &[]);
static OUT_OF_RANGE: Fault =
    Fault::new("gather or index_select: an index was out of range for its axis, and zero was written in its place");

/// Items per thread.
const DEPTH: usize = 4;

#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Plan {
    walk: Walk<4>,
    stack: Stack<4>,
    axis: IndexedAxis,
}

/// Picks one element for each index: along axis 1, `out[i][j][k] = x[i][indices[i][j][k]][k]`.
///
/// `out` has the shape of the indices, which along the other axes are no longer than `x`.
pub fn gather(stream: &Arc<HipStream>, x: &Tensor, indices: Indices, out: &mut TensorMut) -> Result<()> {
    run("gather", stream, x, &indices.elements("gather", x)?, &out.0)
}

/// Picks a whole slice for each index: along axis 1, `out[i][j][k] = x[i][indices[j]][k]`.
///
/// The indices have one axis. `out` has the shape of `x`, with their length along the indexed axis.
pub fn index_select(stream: &Arc<HipStream>, x: &Tensor, indices: Indices, out: &mut TensorMut) -> Result<()> {
    run("index_select", stream, x, &indices.slices("index_select", x)?, &out.0)
}

fn run(operation: &str, stream: &Arc<HipStream>, x: &Tensor, indices: &Picks, out: &Tensor) -> Result<()> {
    out.expect(operation, "out", x.dtype(), indices.tensor.shape())?;
    if out.layout().is_empty() {
        return Ok(());
    }
    let size = x.dtype().size();
    let index_strides = indices.tensor.layout().strides();
    let axis = indices.axis_of(x, size);
    // An empty input has no places, and admits no index.
    let from = |place| if place == indices.axis || x.layout().is_empty() { 0 } else { x.layout().strides()[place] };
    let in_bytes = out.layout().axes().enumerate().filter(|(_, (len, _))| *len > 1).map(|(place, (len, to))| Axis {
        len,
        strides: [to * size as isize, from(place) * size as isize, index_strides[place], 0],
    });
    // Each element's bytes are one more axis, which merges with a dense one that has a single index.
    let axes = Axes::sorted(in_bytes.chain([Axis { len: size, strides: [1, 1, 0, 0] }]));
    let suits = |&bytes: &usize| {
        axes.inner().strides == [1, 1, 0, 0]
            && axes.inner().len.is_multiple_of(bytes)
            && axis.stride % bytes as i64 == 0
            && [out, x].iter().enumerate().all(|(k, one)| axes.is_packable(k, bytes) && one.is_aligned(bytes / size))
    };
    let bytes = [16, 8, 4, 2].into_iter().filter(|&bytes| bytes >= size).find(suits).unwrap_or(1);
    let index = index_type(axes.reach().max(x.layout().buffer_len() * size));
    let axes = Axes::merged(axes.packed(bytes).all().iter().copied());
    // One index serves a whole stack, unless that would leave neighbouring threads far apart.
    let repeating = axes.repeating(2, 32 * DEPTH);
    let (axes, stack) = axes.stacked(repeating, DEPTH);

    let walk = axes.walk();
    let kernel =
        SOURCE.kernel(stream, format_args!("gather<{}, {index}, {bytes}, {DEPTH}>", indices.tensor.dtype()))?;
    let config = grid((walk.count as usize).div_ceil(BLOCK), 1, BLOCK);
    axes.for_each_outer(|offsets @ [to, from, listed, _]| {
        let Some(stack) = stack.from(offsets) else { return Ok(()) };
        let plan = Plan { walk, stack, axis };
        let to = out.pointer_at(to / size as isize);
        let from = x.pointer_at(from / size as isize);
        // SAFETY: the walk has the tensors' own strides, items are aligned, and the kernel checks each index.
        unsafe {
            kernel.launch_reporting(
                stream,
                config,
                &[&plan, &to, &from, &indices.tensor.pointer_at(listed)],
                &OUT_OF_RANGE,
            )
        }
    })
}
