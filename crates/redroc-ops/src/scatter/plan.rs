//! Sorts a scatter's indices, and launches the kernels of `scatter.hip`.
//!
//! The source and the indices are seen as [lines](crate::lines) along the indexed axis: the elements whose coordinates
//! differ only along that axis. Each line of indices is sorted, with the position that each index had, so that equal
//! indices form a *run*. An index's *rank* is its place in that order. The kernels have one thread for each rank of
//! each line, and only one thread of a run writes.
//!
//! So that no thread has to add up a long run alone, a sum first builds *levels* of partial sums. Level 0 is the
//! source. Each level above has the sums of aligned *chunks* of entries of the level below.

use std::cmp::Reverse;
use std::sync::Arc;

use bytemuck::NoUninit;
use redroc::Result;
use redroc::hip::{HipStream, LaunchConfig};

use crate::indices::{CheckedIndices, IndexedAxis};
use crate::kernel::{Fault, Source, linear_grid, source_file};
use crate::layout::PerAxis;
use crate::tensor::Pointer;
use crate::walk::{Axes, Axis, Walk, index_type, keeps_alignment};
use crate::workspace::Workspace;
use crate::{DType, Layout, SortOrder, Tensor, top_k};

static KERNELS: Source = Source::new(source_file!("scatter.hip"), &[]);
static OUT_OF_RANGE: Fault = Fault::new(
    "scatter, scatter_add or index_add: an index was out of range for its axis, and its element was left out",
);

/// A chunk has `1 << CHUNK_SHIFT` entries of the level below. `scatter.hip` has the same number. The size is a tuning
/// choice: a larger chunk needs fewer levels, but gives each thread a longer serial sum.
const CHUNK_SHIFT: usize = 5;

// The operands of the walk, as in `scatter.hip`. The first three are a line's offset in the source, the target and the
// sorted indices. `LINE` and `RANK` are not tensors, but give the line's number, and the rank within it.
const SOURCE: usize = 0;
const TARGET: usize = 1;
const SORTED: usize = 2;
const LINE: usize = 3;
const RANK: usize = 4;
const OPERANDS: usize = 5;

/// What becomes of the elements whose indices are equal.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Combine {
    /// The last of them replaces the target's element.
    Last,
    /// All of them are added to the target's element.
    Sum,
}

/// The kernels' first argument. `scatter.hip` describes the fields.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Plan {
    walk: Walk<OPERANDS>,
    origin: [i64; OPERANDS],
    indexed_axis: IndexedAxis,
    length: u64,
    source_stride: i64,
    sorted_stride: i64,
    lines: u64,
    levels: u64,
}

/// The indices, with each line in ascending order.
struct SortedIndices<'a> {
    /// The indices as given, without the axes along which they are broadcast.
    original: Tensor<'a>,
    /// The layout of the sorted indices, and of their positions.
    layout: Layout,
    /// The sorted indices, and the position that each had in its line. Lines of one index need neither.
    sorted: Option<(Workspace, Workspace)>,
}

impl<'a> SortedIndices<'a> {
    fn new(stream: &Arc<HipStream>, indices: &CheckedIndices<'a>, position_type: DType) -> Result<Self> {
        let axis = indices.axis;
        let given = indices.tensor.layout();

        // Lines that share their indices are sorted only once.
        let mut shape = PerAxis::from_slice(given.shape());
        for (other, &stride) in given.strides().iter().enumerate() {
            if other != axis && stride == 0 {
                shape[other] = 1;
            }
        }
        let original = indices.tensor.with_layout(Layout::new(&shape, given.strides(), given.offset())?);
        if shape[axis] == 1 {
            return Ok(Self { layout: original.layout().clone(), original, sorted: None });
        }

        let layout = Layout::contiguous(&shape)?;
        let mut values = Workspace::new(stream, layout.len(), original.dtype().size())?;
        let mut positions = Workspace::new(stream, layout.len(), position_type.size())?;
        // With outputs as long as the input, `top_k` is a whole stable sort that gives both values and positions.
        top_k(
            stream,
            &original,
            axis,
            SortOrder::Ascending,
            &mut values.tensor_mut(original.dtype(), layout.clone())?,
            &mut positions.tensor_mut(position_type, layout.clone())?,
        )?;
        Ok(Self { original, layout, sorted: Some((values, positions)) })
    }

