//! Shadow memory, which records which bits of a GPU allocation have been written, so that the emulator's checker can
//! report uses of uninitialised data.
//!
//! A shadow is as long as its allocation, and a bit in it is set if the same bit of the allocation is initialised.
//! The interpreter keeps shadows current as kernels store, and [`copy_shadow`] does so for the copy engine. Memory
//! that the host can write directly has no shadow, and counts as initialised.

use super::Allocation;
use super::mapping::Mapping;
use crate::ffi::Result;

/// The shadow of a byte whose bits are all initialised.
const INITIALISED: u8 = 0xff;

/// The shadow of one allocation. Like the allocation, it costs nothing until it is touched.
pub struct Shadow(Mapping);

impl Shadow {
    /// A shadow of `len` uninitialised bytes.
    pub(super) fn new(len: usize) -> Result<Self> {
        Mapping::new(len).map(Self)
    }

    /// The address of the shadow of the allocation's first byte.
    pub fn start(&self) -> u64 {
        self.0.start
    }
}

/// Points to the shadow of the `len` bytes at `address`, if the allocation has a shadow for them all.
fn shadow_of(allocation: Option<&Allocation>, address: u64, len: usize) -> Option<*mut u8> {
    let allocation = allocation?;
    let shadow = allocation.shadow.as_ref()?;
    let offset = address.wrapping_sub(allocation.range.start);
    let start = shadow.start().wrapping_add(offset);
    shadow.0.contains(start, len).then(|| std::ptr::with_exposed_provenance_mut(start as usize))
}

/// Updates the shadows for a copy of `len` bytes from the address `from` to the address `to`.
///
/// A destination with no shadow cannot record that data is uninitialised. If it gets such data, this returns
/// the source's address of the first such byte.
pub fn copy_shadow(
    destination: Option<&Allocation>,
    to: u64,
    source: Option<&Allocation>,
    from: u64,
    len: usize,
) -> Option<u64> {
    match (shadow_of(destination, to, len), shadow_of(source, from, len)) {
        // SAFETY: `shadow_of` checked both ranges, and the allocations keep them mapped.
        (Some(to_shadow), Some(from_shadow)) => unsafe { to_shadow.copy_from(from_shadow, len) },
        // SAFETY: as above.
        (Some(to_shadow), None) => unsafe { to_shadow.write_bytes(INITIALISED, len) },
        (None, Some(from_shadow)) => {
            // SAFETY: as above.
            let is_uninitialised = |&offset: &usize| unsafe { from_shadow.add(offset).read() } != INITIALISED;
            return (0..len).find(is_uninitialised).map(|offset| from + offset as u64);
        }
        (None, None) => {}
    }
    None
}
