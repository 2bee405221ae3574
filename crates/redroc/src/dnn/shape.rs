//! Sizes of tensors, and the order of their elements.

use std::fmt;

use redroc_sys::miopen::{miopenTensorDescriptor, miopenTensorLayout_t};

use super::Element;
use super::check::{LIMIT, require};
use super::handle::Descriptor;
use crate::Result;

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
    /// Those past `rank` are 1.
    dims: [usize; MAX_RANK],
    rank: usize,
    layout: Layout,
}

#[allow(clippy::len_without_is_empty, reason = "no shape is empty")]
impl Shape {
    /// A row-major shape.
    pub fn new(dims: &[usize]) -> Result<Self> {
        let rank = dims.len();
        require!((1..=MAX_RANK).contains(&rank), "a shape has 1 to {MAX_RANK} axes, not {rank}");
        for (axis, &size) in dims.iter().enumerate() {
            require!(size > 0, "axis {axis} of {dims:?} is empty, and MIOpen has no empty tensors");
        }
        let len = dims.iter().fold(1usize, |len, &size| len.saturating_mul(size));
        require!(len <= LIMIT, "the shape {dims:?} is too large: MIOpen counts to {LIMIT} elements");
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
        let inner = self.memory_order().rev().take_while(|&other| other != axis);
        (axis < self.rank).then(|| inner.map(|other| self.dims[other]).product())
    }

    /// The axes, from the outermost in memory to the contiguous one.
    pub(super) fn memory_order(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        let mut axes: [usize; MAX_RANK] = std::array::from_fn(|axis| axis);
        if self.layout == Layout::Nhwc {
            axes[1..self.rank].rotate_left(1);
        }
        axes.into_iter().take(self.rank)
    }

    /// Whether the elements lie in row-major order, as they may in either layout.
    pub(super) fn is_row_major(&self) -> bool {
        self.layout == Layout::Nchw || self.dims[1] == 1 || self.dims[2..] == [1; 3]
    }

    /// All elements on one axis.
    pub(super) fn flat(&self) -> Self {
        Self { dims: [self.len(), 1, 1, 1, 1], rank: 1, layout: Layout::Nchw }
    }

    pub(super) fn expect_rank(&self, name: &str, rank: usize) -> Result<()> {
        require!(self.rank == rank, "`{name}` is {self}, but must have {rank} axes");
        Ok(())
    }

    /// The sizes of this shape and of `part`, which has 1 on the axes that it lacks, as short
    /// row-major shapes: in memory order, with like neighbours merged. Both are empty for one element.
    pub(super) fn merged_with(&self, name: &str, part: Self) -> Result<[Vec<usize>; 2]> {
        part.expect_rank(name, self.rank)?;
        let same_order = part.layout == self.layout || (part.with_layout(Layout::Nhwc).is_row_major());
        require!(same_order, "`{name}` is {part}, but must have the layout of {self}");
        let mut whole = Vec::new();
        let mut kept = Vec::<usize>::new();
        for axis in self.memory_order() {
            let size = self.dims[axis];
            let small = part.dims[axis];
            require!(small == size || small == 1, "axis {axis} of `{name}` is {small}, but must be {size} or 1");
            match (whole.last_mut(), kept.last_mut()) {
                _ if size == 1 => {}
                (Some(whole), Some(kept)) if (*kept == 1) == (small == 1) => {
                    *whole *= size;
                    *kept *= small;
                }
                _ => {
                    whole.push(size);
                    kept.push(small);
                }
            }
        }
        Ok([whole, kept])
    }

    pub(super) fn describe<T: Element>(&self) -> Result<Descriptor<miopenTensorDescriptor>> {
        let tensor = descriptor!(miopenCreateTensorDescriptor, miopenDestroyTensorDescriptor)?;
        let raw = tensor.raw();
        let rank = self.rank as i32;
        let dims = self.dims.map(|size| size as i32);
        // Strides alone leave the layout open when an axis has size 1, and MIOpen would guess.
        let layout = match (self.rank, self.layout) {
            (4, Layout::Nchw) => miopenTensorLayout_t::miopenTensorNCHW,
            (4, Layout::Nhwc) => miopenTensorLayout_t::miopenTensorNHWC,
            (5, Layout::Nchw) => miopenTensorLayout_t::miopenTensorNCDHW,
            (5, Layout::Nhwc) => miopenTensorLayout_t::miopenTensorNDHWC,
            _ => {
                let strides: [i32; MAX_RANK] = std::array::from_fn(|axis| self.stride(axis).unwrap_or(1) as i32);
                // SAFETY: both arrays hold at least `rank` values.
                unsafe {
                    call!(miopen::miopenSetTensorDescriptor(raw, T::TYPE, rank, dims.as_ptr(), strides.as_ptr()))
                }?;
                return Ok(tensor);
            }
        };
        // SAFETY: the array holds at least `rank` values.
        unsafe { call!(miopen::miopenSetNdTensorDescriptorWithLayout(raw, T::TYPE, layout, dims.as_ptr(), rank)) }?;
        Ok(tensor)
    }
}

/// As in `2×3×8×8`, followed by `(NHWC)` in that layout.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.dims[0])?;
        self.dims()[1..].iter().try_for_each(|size| write!(f, "×{size}"))?;
        f.write_str(if self.layout == Layout::Nhwc { " (NHWC)" } else { "" })
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