    /// Pointers to the sorted indices and to their positions. The second is null if nothing had to be sorted.
    fn pointers(&self) -> (Pointer<'_>, Pointer<'_>) {
        match &self.sorted {
            Some((values, positions)) => (values.pointer(), positions.pointer()),
            None => (self.original.pointer(), Pointer::NULL),
        }
    }
}

/// How the threads of every launch map to lines and ranks.
struct Geometry<'a> {
    source: &'a Tensor<'a>,
    target: &'a Tensor<'a>,
    /// The strides of the sorted indices, broadcast to the source's shape.
    sorted_strides: PerAxis<isize>,
    axis: usize,
    indexed_axis: IndexedAxis,
    /// The source's axes in the order that threads walk them, from the outermost in.
    order: PerAxis<usize>,
}

impl<'a> Geometry<'a> {
    fn new(source: &'a Tensor, indices: &CheckedIndices, sorted: &Layout, target: &'a Tensor) -> Result<Self> {
        // Neighbouring threads take neighbours in the source, or in the target where the source is broadcast.
        // A stride of 0 is a broadcast. The largest stride comes first, as the outermost axis.
        let mut order: PerAxis<usize> = (0..source.shape().len()).collect();
        order.sort_by_key(|&axis| match source.layout().strides()[axis] {
            0 => Reverse(target.layout().strides()[axis].unsigned_abs()),
            stride => Reverse(stride.unsigned_abs()),
        });
        Ok(Self {
            source,
            target,
            sorted_strides: sorted.broadcast_strides(source.shape())?,
            axis: indices.axis,
            // A scale of 1 leaves the stride in elements.
            indexed_axis: indices.indexed_axis(target, 1),
            order,
        })
    }

    /// The elements in a line.
    fn length(&self) -> usize {
        self.source.shape()[self.axis]
    }

    fn lines(&self) -> usize {
        self.source.layout().len() / self.length()
    }

    /// The axes that visit every line, and in each the first rank of every whole chunk of a level.
    fn axes(&self, level: usize) -> Axes<OPERANDS> {
        let chunk_shift = level * CHUNK_SHIFT;
        // Lines are numbered in row-major order of the walk's axes.
        let mut lines_per_step = self.lines();
        Axes::merged(self.order.iter().map(|&axis| {
            let len = self.source.shape()[axis];
            let mut strides = [0; OPERANDS];
            if axis == self.axis {
                strides[RANK] = 1 << chunk_shift;
                return Axis { len: len >> chunk_shift, strides };
            }
            lines_per_step /= len;
            strides[SOURCE] = self.source.layout().strides()[axis];
            strides[TARGET] = self.target.layout().strides()[axis];
            strides[SORTED] = self.sorted_strides[axis];
            strides[LINE] = lines_per_step as isize;
            Axis { len, strides }
        }))
    }

    /// How many lines one thread takes. Adjacent lines that share their indices can be moved in packs: up to 16 bytes
    /// of adjacent elements, in one vector access.
    fn vector_width(&self) -> usize {
        let max_width = self.target.dtype().max_vector_width();
        let axes = self.axes(0);
        let inner = axes.inner();
        // A step along the innermost axis must go to the next line, at the same rank of the same sorted indices.
        let lines_share_indices = inner.strides[SORTED] == 0 && inner.strides[LINE] == 1 && inner.strides[RANK] == 0;
        let allows_packs = |operand: usize, tensor: &Tensor| {
            axes.is_packable(operand, max_width)
                && tensor.is_aligned(max_width)
                && keeps_alignment(tensor.layout().effective_stride(self.axis), max_width)
        };
        let can_pack = lines_share_indices
            && inner.len.is_multiple_of(max_width)
            && allows_packs(SOURCE, self.source)
            && allows_packs(TARGET, self.target);
        if can_pack { max_width } else { 1 }
    }

