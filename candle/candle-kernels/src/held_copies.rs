//! Holds candle's small copies back, so that consecutive ones share one kernel launch.
//!
//! `Tensor::cat` makes one `copy2d` for each part. A language model concatenates its key-value cache
//! and its repeated heads at every step, so such copies are a third of all launches while it decodes.
//!
//! The function that stands in for the `copy2d` kernel adds its copy to a batch here. The [`Stream`](crate::Stream)
//! keeps two rules, so that nothing can observe the delay:
//!
//! - It [flushes](HeldCopies::flush) the batch before it enqueues other work, and before it waits.
//! - It passes each dropped buffer to [`HeldCopies::free`], which keeps those that a held copy uses.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::Mutex;
use redroc::Result;
use redroc::hip::{DevicePtr, HipSlice, HipStream};
use redroc_ops::__batch::{CopyBatch, RowCopy};

/// The largest dropped buffer that is kept from the allocator until the held copies that use it are enqueued. A larger
/// one flushes the batch, and is released at once.
/// The limit bounds the memory that a batch keeps from reuse. It equals the size of the largest copy that is held.
const MAX_RETAINED_BYTES: usize = 8 << 20;

/// The copies that one stream has accepted and not yet enqueued.
#[derive(Debug, Default)]
pub(crate) struct HeldCopies {
    state: Mutex<State>,
    /// Whether the batch has any copies. Every launch checks this, and the flag saves it from taking the lock. The flag
    /// is cleared only after the copies are enqueued, so a thread that reads `false` enqueues behind them.
    has_copies: AtomicBool,
}

#[derive(Debug, Default)]
struct State {
    batch: CopyBatch,
    /// Buffers that candle has dropped, but that a copy in the batch reads or writes.
    retained: Vec<HipSlice<u8>>,
    /// Set by [`HeldCopies::disable`].
    is_disabled: bool,
}

impl HeldCopies {
    /// Adds a copy to the batch, and returns `true`. After [`disable`](Self::disable) it returns
    /// `false`, and the caller must enqueue the copy itself.
    ///
    /// # Safety
    ///
    /// The copy's buffers must be on the stream's GPU, and be released only through [`free`](Self::free).
    pub unsafe fn try_hold(&self, stream: &Arc<HipStream>, copy: RowCopy) -> Result<bool> {
        let mut state = self.state.lock();
        if state.is_disabled {
            return Ok(false);
        }
        // A batch refuses a copy if it is full, or if the copy depends on one that it holds. An empty batch takes any.
        while !state.batch.add(copy) {
            self.flush_locked(&mut state, stream)?;
        }
        self.has_copies.store(true, Release);
        Ok(true)
    }

    /// Enqueues the held copies, if there are any.
    #[inline]
    pub fn flush(&self, stream: &Arc<HipStream>) -> Result<()> {
        if self.has_copies.load(Acquire) { self.flush_locked(&mut self.state.lock(), stream) } else { Ok(()) }
    }

    fn flush_locked(&self, state: &mut State, stream: &Arc<HipStream>) -> Result<()> {
        // SAFETY: `try_hold`'s caller releases the copies' buffers through `free`, which has kept them.
        let result = if self.has_copies.load(Acquire) { unsafe { state.batch.launch(stream) } } else { Ok(()) };
        self.has_copies.store(false, Release);
        // The copies are now ahead of any later work on the stream, so their buffers may be reused.
        state.retained.clear();
        result
    }

    /// Drops a buffer, but not before every held copy that uses it has been enqueued.
    #[inline]
    pub fn free(&self, stream: &Arc<HipStream>, memory: HipSlice<u8>) -> Result<()> {
        if !self.has_copies.load(Acquire) {
            return Ok(());
        }

        // On every path but the last, `memory` is dropped by returning. `meets` says whether a held copy may read or
        // write in a range of addresses.
        let start = memory.as_view().address().0;
        let bytes = memory.len();
        let mut state = self.state.lock();
        if !state.batch.meets(start..start + bytes) {
            return Ok(());
        }
        if bytes > MAX_RETAINED_BYTES {
            return self.flush_locked(&mut state, stream);
        }
        state.retained.push(memory);
        Ok(())
    }

    /// Enqueues the held copies, and refuses all later ones. This is needed once other code has the
    /// HIP stream, since that code enqueues work without a flush.
    pub fn disable(&self, stream: &Arc<HipStream>) -> Result<()> {
        let mut state = self.state.lock();
        state.is_disabled = true;
        self.flush_locked(&mut state, stream)
    }
}
