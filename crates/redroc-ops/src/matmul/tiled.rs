//! Plans our own kernel for the product `out = x·wᵀ` of many rows. `tiled.h` describes how it shares the work.

use std::sync::Arc;

use bytemuck::{NoUninit, Zeroable};
use redroc::Result;
use redroc::hip::HipStream;

use super::activations;
use super::groups::{self, Groups};
use crate::kernel::{BLOCK, Source, SourceFile, grid, source_file};
use crate::matrix::cores::{Cores, Gpu};
use crate::matrix::packed::{Packed, Packing};
use crate::matrix::tiling::{BYTE_PIECE_BYTES, Extent, Factors, Tiling};
use crate::matrix::{MAX_LEN, TILE};
use crate::matvec::is_packable_along;
use crate::matvec::routes::CheckedRoutes;
use crate::quantized::{FORMATS, PIECE_LEN};
use crate::tensor::Pointer;
use crate::walk::Divisor;
use crate::workspace::Workspace;
use crate::{BlockFormat, DType, Expr, Layout, Quantized, Tensor, TensorMut, ensure, map};

const HEADER: SourceFile = source_file!("tiled.h");
static DENSE: Source = Source::new(source_file!("dense.hip"), &[HEADER, groups::HEADER]);
static QUANTIZED: Source =
    Source::new(source_file!("quantized.hip"), &[HEADER, groups::HEADER, activations::BLOCKS, FORMATS]);

/// A product with too few blocks to fill the GPU is split along k into this many, whose results are then added.
const SPLITS: usize = 4;
/// A shorter split would spend too much of its time on starting and storing.
const MIN_SPLIT_LEN: usize = 512;

/// Matrices of `n`×`k`: one for each product of a batch, or for each expert.
pub(super) enum Weights<'a> {
    /// With three axes, and the type of `x`.
    Floats(Tensor<'a>),
    /// With two axes, or three for a mixture.
    Blocks(&'a Quantized<'a>),
}

/// The kernels' first argument. `tiled.h` describes the fields.
#[repr(C)]
#[derive(Clone, Copy, NoUninit, Zeroable)]
struct Plan {
    row_blocks: Divisor,
    column_blocks: Divisor,
    share: Divisor,
    x_row_stride: u64,
    x_batch_stride: u64,
    w_row_stride: u64,
    w_batch_stride: u64,
    out_strides: [i64; 3],
    blocks: u32,
    m: u32,
    n: u32,
    k: u32,
    split_len: u32,
    experts: u32,
}

/// A factor in the form that the kernel reads. The strides count bytes.
struct Rows<'a> {
    start: Pointer<'a>,
    row_stride: usize,
    batch_stride: usize,
}

impl<'a> Rows<'a> {
    fn of(matrices: &Tensor<'a>) -> Self {
        let stride = |axis: usize| matrices.layout().effective_stride(axis) as usize * matrices.dtype().size();
        Self { start: matrices.pointer(), row_stride: stride(1), batch_stride: stride(0) }
    }
}

/// A product whose factors are ready.
struct Product<'a> {
    stream: &'a Arc<HipStream>,
    factors: Factors,
    format: Option<BlockFormat>,
    x: Rows<'a>,
    x_rows: usize,
    w: Rows<'a>,
    /// With any padding.
    k: usize,
    routes: Option<&'a CheckedRoutes<'a>>,
}

/// Enqueues checked products that are not empty. `x` and `out` have three axes, and `out` is borrowed exclusively. With
/// `routes`, the batch is 1.
pub(super) fn multiply(
    stream: &Arc<HipStream>,
    x: &Tensor,
    weights: &Weights,
    routes: Option<&CheckedRoutes>,
    out: &Tensor,
) -> Result<()> {
    let &[_, x_rows, k] = x.shape() else { unreachable!("`x` has three axes") };
    ensure!(
        k <= MAX_LEN && out.shape().iter().all(|&len| len <= MAX_LEN),
        "matmul: the shapes {:?} and {:?} are too large",
        x.shape(),
        out.shape()
    );
    let run = |factors: Factors, format: Option<BlockFormat>, x: Rows, w: Rows, k: usize| {
        Product { stream, factors, format, x, x_rows, w, k, routes }.run(out)
    };

    let blocks = match weights {
        Weights::Floats(w) => {
            let packing = Packing::of(x, x.dtype());
            let x = Packed::new(stream, x, packing)?;
            let w = Packed::new(stream, w, packing)?;
            return run(
                Factors::Floats(packing.dtype),
                None,
                Rows::of(&x.tensor()?),
                Rows::of(&w.tensor()?),
                packing.row_len,
            );
        }
        Weights::Blocks(blocks) => blocks,
    };
    let format = blocks.format();
    let row_stride = k / format.weights() * format.bytes();
    let batch_stride = if routes.is_some() { out.shape()[2] * row_stride } else { 0 };
    let w = Rows { start: blocks.start, row_stride, batch_stride };
    if Gpu::of(stream).cores == Cores::None {
        let rounded = activations::as_bytes(stream, x, format)?;
        let x = Rows { start: rounded.pointer(), row_stride: k / PIECE_LEN * BYTE_PIECE_BYTES, batch_stride: 0 };
        run(Factors::Bytes(format), Some(format), x, w, k)
    } else {
        let x = activations::as_bf16(stream, x)?;
        run(Factors::Floats(DType::BF16), Some(format), Rows::of(&x.tensor()?), w, k)
    }
}

