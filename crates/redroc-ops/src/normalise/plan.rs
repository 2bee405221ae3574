//! Divides the rows of a softmax or a norm among threads, and launches the kernels of `normalise.hip`.
//!
//! A group of threads holds a *chunk* of a row in registers. Where it can, the group is made large enough for the
//! whole row, and one launch does everything. A longer row has several chunks, and takes three launches: one writes
//! each chunk's statistics to a workspace, one merges them for each row, and one reads the row again to rescale it.

use std::sync::Arc;

use bytemuck::NoUninit;
use redroc::Result;
use redroc::hip::HipStream;

use super::Normalisation;
use crate::kernel::{BLOCK, Source, grid, multiprocessors, source_file};
use crate::lines::Lines;
use crate::tensor::Pointer;
use crate::walk::{Divisor, Walk, index_type, keeps_alignment};
use crate::workspace::Workspace;
use crate::{DType, Tensor};

static SOURCE: Source =
    Source::new(source_file!("normalise.hip"), &[source_file!("plan.h"), source_file!("rescale.h")]);

/// How many packs a thread holds. A pack is 16 bytes of adjacent elements, which one vector access moves. This and the
/// limits on groups and tiles below are tuning choices, which trade registers against loads in flight and idle
/// multiprocessors.
const PACKS_PER_THREAD: usize = 4;
/// How many elements a thread holds, if it must load them singly.
const ELEMENTS_PER_THREAD: usize = 16;

/// The largest group for a softmax. The kernel's launch bounds have the same numbers.
const MAX_SOFTMAX_GROUP: usize = 1024;
/// The largest group for a norm, whose threads need registers for the weight and the bias too.
const MAX_NORM_GROUP: usize = 512;
/// Smaller groups than this share a workgroup.
const MIN_WORKGROUP_SIZE: usize = BLOCK / 2;

/// A workgroup takes up to this many tiles in turn, so that it reads the weight once for all of them. A tile is one
/// chunk for each of its groups.
const MAX_TILES_PER_WORKGROUP: usize = 8;
/// A workgroup takes several tiles only while each multiprocessor still has this many workgroups.
const WORKGROUPS_PER_MULTIPROCESSOR: usize = 8;

/// The workspace has a centre, a total and a scale factor for each chunk.
const NUMBERS_PER_CHUNK: usize = 3;

/// What one launch of the main kernel does. It matches the enum in `plan.h`.
#[repr(u32)]
#[derive(Clone, Copy, NoUninit)]
enum Stage {
    /// Everything, for rows of one chunk.
    Whole,
    /// Writes each chunk's statistics.
    Measure,
    /// Rescales each chunk by its row's merged statistics.
    Apply,
}

/// The kernels' first argument. `plan.h` describes the fields.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Plan {
    rows: Walk<2>,
    chunks_per_row: Divisor,
    length: u64,
    chunk_len: u64,
    tiles: u64,
    strides: [i64; 4],
    epsilon: f64,
    group_shift: u32,
    stage: Stage,
    inverse_length: f64,
    min_safe_total: f64,
}

