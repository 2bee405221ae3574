//! Sees tensors as lines along one axis.

use crate::DType;
use crate::Layout;
use crate::walk::{Axes, Axis, index_type};

/// The lines of `N` tensors that have an element, and whose shapes differ at most along the lines.
pub(crate) struct Lines<const N: usize> {
    /// From the start of one line to the start of another.
    pub across: Axes<N>,
    /// Within a line. The length is the first tensor's, and no other's is greater.
    pub along: Axis<N>,
}

impl<const N: usize> Lines<N> {
    pub fn new(axis: usize, layouts: [&Layout; N]) -> Self {
        let stride =
            |layout: &Layout, place: usize| if layout.shape()[place] > 1 { layout.strides()[place] } else { 0 };
        let at = |place| Axis { len: layouts[0].shape()[place], strides: layouts.map(|layout| stride(layout, place)) };
        Self { across: Axes::sorted((0..layouts[0].ndim()).filter(|&place| place != axis).map(at)), along: at(axis) }
    }

    /// A type that holds every offset, and the number of elements.
    pub fn index_type(&self) -> DType {
        let span = self.along.strides.map(|stride| stride.unsigned_abs().saturating_mul(self.along.len));
        let reach = self.across.reach().saturating_add(span.into_iter().fold(0, usize::max));
        index_type(reach.max(self.across.count() * self.along.len))
    }
}
