//! Casts, strided copies and fills.

use redroc_ops::__batch::RowCopy;
use redroc_ops::{DType, Layout, copy, map};
use smallvec::SmallVec;

use super::{Adapter, adapter, layouts, typed};
use crate::launch::{Arg, strided};

fn converting(from: DType, to: DType) -> Option<Adapter> {
    adapter(move |launch| {
        let [count, rank, sizes, x, out] = launch.args()?;
        let [layout] = layouts([count, rank, sizes])?;
        let mut out = out.dense_mut(to, layout.shape())?;
        Ok(copy(launch.hip(), &x.tensor(from, layout)?, &mut out)?)
    })
}

pub(crate) fn cast(name: &str) -> Option<Adapter> {
    let (stem, to) = typed(name)?;
    let ("cast", from) = typed(stem)? else { return None };
    converting(from, to)
}

pub(crate) fn strided_copy(name: &str) -> Option<Adapter> {
    let ("ucopy", dtype) = typed(name)? else { return None };
    converting(dtype, dtype)
}

pub(crate) fn fill(name: &str) -> Option<Adapter> {
    match typed(name)? {
        ("const_set", dtype) => adapter(move |launch| {
            let [count, rank, sizes, value, out] = launch.args()?;
            let [layout] = layouts([count, rank, sizes])?;
            // A broadcast axis is one place, and is written once.
            let axes = layout.shape().iter().zip(layout.strides());
            let shape: SmallVec<[usize; 6]> =
                axes.map(|(&len, &step)| if step == 0 { len.min(1) } else { len }).collect();
            let mut out = out.tensor_mut(dtype, Layout::new(&shape, layout.strides(), 0)?)?;
            Ok(map(launch.hip(), &value.constant()?, &[], &mut out)?)
        }),
        ("copy2d", dtype) => adapter(move |launch| {
            let [x, out, rows, columns, x_pitch, out_pitch] = launch.args()?;
            let shape = [rows.size()?, columns.size()?];
            let from = strided(&shape, &[x_pitch.size()?, 1])?;
            let to = strided(&shape, &[out_pitch.size()?, 1])?;
            // The address, and the pitch in bytes.
            let side = |buffer: Arg, layout: &Layout| {
                let pitch = usize::try_from(layout.strides()[0]).ok()?.checked_mul(dtype.size())?;
                buffer.address(layout.buffer_len(), dtype.size()).ok().zip(Some(pitch))
            };
            let small =
                || RowCopy::new(side(x, &from)?, side(out, &to)?, shape[0], shape[1].checked_mul(dtype.size())?);
            if let Some(small) = small()
                // SAFETY: the launch's caller vouches that each side lies within one of the stream's buffers.
                && unsafe { launch.stream.hold(small) }?
            {
                return Ok(());
            }
            Ok(copy(launch.hip(), &x.tensor(dtype, from)?, &mut out.tensor_mut(dtype, to)?)?)
        }),
        _ => None,
    }
}
