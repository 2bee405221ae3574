//! Kernels that are loaded on a GPU and ready to launch.
//!
//! [`HipModule::load_function`] makes a [`HipFunction`]. It stores what every launch is checked against, so that the
//! checks need no call into HIP: the kernel's parameters, its largest block, and its static shared memory.

use std::fmt;
use std::sync::Arc;

use redroc_sys::hip::{hipFunction_attribute, hipFunction_t, ihipModuleSymbol_t};

use super::{HipModule, LaunchConfig};
use crate::code_object::{Parameter, ParameterKind};
use crate::hip::HipContext;
use crate::hip::handle::Handle;
use crate::{Error, Result};

/// A kernel of a loaded module, which it keeps loaded. Clones are cheap.
#[derive(Clone)]
pub struct HipFunction(Arc<LoadedKernel>);

/// What the clones of a [`HipFunction`] share.
struct LoadedKernel {
    handle: Handle<ihipModuleSymbol_t>,
    module: Arc<HipModule>,
    name: String,
    parameters: Vec<Parameter>,
    max_threads: u32,
    static_shared_bytes: u32,
}

/// Asks HIP for one of a kernel's attributes. The kernel's GPU must be current.
fn query_attribute(handle: &Handle<ihipModuleSymbol_t>, attribute: hipFunction_attribute) -> Result<u32> {
    // `get!` checks the status, and returns what the call writes through `value`.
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
        let max_threads = query_attribute(&handle, hipFunction_attribute::HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?;
        let static_shared_bytes =
            query_attribute(&handle, hipFunction_attribute::HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
        Ok(Self(Arc::new(LoadedKernel {
            handle,
            module,
            name: name.into(),
            parameters: parameters.into(),
            max_threads,
            static_shared_bytes,
        })))
    }

    #[inline]
    fn loaded(&self) -> &LoadedKernel {
        &self.0
    }

    #[inline]
    pub(super) fn module(&self) -> &Arc<HipModule> {
        &self.loaded().module
    }

    /// The GPU that the kernel is loaded on.
    #[inline]
    pub(super) fn context(&self) -> &Arc<HipContext> {
        &self.module().context
    }

    /// The parameters that the code object's metadata lists, without the hidden ones that HIP adds.
    #[inline]
    pub(super) fn parameters(&self) -> &[Parameter] {
        &self.loaded().parameters
    }

    /// The name that it was loaded by.
    pub fn name(&self) -> &str {
        &self.loaded().name
    }

    /// Whether its parameter at this position, counting from 0, is a pointer.
    #[doc(hidden)]
    pub fn __takes_pointer(&self, position: usize) -> bool {
        self.parameters().get(position).is_some_and(|parameter| parameter.kind == ParameterKind::Pointer)
    }

    /// The most threads that one of its blocks may have.
    #[inline]
    pub fn max_threads_per_block(&self) -> u32 {
        self.loaded().max_threads
    }

    /// The bytes of shared memory that it declares itself.
    #[inline]
    pub fn static_shared_bytes(&self) -> u32 {
        self.loaded().static_shared_bytes
    }

    /// The vector registers that each thread uses.
    ///
    /// # Errors
    ///
    /// Only the [common errors](crate::hip#common-errors).
    pub fn registers(&self) -> Result<u32> {
        self.attribute(hipFunction_attribute::HIP_FUNC_ATTRIBUTE_NUM_REGS)
    }

    /// The bytes of scratch memory that each thread uses.
    ///
    /// # Errors
    ///
    /// Only the [common errors](crate::hip#common-errors).
    pub fn scratch_bytes(&self) -> Result<u32> {
        self.attribute(hipFunction_attribute::HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)
    }

    fn attribute(&self, which: hipFunction_attribute) -> Result<u32> {
        self.context().bind_to_thread()?;
        query_attribute(&self.loaded().handle, which)
    }

    /// How many blocks of this size, with this much dynamic shared memory, one multiprocessor can
    /// run at once.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the kernel cannot be launched with such a block, and
    /// the [common errors](crate::hip#common-errors).
    pub fn max_active_blocks(&self, block_size: u32, shared_mem_bytes: u32) -> Result<u32> {
        self.check_config(LaunchConfig { grid_dim: (1, 1, 1), block_dim: (block_size, 1, 1), shared_mem_bytes })?;
        self.context().bind_to_thread()?;

        let raw = self.as_raw();
        let threads = block_size as i32;
        let bytes = shared_mem_bytes as usize;
        // SAFETY: the function is live.
        let blocks = unsafe {
            get!(|blocks| hip::hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(blocks, raw, threads, bytes))
        }?;
        Ok(blocks as u32)
    }

    /// The block size that keeps the most threads running, and the smallest grid that fills the GPU.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if a block cannot have that much shared memory, and the
    /// [common errors](crate::hip#common-errors).
    pub fn best_occupancy(&self, shared_mem_bytes: u32) -> Result<LaunchConfig> {
        self.check_config(LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes })?;
        self.context().bind_to_thread()?;

        let mut grid = 0;
        let mut block = 0;
        let raw = self.as_raw();
        let bytes = shared_mem_bytes as usize;
        let max_threads = self.max_threads_per_block() as i32;
        // SAFETY: the function is live, and the first two arguments are places for results.
        unsafe { call!(hip::hipModuleOccupancyMaxPotentialBlockSize(&mut grid, &mut block, raw, bytes, max_threads)) }?;
        Ok(LaunchConfig { grid_dim: (grid as u32, 1, 1), block_dim: (block as u32, 1, 1), shared_mem_bytes })
    }

    /// HIP's handle, valid while this function lives.
    #[inline]
    pub fn as_raw(&self) -> hipFunction_t {
        self.loaded().handle.raw()
    }

    /// Checks that the kernel can be launched in this shape.
    #[inline]
    pub(super) fn check_config(&self, config: LaunchConfig) -> Result<()> {
        config.check(self, self.context().properties()).map_err(|error| self.name_in_error(error))
    }

    /// Starts the error's message with the kernel's name.
    #[cold]
    pub(super) fn name_in_error(&self, error: Error) -> Error {
        error.prefixed(format_args!("kernel `{}`", self.name()))
    }
}

impl fmt::Debug for HipFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HipFunction").field(&self.name()).finish()
    }
}
