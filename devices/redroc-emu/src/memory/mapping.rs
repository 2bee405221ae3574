//! Pages from the host's kernel.

use std::os::fd::{AsRawFd, BorrowedFd};

use crate::ffi::{Result, Status};

/// Zeroed, readable and writable address space. A page takes memory only once it is touched.
pub struct Mapping {
    pub start: u64,
    len: usize,
}

const ANONYMOUS: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

/// # Safety
///
/// With `MAP_FIXED`, the range must be the caller's own.
unsafe fn map(address: u64, len: usize, flags: i32, file: i32, offset: usize) -> Result<u64> {
    // SAFETY: the caller's promise.
    match unsafe { libc::mmap(address as *mut _, len, libc::PROT_READ | libc::PROT_WRITE, flags, file, offset as i64) }
    {
        libc::MAP_FAILED => Err(Status::OUT_OF_RESOURCES),
        start => Ok(start.expose_provenance() as u64),
    }
}

impl Mapping {
    pub fn new(len: usize) -> Result<Self> {
        // SAFETY: the kernel chooses the place.
        Ok(Self { start: unsafe { map(0, len, ANONYMOUS, -1, 0) }?, len })
    }

    pub fn holds(&self, address: u64, len: usize) -> bool {
        address
            .checked_sub(self.start)
            .and_then(|offset| offset.checked_add(len as u64))
            .is_some_and(|end| end <= self.len as u64)
    }

    /// Gives the pages back to the host, and keeps their addresses.
    pub fn empty(&self) {
        // SAFETY: the pages are this value's, and stay accessible.
        unsafe { libc::madvise(self.start as *mut _, self.len, libc::MADV_DONTNEED) };
    }

    /// Replaces some pages with a file's, or with fresh ones. They stay accessible throughout.
    pub fn replace(&self, address: u64, len: usize, file: Option<(BorrowedFd, usize)>) -> Result {
        if !self.holds(address, len) {
            return Err(Status::INVALID_ARGUMENT);
        }
        let (flags, file, offset) =
            file.map_or((ANONYMOUS, -1, 0), |(file, offset)| (libc::MAP_SHARED, file.as_raw_fd(), offset));
        // SAFETY: the range was checked to be inside this mapping.
        unsafe { map(address, len, flags | libc::MAP_FIXED, file, offset) }.map(drop)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the pages are this value's, and whoever uses them holds it.
        unsafe { libc::munmap(self.start as *mut _, self.len) };
    }
}
