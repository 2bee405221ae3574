//! Feeds a parser damaged input, and meters what it allocates.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::{Rng, SeedableRng, rngs::SmallRng};

/// The most that a parser may allocate, in all, for one of the tests' small inputs.
const BUDGET: usize = 8 << 20;

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

/// The `#[global_allocator]` of a program that calls [`within_budget`] or [`survives_damage`].
pub struct Metered;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Metered {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get().saturating_add(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Runs `work`, and asserts that it allocates only a few megabytes.
#[track_caller]
pub fn within_budget<R>(work: impl FnOnce() -> R) -> R {
    ALLOCATED.set(0);
    drop(std::hint::black_box(Box::new(0u8)));
    assert!(ALLOCATED.get() > 0, "this program's global allocator must be `Metered`");
    let result = work();
    assert!(ALLOCATED.get() <= BUDGET, "{} bytes were allocated", ALLOCATED.get());
    result
}

fn damage(bytes: &mut Vec<u8>, rng: &mut SmallRng) {
    let at = rng.random_range(0..=bytes.len());
    let mut span = at..bytes.len().min(at + rng.random_range(1..=16));
    let new = match rng.random_range(0..10) {
        0 => return bytes.truncate(at),
        1 => Vec::new(),
        2 => bytes[span.clone()].repeat(rng.random_range(2..40)),
        3 => b"9999999999999999999".to_vec(),
        4 | 5 => span.clone().map(|at| bytes[at] ^ u8::from(at == span.start) << rng.random_range(0..8)).collect(),
        6 => span.clone().map(|_| bytes[rng.random_range(0..bytes.len())]).collect(),
        _ => {
            // A count, a size or an offset at the edge of its range.
            let width = 1 << rng.random_range(0..4);
            let edge = [0, 1, u64::MAX, u64::MAX >> (65 - 8 * width), 1 << rng.random_range(0..8 * width)];
            span = at / width * width..bytes.len().min(at / width * width + width);
            edge[rng.random_range(0..edge.len())].to_le_bytes()[..span.len()].to_vec()
        }
    };
    bytes.splice(span, new);
}

/// Gives `accepts` a whole input, and then so many seeded, damaged copies of it. It must take the
/// whole one and refuse some of the others, with no panic and [within budget](within_budget).
#[track_caller]
pub fn survives_damage(whole: &[u8], copies: u64, mut accepts: impl FnMut(&[u8]) -> bool) {
    assert!(accepts(whole), "the whole input was refused");
    let mut refused = 0;
    for seed in 0..copies {
        let mut bytes = whole.to_vec();
        let mut rng = SmallRng::seed_from_u64(seed);
        (0..rng.random_range(1..=3)).for_each(|_| damage(&mut bytes, &mut rng));
        let outcome = catch_unwind(AssertUnwindSafe(|| within_budget(|| accepts(&bytes))));
        refused += u64::from(!outcome.unwrap_or_else(|_| panic!("the damage of seed {seed} was not survived")));
    }
    assert!(refused > copies / 20, "only {refused} of {copies} damaged inputs were refused");
}
