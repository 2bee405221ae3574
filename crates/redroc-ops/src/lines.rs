//! Splits tensors into lines along one axis, for the operations that treat each line by itself: scans, sorts,
//! softmax and the norms.
//!
//! A *line* is the elements whose indices differ only along the chosen axis. In a matrix, the lines along
//! axis 1 are its rows.

use crate::walk::{Axes, Axis, index_type};
use crate::{DType, Layout};

/// The lines of `N` tensors that are not empty, and whose shapes differ at most along the lines.
pub(crate) struct Lines<const N: usize> {
    /// The other axes, simplified. Each of their indices gives the start of one line in every tensor.
    pub across: Axes<N>,
    /// The axis within a line. The length is the first tensor's, and no other tensor's is greater.
    pub along: Axis<N>,
}

impl<const N: usize> Lines<N> {
    /// The lines along `axis`, ordered to suit the first layout's memory.
    pub fn new(axis: usize, layouts: [&Layout; N]) -> Self {
        let shape = layouts[0].shape();
        let describe =
            |axis: usize| Axis { len: shape[axis], strides: layouts.map(|layout| layout.effective_stride(axis)) };
        let other_axes = (0..shape.len()).filter(|&other| other != axis);
        Self { across: Axes::sorted(other_axes.map(describe)), along: describe(axis) }
    }

    /// An index type that holds every offset in every tensor, and the number of elements.
    pub fn index_type(&self) -> DType {
        let line_spans = self.along.strides.map(|stride| stride.unsigned_abs().saturating_mul(self.along.len));
        let longest_span = line_spans.into_iter().fold(0, usize::max);
        let max_offset = self.across.max_offset().saturating_add(longest_span);
        index_type(max_offset.max(self.across.count() * self.along.len))
    }
}
