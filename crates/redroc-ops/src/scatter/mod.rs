//! Writing by index.

mod plan;

use std::sync::Arc;

use plan::Write;
use redroc::Result;
use redroc::hip::HipStream;
use smallvec::smallvec;

use crate::layout::PerAxis;
use crate::{Indices, Layout, Tensor, TensorMut, ensure};

/// Writes one element for each index: along axis 1, `target[i][indices[i][j][k]][k] = source[i][j][k]`.
///
/// The source is broadcast to the shape of the indices, which along the other axes are no longer than
/// the target. Of several that name one element, the last is written.
pub fn scatter(stream: &Arc<HipStream>, source: &Tensor, indices: Indices, target: &mut TensorMut) -> Result<()> {
    run("scatter", Write::Last, stream, source, indices, indices.tensor, &target.0)
}

/// Like [`scatter`], but each element is added to the one that its index names.
///
/// The sums use no atomics, so the same call always gives the same bits. Half types are summed in
/// `f32` and rounded once, and integers wrap. The cost is that of sorting the indices.
pub fn scatter_add(stream: &Arc<HipStream>, source: &Tensor, indices: Indices, target: &mut TensorMut) -> Result<()> {
    run("scatter_add", Write::Sum, stream, source, indices, indices.tensor, &target.0)
}

/// Adds a whole slice for each index: along axis 1, `target[i][indices[j]][k] += source[i][j][k]`.
///
/// The indices have one axis. The source is broadcast to the shape of the target, with their length
/// along the indexed axis. Sums are as in [`scatter_add`].
pub fn index_add(stream: &Arc<HipStream>, source: &Tensor, indices: Indices, target: &mut TensorMut) -> Result<()> {
    let list = indices.tensor.layout();
    target.0.layout().axis_len(indices.axis)?;
    ensure!(list.ndim() == 1, "index_add: indices must have one axis, not the shape {:?}", list.shape());
    let mut shape = PerAxis::from_slice(target.0.shape());
    let mut strides: PerAxis<isize> = smallvec![0; shape.len()];
    (shape[indices.axis], strides[indices.axis]) = (list.len(), list.strides()[0]);
    let spread = indices.tensor.with_layout(Layout::new(&shape, &strides, list.offset())?);
    run("index_add", Write::Sum, stream, source, indices, &spread, &target.0)
}

/// `spread` holds the indices, with one for each element that is written.
fn run(
    operation: &str,
    write: Write,
    stream: &Arc<HipStream>,
    source: &Tensor,
    indices: Indices,
    spread: &Tensor,
    target: &Tensor,
) -> Result<()> {
    let (indexed, shape) = (indices.axis_of(operation, target, 1)?, spread.shape());
    let fits = |place: usize| place == indices.axis || shape[place] <= target.shape()[place];
    ensure!(
        shape.len() == target.shape().len() && (0..shape.len()).all(fits),
        "{operation}: indices of the shape {shape:?} do not fit the shape {:?} along the axes other than {}",
        target.shape(),
        indices.axis
    );
    let source = source.with_layout(source.layout().broadcast(shape)?);
    source.expect(operation, "source", target.dtype(), shape)?;
    if spread.layout().is_empty() {
        return Ok(());
    }
    plan::run(stream, write, &source, spread, indices.axis, indexed, target)
}
