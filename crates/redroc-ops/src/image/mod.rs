//! The parts of convolutions, pooling and resampling.

mod plan;
mod window;

use std::sync::Arc;

use redroc::Result;
use redroc::hip::HipStream;

use self::plan::{Job, Side, Step};
pub use self::window::Window;
use crate::{Tensor, TensorMut, ensure, invalid};

/// How [`resize`] reads between elements. Each is PyTorch's mode of that name.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Resampling {
    /// The element in which the new one's top left corner lies: its index times the ratio of the lengths, in `f64`.
    Nearest,
    /// A mix of the four around the new one's centre.
    Bilinear {
        /// By how much the height and the width grow, if not by the ratio of the lengths.
        scales: [Option<f64>; 2],
    },
    /// The same, with the centres of the corner elements kept in place.
    BilinearAlignCorners,
}

fn lengths<const N: usize>(operation: &str, name: &str, tensor: &Tensor) -> Result<[usize; N]> {
    let shape = tensor.shape();
    shape
        .try_into()
        .map_err(|_| invalid(format_args!("{operation}: `{name}` must have {N} axes, not the shape {shape:?}")))
}

/// Copies what a window covers at each position, with zeros for padding. This is also called im2col:
/// a matrix product of the result with the filters is a convolution.
///
/// `out` has the shape `[batch, positions down, positions across, channels, window height, window width]`.
///
/// ```
/// use redroc_ops::{Layout, Tensor, TensorMut, Window};
///
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// let (x, mut patches) = (stream.clone_htod(&[1, 2, 3])?, stream.alloc_zeros::<i32>(6)?);
/// let x = Tensor::new(&x, Layout::contiguous(&[1, 1, 1, 3])?)?;
/// let mut out = TensorMut::new(&mut patches, Layout::contiguous(&[1, 1, 2, 1, 1, 3])?)?;
/// redroc_ops::unfold(&stream, &x, Window::new([1, 3]).stride([1, 2]).padding([0, 1]), &mut out)?;
/// assert_eq!(stream.clone_dtoh(&patches)?, [0, 1, 2, 2, 3, 0]);
/// # Ok::<(), redroc::Error>(())
/// ```
pub fn unfold(stream: &Arc<HipStream>, x: &Tensor, window: Window, out: &mut TensorMut) -> Result<()> {
    let [batch, channels, height, width] = lengths("unfold", "x", x)?;
    let [down, across] = window.positions([height, width])?;
    let Window { size, stride, dilation, .. } = window;
    out.0.expect("unfold", "out", x.dtype(), &[batch, down, across, channels, size[0], size[1]])?;
    let steps = &[
        Step::along(x, 0),
        Step::Down(stride[0]),
        Step::Across(stride[1]),
        Step::along(x, 1),
        Step::Down(dilation[0]),
        Step::Across(dilation[1]),
    ];
    let sides = window.over(Side::pair(x, 2));
    let reach = window.reach([height, width]);
    let job = Job { operation: "Unfold", x: &x.bits(), weight: None, steps, sides, reach };
    // SAFETY: `out` has the batch and the channels of `x`.
    unsafe { job.run(stream, &out.0.bits()) }
}

/// The transpose of [`unfold`], also called col2im: each element of the images is the sum of those
/// that `unfold` would copy it to.
///
/// `out` may be larger than the patches' positions need. What no patch covers is zero.
pub fn fold(stream: &Arc<HipStream>, patches: &Tensor, window: Window, out: &mut TensorMut) -> Result<()> {
    let [batch, down, across, channels, ..] = lengths::<6>("fold", "patches", patches)?;
    patches.expect(
        "fold",
        "patches",
        patches.dtype(),
        &[batch, down, across, channels, window.size[0], window.size[1]],
    )?;
    let (sides, reach) = spread("fold", (patches, 1), (patches, 4), window, channels, &out.0)?;
    let steps = &[Step::along(patches, 0), Step::along(patches, 3), Step::Down(1), Step::Across(1)];
    // SAFETY: `out` has the batch and the channels of the patches, whose size is the window's.
    unsafe { Job { operation: "Fold", x: patches, weight: None, steps, sides, reach }.run(stream, &out.0) }
}

/// A transposed convolution: each element of `x` adds its multiple of the filters to `out`, under
/// the window at its own position.
///
/// `weight` has the shape `[channels of x, channels of out, window height, window width]`. `out` may
/// be larger than the positions need, which is called output padding.
pub fn conv_transpose(
    stream: &Arc<HipStream>,
    x: &Tensor,
    weight: &Tensor,
    window: Window,
    out: &mut TensorMut,
) -> Result<()> {
    const NAME: &str = "conv_transpose";
    let [_, summed, _, _] = lengths(NAME, "x", x)?;
    let [_, channels, _, _] = lengths(NAME, "weight", weight)?;
    weight.expect(NAME, "weight", x.dtype(), &[summed, channels, window.size[0], window.size[1]])?;
    let (sides, reach) = spread(NAME, (x, 2), (weight, 2), window, channels, &out.0)?;
    let steps = &[Step::along(x, 0), Step::Offsets(0, weight.layout().strides()[1]), Step::Down(1), Step::Across(1)];
    // SAFETY: `out` has the batch of `x` and the channels of the weight, which suits `x` and the window.
    unsafe { Job { operation: "ConvTranspose", x, weight: Some(weight), steps, sides, reach }.run(stream, &out.0) }
}

