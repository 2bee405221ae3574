//! Reading and writing by index.
//!
//! candle folds each tensor into three axes, with the indexed one in the middle. The highest value
//! of an index's type stands for no element.

use redroc_ops::{DType, Indices};

use super::{Adapter, adapter, typed};
use crate::Result;
use crate::launch::Arg;

pub(crate) fn gather(name: &str) -> Option<Adapter> {
    let (stem, dtype) = typed(name)?;
    match typed(stem)? {
        ("is", index_type) => adapter(move |launch| {
            let [_count, rank, sizes, indices, x, out, left, length, picked, right] = launch.args()?;
            let [list] = sizes.layouts(rank.size()?)?;
            let left = left.size()?;
            let right = right.size()?;
            let indices = indices.tensor(index_type, list)?;
            let x = x.dense(dtype, &[left, length.size()?, right])?;
            let mut out = out.dense_mut(dtype, &[left, picked.size()?, right])?;
            Ok(redroc_ops::index_select(launch.hip(), &x, Indices::new(&indices, 1).padded(), &mut out)?)
        }),
        ("gather", index_type) => adapter(move |launch| {
            let [count, indices, x, out, left, length, picked, right] = launch.args()?;
            let count = count.size()?;
            let picked = picked.size()?;
            let right = right.size()?;
            // The indices may be shorter than `x` along the first axis.
            let shape = [count.checked_div(picked.saturating_mul(right)).unwrap_or(0), picked, right];
            let indices = indices.dense(index_type, &shape)?;
            let x = x.dense(dtype, &[left.size()?, length.size()?, right])?;
            ensure!(indices.layout().len() == count, "the indices must be as long as `x` along the later axes");
            let mut out = out.dense_mut(dtype, &shape)?;
            Ok(redroc_ops::gather(launch.hip(), &x, Indices::new(&indices, 1).padded(), &mut out)?)
        }),
        _ => None,
    }
}

/// The shapes of the source and of the target.
fn shapes([left, given, length, right]: [Arg; 4]) -> Result<[[usize; 3]; 2]> {
    let left = left.size()?;
    let right = right.size()?;
    Ok([[left, given.size()?, right], [left, length.size()?, right]])
}

pub(crate) fn scatter(name: &str) -> Option<Adapter> {
    let (stem, dtype) = typed(name)?;
    let (stem, index_type) = typed(stem)?;
    let write = match stem {
        "s" => redroc_ops::scatter,
        "sa" => redroc_ops::scatter_add,
        "ia" => return index_add(index_type, dtype),
        _ => return None,
    };
    adapter(move |launch| {
        let [indices, source, target, left, given, length, right] = launch.args()?;
        let [from, to] = shapes([left, given, length, right])?;
        let indices = indices.dense(index_type, &from)?;
        let source = source.dense(dtype, &from)?;
        Ok(write(launch.hip(), &source, Indices::new(&indices, 1).padded(), &mut target.dense_mut(dtype, &to)?)?)
    })
}

fn index_add(index_type: DType, dtype: DType) -> Option<Adapter> {
    adapter(move |launch| {
        let [indices, count, source, target, left, given, length, right] = launch.args()?;
        let [from, to] = shapes([left, given, length, right])?;
        let indices = indices.dense(index_type, &[count.size()?])?;
        let source = source.dense(dtype, &from)?;
        let mut target = target.dense_mut(dtype, &to)?;
        Ok(redroc_ops::index_add(launch.hip(), &source, Indices::new(&indices, 1).padded(), &mut target)?)
    })
}