impl Product<'_> {
    fn run(&self, out: &Tensor) -> Result<()> {
        let &[count, rows, columns] = out.shape() else { unreachable!("`out` has three axes") };
        let gpu = Gpu::of(self.stream);
        let extent = Extent { rows, columns, k: self.k, count, wants_close_fit: false };
        if let Factors::Floats(DType::F64) = self.factors {
            return self.run_in_f64(extent, out);
        }
        if let Some(routes) = self.routes {
            let experts = routes.counts.experts as usize;
            let tiling = Tiling::choose(
                gpu,
                self.factors,
                Extent { rows: groups::likely_rows(rows, experts), count: experts, wants_close_fit: true, ..extent },
            );
            let groups = Groups::new(self.stream, routes, tiling.rows)?;
            let plan = Plan {
                share: Divisor::new(routes.counts.share as usize),
                experts: experts as u32,
                ..self.plan([groups.count, columns.div_ceil(tiling.columns)], out)?
            };
            return self.launch(tiling, &plan, Some(&groups), out);
        }

        let split = Extent { k: self.k.div_ceil(SPLITS), count: SPLITS, ..extent };
        let split_tiling = Tiling::choose(gpu, self.factors, split);
        let is_worth_splitting =
            count == 1 && split.k >= MIN_SPLIT_LEN && split_tiling.blocks(split) <= 2 * gpu.resident_workgroups;
        if is_worth_splitting {
            return self.run_in_splits(split_tiling, split, out);
        }
        let tiling = Tiling::choose(gpu, self.factors, extent);
        self.launch(tiling, &self.plan(tiling.blocks_along(extent), out)?, None, out)
    }

    fn run_in_splits(&self, tiling: Tiling, split: Extent, out: &Tensor) -> Result<()> {
        let layout = Layout::contiguous(&[SPLITS, split.rows, split.columns])?;
        let workspace = Workspace::new(self.stream, layout.len(), size_of::<f32>())?;
        let partial_sums = workspace.tensor(DType::F32, layout.clone())?;
        // A step is at most a quarter of a split, so rounding up leaves the last split some work.
        let split_len = split.k.next_multiple_of(tiling.step) as u32;
        let plan = Plan { split_len, ..self.plan(tiling.blocks_along(split), &partial_sums)? };
        self.launch(tiling, &plan, None, &partial_sums)?;

        let parts = (0..SPLITS).map(|part| workspace.tensor(DType::F32, layout.index_axis(0, part)?));
        let parts = parts.collect::<Result<Vec<Tensor>>>()?;
        let total = (1..SPLITS).fold(Expr::input(0), |sum, part| sum + Expr::input(part));
        map(self.stream, &total, &Vec::from_iter(&parts), &mut TensorMut::assume_exclusive(out))
    }

    fn run_in_f64(&self, extent: Extent, out: &Tensor) -> Result<()> {
        let plan = self.plan([extent.rows, extent.columns].map(|len| len.div_ceil(TILE)), out)?;
        let kernel = DENSE.kernel(self.stream, format_args!("plain_product<f64>"))?;
        let config = grid(plan.blocks as usize, 1, BLOCK);
        // SAFETY: the plan has the operands' own lengths and strides.
        unsafe { kernel.launch(self.stream, config, &[&plan, &self.x.start, &self.w.start, &out.pointer()]) }
    }

    fn plan(&self, [row_blocks, column_blocks]: [usize; 2], out: &Tensor) -> Result<Plan> {
        let blocks = (row_blocks * column_blocks).saturating_mul(out.shape()[0]);
        ensure!(blocks <= MAX_LEN, "matmul: the shape {:?} is too large", out.shape());
        Ok(Plan {
            row_blocks: Divisor::new(row_blocks),
            column_blocks: Divisor::new(column_blocks),
            x_row_stride: self.x.row_stride as u64,
            x_batch_stride: self.x.batch_stride as u64,
            w_row_stride: self.w.row_stride as u64,
            w_batch_stride: self.w.batch_stride as u64,
            out_strides: [0, 1, 2].map(|axis| out.layout().effective_stride(axis) as i64),
            blocks: blocks as u32,
            m: out.shape()[1] as u32,
            n: out.shape()[2] as u32,
            k: self.k as u32,
            ..Plan::zeroed()
        })
    }

    fn launch(&self, tiling: Tiling, plan: &Plan, groups: Option<&Groups>, out: &Tensor) -> Result<()> {
        let farthest_row = (self.x_rows * self.x.row_stride).max(tiling.columns.saturating_mul(self.w.row_stride));
        let offset_type = if farthest_row < 1 << 31 { "u32" } else { "u64" };
        let dtype = out.dtype();
        let vector_width =
            if is_packable_along(out, 2, dtype.max_vector_width()) { dtype.max_vector_width() } else { 1 };
        let arguments = format_args!("{tiling}, {offset_type}, {dtype}, {vector_width}, {}", groups.is_some());
        let kernel = match self.format {
            Some(format) => QUANTIZED.kernel(self.stream, format_args!("quantized_product<{format}, {arguments}>")),
            None => DENSE.kernel(self.stream, format_args!("dense_product<{arguments}>")),
        }?;

        let list = Workspace::pointer_or_null(groups.map(|groups| &groups.list));
        let slots = Workspace::pointer_or_null(groups.map(|groups| &groups.slots));
        let config = tiling.grid(plan.blocks as usize);
        // SAFETY: the plan has the operands' own lengths and strides, and packs and blocks are aligned. The kernel
        // clamps what it reads of the groups.
        unsafe {
            kernel.launch(self.stream, config, &[plan, &self.x.start, &self.w.start, &out.pointer(), &list, &slots])
        }
    }
}
