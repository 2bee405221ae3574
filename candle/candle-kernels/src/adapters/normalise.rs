//! Softmax and the norms, along the last axis. The number of rows is only in the grid.

use redroc_ops::{DType, Tensor, TensorMut, layer_norm, rms_norm, softmax};

use super::{Adapter, adapter, typed};
use crate::Result;
use crate::launch::{Arg, Launch};

fn rows<'a>(launch: &Launch, dtype: DType, [x, out, columns]: [Arg<'a>; 3]) -> Result<(Tensor<'a>, TensorMut<'a>)> {
    let shape = [launch.config.grid_dim.0 as usize, columns.size()?];
    Ok((x.dense(dtype, &shape)?, out.dense_mut(dtype, &shape)?))
}

pub(crate) fn find(name: &str) -> Option<Adapter> {
    match typed(name)? {
        ("softmax", dtype) => adapter(move |launch| {
            let (x, mut out) = rows(launch, dtype, launch.args()?)?;
            Ok(softmax(launch.hip(), &x, 1, &mut out)?)
        }),
        ("rmsnorm", dtype) => adapter(move |launch| {
            let [x, out, weight, columns, _block, epsilon] = launch.args()?;
            let (x, mut out) = rows(launch, dtype, [x, out, columns])?;
            let weight = weight.dense(dtype, &x.shape()[1..])?;
            Ok(rms_norm(launch.hip(), &x, Some(&weight), epsilon.float()?, &mut out)?)
        }),
        ("layernorm", dtype) => adapter(move |launch| {
            let [x, out, weight, bias, columns, _block, epsilon] = launch.args()?;
            let (x, mut out) = rows(launch, dtype, [x, out, columns])?;
            let weight = weight.dense(dtype, &x.shape()[1..])?;
            let bias = bias.dense(dtype, &x.shape()[1..])?;
            Ok(layer_norm(launch.hip(), &x, Some(&weight), Some(&bias), epsilon.float()?, &mut out)?)
        }),
        _ => None,
    }
}
