//! The shape of a launch.

use super::HipFunction;
use crate::hip::DeviceProperties;
use crate::{Error, Result};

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
        Self { grid_dim: (n.div_ceil(256), 1, 1), block_dim: (256, 1, 1), shared_mem_bytes: 0 }
    }

    #[inline]
    pub(super) fn is_empty(self) -> bool {
        <[u32; 3]>::from(self.grid_dim).contains(&0)
    }

    #[inline]
    pub(super) fn check(self, kernel: &HipFunction, gpu: &DeviceProperties) -> Result<()> {
        let grid: [u32; 3] = self.grid_dim.into();
        let block: [u32; 3] = self.block_dim.into();
        let threads = block.iter().fold(1u64, |threads, &size| threads.saturating_mul(size.into()));
        if !(1..=kernel.max_threads_per_block().into()).contains(&threads) {
            return Err(Error::invalid(format!(
                "a block of {block:?} has {threads} threads, but must have from 1 to {}",
                kernel.max_threads_per_block()
            )));
        }
        for (axis, name) in ['x', 'y', 'z'].into_iter().enumerate() {
            if block[axis] > gpu.max_block_dim[axis] {
                return Err(Error::invalid(format!(
                    "a block may have {} threads along {name}, not {}",
                    gpu.max_block_dim[axis], block[axis]
                )));
            }
            // AMD's GPUs count each axis in threads, in 32 bits.
            if grid[axis] > gpu.max_grid_dim[axis] || grid[axis].checked_mul(block[axis]).is_none() {
                let most = gpu.max_grid_dim[axis].min(u32::MAX / block[axis]);
                return Err(Error::invalid(format!(
                    "a grid of these blocks may have {most} along {name}, not {}",
                    grid[axis]
                )));
            }
        }
        if u64::from(kernel.static_shared_bytes()) + u64::from(self.shared_mem_bytes)
            > gpu.shared_memory_per_block as u64
        {
            return Err(Error::invalid(format!(
                "{} static and {} dynamic bytes of shared memory exceed the GPU's {}",
                kernel.static_shared_bytes(),
                self.shared_mem_bytes,
                gpu.shared_memory_per_block
            )));
        }
        Ok(())
    }
}