/// Checks the output of an operation whose window slides over it, and gives the sides and their reach.
/// The window's positions and its taps are each two axes of a tensor, from the one that is given.
fn spread(
    operation: &str,
    (x, first_position): (&Tensor, usize),
    (taps, first_tap): (&Tensor, usize),
    window: Window,
    channels: usize,
    out: &Tensor,
) -> Result<([Side; 2], usize)> {
    let [_, _, height, width] = lengths(operation, "out", out)?;
    out.expect(operation, "out", x.dtype(), &[x.shape()[0], channels, height, width])?;
    let room = window.positions([height, width])?;
    let needed = &x.shape()[first_position..][..2];
    ensure!(
        needed[0] <= room[0] && needed[1] <= room[1],
        "{operation}: the window has {room:?} positions on an `out` of {height}×{width}, but the input has {needed:?}"
    );
    let sides = window.over(Side::pair(x, first_position));
    let taps = Side::pair(taps, first_tap);
    Ok(([0, 1].map(|k| Side { tap_step: taps[k].step, ..sides[k] }), window.reach([height, width])))
}

/// The highest element under a window at each position, or NaN if one is. Padding is left out.
///
/// `out` has the shape `[batch, channels, positions down, positions across]`.
pub fn max_pool(stream: &Arc<HipStream>, x: &Tensor, window: Window, out: &mut TensorMut) -> Result<()> {
    pool(["max_pool", "MaxPool"], stream, x, window, &out.0)
}

/// Like [`max_pool`], for the mean. Padding counts as zeros, and a mean of integers is truncated.
pub fn avg_pool(stream: &Arc<HipStream>, x: &Tensor, window: Window, out: &mut TensorMut) -> Result<()> {
    pool(["avg_pool", "AvgPool"], stream, x, window, &out.0)
}

fn pool(names: [&'static str; 2], stream: &Arc<HipStream>, x: &Tensor, window: Window, out: &Tensor) -> Result<()> {
    let [batch, channels, height, width] = lengths(names[0], "x", x)?;
    let [down, across] = window.positions([height, width])?;
    out.expect(names[0], "out", x.dtype(), &[batch, channels, down, across])?;
    let steps = &[Step::along(x, 0), Step::along(x, 1), Step::Down(window.stride[0]), Step::Across(window.stride[1])];
    let sides = window.over(Side::pair(x, 2));
    let reach = window.reach([height, width]);
    // SAFETY: `out` has the batch and the channels of `x`.
    unsafe { Job { operation: names[1], x, weight: None, steps, sides, reach }.run(stream, out) }
}

/// Resamples images, of the shape `[batch, channels, height, width]`, to the height and width of `out`.
///
/// A mix of integers is truncated.
pub fn resize(stream: &Arc<HipStream>, x: &Tensor, resampling: Resampling, out: &mut TensorMut) -> Result<()> {
    let [batch, channels, _, _] = lengths("resize", "x", x)?;
    let [_, _, height, width] = lengths("resize", "out", &out.0)?;
    out.0.expect("resize", "out", x.dtype(), &[batch, channels, height, width])?;
    ensure!(
        out.0.layout().is_empty() || !x.layout().is_empty(),
        "resize: `x` has the shape {:?}, with no element to read",
        x.shape()
    );
    let mut sides = Side::pair(x, 2);
    for (k, side) in sides.iter_mut().enumerate() {
        let old = side.length as f64;
        let new = [height, width][k] as f64;
        (side.scale, side.centre) = match resampling {
            Resampling::Nearest => (old / new, 0.0),
            Resampling::BilinearAlignCorners => ((old - 1.0) / (new - 1.0).max(1.0), 0.0),
            Resampling::Bilinear { scales } => {
                let suits = |scale: f64| scale.is_normal() && scale > 0.0;
                ensure!(scales[k].is_none_or(suits), "resize: scales must be positive and finite, not {scales:?}");
                (scales[k].map_or(old / new, f64::recip), 0.5)
            }
        };
    }
    let (operation, x, out) = match resampling {
        Resampling::Nearest => ("Nearest", &x.bits(), out.0.bits()),
        _ => ("Bilinear", x, out.0.clone()),
    };
    let steps = &[Step::along(x, 0), Step::along(x, 1), Step::Down(1), Step::Across(1)];
    // SAFETY: `out` has the batch and the channels of `x`, whose sides each have an element to clamp to.
    unsafe { Job { operation, x, weight: None, steps, sides, reach: 0 }.run(stream, &out) }
}
