//! Chooses the sizes of a workgroup's block of a product, which are the arguments of `Tiling` in `tiling.h`.
//!
//! Each length comes from a short list, so that products of any sizes need only a few kernels.

use std::fmt;

use redroc::hip::LaunchConfig;

use super::TILE;
use super::cores::{Cores, Gpu, pitch};
use crate::__fused::Signature;
use crate::kernel::grid;
use crate::quantized::PIECE_LEN;
use crate::{BlockFormat, DType};

/// The size of a `BytePiece` of `blocks.h`.
pub(crate) const BYTE_PIECE_BYTES: usize = 48;
/// The waves of a workgroup on matrix cores.
const WAVES: usize = 4;
/// The most rows of a wave. Five tiles by four take most of its registers.
const MAX_WAVE_ROWS: usize = 5 * TILE;
/// A step takes a cache line of each row, or two in a block so short that it would otherwise be mostly barriers.
const STEP_BYTES: usize = 128;
const MAX_SHORT_ROWS: usize = 32;
/// The heights of blocks in general, and for a close fit.
const FEW_HEIGHTS: &[usize] = &[128, 64, 32, 16];
const MANY_HEIGHTS: &[usize] = &[160, 128, 96, 80, 64, 48, 32, 16];
/// Fetching a block's columns costs about as much as multiplying them by this many rows.
const ROWS_WORTH_OF_FETCHING: usize = 16;

/// What a workgroup's panels hold.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Factors {
    Floats(DType),
    /// Pieces of 32 bytes, for weights of this format on a GPU without matrix cores.
    Bytes(BlockFormat),
}

/// The sizes of a product, or of each of several.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    pub rows: usize,
    pub columns: usize,
    pub k: usize,
    pub count: usize,
    /// Whether blocks that fit the rows closely are worth more kernels. They are for filters, which a model fixes, and
    /// for experts, each of which pays for a partial block.
    pub wants_close_fit: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tiling {
    cores: Cores,
    factors: Factors,
    /// Of a block.
    pub rows: usize,
    pub columns: usize,
    /// The elements of k in a step.
    pub step: usize,
    buffers: usize,
}

impl Tiling {
    /// The largest blocks that waste little and fill the GPU.
    pub fn choose(gpu: Gpu, factors: Factors, extent: Extent) -> Self {
        let cores = match factors {
            Factors::Floats(dtype) => gpu.cores_for(dtype),
            Factors::Bytes(_) => Cores::None,
        };
        let cost = |rows: &usize| extent.rows.div_ceil(*rows) * (rows + ROWS_WORTH_OF_FETCHING);
        let max_rows = match cores {
            // A taller block would need so many waves that only one fits on a compute unit.
            Cores::None => 64,
            // The panels on their way to LDS take registers too.
            Cores::Rdna3 | Cores::Rdna4 => 128,
            Cores::Cdna | Cores::Nvidia => 160,
        };
        let heights = if extent.wants_close_fit { MANY_HEIGHTS } else { FEW_HEIGHTS };
        let rows = heights.iter().copied().filter(|&rows| rows <= max_rows).min_by_key(cost).expect("there are some");
        let buffers = if gpu.transfers_directly() { 2 } else { 1 };
        let mut tiling = Self { cores, factors, rows, columns: 128, step: 0, buffers };

        // Smaller blocks do more work in all, so they must wait until a quarter of the multiprocessors would have none.
        let leaves_some_idle = |tiling: &Self| tiling.blocks(extent) < gpu.resident_workgroups * 3 / 8;
        if extent.columns <= 64 || leaves_some_idle(&tiling) {
            tiling.columns = 64;
        }
        if tiling.rows > MAX_WAVE_ROWS && leaves_some_idle(&tiling) {
            tiling.rows /= 2;
        }
        tiling.step = tiling.longest_step(gpu, extent.k);
        tiling
    }

    /// At least a piece of quantized weights, and otherwise no longer than LDS allows or k needs.
    fn longest_step(mut self, gpu: Gpu, k: usize) -> usize {
        let (depth, depth_bytes) = self.depth();
        self.step = if depth_bytes == 4 * depth { 16 } else { PIECE_LEN };
        let max_bytes =
            if self.rows <= MAX_SHORT_ROWS && self.cores != Cores::None { 2 * STEP_BYTES } else { STEP_BYTES };
        loop {
            let longer = Self { step: 2 * self.step, ..self };
            if self.step >= k || longer.step_bytes() > max_bytes || longer.panel_bytes() > gpu.lds_bytes {
                return self.step;
            }
            self = longer;
        }
    }

    /// The elements and the bytes of a row that one multiplication takes.
    fn depth(&self) -> (usize, usize) {
        match self.factors {
            Factors::Floats(dtype) => (self.cores.depth(dtype), self.cores.depth(dtype) * dtype.size()),
            Factors::Bytes(_) => (PIECE_LEN, BYTE_PIECE_BYTES),
        }
    }

    fn step_bytes(&self) -> usize {
        let (depth, depth_bytes) = self.depth();
        self.step / depth * depth_bytes
    }

    fn panel_bytes(&self) -> usize {
        self.buffers * (self.rows + self.columns) * pitch(self.step_bytes())
    }

    fn row_waves(&self) -> usize {
        self.rows.div_ceil(MAX_WAVE_ROWS)
    }

    /// Without matrix cores a lane holds far more of each factor, so a wave has room for only two tiles across.
    fn column_waves(&self) -> usize {
        if self.cores == Cores::None { self.columns / (2 * TILE) } else { WAVES / self.row_waves() }
    }

    fn waves(&self) -> usize {
        self.row_waves() * self.column_waves()
    }

    fn lds_bytes(&self) -> usize {
        let patch_bytes = TILE * pitch(self.columns / self.column_waves() * size_of::<f32>());
        self.panel_bytes().max(self.waves() * patch_bytes)
    }

    /// The blocks along the rows, and along the columns.
    pub fn blocks_along(&self, extent: Extent) -> [usize; 2] {
        [extent.rows.div_ceil(self.rows), extent.columns.div_ceil(self.columns)]
    }

    pub fn blocks(&self, extent: Extent) -> usize {
        self.blocks_along(extent).into_iter().fold(extent.count, usize::saturating_mul)
    }

    pub fn grid(&self, blocks: usize) -> LaunchConfig {
        LaunchConfig { shared_mem_bytes: self.lds_bytes() as u32, ..grid(blocks, 1, self.waves() * self.cores.lanes()) }
    }

    /// Adds its C++ type to a kernel's name.
    pub fn add_to(&self, name: &mut Signature) {
        name.open("Tiling");
        match self.factors {
            Factors::Floats(dtype) => name.open(self.cores.name()).dtype(dtype).close(),
            Factors::Bytes(format) => name.open("ByteDots").name(format.name()).close(),
        };
        name.number(self.row_waves()).number(self.column_waves());
        name.number(self.rows / TILE / self.row_waves()).number(self.columns / TILE / self.column_waves());
        name.number(self.step / self.depth().0).number(self.buffers).number(self.lds_bytes());
        name.close();
    }
}

/// Its C++ type.
impl fmt::Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut name = Signature::default();
        self.add_to(&mut name);
        name.fmt(f)
    }
}
