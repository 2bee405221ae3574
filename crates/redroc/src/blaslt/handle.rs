//! The library's handles, which are kept for reuse and never destroyed.
//!
//! `hipblasLtCreate` and `hipblasLtDestroy` end the process if a HIP call fails inside them: when
//! memory is short, after a kernel fault, or during a capture. A drop cannot rule those out.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use parking_lot::Mutex;
use redroc_sys::hipblaslt::{self, hipblasLtHandle_t};

use crate::Result;
use crate::hip::call::forget_last_error;
use crate::hip::{DeviceAddress, HipStream};

/// No less than the device memory that `hipblasLtCreate` allocates and clears, which is 25 MiB.
const FOOTPRINT: usize = 26 << 20;

/// The GPU and address of each handle that is not in use.
static IDLE: Mutex<Vec<(usize, usize)>> = Mutex::new(Vec::new());

/// The sole use of a handle. Kernels write to its memory, so their stream must hold it until they end.
#[derive(Debug)]
pub(super) struct Lease {
    ordinal: usize,
    address: usize,
}

impl Lease {
    pub fn new(stream: &Arc<HipStream>) -> Result<Self> {
        crate::hip::loading::load(&hipblaslt::LIBRARY)?;
        let ordinal = stream.context().ordinal();
        let take = || {
            let mut idle = IDLE.lock();
            idle.iter().position(|&(gpu, _)| gpu == ordinal).map(|index| idle.swap_remove(index).1)
        };
        let address = stream.context().with_retry(|| stream.exclusively(&[], || take().map_or_else(create, Ok)))?;
        Ok(Self { ordinal, address })
    }

    pub fn raw(&self) -> hipblasLtHandle_t {
        DeviceAddress(self.address).as_ptr()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        IDLE.lock().push((self.ordinal, self.address));
    }
}

/// Makes a handle for the current GPU.
fn create() -> Result<usize> {
    /// So that two handles do not count on the same free memory.
    static CREATING: Mutex<()> = Mutex::new(());
    let _alone = CREATING.lock();
    rehearse().inspect_err(|_| forget_last_error())?;
    // SAFETY: the only argument is the result's place.
    let raw: *mut c_void = unsafe { get!(|raw| hipblaslt::hipblasLtCreate(raw)) }?;
    // The library clears its memory on the null stream, which other streams do not wait for.
    // SAFETY: the null stream always exists.
    unsafe { call!(hip::hipStreamSynchronize(null_mut())) }?;
    Ok(raw.expose_provenance())
}

/// Makes the HIP calls that `hipblasLtCreate` will make, here where a failure is only an error.
fn rehearse() -> Result<()> {
    // SAFETY: the call writes only its result.
    let memory: *mut c_void = unsafe { get!(|memory| hip::hipMalloc(memory, FOOTPRINT)) }?;
    // SAFETY: these bytes were just allocated.
    let cleared = unsafe { call!(hip::hipMemset(memory, 0, 4)) };
    // SAFETY: nothing else knows the address, and the call waits for the clearing.
    cleared.and(unsafe { call!(hip::hipFree(memory)) })
}
