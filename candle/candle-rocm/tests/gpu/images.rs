//! Tests convolution, pooling and upsampling where the height and the width differ, and rotary embeddings, against
//! candle's CPU backend.
//!
//! `agrees` runs an operation on both devices, and allows each element an error of `tolerance·max(1, |expected|)`. The
//! inputs from `sample` are small multiples of 1/8, so their sums and products are exact and often need no tolerance.
//! Sizes are arbitrary unless a comment explains them.

use candle_nn::rotary_emb::{rope, rope_i, rope_thd};

use crate::*;

/// Two images of three channels, 7 high and 10 wide, as a view of a `[2, 12, 7, 3]` tensor. The view skips two of the
/// 12 columns and reorders the axes, so it is not contiguous.
fn images(buffer: Tensor) -> Result<Tensor> {
    buffer.narrow(1, 1, 10)?.permute((0, 3, 2, 1))
}

#[test]
fn pooling_and_upsampling_tell_height_from_width() {
    let buffer = &sample(&[2, 12, 7, 3]);
    // The pairs are the window's size and its stride, each as (height, width).
    agrees([buffer], 0.0, |[x]| images(x)?.max_pool2d_with_stride((2, 3), (1, 2)));
    // A mean or an interpolation is not exact. 1e-6 allows about eight times `f32::EPSILON`.
    agrees([buffer], 1e-6, |[x]| images(x)?.avg_pool2d_with_stride((3, 2), (2, 1)));
    agrees([buffer], 0.0, |[x]| images(x)?.upsample_nearest2d(16, 9));
    for aligned in [false, true] {
        agrees([buffer], 1e-6, |[x]| images(x)?.upsample_bilinear2d(16, 9, aligned));
        agrees([buffer], 1e-6, |[x]| images(x)?.upsample_bilinear2d_with_scale(1.5, 0.75, aligned));
    }
}

#[test]
fn convolutions_take_padding_stride_and_dilation() {
    let buffer = &sample(&[2, 12, 7, 3]);
    let filters = &sample(&[3, 3, 2, 4]);
    // The sums of `sample` are exact in any order, so the tolerance of 1e-5 is only a margin.
    // Padding 2, stride 3, dilation 2 and one group.
    agrees([buffer, filters], 1e-5, |[x, w]| images(x)?.conv2d(&w, 2, 3, 2, 1));
    // Padding 2, output padding 1, stride 3 and dilation 2. The one-dimensional calls below take the same numbers.
    agrees([buffer, filters], 1e-5, |[x, w]| images(x)?.conv_transpose2d(&w, 2, 1, 3, 2));

    let sequences = &sample(&[2, 3, 11]);
    let filters = &sample(&[3, 3, 4]);
    agrees([sequences, filters], 1e-5, |[x, w]| x.conv1d(&w, 2, 3, 2, 1));
    agrees([sequences, filters], 1e-5, |[x, w]| x.conv_transpose1d(&w, 2, 1, 3, 2, 1));
    // With contiguous filters and no padding or dilation, candle computes a matrix product and adds up its patches
    // (`col2im`). On the CPU that product is wrong past a batch's first item, so there the filters are made strided,
    // which sends candle down its direct path.
    agrees([sequences, filters], 1e-5, |[x, w]| {
        let w = if w.device().is_cpu() { w.t()?.contiguous()?.t()? } else { w };
        // No padding or output padding, stride 3, dilation 1 and one group.
        x.conv_transpose1d(&w, 0, 0, 3, 1, 1)
    });
}

#[test]
fn a_batch_may_share_its_rotations_or_not() {
    // `x` is [batch, heads, positions, 16], and a table is [positions, 8 pairs], with or without a batch axis. The
    // second table is not a true sine, so that the products stay exact. `rope_thd` takes positions before heads.
    for table in [&[5, 8][..], &[2, 5, 8]] {
        let cos = sample(table);
        let inputs = [&sample(&[2, 3, 5, 16]), &cos, &(1.0 - &cos).unwrap()];
        agrees(inputs, 0.0, |[x, cos, sin]| rope(&x, &cos, &sin));
        agrees(inputs, 0.0, |[x, cos, sin]| rope_i(&x, &cos, &sin));
        agrees(inputs, 0.0, |[x, cos, sin]| rope_thd(&x.reshape((2, 5, 3, 16))?, &cos, &sin));
    }
}
