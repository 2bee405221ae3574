//! Reduces a tensor along any of its axes, to sums, products, means, extremes or the indices of extremes.
//!
//! This file checks the operands, and splits the input's axes in two: the *kept* axes, which the output has too,
//! and the *reduced* axes. Each set is simplified by itself. [`plan`] then divides the work among threads, and
//! launches the kernels of `reduce.hip` with a reducer from `reducers.h`.

mod plan;

use std::sync::Arc;

use redroc::Result;
use redroc::hip::HipStream;

use crate::layout::PerAxis;
use crate::walk::{Axes, Axis, MAX_RANK};
use crate::workspace::Workspace;
use crate::{DType, Layout, Tensor, TensorMut, ensure};

/// What [`reduce`] makes of the elements.
///
/// A NaN makes the result NaN, and is the element that `ArgMin` and `ArgMax`, the *arg forms*, find.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// Their sum, or 0 of none. Integers wrap.
    Sum,
    /// Their product, or 1 of none. Integers wrap.
    Product,
    /// Their mean, or NaN of none. The input or the output must hold floats.
    Mean,
    /// The lowest element.
    Min,
    /// The highest element.
    Max,
    /// The index of the first lowest element.
    ArgMin,
    /// The index of the first highest element.
    ArgMax,
}

impl Reduction {
    fn finds_index(self) -> bool {
        matches!(self, Self::ArgMin | Self::ArgMax)
    }
}

/// Reduces `x` along some axes, which `out`'s shape either leaves out or has with length 1.
///
/// It computes in a type that suits both tensors, as [`Expr`](crate::Expr) does, and the same call on the same GPU
/// always gives the same bits. The arg forms, `ArgMin` and `ArgMax`, write `u32`, `i32` or `i64` indices, which count
/// through the reduced axes in row-major order.
///
/// # Errors
///
/// Fails as [any operation](crate#errors) can, or if:
///
/// - an axis does not exist or is listed twice, or `out` has another shape;
/// - a reduced axis is empty, and the reduction is not a sum, a product or a mean;
/// - the reduction is a mean, and neither tensor holds floats;
/// - the reduction is an arg form, and `out`'s type is not one of those three, or cannot hold every index.
pub fn reduce(
    stream: &Arc<HipStream>,
    reduction: Reduction,
    x: &Tensor,
    axes: &[usize],
    out: &mut TensorMut,
) -> Result<()> {
    let is_reduced = x.layout().axis_mask(axes)?;
    // `axes_where` gives the kept axes for `false`, and the reduced ones for `true`.
    let kept_shape: PerAxis<usize> = axes_where(x, &is_reduced, false).map(|(len, _)| len).collect();
    let shape_with_ones = x.shape().iter().zip(&is_reduced).map(|(&len, &reduced)| if reduced { 1 } else { len });
    ensure!(
        out.shape() == &kept_shape[..] || shape_with_ones.eq(out.shape().iter().copied()),
        "reducing the shape {:?} along {axes:?} gives {kept_shape:?}, but `out` has the shape {:?}",
        x.shape(),
        out.shape()
    );
    let length: usize = axes_where(x, &is_reduced, true).map(|(len, _)| len).product();
    check_reduction(reduction, x, out.dtype(), length)?;
    if out.layout().is_empty() {
        return Ok(());
    }

    let reduced = axes_where(x, &is_reduced, true).map(|(len, stride)| Axis { len, strides: [stride] });
    let reduced = if length == 0 {
        // There is nothing to read, so each output gets the result for no elements.
        Axes::merged([Axis { len: 0, strides: [0] }])
    } else if reduction.finds_index() {
        // The index counts through the axes in their given order, so they must not be sorted.
        Axes::merged(reduced)
    } else {
        Axes::sorted(reduced)
    };
    if reduced.rank() <= MAX_RANK {
        return plan::run(stream, reduction, x, kept_axes(x, &is_reduced, out.inner()), reduced, out.inner());
    }

    // A kernel cannot walk so many reduced axes. In a row-major copy that has them last, they merge into one.
    let mut order: Vec<usize> = (0..is_reduced.len()).collect();
    // The sort is stable and `false` comes first, so the kept axes lead and each set keeps its order.
    order.sort_by_key(|&axis| is_reduced[axis]);
    let (copy, _) = Workspace::copy_of(stream, &x.with_layout(x.layout().permute(&order)?))?;
    let rows = copy.tensor(x.dtype(), Layout::contiguous(&[out.shape(), &[length]].concat())?)?;
    reduce(stream, reduction, &rows, &[out.shape().len()], out)
}

/// The length and stride of each axis of `x` whose entry in `mask` equals `wanted`. The mask marks the reduced axes, so
/// `true` gives those, and `false` the kept axes.
fn axes_where(x: &Tensor, mask: &[bool], wanted: bool) -> impl Iterator<Item = (usize, isize)> {
    x.layout().axes().zip(mask).filter(move |(_, entry)| **entry == wanted).map(|(axis, _)| axis)
}

/// The axes that are not reduced, with the strides of `x` and of `out`, which is not empty.
fn kept_axes(x: &Tensor, is_reduced: &[bool], out: &Tensor) -> Axes<2> {
    // Without their axes of length 1, the kept axes of `x` line up with the axes of `out`, whether `out` leaves the
    // reduced axes out or has them with length 1.
    let is_long = |&(len, _): &(usize, isize)| len != 1;
    let x_axes = axes_where(x, is_reduced, false).filter(is_long);
    let out_axes = out.layout().axes().filter(is_long);
    Axes::sorted(x_axes.zip(out_axes).map(|((len, x_stride), (_, out_stride))| {
        // An empty input has no elements for offsets to point at.
        let x_stride = if x.layout().is_empty() { 0 } else { x_stride };
        Axis { len, strides: [x_stride, out_stride] }
    }))
}

/// Checks that the reduction is defined for these types, and for `length` elements per result.
fn check_reduction(reduction: Reduction, x: &Tensor, out: DType, length: usize) -> Result<()> {
    ensure!(
        // Of no elements, the sum is 0, the product 1 and the mean 0 / 0. The others have no such value.
        length > 0 || matches!(reduction, Reduction::Sum | Reduction::Product | Reduction::Mean),
        "{reduction:?} needs an element, but a reduced axis of the shape {:?} is empty",
        x.shape()
    );
    ensure!(
        reduction != Reduction::Mean || x.dtype().promote(out).is_float(),
        "a mean needs floats, but `x` holds {} and `out` holds {out}",
        x.dtype()
    );
    ensure!(
        !reduction.finds_index() || out.holds_indices(length),
        "{reduction:?} of {length} elements needs an `out` of u32, i32 or i64 that holds every index, not one of {out}"
    );
    Ok(())
}
