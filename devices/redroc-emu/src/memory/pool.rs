//! The memory pools that HIP allocates from: the kinds of memory that each emulated device (an *agent*) offers, and how
//! much of each.
//!
//! | Agent | Pools |
//! | --- | --- |
//! | The CPU | Fine-grained, fine-grained for kernel arguments, and coarse-grained |
//! | A GPU | Coarse-grained, fine-grained, and the workgroups' shared memory (LDS), which cannot be allocated |
//!
//! On hardware, fine-grained memory is coherent with the host while a kernel runs, and coarse-grained memory is
//! not. Here all of it is the same host memory, and the pools differ only in what they tell HIP. A GPU's pools
//! share one limit, against which each allocation holds a [`Charge`].

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use backtrace::Backtrace;

use super::{Allocation, Origin, PAGE, Shadow};
use crate::agent::{Agent, Gpu, MAX_SHARED_BYTES, gpu_memory_bytes};
use crate::ffi::{AttributeOut, Result, Status, UserData, iterate};

// `hsa_amd_memory_pool_global_flag_t`.
const KERNEL_ARGUMENTS: u32 = 1;
const FINE_GRAINED: u32 = 2;
pub(super) const COARSE_GRAINED: u32 = 4;
/// The pool with none of these flags stands for workgroups' shared memory.
const SHARED_MEMORY: u32 = 0;

const CPU_POOLS: [u32; 3] = [FINE_GRAINED, FINE_GRAINED | KERNEL_ARGUMENTS, COARSE_GRAINED];
const GPU_POOLS: [u32; 3] = [COARSE_GRAINED, FINE_GRAINED, SHARED_MEMORY];

/// `hsa_amd_memory_pool_t`: the pool's flags in the low byte, and its agent above them.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Pool(u64);

impl Pool {
    fn new(agent: Agent, flags: u32) -> Self {
        Self((agent.0 << 8) | u64::from(flags))
    }

    pub(super) fn agent(self) -> Agent {
        Agent(self.0 >> 8)
    }

    pub(super) fn flags(self) -> u32 {
        (self.0 & 0xff) as u32
    }

    fn is_on_cpu(self) -> bool {
        self.agent() == Agent::CPU
    }

    fn is_shared_memory(self) -> bool {
        self.flags() == SHARED_MEMORY
    }

    fn size(self) -> u64 {
        if self.is_on_cpu() {
            // SAFETY: this call takes an integer only.
            let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
            PAGE as u64 * pages as u64
        } else if self.is_shared_memory() {
            MAX_SHARED_BYTES.into()
        } else {
            gpu_memory_bytes()
        }
    }

    /// Allocates zeroed, page-aligned memory.
    ///
    /// Allocations are *tracked* under `cargo redroc --check`. Such a one remembers the call stack that made it, for
    /// reports of leaks. It also has a [`Shadow`], which records the bits that have been written, unless the host can
    /// write it directly: those writes would go unrecorded.
    pub fn allocate(self, len: usize, is_tracked: bool) -> Result<Arc<Allocation>> {
        let charge = self.charge(len)?;
        let stack = is_tracked.then(Backtrace::new_unresolved);
        let only_gpus_write = !self.is_on_cpu() && self.flags() == COARSE_GRAINED;
        let shadow = if is_tracked && only_gpus_write { Some(Shadow::new(len)?) } else { None };
        super::allocate_with_shadow(len, self.agent(), Origin::Pool { pool: self, stack, _charge: charge }, shadow)
    }

    /// Counts `len` bytes as used, until the charge is dropped.
    pub(super) fn charge(self, len: usize) -> Result<Charge> {
        if len == 0 || self.is_shared_memory() {
            return Err(Status::INVALID_ARGUMENT);
        }
        let bytes = len as u64;
        let add_within_limit = |used: u64| used.checked_add(bytes).filter(|&total| total <= self.size());

        let gpu = self.agent().gpu().ok();
        let fits = match gpu {
            Some(gpu) => gpu.used_bytes.try_update(Relaxed, Relaxed, add_within_limit).is_ok(),
            // The host's memory is not counted, so only the single request has a limit.
            None => bytes <= self.size(),
        };
        if fits { Ok(Charge { gpu, bytes }) } else { Err(Status::OUT_OF_RESOURCES) }
    }
}

/// Bytes that count as used on a GPU, until this is dropped.
pub struct Charge {
    gpu: Option<&'static Gpu>,
    bytes: u64,
}

