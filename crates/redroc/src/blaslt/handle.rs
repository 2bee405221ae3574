//! A pool of hipBLASLt's handles, which are kept for reuse and never destroyed.
//!
//! `hipblasLtCreate` and `hipblasLtDestroy` end the process if a HIP call fails inside them: when memory is short,
//! after a kernel fault, or during a capture. A drop cannot rule those cases out, so a [`PooledHandle`] goes back to
//! the pool when it is dropped. Before a new handle is created, [`try_allocation`] makes the same HIP calls, so that a
//! failure becomes an error.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use parking_lot::Mutex;
use redroc_sys::hipblaslt::{self, hipblasLtHandle_t};

use crate::Result;
use crate::hip::call::forget_last_error;
use crate::hip::{DeviceAddress, HipStream};

/// No less than the device memory that `hipblasLtCreate` allocates and clears, which is 25 MiB.
const HANDLE_MEMORY_BYTES: usize = 26 << 20;

/// The handles that are not in use, on all GPUs.
static IDLE: Mutex<Vec<IdleHandle>> = Mutex::new(Vec::new());

struct IdleHandle {
    /// The GPU that holds the handle's memory.
    ordinal: usize,
    address: usize,
}

/// The exclusive use of one of the pool's handles.
///
/// Kernels write to the handle's device memory, so their stream must keep this value alive until they end.
#[derive(Debug)]
pub(super) struct PooledHandle {
    /// The GPU that holds the handle's memory.
    ordinal: usize,
    /// The handle's pointer as an integer, which is `Send` and `Sync`.
    address: usize,
}

impl PooledHandle {
    /// Takes an idle handle of the stream's GPU, or creates a handle if there is none.
    pub fn new(stream: &Arc<HipStream>) -> Result<Self> {
        crate::hip::loading::load(&hipblaslt::LIBRARY)?;
        let ordinal = stream.context().ordinal();
        let take_or_create = || take_idle(ordinal).map_or_else(create, Ok);
        // `submit_without_owner` runs the closure with the stream locked and its GPU current, and fails during a graph
        // capture. If the GPU has too little memory, `with_retry` frees the allocator's cache and tries again.
        let address = stream.context().with_retry(|| stream.submit_without_owner(&[], take_or_create))?;
        Ok(Self { ordinal, address })
    }

    pub fn raw(&self) -> hipblasLtHandle_t {
        DeviceAddress(self.address).as_ptr()
    }
}

impl Drop for PooledHandle {
    fn drop(&mut self) {
        IDLE.lock().push(IdleHandle { ordinal: self.ordinal, address: self.address });
    }
}

/// Removes a handle of this GPU from the pool, and returns its address.
fn take_idle(ordinal: usize) -> Option<usize> {
    let mut idle = IDLE.lock();
    let index = idle.iter().position(|handle| handle.ordinal == ordinal)?;
    Some(idle.swap_remove(index).address)
}

/// Creates a handle for the current GPU, and returns its address.
fn create() -> Result<usize> {
    /// Held from the trial allocation to the real one, so that two threads do not count on the same free memory.
    static CREATING: Mutex<()> = Mutex::new(());
    let _guard = CREATING.lock();

    // HIP remembers a failure. This failure goes to the caller, so HIP's record of it is cleared before other code's
    // `hipGetLastError` sees it.
    try_allocation().inspect_err(|_| forget_last_error())?;
    // `get!` checks the C function's status, and returns what it writes through the argument between the bars.
    // SAFETY: the only argument is the result's place.
    let raw: *mut c_void = unsafe { get!(|raw| hipblaslt::hipblasLtCreate(raw)) }?;

    // The library clears its memory on the null stream, which other streams do not wait for.
    // SAFETY: the null stream always exists.
    unsafe { call!(hip::hipStreamSynchronize(null_mut())) }?;
    Ok(raw.expose_provenance())
}

/// Allocates and clears device memory as `hipblasLtCreate` will, and frees it. Here a failure is only an error.
fn try_allocation() -> Result<()> {
    // SAFETY: the call writes only its result.
    let memory: *mut c_void = unsafe { get!(|memory| hip::hipMalloc(memory, HANDLE_MEMORY_BYTES)) }?;
    // One word is enough to learn whether HIP accepts the call.
    // SAFETY: these bytes were just allocated.
    let cleared = unsafe { call!(hip::hipMemset(memory, 0, size_of::<u32>())) };
    // SAFETY: nothing else knows the address, and the call waits for the clearing.
    let freed = unsafe { call!(hip::hipFree(memory)) };
    cleared.and(freed)
}
