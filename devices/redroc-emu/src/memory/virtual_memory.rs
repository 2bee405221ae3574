//! Emulates the virtual memory calls of HSA, the runtime on which HIP builds its stream-ordered memory pools.
//!
//! They keep addresses and memory apart. HIP *reserves* a range of addresses, creates a *handle* to memory that has
//! no address, and *maps* that memory into the range. Here a reservation is an anonymous [`Mapping`], a handle's
//! memory is a file in RAM, and mapping puts the file's pages in place of the reservation's. Only the mapped parts
//! are registered as allocations, so a kernel that touches the rest of a reservation faults.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{AsFd, FromRawFd};
use std::sync::Arc;

use parking_lot::Mutex;

use super::mapping::{Backing, Mapping};
use super::pool::{Charge, Pool};
use super::{Allocation, GAP, Origin, PAGE};
use crate::agent::Agent;
use crate::ffi::{Out, Result, Status};

/// Memory without an address. A file holds it, so that it can be mapped in several places.
pub struct PhysicalMemory {
    file: File,
    len: usize,
    agent: Agent,
    _charge: Charge,
}

impl PhysicalMemory {
    fn new(pool: Pool, len: usize) -> Result<Self> {
        let charge = pool.charge(len)?;
        // SAFETY: the name is a C string.
        let descriptor = unsafe { libc::memfd_create(c"redroc".as_ptr(), libc::MFD_CLOEXEC) };
        if descriptor < 0 {
            return Err(Status::OUT_OF_RESOURCES);
        }
        // SAFETY: the descriptor is new, and nothing else owns it.
        let file = unsafe { File::from_raw_fd(descriptor) };
        file.set_len(len as u64).map_err(|_| Status::OUT_OF_RESOURCES)?;
        Ok(Self { file, len, agent: pool.agent(), _charge: charge })
    }
}

/// The reservations, by the aligned address that HIP was given.
static RESERVATIONS: Mutex<BTreeMap<u64, Arc<Mapping>>> = Mutex::new(BTreeMap::new());
/// One entry for each reference that HIP holds. A handle is the address of its [`PhysicalMemory`].
static HANDLES: Mutex<Vec<Arc<PhysicalMemory>>> = Mutex::new(Vec::new());

/// Reserves `len` addresses, and returns the first.
fn reserve(len: usize, alignment: usize) -> Result<u64> {
    let alignment = alignment.max(PAGE);
    // The mapping has room to align the start, and a gap of unused addresses after the end in which overruns fault.
    let mapping = Mapping::new(len.saturating_add(alignment).saturating_add(GAP))?;
    let start = mapping.start.next_multiple_of(alignment as u64);
    RESERVATIONS.lock().insert(start, Arc::new(mapping));
    Ok(start)
}

/// The last reservation that starts at or before an address.
fn reservation_before(address: u64) -> Result<Arc<Mapping>> {
    let reservations = RESERVATIONS.lock();
    let (_, mapping) = reservations.range(..=address).next_back().ok_or(Status::INVALID_ARGUMENT)?;
    Ok(mapping.clone())
}

/// Gives HIP a reference to the memory, and returns its handle.
fn retain(memory: Arc<PhysicalMemory>) -> u64 {
    let handle = Arc::as_ptr(&memory) as u64;
    HANDLES.lock().push(memory);
    handle
}

fn index_of(handles: &[Arc<PhysicalMemory>], handle: u64) -> Result<usize> {
    handles.iter().position(|memory| Arc::as_ptr(memory) as u64 == handle).ok_or(Status::INVALID_ALLOCATION)
}

/// The memory that is mapped at an address.
fn mapped_at(address: u64) -> Result<Arc<PhysicalMemory>> {
    match super::find(address).as_deref() {
        Some(Allocation { origin: Origin::Mapped(memory), .. }) => Ok(memory.clone()),
        _ => Err(Status::INVALID_ALLOCATION),
    }
}

/// Unmaps the memory whose mapping starts at `start`, and returns the address after it.
fn unmap_one(start: u64) -> Result<u64> {
    // Fails unless this is mapped memory, so that no other kind of allocation is freed here.
    mapped_at(start)?;
    let allocation = super::free(start)?;
    if let Some(reservation) = &allocation.mapping {
        // Fresh pages take the place of the file's, so that the addresses stay reserved.
        reservation.replace(start, allocation.size() as usize, Backing::Anonymous)?;
    }
    Ok(allocation.range.end)
}

// This macro exports each function to C, and turns the `Result` of its body into the HSA status that it returns.
status_functions! {
    fn hsa_amd_vmem_address_reserve(address: Out<u64>, len: usize, _hint: u64, _flags: u64) {
        address.set(reserve(len, PAGE)?)
    }

    fn hsa_amd_vmem_address_reserve_align(address: Out<u64>, len: usize, _hint: u64, alignment: usize, _flags: u64) {
        address.set(reserve(len, alignment)?)
    }

    fn hsa_amd_vmem_address_free(address: u64, _len: usize) {
        RESERVATIONS.lock().remove(&address).ok_or(Status::INVALID_ALLOCATION)?;
        Ok(())
    }

    fn hsa_amd_vmem_handle_create(pool: Pool, len: usize, _memory_type: u32, _flags: u64, handle: Out<u64>) {
        let memory = PhysicalMemory::new(pool, len)?;
        handle.set(retain(Arc::new(memory)))
    }

    fn hsa_amd_vmem_retain_alloc_handle(handle: Out<u64>, address: u64) {
        handle.set(retain(mapped_at(address)?))
    }

    fn hsa_amd_vmem_handle_release(handle: u64) {
        let mut handles = HANDLES.lock();
        let index = index_of(&handles, handle)?;
        handles.swap_remove(index);
        Ok(())
    }

    fn hsa_amd_vmem_map(address: u64, len: usize, offset: usize, handle: u64, _flags: u64) {
        let handles = HANDLES.lock();
        let memory = handles[index_of(&handles, handle)?].clone();
        if offset.saturating_add(len) > memory.len {
            return Err(Status::INVALID_ARGUMENT);
        }

        let reservation = reservation_before(address)?;
        reservation.replace(address, len, Backing::File { file: memory.file.as_fd(), offset })?;
        super::register(Allocation {
            range: address..address + len as u64,
            agent: memory.agent,
            origin: Origin::Mapped(memory),
            shadow: None,
            mapping: Some(reservation),
        });
        Ok(())
    }

    fn hsa_amd_vmem_unmap(address: u64, len: usize) {
        // One call may cover several mappings that lie end to end.
        let mut next = address;
        while next - address < len as u64 {
            next = unmap_one(next)?;
        }
        Ok(())
    }

    // Mapped memory is always open to every GPU.
    fn hsa_amd_vmem_set_access(address: u64, _len: usize, _descriptors: usize, _descriptor_count: usize) {
        mapped_at(address).map(drop)
    }

    fn hsa_amd_vmem_get_access(address: u64, permissions: Out<u32>, _agent: Agent) {
        const READ_AND_WRITE: u32 = 3;
        mapped_at(address)?;
        permissions.set(READ_AND_WRITE)
    }
}
