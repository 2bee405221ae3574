//! The two calls by which HIP allocates and frees the emulator's memory, for `hipMalloc`, `hipHostMalloc`, `hipFree`
//! and others. They belong to HSA, the runtime interface beneath HIP.
//!
//! Memory comes from a *pool*: one kind of memory on one device. [`memory`] maps the pages and keeps the table of
//! allocations. These calls are not in that module because the free also uses `signal`, which itself depends on
//! `memory`.

use crate::ffi::{Out, Status};
use crate::memory::{self, Origin, Pool};
use crate::settings::SETTINGS;
use crate::signal;

// This macro exports each function to C, and turns the `Result` of its body into the HSA status that it returns.
status_functions! {
    fn hsa_amd_memory_pool_allocate(pool: Pool, len: usize, _flags: u32, address: Out<u64>) {
        // `cargo redroc --check` turns on the checker, which reports leaks and uses of uninitialised memory. For those
        // reports, a tracked allocation records the call stack that made it and, in memory that only GPUs write, which
        // of its bits have been written.
        let is_tracked = SETTINGS.check;
        address.set(pool.allocate(len, is_tracked)?.range.start)
    }

    fn hsa_amd_memory_pool_free(address: u64) {
        // HIP registers callbacks (handlers) on HSA signals, the counters that announce finished GPU work, and the
        // emulator runs them on another thread. At exit HIP frees its memory without waiting for them, so a late
        // handler could use freed memory and crash the program. During the exit, this call therefore blocks until the
        // handlers that are ready have run, or a deadline of a few seconds has passed. Before the exit it never waits.
        signal::yield_to_handlers_at_exit();
        match memory::find(address) {
            // Only a pool's memory may be freed here, and not a queue, loaded code, or pinned or mapped memory.
            // `memory::free` fails unless the address is the allocation's first.
            Some(allocation) if matches!(allocation.origin, Origin::Pool { .. }) => memory::free(address).map(drop),
            // Freeing null does nothing, as in C.
            None if address == 0 => Ok(()),
            _ => Err(Status::INVALID_ALLOCATION),
        }
    }
}
