//! Runs candle's kernels for the parts of convolutions, for pooling and for upsampling. Each has an [adapter](super): a
//! host function that checks candle's arguments and calls `redroc-ops`.
//!
//! `redroc-ops` has these operations for images, of the shape `[batch, channels, height, width]`.
//! candle's one-dimensional kernels take sequences, `[batch, channels, length]`, which become images
//! of height 1. Pairs such as a window's size are `[height, width]`.
//!
//! candle convolves through `im2col` and a matrix product unless it is built with cuDNN, so its direct
//! convolution kernels have no adapters. The queue finds the convolution in those steps.

use redroc_fusion::{Kind, Operand};
use redroc_ops::{DType, Layout, Resampling, Tensor, Window};
use smallvec::SmallVec;

use super::{Adapter, adapter, immediate, split_dtype};
use crate::Result;
use crate::launch::{Arg, Launch, strided_layout};

/// The adapter for any kernel that candle launches from its `Conv` module. A name ends with the element type.
pub(crate) fn find(name: &str) -> Option<Adapter> {
    let (stem, dtype) = split_dtype(name)?;
    let run: fn(&Launch, DType) -> Result<()> = match stem {
        // The queue makes one convolution of an unfolding and the product after it.
        "im2col1d" => return adapter(move |launch| im2col1d(launch, dtype)),
        "im2col" => return adapter(move |launch| im2col(launch, dtype)),
        "col2im1d" => col2im1d,
        "conv_transpose1d" => conv_transpose1d,
        "conv_transpose2d" => conv_transpose2d,
        "max_pool2d" => |launch, dtype| pool2d(launch, dtype, Pooling::Max),
        "avg_pool2d" => |launch, dtype| pool2d(launch, dtype, Pooling::Average),
        "upsample_nearest2d" => upsample_nearest2d,
        "upsample_bilinear2d" => upsample_bilinear2d,
        _ => return None,
    };
    immediate(move |launch| run(launch, dtype))
}

/// What a kernel's tensors are, as candle passes them. The value is their rank.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Operands {
    Sequences = 3,
    Images = 4,
}

impl Operands {
    /// The layout of images, from a tensor's shape and then its strides.
    fn layout(self, sizes: &[usize]) -> Result<Layout> {
        let (shape, strides) = sizes.split_at(self as usize);
        let layout = strided_layout(shape, strides)?;
        // A sequence gets a height of 1, as axis 2.
        Ok(if self == Self::Sequences { layout.insert_axis(2)? } else { layout })
    }

    /// Like [`images`](Self::images), for one buffer and an operation that can be deferred.
    fn operand(self, dtype: DType, sizes: Arg, buffer: Arg) -> Result<Operand> {
        buffer.operand(dtype, self.layout(sizes.sizes(2 * self as usize)?)?)
    }

    /// Makes an image of each buffer. `sizes` holds the first tensor's shape and strides, then the second's.
    fn images<'a, const N: usize>(self, dtype: DType, sizes: Arg, buffers: [Arg<'a>; N]) -> Result<[Tensor<'a>; N]> {
        let rank = self as usize;
        let sizes_of_each = sizes.sizes(2 * rank * N)?.chunks(2 * rank);

        let mut images = SmallVec::<[Tensor; N]>::new();
        for (buffer, sizes) in buffers.into_iter().zip(sizes_of_each) {
            images.push(buffer.tensor(dtype, self.layout(sizes)?)?);
        }
        Ok(images.into_inner().expect("there are N"))
    }

    /// A sliding window. candle has one stride, padding and dilation for all the axes that it slides along.
    fn window(self, size: [usize; 2], [stride, padding, dilation]: [Arg; 3]) -> Result<Window> {
        let padding = padding.size()?;
        let vertical_padding = if self == Self::Sequences { 0 } else { padding };
        let window = Window::new(size).stride([stride.size()?; 2]).padding([vertical_padding, padding]);
        Ok(window.dilation([dilation.size()?; 2]))
    }
}

fn size_pair(first: Arg, second: Arg) -> Result<[usize; 2]> {
    Ok([first.size()?, second.size()?])
}

fn im2col1d(launch: &Launch, dtype: DType) -> Result<()> {
    let [_count, positions, window_length, stride, padding, dilation, sizes, x, out] = launch.args()?;
    let x = Operands::Sequences.operand(dtype, sizes, x)?;
    let window_size = [1, window_length.size()?];
    let window = Operands::Sequences.window(window_size, [stride, padding, dilation])?;
    unfold(launch, x, window, window_size, [1, positions.size()?], out)
}

fn im2col(launch: &Launch, dtype: DType) -> Result<()> {
    let [_count, out_height, out_width, window_height, window_width, stride, padding, dilation, sizes, x, out] =
        launch.args()?;
    let x = Operands::Images.operand(dtype, sizes, x)?;
    let window_size = size_pair(window_height, window_width)?;
    let window = Operands::Images.window(window_size, [stride, padding, dilation])?;
    unfold(launch, x, window, window_size, size_pair(out_height, out_width)?, out)
}

/// Copies out the patch under each position of the window. `positions` counts those along each axis.
fn unfold(
    launch: &Launch,
    x: Operand,
    window: Window,
    window_size: [usize; 2],
    positions: [usize; 2],
    out: Arg,
) -> Result<()> {
    let batch = x.layout.shape()[0];
    let channels = x.layout.shape()[1];
    let shape = [batch, positions[0], positions[1], channels, window_size[0], window_size[1]];
    let out = out.dense_operand(x.dtype, &shape)?;
    launch.submit(Kind::Unfold(window), [x], out)
}

