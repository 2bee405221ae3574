//! Divides a reduction among threads and workgroups, and launches it.
//!
//! Neighbouring threads must read neighbouring memory, so the kernel depends on where the input is *densest*, or has
//! its smallest stride. If that is along a reduced axis, a group of threads shares each *row*. If it is along a *kept*
//! axis, which the output has too, each thread goes down its own *columns*. A [`Strategy`] records that choice and the
//! thread layout.
//!
//! If there are too few outputs to fill the GPU, each output's elements are also cut into *splits* for different
//! workgroups. Those write their *states* (running results, such as a sum, or a maximum with its index) to a workspace,
//! and a second kernel merges them.

use std::sync::Arc;

use bytemuck::NoUninit;
use redroc::Result;
use redroc::hip::HipStream;

use super::Reduction;
use crate::Tensor;
use crate::kernel::{BLOCK, MAX_GRID_Y, Source, grid, multiprocessors, source_file};
use crate::tensor::Pointer;
use crate::walk::{Axes, Walk, index_type, keeps_alignment};
use crate::workspace::Workspace;

static SOURCE: Source = Source::new(source_file!("reduce.hip"), &[source_file!("reducers.h")]);

// The operands of the kept axes. The reduced axes have only the first.
const IN: usize = 0;
const OUT: usize = 1;

/// A reduction is split until each multiprocessor has this many workgroups. This number and the next two are tuning
/// choices, as are the factors of 8 and 2 in `Strategy`.
const WORKGROUPS_PER_MULTIPROCESSOR: usize = 4;
/// A reduction is not split so far that a thread would make fewer loads than this.
const MIN_LOADS_PER_THREAD: usize = 16;
/// The packs that a thread has in flight at once. A pack is up to 16 bytes of adjacent elements, which one vector
/// access moves.
const UNROLL: usize = 4;
/// The most columns that one thread takes. The states of more would not fit in LDS (shared memory).
const MAX_COLUMNS_PER_THREAD: usize = 8;
/// The most outputs that one workgroup of the second kernel finishes.
const MAX_OUTPUTS_PER_FINISH: usize = 16;
/// The size of the largest state of any reducer: a 64-bit element with a 64-bit index.
const MAX_STATE_BYTES: usize = 16;

/// The kernels' first argument. `reduce.hip` describes the fields.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Plan {
    kept: Walk<2>,
    reduced: Walk<1>,
    length: u64,
    split_len: u64,
    out_stride: i64,
    neighbours_shift: u32,
    dense_rows: u32,
}

/// Which kernel reads the input, and how its threads are laid out.
struct Strategy {
    kernel: &'static str,
    vector_width: usize,
    /// Whether each row is one run of adjacent elements. The kernel then finds the aligned packs in each row by itself.
    dense_rows: bool,
    /// How many threads of a workgroup share one output.
    threads_per_output: usize,
    /// How many consecutive threads lie along the input's densest axis.
    neighbours: usize,
    // The axes, with the densest one counted in packs.
    kept: Axes<2>,
    reduced: Axes<1>,
}

impl Strategy {
    /// Picks the kernel by the input's densest axis. It takes `wanted_workgroups` to fill the GPU.
    fn choose(x: &Tensor, wanted_workgroups: usize, kept: Axes<2>, reduced: Axes<1>) -> Self {
        let kept_stride = kept.inner().strides[IN].unsigned_abs();
        let reduced_stride = reduced.inner().strides[IN].unsigned_abs();
        // A kept axis of length 1 has no neighbouring outputs to spread threads over, whatever its stride.
        if kept.inner().len > 1 && kept_stride < reduced_stride {
            Self::by_columns(x, wanted_workgroups, kept, reduced)
        } else {
            Self::by_rows(x, wanted_workgroups, kept, reduced)
        }
    }

    fn by_rows(x: &Tensor, wanted_workgroups: usize, kept: Axes<2>, reduced: Axes<1>) -> Self {
        let max_width = x.dtype().max_vector_width();
        let inner = reduced.inner();
        let dense_rows = reduced.rank() == 1 && inner.strides[IN] == 1;
        let rows_are_aligned = x.is_aligned(max_width)
            && kept.all().iter().all(|axis| axis.len == 1 || keeps_alignment(axis.strides[IN], max_width));
        let rows_are_whole_packs = reduced.is_packable(IN, max_width) && inner.len.is_multiple_of(max_width);
        let vector_width = if dense_rows || (rows_are_aligned && rows_are_whole_packs) { max_width } else { 1 };
        let reduced = reduced.packed(vector_width);

        // With rows to spare (eight for each workgroup that the GPU needs), half as many threads share each, since
        // merging their states takes time too.
        let loads = reduced.count();
        let has_spare_rows = kept.count() >= 8 * wanted_workgroups && loads >= BLOCK;
        let threads = threads_for(if has_spare_rows { loads / 2 } else { loads }, BLOCK);
        Self {
            kernel: "reduce_rows",
            vector_width,
            dense_rows,
            threads_per_output: threads,
            neighbours: threads,
            kept,
            reduced,
        }
    }

