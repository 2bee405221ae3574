//! Marks the emulator's own blocks. They hold the address of every allocation, so the search for pointers passes over them.

#![cfg_attr(test, allow(dead_code, reason = "the tests have an allocator of their own"))]

use std::alloc::{GlobalAlloc, Layout, System};

/// The first word of each block.
pub const OWN_BLOCK: usize = usize::from_ne_bytes(*b"redroc!!");

/// The system's allocator, with [`OWN_BLOCK`] before each block.
pub struct Marking;

/// The layout with the mark in front, and where the caller's part of it starts.
fn with_mark(layout: Layout) -> Option<(Layout, usize)> {
    Layout::new::<usize>().extend(layout).ok()
}

/// Marks a new block, and returns the caller's part of it.
///
/// # Safety
///
/// The block must be null, or have the layout that [`with_mark`] gave with `offset`.
unsafe fn marked(block: *mut u8, offset: usize) -> *mut u8 {
    if block.is_null() {
        return block;
    }
    // SAFETY: the layout starts with a `usize`, and has `offset` bytes before the caller's part.
    unsafe {
        block.cast::<usize>().write(OWN_BLOCK);
        block.add(offset)
    }
}

// SAFETY: each call goes to `System`, with a layout and an offset that follow from the caller's layout alone.
unsafe impl GlobalAlloc for Marking {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some((whole, offset)) = with_mark(layout) else { return std::ptr::null_mut() };
        // SAFETY: the layout is not empty.
        unsafe { marked(System.alloc(whole), offset) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let Some((whole, offset)) = with_mark(layout) else { return std::ptr::null_mut() };
        // SAFETY: the layout is not empty.
        unsafe { marked(System.alloc_zeroed(whole), offset) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        let Some((whole, offset)) = with_mark(layout) else { return };
        // SAFETY: this undoes what `alloc` did for the same layout.
        unsafe { System.dealloc(pointer.sub(offset), whole) }
    }
}
