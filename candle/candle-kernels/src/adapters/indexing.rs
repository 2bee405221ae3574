//! Runs candle's kernels that read and write by index, whose names are `OPERATION_INDEXTYPE_TYPE`. Each has an
//! [adapter](super): a host function that checks candle's arguments and calls `redroc-ops`.
//!
//! candle folds each tensor into three axes, `[left, length, right]`. The middle one is the indexed
//! axis; `left` is the product of the axes before it, and `right` of the axes after it.
//!
//! In candle, the highest value of the index type is *padding*, which stands for no element: reading there gives zero,
//! and writing does nothing.

use redroc_ops::{DType, Indices, Tensor};

use super::{Adapter, immediate, split_dtype};
use crate::launch::{Arg, Launch};
use crate::{Result, ensure};

/// `is` (index select), `gather`, `s` (scatter), `sa` (scatter and add) and `ia` (index add).
pub(crate) fn find(name: &str) -> Option<Adapter> {
    let (stem, dtype) = split_dtype(name)?;
    let (operation, index_type) = split_dtype(stem)?;
    match operation {
        "is" => immediate(move |launch| index_select(launch, index_type, dtype)),
        "gather" => immediate(move |launch| gather(launch, index_type, dtype)),
        "s" => immediate(move |launch| scatter(launch, index_type, dtype, Update::Overwrite)),
        "sa" => immediate(move |launch| scatter(launch, index_type, dtype, Update::Add)),
        "ia" => immediate(move |launch| index_add(launch, index_type, dtype)),
        _ => None,
    }
}

/// Indices into the middle axis, with candle's padding.
fn along_middle_axis<'a>(indices: &'a Tensor<'a>) -> Indices<'a> {
    Indices::new(indices, 1).padded()
}

/// Picks whole slices by a list of indices: `out[l][i][r] = x[l][indices[i]][r]`. `rank` is the list's number of axes,
/// and `sizes` holds its shape and strides.
fn index_select(launch: &Launch, index_type: DType, dtype: DType) -> Result<()> {
    let [_count, rank, sizes, indices, x, out, left, x_length, out_length, right] = launch.args()?;
    let [indices_layout] = sizes.layouts(rank.size()?)?;
    let left = left.size()?;
    let right = right.size()?;

    let indices = indices.tensor(index_type, indices_layout)?;
    let x = x.dense(dtype, &[left, x_length.size()?, right])?;
    let mut out = out.dense_mut(dtype, &[left, out_length.size()?, right])?;
    Ok(redroc_ops::index_select(launch.hip(), &x, along_middle_axis(&indices), &mut out)?)
}

/// Picks single elements: `out[l][i][r] = x[l][indices[l][i][r]][r]`. The output has the shape of the indices, and
/// `count` elements.
fn gather(launch: &Launch, index_type: DType, dtype: DType) -> Result<()> {
    let [count, indices, x, out, x_left, x_length, out_length, right] = launch.args()?;
    let count = count.size()?;
    let out_length = out_length.size()?;
    let right = right.size()?;
    // The indices may be shorter than `x` along the first axis, so their own `left` follows from `count`.
    let out_left = count.checked_div(out_length.saturating_mul(right)).unwrap_or(0);
    let out_shape = [out_left, out_length, right];

    let indices = indices.dense(index_type, &out_shape)?;
    let x = x.dense(dtype, &[x_left.size()?, x_length.size()?, right])?;
    // `right` is that of `x`. If it does not divide `count`, the indices must have another length along a later axis.
    ensure!(indices.layout().len() == count, "the indices must be as long as `x` along the later axes");
    let mut out = out.dense_mut(dtype, &out_shape)?;
    Ok(redroc_ops::gather(launch.hip(), &x, along_middle_axis(&indices), &mut out)?)
}

/// What a scatter does to an element of its target.
enum Update {
    Overwrite,
    Add,
}

/// Writes single elements: `source[l][i][r]` goes to `target[l][indices[l][i][r]][r]`.
fn scatter(launch: &Launch, index_type: DType, dtype: DType, update: Update) -> Result<()> {
    let [indices, source, target, left, source_length, target_length, right] = launch.args()?;
    let source_shape = folded_shape(left, source_length, right)?;
    let target_shape = folded_shape(left, target_length, right)?;

    let indices = indices.dense(index_type, &source_shape)?;
    let source = source.dense(dtype, &source_shape)?;
    let mut target = target.dense_mut(dtype, &target_shape)?;
    let write = match update {
        Update::Overwrite => redroc_ops::scatter,
        Update::Add => redroc_ops::scatter_add,
    };
    Ok(write(launch.hip(), &source, along_middle_axis(&indices), &mut target)?)
}

/// Adds whole slices by a list of indices: `target[l][indices[i]][r] += source[l][i][r]`.
fn index_add(launch: &Launch, index_type: DType, dtype: DType) -> Result<()> {
    let [indices, index_count, source, target, left, source_length, target_length, right] = launch.args()?;
    let source_shape = folded_shape(left, source_length, right)?;
    let target_shape = folded_shape(left, target_length, right)?;

    let indices = indices.dense(index_type, &[index_count.size()?])?;
    let source = source.dense(dtype, &source_shape)?;
    let mut target = target.dense_mut(dtype, &target_shape)?;
    Ok(redroc_ops::index_add(launch.hip(), &source, along_middle_axis(&indices), &mut target)?)
}

fn folded_shape(left: Arg, length: Arg, right: Arg) -> Result<[usize; 3]> {
    Ok([left.size()?, length.size()?, right.size()?])
}
