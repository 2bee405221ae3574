//! Reductions over any axes.

mod plan;

use std::sync::Arc;

use redroc::Result;
use redroc::hip::HipStream;

use crate::layout::PerAxis;
use crate::tensor::Scratch;
use crate::walk::{Axes, Axis, MAX_RANK};
use crate::{DType, Layout, Tensor, TensorMut, ensure};

/// What [`reduce`] makes of the elements.
///
/// A NaN makes the result NaN, and is the element that the arg forms find.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// Their sum, or 0 of none. Integers wrap.
    Sum,
    /// Their product, or 1 of none. Integers wrap.
    Product,
    /// Their mean, or NaN of none. The input or the output must hold floats.
    Mean,
    /// The lowest.
    Min,
    /// The highest.
    Max,
    /// The index of the first that is lowest.
    ArgMin,
    /// The index of the first that is highest.
    ArgMax,
}

impl Reduction {
    fn finds_index(self) -> bool {
        matches!(self, Self::ArgMin | Self::ArgMax)
    }
}

/// Reduces `x` along some axes, which `out`'s shape either leaves out or has with length 1.
///
/// It computes in a type that suits both tensors, as [`Expr`](crate::Expr) does, and the same call
/// on the same GPU always gives the same bits. The arg forms write `u32`, `i32` or `i64` indices,
/// which count through the reduced axes in row-major order.
pub fn reduce(
    stream: &Arc<HipStream>,
    reduction: Reduction,
    x: &Tensor,
    axes: &[usize],
    out: &mut TensorMut,
) -> Result<()> {
    let marks = x.layout().mark(axes)?;
    let dtype = out.0.dtype();
    let part =
        |wanted: bool| x.layout().axes().zip(&marks).filter(move |(_, mark)| **mark == wanted).map(|(axis, _)| axis);
    let without: PerAxis<usize> = part(false).map(|(len, _)| len).collect();
    let with_ones = x.shape().iter().zip(&marks).map(|(&len, &mark)| if mark { 1 } else { len });
    ensure!(
        out.0.shape() == &without[..] || with_ones.eq(out.0.shape().iter().copied()),
        "reducing the shape {:?} along {axes:?} gives {without:?}, but `out` has the shape {:?}",
        x.shape(),
        out.0.shape()
    );
    let length: usize = part(true).map(|(len, _)| len).product();
    check(reduction, x, dtype, length)?;
    if out.0.layout().is_empty() {
        return Ok(());
    }

    let longer = |&(len, _): &(usize, isize)| len != 1;
    let kept = part(false).filter(longer).zip(out.0.layout().axes().filter(longer));
    // An empty input has no places to point at.
    let kept = Axes::sorted(
        kept.map(|((len, from), (_, to))| Axis { len, strides: [if length == 0 { 0 } else { from }, to] }),
    );
    let reduced = part(true).map(|(len, stride)| Axis { len, strides: [stride] });
    let reduced = match length {
        0 => Axes::merged([Axis { len: 0, strides: [0] }]),
        _ if reduction.finds_index() => Axes::merged(reduced),
        _ => Axes::sorted(reduced),
    };
    if reduced.all().len() <= MAX_RANK {
        return plan::run(stream, reduction, x, kept, reduced, &out.0);
    }

    // In a copy with the reduced axes last, they merge into one.
    let mut order: Vec<usize> = (0..marks.len()).collect();
    order.sort_by_key(|&axis| marks[axis]);
    let (copy, _) = Scratch::copy_of(stream, &x.with_layout(x.layout().permute(&order)?))?;
    let rows = copy.tensor(x.dtype(), Layout::contiguous(&[out.0.shape(), &[length]].concat())?)?;
    reduce(stream, reduction, &rows, &[out.0.shape().len()], out)
}

fn check(reduction: Reduction, x: &Tensor, out: DType, length: usize) -> Result<()> {
    ensure!(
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
