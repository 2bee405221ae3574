//! The sizes of a neural network's tensor, and the order of its elements in memory.
//!
//! A [`Shape`] is validated when it is made, so every size, stride and offset fits the 32-bit integers that kernels
//! index with. It reaches MIOpen as a tensor descriptor ([`Shape::describe`]). The elementwise and reduction kernels
//! of redroc's own get it as a shorter list of row-major axes ([`Shape::merge_axes`]).

use std::fmt;

use redroc_sys::miopen::{miopenTensorDescriptor, miopenTensorLayout_t};

use super::Element;
use super::check::{MAX_COUNT, require};
use super::handle::Descriptor;
use crate::Result;

/// Enough for N, C, D, H and W.
const MAX_RANK: usize = 5;

/// The order of a tensor's elements in memory. Axes are always named in the order N, C, (D), H, W.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Layout {
    /// Row-major: the last axis is contiguous.
    #[default]
    Nchw,
    /// Channels last: axis 1 is contiguous, and the others keep their order.
    Nhwc,
}

/// The sizes and layout of a dense tensor: one to five axes, and from 1 to 2³¹ − 1 elements.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    /// The size of each axis. The entries past `rank` are 1.
    dims: [usize; MAX_RANK],
    rank: usize,
    layout: Layout,
}

/// The result of [`Shape::merge_axes`]: two row-major shapes of equal rank. Both are empty for a single element.
pub(super) struct MergedAxes {
    /// The sizes of the full tensor.
    pub full: Vec<usize>,
    /// The same sizes, but 1 on each axis that is reduced or broadcast.
    pub collapsed: Vec<usize>,
}

#[allow(clippy::len_without_is_empty, reason = "no shape is empty")]
impl Shape {
    /// A row-major shape.
    ///
    /// # Errors
    ///
    /// If there are no axes or more than five, a size is zero, or there would be 2³¹ elements or more.
    pub fn new(dims: &[usize]) -> Result<Self> {
        let rank = dims.len();
        // `require!` returns an `InvalidArgument` error unless its condition holds.
        require!((1..=MAX_RANK).contains(&rank), "a shape has 1 to {MAX_RANK} axes, not {rank}");
        for (axis, &size) in dims.iter().enumerate() {
            require!(size > 0, "axis {axis} of {dims:?} is empty, and MIOpen has no empty tensors");
        }
        let len = dims.iter().fold(1usize, |len, &size| len.saturating_mul(size));
        require!(len <= MAX_COUNT, "the shape {dims:?} is too large: MIOpen counts to {MAX_COUNT} elements");

        let mut shape = Self { dims: [1; MAX_RANK], rank, layout: Layout::Nchw };
        shape.dims[..rank].copy_from_slice(dims);
        Ok(shape)
    }

    /// The same sizes in another layout. With fewer than three axes, there is only [`Layout::Nchw`].
    #[must_use]
    pub fn with_layout(self, layout: Layout) -> Self {
        if self.rank < 3 { self } else { Self { layout, ..self } }
    }

    /// The size of each axis, in the order N, C, (D), H, W whatever the layout.
    pub fn dims(&self) -> &[usize] {
        &self.dims[..self.rank]
    }

