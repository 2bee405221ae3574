//! Rotary position embeddings.

use std::sync::Arc;

use bytemuck::NoUninit;
use redroc::Result;
use redroc::hip::HipStream;

use crate::kernel::{BLOCK, Source, grid, source_file};
use crate::layout::PerAxis;
use crate::walk::{Axes, Axis, Walk, index_type};
use crate::{Tensor, TensorMut, ensure};

static SOURCE: Source = Source::new(source_file!("rope.hip"), &[]);

/// Which elements of a row of `2n` are pair `i`, for [`rope`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pairing {
    /// `i` and `i + n`.
    Halves,
    /// `2i` and `2i + 1`.
    Neighbours,
}

#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Plan {
    walk: Walk<4>,
    second: [i64; 2],
}

/// Rotary position embeddings: each pair `(a, b)` along the last axis becomes `(a·cos − b·sin, a·sin + b·cos)`.
///
/// All the tensors hold one type of float. `out` has the shape of `x`. The cosines and the sines are
/// broadcast to that shape with its last length halved.
pub fn rope(
    stream: &Arc<HipStream>,
    x: &Tensor,
    [cos, sin]: [&Tensor; 2],
    pairing: Pairing,
    out: &mut TensorMut,
) -> Result<()> {
    let dtype = x.dtype();
    let last = x.shape().len().saturating_sub(1);
    let out = &out.0;
    let length = x.layout().axis_len(last)?;
    ensure!(dtype.is_float(), "rope needs floats, but `x` holds {dtype}");
    ensure!(length.is_multiple_of(2), "rope needs rows of pairs, but `x` has the shape {:?}", x.shape());
    out.expect("rope", "out", dtype, x.shape())?;
    cos.expect("rope", "cos", dtype, cos.shape())?;
    sin.expect("rope", "sin", dtype, sin.shape())?;
    let mut shape = PerAxis::from_slice(x.shape());
    let pairs = length / 2;
    shape[last] = pairs;
    let tables = [cos.layout().broadcast_strides(&shape)?, sin.layout().broadcast_strides(&shape)?];
    if x.layout().is_empty() {
        return Ok(());
    }

    let strides = [out.layout().strides(), x.layout().strides(), &tables[0], &tables[1]];
    let axis = |place: usize| Axis { len: shape[place], strides: strides.map(|strides| strides[place]) };
    let rows = (0..last).map(axis).filter(|axis| axis.len > 1);
    let steps = axis(last).strides;
    let widest = dtype.per_pack();
    let packs = steps == [1; 4]
        && pairs.is_multiple_of(widest)
        && [out, x, cos, sin].iter().all(|tensor| tensor.is_aligned(widest))
        && rows.clone().flat_map(|axis| axis.strides).all(|stride| stride % widest as isize == 0);
    let width = if packs { widest } else { 1 };
    // In elements of a row: from one thread to the next, and from its first pack to its second.
    let (next, second) = if pairing == Pairing::Halves { (width, pairs) } else { (2 * width, width) };
    // With one thread to a row, the step to the next is not taken and may not fit.
    let inner = std::array::from_fn(|k| steps[k].wrapping_mul([next, next, width, width][k] as isize));
    let axes = Axes::merged(rows.chain([Axis { len: pairs / width, strides: inner }]));

    let index = index_type(axes.reach().max(x.layout().buffer_len()).max(out.layout().buffer_len()));
    let neighbours = packs && pairing == Pairing::Neighbours;
    let kernel = SOURCE.kernel(stream, format_args!("rope<{dtype}, {index}, {width}, {neighbours}>"))?;
    let plan = Plan { walk: axes.walk(), second: [0, 1].map(|k| steps[k] as i64 * second as i64) };
    let config = grid((plan.walk.count as usize).div_ceil(BLOCK), 1, BLOCK);
    axes.for_each_outer(|offsets| {
        let [out, x, cos, sin] = std::array::from_fn(|k| [out, x, cos, sin][k].pointer_at(offsets[k]));
        // SAFETY: the plan has the tensors' own strides, and packs are whole and aligned.
        unsafe { kernel.launch(stream, config, &[&plan, &out, &x, &cos, &sin]) }
    })
}
