//! Operations on tensors of images: the building blocks of convolutions, pooling and resampling.
//!
//! Images have the shape `[batch, channels, height, width]`. Each function here checks its shapes, and describes itself
//! as a [`Launch`] of the one kernel in `image.hip`, which computes each element of the output by itself. The launch
//! has a [`Step`] for each axis of the output, which says what moving by one along that axis does to the place that is
//! read: `Step::Down(n)` and `Step::Across(n)` add n to the image coordinates y and x, and the others move through the
//! input or the weight.

mod plan;
mod window;

use std::sync::Arc;

use redroc::Result;
use redroc::hip::HipStream;

use self::plan::{ImageAxis, Launch, Step};
pub use self::window::Window;
use crate::convolution::transposed;
use crate::{Tensor, TensorMut, ensure, invalid};

/// How [`resize`] reads between elements. Each is PyTorch's mode of that name.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Resampling {
    /// The old element in which the new element's top left corner lies. Its index is the new index times the
    /// ratio of the lengths, computed in `f64`.
    Nearest,
    /// A mix of the four old elements around the new element's centre.
    Bilinear {
        /// By how much the height and the width grow, if not by the ratio of the lengths.
        scales: [Option<f64>; 2],
    },
    /// The same, with the centres of the corner elements kept in place.
    BilinearAlignCorners,
}

