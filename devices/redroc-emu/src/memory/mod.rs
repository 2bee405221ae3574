//! The table of every range of addresses that an emulated kernel may touch, to the byte.
//!
//! Device memory is host memory at the same addresses, so only this table keeps a kernel away from the rest of the
//! process: the interpreter asks [`find`] before it uses an address. Each entry is an [`Allocation`], which stays
//! mapped while anyone holds its `Arc`. A kernel that is running is therefore safe from a free on another thread.
//!
//! Two things turn mistakes into faults. Each allocation is followed by a gap of unused addresses, and the addresses
//! of freed allocations are kept in a [`Quarantine`].
//!
//! | Module | Job |
//! | --- | --- |
//! | [`mapping`] | Gets pages from the host's kernel. |
//! | [`pool`] | The agents' memory pools, and their limits. |
//! | [`virtual_memory`] | Reserved addresses, and the memory that is mapped into them. |
//! | [`shadow`] | Records which bits have been written. |
//! | [`pointer_info`] | Tells HIP which allocation holds an address. |

mod mapping;
mod pointer_info;
mod pool;
mod shadow;
mod virtual_memory;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use backtrace::Backtrace;
use parking_lot::RwLock;

use crate::agent::Agent;
use crate::ffi::{Out, Result, Status};
use mapping::Mapping;
use pool::Charge;
pub use pool::Pool;
pub use shadow::{Shadow, copy_shadow};

/// The host's page size.
pub const PAGE: usize = 4096;
/// Unused addresses after each allocation, so that an overrun does not land in the next one.
/// The size is a margin, not derived. An overrun by more than this may go unnoticed.
const GAP: usize = 1 << 20;

/// Where an allocation came from.
pub enum Origin {
    /// The emulator made it for signals or a queue.
    Runtime,
    /// The emulator made it for a code object.
    Code,
    /// HIP took it from a pool, for itself or for the program.
    Pool {
        pool: Pool,
        /// The call stack that asked for it, if `--check` has the allocation [tracked](Pool::allocate) for leaks.
        stack: Option<Backtrace>,
        /// Counts the bytes against the GPU's memory limit, until the allocation is dropped.
        _charge: Charge,
    },
    /// It is the program's own memory, which HIP has pinned. HSA, the runtime interface beneath HIP, calls that
    /// locking.
    Locked,
    /// It is part of a reserved range, into which HIP has mapped this memory.
    Mapped(Arc<virtual_memory::PhysicalMemory>),
}

/// A range of addresses that kernels may read and write.
pub struct Allocation {
    pub range: Range<u64>,
    pub agent: Agent,
    pub origin: Origin,
    /// Records which bits have been written, so that `--check` can report uses of uninitialised memory.
    pub shadow: Option<Shadow>,
    /// Keeps the pages mapped. Locked memory has none, since its pages are the program's.
    mapping: Option<Arc<Mapping>>,
}

impl Allocation {
    /// The first byte.
    pub fn pointer(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.range.start as usize)
    }

    pub fn size(&self) -> u64 {
        size(&self.range)
    }
}

fn size(range: &Range<u64>) -> u64 {
    range.end - range.start
}

/// Keeps the addresses of the latest freed allocations from being used again, so that a stale pointer faults.
struct Quarantine {
    /// Oldest first. Each mapping has given up its pages, and only holds its addresses.
    entries: VecDeque<(Range<u64>, Arc<Mapping>)>,
    total_bytes: u64,
}

impl Quarantine {
    // Past either limit, the oldest addresses are released. The bytes are of address space, and not of memory. Both
    // limits are margins, which must stay well below Linux's limits on a process's mappings (65,530 by default) and
    // addresses (128 TiB).
    const MAX_ENTRIES: usize = 8192;
    const MAX_BYTES: u64 = 1 << 40;

    fn add(&mut self, range: Range<u64>, mapping: Arc<Mapping>) {
        self.total_bytes += size(&range);
        self.entries.push_back((range, mapping));

        while self.entries.len() > Self::MAX_ENTRIES || self.total_bytes > Self::MAX_BYTES {
            let Some((oldest, _)) = self.entries.pop_front() else { break };
            self.total_bytes -= size(&oldest);
        }
    }

    /// The freed allocation that held an address.
    fn find(&self, address: u64) -> Option<&Range<u64>> {
        self.entries.iter().map(|(range, _)| range).find(|range| range.contains(&address))
    }
}

struct Table {
    /// The allocations whose pages are the emulator's, by their first address.
    owned: BTreeMap<u64, Arc<Allocation>>,
    /// The program's pinned ranges, which may overlap.
    locked: Vec<Arc<Allocation>>,
    freed: Quarantine,
}

static TABLE: RwLock<Table> = RwLock::new(Table {
    owned: BTreeMap::new(),
    locked: Vec::new(),
    freed: Quarantine { entries: VecDeque::new(), total_bytes: 0 },
});

/// Allocates zeroed, page-aligned memory.
pub fn allocate(len: usize, agent: Agent, origin: Origin) -> Result<Arc<Allocation>> {
    allocate_with_shadow(len, agent, origin, None)
}

