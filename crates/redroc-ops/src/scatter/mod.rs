//! Writes to a tensor's elements by index: [`scatter`], [`scatter_add`] and [`index_add`].
//!
//! Several indices may name one element of the target. Atomics would make the result depend on timing, so the
//! indices are sorted first, and one thread then does all the writing for each element. This file checks the
//! operands. [`plan`] sorts the indices, and launches the kernels of `scatter.hip`.

mod plan;

use std::sync::Arc;

use redroc::Result;
use redroc::hip::HipStream;

use self::plan::Combine;
use crate::indices::CheckedIndices;
use crate::{Indices, Tensor, TensorMut};

/// Writes one element for each index: along axis 1, `target[i][indices[i][j][k]][k] = source[i][j][k]`.
///
/// The source is broadcast to the shape of the indices, which along the other axes are no longer than
/// the target. If several indices name one element, the last one wins.
///
/// # Errors
///
/// Fails if the target lacks the axis, if the indices are not integers or do not fit the target, if the source has
/// another type or cannot be broadcast, or as [any operation](crate#errors) can. An index out of range is [reported
/// later](Indices).
pub fn scatter(stream: &Arc<HipStream>, source: &Tensor, indices: Indices, target: &mut TensorMut) -> Result<()> {
    let indices = indices.check_per_element("scatter", target.inner())?;
    run("scatter", Combine::Last, stream, source, &indices, target.inner())
}

/// Like [`scatter`], but each element is added to the one that its index names.
///
/// The sums use no atomics, so the same call always gives the same bits. Half types are summed in
/// `f32` and rounded once, and integers wrap. The cost is that of sorting the indices.
///
/// # Errors
///
/// Fails as [`scatter`] does.
pub fn scatter_add(stream: &Arc<HipStream>, source: &Tensor, indices: Indices, target: &mut TensorMut) -> Result<()> {
    let indices = indices.check_per_element("scatter_add", target.inner())?;
    run("scatter_add", Combine::Sum, stream, source, &indices, target.inner())
}

/// Adds a whole slice for each index: along axis 1, `target[i][indices[j]][k] += source[i][j][k]`.
///
/// The indices have one axis. The source is broadcast to the shape of the target, with their length
/// along the indexed axis. Sums are as in [`scatter_add`].
///
/// # Errors
///
/// Fails if the target lacks the axis, if the indices are not a list of integers, if the source has another type or
/// cannot be broadcast, or as [any operation](crate#errors) can. An index out of range is [reported
/// later](Indices).
pub fn index_add(stream: &Arc<HipStream>, source: &Tensor, indices: Indices, target: &mut TensorMut) -> Result<()> {
    let indices = indices.check_per_slice("index_add", target.inner())?;
    run("index_add", Combine::Sum, stream, source, &indices, target.inner())
}

/// Broadcasts and checks the source, and launches the kernels.
fn run(
    operation: &str,
    combine: Combine,
    stream: &Arc<HipStream>,
    source: &Tensor,
    indices: &CheckedIndices,
    target: &Tensor,
) -> Result<()> {
    let shape = indices.tensor.shape();
    let source = source.with_layout(source.layout().broadcast(shape)?);
    source.expect(operation, "source", target.dtype(), shape)?;
    if source.layout().is_empty() {
        return Ok(());
    }
    plan::run(stream, combine, &source, indices, target)
}
