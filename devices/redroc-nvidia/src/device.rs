//! Counts, describes and selects NVIDIA GPUs through HIP's functions, by calling CUDA's driver.
//!
//! In HIP a thread has a current *device*, and in CUDA's driver a current *context*. Each device here stands for its
//! primary context, which is retained on first use and never released. Every HIP function that needs a context
//! calls [`ensure_current`] first.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint};
use std::sync::{LazyLock, OnceLock};

use redroc_sys::hip::{hipDeviceProp_tR0600, hipError_t, hipLimit_t};

use crate::driver::{LAST_ERROR, Result, hip_status, write_result};

/// The HIP whose interface this follows, 7.2.0, as major × 10,000,000 + minor × 100,000 + patch.
const VERSION: c_int = 70_200_000;

// `CUdevice_attribute`.
const MAX_THREADS_PER_BLOCK: c_int = 1;
const MAX_BLOCK_DIM_X: c_int = 2;
const MAX_BLOCK_DIM_Y: c_int = 3;
const MAX_BLOCK_DIM_Z: c_int = 4;
const MAX_GRID_DIM_X: c_int = 5;
const MAX_GRID_DIM_Y: c_int = 6;
const MAX_GRID_DIM_Z: c_int = 7;
const TOTAL_CONSTANT_MEMORY: c_int = 9;
const WARP_SIZE: c_int = 10;
const MAX_REGISTERS_PER_BLOCK: c_int = 12;
const CLOCK_RATE: c_int = 13;
const MULTIPROCESSOR_COUNT: c_int = 16;
const INTEGRATED: c_int = 18;
const PCI_BUS_ID: c_int = 33;
const PCI_DEVICE_ID: c_int = 34;
const MEMORY_CLOCK_RATE: c_int = 36;
const GLOBAL_MEMORY_BUS_WIDTH: c_int = 37;
const L2_CACHE_SIZE: c_int = 38;
const MAX_THREADS_PER_MULTIPROCESSOR: c_int = 39;
const PCI_DOMAIN_ID: c_int = 50;
const COMPUTE_CAPABILITY_MAJOR: c_int = 75;
const COMPUTE_CAPABILITY_MINOR: c_int = 76;
const MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: c_int = 97;

/// Each device's primary context, once it has been asked for. The outer `Result` is that of starting the driver, and
/// the inner one that of retaining the context, whose handle is the `usize`. The first `call!` loads the driver.
static CONTEXTS: LazyLock<Result<Vec<OnceLock<Result<usize>>>>> = LazyLock::new(|| {
    let mut count: c_int = 0;
    // SAFETY: these take flags, and a place for the count.
    unsafe {
        call!(CUDA.cuInit(0u32))?;
        call!(CUDA.cuDeviceGetCount(&raw mut count))?;
    }
    Ok((0..count).map(|_| OnceLock::new()).collect())
});

thread_local! {
    /// The device whose context `select` last made current on this thread.
    static CURRENT: Cell<Option<c_int>> = const { Cell::new(None) };
}

fn contexts() -> Result<&'static [OnceLock<Result<usize>>]> {
    CONTEXTS.as_deref().map_err(|&status| status)
}

fn context(device: c_int) -> Result<usize> {
    let slot = contexts()?.get(device as usize).ok_or(hipError_t::hipErrorInvalidDevice.0)?;
    *slot.get_or_init(|| {
        let mut context = 0usize;
        // SAFETY: this takes a place for a handle, and a device.
        unsafe { call!(CUDA.cuDevicePrimaryCtxRetain(&raw mut context, device)) }.map(|()| context)
    })
}

/// Makes a device this thread's current one, and returns it.
fn select(device: c_int) -> Result<c_int> {
    let context = context(device)?;
    // SAFETY: the context is retained for good.
    unsafe { call!(CUDA.cuCtxSetCurrent(context)) }?;
    CURRENT.set(Some(device));
    Ok(device)
}

/// Returns the thread's device, after selecting the first if the thread has none yet.
#[inline]
pub fn ensure_current() -> Result<c_int> {
    CURRENT.get().map_or_else(|| select(0), Ok)
}

fn attribute(device: c_int, attribute: c_int) -> Result<c_int> {
    let mut value: c_int = 0;
    // SAFETY: this takes a place for an `int`, the attribute's number, and a device.
    unsafe { call!(CUDA.cuDeviceGetAttribute(&raw mut value, attribute, device)) }.map(|()| value)
}

