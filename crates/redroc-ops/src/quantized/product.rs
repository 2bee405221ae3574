//! Products of a few rows with a quantized matrix.

use std::sync::Arc;

use bytemuck::NoUninit;
use redroc::Result;
use redroc::hip::{HipStream, LaunchConfig};

use super::{FORMATS, PIECE, expect_floats};
use crate::kernel::{Source, grid, source_file};
use crate::matvec::{MAX_SPLITS, ROWS, clear, is_packed, routes};
use crate::tensor::Scratch;
use crate::{Quantized, Routes, Tensor, TensorMut, ensure, invalid};

static SOURCE: Source = Source::new(source_file!("product.hip"), &[FORMATS, routes::HEADER]);

/// The rows of the matrix that a block takes. `TILE` in `product.hip` is the same.
const TILE: usize = 16;
const PLENTY_OF_BLOCKS: usize = 2048;

/// See `product.hip`.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Plan {
    x: isize,
    out: [isize; 2],
    m: u32,
    k: u32,
    n: u32,
    row_blocks: u32,
    shift: u32,
    tiles: u32,
}

impl Plan {
    /// Checks the types, and the axes that are summed over and kept. `w` must have `rank` axes.
    fn new(operation: &str, x: &Tensor, w: &Quantized, rank: usize, out: &Tensor) -> Result<Self> {
        expect_floats(operation, "x", x)?;
        expect_floats(operation, "out", out)?;
        let (m, k, n) = match (x.shape(), w.shape(), out.shape()) {
            (&[m, k], &[.., n, depth], &[_, columns]) if w.shape().len() == rank && depth == k && columns == n => {
                (m, k, n)
            }
            (x, w, out) => {
                return Err(invalid(format_args!(
                    "{operation}: the shapes {x:?} and {w:?} have no product of the shape {out:?}"
                )));
            }
        };
        ensure!(m.max(k).max(n) < 1 << 31, "{operation}: the shapes {:?} and {:?} are too large", x.shape(), w.shape());
        // A block takes as many of a row's pieces at once as leaves few of its threads idle.
        let padded = |shift: u32| (k / PIECE).next_multiple_of(1 << shift);
        let shift = [7, 6].into_iter().find(|&shift| padded(shift) * 7 <= padded(5) * 8).unwrap_or(5);
        let strides = |tensor: &Tensor| [0, 1].map(|axis| tensor.layout().strides()[axis]);
        Ok(Self {
            x: strides(x)[0],
            out: strides(out),
            m: m as u32,
            k: k as u32,
            n: n as u32,
            row_blocks: (k / w.format().weights()) as u32,
            shift,
            tiles: n.div_ceil(TILE) as u32,
        })
    }

    fn grid(&self, products: usize) -> LaunchConfig {
        // With more tiles than a GPU holds at once, a block takes several for one rounding of the input.
        let tiles = self.tiles as usize;
        let each = (tiles.saturating_mul(products) / PLENTY_OF_BLOCKS).clamp(1, 8);
        grid(tiles.div_ceil(each), products.min(MAX_SPLITS), 4 << self.shift)
    }
}

/// The product `out = x·wᵀ`, for an `x` of one or a few rows. With many, [`dequantize`](crate::dequantize)
/// and rocBLAS are faster.
///
/// The shapes are `[m, k]`, `[n, k]` and `[m, n]`. `x` and `out` each hold `f16`, `bf16` or `f32`,
/// with any strides. As in ggml, `x` is rounded on the way to signed bytes that have one scale for
/// every 32. A row's result does not depend on how many others there are.
///
/// ```
/// use redroc_ops::{BlockFormat, Layout, Quantized, Tensor, TensorMut};
///
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// // A scale of 0.5, as an f16, and 32 signed bytes.
/// let block = stream.clone_htod(&[&[0x00u8, 0x38][..], &[6; 32]].concat())?;
/// let (x, mut y) = (stream.clone_htod(&[127.0f32; 32])?, stream.alloc_zeros::<f32>(1)?);
/// let x = Tensor::new(&x, Layout::contiguous(&[1, 32])?)?;
/// let w = Quantized::new(&block, BlockFormat::Q8_0, &[1, 32])?;
/// redroc_ops::matvec_quantized(&stream, &x, &w, &mut TensorMut::new(&mut y, Layout::contiguous(&[1, 1])?)?)?;
/// assert_eq!(stream.clone_dtoh(&y)?, [32.0 * 127.0 * 3.0]);
/// # Ok::<(), redroc::Error>(())
/// ```
pub fn matvec_quantized(stream: &Arc<HipStream>, x: &Tensor, w: &Quantized, out: &mut TensorMut) -> Result<()> {
    let out = &out.0;
    let plan = Plan::new("matvec_quantized", x, w, 2, out)?;
    let m = out.shape()[0];
    ensure!(plan.m as usize == m, "matvec_quantized: `x` has {} rows, but `out` has {m}", plan.m);
    if out.layout().is_empty() || plan.k == 0 {
        return clear(stream, out);
    }
    if !is_packed(x, 1, x.dtype().per_pack()) {
        let (copy, layout) = Scratch::copy_of(stream, x)?;
        return matvec_quantized(stream, &copy.tensor(x.dtype(), layout)?, w, &mut TensorMut(out.clone()));
    }
    let rows = if m > 1 { ROWS } else { 1 };
    let kernel =
        SOURCE.kernel(stream, format_args!("product<{}, {}, {}, {rows}>", w.format(), x.dtype(), out.dtype()))?;
    // SAFETY: the plan has the operands' own lengths and strides, and blocks and packs are aligned.
    unsafe { kernel.launch(stream, plan.grid(m.div_ceil(rows)), &[&plan, &x.pointer(), &w.start, &out.pointer()]) }
}

/// A mixture of experts: each row of `out` is a row of `x` times the transpose of the matrix that
/// [`Routes`] picks from `w`.
///
/// The shapes are `[rows, k]`, `[experts, n, k]` and `[rows·share, n]`. The rest is as for [`matvec_quantized`].
pub fn matvec_quantized_routed(
    stream: &Arc<HipStream>,
    x: &Tensor,
    w: &Quantized,
    routes: Routes,
    out: &mut TensorMut,
) -> Result<()> {
    let operation = "matvec_quantized_routed";
    let out = &out.0;
    let plan = Plan::new(operation, x, w, 3, out)?;
    let slots = out.shape()[0];
    let (counts, [chosen, order, scales]) = routes.check(operation, w.shape()[0], plan.m as usize, slots)?;
    if out.layout().is_empty() || plan.k == 0 {
        return clear(stream, out);
    }
    if !is_packed(x, 1, x.dtype().per_pack()) {
        let (copy, layout) = Scratch::copy_of(stream, x)?;
        let x = copy.tensor(x.dtype(), layout)?;
        return matvec_quantized_routed(stream, &x, w, routes, &mut TensorMut(out.clone()));
    }
    let kernel =
        SOURCE.kernel(stream, format_args!("product_routed<{}, {}, {}>", w.format(), x.dtype(), out.dtype()))?;
    // SAFETY: as above, and the kernel checks each index.
    unsafe {
        kernel.launch_reporting(
            stream,
            plan.grid(slots),
            &[&plan, &counts, &x.pointer(), &w.start, &out.pointer(), &chosen, &order, &scales],
            &routes::OUT_OF_RANGE,
        )
    }
}
