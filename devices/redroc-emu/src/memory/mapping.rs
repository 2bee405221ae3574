//! A range of address space from `mmap`, on which all of the emulator's GPU memory is built.

use std::os::fd::{AsRawFd, BorrowedFd};

use crate::ffi::{Result, Status};

/// Zeroed, readable and writable address space, until it is dropped. A page takes memory only once it is touched.
pub struct Mapping {
    pub start: u64,
    len: usize,
}

/// What holds the contents of some pages.
#[derive(Clone, Copy)]
pub enum Backing<'a> {
    /// New pages of zeros.
    Anonymous,
    /// A file from `offset` on, which other mappings may share.
    File { file: BorrowedFd<'a>, offset: usize },
}

/// Maps pages at `fixed_address`, or else where Linux likes, and returns their address.
///
/// # Safety
///
/// A fixed address replaces what was there, so that range must be the caller's own.
unsafe fn mmap(fixed_address: Option<u64>, len: usize, backing: Backing) -> Result<u64> {
    let placement = if fixed_address.is_some() { libc::MAP_FIXED } else { 0 };
    let address = fixed_address.unwrap_or(0) as *mut _;
    let protection = libc::PROT_READ | libc::PROT_WRITE;

    let start = match backing {
        Backing::Anonymous => {
            let flags = placement | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
            // SAFETY: the caller owns any fixed range.
            unsafe { libc::mmap(address, len, protection, flags, -1, 0) }
        }
        Backing::File { file, offset } => {
            let flags = placement | libc::MAP_SHARED;
            // SAFETY: the caller owns any fixed range.
            unsafe { libc::mmap(address, len, protection, flags, file.as_raw_fd(), offset as i64) }
        }
    };
    if start == libc::MAP_FAILED { Err(Status::OUT_OF_RESOURCES) } else { Ok(start.expose_provenance() as u64) }
}

impl Mapping {
    pub fn new(len: usize) -> Result<Self> {
        // SAFETY: the kernel chooses the address.
        let start = unsafe { mmap(None, len, Backing::Anonymous) }?;
        Ok(Self { start, len })
    }

    /// Whether all `len` bytes from `address` on are inside this mapping.
    pub fn contains(&self, address: u64, len: usize) -> bool {
        let Some(offset) = address.checked_sub(self.start) else { return false };
        offset.checked_add(len as u64).is_some_and(|end| end <= self.len as u64)
    }

    /// Gives the pages' memory back to the host, and keeps their addresses.
    pub fn discard_pages(&self) {
        // SAFETY: the pages are this mapping's, and stay accessible.
        unsafe { libc::madvise(self.start as *mut _, self.len, libc::MADV_DONTNEED) };
    }

    /// Replaces some of this mapping's pages. They stay accessible throughout.
    pub fn replace(&self, address: u64, len: usize, backing: Backing) -> Result {
        if !self.contains(address, len) {
            return Err(Status::INVALID_ARGUMENT);
        }
        // SAFETY: the range was checked to be inside this mapping.
        unsafe { mmap(Some(address), len, backing) }?;
        Ok(())
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the pages are this mapping's, and whoever uses them holds it.
        unsafe { libc::munmap(self.start as *mut _, self.len) };
    }
}
