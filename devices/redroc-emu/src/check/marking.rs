//! The emulator's global allocator, which marks each of the emulator's own blocks of `malloc`.
//!
//! At exit, the search for leaks follows pointers through the heap, and reports the GPU memory that none leads to. The
//! emulator's tables hold the address of every GPU allocation. If the search followed a pointer into them, nothing
//! would ever count as leaked. So it passes over each block that starts with the mark:
//!
//! ```text
//! | EMULATOR_MARK | padding | the caller's bytes … |
//! ^ what malloc returns     ^ what Rust gets
//! ```

#![cfg_attr(test, allow(dead_code, reason = "the tests have an allocator of their own"))]

use std::alloc::{GlobalAlloc, Layout, System};

/// The first word of each of the emulator's blocks.
pub const EMULATOR_MARK: usize = usize::from_ne_bytes(*b"redroc!!");

/// The system's allocator, with [`EMULATOR_MARK`] before each block.
pub struct MarkingAllocator;

/// The layout with the mark in front, and the offset of the caller's bytes in it.
fn with_mark(layout: Layout) -> Option<(Layout, usize)> {
    Layout::new::<usize>().extend(layout).ok()
}

/// Marks a new block, and returns the caller's part of it.
///
/// # Safety
///
/// The block must be null, or have the layout that [`with_mark`] gave with `offset`.
unsafe fn write_mark(block: *mut u8, offset: usize) -> *mut u8 {
    if block.is_null() {
        return block;
    }
    // SAFETY: the layout starts with a `usize`, and has `offset` bytes before the caller's part.
    unsafe {
        block.cast::<usize>().write(EMULATOR_MARK);
        block.add(offset)
    }
}

// SAFETY: each call goes to `System`, with a layout and an offset that follow from the caller's layout alone.
unsafe impl GlobalAlloc for MarkingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some((whole, offset)) = with_mark(layout) else { return std::ptr::null_mut() };
        // SAFETY: the layout is not empty.
        unsafe { write_mark(System.alloc(whole), offset) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let Some((whole, offset)) = with_mark(layout) else { return std::ptr::null_mut() };
        // SAFETY: the layout is not empty.
        unsafe { write_mark(System.alloc_zeroed(whole), offset) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        let Some((whole, offset)) = with_mark(layout) else { return };
        // SAFETY: this undoes what `alloc` did for the same layout.
        unsafe { System.dealloc(pointer.sub(offset), whole) }
    }
}
