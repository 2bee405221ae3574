//! Small copies, held back so that neighbours share one launch.
//!
//! `Tensor::cat` makes one copy for each part, and a language model's cache and its repeated heads
//! make those a third of all launches while it decodes. They are enqueued before any other work on
//! their stream, and before a buffer of theirs is freed, so nothing can see that they waited.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::Mutex;
use redroc::Result;
use redroc::hip::HipStream;
use redroc_ops::__batch::{CopyBatch, RowCopy};

#[derive(Debug, Default)]
pub(crate) struct HeldCopies {
    state: Mutex<State>,
    /// Whether there are any, to ask without the lock. It is cleared only once they are enqueued.
    waiting: AtomicBool,
}

#[derive(Debug, Default)]
struct State {
    batch: CopyBatch,
    /// Once others can enqueue work on the stream unseen, nothing is held.
    stopped: bool,
}

impl HeldCopies {
    /// Takes charge of a copy, or says that it has not.
    ///
    /// # Safety
    ///
    /// The copy's memory must be on the stream's GPU, and [`before_freeing`](Self::before_freeing) must precede its end.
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
        result
    }

    #[inline]
    pub fn enqueue(&self, stream: &Arc<HipStream>) -> Result<()> {
        if self.waiting.load(Acquire) { self.launch(&mut self.state.lock(), stream) } else { Ok(()) }
    }

    #[inline]
    pub fn before_freeing(&self, stream: &Arc<HipStream>, addresses: Range<usize>) -> Result<()> {
        let state = self.waiting.load(Acquire).then(|| self.state.lock());
        state.filter(|state| state.batch.meets(addresses)).map_or(Ok(()), |mut state| self.launch(&mut state, stream))
    }

    /// Enqueues them, and holds no more.
    pub fn stop(&self, stream: &Arc<HipStream>) -> Result<()> {
        let mut state = self.state.lock();
        state.stopped = true;
        self.launch(&mut state, stream)
    }
}
