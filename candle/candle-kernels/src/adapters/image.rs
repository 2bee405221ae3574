//! The parts of convolutions, pooling and upsampling.
//!
//! A sequence becomes an image of height 1. candle convolves through `im2col`, unless it is built
//! with cuDNN, so its direct kernels are not here.

use redroc_ops::{DType, Resampling, Tensor, Window};

use super::{Adapter, adapter, typed};
use crate::Result;
use crate::launch::{Arg, Launch, strided};

/// `N` tensors of this rank, 3 or 4, as images. Each is passed as its shape and then its strides.
fn images<'a, const N: usize>(dtype: DType, rank: usize, sizes: Arg, buffers: [Arg<'a>; N]) -> Result<[Tensor<'a>; N]> {
    let image = |(buffer, sizes): (Arg<'a>, &[usize])| {
        let layout = strided(&sizes[..rank], &sizes[rank..])?;
        buffer.tensor(dtype, if rank == 3 { layout.insert_axis(2)? } else { layout })
    };
    let all = buffers.into_iter().zip(sizes.sizes(2 * rank * N)?.chunks(2 * rank)).map(image);
    Ok(all.collect::<Result<smallvec::SmallVec<[_; N]>>>()?.into_inner().expect("there are N"))
}

fn pair([first, second]: [Arg; 2]) -> Result<[usize; 2]> {
    Ok([first.size()?, second.size()?])
}

/// candle has one stride, padding and dilation for all the axes that its window slides along.
fn window(rank: usize, size: [usize; 2], [stride, padding, dilation]: [Arg; 3]) -> Result<Window> {
    let padding = [if rank == 3 { 0 } else { padding.size()? }, padding.size()?];
    Ok(Window::new(size).stride([stride.size()?; 2]).padding(padding).dilation([dilation.size()?; 2]))
}

fn unfold(launch: &Launch, x: &Tensor, window: Window, [positions, size]: [[usize; 2]; 2], out: Arg) -> Result<()> {
    let shape = [x.shape()[0], positions[0], positions[1], x.shape()[1], size[0], size[1]];
    Ok(redroc_ops::unfold(launch.hip(), x, window, &mut out.dense_mut(x.dtype(), &shape)?)?)
}

/// The arguments that both ranks end with. The output padding is already in the output's lengths.
fn conv_transpose(
    launch: &Launch,
    dtype: DType,
    rank: usize,
    [height, width]: [usize; 2],
    rest: [Arg; 8],
) -> Result<()> {
    let [stride, padding, _output_padding, dilation, sizes, x, weight, out] = rest;
    let [x, weight] = images(dtype, rank, sizes, [x, weight])?;
    let window = window(rank, [weight.shape()[2], weight.shape()[3]], [stride, padding, dilation])?;
    let mut out = out.dense_mut(dtype, &[x.shape()[0], weight.shape()[1], height, width])?;
    Ok(redroc_ops::conv_transpose(launch.hip(), &x, &weight, window, &mut out)?)
}

fn resize(
    launch: &Launch,
    dtype: DType,
    resampling: Resampling,
    [height, width, sizes, x, out]: [Arg; 5],
) -> Result<()> {
    let [x] = images(dtype, 4, sizes, [x])?;
    let mut out = out.dense_mut(dtype, &[x.shape()[0], x.shape()[1], height.size()?, width.size()?])?;
    Ok(redroc_ops::resize(launch.hip(), &x, resampling, &mut out)?)
}

pub(crate) fn find(name: &str) -> Option<Adapter> {
    let (stem, dtype) = typed(name)?;
    match stem {
        "im2col1d" => adapter(move |launch| {
            let [_count, positions, taps, stride, padding, dilation, sizes, x, out] = launch.args()?;
            let [x] = images(dtype, 3, sizes, [x])?;
            let size = [1, taps.size()?];
            unfold(launch, &x, window(3, size, [stride, padding, dilation])?, [[1, positions.size()?], size], out)
        }),
        "im2col" => adapter(move |launch| {
            let [_count, down, across, height, width, stride, padding, dilation, sizes, x, out] = launch.args()?;
            let [x] = images(dtype, 4, sizes, [x])?;
            let size = pair([height, width])?;
            unfold(launch, &x, window(4, size, [stride, padding, dilation])?, [pair([down, across])?, size], out)
        }),
        "col2im1d" => adapter(move |launch| {
            let [count, length, positions, channels, taps, stride, patches, out] = launch.args()?;
            let [length, channels] = pair([length, channels])?;
            let taps = taps.size()?;
            let batch = count.size()?.checked_div(length.saturating_mul(channels)).unwrap_or(0);
            let patches = patches.dense(dtype, &[batch, 1, positions.size()?, channels, 1, taps])?;
            let mut out = out.dense_mut(dtype, &[batch, channels, 1, length])?;
            Ok(redroc_ops::fold(launch.hip(), &patches, Window::new([1, taps]).stride([1, stride.size()?]), &mut out)?)
        }),
        "conv_transpose1d" => adapter(move |launch| {
            let [_count, length, rest @ ..] = launch.args::<10>()?;
            conv_transpose(launch, dtype, 3, [1, length.size()?], rest)
        }),
        "conv_transpose2d" => adapter(move |launch| {
            let [_count, width, height, rest @ ..] = launch.args::<11>()?;
            conv_transpose(launch, dtype, 4, pair([height, width])?, rest)
        }),
        "max_pool2d" | "avg_pool2d" => {
            let pool = if stem == "max_pool2d" { redroc_ops::max_pool } else { redroc_ops::avg_pool };
            adapter(move |launch| {
                let [_count, height, width, down, across, sizes, x, out] = launch.args()?;
                let [x] = images(dtype, 4, sizes, [x])?;
                let window = Window::new(pair([height, width])?).stride(pair([down, across])?);
                let [height, width] = window.positions([x.shape()[2], x.shape()[3]])?;
                let mut out = out.dense_mut(dtype, &[x.shape()[0], x.shape()[1], height, width])?;
                Ok(pool(launch.hip(), &x, window, &mut out)?)
            })
        }
        // Its scales are always the ratios of the lengths.
        "upsample_nearest2d" => adapter(move |launch| {
            let [height, width, _, _, sizes, x, out] = launch.args()?;
            resize(launch, dtype, Resampling::Nearest, [height, width, sizes, x, out])
        }),
        "upsample_bilinear2d" => adapter(move |launch| {
            let [width, height, aligned, has_down, down, has_across, across, sizes, x, out] = launch.args()?;
            let scales = [has_down.flag()?.then_some(down.float()?), has_across.flag()?.then_some(across.float()?)];
            let resampling =
                if aligned.flag()? { Resampling::BilinearAlignCorners } else { Resampling::Bilinear { scales } };
            resize(launch, dtype, resampling, [height, width, sizes, x, out])
        }),
        _ => None,
    }
}
