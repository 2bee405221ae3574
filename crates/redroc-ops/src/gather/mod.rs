//! Reading by index.

use std::sync::Arc;

use bytemuck::NoUninit;
use redroc::Result;
use redroc::hip::HipStream;
use smallvec::smallvec;

use crate::kernel::{BLOCK, Fault, Source, grid, source_file};
use crate::layout::PerAxis;
use crate::walk::{Axes, Axis, Stack, Walk, index_type};
use crate::{Tensor, TensorMut, ensure};

static SOURCE: Source = Source::new(source_file!("gather.hip"), &[]);
static OUT_OF_RANGE: Fault =
    Fault::new("gather or index_select: an index was out of range for its axis, and zero was written in its place");

/// Items per thread.
const DEPTH: usize = 4;

/// Integers that pick places along one axis of another tensor.
///
/// An index that is negative or past the axis's end touches no memory. The stream's next
/// synchronisation reports it, as an error of the kind [`Fault`](redroc::ErrorKind::Fault).
#[derive(Clone, Copy, Debug)]
pub struct Indices<'a> {
    pub(crate) tensor: &'a Tensor<'a>,
    pub(crate) axis: usize,
    padded: bool,
}

/// See `indices.h`.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
pub(crate) struct IndexedAxis {
    length: u64,
    stride: i64,
    padded: u64,
}

impl<'a> Indices<'a> {
    /// Indices, of any integer type, along an axis.
    pub fn new(tensor: &'a Tensor<'a>, axis: usize) -> Self {
        Self { tensor, axis, padded: false }
    }

    /// Lets the type's highest value stand for no element: it reads as zero, and is not written.
    #[must_use]
    pub fn padded(self) -> Self {
        Self { padded: true, ..self }
    }

    /// Checks them for use on a tensor. The stride is that tensor's, times `unit`.
    pub(crate) fn axis_of(&self, operation: &str, indexed: &Tensor, unit: usize) -> Result<IndexedAxis> {
        let (dtype, length) = (self.tensor.dtype(), indexed.layout().axis_len(self.axis)?);
        ensure!(!dtype.is_float(), "{operation}: indices must be integers, not {dtype}");
        let stride = if length > 1 && !indexed.layout().is_empty() { indexed.layout().strides()[self.axis] } else { 0 };
        Ok(IndexedAxis { length: length as u64, stride: stride as i64 * unit as i64, padded: self.padded.into() })
    }
}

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
    let (axis, shape) = (indices.axis_of("gather", x, x.dtype().size())?, indices.tensor.shape());
    let fits = |place: usize| place == indices.axis || shape[place] <= x.shape()[place];
    ensure!(
        shape.len() == x.shape().len() && (0..shape.len()).all(fits),
        "gather: indices of the shape {shape:?} do not fit the shape {:?} along the axes other than {}",
        x.shape(),
        indices.axis
    );
    out.0.expect("gather", "out", x.dtype(), shape)?;
    run(stream, x, indices, axis, indices.tensor.layout().strides(), &out.0)
}

/// Picks a whole slice for each index: along axis 1, `out[i][j][k] = x[i][indices[j]][k]`.
///
/// The indices have one axis. `out` has the shape of `x`, with their length along the indexed axis.
pub fn index_select(stream: &Arc<HipStream>, x: &Tensor, indices: Indices, out: &mut TensorMut) -> Result<()> {
    let (axis, list) = (indices.axis_of("index_select", x, x.dtype().size())?, indices.tensor.layout());
    ensure!(list.ndim() == 1, "index_select: indices must have one axis, not the shape {:?}", list.shape());
    let mut shape = PerAxis::from_slice(x.shape());
    let mut strides: PerAxis<isize> = smallvec![0; shape.len()];
    (shape[indices.axis], strides[indices.axis]) = (list.len(), list.strides()[0]);
    out.0.expect("index_select", "out", x.dtype(), &shape)?;
    run(stream, x, indices, axis, &strides, &out.0)
}

/// `index_strides` step through the indices along `out`'s axes.
fn run(
    stream: &Arc<HipStream>,
    x: &Tensor,
    indices: Indices,
    axis: IndexedAxis,
    index_strides: &[isize],
    out: &Tensor,
) -> Result<()> {
    if out.layout().is_empty() {
        return Ok(());
    }
    let size = x.dtype().size();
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
        let (to, from) = (out.pointer_at(to / size as isize), x.pointer_at(from / size as isize));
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
