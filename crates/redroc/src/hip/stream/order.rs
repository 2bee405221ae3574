//! Keeps the work on each buffer in order, across streams and threads.
//!
//! A buffer's last stream changes only while both the old and the new stream are locked. A thread
//! that holds its own stream's lock and finds all its buffers already there can therefore enqueue at
//! once: the usual case takes one lock, however many buffers there are.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

use parking_lot::{Mutex, MutexGuard};

use super::failure::Status;
use super::graph::{self, Capture};
use super::{HipStream, refuse_in_callback};
use crate::Result;
use crate::hip::memory::Block;

/// The stream that last had work on a buffer.
pub(in crate::hip) struct LastUse {
    stream: Mutex<Arc<HipStream>>,
    /// The same stream, to compare without a lock.
    identity: AtomicPtr<HipStream>,
}

impl LastUse {
    pub fn new(stream: Arc<HipStream>) -> Self {
        Self { identity: AtomicPtr::new(Arc::as_ptr(&stream).cast_mut()), stream: Mutex::new(stream) }
    }

    pub fn stream(&self) -> Arc<HipStream> {
        self.stream.lock().clone()
    }

    #[inline]
    fn is(&self, stream: &HipStream) -> bool {
        std::ptr::eq(self.identity.load(SeqCst), stream)
    }

    fn set(&self, stream: &Arc<HipStream>) {
        let mut last = self.stream.lock();
        self.identity.store(Arc::as_ptr(stream).cast_mut(), SeqCst);
        *last = stream.clone();
    }
}

/// Something that enqueued work needs, with the epoch of its latest use.
pub(super) type Held = (Arc<dyn Any + Send + Sync>, u64);

/// What a stream's lock guards.
#[derive(Default)]
pub(in crate::hip) struct Queue {
    pub(super) capture: Option<Capture>,
    /// Why no capture may begin.
    pub(super) never_captures: Option<&'static str>,
    held: Vec<Held>,
    pub(super) epoch: u64,
    /// Made at the first launch of a Rust kernel that is not captured.
    pub(super) status: Option<Arc<Status>>,
}

impl Queue {
    /// Keeps a module or a graph until the stream is next known to have caught up.
    #[inline]
    pub fn hold<T: Any + Send + Sync>(&mut self, code: &Arc<T>) {
        let held = match &mut self.capture {
            Some(capture) => &mut capture.code,
            None => &mut self.held,
        };
        match held.iter_mut().rev().find(|(known, _)| std::ptr::addr_eq(Arc::as_ptr(known), Arc::as_ptr(code))) {
            Some((_, epoch)) => *epoch = self.epoch,
            None => held.push((code.clone(), self.epoch)),
        }
    }

    /// Like `hold`, for something that is not held yet, and never on behalf of a graph.
    pub fn keep(&mut self, needed: Arc<dyn Any + Send + Sync>) {
        self.held.push((needed, self.epoch));
    }

    pub(super) fn end_epoch(&mut self) -> u64 {
        self.epoch += 1;
        self.epoch - 1
    }

    /// Gives up what was last used in or before an epoch whose work is done. Dropping that may need
    /// any stream's lock, so the caller must first let go of this one.
    #[must_use]
    pub(super) fn release(&mut self, done: u64) -> Vec<Held> {
        self.held.extract_if(.., |(_, epoch)| *epoch <= done).collect()
    }

    /// Refuses something that a graph cannot hold.
    pub fn refuse_in_capture(&self, what: &str) -> Result<()> {
        if self.capture.is_some() { Err(graph::refusal(what)) } else { Ok(()) }
    }
}

impl HipStream {
    /// Orders this stream after all earlier work on the blocks, and returns its lock. Work that is
    /// enqueued under the lock counts as the blocks' latest.
    #[inline]
    pub(in crate::hip) fn claim<'s>(self: &'s Arc<Self>, blocks: &[&Arc<Block>]) -> Result<MutexGuard<'s, Queue>> {
        refuse_in_callback()?;
        let mut queue = self.queue.lock();
        if !blocks.iter().all(|block| block.last.is(self)) {
            drop(queue);
            queue = self.take_over(blocks)?;
        }
        if let Some(capture) = &mut queue.capture {
            capture.blocks.extend(blocks.iter().copied().cloned());
        }
        Ok(queue)
    }

    #[cold]
    fn take_over<'s>(self: &'s Arc<Self>, blocks: &[&Arc<Block>]) -> Result<MutexGuard<'s, Queue>> {
        loop {
            let mut others: Vec<Arc<Self>> = blocks.iter().map(|block| block.last.stream()).collect();
            others.retain(|other| !Arc::ptr_eq(other, self));
            others.sort_by_key(Arc::as_ptr);
            others.dedup_by_key(|other| Arc::as_ptr(other));

            // Always in address order, so that threads cannot deadlock.
            let (below, above) =
                others.split_at(others.partition_point(|other| Arc::as_ptr(other) < Arc::as_ptr(self)));
            let mut locks: Vec<_> = below.iter().map(|other| other.queue.lock()).collect();
            let mut own = self.queue.lock();
            locks.extend(above.iter().map(|other| other.queue.lock()));
            if !blocks.iter().all(|block| block.last.is(self) || others.iter().any(|other| block.last.is(other))) {
                // Another thread moved one meanwhile.
                continue;
            }

            for (other, queue) in others.iter().zip(&locks) {
                own.refuse_in_capture("using a buffer that was last used on another stream")?;
                queue.refuse_in_capture("using one of its buffers on another stream")?;
                other.context.bind_to_thread()?;
                // SAFETY: the event and the stream are live, and on the same GPU.
                unsafe { call!(hip::hipEventRecord(other.handover.raw(), other.as_raw())) }?;
                self.context.bind_to_thread()?;
                // SAFETY: both are live. The wait takes the event as it is now, so it can be reused.
                unsafe { call!(hip::hipStreamWaitEvent(self.as_raw(), other.handover.raw(), 0)) }?;
                self.follow(other, &own);
            }
            blocks.iter().for_each(|block| block.last.set(self));
            drop(locks);
            // Ending a stream waits for it, which must not happen under this lock.
            for mut abandoned in others.into_iter().filter_map(Arc::into_inner) {
                // What it holds comes along, so that abandoned streams form no chain.
                let held = std::mem::take(&mut abandoned.queue.get_mut().held);
                held.into_iter().for_each(|(needed, _)| own.keep(needed));
                own.keep(Arc::new(abandoned));
            }
            return Ok(own);
        }
    }

    /// The lock, for work that touches no block.
    pub(in crate::hip) fn lock(&self) -> Result<MutexGuard<'_, Queue>> {
        refuse_in_callback()?;
        let queue = self.queue.lock();
        self.context.bind_to_thread()?;
        Ok(queue)
    }
}
