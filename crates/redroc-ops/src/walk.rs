//! Plans how a kernel steps through several tensors of one shape at once. Those tensors are its *operands*.
//!
//! A thread has one flat index, and needs the offset of its element in each operand. That costs a division for
//! each axis, so the host first makes the axes as few as it can:
//!
//! ```text
//! shape [8, 1, 4, 32]         len   out   x (a row, broadcast)
//! the axes as given             8   128   0
//!                               1   128   0      dropped, since its length is 1
//!                               4    32   0      merged with the first: 4·32 = 128, and 4·0 = 0
//!                              32     1   1
//! Axes::merged                 32    32   0
//!                              32     1   1
//! ```
//!
//! An operation builds [`Axes`] that way, and may then adjust them: [`packed`](Axes::packed) for vector accesses,
//! and [`unrolled`](Axes::unrolled) to give each thread several steps. [`Axes::walk`] turns the inner [`MAX_RANK`]
//! axes into a [`Walk`], which is a kernel argument. If there are more axes, [`Axes::for_each_launch`] loops over
//! the rest on the host. `include/walk.h` is the GPU's half of this file.

use std::cmp::Reverse;

use bytemuck::{Pod, Zeroable};
use redroc::Result;

use crate::DType;
use crate::kernel::BLOCK;
use crate::layout::PerAxis;

/// The most axes that one launch walks. `MAX_RANK` in `walk.h` is the same. The limit only fixes the size of the
/// kernel's argument, since the host loops over any further axes.
pub(crate) const MAX_RANK: usize = 6;

/// One axis of `N` operands: the length that they share, and the stride of each.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis<const N: usize> {
    pub len: usize,
    pub strides: [isize; N],
}

impl<const N: usize> Axis<N> {
    /// How far each operand moves in `steps` steps. This may wrap, but only for steps that leave the tensor.
    pub fn strides_times(&self, steps: usize) -> [isize; N] {
        self.strides.map(|stride| stride.wrapping_mul(steps as isize))
    }

    /// The strides, as a kernel takes them.
    pub fn kernel_strides(&self) -> [i64; N] {
        self.strides.map(|stride| stride as i64)
    }
}

/// Whether a stride keeps accesses of `width` elements aligned.
pub(crate) fn keeps_alignment(stride: isize, width: usize) -> bool {
    stride % width as isize == 0
}

/// The axes of `N` operands, from the outermost in. There is at least one.
#[derive(Clone, Debug)]
pub(crate) struct Axes<const N: usize>(PerAxis<Axis<N>>);

impl<const N: usize> Axes<N> {
    /// The fewest axes that visit the same elements in the same order.
    ///
    /// An axis of length 1 is dropped. Two neighbours become one if, in every operand, a step along the outer axis
    /// equals a whole pass along the inner axis.
    pub fn merged(axes: impl IntoIterator<Item = Axis<N>>) -> Self {
        let mut merged = PerAxis::<Axis<N>>::new();
        for axis in axes.into_iter().filter(|axis| axis.len != 1) {
            match merged.last_mut() {
                Some(outer) if outer.strides == axis.strides_times(axis.len) => {
                    *outer = Axis { len: outer.len * axis.len, ..axis };
                }
                _ => merged.push(axis),
            }
        }
        if merged.is_empty() {
            // A single element still needs one axis to walk.
            merged.push(Axis { len: 1, strides: [1; N] });
        }
        Self(merged)
    }

    /// Like [`merged`](Self::merged), after sorting by the first operand's strides, largest first. Neighbouring
    /// threads then access neighbouring elements of that operand.
    pub fn sorted(axes: impl IntoIterator<Item = Axis<N>>) -> Self {
        let mut axes: PerAxis<_> = axes.into_iter().collect();
        axes.sort_by_key(|axis| Reverse(axis.strides[0].unsigned_abs()));
        Self::merged(axes)
    }

    /// Every axis, from the outermost in.
    pub fn all(&self) -> &[Axis<N>] {
        &self.0
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.0.len()
    }

    /// The innermost axis, along which neighbouring threads lie.
    pub fn inner(&self) -> Axis<N> {
        self.0[self.rank() - 1]
    }

    /// The number of indices: the product of the lengths.
    pub fn count(&self) -> usize {
        self.0.iter().map(|axis| axis.len).product()
    }

    /// A bound on the magnitude of every operand's offsets, and on [`count`](Self::count).
    pub fn max_offset(&self) -> usize {
        let span = |operand: usize| -> usize {
            self.0.iter().map(|axis| axis.strides[operand].unsigned_abs() * axis.len.saturating_sub(1)).sum()
        };
        (0..N).map(span).fold(self.count(), usize::max)
    }

