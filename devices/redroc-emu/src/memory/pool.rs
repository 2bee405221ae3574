//! Each agent's memory pools.

use std::sync::atomic::Ordering::Relaxed;

use super::{PAGE, Purpose};
use crate::agent::{Agent, GPU_MEMORY, Gpu, SHARED_MEMORY};
use crate::check::leaks;
use crate::ffi::{Attribute, Out, Result, Status, UserData, iterate};

// A global pool's flags. The pool that has none stands for workgroups' shared memory.
const ARGUMENTS: u32 = 1;
const FINE: u32 = 2;
pub(super) const COARSE: u32 = 4;
const SHARED: u32 = 0;

/// `hsa_amd_memory_pool_t`: an agent, and below it a byte of flags.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Pool(u64);

impl Pool {
    pub fn agent(self) -> Agent {
        Agent(self.0 >> 8)
    }

    pub fn flags(self) -> u32 {
        (self.0 & 0xff) as u32
    }

    fn size(self) -> u64 {
        match self.agent() {
            // SAFETY: this call takes an integer only.
            Agent::CPU => PAGE as u64 * unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) } as u64,
            _ if self.flags() == SHARED => SHARED_MEMORY.into(),
            _ => GPU_MEMORY,
        }
    }

    /// Sets bytes of the pool aside, until the charge is dropped.
    pub fn charge(self, len: usize) -> Result<Charge> {
        let gpu = self.agent().gpu().ok();
        let bytes = len as u64;
        if len == 0 || self.flags() == SHARED {
            return Err(Status::INVALID_ARGUMENT);
        }
        let fits = |used: u64| used.checked_add(bytes).filter(|&total| total <= self.size());
        match gpu.map_or_else(|| fits(0), |gpu| gpu.used.try_update(Relaxed, Relaxed, fits).ok()) {
            Some(_) => Ok(Charge { gpu, bytes }),
            None => Err(Status::OUT_OF_RESOURCES),
        }
    }
}

pub struct Charge {
    gpu: Option<&'static Gpu>,
    bytes: u64,
}

impl Drop for Charge {
    fn drop(&mut self) {
        if let Some(gpu) = self.gpu {
            gpu.used.fetch_sub(self.bytes, Relaxed);
        }
    }
}

status_functions! {
    fn hsa_amd_agent_iterate_memory_pools(agent: Agent, callback: extern "C" fn(Pool, UserData) -> Status, data: UserData) {
        let flags = if agent == Agent::CPU { [FINE, FINE | ARGUMENTS, COARSE] } else { [COARSE, FINE, SHARED] };
        iterate(flags, |flags| callback(Pool(agent.0 << 8 | u64::from(flags)), data))
    }

    fn hsa_amd_memory_pool_get_info(pool: Pool, attribute: u32, value: Attribute) {
        match attribute {
            0 => value.set::<u32>(if pool.flags() == SHARED { 3 } else { 0 }), // segment
            1 => value.set(pool.flags()),
            2 | 16 => value.set(pool.size()),
            5 => value.set(pool.flags() != SHARED),      // can allocate
            6 | 7 | 18 => value.set(PAGE),               // granule and alignment
            15 => value.set(pool.agent() == Agent::CPU), // accessible by all
            17 => value.set(u32::from(pool.agent() != Agent::CPU)), // location
            _ => Err(Status::INVALID_ARGUMENT),
        }
    }

    fn hsa_amd_agent_memory_pool_get_info(agent: Agent, pool: Pool, attribute: u32, value: Attribute) {
        let own = agent == pool.agent();
        match attribute {
            // Access: by default, on request, or never. As with a small PCI window, the host cannot
            // reach a GPU's memory, so HIP takes the paths that work on every card.
            0 => value.set::<u32>(if own { 1 } else if agent == Agent::CPU || pool.flags() == SHARED { 0 } else { 2 }),
            1 => value.set(u32::from(!own)), // hops
            // Latencies and bandwidths; atomics and coherence; PCI Express; distance.
            2 => value.set([0u32, 0, 0, 0, 0x01_01_01, 2, 20]),
            _ => Err(Status::INVALID_ARGUMENT),
        }
    }

    fn hsa_amd_memory_pool_allocate(pool: Pool, len: usize, _: u32, address: Out<u64>) {
        address.set(super::allocate(len, pool.agent(), Purpose::Pool(pool, pool.charge(len)?, leaks::stack()))?.range.start)
    }

    fn hsa_amd_memory_pool_free(address: u64) {
        crate::signal::give_way_at_exit();
        match super::find(address) {
            Some(allocation) if matches!(allocation.purpose, Purpose::Pool(..)) => super::free(address).map(drop),
            None if address == 0 => Ok(()),
            _ => Err(Status::INVALID_ALLOCATION),
        }
    }
}
