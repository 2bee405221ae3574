//! The state that a stream's lock guards. Whoever enqueues work on a stream holds its [`Queue`].
//!
//! The queue keeps the modules, graphs and libraries' handles that enqueued work needs, so that their owners may drop
//! them at any time. To know when to let go, it divides the stream's work into *epochs*. Each recorded event and each
//! wait for the stream ends one:
//!
//! ```text
//! launch A, launch B | launch A | launch C
//!      epoch 0     event  1   wait   2
//! ```
//!
//! Once the event is known to have completed, what was last used in epoch 0 is dropped: the module of B, but not of A.

use std::any::Any;
use std::sync::Arc;

use super::graph::{Capture, refused_in_capture};
use super::status::StatusWord;
use crate::Result;

/// Something that enqueued work needs.
pub(super) struct HeldResource {
    pub resource: Arc<dyn Any + Send + Sync>,
    /// The epoch of the latest work that needs it.
    last_epoch: u64,
}

/// What a stream's lock guards.
#[derive(Default)]
pub(in crate::hip) struct Queue {
    /// Present while the stream captures: while it records its work into a graph without running it.
    pub(super) capture: Option<Capture>,
    /// If set, no capture may begin, and this is the reason to give.
    pub(super) capture_forbidden: Option<&'static str>,
    pub(super) held: Vec<HeldResource>,
    /// The epoch that new work belongs to.
    pub(super) epoch: u64,
    /// The host memory that the stream's kernels write to report a panic or a failed check. It is made at the first
    /// launch of such a kernel outside a capture.
    pub(super) status_word: Option<Arc<StatusWord>>,
}

impl Queue {
    /// Keeps a resource until the work of the current epoch is done. During a capture, the graph keeps it instead.
    #[inline]
    pub fn hold<T: Any + Send + Sync>(&mut self, resource: &Arc<T>) {
        let list = match &mut self.capture {
            Some(capture) => &mut capture.resources,
            None => &mut self.held,
        };
        let is_same = |held: &&mut HeldResource| std::ptr::addr_eq(Arc::as_ptr(&held.resource), Arc::as_ptr(resource));
        match list.iter_mut().rev().find(is_same) {
            Some(held) => held.last_epoch = self.epoch,
            None => list.push(HeldResource { resource: resource.clone(), last_epoch: self.epoch }),
        }
    }

    /// Like [`hold`](Self::hold), but the stream keeps the resource even during a capture, and does not look whether
    /// it holds the resource already.
    pub fn hold_on_stream(&mut self, resource: Arc<dyn Any + Send + Sync>) {
        self.held.push(HeldResource { resource, last_epoch: self.epoch });
    }

    /// Starts a new epoch, and gives the number of the one that has ended.
    pub(super) fn end_epoch(&mut self) -> u64 {
        let ended = self.epoch;
        self.epoch += 1;
        ended
    }

    /// Removes the resources that no work after `done_epoch` needs.
    ///
    /// Their destructors may lock any stream, so the caller must unlock this queue before it drops them.
    #[must_use]
    pub(super) fn take_finished(&mut self, done_epoch: u64) -> Vec<HeldResource> {
        self.held.extract_if(.., |held| held.last_epoch <= done_epoch).collect()
    }

    /// Fails if the stream is capturing. `what` names an operation that a graph cannot contain.
    pub fn refuse_in_capture(&self, what: &str) -> Result<()> {
        if self.capture.is_some() { Err(refused_in_capture(what)) } else { Ok(()) }
    }
}
