//! Plans a transposing copy for the kernels in `transpose.hip`: one whose input and output are *dense* (have a stride
//! of 1) along different axes.
//!
//! Those two axes form a matrix, named as in the input: the input is dense along its *rows*, from column to column,
//! and the output is dense down its *columns*. Any other axes make a batch of such matrices. Each workgroup copies
//! square tiles, so that its loads and its stores both cover runs of adjacent bytes.

use std::sync::Arc;

use bytemuck::NoUninit;
use redroc::Result;
use redroc::hip::HipStream;

use crate::Tensor;
use crate::kernel::{BLOCK, Source, grid, source_file};
use crate::walk::{Axes, Axis, Divisor, Walk, index_type, keeps_alignment};

static SOURCE: Source = Source::new(source_file!("transpose.hip"), &[]);

// Which of an axis's strides belongs to which tensor.
const OUT: usize = 0;
const IN: usize = 1;

/// Along a shorter axis, most of a tile's threads would be idle.
const MIN_TILED_LEN: usize = 16;
/// The side of a tile of the kernel `transpose`, in elements.
const TILE_SIDE: usize = 64;
/// The side of a tile of the kernel `transpose_packs`, in threads.
const THREADS_PER_SIDE: usize = 16;
/// The longest side of the square that a thread of `transpose_packs` holds in registers.
/// A square of 16 × 16 bytes would take 64 registers.
const MAX_SQUARE_SIDE: usize = 8;

/// The kernels' first argument. `transpose.hip` describes the fields.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Plan {
    matrices: Walk<2>,
    tiles_across: Divisor,
    tiles_down: Divisor,
    rows: u64,
    columns: u64,
    in_row_stride: i64,
    out_column_stride: i64,
    tiles: u64,
}

/// If a copy is worth tiling, gives the axis along which the input is dense. The output is dense along the inner axis.
///
/// `axes` has the strides of the output and the input, and is sorted by the output's.
pub(super) fn column_axis(axes: &Axes<2>) -> Option<usize> {
    let is_long_and_dense = |axis: &Axis<2>, operand: usize| axis.strides[operand] == 1 && axis.len >= MIN_TILED_LEN;
    let column_axis = axes.all().iter().rposition(|axis| is_long_and_dense(axis, IN))?;
    let is_transposed = column_axis != axes.rank() - 1 && is_long_and_dense(&axes.inner(), OUT);
    if is_transposed && axes.count() > 0 { Some(column_axis) } else { None }
}

/// Copies `x` to `out`, which has the same type. `column_axis` is what [`column_axis`] gave for these axes.
pub(super) fn run(stream: &Arc<HipStream>, axes: &Axes<2>, column_axis: usize, x: &Tensor, out: &Tensor) -> Result<()> {
    let all = axes.all();
    // Each axis is named after what it counts. The output is dense down a column, so its inner axis counts the rows.
    let rows = axes.inner();
    let columns = all[column_axis];
    let batch_axes = all[..column_axis].iter().chain(&all[column_axis + 1..all.len() - 1]);
    let in_row_stride = rows.strides[IN];
    let out_column_stride = columns.strides[OUT];

    let dtype = x.dtype();
    let width = dtype.max_vector_width().min(MAX_SQUARE_SIDE);
    let mut outer_strides = batch_axes.clone().flat_map(|axis| axis.strides).chain([in_row_stride, out_column_stride]);
    // A pack is up to 16 bytes of adjacent elements, which one vector access moves.
    let can_pack = rows.len.is_multiple_of(width)
        && columns.len.is_multiple_of(width)
        && outer_strides.all(|stride| keeps_alignment(stride, width))
        && x.is_aligned(width)
        && out.is_aligned(width);

    let index_type = index_type(axes.max_offset());
    let kernel = if can_pack {
        SOURCE.kernel(stream, format_args!("transpose_packs<{dtype}, {index_type}, {width}>"))?
    } else {
        SOURCE.kernel(stream, format_args!("transpose<{dtype}, {index_type}>"))?
    };
    let tile_side = if can_pack { THREADS_PER_SIDE * width } else { TILE_SIDE };

    let batch = Axes::merged(batch_axes.copied());
    let matrices = batch.walk();
    let tiles_across = columns.len.div_ceil(tile_side);
    let tiles_down = rows.len.div_ceil(tile_side);
    let tiles = matrices.count() * tiles_across * tiles_down;
    let plan = Plan {
        matrices,
        tiles_across: Divisor::new(tiles_across),
        tiles_down: Divisor::new(tiles_down),
        rows: rows.len as u64,
        columns: columns.len as u64,
        in_row_stride: in_row_stride as i64,
        out_column_stride: out_column_stride as i64,
        tiles: tiles as u64,
    };
    let config = grid(tiles, 1, BLOCK);
    // One launch covers up to six batch axes. The host loops over any others, and gives each launch its offsets.
    batch.for_each_launch(|[out_offset, x_offset]| {
        // SAFETY: the plan has the tensors' own lengths and strides, and packs are whole and aligned.
        unsafe { kernel.launch(stream, config, &[&plan, &out.pointer_at(out_offset), &x.pointer_at(x_offset)]) }
    })
}