    /// Whether an operand's strides allow accesses of `width` elements: the inner axis has a stride of 1, and the other
    /// axes keep the alignment. The caller checks the first element's alignment and the inner axis's length.
    pub fn is_packable(&self, operand: usize, width: usize) -> bool {
        let outer = &self.0[..self.rank() - 1];
        self.inner().strides[operand] == 1 && outer.iter().all(|axis| keeps_alignment(axis.strides[operand], width))
    }

    /// Makes each step along the inner axis a *pack*: `width` adjacent elements, which one vector access moves.
    /// Elements after the last whole pack are left out.
    pub fn packed(mut self, width: usize) -> Self {
        let inner = self.0.last_mut().expect("there is an axis");
        *inner = Axis { len: inner.len / width, strides: inner.strides.map(|stride| stride * width as isize) };
        self
    }

    /// The innermost axis along which `operand` is broadcast, and whose length is at least `min_len`.
    pub fn broadcast_axis(&self, operand: usize, min_len: usize) -> Option<usize> {
        self.0.iter().rposition(|axis| axis.strides[operand] == 0 && axis.len >= min_len)
    }

    /// Gives each thread `unroll` steps along one axis, and returns the axes that are left for the threads' indices.
    ///
    /// The axis is `preferred`, or else one that is long enough. A thread's steps are spaced so that, at each step,
    /// the threads of a workgroup access neighbouring elements. With a spacing of 4 and 2 steps:
    ///
    /// ```text
    /// position on the axis   0 1 2 3 4 5 6 7   8 9 …
    /// thread                 0 1 2 3 0 1 2 3   4 5 …
    /// step                   0 0 0 0 1 1 1 1   0 0 …
    /// ```
    ///
    /// The last operand must be spare, with no tensor behind it. Its "offset" becomes the position on the unrolled
    /// axis, by which the kernel tells the steps that are past the end.
    pub fn unrolled(mut self, preferred: Option<usize>, unroll: usize) -> (Self, UnrolledAxis<N>) {
        let chosen = preferred.unwrap_or_else(|| self.axis_to_unroll(unroll));
        for (number, axis) in self.0.iter_mut().enumerate() {
            // The spare operand has a stride of 1 along the chosen axis and 0 elsewhere, so its offset is the position.
            axis.strides[N - 1] = isize::from(number == chosen);
        }

        let axis = self.0[chosen];
        let threads_per_position: usize = self.0[chosen + 1..].iter().map(|axis| axis.len).product();
        // As many positions as one workgroup covers in a step, or fewer if the axis is too short for all the steps.
        let spacing = BLOCK.div_ceil(threads_per_position).min(axis.len.div_ceil(unroll)).max(1);

        // The axis becomes two: one over groups of `spacing · unroll` positions, and one over a group's first step.
        let group_len = spacing * unroll;
        self.0[chosen] = Axis { len: spacing, ..axis };
        self.0.insert(chosen, Axis { len: axis.len.div_ceil(group_len), strides: axis.strides_times(group_len) });

        let strides = axis.strides_times(spacing).map(|stride| stride as i64);
        (Self::merged(self.0.iter().copied()), UnrolledAxis { strides, end: axis.len as i64 })
    }

    /// The innermost axis with room for every step of a whole workgroup, or else the longest axis.
    fn axis_to_unroll(&self, unroll: usize) -> usize {
        match self.0.iter().rposition(|axis| axis.len >= unroll * BLOCK) {
            Some(axis) => axis,
            None => (0..self.rank()).max_by_key(|&axis| self.0[axis].len).expect("there is an axis"),
        }
    }

    /// The axes that the host loops over, and the inner ones that a kernel walks.
    fn split_for_launch(&self) -> (&[Axis<N>], &[Axis<N>]) {
        self.0.split_at(self.rank().saturating_sub(MAX_RANK))
    }

    /// The inner [`MAX_RANK`] axes, as a kernel's argument.
    pub fn walk(&self) -> Walk<N> {
        let (_, axes) = self.split_for_launch();
        let mut walk = Walk::zeroed();
        walk.count = axes.iter().map(|axis| axis.len as u64).product();
        walk.inner_axes = axes.len() as u64 - 1;
        for (slot, axis) in axes[1..].iter().rev().enumerate() {
            walk.lengths[slot] = Divisor::new(axis.len);
            walk.strides[slot] = axis.kernel_strides();
        }
        walk.strides[MAX_RANK - 1] = axes[0].kernel_strides();
        walk
    }

