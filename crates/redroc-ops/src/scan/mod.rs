//! Cumulative sums, products, minima and maxima along an axis of a tensor. The kernel is in `scan.hip`.
//!
//! A *line* is the elements whose indices differ only along that axis. A group of threads works through each
//! [line](crate::lines) in *rounds*, carrying the running total from one round to the next. If there are too few lines
//! to fill the GPU, each line is cut into *splits* for different workgroups, and the scan takes three steps:
//!
//! 1. The kernel writes the total of each split to a workspace.
//! 2. [`scan`] calls itself on those totals.
//! 3. The kernel runs again, starting each split from the scanned total of the splits before it.

use std::sync::Arc;

use bytemuck::NoUninit;
use redroc::Result;
use redroc::hip::HipStream;

use crate::kernel::{BLOCK, MAX_GRID_Y, Source, grid, multiprocessors, source_file};
use crate::lines::Lines;
use crate::tensor::Pointer;
use crate::walk::Walk;
use crate::workspace::Workspace;
use crate::{Layout, Tensor, TensorMut};

static SOURCE: Source = Source::new(source_file!("scan.hip"), &[source_file!("reducers.h" in "../reduce")]);

/// The consecutive elements that a thread takes in each round. `PER_THREAD` in `scan.hip` is the same.
const PER_THREAD: usize = 8;
/// Where adjacent lines are adjacent in memory, up to this many neighbouring threads take one line each. This number
/// and the three below are tuning choices.
const MAX_ADJACENT_LINES: usize = 32;
/// Lines are split, at the cost of reading them twice, until each multiprocessor has this many workgroups.
const WORKGROUPS_PER_MULTIPROCESSOR: usize = 8;
/// A split has at least this many rounds.
const MIN_ROUNDS_PER_SPLIT: usize = 2;
/// Fewer splits than this would not repay the second reading.
const MIN_SPLITS: usize = 4;

/// What [`scan`] accumulates. From a NaN on, every result is NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scan {
    /// The sum so far. Integers wrap.
    Sum,
    /// The product so far. Integers wrap.
    Product,
    /// The lowest so far.
    Min,
    /// The highest so far.
    Max,
}

/// The kernel's first argument. `scan.hip` describes the fields.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Plan {
    lines: Walk<2>,
    in_stride: i64,
    out_stride: i64,
    length: u64,
    split_len: u64,
    lane_shift: u32,
    lane_bits: u32,
}

impl Plan {
    /// Divides the lines of the input and the output among threads and workgroups.
    fn new(lines: &Lines<2>, wanted_workgroups: usize) -> Self {
        let walk = lines.across.walk();
        let length = lines.along.len;

        // Neighbouring threads go the way in which the input's stride is smallest: along a line, or across the lines.
        // Operand 0 is the input.
        let across = lines.across.inner();
        // An axis of length 1 has no neighbouring lines, so its stride does not count.
        let by_columns = across.len > 1 && across.strides[0].unsigned_abs() < lines.along.strides[0].unsigned_abs();
        // A tile is the lines that one workgroup takes at a time.
        let min_lines_per_tile = if by_columns { across.len.min(MAX_ADJACENT_LINES).next_power_of_two() } else { 1 };
        let threads_per_line = length.div_ceil(PER_THREAD).min(BLOCK / min_lines_per_tile).next_power_of_two();
        let lines_per_tile = BLOCK / threads_per_line;

        let tiles = walk.count().div_ceil(lines_per_tile);
        let round_len = threads_per_line * PER_THREAD;
        let max_splits = (length / (round_len * MIN_ROUNDS_PER_SPLIT)).min(MAX_GRID_Y);
        let useful_splits = (wanted_workgroups / tiles).min(max_splits);
        let splits = if useful_splits < MIN_SPLITS { 1 } else { useful_splits };

        let [in_stride, out_stride] = lines.along.kernel_strides();
        Self {
            lines: walk,
            in_stride,
            out_stride,
            length: length as u64,
            split_len: length.div_ceil(splits).next_multiple_of(round_len) as u64,
            // A thread's place within its line's group is `lane_bits` bits of its number, from bit `lane_shift` up.
            // They are the high bits if neighbouring threads take neighbouring lines.
            lane_shift: if by_columns { lines_per_tile.ilog2() } else { 0 },
            lane_bits: threads_per_line.ilog2(),
        }
    }

    /// The workgroups along the grid's x axis.
    fn tiles(&self) -> usize {
        self.lines.count().div_ceil(BLOCK >> self.lane_bits)
    }

    /// The workgroups along the grid's y axis, which share each line.
    fn splits(&self) -> usize {
        self.length.div_ceil(self.split_len) as usize
    }
}

/// Accumulates along an axis: each result covers its own element and all before it.
///
/// `out` has the shape of `x`. It computes in a type that suits both, as [`reduce`](crate::reduce())
/// does, and the same call on the same GPU always gives the same bits.
///
/// # Errors
///
/// Fails if `x` lacks the axis, if `out` has another shape, or as [any operation](crate#errors) can.
pub fn scan(stream: &Arc<HipStream>, kind: Scan, x: &Tensor, axis: usize, out: &mut TensorMut) -> Result<()> {
    let out = out.inner();
    // These two calls only check: that the axis exists, and that `out` has the shape of `x`. Its type may differ.
    x.layout().axis_len(axis)?;
    out.expect("scan", "out", out.dtype(), x.shape())?;
    if x.layout().is_empty() {
        return Ok(());
    }

    let lines = Lines::new(axis, [x.layout(), out.layout()]);
    let index_type = lines.index_type();
    let compute_type = x.dtype().promote(out.dtype());
    // Each variant of `Scan` has a reducer of its name in `reducers.h`.
    let reducer = format_args!("{kind:?}<{compute_type}, {index_type}>");
    let kernel =
        SOURCE.kernel(stream, format_args!("scan<{reducer}, {index_type}, {}, {}>", x.dtype(), out.dtype()))?;

    let plan = Plan::new(&lines, multiprocessors(stream) * WORKGROUPS_PER_MULTIPROCESSOR);
    let splits = plan.splits();
    let config = grid(plan.tiles(), splits, BLOCK);

    lines.across.for_each_launch(|[x_offset, out_offset]| {
        let x = x.pointer_at(x_offset);
        let out = out.pointer_at(out_offset);
        let launch = |out: Pointer, totals: Pointer| {
            // SAFETY: the plan has the tensors' own strides. If there are several splits, `totals` has an element
            // for each split of each line.
            unsafe { kernel.launch(stream, config, &[&plan, &x, &out, &totals]) }
        };
        if splits == 1 {
            return launch(out, Pointer::NULL);
        }

        let layout = Layout::contiguous(&[plan.lines.count(), splits])?;
        let totals = Workspace::new(stream, layout.len(), compute_type.size())?;
        let mut scanned = Workspace::new(stream, layout.len(), compute_type.size())?;
        // With no output, the kernel writes each split's total.
        launch(Pointer::NULL, totals.pointer())?;
        let unscanned = totals.tensor(compute_type, layout.clone())?;
        let split_axis = 1;
        scan(stream, kind, &unscanned, split_axis, &mut scanned.tensor_mut(compute_type, layout)?)?;
        launch(out, scanned.pointer())
    })
}