    fn by_columns(x: &Tensor, wanted_workgroups: usize, kept: Axes<2>, reduced: Axes<1>) -> Self {
        let max_width = x.dtype().max_vector_width().min(MAX_COLUMNS_PER_THREAD);
        let can_pack = x.is_aligned(max_width)
            && reduced.all().iter().all(|axis| keeps_alignment(axis.strides[IN], max_width))
            && kept.is_packable(IN, max_width)
            && kept.inner().len.is_multiple_of(max_width);
        let vector_width = if can_pack { max_width } else { 1 };
        let kept = kept.packed(vector_width);

        // A workgroup is a rectangle of threads. It is as wide as it can be, unless the GPU needs several threads
        // down each column to be full, or there are too few columns.
        // Filling the GPU may make it up to 8 threads high with packs, and up to 2 without.
        let height_to_fill_gpu = (wanted_workgroups * BLOCK / kept.count()).clamp(1, if can_pack { 8 } else { 2 });
        let min_height = threads_for(reduced.count(), 1 << height_to_fill_gpu.ilog2());
        let neighbours = (BLOCK / min_height).min(kept.count().min(BLOCK).next_power_of_two());
        Self {
            kernel: "reduce_columns",
            vector_width,
            dense_rows: false,
            threads_per_output: BLOCK / neighbours,
            neighbours,
            kept,
            reduced,
        }
    }
}

/// How many threads should share `loads`, so that each has [`UNROLL`] of them: a power of two, up to `max`.
fn threads_for(loads: usize, max: usize) -> usize {
    loads.div_ceil(UNROLL).min(max).next_power_of_two()
}

/// Launches a reduction whose operands have been checked, and whose output is not empty.
///
/// `kept` has the strides of `x` and `out`. `reduced` has those of `x`, and has no more axes than one walk.
pub(super) fn run(
    stream: &Arc<HipStream>,
    reduction: Reduction,
    x: &Tensor,
    kept: Axes<2>,
    reduced: Axes<1>,
    out: &Tensor,
) -> Result<()> {
    let in_type = x.dtype();
    let out_type = out.dtype();
    let compute_type = if reduction.finds_index() { in_type.compute_type() } else { in_type.promote(out_type) };
    let index_type = index_type(kept.max_offset().saturating_add(reduced.max_offset()));
    // Each variant of `Reduction` has a reducer of its name in `reducers.h`.
    let reducer = format_args!("{reduction:?}<{compute_type}, {index_type}>");

    // These count single elements, so they are taken before the strategy groups any into packs.
    let length = reduced.count();
    let outputs = kept.walk();
    let out_stride = kept.inner().strides[OUT];

    let wanted_workgroups = multiprocessors(stream) * WORKGROUPS_PER_MULTIPROCESSOR;
    let Strategy { kernel, vector_width, dense_rows, threads_per_output, neighbours, kept, reduced } =
        Strategy::choose(x, wanted_workgroups, kept, reduced);
    let name = format_args!("{kernel}<{reducer}, {index_type}, {vector_width}, {in_type}, {out_type}>");
    let kernel = SOURCE.kernel(stream, name)?;

    let kept_walk = kept.walk();
    let tiles = kept_walk.count().div_ceil(BLOCK / threads_per_output);
    let loads = reduced.count().max(1);
    let max_splits = loads / (threads_per_output * MIN_LOADS_PER_THREAD);
    let wanted_splits = (wanted_workgroups / tiles).min(max_splits).clamp(1, MAX_GRID_Y);
    // A split is a whole number of passes, in each of which an output's threads make `UNROLL` loads each.
    let split_len = loads.div_ceil(wanted_splits).next_multiple_of(threads_per_output * UNROLL);
    let splits = loads.div_ceil(split_len);

    let config = grid(tiles, splits, BLOCK);
    let plan = Plan {
        kept: kept_walk,
        reduced: reduced.walk(),
        length: length as u64,
        split_len: split_len as u64,
        out_stride: out_stride as i64,
        neighbours_shift: neighbours.ilog2(),
        dense_rows: dense_rows.into(),
    };

    kept.for_each_launch(|offsets| {
        let x = x.pointer_at(offsets[IN]);
        let out = out.pointer_at(offsets[OUT]);
        if splits == 1 {
            // SAFETY: the walks have the tensors' own strides, and packs are whole and aligned.
            return unsafe { kernel.launch(stream, config, &[&plan, &x, &out, &Pointer::NULL]) };
        }

        let partials = Workspace::new(stream, outputs.count() * splits, MAX_STATE_BYTES)?;
        let finish = SOURCE.kernel(stream, format_args!("reduce_partials<{reducer}, {index_type}, {out_type}>"))?;
        let outputs_per_workgroup = outputs.count().min(MAX_OUTPUTS_PER_FINISH).next_power_of_two();
        let finish_config = grid(outputs.count().div_ceil(outputs_per_workgroup), 1, BLOCK);
        // The second kernel reuses two fields: `split_len` is the number of splits, and its neighbours are outputs.
        let finish_plan =
            Plan { kept: outputs, split_len: splits as u64, neighbours_shift: outputs_per_workgroup.ilog2(), ..plan };
        // SAFETY: as above. The first kernel writes a state for each output and split, and the second reads those.
        unsafe {
            kernel.launch(stream, config, &[&plan, &x, &out, &partials.pointer()])?;
            finish.launch(stream, finish_config, &[&finish_plan, &partials.pointer(), &out])
        }
    })
}
