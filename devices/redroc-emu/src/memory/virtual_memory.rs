//! Reserved addresses, and memory that is mapped into them. HIP's memory pools are built on these.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{AsFd, FromRawFd};
use std::sync::Arc;

use parking_lot::Mutex;

use super::mapping::Mapping;
use super::pool::{Charge, Pool};
use super::{Allocation, GAP, PAGE, Purpose};
use crate::agent::Agent;
use crate::ffi::{Out, Result, Status};

/// Memory without an address. A file holds it, so that it can be mapped in several places.
pub struct Physical {
    file: File,
    len: usize,
    agent: Agent,
    _charge: Charge,
}

static RESERVED: Mutex<BTreeMap<u64, Arc<Mapping>>> = Mutex::new(BTreeMap::new());
/// One entry for each reference that the program holds. A handle is its entry's address.
static HANDLES: Mutex<Vec<Arc<Physical>>> = Mutex::new(Vec::new());

fn reserve(len: usize, alignment: usize) -> Result<u64> {
    let alignment = alignment.max(PAGE);
    let mapping = Mapping::new(len.saturating_add(alignment).saturating_add(GAP))?;
    let start = mapping.start.next_multiple_of(alignment as u64);
    RESERVED.lock().insert(start, Arc::new(mapping));
    Ok(start)
}

fn retain(physical: Arc<Physical>) -> u64 {
    let handle = Arc::as_ptr(&physical) as u64;
    HANDLES.lock().push(physical);
    handle
}

fn position(handles: &[Arc<Physical>], handle: u64) -> Result<usize> {
    handles.iter().position(|physical| Arc::as_ptr(physical) as u64 == handle).ok_or(Status::INVALID_ALLOCATION)
}

fn mapped(address: u64) -> Result<Arc<Physical>> {
    match super::find(address).as_deref() {
        Some(Allocation { purpose: Purpose::Mapped(physical), .. }) => Ok(physical.clone()),
        _ => Err(Status::INVALID_ALLOCATION),
    }
}

status_functions! {
    fn hsa_amd_vmem_address_reserve(address: Out<u64>, len: usize, _: u64, _: u64) {
        address.set(reserve(len, PAGE)?)
    }

    fn hsa_amd_vmem_address_reserve_align(address: Out<u64>, len: usize, _: u64, alignment: usize, _: u64) {
        address.set(reserve(len, alignment)?)
    }

    fn hsa_amd_vmem_address_free(address: u64, _: usize) {
        RESERVED.lock().remove(&address).map(drop).ok_or(Status::INVALID_ALLOCATION)
    }

    fn hsa_amd_vmem_handle_create(pool: Pool, len: usize, _: u32, _: u64, handle: Out<u64>) {
        let charge = pool.charge(len)?;
        // SAFETY: the name is a C string.
        let descriptor = unsafe { libc::memfd_create(c"redroc".as_ptr(), libc::MFD_CLOEXEC) };
        // SAFETY: a descriptor that is not negative is new, and ours.
        let file = (descriptor >= 0).then(|| unsafe { File::from_raw_fd(descriptor) });
        let file = file.filter(|file| file.set_len(len as u64).is_ok()).ok_or(Status::OUT_OF_RESOURCES)?;
        handle.set(retain(Arc::new(Physical { file, len, agent: pool.agent(), _charge: charge })))
    }

    fn hsa_amd_vmem_retain_alloc_handle(handle: Out<u64>, address: u64) {
        handle.set(retain(mapped(address)?))
    }

    fn hsa_amd_vmem_handle_release(handle: u64) {
        let mut handles = HANDLES.lock();
        position(&handles, handle).map(|index| drop(handles.swap_remove(index)))
    }

    fn hsa_amd_vmem_map(address: u64, len: usize, offset: usize, handle: u64, _: u64) {
        let handles = HANDLES.lock();
        let physical = handles[position(&handles, handle)?].clone();
        let mapping = RESERVED.lock().range(..=address).next_back().map(|(_, mapping)| mapping.clone());
        let mapping = mapping.filter(|_| offset.saturating_add(len) <= physical.len).ok_or(Status::INVALID_ARGUMENT)?;
        mapping.replace(address, len, Some((physical.file.as_fd(), offset)))?;
        let range = address..address + len as u64;
        let agent = physical.agent;
        super::register(Allocation { range, agent, purpose: Purpose::Mapped(physical), mapping: Some(mapping), shadow: None });
        Ok(())
    }

    fn hsa_amd_vmem_unmap(address: u64, len: usize) {
        let mut next = address;
        while next - address < len as u64 {
            let allocation = mapped(next).and_then(|_| super::free(next))?;
            let len = (allocation.range.end - next) as usize;
            allocation.mapping.iter().try_for_each(|mapping| mapping.replace(next, len, None))?;
            next = allocation.range.end;
        }
        Ok(())
    }

    // Mapped memory is always open to every GPU.
    fn hsa_amd_vmem_set_access(address: u64, _: usize, _: usize, _: usize) {
        mapped(address).map(drop)
    }

    fn hsa_amd_vmem_get_access(address: u64, permissions: Out<u32>, _: Agent) {
        const READ_AND_WRITE: u32 = 3;
        mapped(address).and_then(|_| permissions.set(READ_AND_WRITE))
    }
}