/// Adds overlapping patches up into sequences. `count` is the number of output elements.
fn col2im1d(launch: &Launch, dtype: DType) -> Result<()> {
    let [count, length, positions, channels, window_length, stride, patches, out] = launch.args()?;
    let length = length.size()?;
    let channels = channels.size()?;
    let window_length = window_length.size()?;
    let batch = count.size()?.checked_div(length.saturating_mul(channels)).unwrap_or(0);

    // The batch, the positions down and across, the channels, and the window's height and width.
    let patches = patches.dense(dtype, &[batch, 1, positions.size()?, channels, 1, window_length])?;
    let mut out = out.dense_mut(dtype, &[batch, channels, 1, length])?;
    let window = Window::new([1, window_length]).stride([1, stride.size()?]);
    Ok(redroc_ops::fold(launch.hip(), &patches, window, &mut out)?)
}

fn conv_transpose1d(launch: &Launch, dtype: DType) -> Result<()> {
    // Two arguments of its own, and the eight that `conv_transpose` takes.
    let [_count, out_length, rest @ ..] = launch.args::<10>()?;
    conv_transpose(launch, dtype, Operands::Sequences, [1, out_length.size()?], rest)
}

fn conv_transpose2d(launch: &Launch, dtype: DType) -> Result<()> {
    // Three arguments of its own, and the same eight.
    // Unlike `im2col`, this kernel takes the width before the height.
    let [_count, out_width, out_height, rest @ ..] = launch.args::<11>()?;
    conv_transpose(launch, dtype, Operands::Images, size_pair(out_height, out_width)?, rest)
}

/// `rest` holds the arguments with which both kernels end. `out_size` already includes the output padding.
fn conv_transpose(
    launch: &Launch,
    dtype: DType,
    operands: Operands,
    out_size: [usize; 2],
    rest: [Arg; 8],
) -> Result<()> {
    let [stride, padding, _output_padding, dilation, sizes, x, weight, out] = rest;
    let [x, weight] = operands.images(dtype, sizes, [x, weight])?;
    // The weight is `[input channels, output channels, window height, window width]`.
    let window = operands.window([weight.shape()[2], weight.shape()[3]], [stride, padding, dilation])?;

    let batch = x.shape()[0];
    let out_channels = weight.shape()[1];
    let mut out = out.dense_mut(dtype, &[batch, out_channels, out_size[0], out_size[1]])?;
    Ok(redroc_ops::conv_transpose(launch.hip(), &x, &weight, window, &mut out)?)
}

enum Pooling {
    Max,
    Average,
}

fn pool2d(launch: &Launch, dtype: DType, pooling: Pooling) -> Result<()> {
    let [_count, window_height, window_width, vertical_stride, horizontal_stride, sizes, x, out] = launch.args()?;
    let [x] = Operands::Images.images(dtype, sizes, [x])?;
    let window_size = size_pair(window_height, window_width)?;
    let window = Window::new(window_size).stride(size_pair(vertical_stride, horizontal_stride)?);

    let [out_height, out_width] = window.positions([x.shape()[2], x.shape()[3]])?;
    let mut out = out.dense_mut(dtype, &[x.shape()[0], x.shape()[1], out_height, out_width])?;
    let pool = match pooling {
        Pooling::Max => redroc_ops::max_pool,
        Pooling::Average => redroc_ops::avg_pool,
    };
    Ok(pool(launch.hip(), &x, window, &mut out)?)
}

/// The two scales are not read, since candle always passes the ratios of the input's and the output's lengths.
fn upsample_nearest2d(launch: &Launch, dtype: DType) -> Result<()> {
    let [out_height, out_width, _height_scale, _width_scale, sizes, x, out] = launch.args()?;
    resize(launch, dtype, Resampling::Nearest, [out_height, out_width, sizes, x, out])
}

fn upsample_bilinear2d(launch: &Launch, dtype: DType) -> Result<()> {
    let [
        out_width,
        out_height,
        align_corners,
        has_height_scale,
        height_scale,
        has_width_scale,
        width_scale,
        sizes,
        x,
        out,
    ] = launch.args()?;
    let scales = [optional_float(has_height_scale, height_scale)?, optional_float(has_width_scale, width_scale)?];
    let resampling =
        if align_corners.flag()? { Resampling::BilinearAlignCorners } else { Resampling::Bilinear { scales } };
    resize(launch, dtype, resampling, [out_height, out_width, sizes, x, out])
}

/// candle passes an `Option<f64>` as a flag and a float.
fn optional_float(is_some: Arg, value: Arg) -> Result<Option<f64>> {
    let is_some = is_some.flag()?;
    let value = value.float()?;
    Ok(is_some.then_some(value))
}

fn resize(launch: &Launch, dtype: DType, resampling: Resampling, args: [Arg; 5]) -> Result<()> {
    let [out_height, out_width, sizes, x, out] = args;
    let [x] = Operands::Images.images(dtype, sizes, [x])?;
    let mut out = out.dense_mut(dtype, &[x.shape()[0], x.shape()[1], out_height.size()?, out_width.size()?])?;
    Ok(redroc_ops::resize(launch.hip(), &x, resampling, &mut out)?)
}