impl Drop for Charge {
    fn drop(&mut self) {
        if let Some(gpu) = self.gpu {
            gpu.used_bytes.fetch_sub(self.bytes, Relaxed);
        }
    }
}

/// Answers an `hsa_amd_memory_pool_info_t`.
fn pool_info(pool: Pool, attribute: u32, value: AttributeOut) -> Result {
    const SEGMENT: u32 = 0;
    const GLOBAL_FLAGS: u32 = 1;
    const SIZE: u32 = 2;
    const ALLOC_ALLOWED: u32 = 5;
    const ALLOC_GRANULE: u32 = 6;
    const ALLOC_ALIGNMENT: u32 = 7;
    const ACCESSIBLE_BY_ALL: u32 = 15;
    const ALLOC_MAX_SIZE: u32 = 16;
    const LOCATION: u32 = 17;
    const ALLOC_RECOMMENDED_GRANULE: u32 = 18;

    const GLOBAL_SEGMENT: u32 = 0;
    const GROUP_SEGMENT: u32 = 3;
    const ON_CPU: u32 = 0;
    const ON_GPU: u32 = 1;

    match attribute {
        SEGMENT => value.set(if pool.is_shared_memory() { GROUP_SEGMENT } else { GLOBAL_SEGMENT }),
        GLOBAL_FLAGS => value.set(pool.flags()),
        SIZE | ALLOC_MAX_SIZE => value.set(pool.size()),
        ALLOC_ALLOWED => value.set(!pool.is_shared_memory()),
        ALLOC_GRANULE | ALLOC_ALIGNMENT | ALLOC_RECOMMENDED_GRANULE => value.set(PAGE),
        ACCESSIBLE_BY_ALL => value.set(pool.is_on_cpu()),
        LOCATION => value.set(if pool.is_on_cpu() { ON_CPU } else { ON_GPU }),
        _ => Err(Status::INVALID_ARGUMENT),
    }
}

/// Answers an `hsa_amd_agent_memory_pool_info_t`: how an agent reaches a pool.
fn access_info(agent: Agent, pool: Pool, attribute: u32, value: AttributeOut) -> Result {
    const ACCESS: u32 = 0;
    const NUM_LINK_HOPS: u32 = 1;
    const LINK_INFO: u32 = 2;

    const NEVER_ALLOWED: u32 = 0;
    const ALLOWED_BY_DEFAULT: u32 = 1;
    const ALLOWED_ON_REQUEST: u32 = 2;

    // The fields of `hsa_amd_memory_pool_link_info_t` that follow two latencies and two bandwidths.
    // The first is three `bool`s and padding: 32-bit atomics, 64-bit atomics and coherence.
    const HAS_ATOMICS_AND_COHERENCE: u32 = u32::from_le_bytes([1, 1, 1, 0]);
    const PCI_EXPRESS: u32 = 2;
    const NUMA_DISTANCE: u32 = 20;

    let is_own_pool = agent == pool.agent();
    match attribute {
        ACCESS if is_own_pool => value.set(ALLOWED_BY_DEFAULT),
        // The host is told that it cannot reach a GPU's memory, as on a card without a large PCI BAR. HIP then copies
        // to and from that memory, which works on every card, and does not use it directly.
        ACCESS if agent == Agent::CPU || pool.is_shared_memory() => value.set(NEVER_ALLOWED),
        ACCESS => value.set(ALLOWED_ON_REQUEST),
        NUM_LINK_HOPS => value.set(u32::from(!is_own_pool)),
        LINK_INFO => value.set([0, 0, 0, 0, HAS_ATOMICS_AND_COHERENCE, PCI_EXPRESS, NUMA_DISTANCE]),
        _ => Err(Status::INVALID_ARGUMENT),
    }
}

// This macro exports each function to C, and turns the `Result` of its body into the HSA status that it returns.
status_functions! {
    fn hsa_amd_agent_iterate_memory_pools(
        agent: Agent, callback: extern "C" fn(Pool, UserData) -> Status, data: UserData,
    ) {
        let pools = if agent == Agent::CPU { CPU_POOLS } else { GPU_POOLS };
        iterate(pools, |flags| callback(Pool::new(agent, flags), data))
    }

    fn hsa_amd_memory_pool_get_info(pool: Pool, attribute: u32, value: AttributeOut) {
        pool_info(pool, attribute, value)
    }

    fn hsa_amd_agent_memory_pool_get_info(agent: Agent, pool: Pool, attribute: u32, value: AttributeOut) {
        access_info(agent, pool, attribute, value)
    }
}
