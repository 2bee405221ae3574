//! Divides a sort into passes, and launches the kernels of `sort.hip`.
//!
//! Each *line*, the elements whose indices differ only along the sorted axis, is sorted by itself. The kernels sort
//! *items*: an element's key together with its position in its line (`items.h`). A *run* is a sorted stretch of items,
//! and a *tile* is as many items as one workgroup holds in LDS (shared memory).
//!
//! The first pass sorts each tile of a line into a run. Each later pass merges pairs of runs, until one is left:
//!
//! ```text
//! input    |               a line                |
//! pass 1   | run     | run     | run     | run   |      sort_parts
//! pass 2   | run               | run             |      find_splits, then merge_runs
//! pass 3   | run                                 |      the same; this one writes the outputs
//! ```
//!
//! If only the first `keep` items are wanted, every pass cuts its runs to that length, so the line shrinks. Between
//! passes, the items are in a workspace.

use std::sync::Arc;

use bytemuck::NoUninit;
use redroc::Result;
use redroc::hip::HipStream;

use super::SortOrder;
use crate::kernel::{BLOCK, Source, grid, linear_grid, source_file};
use crate::lines::Lines;
use crate::tensor::Pointer;
use crate::walk::{Divisor, Walk};
use crate::workspace::Workspace;
use crate::{DType, Tensor};

static SOURCE: Source = Source::new(source_file!("sort.hip"), &[source_file!("items.h"), source_file!("tile.h")]);

/// If a tile holds this many runs, sorting tiles again takes fewer passes than merging pairs: a sorting pass then joins
/// at least four runs, and a merging pass only two.
const MIN_RUNS_TO_SORT_AGAIN: usize = 4;

/// How an element's bits become a key that orders as an unsigned integer. `items.h` describes the fields.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct KeyCoding {
    sign_bit: u64,
    max_magnitude: u64,
    flip: u64,
}

impl KeyCoding {
    fn new(dtype: DType, order: SortOrder) -> Self {
        let max_magnitude = match dtype {
            // 0 tells the kernel that the type is an integer.
            DType::U8 | DType::I16 | DType::U32 | DType::I32 | DType::I64 => 0,
            // This type has no infinity, and its only NaN is 0x7f.
            DType::F8E4M3 => 0x7e,
            DType::F16 => half::f16::INFINITY.to_bits().into(),
            DType::BF16 => half::bf16::INFINITY.to_bits().into(),
            DType::F32 => f32::INFINITY.to_bits().into(),
            DType::F64 => f64::INFINITY.to_bits(),
        };
        let sign_bit = if matches!(dtype, DType::U8 | DType::U32) { 0 } else { 1 << (8 * dtype.size() - 1) };
        let flip = if order == SortOrder::Descending { u64::MAX } else { 0 };
        Self { sign_bit, max_magnitude, flip }
    }
}

/// One of the two item types of `items.h`.
struct ItemType {
    name: &'static str,
    bytes: usize,
    per_thread: usize,
}

impl ItemType {
    /// A key and a position of 32 bits each.
    /// For both item types, `per_thread` is the number of items in the 128 bytes that a thread holds.
    const NARROW: Self = Self { name: "Narrow", bytes: 8, per_thread: 16 };
    /// A key and a position of 64 bits each.
    const WIDE: Self = Self { name: "Wide", bytes: 16, per_thread: 8 };

    fn for_lines(dtype: DType, length: usize) -> Self {
        // Every position must fit in 32 bits, and be below that of the padding item, whose bits are all ones.
        if dtype.size() <= 4 && length < u32::MAX as usize { Self::NARROW } else { Self::WIDE }
    }

    /// The items in a tile.
    fn tile_len(&self) -> usize {
        BLOCK * self.per_thread
    }
}

#[derive(Clone, Copy)]
enum PassKind {
    /// Each group is `run_len` items in any order, and fits in a tile.
    Sort,
    /// Each group is two runs of `run_len` items.
    Merge,
}

/// What one pass does to each line: it cuts the line into groups, and turns each group into one run. Only a line's last
/// group, and its last run, may have fewer items than the others.
#[derive(Clone, Copy)]
struct Pass {
    kind: PassKind,
    /// The items in a line before the pass.
    length: usize,
    run_len: usize,
    groups: usize,
    /// The items in a run after the pass.
    out_run_len: usize,
    /// The items in a line after the pass.
    out_length: usize,
}

impl Pass {
    fn new(kind: PassKind, length: usize, run_len: usize, keep: usize) -> Self {
        let group_len = match kind {
            PassKind::Sort => run_len,
            PassKind::Merge => 2 * run_len,
        };
        let groups = length.div_ceil(group_len);
        let out_run_len = group_len.min(keep);
        let last_group_len = length - (groups - 1) * group_len;
        let out_length = (groups - 1) * out_run_len + out_run_len.min(last_group_len);
        Self { kind, length, run_len, groups, out_run_len, out_length }
    }

    /// A pass that sorts groups of up to a tile. Shorter lines make smaller groups, which share a tile.
    fn sorting(length: usize, item: &ItemType, keep: usize) -> Self {
        let run_len = length.clamp(item.per_thread, item.tile_len()).next_power_of_two();
        Self::new(PassKind::Sort, length, run_len, keep)
    }

    fn is_last(&self) -> bool {
        self.groups == 1
    }

    fn next(&self, item: &ItemType, keep: usize) -> Option<Self> {
        if self.is_last() {
            None
        } else if MIN_RUNS_TO_SORT_AGAIN * self.out_run_len <= item.tile_len() {
            Some(Self::sorting(self.out_length, item, keep))
        } else {
            Some(Self::new(PassKind::Merge, self.out_length, self.out_run_len, keep))
        }
    }