/// The shape of the operand `name`, which must have `N` axes.
pub(crate) fn lengths<const N: usize>(operation: &str, name: &str, tensor: &Tensor) -> Result<[usize; N]> {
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
/// let x = stream.clone_htod(&[1, 2, 3])?;
/// let mut patches = stream.alloc_zeros::<i32>(6)?;
/// let x = Tensor::new(&x, Layout::contiguous(&[1, 1, 1, 3])?)?;
/// let mut out = TensorMut::new(&mut patches, Layout::contiguous(&[1, 1, 2, 1, 1, 3])?)?;
/// redroc_ops::unfold(&stream, &x, Window::new([1, 3]).stride([1, 2]).padding([0, 1]), &mut out)?;
/// assert_eq!(stream.clone_dtoh(&patches)?, [0, 1, 2, 2, 3, 0]);
/// # Ok::<(), redroc::Error>(())
/// ```
///
/// # Errors
///
/// Fails if `x` does not have four axes, if the window has no [positions](Window::positions) on it, if `out` has
/// another shape than that or another type than `x`, or as [any operation](crate#errors) can.
pub fn unfold(stream: &Arc<HipStream>, x: &Tensor, window: Window, out: &mut TensorMut) -> Result<()> {
    let [batch, channels, height, width] = lengths("unfold", "x", x)?;
    let [down, across] = window.positions([height, width])?;
    let Window { size, stride, dilation, .. } = window;
    out.inner().expect("unfold", "out", x.dtype(), &[batch, down, across, channels, size[0], size[1]])?;
    // `Step::along(x, axis)` moves through an axis of `x`: here 0 is the batch, and 1 the channels.
    let steps = &[
        Step::along(x, 0),
        Step::Down(stride[0]),
        Step::Across(stride[1]),
        Step::along(x, 1),
        Step::Down(dilation[0]),
        Step::Across(dilation[1]),
    ];
    let launch = Launch {
        operation: "Unfold",
        x: &x.as_integers(),
        weight: None,
        steps,
        // The height and the width are axes 2 and 3.
        image_axes: window.apply_to(ImageAxis::pair(x, 2)),
        max_coordinate: window.max_coordinate([height, width]),
    };
    // SAFETY: `out` has the batch and the channels of `x`.
    unsafe { launch.run(stream, &out.inner().as_integers()) }
}

/// The transpose of [`unfold`], also called col2im: each element of the images is the sum of the patches'
/// elements that `unfold` would copy it to.
///
/// `out` may be larger than the patches' positions need. What no patch covers is zero.
///
/// # Errors
///
/// Fails if `patches` is not shaped like the output of [`unfold`] for this window, if `out` is not images of the
/// same type, batch and channels, if the window has fewer [positions](Window::positions) on `out` than there are
/// patches, or as [any operation](crate#errors) can.
pub fn fold(stream: &Arc<HipStream>, patches: &Tensor, window: Window, out: &mut TensorMut) -> Result<()> {
    let [batch, down, across, channels, ..] = lengths::<6>("fold", "patches", patches)?;
    let patches_shape = [batch, down, across, channels, window.size[0], window.size[1]];
    patches.expect("fold", "patches", patches.dtype(), &patches_shape)?;
    let out = out.inner();
    let out_size = check_transposed_output("fold", patches, [down, across], window, channels, out)?;
    let launch = Launch {
        operation: "Fold",
        x: patches,
        weight: None,
        // The patches have the batch as axis 0, the positions as 1 and 2, the channels as 3, and the taps as 4 and 5.
        steps: &[Step::along(patches, 0), Step::along(patches, 3), Step::Down(1), Step::Across(1)],
        image_axes: transposed_axes(window, ImageAxis::pair(patches, 1), ImageAxis::pair(patches, 4)),
        max_coordinate: window.max_coordinate(out_size),
    };
    // SAFETY: `out` has the batch and the channels of the patches, whose size is the window's.
    unsafe { launch.run(stream, out) }
}

/// A transposed convolution: each element of `x` adds its multiple of the filters to `out`, under
/// the window at its own position.
///
/// `weight` has the shape `[channels of x, channels of out, window height, window width]`. `out` may
/// be larger than the positions need, which is called output padding.
///
/// Floats run as plain [convolutions](crate::conv), which count the outside of `x` as zeros. So a weight that is not
/// finite may make any result of its channel NaN.
///
/// # Errors
///
/// Fails if the three tensors differ in type or are not so shaped, if the window has fewer
/// [positions](Window::positions) on `out` than the height or width of `x`, or as [any operation](crate#errors)
/// can.
pub fn conv_transpose(
    stream: &Arc<HipStream>,
    x: &Tensor,
    weight: &Tensor,
    window: Window,
    out: &mut TensorMut,
) -> Result<()> {
    const NAME: &str = "conv_transpose";
    let [_, in_channels, height, width] = lengths(NAME, "x", x)?;
    let [_, out_channels, _, _] = lengths(NAME, "weight", weight)?;
    weight.expect(NAME, "weight", x.dtype(), &[in_channels, out_channels, window.size[0], window.size[1]])?;
    let out_size = check_transposed_output(NAME, x, [height, width], window, out_channels, out.inner())?;
    if transposed::suits(x, weight, window, out.inner()) {
        return transposed::run(stream, x, weight, window, out);
    }
    let out = out.inner();
    let launch = Launch {
        operation: "ConvTranspose",
        x,
        weight: Some(weight),
        // The output's channels are the weight's axis 1.
        steps: &[Step::along(x, 0), Step::Weight(weight.layout().strides()[1]), Step::Down(1), Step::Across(1)],
        image_axes: transposed_axes(window, ImageAxis::pair(x, 2), ImageAxis::pair(weight, 2)),
        max_coordinate: window.max_coordinate(out_size),
    };
    // SAFETY: `out` has the batch of `x` and the channels of the weight, which suits `x` and the window.
    unsafe { launch.run(stream, out) }
}

/// Checks the output of an operation whose window slides over the output, and gives its height and width.
///
/// `out` must have the type and batch of `x`, these `channels`, and room for the `needed` positions of the window.
fn check_transposed_output(
    operation: &str,
    x: &Tensor,
    needed: [usize; 2],
    window: Window,
    channels: usize,
    out: &Tensor,
) -> Result<[usize; 2]> {
    let [_, _, height, width] = lengths(operation, "out", out)?;
    out.expect(operation, "out", x.dtype(), &[x.shape()[0], channels, height, width])?;
    let room = window.positions([height, width])?;
    ensure!(
        needed[0] <= room[0] && needed[1] <= room[1],
        "{operation}: the window has {room:?} positions on an `out` of {height}×{width}, but the input has {needed:?}"
    );
    Ok([height, width])
}

/// The image axes of such an operation, from the input's axes for the window's positions and those for its taps, which
/// are the elements that it covers.
fn transposed_axes(window: Window, positions: [ImageAxis; 2], taps: [ImageAxis; 2]) -> [ImageAxis; 2] {
    let image_axes = window.apply_to(positions);
    [0, 1].map(|axis| ImageAxis { tap_stride: taps[axis].stride, ..image_axes[axis] })
}

/// The highest element under a window at each position, or NaN if any is NaN. Padding is left out.
///
/// `out` has the shape `[batch, channels, positions down, positions across]`.
///
/// # Errors
///
/// Fails if `x` does not have four axes, if the window has no [positions](Window::positions) on it, if `out` has
/// another shape than that or another type than `x`, or as [any operation](crate#errors) can.
pub fn max_pool(stream: &Arc<HipStream>, x: &Tensor, window: Window, out: &mut TensorMut) -> Result<()> {
    pool("max_pool", "MaxPool", stream, x, window, out.inner())
}

/// Like [`max_pool`], for the mean. Padding counts as zeros, and a mean of integers is truncated.
///
/// # Errors
///
/// Fails as [`max_pool`] does.
pub fn avg_pool(stream: &Arc<HipStream>, x: &Tensor, window: Window, out: &mut TensorMut) -> Result<()> {
    pool("avg_pool", "AvgPool", stream, x, window, out.inner())
}

/// `name` is the public function's, for error messages, and `operation` is the struct in `image.hip`.
fn pool(
    name: &str,
    operation: &'static str,
    stream: &Arc<HipStream>,
    x: &Tensor,
    window: Window,
    out: &Tensor,
) -> Result<()> {
    let [batch, channels, height, width] = lengths(name, "x", x)?;
    let [down, across] = window.positions([height, width])?;
    out.expect(name, "out", x.dtype(), &[batch, channels, down, across])?;
    let launch = Launch {
        operation,
        x,
        weight: None,
        steps: &[Step::along(x, 0), Step::along(x, 1), Step::Down(window.stride[0]), Step::Across(window.stride[1])],
        image_axes: window.apply_to(ImageAxis::pair(x, 2)),
        max_coordinate: window.max_coordinate([height, width]),
    };
    // SAFETY: `out` has the batch and the channels of `x`.
    unsafe { launch.run(stream, out) }
}

/// Resamples images, of the shape `[batch, channels, height, width]`, to the height and width of `out`.
///
/// A mix of integers is truncated.
///
/// # Errors
///
/// Fails if the tensors are not images of the same type, batch and channels, if `x` is empty and `out` is not, if a
/// scale is not a positive, normal number, or as [any operation](crate#errors) can.
pub fn resize(stream: &Arc<HipStream>, x: &Tensor, resampling: Resampling, out: &mut TensorMut) -> Result<()> {
    let [batch, channels, _, _] = lengths("resize", "x", x)?;
    let [_, _, height, width] = lengths("resize", "out", out.inner())?;
    out.inner().expect("resize", "out", x.dtype(), &[batch, channels, height, width])?;
    ensure!(
        out.layout().is_empty() || !x.layout().is_empty(),
        "resize: `x` has the shape {:?}, with no element to read",
        x.shape()
    );

    let mut image_axes = ImageAxis::pair(x, 2);
    for (axis, image_axis) in image_axes.iter_mut().enumerate() {
        let old_len = image_axis.length as f64;
        let new_len = [height, width][axis] as f64;
        match resampling {
            Resampling::Nearest => image_axis.scale = old_len / new_len,
            Resampling::BilinearAlignCorners => image_axis.scale = (old_len - 1.0) / (new_len - 1.0).max(1.0),
            Resampling::Bilinear { scales } => {
                let is_valid = scales[axis].is_none_or(|scale| scale.is_normal() && scale > 0.0);
                ensure!(is_valid, "resize: scales must be positive and finite, not {scales:?}");
                image_axis.scale = scales[axis].map_or(old_len / new_len, f64::recip);
                // Coordinates are scaled at the centres of elements, half an element past their corners.
                image_axis.centre = 0.5;
            }
        }
    }

    // The kernel reads the output's coordinate c from the input at (c + centre) · scale − centre, clamped to the image.
    let steps = &[Step::along(x, 0), Step::along(x, 1), Step::Down(1), Step::Across(1)];
    let run = |operation: &'static str, x: &Tensor, out: &Tensor| {
        // There is no window, and so no coordinate of one to bound.
        let launch = Launch { operation, x, weight: None, steps, image_axes, max_coordinate: 0 };
        // SAFETY: `out` has the batch and the channels of `x`, whose height and width each have an element to clamp to.
        unsafe { launch.run(stream, out) }
    };
    match resampling {
        Resampling::Nearest => run("Nearest", &x.as_integers(), &out.inner().as_integers()),
        _ => run("Bilinear", x, out.inner()),
    }
}