/// Launches an operation whose operands have been checked, and are not empty.
pub(super) fn run(stream: &Arc<HipStream>, call: &Normalisation, x: &Tensor, out: &Tensor) -> Result<()> {
    let Normalisation { kind, axis, weight, bias, epsilon } = *call;
    let dtype = x.dtype();
    let length = x.shape()[axis];
    // The axes other than `axis`, merged where possible. Each of their indices is the start of one row.
    let rows = Lines::new(axis, [x.layout(), out.layout()]).across;
    let tensors = [Some(x), Some(out), weight, bias].into_iter().flatten();

    // An absent weight or bias counts as having a stride of 1, so that it does not rule out packs.
    let stride_of_list = |list: Option<&Tensor>| list.map_or(1, |list| list.layout().strides()[0]);
    let strides =
        [x.layout().strides()[axis], out.layout().strides()[axis], stride_of_list(weight), stride_of_list(bias)];
    let max_width = dtype.max_vector_width();
    let mut row_strides = rows.all().iter().filter(|axis| axis.len != 1).flat_map(|axis| axis.strides);
    let can_pack = strides == [1; 4]
        && length.is_multiple_of(max_width)
        && tensors.clone().all(|tensor| tensor.is_aligned(max_width))
        && row_strides.all(|stride| keeps_alignment(stride, max_width));
    let vector_width = if can_pack { max_width } else { 1 };
    let packs_per_thread = if can_pack { PACKS_PER_THREAD } else { ELEMENTS_PER_THREAD };

    let index_type = index_type(tensors.map(|tensor| tensor.layout().buffer_len()).fold(0, usize::max));
    let name = format_args!("normalise<{kind:?}, {dtype}, {index_type}, {vector_width}, {packs_per_thread}>");
    let kernel = SOURCE.kernel(stream, name)?;

    let per_thread = vector_width * packs_per_thread;
    let threads_for_row = length.div_ceil(per_thread);
    let max_group = if kind.is_norm() { MAX_NORM_GROUP } else { MAX_SOFTMAX_GROUP };
    // A row that is too long for the largest group is cut into chunks, each held by `BLOCK` threads.
    let group_size = if threads_for_row <= max_group { threads_for_row.next_power_of_two() } else { BLOCK };
    let workgroup_size = group_size.max(MIN_WORKGROUP_SIZE);

    let walk = rows.walk();
    let chunk_len = group_size * per_thread;
    let chunks_per_row = length.div_ceil(chunk_len);
    let chunks = walk.count() * chunks_per_row;
    let tiles = chunks.div_ceil(workgroup_size / group_size);
    // Taking several tiles saves reading the weight again. That works only if each row is one chunk, so that every tile
    // needs the same columns of the weight.
    let tiles_per_workgroup = if chunks_per_row == 1 && weight.is_some() {
        let wanted_workgroups = multiprocessors(stream) * WORKGROUPS_PER_MULTIPROCESSOR;
        (tiles / wanted_workgroups).clamp(1, MAX_TILES_PER_WORKGROUP)
    } else {
        1
    };
    let config = grid(tiles.div_ceil(tiles_per_workgroup), 1, workgroup_size);

    let plan = Plan {
        rows: walk,
        chunks_per_row: Divisor::new(chunks_per_row),
        length: length as u64,
        chunk_len: chunk_len as u64,
        tiles: tiles as u64,
        strides: strides.map(|stride| stride as i64),
        epsilon,
        group_shift: group_size.ilog2(),
        stage: Stage::Whole,
        inverse_length: 1.0 / length as f64,
        min_safe_total: min_safe_total(dtype, epsilon, chunk_len),
    };
    let weight = weight.map_or(Pointer::NULL, Tensor::pointer);
    let bias = bias.map_or(Pointer::NULL, Tensor::pointer);

    rows.for_each_launch(|[x_offset, out_offset]| {
        let x = x.pointer_at(x_offset);
        let out = out.pointer_at(out_offset);
        let launch = |stage: Stage, statistics: Pointer| {
            // SAFETY: the plan has the tensors' own strides, and packs are whole and aligned. `Stage::Whole` does
            // not use `statistics`, and for the other stages it has three numbers for each chunk.
            unsafe { kernel.launch(stream, config, &[&Plan { stage, ..plan }, &x, &out, &weight, &bias, &statistics]) }
        };
        if chunks_per_row == 1 {
            return launch(Stage::Whole, Pointer::NULL);
        }

        let compute_type = dtype.compute_type();
        let merge = SOURCE.kernel(stream, format_args!("merge_chunks<{kind:?}, {compute_type}>"))?;
        let statistics = Workspace::new(stream, chunks, NUMBERS_PER_CHUNK * compute_type.size())?;
        launch(Stage::Measure, statistics.pointer())?;
        // SAFETY: this kernel accesses only the statistics that were just written.
        unsafe { merge.launch(stream, grid(walk.count(), 1, BLOCK), &[&plan, &statistics.pointer()]) }?;
        launch(Stage::Apply, statistics.pointer())
    })
}

/// The sum of squares below which a chunk may have lost digits to underflow, and must be done again at a larger
/// scale. It is 0 if `epsilon` is large enough to hide such a loss.
pub(crate) fn min_safe_total(dtype: DType, epsilon: f64, chunk_len: usize) -> f64 {
    // The exponents −800 and −100 are margins. Each must leave the threshold more than a significand's bits above the
    // smallest normal number of the compute type: 2⁻¹⁰²² for `f64`, and 2⁻¹²⁶ for `f32`.
    let min_safe_mean_square = 2f64.powi(if dtype == DType::F64 { -800 } else { -100 });
    if epsilon < min_safe_mean_square { min_safe_mean_square * chunk_len as f64 } else { 0.0 }
}
