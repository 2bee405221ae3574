//! Writing by index.

mod plan;

use std::sync::Arc;

use plan::Write;
use redroc::Result;
use redroc::hip::HipStream;

use crate::indices::Picks;
use crate::{Indices, Tensor, TensorMut};

/// Writes one element for each index: along axis 1, `target[i][indices[i][j][k]][k] = source[i][j][k]`.
///
/// The source is broadcast to the shape of the indices, which along the other axes are no longer than
/// the target. Of several that name one element, the last is written.
pub fn scatter(stream: &Arc<HipStream>, source: &Tensor, indices: Indices, target: &mut TensorMut) -> Result<()> {
    run("scatter", Write::Last, stream, source, &indices.elements("scatter", &target.0)?, &target.0)
}

/// Like [`scatter`], but each element is added to the one that its index names.
///
/// The sums use no atomics, so the same call always gives the same bits. Half types are summed in
/// `f32` and rounded once, and integers wrap. The cost is that of sorting the indices.
pub fn scatter_add(stream: &Arc<HipStream>, source: &Tensor, indices: Indices, target: &mut TensorMut) -> Result<()> {
    run("scatter_add", Write::Sum, stream, source, &indices.elements("scatter_add", &target.0)?, &target.0)
}

/// Adds a whole slice for each index: along axis 1, `target[i][indices[j]][k] += source[i][j][k]`.
///
/// The indices have one axis. The source is broadcast to the shape of the target, with their length
/// along the indexed axis. Sums are as in [`scatter_add`].
pub fn index_add(stream: &Arc<HipStream>, source: &Tensor, indices: Indices, target: &mut TensorMut) -> Result<()> {
    run("index_add", Write::Sum, stream, source, &indices.slices("index_add", &target.0)?, &target.0)
}

fn run(
    operation: &str,
    write: Write,
    stream: &Arc<HipStream>,
    source: &Tensor,
    indices: &Picks,
    target: &Tensor,
) -> Result<()> {
    let shape = indices.tensor.shape();
    let source = source.with_layout(source.layout().broadcast(shape)?);
    source.expect(operation, "source", target.dtype(), shape)?;
    if source.layout().is_empty() {
        return Ok(());
    }
    plan::run(stream, write, &source, indices, target)
}
