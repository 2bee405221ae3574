//! Runs candle's softmax, RMS norm and layer norm, which work along the rows of a contiguous matrix. Each has an
//! [adapter](super): a closure that checks candle's arguments and calls `redroc-ops`.
//!
//! candle passes only the number of columns. The grid that it asks for has one workgroup for each row, so the grid's
//! width gives the number of rows. That grid is never launched: `redroc-ops` plans its own.

use redroc_ops::{DType, Tensor, TensorMut, layer_norm, rms_norm, softmax};

use super::{Adapter, adapter, split_dtype};
use crate::Result;
use crate::launch::{Arg, Launch};

/// The input and the output, as matrices.
fn matrices<'a>(launch: &Launch, dtype: DType, [x, out, columns]: [Arg<'a>; 3]) -> Result<(Tensor<'a>, TensorMut<'a>)> {
    let shape = [launch.grid_width(), columns.size()?];
    Ok((x.dense(dtype, &shape)?, out.dense_mut(dtype, &shape)?))
}

/// `softmax_TYPE`, `rmsnorm_TYPE` and `layernorm_TYPE`.
pub(crate) fn find(name: &str) -> Option<Adapter> {
    match split_dtype(name)? {
        ("softmax", dtype) => adapter(move |launch| {
            let [x, out, columns] = launch.args()?;
            let (x, mut out) = matrices(launch, dtype, [x, out, columns])?;
            let last_axis = 1;
            Ok(softmax(launch.hip(), &x, last_axis, &mut out)?)
        }),
        ("rmsnorm", dtype) => adapter(move |launch| {
            let [x, out, weight, columns, _workgroup_size, epsilon] = launch.args()?;
            let (x, mut out) = matrices(launch, dtype, [x, out, columns])?;
            // The weight has one element for each column.
            let weight = weight.dense(dtype, &x.shape()[1..])?;
            Ok(rms_norm(launch.hip(), &x, Some(&weight), epsilon.float()?, &mut out)?)
        }),
        ("layernorm", dtype) => adapter(move |launch| {
            let [x, out, weight, bias, columns, _workgroup_size, epsilon] = launch.args()?;
            let (x, mut out) = matrices(launch, dtype, [x, out, columns])?;
            let weight = weight.dense(dtype, &x.shape()[1..])?;
            let bias = bias.dense(dtype, &x.shape()[1..])?;
            Ok(layer_norm(launch.hip(), &x, Some(&weight), Some(&bias), epsilon.float()?, &mut out)?)
        }),
        _ => None,
    }
}
