//! Gives a tensor the one layout that the kernels on matrix cores read: rows that are whole, aligned packs.
//!
//! Most operands already have it. Any other is copied, which takes time in proportion to its size, whereas a product
//! uses each element many times.

use std::sync::Arc;

use redroc::Result;
use redroc::hip::HipStream;

use crate::layout::PerAxis;
use crate::matvec::{fill_with_zeros, is_packable_along};
use crate::workspace::Workspace;
use crate::{DType, Layout, Tensor, copy};

/// What a kernel needs of a tensor, beside aligned rows and strides that are not negative.
#[derive(Clone, Copy)]
pub(crate) struct Packing {
    pub dtype: DType,
    /// Zeros pad each row to this length, which is whole packs.
    pub row_len: usize,
    /// How many of the last axes must be contiguous together.
    pub contiguous_axes: usize,
    /// The most elements from one row to the next. It is at least `row_len`.
    pub max_row_stride: usize,
}

impl Packing {
    /// Only pads a tensor's rows to whole packs.
    pub fn of(x: &Tensor, dtype: DType) -> Self {
        let row_len = x.shape()[x.shape().len() - 1].next_multiple_of(dtype.max_vector_width());
        Self { dtype, row_len, contiguous_axes: 1, max_row_stride: usize::MAX }
    }

    fn is_met_by(&self, x: &Tensor) -> bool {
        let last = x.shape().len() - 1;
        let mut span = 1;
        let is_contiguous = x.layout().axes().rev().take(self.contiguous_axes).all(|(len, stride)| {
            let follows = len == 1 || stride == span as isize;
            span *= len;
            follows
        });
        x.dtype() == self.dtype
            && x.shape()[last] == self.row_len
            && is_contiguous
            && is_packable_along(x, last, self.dtype.max_vector_width())
            && (0..last).all(|axis| x.layout().effective_stride(axis) >= 0)
            && x.layout().effective_stride(last - 1) as usize <= self.max_row_stride
    }
}

/// A tensor with such a layout, or a copy that has one.
pub(crate) enum Packed<'a> {
    Original(Tensor<'a>),
    Copy(Workspace, DType, Layout),
}

impl<'a> Packed<'a> {
    /// `x` is not empty. What is broadcast stays so in a copy.
    pub fn new(stream: &Arc<HipStream>, x: &Tensor<'a>, packing: Packing) -> Result<Self> {
        if packing.is_met_by(x) {
            return Ok(Self::Original(x.clone()));
        }
        let Packing { dtype, row_len, contiguous_axes, .. } = packing;
        let last = x.shape().len() - 1;
        let mut distinct = x.layout().clone();
        for axis in (0..=last - contiguous_axes).filter(|&axis| x.layout().strides()[axis] == 0) {
            distinct = distinct.slice(axis, 0..1, 1)?;
        }

        let padded = |shape: &[usize]| shape[..last].iter().copied().chain([row_len]).collect::<PerAxis<usize>>();
        let layout = Layout::contiguous(&padded(distinct.shape()))?;
        let mut workspace = Workspace::new(stream, layout.len(), dtype.size())?;
        let len = x.shape()[last];
        fill_with_zeros(stream, &mut workspace.tensor_mut(dtype, layout.slice(last, len..row_len, 1)?)?)?;
        copy(stream, &x.with_layout(distinct), &mut workspace.tensor_mut(dtype, layout.slice(last, 0..len, 1)?)?)?;
        Ok(Self::Copy(workspace, dtype, layout.broadcast(&padded(x.shape()))?))
    }

    pub fn tensor(&self) -> Result<Tensor<'_>> {
        match self {
            Self::Original(tensor) => Ok(tensor.clone()),
            Self::Copy(workspace, dtype, layout) => workspace.tensor(*dtype, layout.clone()),
        }
    }
}
