//! The machine around the emulated GPU in the opcode tests: one allocation, a clock that stands still, and a count of
//! interrupts.
//!
//! The emulator calls the `Host` trait to learn which addresses a kernel may use (`region`), to wake the host
//! (`interrupt`), and to ask whether a kernel has run for too long (`overdue`). A `finding` would come from its
//! optional checker of races and uninitialised data, which these tests leave off.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use redroc_isa::{Fault, Host, Region};

/// What the host's clock always reads.
pub const CLOCK: u64 = 0x0123_4567_89ab_cdef;

/// 64 KiB, which is room to spare for a test's registers and memory.
const ALLOCATION_WORDS: usize = 16 * 1024;
/// The allocation's usable part starts at a multiple of this many bytes, as `hipMalloc`'s do.
const ALIGNMENT: usize = 256;
/// How often the interpreter may ask about the time limit before a kernel counts as endless.
/// The interpreter asks at most once in 1024 instructions, so this allows about a million: far more than any test runs.
const MOST_POLLS: u32 = 1000;

pub struct TestHost {
    allocation: Arc<Vec<AtomicU32>>,
    interrupts: AtomicU32,
    polls: AtomicU32,
}

impl TestHost {
    pub fn new() -> Self {
        let allocation = Arc::new((0..ALLOCATION_WORDS).map(|_| AtomicU32::new(0)).collect());
        Self { allocation, interrupts: AtomicU32::new(0), polls: AtomicU32::new(0) }
    }

    fn words(&self) -> &[AtomicU32] {
        &self.allocation[self.allocation.as_ptr().align_offset(ALIGNMENT)..]
    }

    /// Where kernels see the memory.
    pub fn address(&self) -> u64 {
        self.words().as_ptr() as u64
    }

    /// Readies the host for a kernel, whose memory starts with `image`.
    pub fn reset(&self, image: &[u32]) {
        self.interrupts.store(0, Relaxed);
        self.polls.store(0, Relaxed);
        let words = &self.words()[..image.len()];
        // SAFETY: the slice has `image.len()` words, which as atomics may be written through a shared reference. No
        // kernel is running, since the one thread that has this host runs them.
        unsafe { std::ptr::copy_nonoverlapping(image.as_ptr(), words.as_ptr().cast_mut().cast(), image.len()) };
    }

    /// Reads the start of the memory back into `image`.
    pub fn read(&self, image: &mut [u32]) {
        let words = &self.words()[..image.len()];
        // SAFETY: the slice has `image.len()` words, and no kernel is running, as in `reset`.
        unsafe { std::ptr::copy_nonoverlapping(words.as_ptr().cast(), image.as_mut_ptr(), image.len()) };
    }

    pub fn interrupts(&self) -> u32 {
        self.interrupts.load(Relaxed)
    }
}

// SAFETY: the region lies inside the vector that owns it, which holds atomics.
unsafe impl Host for TestHost {
    fn region(&self, address: u64) -> Option<Region> {
        let range = self.address()..self.address() + size_of_val(self.words()) as u64;
        // A shadow, which records the initialised bits, serves only the checker.
        range.contains(&address).then(|| Region { range, shadow: None, owner: self.allocation.clone() })
    }

    fn interrupt(&self) {
        self.interrupts.fetch_add(1, Relaxed);
    }

    fn clock(&self) -> u64 {
        CLOCK
    }

    fn cancelled(&self) -> bool {
        false
    }

    fn overdue(&self) -> bool {
        self.polls.fetch_add(1, Relaxed) > MOST_POLLS
    }

    fn finding(&self, finding: Fault) {
        panic!("the checker is off, but found {finding:?}");
    }
}
