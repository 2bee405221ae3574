//! Loads modules and launches their kernels on NVIDIA GPUs, behind HIP's functions.
//!
//! HIP's module and function handles are those of CUDA's driver, so the functions in `forward!` pass their arguments to
//! the driver function after the arrow. Loading first takes NVIDIA's machine code out of the [`container`] that
//! compiling made.

use std::ffi::{c_char, c_int, c_uint, c_void};

use redroc_sys::hip::{hipError_t, hipFunction_attribute, hipFunction_t, hipModule_t, hipStream_t};

use crate::{container, device};

// `CUfunction_attribute`.
const SHARED_SIZE_BYTES: c_int = 1;
const MAX_DYNAMIC_SHARED_SIZE_BYTES: c_int = 8;

forward! {
    hipModuleUnload(module: hipModule_t) => cuModuleUnload;
    hipModuleGetGlobal(pointer: *mut *mut c_void, bytes: *mut usize, module: hipModule_t, name: *const c_char)
        => cuModuleGetGlobal_v2;
    hipFuncGetAttribute(value: *mut c_int, attribute: hipFunction_attribute, function: hipFunction_t)
        => cuFuncGetAttribute;
    hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(
        blocks: *mut c_int, function: hipFunction_t, threads: c_int, shared: usize,
    ) => cuOccupancyMaxActiveBlocksPerMultiprocessor;
    hipModuleLaunchKernel(
        function: hipFunction_t, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint,
        shared: c_uint, stream: hipStream_t, arguments: *mut *mut c_void, extra: *mut *mut c_void,
    ) => cuLaunchKernel;
}

// Each of these is exported to C, and gives the thread a current device first. `call!` calls CUDA's driver, and its
// `Result` becomes HIP's status.
hip_functions! {
    fn hipModuleLoadData(module: *mut hipModule_t, image: *const c_void) {
        let cubin = container::unwrap_cubin(image).ok_or(hipError_t::hipErrorInvalidImage.0)?;
        call!(CUDA.cuModuleLoadData(module, cubin.as_ptr()))
    }

    fn hipModuleGetFunction(function: *mut hipFunction_t, module: hipModule_t, name: *const c_char) {
        call!(CUDA.cuModuleGetFunction(function, module, name))?;
        // HIP lets any kernel have all of a block's shared memory, whereas CUDA must be asked.
        let mut static_bytes: c_int = 0;
        call!(CUDA.cuFuncGetAttribute(&raw mut static_bytes, SHARED_SIZE_BYTES, *function))?;
        let dynamic_bytes = device::max_shared_memory(device::ensure_current()?)? - static_bytes;
        call!(CUDA.cuFuncSetAttribute(*function, MAX_DYNAMIC_SHARED_SIZE_BYTES, dynamic_bytes))
    }

    fn hipModuleOccupancyMaxPotentialBlockSize(
        grid: *mut c_int, block: *mut c_int, function: hipFunction_t, shared: usize, limit: c_int,
    ) {
        // The driver can also take a function that gives the shared memory for each block size.
        let no_callback = 0usize;
        call!(CUDA.cuOccupancyMaxPotentialBlockSize(grid, block, function, no_callback, shared, limit))
    }
}
