//! Implements `hsa_amd_pointer_info`, by which HIP asks the emulator which allocation holds an address, and of what
//! kind it is.

use super::{Origin, pool};
use crate::ffi::Status;

// `hsa_amd_pointer_type_t`. An address in no allocation has the type zero.
const TYPE_HSA: u32 = 1;
const TYPE_LOCKED: u32 = 2;
const TYPE_VIRTUAL_MEMORY: u32 = 6;

/// `hsa_amd_pointer_info_t`. The struct has grown between releases, so a caller's may be only the start of this.
#[repr(C)]
#[derive(Default)]
struct PointerInfo {
    /// The size of this struct: the caller's on entry, and the number of bytes written on return.
    struct_size: u32,
    pointer_type: u32,
    device_start: u64,
    host_start: u64,
    len: u64,
    user_data: u64,
    owning_agent: u64,
    pool_flags: u32,
    registered: u32,
}

impl PointerInfo {
    fn of(address: u64) -> Self {
        let Some(allocation) = super::find(address) else { return Self::default() };
        // `Locked` is the program's own memory, pinned; `Mapped` is from HSA's virtual memory calls; and `Runtime` and
        // `Code` are the emulator's own. Memory that is from no pool is reported as coarse-grained.
        let (pointer_type, pool_flags) = match &allocation.origin {
            Origin::Locked => (TYPE_LOCKED, pool::COARSE_GRAINED),
            Origin::Mapped(_) => (TYPE_VIRTUAL_MEMORY, pool::COARSE_GRAINED),
            Origin::Pool { pool, .. } => (TYPE_HSA, pool.flags()),
            Origin::Runtime | Origin::Code => (TYPE_HSA, pool::COARSE_GRAINED),
        };
        Self {
            pointer_type,
            pool_flags,
            device_start: allocation.range.start,
            host_start: allocation.range.start,
            len: allocation.size(),
            owning_agent: allocation.agent.0,
            registered: 1,
            ..Self::default()
        }
    }
}

// This macro exports each function to C, and turns the `Result` of its body into the HSA status that it returns.
status_functions! {
    fn hsa_amd_pointer_info(
        address: u64, info: *mut PointerInfo,
        _allocator: usize, agent_count: Option<&mut u32>, agents: Option<&mut usize>,
    ) {
        if info.is_null() {
            return Err(Status::INVALID_ARGUMENT);
        }
        // SAFETY: the caller has put the size of its struct in the first field.
        let callers_size = unsafe { info.cast::<u32>().read() };
        let struct_size = callers_size.min(size_of::<PointerInfo>() as u32);
        let found = PointerInfo { struct_size, ..PointerInfo::of(address) };
        // SAFETY: both structs have at least `struct_size` bytes.
        unsafe { info.cast::<u8>().copy_from((&raw const found).cast(), struct_size as usize) };

        // Access rights are not tracked, so the list of agents that were given access is empty.
        if let (Some(agent_count), Some(agents)) = (agent_count, agents) {
            *agent_count = 0;
            *agents = 0;
        }
        Ok(())
    }
}
