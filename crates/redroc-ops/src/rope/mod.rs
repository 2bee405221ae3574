//! Applies rotary position embeddings: checks the operands of [`rope`], and launches the kernel in `rope.hip`.
//!
//! Each thread rotates the pairs in two *packs* of a row, each up to 16 bytes that one vector access moves. The
//! [`Pairing`] decides where the second pack is, and so mostly changes only strides:
//!
//! ```text
//! Halves       | thread 0 | thread 1 | … | thread 0 | thread 1 | …      a pair has one element in each pack
//! Neighbours   | thread 0 | thread 0 | thread 1 | thread 1 | …          a pair is two adjacent elements
//! ```

use std::sync::Arc;

use bytemuck::NoUninit;
use redroc::Result;
use redroc::hip::HipStream;

use crate::kernel::{Source, linear_grid, source_file};
use crate::layout::PerAxis;
use crate::walk::{Axes, Axis, Walk, index_type, keeps_alignment};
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

/// The operands of the walk: the output, the input, the cosines and the sines.
const OPERANDS: usize = 4;

/// The kernel's first argument. `rope.hip` describes the fields.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Plan {
    walk: Walk<OPERANDS>,
    out_second_pack: i64,
    in_second_pack: i64,
}

/// Rotary position embeddings: each pair `(a, b)` along the last axis becomes `(a·cos − b·sin, a·sin + b·cos)`.
///
/// All the tensors hold one type of float. `out` has the shape of `x`. The cosines and the sines are
/// broadcast to that shape with its last length halved.
///
/// # Errors
///
/// Fails if the types or shapes are not those, if `x` has no axes or an odd last length, or as [any
/// operation](crate#errors) can.
pub fn rope(
    stream: &Arc<HipStream>,
    x: &Tensor,
    [cos, sin]: [&Tensor; 2],
    pairing: Pairing,
    out: &mut TensorMut,
) -> Result<()> {
    let out = out.inner();
    let dtype = x.dtype();
    let last_axis = x.shape().len().saturating_sub(1);
    let row_len = x.layout().axis_len(last_axis)?;
    ensure!(dtype.is_float(), "rope needs floats, but `x` holds {dtype}");
    ensure!(row_len.is_multiple_of(2), "rope needs rows of pairs, but `x` has the shape {:?}", x.shape());
    out.expect("rope", "out", dtype, x.shape())?;
    // These two check only the type. Broadcasting checks the shapes below.
    cos.expect("rope", "cos", dtype, cos.shape())?;
    sin.expect("rope", "sin", dtype, sin.shape())?;

    let pairs = row_len / 2;
    let mut table_shape = PerAxis::from_slice(x.shape());
    table_shape[last_axis] = pairs;
    let cos_strides = cos.layout().broadcast_strides(&table_shape)?;
    let sin_strides = sin.layout().broadcast_strides(&table_shape)?;
    if x.layout().is_empty() {
        return Ok(());
    }

    let strides = [out.layout().strides(), x.layout().strides(), &cos_strides, &sin_strides];
    let describe = |axis: usize| Axis { len: table_shape[axis], strides: strides.map(|strides| strides[axis]) };
    let row_axes = (0..last_axis).map(describe).filter(|axis| axis.len > 1);
    let element_strides = describe(last_axis).strides;

    let max_width = dtype.max_vector_width();
    let can_pack = element_strides == [1; OPERANDS]
        && pairs.is_multiple_of(max_width)
        && [out, x, cos, sin].iter().all(|tensor| tensor.is_aligned(max_width))
        && row_axes.clone().flat_map(|axis| axis.strides).all(|stride| keeps_alignment(stride, max_width));
    let width = if can_pack { max_width } else { 1 };

    // In elements of a row of `x`: from one thread to the next, and from a thread's first pack to its second.
    let (to_next_thread, to_second_pack) = match pairing {
        Pairing::Halves => (width, pairs),
        Pairing::Neighbours => (2 * width, width),
    };
    // For the output, the input, the cosines and the sines. The last two have one element for each pair.
    let elements_per_step = [to_next_thread, to_next_thread, width, width];
    // With one thread to a row, the step to the next thread is never taken, and its stride may overflow.
    let thread_strides = std::array::from_fn(|k| element_strides[k].wrapping_mul(elements_per_step[k] as isize));
    let axes = Axes::merged(row_axes.chain([Axis { len: pairs / width, strides: thread_strides }]));

    let index_type = index_type(axes.max_offset().max(x.layout().buffer_len()).max(out.layout().buffer_len()));
    // With packs of one element, a pair has one element in each pack under either pairing.
    let adjacent_pairs = can_pack && pairing == Pairing::Neighbours;
    let kernel = SOURCE.kernel(stream, format_args!("rope<{dtype}, {index_type}, {width}, {adjacent_pairs}>"))?;

    let [out_stride, x_stride, ..] = element_strides;
    let plan = Plan {
        walk: axes.walk(),
        out_second_pack: out_stride as i64 * to_second_pack as i64,
        in_second_pack: x_stride as i64 * to_second_pack as i64,
    };
    let config = linear_grid(plan.walk.count());
    // One launch walks up to six axes. The host loops over any others, and gives each launch its offsets.
    axes.for_each_launch(|[out_offset, x_offset, cos_offset, sin_offset]| {
        let out = out.pointer_at(out_offset);
        let x = x.pointer_at(x_offset);
        let cos = cos.pointer_at(cos_offset);
        let sin = sin.pointer_at(sin_offset);
        // SAFETY: the plan has the tensors' own strides, and packs are whole and aligned.
        unsafe { kernel.launch(stream, config, &[&plan, &out, &x, &cos, &sin]) }
    })
}
