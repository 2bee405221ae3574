//! Every range of addresses that a kernel may touch, to the byte.

mod copy;
mod mapping;
mod pool;
mod shadow;
mod virtual_memory;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;

use crate::agent::Agent;
use crate::ffi::{Result, Status};
use crate::loader::Image;
use mapping::Mapping;
use pool::{Charge, Pool};
pub use shadow::Shadow;

/// Unused addresses after each allocation, so that an overrun does not land in the next one.
const GAP: usize = 1 << 20;
const PAGE: usize = 4096;
/// The addresses of so many freed allocations, or of so many bytes, are not used again, so that a stale pointer faults.
const QUARANTINE: (usize, u64) = (8192, 1 << 40);

pub enum Purpose {
    /// Signals and queues.
    Runtime,
    /// With the stack that asked for it, for the checker.
    Pool(Pool, #[expect(dead_code, reason = "held for its drop")] Charge, Option<backtrace::Backtrace>),
    /// A loaded code object.
    Code(OnceLock<Image>),
    /// The program's own memory, pinned.
    Locked,
    /// Part of a reserved range, with the memory of a handle behind it.
    Mapped(Arc<virtual_memory::Physical>),
}

pub struct Allocation {
    pub range: Range<u64>,
    pub agent: Agent,
    pub purpose: Purpose,
    pub shadow: Option<Shadow>,
    mapping: Option<Arc<Mapping>>,
}

impl Allocation {
    pub fn image(&self) -> Option<&Image> {
        if let Purpose::Code(image) = &self.purpose { image.get() } else { None }
    }

    pub fn pointer(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.range.start as usize)
    }
}

struct Allocations {
    by_start: BTreeMap<u64, Arc<Allocation>>,
    /// These may overlap.
    locked: Vec<Arc<Allocation>>,
    /// Oldest first.
    freed: VecDeque<(Range<u64>, Arc<Mapping>)>,
    freed_bytes: u64,
}

static ALLOCATIONS: RwLock<Allocations> =
    RwLock::new(Allocations { by_start: BTreeMap::new(), locked: Vec::new(), freed: VecDeque::new(), freed_bytes: 0 });

/// Allocates zeroed, page-aligned memory.
pub fn allocate(len: usize, agent: Agent, purpose: Purpose) -> Result<Arc<Allocation>> {
    let mapping = Mapping::new(len.checked_add(GAP).ok_or(Status::OUT_OF_RESOURCES)?)?;
    let only_gpus_reach =
        matches!(&purpose, Purpose::Pool(pool, ..) if agent != Agent::CPU && pool.flags() == pool::COARSE);
    Ok(register(Allocation {
        shadow: if only_gpus_reach { Shadow::new(len)? } else { None },
        range: mapping.start..mapping.start + len as u64,
        agent,
        purpose,
        mapping: Some(Arc::new(mapping)),
    }))
}

fn register(allocation: Allocation) -> Arc<Allocation> {
    let allocation = Arc::new(allocation);
    ALLOCATIONS.write().by_start.insert(allocation.range.start, allocation.clone());
    allocation
}

/// Takes an allocation out of kernels' reach. Its pages stay mapped until the last kernel lets go of it.
pub fn free(start: u64) -> Result<Arc<Allocation>> {
    let mut all = ALLOCATIONS.write();
    let allocation = all.by_start.remove(&start).ok_or(Status::INVALID_ALLOCATION)?;
    if let (Purpose::Pool(..), Some(mapping)) = (&allocation.purpose, &allocation.mapping) {
        mapping.empty();
        all.freed_bytes += allocation.range.end - start;
        all.freed.push_back((allocation.range.clone(), mapping.clone()));
        while all.freed.len() > QUARANTINE.0 || all.freed_bytes > QUARANTINE.1 {
            all.freed_bytes -= all.freed.pop_front().map_or(0, |(range, _)| range.end - range.start);
        }
    }
    Ok(allocation)
}

fn was_freed(address: u64) -> bool {
    ALLOCATIONS.read().freed.iter().any(|(range, _)| range.contains(&address))
}

/// Every allocation of the emulator's own.
pub fn all() -> Vec<Arc<Allocation>> {
    ALLOCATIONS.read().by_start.values().cloned().collect()
}

/// The allocation that holds an address.
pub fn find(address: u64) -> Option<Arc<Allocation>> {
    let all = ALLOCATIONS.read();
    let holds = |allocation: &&Arc<Allocation>| allocation.range.contains(&address);
    let own = all.by_start.range(..=address).next_back().map(|(_, allocation)| allocation).filter(holds);
    own.or_else(|| all.locked.iter().filter(holds).max_by_key(|allocation| allocation.range.end)).cloned()
}

