//! Sums, extremes and their indices.

use redroc_ops::{DType, Reduction, reduce};
use smallvec::SmallVec;

use super::{Adapter, adapter, typed};

pub(crate) fn find(name: &str) -> Option<Adapter> {
    let (stem, dtype) = typed(name)?;
    let (reduction, result) = match stem {
        "fast_sum" | "fast_sum_small" => (Reduction::Sum, dtype),
        "fast_min" => (Reduction::Min, dtype),
        "fast_max" => (Reduction::Max, dtype),
        "fast_argmin" => (Reduction::ArgMin, DType::U32),
        "fast_argmax" => (Reduction::ArgMax, DType::U32),
        _ => return None,
    };
    let counts_outputs = stem == "fast_sum_small";
    adapter(move |launch| {
        let [count, each, rank, sizes, x, out] = launch.args()?;
        let [layout] = sizes.layouts(rank.size()?)?;
        let count = count.size()?;
        let each = each.size()?;
        let outputs = if counts_outputs { count } else { count.checked_div(each).unwrap_or(0) };

        // candle has moved the reduced axes to the end, with their strides, and says only how many
        // elements they have.
        let shape = layout.shape();
        let splits_at = |&axis: &usize| {
            let (kept, reduced) = shape.split_at(axis);
            kept.iter().product::<usize>() == outputs && reduced.iter().product::<usize>() == each
        };
        let kept = (0..=shape.len()).find(splits_at);
        let kept = kept.ok_or_else(|| format!("the shape {shape:?} is not {outputs} groups of {each} elements"))?;
        let axes: SmallVec<[usize; 6]> = (kept..shape.len()).collect();
        let mut out = out.dense_mut(result, &shape[..kept])?;
        Ok(reduce(launch.hip(), reduction, &x.tensor(dtype, layout)?, &axes, &mut out)?)
    })
}
