//! The raw pointers behind [`Memory`](super::Memory), the address space of an emulated kernel.
//!
//! A [`Window`] maps a range of a kernel's addresses to host memory. Once `Memory` has checked an access against
//! a window, it makes a [`Location`], which is the only means of touching those bytes.
//!
//! With the optional checker of races, overruns and uninitialised data on, memory has a *shadow*: as many bytes again,
//! at a fixed distance, in which a bit is set if the same bit of the memory is initialised.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use super::lanes::LaneBytes;
use super::untorn;
use crate::host::{PRIVATE_APERTURE, Region};

/// A range of a kernel's addresses, all of which may be accessed.
#[derive(Clone, Copy)]
pub(super) struct Window {
    /// The first address, as the kernel sees it.
    pub start: u64,
    pub len: u64,
    /// The host memory behind `start`.
    pub pointer: *mut u8,
    /// The distance from each byte to its shadow, or zero if it has none.
    shadow_offset: isize,
    /// In scratch memory, the distance between two threads' copies of an address. Zero elsewhere.
    thread_stride: usize,
}

impl Window {
    pub const EMPTY: Self =
        Self { start: 0, len: 0, pointer: std::ptr::null_mut(), shadow_offset: 0, thread_stride: 0 };

    /// A window of `len` bytes for shared or scratch memory. `start` is the first address of its *aperture*, the range
    /// of a kernel's addresses that stands for that memory.
    ///
    /// `buffer` is grown to hold `copies` copies of those bytes, and after them their shadow if `shadowed`.
    pub fn local(buffer: &mut Vec<u64>, start: u64, len: usize, copies: usize, shadowed: bool) -> Self {
        let stride = len.next_multiple_of(8);
        let data_bytes = stride * copies;
        let shadow_bytes = if shadowed { data_bytes } else { 0 };
        if 8 * buffer.len() < data_bytes + shadow_bytes {
            // Not `resize`, which would touch every page.
            *buffer = vec![0; (data_bytes + shadow_bytes) / 8];
        }
        Self {
            start,
            len: len as u64,
            pointer: buffer.as_mut_ptr().cast(),
            shadow_offset: shadow_bytes as isize,
            thread_stride: if start == PRIVATE_APERTURE { stride } else { 0 },
        }
    }

    /// The window over a region of the host's, where the kernel's addresses are host addresses.
    pub fn of_region(region: &Region) -> Self {
        let start = region.range.start;
        Self {
            start,
            len: region.range.end - start,
            pointer: std::ptr::with_exposed_provenance_mut(start as usize),
            shadow_offset: region.shadow.map_or(0, |shadow| shadow.wrapping_sub(start) as isize),
            thread_stride: 0,
        }
    }

    /// Fills the shadow with zeros, if there is one.
    ///
    /// # Safety
    ///
    /// The window must come from [`Self::local`], and its buffer must be alive and otherwise unused.
    pub unsafe fn clear_local_shadow(self) {
        // SAFETY: `local` puts the shadow right after the data, so the shadow's offset is also its length.
        unsafe { self.pointer.offset(self.shadow_offset).write_bytes(0, self.shadow_offset as usize) };
    }

    /// How many bytes lie from `address` to the window's end. Zero if the address is outside the window.
    #[inline(always)]
    pub fn bytes_from(&self, address: u64) -> u64 {
        // An address below `start` wraps round to a huge offset, and so also gives zero.
        self.len.saturating_sub(address.wrapping_sub(self.start))
    }

    /// Where the workgroup's `thread`th thread finds `address`. The caller has checked that `len` bytes exist there.
    #[inline(always)]
    pub fn location(&self, address: u64, thread: usize, len: usize) -> Location {
        let pointer = self.pointer.wrapping_add(address.wrapping_sub(self.start) as usize);
        Location { pointer: pointer.wrapping_add(thread * self.thread_stride), len, shadow_offset: self.shadow_offset }
    }
}

/// The bytes of one access, which may be read and written until `Memory` checks another access.
#[derive(Clone, Copy)]
pub(crate) struct Location {
    pointer: *mut u8,
    len: usize,
    shadow_offset: isize,
}

impl Location {
    /// How many of the bytes that were asked for exist. The rest read as zero and ignore writes.
    #[inline(always)]
    pub fn existing_bytes(self) -> usize {
        self.len
    }

    /// The shadow of these bytes, if they have one.
    #[inline(always)]
    pub fn shadow(self) -> Option<Self> {
        let pointer = self.pointer.wrapping_offset(self.shadow_offset);
        (self.shadow_offset != 0).then_some(Self { pointer, len: self.len, shadow_offset: 0 })
    }

    /// Reads up to `BYTES` bytes without *tearing* them: no aligned 8-byte piece is seen half written by another
    /// thread.
    #[inline(always)]
    pub fn read<const BYTES: usize>(self) -> LaneBytes {
        let mut bytes = [0; 16];
        if self.len >= BYTES {
            // SAFETY: `len` bytes are accessible, and `BYTES` is no more.
            unsafe { untorn::read(self.pointer, &mut bytes[..BYTES]) };
        } else {
            bytes = self.read_clipped();
        }
        bytes
    }

    #[inline(never)]
    fn read_clipped(self) -> LaneBytes {
        let mut bytes = [0; 16];
        // SAFETY: `len` bytes are accessible.
        unsafe { untorn::read(self.pointer, &mut bytes[..self.len]) };
        bytes
    }

    /// Writes up to `BYTES` bytes, without tearing them.
    #[inline(always)]
    pub fn write<const BYTES: usize>(self, bytes: LaneBytes) {
        if self.len >= BYTES {
            // SAFETY: `len` bytes are writable, and `BYTES` is no more.
            unsafe { untorn::write(self.pointer, &bytes[..BYTES]) };
        } else {
            self.write_clipped(bytes);
        }
    }

    #[inline(never)]
    fn write_clipped(self, bytes: LaneBytes) {
        // SAFETY: `len` bytes are writable.
        unsafe { untorn::write(self.pointer, &bytes[..self.len]) };
    }

    /// Reads as many of the words as exist, and clears the rest.
    pub fn read_words(self, words: &mut [u32]) {
        words.fill(0);
        let len = self.len.min(size_of_val(words));
        // SAFETY: `words` has at least `len` bytes, and any bits are valid in them.
        let bytes = unsafe { std::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), len) };
        // SAFETY: `self.len` bytes are accessible, and `len` is no more.
        unsafe { untorn::read(self.pointer, bytes) };
    }

    /// Atomically replaces 4 or 8 bytes with `update` of their value, and returns that old value. If the bytes are
    /// misaligned or do not all exist, it changes nothing and returns zero.
    pub fn update<const BYTES: usize>(self, update: impl Fn(u64) -> u64) -> u64 {
        if !self.pointer.addr().is_multiple_of(BYTES) {
            return 0;
        }
        match self.len {
            4 if BYTES == 4 => {
                // SAFETY: the four bytes are writable, and their alignment is checked above.
                let word = unsafe { AtomicU32::from_ptr(self.pointer.cast()) };
                word.update(SeqCst, SeqCst, |old| update(old.into()) as u32).into()
            }
            8 => {
                // SAFETY: the eight bytes are writable. `len` is at most `BYTES`, so their alignment is checked above.
                let double_word = unsafe { AtomicU64::from_ptr(self.pointer.cast()) };
                double_word.update(SeqCst, SeqCst, update)
            }
            _ => 0,
        }
    }
}
