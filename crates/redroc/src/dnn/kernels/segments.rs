//! Plans a segmented reduction, which `segments.h` carries out for softmax, batch normalisation and `reduce`.
//!
//! A *segment* is a set of elements that reduce to one result, such as all the elements of one channel, and each of
//! those elements is a *member* of it. A *team* of threads, a power of two of them, reduces each segment. A workgroup
//! holds as many teams as fit.
//!
//! Neighbouring threads should read neighbouring elements, so the arrangement of the teams depends on whether the
//! tensor's contiguous axis is reduced. With four teams A to D of two threads each:
//!
//! ```text
//! thread                       0 1 2 3 4 5 6 7
//! contiguous axis is reduced   A A B B C C D D    teams are contiguous
//! contiguous axis is kept      A B C D A B C D    teams are interleaved
//! ```
//!
//! [`Segments::reduce`] splits a long segment into chunks for different workgroups. A second launch of the same kernel
//! then merges their partial results. There are no atomics, so no result depends on timing.

use bytemuck::NoUninit;

use super::{Axes, Axis, Divisor, VECTOR_WIDTH, WORKGROUP_SIZE};
use crate::Result;
use crate::dnn::Miopen;
use crate::hip::HipSlice;

/// The most members of a chunk that one thread takes. This bounds the rounding error of a thread's sum in `f32`. The
/// exact value is a tuning choice: a smaller one makes more chunks to merge.
const MAX_MEMBERS_PER_THREAD: usize = 64;
/// A thread takes about this many members of a short segment, since merging results costs more than reading members.
/// The exact value affects only speed and the order of the additions.
const MIN_MEMBERS_PER_THREAD: usize = 8;
/// Each interleaved team reads one element, so this many read 64 consecutive bytes of `f32`: a whole cache line.
const TEAMS_PER_CACHE_LINE: usize = 16;

/// Room for the partial result of any of the kernels. The largest is a pair of `f64`.
type Partial = [u64; 2];

/// The `Segments` of `segments.h`: where a tensor's segments are, and how one launch shares them among its threads.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Segments {
    /// Maps a segment's number to the offset of its first member.
    starts: Axes,
    /// Maps a member's number to its offset from the first member.
    members: Axes,
    /// The number of segments.
    count: u32,
    /// The number of members in each segment.
    length: u32,
    chunks_per_segment: Divisor,
    /// The number of members in each chunk but the last, which may be shorter.
    chunk_length: u32,
    log2_team_size: u32,
    /// A thread takes one member at a time, or [`VECTOR_WIDTH`] members that are consecutive in memory.
    log2_vector_width: u32,
    /// 1 if the threads of a team are neighbours, and 0 if the teams are interleaved.
    teams_are_contiguous: u32,
    /// 1 in a second launch, whose members are the partial results of the first.
    merges_partials: u32,
}

// SAFETY: the struct is `repr(C)` and made of `u32` alone, so it has no padding.
unsafe impl NoUninit for Segments {}

impl Segments {
    /// Plans the reduction of a row-major tensor of sizes `full` along the axes on which `collapsed` is 1.
    ///
    /// The plan has one chunk for each segment, so that a single team sees a whole segment.
    pub fn new(full: &[usize], collapsed: &[usize]) -> Self {
        let mut kept_axes: Vec<Axis> = Vec::new();
        let mut reduced_axes: Vec<Axis> = Vec::new();
        for (index, &size) in full.iter().enumerate().filter(|&(_, &size)| size > 1) {
            let axis = Axis { size, stride: full[index + 1..].iter().product() };
            if collapsed[index] == 1 { reduced_axes.push(axis) } else { kept_axes.push(axis) }
        }
        let count: usize = kept_axes.iter().map(|axis| axis.size).product();
        let length: usize = reduced_axes.iter().map(|axis| axis.size).product();

        let contiguous_reduced_axis = reduced_axes.last().filter(|axis| axis.stride == 1);
        let teams_are_contiguous = contiguous_reduced_axis.is_some();
        let is_vectorised = contiguous_reduced_axis.is_some_and(|axis| axis.size.is_multiple_of(VECTOR_WIDTH));

        // Interleaved teams read a whole cache line only if the workgroup has enough of them, which limits their size.
        let min_teams = if teams_are_contiguous { 1 } else { count.next_power_of_two().min(TEAMS_PER_CACHE_LINE) };
        let useful_team_size = length.div_ceil(MIN_MEMBERS_PER_THREAD).next_power_of_two();
        let team_size = useful_team_size.min(WORKGROUP_SIZE / min_teams);

        Self {
            starts: Axes::new(&kept_axes),
            members: Axes::new(&reduced_axes),
            count: count as u32,
            length: length as u32,
            chunks_per_segment: Divisor::new(1),
            chunk_length: length as u32,
            log2_team_size: team_size.ilog2(),
            log2_vector_width: if is_vectorised { VECTOR_WIDTH.ilog2() } else { 0 },
            teams_are_contiguous: teams_are_contiguous.into(),
            merges_partials: 0,
        }
    }

    /// The number of workgroups in a launch with this plan.
    pub fn workgroups(&self) -> usize {
        let teams_per_workgroup = WORKGROUP_SIZE >> self.log2_team_size;
        (self.count as usize).div_ceil(teams_per_workgroup) * self.chunks_per_segment.value as usize
    }

    /// Reduces the segments in one launch if they are short, and otherwise in two.
    ///
    /// `launch` gets a plan and the buffer of partial results. It must pass both to a kernel that calls
    /// `reduce_segments`, and launch the plan's number of [`workgroups`](Self::workgroups).
    pub fn reduce(self, dnn: &Miopen, launch: impl Fn(&Self, &HipSlice<Partial>) -> Result<()>) -> Result<()> {
        let chunk_length = MAX_MEMBERS_PER_THREAD << self.log2_team_size;
        let chunks = (self.length as usize).div_ceil(chunk_length);
        if chunks == 1 {
            let no_partials = dnn.stream().uninitialised(0)?;
            return launch(&self, &no_partials);
        }

        let count = self.count as usize;
        let partials = dnn.stream().uninitialised(count * chunks)?;
        let reduce_chunks =
            Self { chunks_per_segment: Divisor::new(chunks), chunk_length: chunk_length as u32, ..self };
        launch(&reduce_chunks, &partials)?;

        // The partial results are a matrix with a row for each segment.
        let merge_chunks = Self { merges_partials: 1, ..Self::new(&[count, chunks], &[count, 1]) };
        launch(&merge_chunks, &partials)
    }
}