/// The most shared memory that a block can have, once its kernel has asked CUDA for more than the usual 48 KiB.
pub fn max_shared_memory(device: c_int) -> Result<c_int> {
    attribute(device, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
}

/// A name such as `sm_90`.
pub fn architecture(device: c_int) -> Result<String> {
    let major = attribute(device, COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(device, COMPUTE_CAPABILITY_MINOR)?;
    Ok(format!("sm_{major}{minor}"))
}

fn properties(device: c_int) -> Result<hipDeviceProp_tR0600> {
    // This initialises the driver.
    contexts()?;
    let get = |number: c_int| attribute(device, number);
    let mut properties = hipDeviceProp_tR0600 {
        maxThreadsPerBlock: get(MAX_THREADS_PER_BLOCK)?,
        maxThreadsDim: [get(MAX_BLOCK_DIM_X)?, get(MAX_BLOCK_DIM_Y)?, get(MAX_BLOCK_DIM_Z)?],
        maxGridSize: [get(MAX_GRID_DIM_X)?, get(MAX_GRID_DIM_Y)?, get(MAX_GRID_DIM_Z)?],
        sharedMemPerBlock: max_shared_memory(device)? as usize,
        totalConstMem: get(TOTAL_CONSTANT_MEMORY)? as usize,
        warpSize: get(WARP_SIZE)?,
        regsPerBlock: get(MAX_REGISTERS_PER_BLOCK)?,
        clockRate: get(CLOCK_RATE)?,
        multiProcessorCount: get(MULTIPROCESSOR_COUNT)?,
        integrated: get(INTEGRATED)?,
        pciBusID: get(PCI_BUS_ID)?,
        pciDeviceID: get(PCI_DEVICE_ID)?,
        memoryClockRate: get(MEMORY_CLOCK_RATE)?,
        memoryBusWidth: get(GLOBAL_MEMORY_BUS_WIDTH)?,
        l2CacheSize: get(L2_CACHE_SIZE)?,
        maxThreadsPerMultiProcessor: get(MAX_THREADS_PER_MULTIPROCESSOR)?,
        pciDomainID: get(PCI_DOMAIN_ID)?,
        major: get(COMPUTE_CAPABILITY_MAJOR)?,
        minor: get(COMPUTE_CAPABILITY_MINOR)?,
        ..Default::default()
    };
    // The field for AMD's name, such as `gfx1100`, gets NVIDIA's. The array starts as zeros, which end the string.
    for (place, byte) in properties.gcnArchName.iter_mut().zip(architecture(device)?.bytes()) {
        *place = byte as c_char;
    }
    let name = properties.name.as_mut_ptr();
    let room = properties.name.len() as c_int;
    let memory = &raw mut properties.totalGlobalMem;
    // SAFETY: the name has that much room, and the memory's size is a `size_t`.
    unsafe {
        call!(CUDA.cuDeviceGetName(name, room, device))?;
        call!(CUDA.cuDeviceTotalMem_v2(memory, device))?;
    }
    Ok(properties)
}

// `export!` exports each function to C, with the status that `hip_status` makes of its body's `Result`.
export! {
    hip, hipError_t, hip_status;

    fn hipInit(_flags: c_uint) {
        contexts().map(drop)
    }

    fn hipRuntimeGetVersion(version: *mut c_int) {
        write_result(version, VERSION)
    }

    fn hipGetDeviceCount(count: *mut c_int) {
        // The count is written even when the driver fails, as zero.
        write_result(count, contexts().map_or(0, <[_]>::len) as c_int)?;
        contexts().map(drop)
    }

    fn hipGetDevicePropertiesR0600(result: *mut hipDeviceProp_tR0600, device: c_int) {
        write_result(result, properties(device)?)
    }

    fn hipSetDevice(device: c_int) {
        select(device).map(drop)
    }

    fn hipGetDevice(device: *mut c_int) {
        write_result(device, ensure_current()?)
    }
}

#[unsafe(no_mangle)]
extern "C" fn hipGetLastError() -> hipError_t {
    // `hip_status` records each failure of this thread in `LAST_ERROR`. As in HIP, reading the error resets it to 0,
    // which is success.
    hipError_t(LAST_ERROR.take())
}

// Like `export!`, but each function calls `ensure_current` first.
hip_functions! {
    fn hipDeviceEnablePeerAccess(peer: c_int, flags: c_uint) {
        let peer = context(peer)?;
        call!(CUDA.cuCtxEnablePeerAccess(peer, flags))
    }
}

// Each of these calls `ensure_current`, and passes its arguments to the driver function after the arrow.
forward! {
    hipDeviceSynchronize() => cuCtxSynchronize;
    hipDeviceSetLimit(limit: hipLimit_t, value: usize) => cuCtxSetLimit;
    hipDeviceCanAccessPeer(can: *mut c_int, device: c_int, peer: c_int) => cuDeviceCanAccessPeer;
    hipDeviceGetPCIBusId(text: *mut c_char, room: c_int, device: c_int) => cuDeviceGetPCIBusId;
    hipDeviceGetStreamPriorityRange(lowest: *mut c_int, highest: *mut c_int) => cuCtxGetStreamPriorityRange;
}
