//! The two HSA calls under `hipMalloc`, `hipFree` and their kin.
//!
//! [`memory`] does the work. The calls stand above it because they also involve the checker, which needs each
//! allocation tracked, and HIP's signal handlers, which must not be overtaken by a free at exit.

use crate::ffi::{Out, Status};
use crate::memory::{self, Origin, Pool};
use crate::settings::SETTINGS;
use crate::signal;

status_functions! {
    fn hsa_amd_memory_pool_allocate(pool: Pool, len: usize, _flags: u32, address: Out<u64>) {
        let is_tracked = SETTINGS.check;
        address.set(pool.allocate(len, is_tracked)?.range.start)
    }

    fn hsa_amd_memory_pool_free(address: u64) {
        signal::yield_to_handlers_at_exit();
        match memory::find(address) {
            Some(allocation) if matches!(allocation.origin, Origin::Pool { .. }) => memory::free(address).map(drop),
            None if address == 0 => Ok(()),
            _ => Err(Status::INVALID_ALLOCATION),
        }
    }
}
