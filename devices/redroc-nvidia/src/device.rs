//! Devices, each of which stands for its primary context.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint};
use std::sync::{LazyLock, OnceLock};

use redroc_sys::hip::{hipDeviceProp_tR0600, hipError_t, hipLimit_t};

use crate::driver::{LAST_ERROR, Result, hip_status, put};

/// The HIP whose interface this follows: 7.2.0.
const VERSION: c_int = 70_200_000;

/// Each device's primary context, once it has been asked for.
static CONTEXTS: LazyLock<Result<Vec<OnceLock<Result<usize>>>>> = LazyLock::new(|| {
    let mut count: c_int = 0;
    // SAFETY: these take flags, and a place for the count.
    unsafe { call!(CUDA.cuInit(0u32)).and_then(|()| call!(CUDA.cuDeviceGetCount(&raw mut count))) }?;
    Ok((0..count).map(|_| OnceLock::new()).collect())
});

thread_local! {
    static CURRENT: Cell<Option<c_int>> = const { Cell::new(None) };
}

fn contexts() -> Result<&'static [OnceLock<Result<usize>>]> {
    CONTEXTS.as_deref().map_err(|&status| status)
}

fn context(device: c_int) -> Result<usize> {
    *contexts()?.get(device as usize).ok_or(hipError_t::hipErrorInvalidDevice.0)?.get_or_init(|| {
        let mut context = 0usize;
        // SAFETY: this takes a place for a handle, and a device.
        unsafe { call!(CUDA.cuDevicePrimaryCtxRetain(&raw mut context, device)) }.map(|()| context)
    })
}

fn select(device: c_int) -> Result<c_int> {
    let context = context(device)?;
    // SAFETY: the context is retained for good.
    unsafe { call!(CUDA.cuCtxSetCurrent(context)) }?;
    CURRENT.set(Some(device));
    Ok(device)
}

/// The thread's device: the first, until it chooses another.
#[inline]
pub fn current() -> Result<c_int> {
    CURRENT.get().map_or_else(|| select(0), Ok)
}

/// By its number in `CUdevice_attribute`.
fn attribute(device: c_int, attribute: c_int) -> Result<c_int> {
    let mut value: c_int = 0;
    // SAFETY: this takes a place for an `int`, and two more.
    unsafe { call!(CUDA.cuDeviceGetAttribute(&raw mut value, attribute, device)) }.map(|()| value)
}

/// A name such as `sm_90`.
pub fn architecture(device: c_int) -> Result<String> {
    Ok(format!("sm_{}{}", attribute(device, 75)?, attribute(device, 76)?))
}

fn properties(device: c_int) -> Result<hipDeviceProp_tR0600> {
    contexts()?;
    let get = |number: c_int| attribute(device, number);
    let mut properties = hipDeviceProp_tR0600 {
        maxThreadsPerBlock: get(1)?,
        maxThreadsDim: [get(2)?, get(3)?, get(4)?],
        maxGridSize: [get(5)?, get(6)?, get(7)?],
        sharedMemPerBlock: get(8)? as usize,
        totalConstMem: get(9)? as usize,
        warpSize: get(10)?,
        regsPerBlock: get(12)?,
        clockRate: get(13)?,
        multiProcessorCount: get(16)?,
        integrated: get(18)?,
        pciBusID: get(33)?,
        pciDeviceID: get(34)?,
        memoryClockRate: get(36)?,
        memoryBusWidth: get(37)?,
        l2CacheSize: get(38)?,
        maxThreadsPerMultiProcessor: get(39)?,
        pciDomainID: get(50)?,
        major: get(75)?,
        minor: get(76)?,
        ..Default::default()
    };
    for (place, byte) in properties.gcnArchName.iter_mut().zip(architecture(device)?.bytes()) {
        *place = byte as c_char;
    }
    let name = properties.name.as_mut_ptr();
    let room = properties.name.len() as c_int;
    let memory = &raw mut properties.totalGlobalMem;
    // SAFETY: the name has that much room, and the memory's size is a `size_t`.
    unsafe {
        call!(CUDA.cuDeviceGetName(name, room, device)).and_then(|()| call!(CUDA.cuDeviceTotalMem_v2(memory, device)))
    }?;
    Ok(properties)
}

export! {
    hip, hipError_t, hip_status;

    fn hipInit(_flags: c_uint) {
        contexts().map(drop)
    }

    fn hipRuntimeGetVersion(version: *mut c_int) {
        put(version, VERSION)
    }

    fn hipGetDeviceCount(count: *mut c_int) {
        put(count, contexts().map_or(0, <[_]>::len) as c_int).and(contexts().map(drop))
    }

    fn hipGetDevicePropertiesR0600(result: *mut hipDeviceProp_tR0600, device: c_int) {
        put(result, properties(device)?)
    }

    fn hipSetDevice(device: c_int) {
        select(device).map(drop)
    }

    fn hipGetDevice(device: *mut c_int) {
        put(device, current()?)
    }
}

#[unsafe(no_mangle)]
extern "C" fn hipGetLastError() -> hipError_t {
    hipError_t(LAST_ERROR.take())
}

hip_functions! {
    fn hipDeviceEnablePeerAccess(peer: c_int, flags: c_uint) {
        let peer = context(peer)?;
        call!(CUDA.cuCtxEnablePeerAccess(peer, flags))
    }
}

forward! {
    hipDeviceSynchronize() => cuCtxSynchronize;
    hipDeviceSetLimit(limit: hipLimit_t, value: usize) => cuCtxSetLimit;
    hipDeviceCanAccessPeer(can: *mut c_int, device: c_int, peer: c_int) => cuDeviceCanAccessPeer;
    hipDeviceGetPCIBusId(text: *mut c_char, room: c_int, device: c_int) => cuDeviceGetPCIBusId;
    hipDeviceGetStreamPriorityRange(lowest: *mut c_int, highest: *mut c_int) => cuCtxGetStreamPriorityRange;
}
