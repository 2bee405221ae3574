//! Sorts a tensor along an axis: [`sort`], [`argsort`] and [`top_k`].
//!
//! All three are one stable merge sort, which keeps some number of each [line](crate::lines)'s first elements and
//! writes their values, their indices or both. A line is the elements whose indices differ only along the axis. This
//! file checks the operands. [`plan`] divides the sort into passes, and `sort.hip` has the kernels.

mod plan;

use std::sync::Arc;

use redroc::Result;
use redroc::hip::HipStream;

use self::plan::Outputs;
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
/// Lines of more than a few thousand elements need working memory: 16 bytes for each element, or 32 for a 64-bit type.
/// That is two copies of each element's key and position, since each pass reads one copy and writes the other.
///
/// # Errors
///
/// Fails if `x` lacks the axis, if `out` has another type or shape, or as [any operation](crate#errors) can.
pub fn sort(stream: &Arc<HipStream>, x: &Tensor, axis: usize, order: SortOrder, out: &mut TensorMut) -> Result<()> {
    let length = x.layout().axis_len(axis)?;
    out.inner().expect("sort", "out", x.dtype(), x.shape())?;
    plan::run(stream, x, axis, order, Outputs { keep: length, values: Some(out.inner()), indices: None })
}

/// For each element that [`sort`] would write, the index along the axis that it has in `x`.
///
/// `out` has the shape of `x`, and holds `u32`, `i32` or `i64`.
///
/// # Errors
///
/// Fails if `x` lacks the axis, if `out` has another shape, if its type is not one of those three or cannot hold
/// every index, or as [any operation](crate#errors) can.
pub fn argsort(stream: &Arc<HipStream>, x: &Tensor, axis: usize, order: SortOrder, out: &mut TensorMut) -> Result<()> {
    let length = x.layout().axis_len(axis)?;
    expect_indices("argsort", "out", out.inner(), x.shape(), length)?;
    plan::run(stream, x, axis, order, Outputs { keep: length, values: None, indices: Some(out.inner()) })
}

/// The first `k` of each line that [`sort`] and [`argsort`] would give: the highest, if the order is descending.
///
/// Both results have the shape of `x`, except that their length along the axis is `k`. `k` may be
/// the whole length. The smaller `k` is, the less work is done.
///
/// ```
/// use redroc_ops::{Layout, SortOrder, Tensor, TensorMut};
///
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// let x = stream.clone_htod(&[0.5f32, 3.0, -1.0, 2.0])?;
/// let x = Tensor::new(&x, Layout::contiguous(&[4])?)?;
/// let mut best = stream.alloc_zeros::<f32>(2)?;
/// let mut positions = stream.alloc_zeros::<u32>(2)?;
/// let mut values = TensorMut::new(&mut best, Layout::contiguous(&[2])?)?;
/// let mut indices = TensorMut::new(&mut positions, Layout::contiguous(&[2])?)?;
/// redroc_ops::top_k(&stream, &x, 0, SortOrder::Descending, &mut values, &mut indices)?;
/// assert_eq!(stream.clone_dtoh(&best)?, [3.0, 2.0]);
/// assert_eq!(stream.clone_dtoh(&positions)?, [1, 3]);
/// # Ok::<(), redroc::Error>(())
/// ```
///
/// # Errors
///
/// Fails if `k`, which is taken from `values`, exceeds the axis's length. Otherwise it fails as [`sort`] does for
/// `values`, and as [`argsort`] does for `indices`.
pub fn top_k(
    stream: &Arc<HipStream>,
    x: &Tensor,
    axis: usize,
    order: SortOrder,
    values: &mut TensorMut,
    indices: &mut TensorMut,
) -> Result<()> {
    let length = x.layout().axis_len(axis)?;
    let k = values.layout().axis_len(axis)?;
    ensure!(k <= length, "top_k: axis {axis} of the shape {:?} has fewer than {k} elements", x.shape());
    let mut shape = PerAxis::from_slice(x.shape());
    shape[axis] = k;
    values.inner().expect("top_k", "values", x.dtype(), &shape)?;
    expect_indices("top_k", "indices", indices.inner(), &shape, length)?;
    let outputs = Outputs { keep: k, values: Some(values.inner()), indices: Some(indices.inner()) };
    plan::run(stream, x, axis, order, outputs)
}

/// Fails unless an output has this shape, and a type that holds every index into a line of `length` elements.
fn expect_indices(operation: &str, name: &str, indices: &Tensor, shape: &[usize], length: usize) -> Result<()> {
    let dtype = indices.dtype();
    ensure!(
        dtype.holds_indices(length),
        "{operation}: `{name}` holds {dtype}, but must be of u32, i32 or i64 and hold each of {length} indices"
    );
    indices.expect(operation, name, dtype, shape)
}