    /// The parts of a full group. A *part* is up to a tile of one output run, and is made by one workgroup.
    fn parts_per_group(&self, item: &ItemType) -> usize {
        self.out_run_len.div_ceil(item.tile_len())
    }

    fn parts_per_line(&self, item: &ItemType) -> usize {
        let full_groups = self.groups - 1;
        let last_run_len = self.out_length - full_groups * self.out_run_len;
        full_groups * self.parts_per_group(item) + last_run_len.div_ceil(item.tile_len())
    }
}

/// The kernels' first argument, for one pass. `sort.hip` describes the fields.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Plan {
    lines: Walk<3>,
    strides: [i64; 3],
    coding: KeyCoding,
    length: u64,
    out_length: u64,
    run_len: u64,
    out_run_len: u64,
    parts_per_line: Divisor,
    parts_per_pair: Divisor,
    parts: u64,
    run_shift: u32,
    kept_shift: u32,
    index_bytes: u64,
    last_position: u64,
}

/// What a sort writes. The tensors have the input's shape, but with the length `keep` along the axis.
pub(super) struct Outputs<'a> {
    /// How many of each sorted line's first elements are wanted.
    pub keep: usize,
    pub values: Option<&'a Tensor<'a>>,
    pub indices: Option<&'a Tensor<'a>>,
}

/// Launches a sort whose operands have been checked.
pub(super) fn run(stream: &Arc<HipStream>, x: &Tensor, axis: usize, order: SortOrder, outputs: Outputs) -> Result<()> {
    let Outputs { keep, values, indices } = outputs;
    if x.layout().is_empty() || keep == 0 {
        return Ok(());
    }

    // An absent output borrows the input's layout: axes that can merge in the input can then merge in it too.
    let lines = Lines::new(axis, [x, values.unwrap_or(x), indices.unwrap_or(x)].map(Tensor::layout));
    let walk = lines.across.walk();
    let length = lines.along.len;
    let item = ItemType::for_lines(x.dtype(), length);
    let item_name = item.name;
    let bits_type = x.dtype().same_size_integer();
    let index_type = lines.index_type();

    let plan_for = |pass: &Pass| {
        let parts_per_line = pass.parts_per_line(&item);
        Plan {
            lines: walk,
            strides: lines.along.kernel_strides(),
            coding: KeyCoding::new(x.dtype(), order),
            length: pass.length as u64,
            out_length: pass.out_length as u64,
            run_len: pass.run_len as u64,
            out_run_len: pass.out_run_len as u64,
            parts_per_line: Divisor::new(parts_per_line),
            parts_per_pair: Divisor::new(pass.parts_per_group(&item)),
            parts: (walk.count() * parts_per_line) as u64,
            run_shift: pass.run_len.ilog2(),
            // log₂ of the length to which the sorting kernel cuts its runs, which is at least one thread's items.
            kept_shift: pass.out_run_len.max(item.per_thread).next_power_of_two().ilog2(),
            index_bytes: indices.map_or(0, |indices| indices.dtype().size() as u64),
            last_position: length as u64 - 1,
        }
    };

    lines.across.for_each_launch(|[x_offset, values_offset, indices_offset]| {
        let x = x.pointer_at(x_offset);
        let values = values.map_or(Pointer::NULL, |values| values.pointer_at(values_offset));
        let indices = indices.map_or(Pointer::NULL, |indices| indices.pointer_at(indices_offset));

        // The first pass has no items to read, and reads `x`. The last has none to write, and writes the outputs.
        let mut in_items = None;
        let first_pass = Pass::sorting(length, &item, keep);
        for pass in std::iter::successors(Some(first_pass), |pass| pass.next(&item, keep)) {
            let out_items = if pass.is_last() {
                None
            } else {
                Some(Workspace::new(stream, walk.count() * pass.out_length, item.bytes)?)
            };
            let from = Workspace::pointer_or_null(in_items.as_ref());
            let to = Workspace::pointer_or_null(out_items.as_ref());
            let plan = plan_for(&pass);
            let parts = plan.parts as usize;

            match pass.kind {
                PassKind::Sort => {
                    let sort =
                        SOURCE.kernel(stream, format_args!("sort_parts<{bits_type}, {item_name}, {index_type}>"))?;
                    // In a sorting pass each group is one part, and short parts share a workgroup.
                    let parts_per_tile = item.tile_len() / pass.run_len;
                    let config = grid(parts.div_ceil(parts_per_tile), 1, BLOCK);
                    // SAFETY: the plan has the tensors' own strides, the workspaces have room for the items, and a
                    // position that is read from an item is clamped before it is used.
                    unsafe { sort.launch(stream, config, &[&plan, &x, &from, &to, &values, &indices]) }?;
                }
                PassKind::Merge => {
                    // A split says how many items the merge has taken from its first run by the end of a part. With
                    // the splits known, each workgroup can merge its part independently.
                    let splits = Workspace::new(stream, parts, index_type.size())?;
                    let find = SOURCE.kernel(stream, format_args!("find_splits<{item_name}, {index_type}>"))?;
                    let merge =
                        SOURCE.kernel(stream, format_args!("merge_runs<{bits_type}, {item_name}, {index_type}>"))?;
                    let splits = splits.pointer();
                    let config = grid(parts, 1, BLOCK);
                    // SAFETY: as above. There is room for every split, and each is clamped before it is used.
                    unsafe {
                        find.launch(stream, linear_grid(parts), &[&plan, &from, &splits])?;
                        merge.launch(stream, config, &[&plan, &x, &from, &to, &values, &indices, &splits])?;
                    }
                }
            }
            in_items = out_items;
        }
        Ok(())
    })
}
