//! For the checker: which bits of a GPU's memory have been written.

use super::Allocation;
use super::mapping::Mapping;
use crate::check;
use crate::settings::SETTINGS;

/// A byte for each of an allocation's, with its initialised bits set. Like the memory, it costs
/// nothing until it is touched.
pub struct Shadow(Mapping);

impl Shadow {
    /// None, unless the checker is on.
    pub fn new(len: usize) -> crate::ffi::Result<Option<Self>> {
        SETTINGS.check.then(|| Mapping::new(len).map(Self)).transpose()
    }

    pub fn start(&self) -> u64 {
        self.0.start
    }
}

/// The shadow of some bytes, if they all have one.
fn of(allocation: Option<&Allocation>, address: u64, len: usize) -> Option<*mut u8> {
    let (allocation, shadow) = allocation.and_then(|allocation| Some((allocation, allocation.shadow.as_ref()?)))?;
    let start = shadow.start().wrapping_add(address.wrapping_sub(allocation.range.start));
    shadow.0.holds(start, len).then(|| std::ptr::with_exposed_provenance_mut(start as usize))
}

/// Follows a copy. Returns the first uninitialised byte that it hands to the host.
pub fn copy(allocations: [Option<&Allocation>; 2], to: u64, from: u64, len: usize) -> Option<u64> {
    match (of(allocations[0], to, len), of(allocations[1], from, len)) {
        // SAFETY: `of` checked both ranges, and the allocations keep them mapped.
        (Some(to), Some(from)) => unsafe { to.copy_from(from, len) },
        // SAFETY: as above.
        (Some(to), None) => unsafe { to.write_bytes(0xff, len) },
        (None, Some(shadow)) => {
            // SAFETY: as above.
            let known = |at: usize| unsafe { shadow.add(at).read() } == 0xff;
            return (0..len).find(|&at| !known(at)).map(|at| from + at as u64);
        }
        (None, None) => {}
    }
    None
}

pub fn report_download(address: u64) {
    // The name of the kernel that HIP uses for smaller copies, so that one suppression covers both.
    if !SETTINGS.suppressions.covers("uninitialised", "__amd_rocclr_copyBuffer") {
        check::tell("uninitialised", || {
            format!(
                "a copy: uninitialised data reaches the host\n  it starts at {address:#x}; {}",
                super::describe(address)
            )
        });
    }
}
