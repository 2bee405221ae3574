//! Divides a reduction among threads and blocks, and launches it.

use std::sync::Arc;

use bytemuck::NoUninit;
use redroc::Result;
use redroc::hip::HipStream;

use super::Reduction;
use crate::Tensor;
use crate::kernel::{BLOCK, Source, grid, source_file};
use crate::tensor::{Pointer, Scratch};
use crate::walk::{Axes, Walk, index_type};

static SOURCE: Source = Source::new(source_file!("reduce.hip"), &[source_file!("reducers.h")]);

/// A reduction is split until each multiprocessor has this many blocks,
const BLOCKS_PER_MULTIPROCESSOR: usize = 4;
/// or until a thread would make fewer loads than this.
const FEWEST_LOADS: usize = 16;
/// The loads that a thread has under way at once.
const UNROLL: usize = 4;
/// No reducer's state is larger.
const STATE_BYTES: usize = 16;

#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Plan {
    kept: Walk<2>,
    reduced: Walk<1>,
    length: u64,
    chunk: u64,
    out_step: i64,
    shift: u32,
    ragged: u32,
}

/// Which kernel reads the input, and how.
struct Division {
    kernel: &'static str,
    /// Elements per load.
    width: usize,
    ragged: bool,
    /// The threads of a block that share one output.
    along: usize,
    /// The threads of a block that are neighbours along the densest axis.
    neighbours: usize,
    kept: Axes<2>,
    reduced: Axes<1>,
}

/// Threads for a run of loads, as a power of two up to `most`.
fn threads_for(loads: usize, most: usize) -> usize {
    loads.div_ceil(UNROLL).min(most).next_power_of_two()
}

/// `wanted` blocks fill the GPU.
fn rows(x: &Tensor, wanted: usize, kept: Axes<2>, reduced: Axes<1>) -> Division {
    let widest = x.dtype().per_pack();
    let inner = reduced.inner();
    let ragged = reduced.all().len() == 1 && inner.strides == [1];
    let aligned =
        x.is_aligned(widest) && kept.all().iter().all(|axis| axis.len == 1 || axis.strides[0] % widest as isize == 0);
    let packs = ragged || aligned && reduced.is_packable(0, widest) && inner.len.is_multiple_of(widest);
    let width = if packs { widest } else { 1 };
    let reduced = reduced.packed(width);
    // With rows to spare, fewer threads share each, since merging their states takes time too.
    let spare = kept.count() >= 8 * wanted && reduced.count() >= BLOCK;
    let along = threads_for(reduced.count() / if spare { 2 } else { 1 }, BLOCK);
    Division { kernel: "reduce_rows", width, ragged, along, neighbours: along, kept, reduced }
}

fn columns(x: &Tensor, wanted: usize, kept: Axes<2>, reduced: Axes<1>) -> Division {
    // More columns' states would not fit in shared memory.
    let widest = x.dtype().per_pack().min(8);
    let aligned = x.is_aligned(widest) && reduced.all().iter().all(|axis| axis.strides[0] % widest as isize == 0);
    let packs = aligned && kept.is_packable(0, widest) && kept.inner().len.is_multiple_of(widest);
    let width = if packs { widest } else { 1 };
    let kept = kept.packed(width);
    let filling = 1 << (wanted * BLOCK / kept.count()).clamp(1, if packs { 8 } else { 2 }).ilog2();
    let down = threads_for(reduced.count(), filling);
    let neighbours = (BLOCK / down).min(kept.count().min(BLOCK).next_power_of_two());
    Division { kernel: "reduce_columns", width, ragged: false, along: BLOCK / neighbours, neighbours, kept, reduced }
}

/// `kept` has the strides of `x` and `out`. `reduced` has those of `x`, and fits in one walk.
pub(super) fn run(
    stream: &Arc<HipStream>,
    reduction: Reduction,
    x: &Tensor,
    kept: Axes<2>,
    reduced: Axes<1>,
    out: &Tensor,
) -> Result<()> {
    let input = x.dtype();
    let output = out.dtype();
    let length = reduced.count();
    let computed = if reduction.finds_index() { input.computed() } else { input.promote(output) };
    let index = index_type(kept.reach().saturating_add(reduced.reach()));
    let reducer = format_args!("{reduction:?}<{computed}, {index}>");

    let outputs = kept.walk();
    let kept_inner = kept.inner();
    let by_columns =
        kept_inner.len > 1 && kept_inner.strides[0].unsigned_abs() < reduced.inner().strides[0].unsigned_abs();
    let wanted = stream.context().properties().multiprocessors as usize * BLOCKS_PER_MULTIPROCESSOR;
    let division = if by_columns { columns(x, wanted, kept, reduced) } else { rows(x, wanted, kept, reduced) };
    let Division { kernel, width, along, ref kept, ref reduced, .. } = division;
    let kernel = SOURCE.kernel(stream, format_args!("{kernel}<{reducer}, {index}, {width}, {input}, {output}>"))?;

    let walk = kept.walk();
    let tiles = (walk.count as usize).div_ceil(BLOCK / along);
    let steps = reduced.count().max(1);
    let splits = (wanted / tiles).min(steps / (along * FEWEST_LOADS)).clamp(1, u16::MAX.into());
    let chunk = steps.div_ceil(splits).next_multiple_of(along * UNROLL);
    let splits = steps.div_ceil(chunk);
    let plan = Plan {
        kept: walk,
        reduced: reduced.walk(),
        length: length as u64,
        chunk: chunk as u64,
        out_step: kept_inner.strides[1] as i64,
        shift: division.neighbours.ilog2(),
        ragged: division.ragged.into(),
    };

    kept.for_each_outer(|[from, to]| {
        let config = grid(tiles, splits, BLOCK);
        let x = x.pointer_at(from);
        let out = out.pointer_at(to);
        if splits == 1 {
            // SAFETY: the walks have the tensors' own strides, and packs are whole and aligned.
            return unsafe { kernel.launch(stream, config, &[&plan, &x, &out, &Pointer::NULL]) };
        }
        let count = outputs.count as usize;
        let partials = Scratch::new(stream, count * splits, STATE_BYTES)?;
        let finish = SOURCE.kernel(stream, format_args!("reduce_partials<{reducer}, {index}, {output}>"))?;
        let across = count.min(16).next_power_of_two();
        let last = Plan { kept: outputs, chunk: splits as u64, shift: across.ilog2(), ..plan };
        // SAFETY: as above. The first kernel writes a state for each output and split, and the second reads those.
        unsafe {
            kernel.launch(stream, config, &[&plan, &x, &out, &partials.pointer()])?;
            finish.launch(stream, grid(count.div_ceil(across), 1, BLOCK), &[&last, &partials.pointer(), &out])
        }
    })
}
