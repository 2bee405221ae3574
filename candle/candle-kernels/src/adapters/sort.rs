//! Runs candle's `argsort`, which gives the indices that would sort each row of a contiguous matrix. Its
//! [adapter](super) is a closure that checks candle's arguments and calls `redroc-ops`.
//!
//! candle passes only the number of columns. The grid that it asks for has one workgroup for each row, so the grid's
//! width gives the number of rows. That grid is never launched: `redroc-ops` plans its own.

use redroc_ops::{DType, SortOrder, argsort};

use super::{Adapter, immediate, split_dtype};

/// `asort_asc_TYPE` and `asort_desc_TYPE`.
pub(crate) fn find(name: &str) -> Option<Adapter> {
    let (order, dtype) = match split_dtype(name)? {
        ("asort_asc", dtype) => (SortOrder::Ascending, dtype),
        ("asort_desc", dtype) => (SortOrder::Descending, dtype),
        _ => return None,
    };
    immediate(move |launch| {
        let [x, out, columns, _padded_columns] = launch.args()?;
        let shape = [launch.grid_width(), columns.size()?];
        let x = x.dense(dtype, &shape)?;
        let mut out = out.dense_mut(DType::U32, &shape)?;
        let last_axis = 1;
        Ok(argsort(launch.hip(), &x, last_axis, order, &mut out)?)
    })
}