    /// Calls `launch` with each plan that is needed to cover some axes, when `levels` levels of sums are ready.
    fn for_each_plan(
        &self,
        axes: Axes<OPERANDS>,
        levels: usize,
        launch: impl Fn(LaunchConfig, &Plan) -> Result<()>,
    ) -> Result<()> {
        let walk = axes.walk();
        axes.for_each_launch(|origin| {
            let plan = Plan {
                walk,
                origin: origin.map(|offset| offset as i64),
                indexed_axis: self.indexed_axis,
                length: self.length() as u64,
                source_stride: self.source.layout().strides()[self.axis] as i64,
                sorted_stride: self.sorted_strides[self.axis] as i64,
                lines: self.lines() as u64,
                levels: levels as u64,
            };
            launch(linear_grid(walk.count()), &plan)
        })
    }
}

/// Launches a scatter. The source and the indices have one shape, which is not empty and fits the target's.
pub(super) fn run(
    stream: &Arc<HipStream>,
    combine: Combine,
    source: &Tensor,
    indices: &CheckedIndices,
    target: &Tensor,
) -> Result<()> {
    let buffer_lens = [source, &indices.tensor, target].map(|tensor| tensor.layout().buffer_len());
    let index_type = index_type(buffer_lens.into_iter().fold(source.layout().len(), usize::max));
    let sorted_indices = SortedIndices::new(stream, indices, index_type)?;
    let (sorted, positions) = sorted_indices.pointers();

    let geometry = Geometry::new(source, indices, &sorted_indices.layout, target)?;
    let width = geometry.vector_width();
    let axes_of_level = |level: usize| geometry.axes(level).packed(width);

    // A scatter that does not add only moves bits, so all types of one size share the kernel of an integer type.
    let dtype = if combine == Combine::Last { target.dtype().same_size_integer() } else { target.dtype() };
    let indices_type = indices.tensor.dtype();
    let load = |name| KERNELS.kernel(stream, format_args!("{name}<{dtype}, {indices_type}, {index_type}, {width}>"));
    let source = source.pointer();
    let target = target.pointer();

    if combine == Combine::Last {
        let kernel = load("scatter")?;
        // Level 0 visits every rank, and there are 0 levels of sums.
        return geometry.for_each_plan(axes_of_level(0), 0, |config, plan| {
            // SAFETY: the plan has the tensors' own strides, packs are whole and aligned, and the kernel clamps
            // each position and checks each index.
            unsafe {
                kernel.launch_reporting(stream, config, &[plan, &source, &sorted, &positions, &target], &OUT_OF_RANGE)
            }
        });
    }

    // A level is made only if a line has at least two of its chunks.
    let length = geometry.length();
    // This is the highest level for which 2 · 32^level ≤ length.
    let levels = (length / 2).max(1).ilog2() as usize / CHUNK_SHIFT;
    let chunks_per_line: usize = (1..=levels).map(|level| length >> (level * CHUNK_SHIFT)).sum();
    let sums = match levels {
        0 => None,
        _ => Some(Workspace::new(stream, chunks_per_line * geometry.lines(), dtype.compute_type().size())?),
    };
    let sums = Workspace::pointer_or_null(sums.as_ref());

    for level in 1..=levels {
        let kernel = load("sum_chunks")?;
        // Each launch builds one level from the level below, so `level - 1` levels are ready.
        geometry.for_each_plan(axes_of_level(level), level - 1, |config, plan| {
            // SAFETY: as above. There is room for each chunk's sum, which is read only under the condition that
            // wrote it.
            unsafe { kernel.launch(stream, config, &[plan, &source, &sorted, &positions, &sums]) }
        })?;
    }

    let kernel = load("scatter_add")?;
    geometry.for_each_plan(axes_of_level(0), levels, |config, plan| {
        // SAFETY: as above.
        unsafe {
            kernel.launch_reporting(
                stream,
                config,
                &[plan, &source, &sorted, &positions, &target, &sums],
                &OUT_OF_RANGE,
            )
        }
    })
}
