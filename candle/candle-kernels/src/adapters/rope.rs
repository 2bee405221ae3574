//! Submits candle's rotary position embeddings (RoPE) of contiguous tensors. Each kernel has an [adapter](super): a
//! closure that checks candle's arguments.
//!
//! RoPE pairs up the elements of each head, and rotates each pair by an angle that depends on the token. Two *tables*
//! hold the angles' cosines and sines. All heads share the tables, and the items of a batch may share them too. A head
//! has `width` elements for each token. `Pairing::Halves` pairs element `i` with `i + width/2`, and
//! `Pairing::Neighbours` pairs `2i` with `2i + 1`.
//!
//! Each kernel's first four arguments are the buffers `x`, `cos`, `sin` and `out`. Its last is
//! `batch_stride`: the number of elements in one item of the batch if each item has its own tables,
//! and otherwise 0.

use redroc_fusion::Kind;
use redroc_ops::{DType, Pairing};

use super::{Adapter, adapter, split_dtype};
use crate::launch::{Arg, Launch};
use crate::{Result, ensure};

/// `rope_TYPE`, `rope_i_TYPE` (interleaved pairs) and `rope_thd_TYPE` (tokens before heads).
pub(crate) fn find(name: &str) -> Option<Adapter> {
    match split_dtype(name)? {
        ("rope", dtype) => adapter(move |launch| {
            let [buffers @ .., total_heads, head_len, width, batch_stride] = launch.args::<8>()?;
            let shape = heads_first_shape(total_heads, head_len, width, batch_stride)?;
            // The tables are broadcast along axis 1, the heads, here and in `rope_i`.
            rotate(launch, dtype, Pairing::Halves, shape, &[1], buffers)
        }),
        ("rope_i", dtype) => adapter(move |launch| {
            let [buffers @ .., total_heads, head_len, batch_stride] = launch.args::<7>()?;
            // candle passes no width, and neighbouring pairs need none: all of a head's tokens count as one row.
            let shape = heads_first_shape(total_heads, head_len, head_len, batch_stride)?;
            rotate(launch, dtype, Pairing::Neighbours, shape, &[1], buffers)
        }),
        ("rope_thd", dtype) => adapter(move |launch| {
            let [buffers @ .., batch, tokens, heads, width, batch_stride] = launch.args::<9>()?;
            let shape = [batch.size()?, tokens.size()?, heads.size()?, width.size()?];
            let batch_shares_tables = batch_stride.size()? == 0;
            // Axis 0 is the batch, and axis 2 the heads.
            let shared_axes: &[usize] = if batch_shares_tables { &[0, 2] } else { &[2] };
            rotate(launch, dtype, Pairing::Halves, shape, shared_axes, buffers)
        }),
        _ => None,
    }
}

/// The shape `[tables, heads, tokens, width]`, in which `heads` counts the heads that share one pair of tables.
///
/// `total_heads` counts the heads of the whole batch, and `head_len` is `tokens * width`.
fn heads_first_shape(total_heads: Arg, head_len: Arg, width: Arg, batch_stride: Arg) -> Result<[usize; 4]> {
    let total_heads = total_heads.size()?;
    let head_len = head_len.size()?;
    let width = width.size()?;

    // A `batch_stride` of 0 gives 0 here. All the batch's heads then share one pair of tables.
    let heads_per_item = batch_stride.size()?.checked_div(head_len).unwrap_or(0);
    let heads = if heads_per_item == 0 { total_heads } else { heads_per_item };
    let tables = total_heads.checked_div(heads).unwrap_or(0);
    let tokens = head_len.checked_div(width).unwrap_or(0);

    let shape = [tables, heads, tokens, width];
    ensure!(
        tables * heads == total_heads && tokens * width == head_len,
        "{total_heads} heads of {head_len} elements do not have the shape {shape:?}"
    );
    Ok(shape)
}

/// Rotates a tensor of this shape. The tables are broadcast along `shared_axes`.
fn rotate(
    launch: &Launch,
    dtype: DType,
    pairing: Pairing,
    shape: [usize; 4],
    shared_axes: &[usize],
    [x, cos, sin, out]: [Arg; 4],
) -> Result<()> {
    let mut table_shape = shape;
    for &axis in shared_axes {
        table_shape[axis] = 1;
    }
    // A table has one entry for each pair of elements.
    table_shape[3] /= 2;

    let x = x.dense_operand(dtype, &shape)?;
    let out = out.dense_operand(dtype, &shape)?;
    let cos = cos.dense_operand(dtype, &table_shape)?;
    let sin = sin.dense_operand(dtype, &table_shape)?;
    launch.submit(Kind::Rotate(pairing), [x, cos, sin], out)
}
