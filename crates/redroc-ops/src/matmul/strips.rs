//! Dequantizes a matrix of weights a *strip* of rows at a time, for a product of floats. That bounds the workspace.

use std::ops::Range;
use std::sync::Arc;

use redroc::Result;
use redroc::hip::HipStream;

use crate::workspace::Workspace;
use crate::{DType, Layout, Quantized, Tensor, dequantize, ensure};

/// The rows that a strip should have. With fewer, its product fills the GPU only in small blocks, which may take twice
/// the instructions.
const WANTED_ROWS: usize = 4096;
/// The approximate limits of a strip's size. A larger one takes more memory, and a smaller one more launches.
const MIN_BYTES: usize = 32 << 20;
const MAX_BYTES: usize = 128 << 20;
/// A strip's number of rows is a multiple of this. Every format's block size divides it, so each strip starts at the
/// start of a block, whatever the length of a row.
const STRIP_ROW_MULTIPLE: usize = 256;

/// Sees the weights as `n` rows of `k`, in which a block may span two rows. Calls `visit` with the transpose of each
/// strip, and its range of rows. Every strip uses the same memory.
///
/// # Errors
///
/// If there are not `n`·`k` weights, or `visit` or a kernel fails.
pub fn for_each_strip(
    stream: &Arc<HipStream>,
    w: &Quantized,
    [n, k]: [usize; 2],
    dtype: DType,
    mut visit: impl FnMut(&Tensor, Range<usize>) -> Result<()>,
) -> Result<()> {
    let len: usize = w.shape().iter().product();
    ensure!(n.checked_mul(k) == Some(len), "{len} weights are not {n} rows of {k}");
    // Take the fewest strips that hold the weights, and share the rows evenly among them.
    let strip_bytes = k.saturating_mul(WANTED_ROWS * dtype.size()).clamp(MIN_BYTES, MAX_BYTES);
    let strip_count = len.div_ceil(strip_bytes / dtype.size());
    let strip_rows = n.div_ceil(strip_count.max(1)).max(1).next_multiple_of(STRIP_ROW_MULTIPLE);
    let mut strip = Workspace::new(stream, strip_rows.min(n) * k, dtype.size())?;

    for first_row in (0..n).step_by(strip_rows) {
        let rows = first_row..n.min(first_row + strip_rows);
        let blocks = w.flat_part(rows.start * k..rows.end * k)?;
        dequantize(stream, &blocks, &mut strip.tensor_mut(dtype, Layout::contiguous(blocks.shape())?)?)?;
        visit(&strip.tensor(dtype, Layout::contiguous(&[rows.len(), k])?.permute(&[1, 0])?)?, rows)?;
    }
    Ok(())
}
