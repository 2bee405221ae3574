//! Runs a product of activations and one matrix of quantized weights by itself.
//!
//! The activations `x` are `m`×`k`, the weights `n`×`k`, and the output `m`×`n`. The weights' rows are not padded, so a
//! block may hold the end of one row and the start of the next. Such weights can only be dequantized first.

use std::sync::Arc;

use redroc::Result;
use redroc::hip::HipStream;
use redroc_ops::__fused::for_each_strip;
use redroc_ops::{__invalid as invalid, BlockFormat, DType, Layout, Quantized, Tensor, TensorMut};

use super::Runner;
use crate::{Operand, ensure};

/// Checks that the shapes agree and that `w` has all the blocks, and gives `n` and `k`.
fn check(x: &Tensor, w: &Operand, format: BlockFormat, out: &Layout) -> Result<[usize; 2]> {
    let (&[m, k], &[out_rows, n]) = (x.shape(), out.shape()) else {
        return Err(invalid("a quantized product takes matrices"));
    };
    let bytes = Layout::contiguous(&[n, k])?.len().div_ceil(format.weights()).saturating_mul(format.bytes());
    ensure!(
        out_rows == m && w.layout.is_contiguous() && w.layout.offset() == 0 && w.span() >= bytes,
        "{m}×{k} activations and {} bytes of {format} weights have no product of {out_rows}×{n}",
        w.span()
    );
    Ok([n, k])
}

impl Runner {
    /// # Safety
    ///
    /// As for [`run_now`](Self::run_now).
    pub(super) unsafe fn multiply_quantized(
        &self,
        x: &Tensor,
        w: &Operand,
        format: BlockFormat,
        out: &mut TensorMut,
    ) -> Result<()> {
        let [n, k] = check(x, w, format, out.layout())?;
        // SAFETY: the caller's promise, and `w` has the blocks.
        let blocks = |shape: &[usize]| unsafe { Quantized::from_raw(w.address, format, shape) };
        if k.is_multiple_of(format.weights()) {
            self.multiplier.matmul_quantized(x, &blocks(&[n, k])?, out)
        } else {
            self.multiplier.__matmul_dequantized(x, &blocks(&[n * k])?, out)
        }
    }
}

/// Enqueues what a [`QuantizedProduct`](crate::Kind::QuantizedProduct) computes, but with activations of `f32` that are
/// not rounded.
///
/// # Errors
///
/// If the operands do not have those types and shapes, or a kernel cannot be compiled or launched.
///
/// # Safety
///
/// The addresses must be real, of live memory on the stream's GPU that no other stream uses. The output must overlap no
/// input.
pub unsafe fn multiply_by_dequantized(
    stream: &Arc<HipStream>,
    x: &Tensor,
    w: &Operand,
    format: BlockFormat,
    out: &Operand,
) -> Result<()> {
    let [n, k] = check(x, w, format, &out.layout)?;
    // SAFETY: the caller's promise, and `w` has the blocks.
    let blocks = unsafe { Quantized::from_raw(w.address, format, &[n * k]) }?;
    for_each_strip(stream, &blocks, [n, k], DType::F32, |strip, columns| {
        // SAFETY: the caller's promise, and the layout selects the strip's columns of `out`.
        let mut band = unsafe { TensorMut::from_raw(out.address, out.dtype, out.layout.slice(1, columns, 1)?) }?;
        redroc_ops::matvec(stream, x, strip, &mut band)
    })
}
