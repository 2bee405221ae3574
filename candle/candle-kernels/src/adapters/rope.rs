//! Rotary embeddings, of dense tensors.
//!
//! The last argument is the number of elements in one item of the batch if each item has its own
//! cosines and sines, and otherwise 0.

use redroc_ops::{DType, Pairing};

use super::{Adapter, adapter, typed};
use crate::Result;
use crate::launch::{Arg, Launch};

/// The cosines and the sines are shared along some axes.
fn turn(
    launch: &Launch,
    dtype: DType,
    pairing: Pairing,
    shape: [usize; 4],
    shared: &[usize],
    buffers: [Arg; 4],
) -> Result<()> {
    let [x, cos, sin, out] = buffers;
    let mut table = shape;
    shared.iter().for_each(|&axis| table[axis] = 1);
    table[3] /= 2;
    let x = x.dense(dtype, &shape)?;
    let mut out = out.dense_mut(dtype, &shape)?;
    Ok(redroc_ops::rope(launch.hip(), &x, [&cos.dense(dtype, &table)?, &sin.dense(dtype, &table)?], pairing, &mut out)?)
}

/// The shape `[tables, heads, tokens, width]`, from the heads of the whole batch and the elements of one.
fn heads_first([heads, each, width, item]: [Arg; 4]) -> Result<[usize; 4]> {
    let heads = heads.size()?;
    let each = each.size()?;
    let width = width.size()?;
    let sharing = item.size()?.checked_div(each).filter(|&heads| heads > 0).unwrap_or(heads);
    let shape = [heads.checked_div(sharing).unwrap_or(0), sharing, each.checked_div(width).unwrap_or(0), width];
    ensure!(
        shape[0] * sharing == heads && shape[2] * width == each,
        "{heads} heads of {each} elements do not have the shape {shape:?}"
    );
    Ok(shape)
}

pub(crate) fn find(name: &str) -> Option<Adapter> {
    match typed(name)? {
        ("rope", dtype) => adapter(move |launch| {
            let [buffers @ .., heads, each, width, item] = launch.args::<8>()?;
            turn(launch, dtype, Pairing::Halves, heads_first([heads, each, width, item])?, &[1], buffers)
        }),
        // Pairs of neighbours need no width: all of a head's tokens are one row.
        ("rope_i", dtype) => adapter(move |launch| {
            let [buffers @ .., heads, each, item] = launch.args::<7>()?;
            turn(launch, dtype, Pairing::Neighbours, heads_first([heads, each, each, item])?, &[1], buffers)
        }),
        ("rope_thd", dtype) => adapter(move |launch| {
            let [buffers @ .., batch, tokens, heads, width, item] = launch.args::<9>()?;
            let shape = [batch.size()?, tokens.size()?, heads.size()?, width.size()?];
            turn(launch, dtype, Pairing::Halves, shape, if item.size()? == 0 { &[0, 2] } else { &[2] }, buffers)
        }),
        _ => None,
    }
}
