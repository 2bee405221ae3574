//! Sorting along the last axis. The number of rows is only in the grid.

use redroc_ops::{DType, SortOrder, argsort};

use super::{Adapter, adapter, typed};

pub(crate) fn find(name: &str) -> Option<Adapter> {
    let (order, dtype) = match typed(name)? {
        ("asort_asc", dtype) => (SortOrder::Ascending, dtype),
        ("asort_desc", dtype) => (SortOrder::Descending, dtype),
        _ => return None,
    };
    adapter(move |launch| {
        let [x, out, columns, _padded_columns] = launch.args()?;
        let shape = [launch.config.grid_dim.0 as usize, columns.size()?];
        Ok(argsort(launch.hip(), &x.dense(dtype, &shape)?, 1, order, &mut out.dense_mut(DType::U32, &shape)?)?)
    })
}
