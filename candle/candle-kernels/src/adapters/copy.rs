//! Submits candle's casts, copies and fills.
//!
//! Each `pub(crate)` function parses a kernel's name, and returns its [adapter](super): the closure that checks
//! candle's arguments and submits the operation. `None` means that the name is another function's.

use redroc_fusion::Kind;
use redroc_ops::{DType, Expr, Layout};

use super::{Adapter, PerAxis, adapter, layouts, split_dtype};
use crate::Result;
use crate::launch::{Launch, strided_layout};

/// `cast_FROM_TO`.
pub(crate) fn cast(name: &str) -> Option<Adapter> {
    let (stem, to) = split_dtype(name)?;
    let ("cast", from) = split_dtype(stem)? else { return None };
    converting_copy(from, to)
}

/// `ucopy_TYPE`, which makes a strided tensor contiguous.
pub(crate) fn strided_copy(name: &str) -> Option<Adapter> {
    let ("ucopy", dtype) = split_dtype(name)? else { return None };
    converting_copy(dtype, dtype)
}

fn converting_copy(from: DType, to: DType) -> Option<Adapter> {
    adapter(move |launch| {
        let [count, rank, sizes, x, out] = launch.args()?;
        // `count` is the number of elements. `sizes` has the shape and the strides, or is null if `x` is contiguous.
        let [layout] = layouts([count, rank, sizes])?;
        let out = out.dense_operand(to, layout.shape())?;
        let kind = if from == to { Kind::Copy } else { Kind::Map(Expr::input(0)) };
        launch.submit(kind, [x.operand(from, layout)?], out)
    })
}

/// `const_set_TYPE` and `copy2d_TYPE`, which both write into part of an existing tensor.
pub(crate) fn fill(name: &str) -> Option<Adapter> {
    match split_dtype(name)? {
        ("const_set", dtype) => adapter(move |launch| const_set(launch, dtype)),
        ("copy2d", dtype) => adapter(move |launch| copy2d(launch, dtype)),
        _ => None,
    }
}

/// Sets every element of a strided tensor to one value.
fn const_set(launch: &Launch, dtype: DType) -> Result<()> {
    let [count, rank, sizes, value, out] = launch.args()?;
    let [layout] = layouts([count, rank, sizes])?;

    // An output may not overlap itself. A broadcast axis repeats one element, so it shrinks to that element.
    let axes = layout.shape().iter().zip(layout.strides());
    let shape: PerAxis = axes.map(|(&len, &stride)| if stride == 0 { len.min(1) } else { len }).collect();
    let out = out.operand(dtype, Layout::new(&shape, layout.strides(), 0)?)?;
    // The elementwise expression is only a constant, so it has no input tensors.
    launch.submit(Kind::Map(value.constant()?), [], out)
}

/// Copies a matrix. A pitch is the number of elements from the start of one row to the start of the next.
fn copy2d(launch: &Launch, dtype: DType) -> Result<()> {
    let [x, out, rows, columns, x_pitch, out_pitch] = launch.args()?;
    let shape = [rows.size()?, columns.size()?];
    let x_layout = strided_layout(&shape, &[x_pitch.size()?, 1])?;
    let out_layout = strided_layout(&shape, &[out_pitch.size()?, 1])?;
    launch.submit(Kind::Copy, [x.operand(dtype, x_layout)?], out.operand(dtype, out_layout)?)
}
