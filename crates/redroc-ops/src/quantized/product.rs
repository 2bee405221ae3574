//! Multiplies a few rows by a quantized matrix, with the kernels in `product.hip`.
//!
//! The weights are never expanded to floats in memory: the kernel rounds `x` to bytes, and multiplies integers.
//! Along the grid's x axis, each workgroup takes tiles of [`TILE_ROWS`] rows of the matrix. The y axis goes over
//! independent products: groups of rows of `x`, or the routes of a mixture of experts.

use std::sync::Arc;

use bytemuck::NoUninit;
use redroc::Result;
use redroc::hip::{HipStream, LaunchConfig};

use super::{FORMATS, PIECE_LEN, expect_floats};
use crate::kernel::{MAX_GRID_Y, Source, grid, source_file};
use crate::matvec::routes::{self, CheckedRoutes};
use crate::matvec::{fill_with_zeros, is_packable_along, rows_per_pass};
use crate::workspace::Workspace;
use crate::{Quantized, Routes, Tensor, TensorMut, ensure, invalid};

static SOURCE: Source = Source::new(source_file!("product.hip"), &[FORMATS, routes::HEADER]);

/// The rows of the matrix in a tile. `product.hip` has the same number.
const TILE_ROWS: usize = 16;
/// The groups of threads in a workgroup. Each group takes a quarter of a tile's rows.
const GROUPS: usize = 4;
/// More workgroups than a GPU runs at once. Beyond this, each takes several tiles, and rounds `x` once for all.
const PLENTY_OF_WORKGROUPS: usize = 2048;
/// The most tiles that one workgroup takes. Like the number above, it is a tuning choice that affects only speed.
const MAX_TILES_PER_WORKGROUP: usize = 8;

/// The kernels' first argument. `product.hip` describes the fields.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Plan {
    x_stride_m: isize,
    out_stride_m: isize,
    out_stride_n: isize,
    m: u32,
    k: u32,
    n: u32,
    blocks_per_row: u32,
    group_shift: u32,
    tiles: u32,
}

impl Plan {
    /// Checks the types, and the lengths `k` and `n`. `w` must have `w_rank` axes. The caller checks the rows of `out`.
    fn new(operation: &str, x: &Tensor, w: &Quantized, w_rank: usize, out: &Tensor) -> Result<Self> {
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

        Ok(Self {
            x_stride_m: x.layout().strides()[0],
            out_stride_m: out.layout().strides()[0],
            out_stride_n: out.layout().strides()[1],
            m: m as u32,
            k: k as u32,
            n: n as u32,
            blocks_per_row: (k / w.format().weights()) as u32,
            group_shift: group_size(k / PIECE_LEN).ilog2(),
            tiles: n.div_ceil(TILE_ROWS) as u32,
        })
    }

    /// The grid for a number of independent products.
    fn grid(&self, products: usize) -> LaunchConfig {
        let tiles = self.tiles as usize;
        let all_tiles = tiles.saturating_mul(products);
        let tiles_per_workgroup = (all_tiles / PLENTY_OF_WORKGROUPS).clamp(1, MAX_TILES_PER_WORKGROUP);
        // The arguments are the workgroups along x and y, and the threads in each. A group has `1 << group_shift`.
        grid(tiles.div_ceil(tiles_per_workgroup), products.min(MAX_GRID_Y), GROUPS << self.group_shift)
    }
}

/// How many threads share a row of the matrix, each taking one of its `pieces` in a *round*. A piece is the `PIECE_LEN`
/// weights that a thread decodes at once.
///
/// A larger group idles more in the row's last round. This is the largest group that spends at most a seventh more
/// thread-rounds on a row than the smallest group does. The seventh is a tuning choice, and is the ratio of 8 to 7
/// below.
fn group_size(pieces: usize) -> usize {
    const SMALLEST: usize = 32;
    let wastes_little = |&size: &usize| pieces.next_multiple_of(size) * 7 <= pieces.next_multiple_of(SMALLEST) * 8;
    // `GROUPS` groups of 128 are the kernel's `MAX_THREADS`.
    [128, 64].into_iter().find(wastes_little).unwrap_or(SMALLEST)
}

/// Whether the kernels can read `x` as it is. They load only whole, aligned packs of 16 bytes, so any other `x` is
/// copied first.
fn is_readable(x: &Tensor) -> bool {
    let k_axis = 1;
    is_packable_along(x, k_axis, x.dtype().max_vector_width())
}

/// The product `out = x·wᵀ`, for an `x` of one or a few rows. With many, [`dequantize`](crate::dequantize)
/// and rocBLAS are faster.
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
    let w_rank = 2;
    let plan = Plan::new("matvec_quantized", x, w, w_rank, out.inner())?;
    let m = out.shape()[0];
    ensure!(plan.m as usize == m, "matvec_quantized: `x` has {} rows, but `out` has {m}", plan.m);
    if out.layout().is_empty() || plan.k == 0 {
        return fill_with_zeros(stream, out);
    }
    if !is_readable(x) {
        let (copy, layout) = Workspace::copy_of(stream, x)?;
        return matvec_quantized(stream, &copy.tensor(x.dtype(), layout)?, w, out);
    }

    let out = out.inner();
    let rows_per_pass = rows_per_pass(m);
    let name = format_args!("product<{}, {}, {}, {rows_per_pass}>", w.format(), x.dtype(), out.dtype());
    let kernel = SOURCE.kernel(stream, name)?;
    let config = plan.grid(m.div_ceil(rows_per_pass));
    // SAFETY: the plan has the operands' own lengths and strides, and blocks and packs are aligned.
    unsafe { kernel.launch(stream, config, &[&plan, &x.pointer(), &w.start, &out.pointer()]) }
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
    let plan = Plan::new(operation, x, w, w_rank, out.inner())?;
    let experts = w.shape()[0];
    let out_rows = out.shape()[0];
    let CheckedRoutes { counts, chosen, order, scales } =
        routes.check(operation, experts, plan.m as usize, out_rows)?;
    if out.layout().is_empty() || plan.k == 0 {
        return fill_with_zeros(stream, out);
    }
    if !is_readable(x) {
        let (copy, layout) = Workspace::copy_of(stream, x)?;
        return matvec_quantized_routed(stream, &copy.tensor(x.dtype(), layout)?, w, routes, out);
    }

    let out = out.inner();
    let name = format_args!("product_routed<{}, {}, {}>", w.format(), x.dtype(), out.dtype());
    let kernel = SOURCE.kernel(stream, name)?;
    // SAFETY: the plan has the operands' own lengths and strides, blocks and packs are aligned, and the kernel
    // checks each index.
    unsafe {
        kernel.launch_reporting(
            stream,
            plan.grid(out_rows),
            &[&plan, &counts, &x.pointer(), &w.start, &out.pointer(), &chosen, &order, &scales],
            &routes::OUT_OF_RANGE,
        )
    }
}
