//! Divides a sort into passes, and launches them.

use std::sync::Arc;

use bytemuck::NoUninit;
use redroc::Result;
use redroc::hip::HipStream;

use super::SortOrder;
use crate::kernel::{BLOCK, Source, grid, source_file};
use crate::lines::Lines;
use crate::tensor::{Pointer, Scratch};
use crate::walk::{Divisor, Walk};
use crate::{DType, Tensor};

static SOURCE: Source = Source::new(source_file!("sort.hip"), &[source_file!("items.h"), source_file!("tile.h")]);

/// See `items.h`.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Coding {
    sign: u64,
    largest: u64,
    flip: u64,
}

impl Coding {
    fn new(dtype: DType, order: SortOrder) -> Self {
        let largest = match dtype {
            DType::U8 | DType::I16 | DType::U32 | DType::I32 | DType::I64 => 0,
            DType::F8E4M3 => 0x7e,
            DType::F16 => half::f16::INFINITY.to_bits().into(),
            DType::BF16 => half::bf16::INFINITY.to_bits().into(),
            DType::F32 => f32::INFINITY.to_bits().into(),
            DType::F64 => f64::INFINITY.to_bits(),
        };
        let sign = if matches!(dtype, DType::U8 | DType::U32) { 0 } else { 1 << (8 * dtype.size() - 1) };
        Self { sign, largest, flip: if order == SortOrder::Descending { u64::MAX } else { 0 } }
    }
}

#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Plan {
    lines: Walk<3>,
    steps: [i64; 3],
    coding: Coding,
    length: u64,
    out_length: u64,
    run: u64,
    out_run: u64,
    per_line: Divisor,
    per_pair: Divisor,
    count: u64,
    run_shift: u32,
    kept_shift: u32,
    index_bytes: u64,
    last_place: u64,
}

/// A type of `items.h`.
struct Item {
    name: &'static str,
    bytes: usize,
    per_thread: usize,
}

const NARROW: Item = Item { name: "Narrow", bytes: 8, per_thread: 16 };
const WIDE: Item = Item { name: "Wide", bytes: 16, per_thread: 8 };

/// What one pass does to each line. It cuts `length` items into groups, and sorts each into a run.
#[derive(Clone, Copy)]
struct Pass {
    /// Whether a group is two sorted runs of `run` items. If not, it is `run` items in any order.
    merges: bool,
    length: usize,
    run: usize,
    groups: usize,
    out_run: usize,
    out_length: usize,
}

impl Pass {
    fn new(merges: bool, length: usize, run: usize, keep: usize) -> Self {
        let group = if merges { 2 * run } else { run };
        let groups = length.div_ceil(group);
        let out_run = group.min(keep);
        let out_length = (groups - 1) * out_run + out_run.min(length - (groups - 1) * group);
        Self { merges, length, run, groups, out_run, out_length }
    }

    fn in_tiles(length: usize, item: &Item, keep: usize) -> Self {
        Self::new(false, length, length.clamp(item.per_thread, BLOCK * item.per_thread).next_power_of_two(), keep)
    }

    /// Short runs are sorted again, many to a tile, which takes fewer passes than merging them.
    fn next(&self, item: &Item, keep: usize) -> Option<Self> {
        (self.groups > 1).then(|| match 4 * self.out_run <= BLOCK * item.per_thread {
            true => Self::in_tiles(self.out_length, item, keep),
            false => Self::new(true, self.out_length, self.out_run, keep),
        })
    }

    /// The parts of each line, and of each group.
    fn parts(&self, tile: usize) -> (usize, usize) {
        let whole = self.groups - 1;
        let per_group = self.out_run.div_ceil(tile);
        (whole * per_group + (self.out_length - whole * self.out_run).div_ceil(tile), per_group)
    }
}

/// Writes the first `keep` of each sorted line. The results that are given were checked for that shape.
pub(super) fn run(
    stream: &Arc<HipStream>,
    x: &Tensor,
    axis: usize,
    order: SortOrder,
    keep: usize,
    values: Option<&Tensor>,
    indices: Option<&Tensor>,
) -> Result<()> {
    if x.layout().is_empty() || keep == 0 {
        return Ok(());
    }
    let lines = Lines::new(axis, [x, values.unwrap_or(x), indices.unwrap_or(x)].map(Tensor::layout));
    let bits = x.dtype().bits();
    let index = lines.index_type();
    let walk = lines.across.walk();
    let item = if bits.size() <= 4 && lines.along.len < u32::MAX as usize { &NARROW } else { &WIDE };
    let name = item.name;
    let tile = BLOCK * item.per_thread;
    let count = walk.count as usize;
    let plan = |pass: &Pass| {
        let (per_line, per_pair) = pass.parts(tile);
        Plan {
            lines: walk,
            steps: lines.along.strides.map(|step| step as i64),
            coding: Coding::new(x.dtype(), order),
            length: pass.length as u64,
            out_length: pass.out_length as u64,
            run: pass.run as u64,
            out_run: pass.out_run as u64,
            per_line: Divisor::new(per_line),
            per_pair: Divisor::new(per_pair),
            count: (count * per_line) as u64,
            run_shift: pass.run.ilog2(),
            kept_shift: pass.out_run.max(item.per_thread).next_power_of_two().ilog2(),
            index_bytes: indices.map_or(0, |indices| indices.dtype().size() as u64),
            last_place: lines.along.len as u64 - 1,
        }
    };

    lines.across.for_each_outer(|[at_x, at_values, at_indices]| {
        let x = x.pointer_at(at_x);
        let values = values.map_or(Pointer::NULL, |values| values.pointer_at(at_values));
        let indices = indices.map_or(Pointer::NULL, |indices| indices.pointer_at(at_indices));
        let mut earlier = None;
        for pass in
            std::iter::successors(Some(Pass::in_tiles(lines.along.len, item, keep)), |pass| pass.next(item, keep))
        {
            let later =
                (pass.groups > 1).then(|| Scratch::new(stream, count * pass.out_length, item.bytes)).transpose()?;
            let [from, to] = [&earlier, &later].map(|items| items.as_ref().map_or(Pointer::NULL, Scratch::pointer));
            let plan = plan(&pass);
            let parts = plan.count as usize;
            if pass.merges {
                let splits = Scratch::new(stream, parts, index.size())?;
                let find = SOURCE.kernel(stream, format_args!("find_splits<{name}, {index}>"))?;
                let merge = SOURCE.kernel(stream, format_args!("merge_runs<{bits}, {name}, {index}>"))?;
                let splits = splits.pointer();
                // SAFETY: as below. There is room for every split, and each is clamped before it is used.
                unsafe {
                    find.launch(stream, grid(parts.div_ceil(BLOCK), 1, BLOCK), &[&plan, &from, &splits])?;
                    merge.launch(
                        stream,
                        grid(parts, 1, BLOCK),
                        &[&plan, &x, &from, &to, &values, &indices, &splits],
                    )?;
                }
            } else {
                let sort = SOURCE.kernel(stream, format_args!("sort_parts<{bits}, {name}, {index}>"))?;
                let config = grid(parts.div_ceil(tile / pass.run), 1, BLOCK);
                // SAFETY: the plan has the tensors' own strides, there is room for the items, and places are clamped.
                unsafe { sort.launch(stream, config, &[&plan, &x, &from, &to, &values, &indices]) }?;
            }
            earlier = later;
        }
        Ok(())
    })
}
