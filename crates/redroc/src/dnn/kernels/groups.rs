//! Plans a reduction over groups of a tensor's elements, for `groups.h`.
//!
//! A power of two of threads, the lanes, share each group, and a block takes several groups if that leaves
//! it threads. Neighbouring threads always read neighbouring elements. A long group is split into chunks,
//! whose partial results a second launch of the same kernel merges, so no result depends on timing.

use bytemuck::NoUninit;

use super::{Axes, Axis, BLOCK, Divisor, RUN};
use crate::Result;
use crate::dnn::Miopen;
use crate::hip::HipSlice;

/// The most members of a chunk that one thread takes. It bounds the error of a sum in `f32`.
const MOST_PER_LANE: usize = 64;
/// A thread takes about this many members of a short group, since merging costs more than reading.
const FEWEST_PER_LANE: usize = 8;
/// So many groups side by side fill a cache line.
const LINE: usize = 16;

/// A partial result of any of the kernels.
type Partial = [u64; 2];

/// The groups of a tensor, and how threads share them.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Groups {
    starts: Axes,
    members: Axes,
    count: u32,
    length: u32,
    splits: Divisor,
    chunk: u32,
    lane_bits: u32,
    run_bits: u32,
    lanes_are_adjacent: u32,
    merges_partials: u32,
}

// SAFETY: it is made of `u32` alone.
unsafe impl NoUninit for Groups {}

impl Groups {
    /// The groups of a row-major tensor of sizes `whole`, along the axes on which `kept` is 1. Each group
    /// stays within one block.
    pub fn new(whole: &[usize], kept: &[usize]) -> Self {
        let mut starts: Vec<Axis> = Vec::new();
        let mut members: Vec<Axis> = Vec::new();
        for (index, &size) in whole.iter().enumerate().filter(|&(_, &size)| size > 1) {
            let axis = Axis { size, stride: whole[index + 1..].iter().product() };
            if kept[index] == 1 { members.push(axis) } else { starts.push(axis) }
        }
        let count: usize = starts.iter().map(|axis| axis.size).product();
        let length: usize = members.iter().map(|axis| axis.size).product();

        let useful_lanes = length.div_ceil(FEWEST_PER_LANE).next_power_of_two().min(BLOCK);
        let lanes_are_adjacent = members.last().is_some_and(|axis| axis.stride == 1);
        let has_runs = members.last().is_some_and(|axis| axis.stride == 1 && axis.size.is_multiple_of(RUN));
        let side_by_side = if lanes_are_adjacent { 1 } else { count.next_power_of_two().min(LINE) };
        Self {
            starts: Axes::new(&starts),
            members: Axes::new(&members),
            count: count as u32,
            length: length as u32,
            splits: Divisor::new(1),
            chunk: length as u32,
            lane_bits: useful_lanes.min(BLOCK / side_by_side).ilog2(),
            run_bits: if has_runs { RUN.ilog2() } else { 0 },
            lanes_are_adjacent: lanes_are_adjacent.into(),
            merges_partials: 0,
        }
    }

    /// How many blocks a launch takes.
    pub fn blocks(&self) -> usize {
        (self.count as usize).div_ceil(BLOCK >> self.lane_bits) * self.splits.value as usize
    }

    /// Has `launch` run a kernel that calls `reduce_groups`, once or twice, with a plan and the partial results.
    pub fn reduce(self, dnn: &Miopen, launch: impl Fn(&Self, &HipSlice<Partial>) -> Result<()>) -> Result<()> {
        let chunk = MOST_PER_LANE << self.lane_bits;
        let count = self.count as usize;
        let splits = (self.length as usize).div_ceil(chunk);
        if splits == 1 {
            return launch(&self, &dnn.stream().uninitialised(0)?);
        }
        let partials = dnn.stream().uninitialised(count * splits)?;
        launch(&Self { splits: Divisor::new(splits), chunk: chunk as u32, ..self }, &partials)?;
        launch(&Self { merges_partials: 1, ..Self::new(&[count, splits], &[count, 1]) }, &partials)
    }
}