    /// Calls `launch` with the operands' offsets at each index of the axes that [`walk`](Self::walk) leaves out.
    /// Usually there are no such axes, and it is called once, with zeros.
    pub fn for_each_launch(&self, mut launch: impl FnMut([isize; N]) -> Result<()>) -> Result<()> {
        let (outer, _) = self.split_for_launch();
        let launches: usize = outer.iter().map(|axis| axis.len).product();
        for mut index in 0..launches {
            let mut offsets = [0; N];
            for axis in outer {
                let position = (index % axis.len) as isize;
                for (offset, stride) in offsets.iter_mut().zip(axis.strides) {
                    *offset += position * stride;
                }
                index /= axis.len;
            }
            launch(offsets)?;
        }
        Ok(())
    }
}

/// The type for a kernel's indices and offsets, given a bound on their magnitude. `i32` is faster.
pub(crate) fn index_type(max_offset: usize) -> DType {
    /// Room for loops that step past an end before they stop. The size is a margin, which must exceed the longest such
    /// step.
    const MARGIN: usize = 1 << 24;
    if max_offset < (1 << 31) - MARGIN { DType::I32 } else { DType::I64 }
}

/// A divisor, prepared so that a kernel can divide a 31-bit index by it with a multiplication and a shift.
///
/// With `shift = ⌈log₂ value⌉`, the multiplier `⌊2^(32 + shift) / value⌋ + 1` has 33 bits. `magic` is the low 32,
/// and `Divisor::divide` in `walk.h` adds the index once more for the top bit.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(crate) struct Divisor {
    value: u64,
    magic: u32,
    shift: u32,
}

impl Divisor {
    /// Prepares a divisor. Zero is taken as 1.
    pub fn new(value: usize) -> Self {
        // A 31-bit index divided by 2³¹ gives 0, as it does divided by anything larger.
        let clamped = value.clamp(1, 1 << 31) as u64;
        let shift = clamped.next_power_of_two().ilog2();
        // The multiplier less its top bit, 2³², is ⌊(2^shift − value) · 2³² / value⌋ + 1.
        let excess = (1 << shift) - clamped;
        let magic = (excess << 32) / clamped + 1;
        Self { value: value.max(1) as u64, magic: magic as u32, shift }
    }
}

/// What a kernel needs to turn a flat index into an offset in each operand. It matches the struct in `walk.h`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Walk<const N: usize> {
    count: u64,
    /// The number of axes, less the outermost.
    inner_axes: u64,
    /// The inner axes' lengths, from the innermost out. The outermost axis needs no division.
    lengths: [Divisor; MAX_RANK - 1],
    /// The inner axes' strides in the same order, with the outermost axis's always in the last slot.
    strides: [[i64; N]; MAX_RANK],
}

impl<const N: usize> Walk<N> {
    /// The number of indices in one launch.
    pub fn count(&self) -> usize {
        self.count as usize
    }
}

// SAFETY: the fields are plain integers.
unsafe impl<const N: usize> Zeroable for Walk<N> {}
// SAFETY: the fields are plain integers, and each field's size is a multiple of 8, so there is no padding.
unsafe impl<const N: usize> Pod for Walk<N> {}

/// The steps that one thread takes from the offsets that its [`Walk`] gives. It is made by [`Axes::unrolled`], and
/// matches the struct in `walk.h`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct UnrolledAxis<const N: usize> {
    /// From one step to the next, in each operand.
    strides: [i64; N],
    /// The axis's length, counted from where the launch starts.
    end: i64,
}

impl<const N: usize> UnrolledAxis<N> {
    /// Adjusts the axis for a launch that starts at these offsets, from [`Axes::for_each_launch`].
    ///
    /// Gives `None` if the launch would start past the axis's end. A launch at position 0 always runs, because a
    /// kernel may have leftover elements to do even when the axis has no whole pack.
    pub fn for_launch_at(self, offsets: [isize; N]) -> Option<Self> {
        let start = offsets[N - 1] as i64;
        if start != 0 && start >= self.end {
            return None;
        }
        Some(Self { end: self.end - start, ..self })
    }
}

// SAFETY: the fields are plain integers.
unsafe impl<const N: usize> Zeroable for UnrolledAxis<N> {}
// SAFETY: the fields are plain integers of one size, so there is no padding.
unsafe impl<const N: usize> Pod for UnrolledAxis<N> {}
