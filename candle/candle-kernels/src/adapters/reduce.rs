//! Submits candle's sums, minima and maxima, and the indices of minima and maxima. Each kernel has an
//! [adapter](super): a closure that checks candle's arguments.
//!
//! candle moves the reduced axes to the end of the input's layout, with their strides. It does not say
//! how many axes those are, only how many elements go into each output, so the adapter works that out.

use redroc_fusion::Kind;
use redroc_ops::{DType, Reduction};

use super::{Adapter, adapter, split_dtype};
use crate::Result;

/// `fast_sum_TYPE`, `fast_argmax_TYPE` and the like.
pub(crate) fn find(name: &str) -> Option<Adapter> {
    let (stem, dtype) = split_dtype(name)?;
    let (reduction, out_dtype) = match stem {
        "fast_sum" | "fast_sum_small" => (Reduction::Sum, dtype),
        "fast_min" => (Reduction::Min, dtype),
        "fast_max" => (Reduction::Max, dtype),
        "fast_argmin" => (Reduction::ArgMin, DType::U32),
        "fast_argmax" => (Reduction::ArgMax, DType::U32),
        _ => return None,
    };
    // For `fast_sum_small`, the argument `count` is the number of outputs. For the others it is the number of inputs.
    let count_is_of_outputs = stem == "fast_sum_small";

    adapter(move |launch| {
        // `group_len` elements go into each output. `sizes` holds the input's shape and strides along its `rank` axes.
        let [count, group_len, rank, sizes, x, out] = launch.args()?;
        let [layout] = sizes.layouts(rank.size()?)?;
        let count = count.size()?;
        let group_len = group_len.size()?;
        let outputs = if count_is_of_outputs { count } else { count.checked_div(group_len).unwrap_or(0) };

        let shape = layout.shape();
        let first_reduced = first_reduced_axis(shape, outputs, group_len)?;
        let out = out.dense_operand(out_dtype, &shape[..first_reduced])?;
        launch.submit(Kind::Reduce(reduction), [x.operand(dtype, layout)?], out)
    })
}

/// Where to split `shape` so that the leading axes have `outputs` elements and the others have `group_len`.
fn first_reduced_axis(shape: &[usize], outputs: usize, group_len: usize) -> Result<usize> {
    for axis in 0..=shape.len() {
        let (kept, reduced) = shape.split_at(axis);
        if kept.iter().product::<usize>() == outputs && reduced.iter().product::<usize>() == group_len {
            return Ok(axis);
        }
    }
    Err(format!("the shape {shape:?} is not {outputs} groups of {group_len} elements").into())
}
