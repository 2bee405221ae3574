//! Runs candle's casts, copies and fills on `redroc-ops`.
//!
//! Each `pub(crate)` function parses a kernel's name, and returns its [adapter](super): the closure that checks
//! candle's arguments and enqueues the operation. `None` means that the name is another function's.

use redroc_ops::__batch::RowCopy;
use redroc_ops::{DType, Layout, copy, map};

use super::{Adapter, PerAxis, adapter, layouts, split_dtype};
use crate::Result;
use crate::launch::{Arg, Launch, strided_layout};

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
        let mut out = out.dense_mut(to, layout.shape())?;
        Ok(copy(launch.hip(), &x.tensor(from, layout)?, &mut out)?)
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
    let mut out = out.tensor_mut(dtype, Layout::new(&shape, layout.strides(), 0)?)?;
    // The elementwise expression is only a constant, so it has no input tensors.
    Ok(map(launch.hip(), &value.constant()?, &[], &mut out)?)
}

/// Copies a matrix. A pitch is the number of elements from the start of one row to the start of the next.
fn copy2d(launch: &Launch, dtype: DType) -> Result<()> {
    let [x, out, rows, columns, x_pitch, out_pitch] = launch.args()?;
    let shape = [rows.size()?, columns.size()?];
    let x_layout = strided_layout(&shape, &[x_pitch.size()?, 1])?;
    let out_layout = strided_layout(&shape, &[out_pitch.size()?, 1])?;

    // A small copy is *held back*: the stream collects it, and launches it with others before its next other work. If
    // the stream declines to hold the copy, it runs at once below.
    if let Some(row_copy) = batchable_copy(dtype, x, &x_layout, out, &out_layout) {
        // SAFETY: the launch's caller promises that each side lies within one of the stream's buffers.
        let is_held = unsafe { launch.stream.try_hold(row_copy) }?;
        if is_held {
            return Ok(());
        }
    }
    Ok(copy(launch.hip(), &x.tensor(dtype, x_layout)?, &mut out.tensor_mut(dtype, out_layout)?)?)
}

/// The copy in a form that can be [held back](crate::held_copies), if it is small and aligned.
///
/// A bad argument also gives `None`, and the unbatched copy then reports it.
fn batchable_copy(dtype: DType, x: Arg, x_layout: &Layout, out: Arg, out_layout: &Layout) -> Option<RowCopy> {
    let address_and_pitch = |buffer: Arg, layout: &Layout| {
        let pitch_bytes = usize::try_from(layout.strides()[0]).ok()?.checked_mul(dtype.size())?;
        let address = buffer.address(layout.buffer_len(), dtype.size()).ok()?;
        Some((address, pitch_bytes))
    };
    let rows = x_layout.shape()[0];
    let row_bytes = x_layout.shape()[1].checked_mul(dtype.size())?;
    RowCopy::new(address_and_pitch(x, x_layout)?, address_and_pitch(out, out_layout)?, rows, row_bytes)
}
