//! Keeps the allocator's cache of GPU memory from starving HIP and the maths libraries, which allocate for themselves.
//!
//! There are two defences. The first is to leave room: the cache shrinks whenever little of the GPU's memory is free.
//! That defence matters most, since a library that cannot load its kernels may abort, or never try to load them again.
//! The second is for a call that runs out all the same: the cache is emptied, and the call is made once more.

use std::time::{Duration, Instant};

use redroc_sys::hip::hipError_t;

use super::Heap;
use crate::hip::call::{check_may_use_gpu, forget_last_error};
use crate::hip::{HipContext, HipStream, release};
use crate::{Error, ErrorKind, Result};

/// With less than this free, the cache gives up all but [`WORKING_SET`]. The 256 MiB are a margin, which must cover
/// what HIP and the libraries allocate between two checks.
const HEADROOM: usize = 256 << 20;
/// Enough for the temporaries of a small step, so that a nearly full GPU does not allocate for each one. The exact size
/// is a tuning choice.
const WORKING_SET: usize = 64 << 20;
/// With less than this free, the cache gives up everything. No library's module of kernels needs more.
const SCARCE: usize = 64 << 20;

/// Asking for the free memory takes microseconds with one driver, and far longer with another. Library calls
/// ask again only after this many times as long as the last answer took, so it costs them 1% at most.
const PAUSE_FACTOR: u32 = 100;
/// However slow an answer was, library calls ask again after this long. The exact time is a tuning choice: it bounds
/// how long another process's allocation goes unnoticed.
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

impl HipContext {
    /// Evicts cached device memory if allocating `bytes` more would leave too little free.
    pub(in crate::hip) fn leave_room_for(&self, bytes: usize) {
        if self.allocators.cache(Heap::Device).unused_bytes() == 0 {
            return;
        }
        let Ok(memory) = self.memory_info() else { return };
        // How many bytes must be freed for `spare` to be left after the allocation.
        let shortfall = |spare: usize| bytes.saturating_add(spare).saturating_sub(memory.free);

        let mut cache = self.allocators.cache(Heap::Device);
        let beyond_working_set = cache.unused_bytes().saturating_sub(WORKING_SET);
        let for_headroom = shortfall(HEADROOM).min(beyond_working_set);
        let evicted = cache.evict(for_headroom.max(shortfall(SCARCE)));
        drop(cache);
        Heap::Device.free_segments(evicted);
    }

    /// Like [`leave_room_for`](Self::leave_room_for), but cheap enough for every library call. Other code and
    /// other processes may have taken the room since the allocator last looked.
    #[allow(dead_code, reason = "only the maths libraries call it")]
    pub(in crate::hip) fn leave_room_periodically(&self) {
        // If the lock is taken, another thread is making the check.
        let Some(mut next_check) = self.allocators.next_pressure_check.try_lock() else { return };
        let start = Instant::now();
        if start >= *next_check {
            // With 0 bytes to allocate, this only restores the headroom.
            self.leave_room_for(0);
            let pause = (start.elapsed() * PAUSE_FACTOR).min(LONGEST_PAUSE);
            *next_check = Instant::now() + pause;
        }
    }

    /// Makes a HIP call that allocates, with this GPU current. If lack of memory may be why it fails, the cache is
    /// emptied and the call is made again, so a failed call must change nothing. No stream's lock may be held.
    pub(crate) fn with_retry<R>(&self, call: impl Fn() -> Result<R>) -> Result<R> {
        check_may_use_gpu()?;
        self.leave_room_for(0);
        let call = || self.bind_to_thread().and_then(|()| call());
        match call() {
            // HIP reports a module that has no room as one that is invalid.
            Err(error) if matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::InvalidCode) => {
                forget_last_error();
                self.trim()?;
                call()
            }
            outcome => outcome,
        }
    }

    /// Frees the cached device memory that needs no stream's lock to free, since the caller may hold one. Tells whether
    /// there was any.
    fn evict_under_stream_lock(&self) -> bool {
        // HIP waits for this GPU's own streams before it frees. Memory that another GPU's stream last used stays.
        let is_own = |stream: &HipStream| stream.context().ordinal() == self.ordinal();
        let evicted = self.allocators.cache(Heap::Device).evict_where(is_own);
        for segment in &evicted {
            // The empty list is the streams to wait for, which would take their locks.
            Heap::Device.free(segment.address, []);
        }
        let freed_any = !evicted.is_empty();
        if freed_any {
            // These may be the last references to their streams, and dropping a stream takes locks.
            release::later(Box::new(move || drop(evicted)));
        }
        freed_any
    }
}

/// Empties the cache if a maths library's call failed for want of memory, and tells whether to repeat the call.
///
/// The libraries get their workspace before they start, so a call that was refused a large one has done
/// nothing. But where memory is scarce, the failure may be that of a module which the call loaded between two
/// kernels. Repeating that call could apply the first kernel twice, so its error stands.
#[cold]
pub(crate) fn prepare_library_retry(error: &Error) -> bool {
    let Some(context) = HipContext::current() else { return false };
    // Some libraries have one status for every failure, but HIP remembers its own.
    // SAFETY: this call has no arguments.
    let last_error = unsafe { call!(hip::hipPeekAtLastError()) };
    let hip_ran_out = last_error.is_err_and(|last| last.is(hipError_t::hipErrorOutOfMemory));
    if error.kind() != ErrorKind::OutOfMemory && !hip_ran_out {
        return false;
    }
    forget_last_error();

    let lacked_workspace = context.memory_info().is_ok_and(|memory| memory.free >= SCARCE);
    // The cache is emptied in either case. The call is repeated only if that freed something and memory was not scarce.
    context.evict_under_stream_lock() && lacked_workspace
}
