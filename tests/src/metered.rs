//! Counts what a thread allocates, so that a test can show that a parser does not trust the sizes in its input.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// The most that a parser may allocate, in all, for one of the tests' small inputs. The 8 MiB is a margin: it must be
/// above what parsing needs, and below what a damaged size would ask for.
const BUDGET: usize = 8 << 20;

thread_local! {
    /// The bytes that this thread has asked for since [`within_budget`] last began. Frees do not lower the count.
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

/// The `#[global_allocator]` of a program that calls [`within_budget`] or [`survives_damage`](crate::survives_damage).
pub struct Metered;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Metered {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get().saturating_add(layout.size()));
        // SAFETY: the caller keeps `GlobalAlloc`'s contract, which is also `System`'s.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps `GlobalAlloc`'s contract, which is also `System`'s.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Runs `work`, and asserts that it allocates only a few megabytes.
#[track_caller]
pub fn within_budget<R>(work: impl FnOnce() -> R) -> R {
    ALLOCATED.set(0);
    // If this allocation is not counted, none is, and the budget would always hold.
    drop(std::hint::black_box(Box::new(0u8)));
    assert!(ALLOCATED.get() > 0, "this program's global allocator must be `Metered`");

    let result = work();
    assert!(ALLOCATED.get() <= BUDGET, "{} bytes were allocated", ALLOCATED.get());
    result
}

#[cfg(test)]
#[global_allocator]
static ALLOCATOR: Metered = Metered;
