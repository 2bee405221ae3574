//! Small copies, held back so that neighbours share one launch.
//!
//! `Tensor::cat` makes one copy for each part, and a language model's cache and its repeated heads
//! make those a third of all launches while it decodes. They are enqueued before any other work on
//! their stream, and their buffers last until then, so nothing can see that they waited.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::Mutex;
use redroc::Result;
use redroc::hip::{DevicePtr, HipSlice, HipStream};
use redroc_ops::__batch::{CopyBatch, RowCopy};

/// A larger buffer is not kept from the allocator for the sake of a launch.
const LARGEST_KEPT: usize = 8 << 20;

#[derive(Debug, Default)]
pub(crate) struct HeldCopies {
    state: Mutex<State>,
    /// Whether there are any, to ask without the lock. It is cleared only once they are enqueued.
    waiting: AtomicBool,
}

#[derive(Debug, Default)]
struct State {
    batch: CopyBatch,
    /// Buffers of theirs that were dropped meanwhile.
    kept: Vec<HipSlice<u8>>,
    /// Once others can enqueue work on the stream unseen, nothing is held.
    stopped: bool,
}

impl HeldCopies {
    /// Takes charge of a copy, or says that it has not.
    ///
    /// # Safety
    ///
    /// The copy's memory must be on the stream's GPU, and must end in [`free`](Self::free).
    pub unsafe fn hold(&self, stream: &Arc<HipStream>, copy: RowCopy) -> Result<bool> {
        let mut state = self.state.lock();
        if state.stopped {
            return Ok(false);
        }
        while !state.batch.add(copy) {
            self.launch(&mut state, stream)?;
        }
        self.waiting.store(true, Release);
        Ok(true)
    }

    fn launch(&self, state: &mut State, stream: &Arc<HipStream>) -> Result<()> {
        // SAFETY: `hold` was promised that their memory is still there.
        let result = if self.waiting.load(Acquire) { unsafe { state.batch.launch(stream) } } else { Ok(()) };
        self.waiting.store(false, Release);
        state.kept.clear();
        result
    }

    #[inline]
    pub fn enqueue(&self, stream: &Arc<HipStream>) -> Result<()> {
        if self.waiting.load(Acquire) { self.launch(&mut self.state.lock(), stream) } else { Ok(()) }
    }

    #[inline]
    pub fn free(&self, stream: &Arc<HipStream>, memory: HipSlice<u8>) -> Result<()> {
        let start = memory.as_view().address().0;
        let bytes = memory.len();
        let state = self.waiting.load(Acquire).then(|| self.state.lock());
        match state.filter(|state| state.batch.meets(start..start + bytes)) {
            Some(mut state) if bytes > LARGEST_KEPT => return self.launch(&mut state, stream),
            Some(mut state) => state.kept.push(memory),
            None => {}
        }
        Ok(())
    }

    /// Enqueues them, and holds no more.
    pub fn stop(&self, stream: &Arc<HipStream>) -> Result<()> {
        let mut state = self.state.lock();
        state.stopped = true;
        self.launch(&mut state, stream)
    }
}
