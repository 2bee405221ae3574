//! This is part of the stand-in for `candle-kernels`, which runs the tensor library candle's operations on AMD GPUs.
//!
//! The [adapter](super) for `argsort`, which gives the indices that would sort each row of a contiguous matrix.
//!
//! candle passes only the number of columns. The grid that it asks for has one workgroup for each row, so the grid's
//! width gives the number of rows. That grid is never launched: `redroc-ops` plans its own.
//!
//! An adapter does the work of one of candle's kernels by calling `redroc-ops`. It is made once from the kernel's name,
//! and `launch.args()` gives it the arguments that candle passed, in order. `dense` and `dense_mut` see a buffer
//! argument as a contiguous tensor, and check that the buffer is large enough.

use redroc_ops::{DType, SortOrder, argsort};

use super::{Adapter, adapter, split_dtype};

/// `asort_asc_TYPE` and `asort_desc_TYPE`.
pub(crate) fn find(name: &str) -> Option<Adapter> {
    let (order, dtype) = match split_dtype(name)? {
        ("asort_asc", dtype) => (SortOrder::Ascending, dtype),
        ("asort_desc", dtype) => (SortOrder::Descending, dtype),
        _ => return None,
    };
    adapter(move |launch| {
        let [x, out, columns, _padded_columns] = launch.args()?;
        let shape = [launch.grid_width(), columns.size()?];
        let x = x.dense(dtype, &shape)?;
        let mut out = out.dense_mut(DType::U32, &shape)?;
        let last_axis = 1;
        Ok(argsort(launch.hip(), &x, last_axis, order, &mut out)?)
    })
}
