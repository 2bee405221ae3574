//! What the maths libraries need of a stream and its buffers.

use std::any::Any;
use std::sync::Arc;

use smallvec::SmallVec;

pub(crate) use super::memory::Span;
pub(crate) use super::stream::outside_callback;
use super::{HipStream, HipView};
use crate::Result;

impl<'a, T> HipView<'a, T> {
    /// Its bytes, to name in [`HipStream::submit`].
    pub(crate) fn span(&self) -> Span<'a> {
        self.span
    }

    /// Its first element, as whichever type the C function declares. Null only if it is empty.
    pub(crate) fn raw<U>(&self) -> *mut U {
        self.span.pointer().cast()
    }
}

/// Whether HIP still works. Libraries abort when they cannot free their memory, so after a fault
/// their handles are leaked.
pub(crate) fn can_free() -> bool {
    // SAFETY: the only argument is the result's place.
    unsafe { get!(|device| hip::hipGetDevice(device)) }.is_ok()
}

impl HipStream {
    /// Puts off the end of a handle that frees its memory on this stream, if a capture is open.
    pub(crate) fn retire(self: &Arc<Self>, handle: Arc<impl Any + Send + Sync>) {
        let stream = self.clone();
        outside_callback(move || {
            if let Ok(mut queue) = stream.lock()
                && queue.refuse_in_capture("").is_err()
            {
                queue.keep(handle.clone());
            }
            // Before the stream, which this may be the last to hold.
            drop(handle);
        });
    }

    /// Makes a library call that enqueues work on these buffers, on this stream.
    ///
    /// The buffers must be within this GPU's reach, and the stream is ordered after their earlier
    /// work. `call` runs with this GPU current and the stream locked, so a handle that is bound to
    /// the stream is never used by two threads at once; it must not use this crate's stream or
    /// buffer methods, nor drop a buffer. `owner` is kept until the work is done.
    ///
    /// It is refused during a capture, since the libraries allocate and wait as they please.
    #[inline]
    pub(crate) fn submit<R>(
        self: &Arc<Self>,
        owner: &Arc<impl Any + Send + Sync>,
        buffers: &[Span],
        call: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let blocks: SmallVec<[_; 8]> = buffers.iter().map(|span| span.block).collect();
        blocks.iter().try_for_each(|block| block.check_reachable(self.context()))?;
        let mut queue = self.claim(&blocks)?;
        queue.refuse_in_capture("calling a maths library")?;
        queue.hold(owner);
        self.context().bind_to_thread()?;
        call()
    }
}
