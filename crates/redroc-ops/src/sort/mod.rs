//! Sorting along an axis.

mod plan;

use std::sync::Arc;

use redroc::Result;
use redroc::hip::HipStream;

use crate::layout::PerAxis;
use crate::{Tensor, TensorMut, ensure};

/// The direction of a sort.
///
/// Either way, equal elements keep their order. The two zeros are equal, and so are all NaNs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SortOrder {
    /// The lowest first, and NaN last.
    Ascending,
    /// NaN first, and then the highest.
    Descending,
}

/// Sorts each line of `x` along an axis. `out` has the type and shape of `x`.
///
/// Lines of more than a few thousand elements need working memory: 16 bytes for each element, or 32
/// for a 64-bit type.
pub fn sort(stream: &Arc<HipStream>, x: &Tensor, axis: usize, order: SortOrder, out: &mut TensorMut) -> Result<()> {
    let length = x.layout().axis_len(axis)?;
    out.0.expect("sort", "out", x.dtype(), x.shape())?;
    plan::run(stream, x, axis, order, length, Some(&out.0), None)
}

/// For each place of what [`sort`] gives, the index along the axis that its element has in `x`.
///
/// `out` has the shape of `x`, and holds `u32`, `i32` or `i64`.
pub fn argsort(stream: &Arc<HipStream>, x: &Tensor, axis: usize, order: SortOrder, out: &mut TensorMut) -> Result<()> {
    let length = x.layout().axis_len(axis)?;
    expect_indices("argsort", "out", &out.0, x.shape(), length)?;
    plan::run(stream, x, axis, order, length, None, Some(&out.0))
}

/// The first `k` of each line that [`sort`] and [`argsort`] would give: the highest, if the order is descending.
///
/// Both results have the shape of `x`, except that their length along the axis is `k`. That may be
/// the whole length. The smaller it is, the less work is done.
///
/// ```
/// use redroc_ops::{Layout, SortOrder, Tensor, TensorMut};
///
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// let x = stream.clone_htod(&[0.5f32, 3.0, -1.0, 2.0])?;
/// let (mut best, mut places) = (stream.alloc_zeros::<f32>(2)?, stream.alloc_zeros::<u32>(2)?);
/// let (x, two) = (Tensor::new(&x, Layout::contiguous(&[4])?)?, Layout::contiguous(&[2])?);
/// let (mut values, mut indices) = (TensorMut::new(&mut best, two.clone())?, TensorMut::new(&mut places, two)?);
/// redroc_ops::top_k(&stream, &x, 0, SortOrder::Descending, &mut values, &mut indices)?;
/// assert_eq!((stream.clone_dtoh(&best)?, stream.clone_dtoh(&places)?), (vec![3.0, 2.0], vec![1, 3]));
/// # Ok::<(), redroc::Error>(())
/// ```
pub fn top_k(
    stream: &Arc<HipStream>,
    x: &Tensor,
    axis: usize,
    order: SortOrder,
    values: &mut TensorMut,
    indices: &mut TensorMut,
) -> Result<()> {
    let length = x.layout().axis_len(axis)?;
    let k = values.0.layout().axis_len(axis)?;
    ensure!(k <= length, "top_k: axis {axis} of the shape {:?} has fewer than {k} elements", x.shape());
    let mut shape = PerAxis::from_slice(x.shape());
    shape[axis] = k;
    values.0.expect("top_k", "values", x.dtype(), &shape)?;
    expect_indices("top_k", "indices", &indices.0, &shape, length)?;
    plan::run(stream, x, axis, order, k, Some(&values.0), Some(&indices.0))
}

fn expect_indices(operation: &str, name: &str, indices: &Tensor, shape: &[usize], length: usize) -> Result<()> {
    let dtype = indices.dtype();
    ensure!(
        dtype.holds_indices(length),
        "{operation}: `{name}` holds {dtype}, but must be of u32, i32 or i64 and hold each of {length} indices"
    );
    indices.expect(operation, name, dtype, shape)
}