fn allocate_with_shadow(len: usize, agent: Agent, origin: Origin, shadow: Option<Shadow>) -> Result<Arc<Allocation>> {
    let len_with_gap = len.checked_add(GAP).ok_or(Status::OUT_OF_RESOURCES)?;
    let mapping = Mapping::new(len_with_gap)?;
    let range = mapping.start..mapping.start + len as u64;
    Ok(register(Allocation { range, agent, origin, shadow, mapping: Some(Arc::new(mapping)) }))
}

/// Puts an allocation within kernels' reach.
fn register(allocation: Allocation) -> Arc<Allocation> {
    let allocation = Arc::new(allocation);
    TABLE.write().owned.insert(allocation.range.start, allocation.clone());
    allocation
}

/// Takes the allocation that starts at `start` out of kernels' reach. It stays mapped while a kernel holds it.
pub fn free(start: u64) -> Result<Arc<Allocation>> {
    let mut table = TABLE.write();
    let allocation = table.owned.remove(&start).ok_or(Status::INVALID_ALLOCATION)?;
    // Only a pool's memory is quarantined. Its pages go back to the host now, and its addresses stay reserved.
    if let (Origin::Pool { .. }, Some(mapping)) = (&allocation.origin, &allocation.mapping) {
        mapping.discard_pages();
        table.freed.add(allocation.range.clone(), mapping.clone());
    }
    Ok(allocation)
}

/// Whether an address is in an allocation that was freed recently enough to be in quarantine.
pub fn was_freed(address: u64) -> bool {
    TABLE.read().freed.find(address).is_some()
}

/// Every allocation, apart from the program's pinned ranges.
pub fn all() -> Vec<Arc<Allocation>> {
    TABLE.read().owned.values().cloned().collect()
}

/// The allocation that holds an address. Of several pinned ranges that do, it is the one that reaches furthest.
pub fn find(address: u64) -> Option<Arc<Allocation>> {
    let table = TABLE.read();
    if let Some((_, allocation)) = table.owned.range(..=address).next_back()
        && allocation.range.contains(&address)
    {
        return Some(allocation.clone());
    }
    let locked = table.locked.iter().filter(|allocation| allocation.range.contains(&address));
    locked.max_by_key(|allocation| allocation.range.end).cloned()
}

/// Copies `N` bytes, if one allocation holds them all.
pub fn read<const N: usize>(address: u64) -> Option<[u8; N]> {
    let allocation = find(address).filter(|allocation| allocation.range.end - address >= N as u64)?;
    let offset = (address - allocation.range.start) as usize;
    // SAFETY: the bytes were checked to be inside the allocation, which is still held.
    Some(unsafe { allocation.pointer().add(offset).cast::<[u8; N]>().read() })
}

/// Says, for a report, where an address lies in relation to the nearest allocation.
pub fn describe(address: u64) -> String {
    let table = TABLE.read();
    if let Some(freed) = table.freed.find(address) {
        return format!(
            "use after free: that is {} bytes into the freed {}-byte allocation at {:#x}",
            address - freed.start,
            size(freed),
            freed.start
        );
    }

    let distance = |range: &Range<u64>| range.start.saturating_sub(address).max(address.saturating_sub(range.end));
    let ranges = table.owned.values().chain(&table.locked).map(|allocation| &allocation.range);
    let nearest = ranges.min_by_key(|range| distance(range));
    // An address counts as near an allocation up to halfway across the gap that separates two of them.
    let Some(range) = nearest.filter(|range| distance(range) <= GAP as u64 / 2) else {
        return "no allocation is near that address: it is null, wild, long freed, or ordinary host memory".into();
    };

    let position = if address < range.start {
        format!("{} bytes before the start", range.start - address)
    } else if address < range.end {
        format!("{} bytes after the start and {} before the end", address - range.start, range.end - address)
    } else {
        format!("{} bytes past the end", address - range.end)
    };
    format!("that is {position} of the {}-byte allocation at {:#x}", size(range), range.start)
}

// This macro exports each function to C, and turns the `Result` of its body into the HSA status that it returns.
status_functions! {
    fn hsa_amd_memory_lock_to_pool(
        address: u64, len: usize, _agents: usize, _agent_count: i32, _pool: Pool, _flags: u32, device_address: Out<u64>,
    ) {
        if address == 0 || len == 0 {
            return Err(Status::INVALID_ARGUMENT);
        }
        let range = address..address.checked_add(len as u64).ok_or(Status::INVALID_ARGUMENT)?;
        let locked = Allocation { range, agent: Agent::CPU, origin: Origin::Locked, shadow: None, mapping: None };
        TABLE.write().locked.push(Arc::new(locked));
        device_address.set(address)
    }

    fn hsa_amd_memory_unlock(address: u64) {
        // The call does not say which of several locks at one address it means, so the shortest is removed.
        let locked = &mut TABLE.write().locked;
        let candidates = (0..locked.len()).filter(|&index| locked[index].range.start == address);
        let shortest = candidates.min_by_key(|&index| locked[index].range.end).ok_or(Status::INVALID_ARGUMENT)?;
        locked.swap_remove(shortest);
        Ok(())
    }

    // Registration is a hint, and every GPU reaches all memory.
    fn hsa_memory_register(_address: u64, _len: usize) {
        Ok(())
    }

    fn hsa_memory_deregister(_address: u64, _len: usize) {
        Ok(())
    }

    fn hsa_amd_agents_allow_access(_agent_count: u32, _agents: usize, _flags: usize, _address: u64) {
        Ok(())
    }
}