/// Says where an address lies in relation to the nearest allocation.
pub fn describe(address: u64) -> String {
    let all = ALLOCATIONS.read();
    if let Some((Range { start, end }, _)) = all.freed.iter().find(|(range, _)| range.contains(&address)) {
        return format!(
            "use after free: that is {} bytes into the freed {}-byte allocation at {start:#x}",
            address - start,
            end - start
        );
    }
    let ranges = all.by_start.values().chain(&all.locked).map(|allocation| &allocation.range);
    let distance = |range: &Range<u64>| range.start.saturating_sub(address).max(address.saturating_sub(range.end));
    let Some(range) = ranges.filter(|range| distance(range) <= GAP as u64 / 2).min_by_key(|range| distance(range))
    else {
        return "no allocation is near that address: it is null, wild, long freed, or ordinary host memory".into();
    };
    let place = match distance(range) {
        _ if range.contains(&address) => {
            format!("{} bytes after the start and {} before the end", address - range.start, range.end - address)
        }
        bytes if address < range.start => format!("{bytes} bytes before the start"),
        bytes => format!("{bytes} bytes past the end"),
    };
    format!("that is {place} of the {}-byte allocation at {:#x}", range.end - range.start, range.start)
}

/// Copies bytes that a kernel could read.
pub fn read<const N: usize>(address: u64) -> Option<[u8; N]> {
    let allocation = find(address).filter(|allocation| allocation.range.end - address >= N as u64)?;
    // SAFETY: the bytes were checked to be inside the allocation, which is still held.
    Some(unsafe { allocation.pointer().add((address - allocation.range.start) as usize).cast::<[u8; N]>().read() })
}

/// `hsa_amd_pointer_info_t`. Callers pass as much of it as their release knows.
#[repr(C)]
#[derive(Default)]
struct PointerInfo {
    size: u32,
    kind: u32,
    device_start: u64,
    host_start: u64,
    len: u64,
    user_data: u64,
    owner: u64,
    flags: u32,
    registered: u32,
}

fn pointer_info(address: u64) -> PointerInfo {
    let Some(allocation) = find(address) else { return PointerInfo::default() };
    let (kind, flags) = match &allocation.purpose {
        Purpose::Locked => (2, pool::COARSE),
        Purpose::Mapped(_) => (6, pool::COARSE),
        Purpose::Pool(pool, ..) => (1, pool.flags()),
        Purpose::Runtime | Purpose::Code(_) => (1, pool::COARSE),
    };
    let Range { start, end } = allocation.range;
    PointerInfo {
        kind,
        flags,
        device_start: start,
        host_start: start,
        len: end - start,
        owner: allocation.agent.0,
        registered: 1,
        ..PointerInfo::default()
    }
}

status_functions! {
    fn hsa_amd_pointer_info(
        address: u64, info: *mut PointerInfo, _: usize, agent_count: Option<&mut u32>, agents: Option<&mut usize>,
    ) {
        if info.is_null() {
            return Err(Status::INVALID_ARGUMENT);
        }
        // SAFETY: the caller has put the size of its struct in the first field.
        let size = unsafe { info.cast::<u32>().read() }.min(size_of::<PointerInfo>() as u32);
        let found = PointerInfo { size, ..pointer_info(address) };
        // SAFETY: both structs have at least `size` bytes.
        unsafe { info.cast::<u8>().copy_from((&raw const found).cast(), size as usize) };
        if let (Some(count), Some(agents)) = (agent_count, agents) {
            (*count, *agents) = (0, 0);
        }
        Ok(())
    }

    fn hsa_amd_memory_lock_to_pool(address: u64, len: usize, _: usize, _: i32, _: Pool, _: u32, device: crate::ffi::Out<u64>) {
        let end = address.checked_add(len as u64).filter(|_| address != 0 && len != 0).ok_or(Status::INVALID_ARGUMENT)?;
        let locked = Allocation { range: address..end, agent: Agent::CPU, purpose: Purpose::Locked, mapping: None, shadow: None };
        ALLOCATIONS.write().locked.push(Arc::new(locked));
        device.set(address)
    }

    fn hsa_amd_memory_unlock(address: u64) {
        // Of several locks at one address it is unknown which is meant, so the shortest goes.
        let locked = &mut ALLOCATIONS.write().locked;
        let candidates = (0..locked.len()).filter(|&index| locked[index].range.start == address);
        let index = candidates.min_by_key(|&index| locked[index].range.end).ok_or(Status::INVALID_ARGUMENT)?;
        locked.swap_remove(index);
        Ok(())
    }

    // Registration is a hint, and every GPU reaches all memory.
    fn hsa_memory_register(_: u64, _: usize) {
        Ok(())
    }

    fn hsa_memory_deregister(_: u64, _: usize) {
        Ok(())
    }

    fn hsa_amd_agents_allow_access(_: u32, _: usize, _: usize, _: u64) {
        Ok(())
    }
}
