//! Submits candle's softmax, RMS norm and layer norm, which work along the rows of a contiguous matrix. Each has an
//! [adapter](super): a closure that checks candle's arguments.
//!
//! candle passes only the number of columns. The grid that it asks for has one workgroup for each row, so the grid's
//! width gives the number of rows. That grid is never launched: `redroc-ops` plans its own.

use redroc_fusion::{Kind, Operand};
use redroc_ops::DType;

use super::{Adapter, adapter, split_dtype};
use crate::Result;
use crate::launch::{Arg, Launch};

/// The input and the output, as matrices.
fn matrices(launch: &Launch, dtype: DType, [x, out, columns]: [Arg; 3]) -> Result<(Operand, Operand)> {
    let shape = [launch.grid_width(), columns.size()?];
    Ok((x.dense_operand(dtype, &shape)?, out.dense_operand(dtype, &shape)?))
}

/// `softmax_TYPE`, `rmsnorm_TYPE` and `layernorm_TYPE`.
pub(crate) fn find(name: &str) -> Option<Adapter> {
    match split_dtype(name)? {
        ("softmax", dtype) => adapter(move |launch| {
            let [x, out, columns] = launch.args()?;
            let (x, out) = matrices(launch, dtype, [x, out, columns])?;
            launch.submit(Kind::Softmax, [x], out)
        }),
        ("rmsnorm", dtype) => adapter(move |launch| {
            let [x, out, weight, columns, _workgroup_size, epsilon] = launch.args()?;
            let (x, out) = matrices(launch, dtype, [x, out, columns])?;
            // The weight has one element for each column.
            let weight = weight.dense_operand(dtype, &[columns.size()?])?;
            launch.submit(Kind::Norm { epsilon: epsilon.float()? }, [x, weight], out)
        }),
        ("layernorm", dtype) => adapter(move |launch| {
            let [x, out, weight, bias, columns, _workgroup_size, epsilon] = launch.args()?;
            let (x, out) = matrices(launch, dtype, [x, out, columns])?;
            let weight = weight.dense_operand(dtype, &[columns.size()?])?;
            let bias = bias.dense_operand(dtype, &[columns.size()?])?;
            launch.submit(Kind::Norm { epsilon: epsilon.float()? }, [x, weight, bias], out)
        }),
        _ => None,
    }
}
