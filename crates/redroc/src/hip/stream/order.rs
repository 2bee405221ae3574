//! Keeps the work on each buffer in order, across streams and threads.
//!
//! Each buffer's allocation, its [`Block`], remembers the stream that last had work on it. Before a stream enqueues
//! work, it [claims](HipStream::claim) the blocks of that work. A block that was last used elsewhere is handed over: an
//! event is recorded on its old stream, and the new stream waits for that event.
//!
//! A block's last stream changes only while both the old and the new stream are locked. A thread that holds its own
//! stream's lock and finds all its blocks already on that stream can therefore enqueue at once: the usual case takes
//! one lock, however many buffers there are.

use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

use super::{HipStream, Queue};
use crate::Result;
use crate::hip::call::check_may_use_gpu;
use crate::hip::lock::{Mutex, MutexGuard, Rank};
use crate::hip::memory::Block;

/// The stream that last had work on a block.
pub(in crate::hip) struct LastStream {
    stream: Mutex<Arc<HipStream>>,
    /// The address of the same stream, to compare without a lock.
    identity: AtomicPtr<HipStream>,
}

impl LastStream {
    pub fn new(stream: Arc<HipStream>) -> Self {
        let identity = AtomicPtr::new(Arc::as_ptr(&stream).cast_mut());
        Self { stream: Mutex::new(Rank::LastStream, stream), identity }
    }

    pub fn get(&self) -> Arc<HipStream> {
        self.stream.lock().clone()
    }

    #[inline]
    fn is(&self, stream: &HipStream) -> bool {
        std::ptr::eq(self.identity.load(SeqCst), stream)
    }

    /// The queues of the old and the new stream must be locked.
    fn set(&self, stream: &Arc<HipStream>) {
        let mut last = self.stream.lock();
        self.identity.store(Arc::as_ptr(stream).cast_mut(), SeqCst);
        *last = stream.clone();
    }
}

impl HipStream {
    /// Orders this stream after all earlier work on the blocks, and locks it. Work that is enqueued under the lock
    /// counts as the blocks' latest. If the stream is capturing a graph, the graph also keeps each block alive.
    #[inline]
    pub(in crate::hip) fn claim<'s>(self: &'s Arc<Self>, blocks: &[&Arc<Block>]) -> Result<MutexGuard<'s, Queue>> {
        check_may_use_gpu()?;
        let mut queue = self.queue.lock();
        if !blocks.iter().all(|block| block.last_stream.is(self)) {
            drop(queue);
            queue = self.take_over(blocks)?;
        }
        if let Some(capture) = &mut queue.capture {
            capture.blocks.extend(blocks.iter().copied().cloned());
        }
        Ok(queue)
    }

    /// Locks this stream for work that touches no block, and makes its GPU current.
    pub(in crate::hip) fn lock(&self) -> Result<MutexGuard<'_, Queue>> {
        check_may_use_gpu()?;
        let queue = self.queue.lock();
        self.context.bind_to_thread()?;
        Ok(queue)
    }

    /// The slow path of [`claim`](Self::claim): moves the blocks to this stream, and locks it.
    #[cold]
    fn take_over<'s>(self: &'s Arc<Self>, blocks: &[&Arc<Block>]) -> Result<MutexGuard<'s, Queue>> {
        loop {
            let others = self.other_last_streams(blocks);

            // Every thread locks streams in address order, so that no two can deadlock.
            let own_position = others.partition_point(|other| Arc::as_ptr(other) < Arc::as_ptr(self));
            let (below, above) = others.split_at(own_position);
            let mut other_queues: Vec<_> = below.iter().map(|other| other.queue.lock_in_address_order()).collect();
            let mut own_queue = self.queue.lock_in_address_order();
            other_queues.extend(above.iter().map(|other| other.queue.lock_in_address_order()));

            let is_on_locked_stream = |block: &&Arc<Block>| {
                block.last_stream.is(self) || others.iter().any(|other| block.last_stream.is(other))
            };
            if !blocks.iter().all(is_on_locked_stream) {
                // Another thread moved a block before the locks were taken.
                continue;
            }

            for (other, other_queue) in others.iter().zip(&other_queues) {
                own_queue.refuse_in_capture("using a buffer that was last used on another stream")?;
                other_queue.refuse_in_capture("using one of its buffers on another stream")?;
                self.enqueue_handover_from(other)?;
                // A kernel's panic in the other stream's work must also be reported by this stream's next
                // synchronisation.
                self.inherit_faults(other, &own_queue);
            }
            for block in blocks {
                block.last_stream.set(self);
            }
            drop(other_queues);

            hold_abandoned_streams(&mut own_queue, others);
            return Ok(own_queue);
        }
    }

    /// The blocks' last streams apart from this one, each once, in address order.
    fn other_last_streams(self: &Arc<Self>, blocks: &[&Arc<Block>]) -> Vec<Arc<Self>> {
        let mut others: Vec<Arc<Self>> = blocks.iter().map(|block| block.last_stream.get()).collect();
        others.retain(|other| !Arc::ptr_eq(other, self));
        others.sort_by_key(Arc::as_ptr);
        others.dedup_by_key(|other| Arc::as_ptr(other));
        others
    }

    /// Makes this stream's later work wait for the work of `other` so far. Both streams must be locked.
    fn enqueue_handover_from(&self, other: &Self) -> Result<()> {
        let event = other.handover_event.raw();
        other.context.bind_to_thread()?;
        // SAFETY: the event and the stream are live, and on the same GPU.
        unsafe { call!(hip::hipEventRecord(event, other.as_raw())) }?;
        self.context.bind_to_thread()?;
        // The last argument is HIP's flags, of which none is set.
        // SAFETY: both are live. The wait is for this recording of the event, so the event can be recorded again.
        unsafe { call!(hip::hipStreamWaitEvent(self.as_raw(), event, 0)) }
    }
}

/// Drops the references to `streams`, but has `queue` keep each stream that has no other reference, until the queue's
/// work so far is done.
///
/// Dropping a stream waits for its work, which must not happen under the queue's lock.
fn hold_abandoned_streams(queue: &mut Queue, streams: Vec<Arc<HipStream>>) {
    for mut abandoned in streams.into_iter().filter_map(Arc::into_inner) {
        // The abandoned stream's resources move to `queue`, so that abandoned streams do not hold each other in a
        // chain.
        for held in std::mem::take(&mut abandoned.queue.get_mut().held) {
            queue.hold_on_stream(held.resource);
        }
        queue.hold_on_stream(Arc::new(abandoned));
    }
}
