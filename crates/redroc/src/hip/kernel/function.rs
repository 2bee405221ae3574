//! Kernels that are ready to launch.

use std::fmt;
use std::sync::Arc;

use redroc_sys::hip::{hipFunction_attribute, hipFunction_t, ihipModuleSymbol_t};

use super::{HipModule, LaunchConfig};
use crate::code_object::{Parameter, ParameterKind};
use crate::hip::handle::Handle;
use crate::{Error, Result};

/// A kernel of a loaded module, which it keeps loaded. Clones are cheap.
#[derive(Clone)]
pub struct HipFunction(pub(super) Arc<Loaded>);

pub(super) struct Loaded {
    handle: Handle<ihipModuleSymbol_t>,
    pub module: Arc<HipModule>,
    name: String,
    pub parameters: Vec<Parameter>,
    max_threads: u32,
    shared_bytes: u32,
}

fn attribute(handle: &Handle<ihipModuleSymbol_t>, attribute: hipFunction_attribute) -> Result<u32> {
    // SAFETY: the function is live.
    Ok(unsafe { get!(|value| hip::hipFuncGetAttribute(value, attribute, handle.raw())) }? as u32)
}

impl HipFunction {
    pub(super) fn new(
        handle: Handle<ihipModuleSymbol_t>,
        module: Arc<HipModule>,
        name: &str,
        parameters: &[Parameter],
    ) -> Result<Self> {
        let max_threads = attribute(&handle, hipFunction_attribute::HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?;
        let shared_bytes = attribute(&handle, hipFunction_attribute::HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
        Ok(Self(Arc::new(Loaded {
            handle,
            module,
            name: name.into(),
            parameters: parameters.into(),
            max_threads,
            shared_bytes,
        })))
    }

    /// The name that it was loaded by.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Whether its parameter at this position, counting from 0, is a pointer.
    #[doc(hidden)]
    pub fn __takes_pointer(&self, position: usize) -> bool {
        self.0.parameters.get(position).is_some_and(|parameter| parameter.kind == ParameterKind::Pointer)
    }

    /// The most threads that one of its blocks may have.
    #[inline]
    pub fn max_threads_per_block(&self) -> u32 {
        self.0.max_threads
    }

    /// The bytes of shared memory that it declares itself.
    #[inline]
    pub fn static_shared_bytes(&self) -> u32 {
        self.0.shared_bytes
    }

    /// The vector registers that each thread uses.
    pub fn registers(&self) -> Result<u32> {
        self.attribute(hipFunction_attribute::HIP_FUNC_ATTRIBUTE_NUM_REGS)
    }

    /// The bytes of scratch memory that each thread uses.
    pub fn scratch_bytes(&self) -> Result<u32> {
        self.attribute(hipFunction_attribute::HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)
    }

    fn attribute(&self, which: hipFunction_attribute) -> Result<u32> {
        self.0.module.context.bind_to_thread()?;
        attribute(&self.0.handle, which)
    }

    /// How many blocks of this size, with this much dynamic shared memory, one multiprocessor can
    /// run at once.
    pub fn max_active_blocks(&self, block_size: u32, shared_mem_bytes: u32) -> Result<u32> {
        self.check(LaunchConfig { grid_dim: (1, 1, 1), block_dim: (block_size, 1, 1), shared_mem_bytes })?;
        self.0.module.context.bind_to_thread()?;
        let threads = block_size as i32;
        let bytes = shared_mem_bytes as usize;
        // SAFETY: the function is live.
        Ok(unsafe {
            get!(|blocks| hip::hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(
                blocks,
                self.as_raw(),
                threads,
                bytes
            ))
        }? as u32)
    }

    /// The block size that keeps the most threads running, and the smallest grid that fills the GPU.
    pub fn best_occupancy(&self, shared_mem_bytes: u32) -> Result<LaunchConfig> {
        self.check(LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes })?;
        self.0.module.context.bind_to_thread()?;
        let mut grid = 0;
        let mut block = 0;
        let limit = self.max_threads_per_block() as i32;
        // SAFETY: the function is live, and the first two arguments are places for results.
        unsafe {
            call!(hip::hipModuleOccupancyMaxPotentialBlockSize(
                &mut grid,
                &mut block,
                self.as_raw(),
                shared_mem_bytes as usize,
                limit
            ))
        }?;
        Ok(LaunchConfig { grid_dim: (grid as u32, 1, 1), block_dim: (block as u32, 1, 1), shared_mem_bytes })
    }

    /// HIP's handle, valid while this function lives.
    #[inline]
    pub fn as_raw(&self) -> hipFunction_t {
        self.0.handle.raw()
    }

    #[inline]
    pub(super) fn check(&self, config: LaunchConfig) -> Result<()> {
        config.check(self, self.0.module.context.properties()).map_err(|error| self.blame(error))
    }

    #[cold]
    pub(super) fn blame(&self, error: Error) -> Error {
        error.while_(format_args!("kernel `{}`", self.name()))
    }
}

impl fmt::Debug for HipFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HipFunction").field(&self.name()).finish()
    }
}