    /// The order of the elements.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.dims.iter().product()
    }

    /// How far apart neighbours along `axis` lie in memory, if there is such an axis.
    pub fn stride(&self, axis: usize) -> Option<usize> {
        if axis >= self.rank {
            return None;
        }
        let inner_axes = self.memory_order().rev().take_while(|&other| other != axis);
        Some(inner_axes.map(|inner| self.dims[inner]).product())
    }

    /// The axes, from the outermost in memory to the contiguous one.
    pub(super) fn memory_order(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        let mut axes: [usize; MAX_RANK] = std::array::from_fn(|axis| axis);
        if self.layout == Layout::Nhwc {
            // The channels move from axis 1 to the end: N, C, H, W becomes N, H, W, C.
            axes[1..self.rank].rotate_left(1);
        }
        axes.into_iter().take(self.rank)
    }

    /// Whether the elements lie in row-major order. NHWC is the same order if there is one channel or one pixel.
    pub(super) fn is_row_major(&self) -> bool {
        let has_one_channel = self.dims[1] == 1;
        let has_one_pixel = self.dims[2..] == [1; 3];
        self.layout == Layout::Nchw || has_one_channel || has_one_pixel
    }

    /// All elements on one axis.
    pub(super) fn flat(&self) -> Self {
        Self { dims: [self.len(), 1, 1, 1, 1], rank: 1, layout: Layout::Nchw }
    }

    /// Refuses any number of axes other than `rank`. The error calls the tensor `name`.
    pub(super) fn expect_rank(&self, name: &str, rank: usize) -> Result<()> {
        require!(self.rank == rank, "`{name}` is {self}, but must have {rank} axes");
        Ok(())
    }

    /// Simplifies a reduction to `collapsed`, or a broadcast from it, to as few row-major axes as possible.
    ///
    /// Each axis of `collapsed` must have this shape's size or 1; errors call that tensor `name`. The axes are put in
    /// memory order, those of size 1 are dropped, and neighbours are merged if both are collapsed or both are kept.
    /// For example, 2×3×4×5 and 1×3×1×1 become 2×3×20 and 1×3×1 in NCHW, and 40×3 and 1×3 in NHWC.
    pub(super) fn merge_axes(&self, name: &str, collapsed: Self) -> Result<MergedAxes> {
        collapsed.expect_rank(name, self.rank)?;
        // With one channel or one pixel, NCHW and NHWC are the same order, so the layout of `collapsed` is irrelevant.
        let suits_both_layouts = collapsed.with_layout(Layout::Nhwc).is_row_major();
        require!(
            collapsed.layout == self.layout || suits_both_layouts,
            "`{name}` is {collapsed}, but must have the layout of {self}"
        );

        let mut merged = MergedAxes { full: Vec::new(), collapsed: Vec::new() };
        for axis in self.memory_order() {
            let size = self.dims[axis];
            let collapsed_size = collapsed.dims[axis];
            let is_collapsed = collapsed_size == 1;
            require!(
                collapsed_size == size || is_collapsed,
                "axis {axis} of `{name}` is {collapsed_size}, but must be {size} or 1"
            );
            if size == 1 {
                continue;
            }

            match (merged.full.last_mut(), merged.collapsed.last_mut()) {
                // This axis and the one before it are both collapsed or both kept, so they merge.
                (Some(previous), Some(previous_collapsed)) if (*previous_collapsed == 1) == is_collapsed => {
                    *previous *= size;
                    *previous_collapsed *= collapsed_size;
                }
                _ => {
                    merged.full.push(size);
                    merged.collapsed.push(collapsed_size);
                }
            }
        }
        Ok(merged)
    }

    /// Creates MIOpen's descriptor of a tensor of `T` with this shape.
    pub(super) fn describe<T: Element>(&self) -> Result<Descriptor<miopenTensorDescriptor>> {
        // `descriptor!` creates an empty descriptor, and pairs it with the destructor to run on drop.
        let descriptor = descriptor!(miopenCreateTensorDescriptor, miopenDestroyTensorDescriptor)?;
        let raw = descriptor.raw();
        let rank = self.rank as i32;
        let dims = self.dims.map(|size| size as i32);

        // A named layout is preferred. Strides are ambiguous when an axis has size 1, and MIOpen would guess.
        if let Some(layout) = self.miopen_layout() {
            // SAFETY: the array holds at least `rank` values.
            unsafe { call!(miopen::miopenSetNdTensorDescriptorWithLayout(raw, T::TYPE, layout, dims.as_ptr(), rank)) }?;
        } else {
            let strides: [i32; MAX_RANK] = std::array::from_fn(|axis| self.stride(axis).unwrap_or(1) as i32);
            // SAFETY: both arrays hold at least `rank` values.
            unsafe { call!(miopen::miopenSetTensorDescriptor(raw, T::TYPE, rank, dims.as_ptr(), strides.as_ptr())) }?;
        }
        Ok(descriptor)
    }

    /// MIOpen's name for the layout. It has names only for four and five axes.
    fn miopen_layout(&self) -> Option<miopenTensorLayout_t> {
        match (self.rank, self.layout) {
            (4, Layout::Nchw) => Some(miopenTensorLayout_t::miopenTensorNCHW),
            (4, Layout::Nhwc) => Some(miopenTensorLayout_t::miopenTensorNHWC),
            (5, Layout::Nchw) => Some(miopenTensorLayout_t::miopenTensorNCDHW),
            (5, Layout::Nhwc) => Some(miopenTensorLayout_t::miopenTensorNDHWC),
            _ => None,
        }
    }
}

/// As in `2×3×8×8`, followed by `(NHWC)` in that layout.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.dims[0])?;
        for size in &self.dims()[1..] {
            write!(f, "×{size}")?;
        }
        f.write_str(if self.layout == Layout::Nhwc { " (NHWC)" } else { "" })
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
