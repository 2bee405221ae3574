//! Gives a factor room after its end, where the kernels for RDNA 4 read past it.
//!
//! A 16-bit factor whose inner dimension is not the contiguous one is read there with transposing loads, which have no
//! range check. The kernels load whole tiles and then discard what lies outside the matrix, so results are right, but
//! a load beyond the allocation faults. Unless its buffer is long enough, such a factor is copied into one that is.

use super::problem::Problem;
use super::{Element, HipBlasLt};
use crate::Result;
use crate::hip::{HipSlice, HipView};
use crate::matrix::{Layout, Order};

/// A multiple of the inner length of every kernel's tiles. Those of ROCm 7.2 are 16, 32, 64 and 128.
const TILE_DEPTH: usize = 256;
/// More than the outer length of any tile, which is at most 256 in ROCm 7.2, and the 8 elements of one load.
const TILE_WIDTH: usize = 512;

impl HipBlasLt {
    /// For the problem's `a` and `b` in turn, a longer copy if the kernels may read beyond the factor's view.
    pub(super) fn padded_factors<T: Element>(
        &self,
        problem: &Problem,
        [a, b]: [HipView<T>; 2],
    ) -> Result<[Option<HipSlice<T>>; 2]> {
        let has_transposing_loads = size_of::<T>() == 2 && self.processor().starts_with("gfx12");
        if !has_transposing_loads || problem.a.cols == 0 {
            return Ok([None, None]);
        }
        // With `b` transposed, the inner dimension is the columns in both.
        Ok([self.padded(a, problem.a)?, self.padded(b, problem.b.t())?])
    }

    /// `layout` has the inner dimension as its columns, and lies within `view`.
    fn padded<T: Element>(&self, view: HipView<T>, layout: Layout) -> Result<Option<HipSlice<T>>> {
        if layout.order == Order::RowMajor {
            return Ok(None);
        }
        let last_matrix = (layout.batch - 1) * layout.stride;
        let end_after = |columns: usize| last_matrix + (columns - 1) * layout.ld + layout.rows;
        let reach = end_after(layout.cols.next_multiple_of(TILE_DEPTH)) + TILE_WIDTH;
        if reach <= view.len() {
            return Ok(None);
        }
        let len = end_after(layout.cols);
        let mut copy = self.stream.uninitialised(reach)?;
        self.stream.memcpy_dtod(&view.slice(..len)?, &mut copy.slice_mut(..len)?)?;
        Ok(Some(copy))
    }
}
