//! Convolutions that need no unfolded copy of their input.
//!
//! Most are a matrix product of the filters and the patches, in which a workgroup gathers the patches as it goes. That
//! needs each position's channels side by side, so the input is first copied into that order, unless it has it. Groups
//! of very few filters have nothing to share, and go to a direct kernel. [`plan`] launches both, and [`transposed`]
//! cuts a transposed convolution into plain ones.

mod plan;
pub(crate) mod transposed;

use std::sync::Arc;

use redroc::Result;
use redroc::hip::HipStream;

pub use self::plan::Convolution;
use crate::image::lengths;
use crate::matvec::fill_with_zeros;
use crate::quantized::expect_floats;
use crate::{Tensor, TensorMut, Window, ensure};

/// A convolution, as neural networks define it: each element of `out` is the sum of a filter times what the window
/// covers at one position.
///
/// | Tensor | Shape |
/// | --- | --- |
/// | `x` | `[batch, channels, height, width]` |
/// | `weight` | `[filters, channels / groups, window height, window width]` |
/// | `out` | `[batch, filters, positions down, positions across]` |
///
/// The number of groups follows from the shapes. Each group has an equal share of the channels and of the filters, so
/// with one channel in each the convolution is depthwise. All three tensors hold one of `f16`, `bf16` and `f32`, with
/// any strides, and sums are in `f32`. It is fastest if the channels of `x` and of `weight` are adjacent in memory.
///
/// ```
/// use redroc_ops::{Layout, Tensor, TensorMut, Window};
///
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// let x = stream.clone_htod(&[1.0f32, 2.0, 4.0])?;
/// let difference = stream.clone_htod(&[-1.0f32, 1.0])?;
/// let mut y = stream.alloc_zeros::<f32>(2)?;
/// let x = Tensor::new(&x, Layout::contiguous(&[1, 1, 1, 3])?)?;
/// let pair = Layout::contiguous(&[1, 1, 1, 2])?;
/// let weight = Tensor::new(&difference, pair.clone())?;
/// redroc_ops::conv(&stream, &x, &weight, Window::new([1, 2]), &mut TensorMut::new(&mut y, pair)?)?;
/// assert_eq!(stream.clone_dtoh(&y)?, [1.0, 2.0]);
/// # Ok::<(), redroc::Error>(())
/// ```
///
/// # Errors
///
/// Fails unless the tensors have such types and shapes, if the window has no [positions](Window::positions) on `x`, or
/// as [any operation](crate#errors) can. The padded height and width, the positions of the whole batch, the filters and
/// a filter's elements must each number at most 2²⁹.
pub fn conv(stream: &Arc<HipStream>, x: &Tensor, weight: &Tensor, window: Window, out: &mut TensorMut) -> Result<()> {
    const NAME: &str = "conv";
    let [batch, channels, height, width] = lengths(NAME, "x", x)?;
    let [filters, group_channels, _, _] = lengths(NAME, "weight", weight)?;
    let [down, across] = window.positions([height, width])?;
    expect_floats(NAME, "x", x)?;
    weight.expect(NAME, "weight", x.dtype(), &[filters, group_channels, window.size[0], window.size[1]])?;
    out.inner().expect(NAME, "out", x.dtype(), &[batch, filters, down, across])?;
    let groups = channels.checked_div(group_channels).unwrap_or(1);
    ensure!(
        groups * group_channels == channels && groups > 0 && filters.is_multiple_of(groups),
        "{NAME}: {channels} channels and {filters} filters do not make equal groups of {group_channels} channels"
    );
    if out.layout().is_empty() || x.layout().is_empty() {
        return fill_with_zeros(stream, out);
    }
    ensure!(
        Convolution::takes(x.shape(), weight.shape(), window),
        "{NAME}: the shapes {:?} and {:?} are too large for {window:?}",
        x.shape(),
        weight.shape()
    );
    Convolution::new(stream, x, weight, window)?.store_in(out)
}
