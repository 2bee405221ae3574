//! The grid, block and shared memory of a kernel launch, and their check against the limits of the kernel and the GPU.
//!
//! Every launch is checked here before HIP sees it, so that the error can name the limit that was broken.

use super::HipFunction;
use crate::hip::DeviceProperties;
use crate::{Error, Result};

/// The axes of a grid or a block, for error messages.
pub(super) const AXIS_NAMES: [char; 3] = ['x', 'y', 'z'];

/// How many threads a kernel runs, and how they are grouped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LaunchConfig {
    /// Blocks along x, y and z. If any is zero, the launch does nothing.
    pub grid_dim: (u32, u32, u32),
    /// Threads per block along x, y and z.
    pub block_dim: (u32, u32, u32),
    /// Bytes of dynamic (`extern __shared__`) memory per block.
    pub shared_mem_bytes: u32,
}

impl LaunchConfig {
    /// At least one thread per element, in blocks of 256. The kernel must ignore the extra threads.
    pub const fn for_num_elems(n: u32) -> Self {
        // A conventional size: a whole number of waves, whether a wave has 32 lanes or 64.
        const BLOCK_SIZE: u32 = 256;
        Self { grid_dim: (n.div_ceil(BLOCK_SIZE), 1, 1), block_dim: (BLOCK_SIZE, 1, 1), shared_mem_bytes: 0 }
    }

    /// Whether the grid has no blocks.
    #[inline]
    pub(super) fn is_empty(self) -> bool {
        <[u32; 3]>::from(self.grid_dim).contains(&0)
    }

    /// Checks that this kernel can run in this shape on this GPU.
    #[inline]
    pub(super) fn check(self, kernel: &HipFunction, gpu: &DeviceProperties) -> Result<()> {
        self.check_block_size(kernel)?;
        self.check_each_axis(gpu)?;
        self.check_shared_memory(kernel, gpu)
    }

    #[inline]
    fn check_block_size(self, kernel: &HipFunction) -> Result<()> {
        let block: [u32; 3] = self.block_dim.into();
        let threads = block.iter().fold(1u64, |threads, &size| threads.saturating_mul(size.into()));
        let max_threads = kernel.max_threads_per_block();
        if threads == 0 || threads > max_threads.into() {
            return Err(Error::invalid(format!(
                "a block of {block:?} has {threads} threads, but must have from 1 to {max_threads}"
            )));
        }
        Ok(())
    }

    /// Checks each axis of the block and the grid. `check_block_size` must have refused an empty block.
    #[inline]
    fn check_each_axis(self, gpu: &DeviceProperties) -> Result<()> {
        let grid: [u32; 3] = self.grid_dim.into();
        let block: [u32; 3] = self.block_dim.into();
        for (axis, name) in AXIS_NAMES.into_iter().enumerate() {
            if block[axis] > gpu.max_block_dim[axis] {
                return Err(Error::invalid(format!(
                    "a block may have {} threads along {name}, not {}",
                    gpu.max_block_dim[axis], block[axis]
                )));
            }
            // AMD's GPUs count each axis of the grid in threads, in 32 bits.
            if grid[axis] > gpu.max_grid_dim[axis] || grid[axis].checked_mul(block[axis]).is_none() {
                let max_blocks = gpu.max_grid_dim[axis].min(u32::MAX / block[axis]);
                return Err(Error::invalid(format!(
                    "a grid of these blocks may have {max_blocks} along {name}, not {}",
                    grid[axis]
                )));
            }
        }
        Ok(())
    }

    #[inline]
    fn check_shared_memory(self, kernel: &HipFunction, gpu: &DeviceProperties) -> Result<()> {
        let static_bytes = kernel.static_shared_bytes();
        let dynamic_bytes = self.shared_mem_bytes;
        let limit = gpu.shared_memory_per_block;
        if u64::from(static_bytes) + u64::from(dynamic_bytes) > limit as u64 {
            return Err(Error::invalid(format!(
                "{static_bytes} static and {dynamic_bytes} dynamic bytes of shared memory exceed the GPU's {limit}"
            )));
        }
        Ok(())
    }
}
