//! Checks the operands of a product of a few rows and a quantized matrix, and launches it.
//!
//! The weights are never expanded to floats in memory: the kernel rounds `x` to bytes, and multiplies integers. It is
//! the fused product's kernel, with nothing fused.

use std::sync::Arc;

use redroc::Result;
use redroc::hip::HipStream;

use super::expect_floats;
use crate::__fused::{Product, WeightKind};
use crate::matvec::routes::{self, CheckedRoutes};
use crate::matvec::{fill_with_zeros, is_packable_along};
use crate::workspace::Workspace;
use crate::{Quantized, Routes, Tensor, TensorMut, ensure, invalid};

/// The lengths of a product: `x` is `m`×`k`, and each matrix of weights is `n`×`k`.
pub(crate) struct Sizes {
    pub m: usize,
    pub k: usize,
    pub n: usize,
}

impl Sizes {
    /// Checks the types, and the lengths `k` and `n`. `w` must have `w_rank` axes. The caller checks the rows of `out`.
    pub fn check(operation: &str, x: &Tensor, w: &Quantized, w_rank: usize, out: &Tensor) -> Result<Self> {
        expect_floats(operation, "x", x)?;
        expect_floats(operation, "out", out)?;
        let mismatch = || {
            invalid(format_args!(
                "{operation}: the shapes {:?} and {:?} have no product of the shape {:?}",
                x.shape(),
                w.shape(),
                out.shape()
            ))
        };
        let (&[m, k], &[.., n, w_k], &[_, out_n]) = (x.shape(), w.shape(), out.shape()) else {
            return Err(mismatch());
        };
        if w.shape().len() != w_rank || w_k != k || out_n != n {
            return Err(mismatch());
        }
        ensure!(m.max(k).max(n) < 1 << 31, "{operation}: the shapes {:?} and {:?} are too large", x.shape(), w.shape());
        Ok(Self { m, k, n })
    }

    /// Checks the operands of a product by one matrix.
    pub fn check_plain(operation: &str, x: &Tensor, w: &Quantized, out: &Tensor) -> Result<Self> {
        let w_rank = 2;
        let sizes = Self::check(operation, x, w, w_rank, out)?;
        let m = out.shape()[0];
        ensure!(sizes.m == m, "{operation}: `x` has {} rows, but `out` has {m}", sizes.m);
        Ok(sizes)
    }

    fn product(&self, x: &Tensor, w: &Quantized, out: &Tensor) -> Product<'static> {
        let row_bytes = self.k / w.format().weights() * w.format().bytes();
        Product::plain(WeightKind::Blocks(w.format()), x, w.start.address(), row_bytes, out)
    }
}

/// Whether the kernels can read `x` as it is. They load only whole, aligned packs of 16 bytes, so any other `x` is
/// copied first.
fn is_readable(x: &Tensor) -> bool {
    let k_axis = 1;
    is_packable_along(x, k_axis, x.dtype().max_vector_width())
}

/// The product `out = x·wᵀ`, for an `x` of one or a few rows. With more than about 8,
/// [`matmul_quantized`](crate::Multiplier::matmul_quantized) is faster.
///
/// The shapes are `[m, k]`, `[n, k]` and `[m, n]`. `x` and `out` each hold `f16`, `bf16` or `f32`,
/// with any strides. As in ggml, `x` is rounded on the way to signed bytes that have one scale for
/// every 32. A row's result does not depend on how many other rows there are.
///
/// ```
/// use redroc_ops::{BlockFormat, Layout, Quantized, Tensor, TensorMut};
///
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// // A scale of 0.5, as an f16, and 32 signed bytes.
/// let block = stream.clone_htod(&[&[0x00u8, 0x38][..], &[6; 32]].concat())?;
/// let x = stream.clone_htod(&[127.0f32; 32])?;
/// let mut y = stream.alloc_zeros::<f32>(1)?;
/// let x = Tensor::new(&x, Layout::contiguous(&[1, 32])?)?;
/// let w = Quantized::new(&block, BlockFormat::Q8_0, &[1, 32])?;
/// redroc_ops::matvec_quantized(&stream, &x, &w, &mut TensorMut::new(&mut y, Layout::contiguous(&[1, 1])?)?)?;
/// assert_eq!(stream.clone_dtoh(&y)?, [32.0 * 127.0 * 3.0]);
/// # Ok::<(), redroc::Error>(())
/// ```
///
/// # Errors
///
/// Fails unless the operands have those types and shapes, with every length below 2³¹, or as [any
/// operation](crate#errors) can.
pub fn matvec_quantized(stream: &Arc<HipStream>, x: &Tensor, w: &Quantized, out: &mut TensorMut) -> Result<()> {
    let sizes = Sizes::check_plain("matvec_quantized", x, w, out.inner())?;
    if out.layout().is_empty() || sizes.k == 0 {
        return fill_with_zeros(stream, out);
    }
    if !is_readable(x) {
        let (copy, layout) = Workspace::copy_of(stream, x)?;
        return matvec_quantized(stream, &copy.tensor(x.dtype(), layout)?, w, out);
    }

    let out = out.inner();
    let launch = sizes.product(x, w, out).launch(stream);
    let kernel = launch.kernel(stream)?;
    // SAFETY: the launch has the operands' own lengths and strides, and blocks and packs are aligned.
    unsafe { kernel.launch(stream, launch.config(), &[launch.words(), &x.pointer(), &w.start, &out.pointer()]) }
}

/// A mixture of experts: each row of `out` is a row of `x` times the transpose of the matrix that
/// [`Routes`] picks from `w`.
///
/// The shapes are `[rows, k]`, `[experts, n, k]` and `[rows·share, n]`. The rest is as for [`matvec_quantized`].
///
/// # Errors
///
/// Fails as [`matvec_quantized`] does for these shapes, or if the routes are [invalid](Routes#requirements).
pub fn matvec_quantized_routed(
    stream: &Arc<HipStream>,
    x: &Tensor,
    w: &Quantized,
    routes: Routes,
    out: &mut TensorMut,
) -> Result<()> {
    let operation = "matvec_quantized_routed";
    let w_rank = 3;
    let sizes = Sizes::check(operation, x, w, w_rank, out.inner())?;
    let experts = w.shape()[0];
    let out_rows = out.shape()[0];
    let CheckedRoutes { counts, chosen, order, scales } = routes.check(operation, experts, sizes.m, out_rows)?;
    if out.layout().is_empty() || sizes.k == 0 {
        return fill_with_zeros(stream, out);
    }
    if !is_readable(x) {
        let (copy, layout) = Workspace::copy_of(stream, x)?;
        return matvec_quantized_routed(stream, &copy.tensor(x.dtype(), layout)?, w, routes, out);
    }

    let out = out.inner();
    let product = sizes.product(x, w, out);
    let expert_bytes = sizes.n * product.row_bytes;
    let launch = product.routed_launch(stream, out_rows);
    let kernel = launch.kernel(stream)?;
    // SAFETY: the launch has the operands' own lengths and strides, blocks and packs are aligned, and the kernel
    // checks each index.
    unsafe {
        kernel.launch_reporting(
            stream,
            launch.config(),
            &[launch.words(), &x.pointer(), &w.start, &out.pointer(), &counts, &expert_bytes, &chosen, &order, &scales],
            &routes::OUT_OF_RANGE,
        )
    }
}
