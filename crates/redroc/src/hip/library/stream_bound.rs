//! Ties a maths library's handle to one stream.
//!
//! The libraries' handles are not safe to use from two threads at once, and their enqueued work needs them. A
//! [`StreamBound`] handle is used only under its stream's lock, and the stream holds an `Arc` of it until that work is
//! done.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use redroc_sys::Library;
use redroc_sys::hip::hipStream_t;

use super::Span;
use crate::Result;
use crate::hip::HipStream;

/// A library's handle or plan, which is used only under its stream's lock.
///
/// Clones share the state. It is destroyed after the last clone and after its work, and never while the stream captures
/// a graph.
#[derive(Debug)]
pub(crate) struct StreamBound<S: Send + Sync + 'static> {
    /// `Drop` moves this out, to hand it to the stream.
    state: ManuallyDrop<Arc<S>>,
    stream: Arc<HipStream>,
}

impl<S: Send + Sync> StreamBound<S> {
    pub fn new(state: S, stream: Arc<HipStream>) -> Self {
        Self { state: ManuallyDrop::new(Arc::new(state)), stream }
    }

    /// Loads a library and has `make` create its handle, with the GPU current and no capture open.
    pub fn create(
        library: &'static Library,
        stream: Arc<HipStream>,
        make: impl FnOnce(hipStream_t) -> Result<S>,
    ) -> Result<Self> {
        crate::hip::loading::load(library)?;
        // The empty list is the buffers that the call uses.
        let state = stream.submit_without_owner(&[], || make(stream.as_raw()))?;
        Ok(Self::new(state, stream))
    }

    /// Ties something that depends on this handle, such as a plan, to the same stream. The result holds a share of the
    /// handle, and destroys `dependant` first.
    pub fn bind_dependant<D: Send + Sync>(&self, dependant: D) -> StreamBound<(D, Arc<S>)> {
        StreamBound::new((dependant, Arc::clone(&self.state)), self.stream.clone())
    }

    #[inline]
    pub fn state(&self) -> &Arc<S> {
        &self.state
    }

    #[inline]
    pub fn stream(&self) -> &Arc<HipStream> {
        &self.stream
    }

    /// Makes a call that has the handle to itself, under the rules of [`HipStream::submit`]: with the stream locked,
    /// and after the earlier work on `buffers`. It fails during a capture.
    #[inline]
    pub fn submit<R>(&self, buffers: &[Span], call: impl FnOnce(&S) -> Result<R>) -> Result<R> {
        self.stream.submit(self.state(), buffers, || call(&self.state))
    }
}

impl<S: Send + Sync> Clone for StreamBound<S> {
    fn clone(&self) -> Self {
        Self { state: self.state.clone(), stream: self.stream.clone() }
    }
}

impl<S: Send + Sync> Drop for StreamBound<S> {
    fn drop(&mut self) {
        // The state's destructor may free memory on the stream, which a capture would record. `retire` drops this
        // reference at once, or else has the stream keep it until after the capture.
        // SAFETY: the field is not used again.
        self.stream.retire(unsafe { ManuallyDrop::take(&mut self.state) });
    }
}
