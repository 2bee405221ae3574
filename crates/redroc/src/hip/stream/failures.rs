//! Keeps the failures of a stream that HIP knows nothing of, until the next synchronisation reports them.
//!
//! There are two kinds: a stream callback's panic, and a kernel fault, which arrives in a [status word](super::status):
//! a word of host memory that a kernel writes when it panics or fails a check. Each stream has a [`StreamFailures`] for
//! them.
//!
//! A wait must report a fault in any work that it depends on. So a stream *watches* its own status word, and also the
//! words of the graphs that it replays and of the streams that it waits for. It stops watching a word once the
//! [epoch](super::queue) of that work is done: the stretch of the stream's work up to its next event or wait. A fault
//! that some wait has reported is not passed on to further streams. The unreported faults of a dropped stream go to its
//! context, for [`HipContext::synchronize`].
//!
//! Several streams may watch one word, so its faults are counted. Reading a word clears it and adds to its `count`. The
//! word's `reported_count` says how many of those faults some wait has returned as an error.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use super::status::{FreeStatusWords, StatusWord, fault_error};
use super::{HipStream, Queue};
use crate::hip::lock::{Mutex, Rank};
use crate::hip::{DeviceAddress, HipContext};
use crate::{Error, Result};

/// What the streams of one GPU share for reporting failures.
pub(in crate::hip) struct SharedFailures {
    pub(super) free_words: FreeStatusWords,
    /// The failures of each live stream.
    of_streams: Mutex<Vec<Weak<Mutex<StreamFailures>>>>,
    /// The faults that dropped streams left unreported.
    orphaned: Mutex<KernelFaults>,
}

impl SharedFailures {
    pub fn new() -> Self {
        Self {
            free_words: FreeStatusWords::new(),
            of_streams: Mutex::new(Rank::FailureLists, Vec::new()),
            orphaned: Mutex::new(Rank::OrphanedFaults, KernelFaults::default()),
        }
    }

    /// Makes and lists the failures of a new stream.
    pub(super) fn add_stream(&self) -> Arc<Mutex<StreamFailures>> {
        let failures = Arc::new(Mutex::new(Rank::StreamFailures, StreamFailures::default()));
        let mut of_streams = self.of_streams.lock();
        of_streams.retain(|stream| stream.strong_count() > 0);
        of_streams.push(Arc::downgrade(&failures));
        failures
    }

    /// Takes over the kernel faults of a stream that is being dropped, and whose work is done.
    pub(super) fn adopt_faults(&self, failures: &mut StreamFailures) {
        failures.read_status_words();
        let faults = std::mem::take(&mut failures.kernel_faults);
        self.orphaned.lock().add_unreported(&faults);
    }
}

impl HipContext {
    /// Reports a kernel fault on any of this GPU's streams, dropped ones included.
    pub(in crate::hip) fn take_kernel_fault(&self) -> Result<()> {
        let of_streams: Vec<_> = self.failures.of_streams.lock().iter().filter_map(Weak::upgrade).collect();
        for failures in &of_streams {
            failures.lock().take_kernel_fault()?;
        }

        let mut orphaned = self.failures.orphaned.lock();
        orphaned.forget_reported();
        orphaned.report()
    }
}

/// Stands for the first `count` faults of one status word.
#[derive(Clone)]
struct KernelFault {
    /// The value that the kernel wrote, which picks the error's message.
    number: u32,
    count: u64,
    /// The word's [`reported_count`](StatusWord::reported_count), which also identifies the word.
    reported_count: Arc<AtomicU64>,
}

impl KernelFault {
    fn is_reported(&self) -> bool {
        self.count <= self.reported_count.load(SeqCst)
    }
}

/// At most one entry for each status word, in the order in which they were found.
#[derive(Clone, Default)]
struct KernelFaults(Vec<KernelFault>);

impl KernelFaults {
    fn add(&mut self, new: KernelFault) {
        let of_same_word = self.0.iter_mut().find(|known| Arc::ptr_eq(&known.reported_count, &new.reported_count));
        match of_same_word {
            // The word has no entry yet.
            None => self.0.push(new),
            // The entry covers the new fault already.
            Some(known) if known.count >= new.count => {}
            // Everything in the entry has been reported, so the new fault replaces it.
            Some(known) if known.is_reported() => *known = new,
            // The earlier fault is still unreported, so its number stays.
            Some(known) => known.count = new.count,
        }
    }

    /// Adds the faults of `other` that no wait has reported yet.
    fn add_unreported(&mut self, other: &Self) {
        for fault in other.0.iter().filter(|fault| !fault.is_reported()) {
            self.add(fault.clone());
        }
    }

    fn forget_reported(&mut self) {
        self.0.retain(|fault| !fault.is_reported());
    }

    /// Returns the first fault as an error, and marks all of them as reported.
    fn report(&mut self) -> Result<()> {
        let first = self.0.first().map(|fault| fault_error(fault.number));
        for fault in self.0.drain(..) {
            fault.reported_count.fetch_max(fault.count, SeqCst);
        }
        first.map_or(Ok(()), Err)
    }
}

/// A status word whose faults a stream reports.
#[derive(Clone)]
struct WatchedWord {
    word: Arc<StatusWord>,
    /// How many of the word's faults the stream has already noted, or has no need to report.
    seen_count: u64,
    /// The stream's last epoch with work that depends on the word's kernels.
    last_epoch: u64,
}

/// What one stream has yet to report.
#[derive(Default)]
pub(super) struct StreamFailures {
    /// The first panic of a callback.
    callback_panic: Option<Error>,
    kernel_faults: KernelFaults,
    watched: Vec<WatchedWord>,
}

impl StreamFailures {
    pub fn note_callback_panic(&mut self, error: Error) {
        self.callback_panic.get_or_insert(error);
    }

    /// Notes the new faults in every watched word.
    fn read_status_words(&mut self) {
        for watched in &mut self.watched {
            let tally = watched.word.read();
            if tally.count != watched.seen_count {
                watched.seen_count = tally.count;
                let reported_count = watched.word.reported_count.clone();
                self.kernel_faults.add(KernelFault { number: tally.latest_number, count: tally.count, reported_count });
            }
        }
    }

    fn take_kernel_fault(&mut self) -> Result<()> {
        self.read_status_words();
        self.kernel_faults.report()
    }

    /// Reports the kernel faults, or else a callback's panic.
    pub fn take(&mut self) -> Result<()> {
        self.take_kernel_fault()?;
        self.callback_panic.take().map_or(Ok(()), Err)
    }

    /// Notes the faults so far, and stops watching the words that no work after `done_epoch` depends on.
    pub fn finish_epoch(&mut self, done_epoch: u64) {
        self.read_status_words();
        self.watched.retain(|watched| watched.last_epoch > done_epoch);
    }

    /// Watches a word until `epoch` is done. If the word is not watched yet, its first `seen_count()` faults are
    /// passed over.
    fn watch(&mut self, word: &Arc<StatusWord>, seen_count: impl FnOnce() -> u64, epoch: u64) {
        match self.watched.iter_mut().find(|watched| Arc::ptr_eq(&watched.word, word)) {
            Some(watched) => watched.last_epoch = epoch,
            None => self.watched.push(WatchedWord { word: word.clone(), seen_count: seen_count(), last_epoch: epoch }),
        }
    }
}

impl HipStream {
    /// The address of the status word for a kernel that is about to be enqueued. During a capture it is the graph's
    /// word, and otherwise the stream's.
    pub(in crate::hip) fn status_address(&self, queue: &mut Queue) -> Result<DeviceAddress> {
        let slot = match &mut queue.capture {
            Some(capture) => &mut capture.status_word,
            None => &mut queue.status_word,
        };
        let word = match slot {
            Some(word) => word.clone(),
            None => slot.insert(Arc::new(StatusWord::new(&self.context)?)).clone(),
        };
        // A graph's word is watched by the streams that replay the graph.
        if queue.capture.is_none() {
            self.watch_status_word(&word, queue);
        }
        Ok(word.device_address())
    }

    /// Makes this stream report the faults that appear in a word from here on, until the current epoch is done.
    pub(super) fn watch_status_word(&self, word: &Arc<StatusWord>, queue: &Queue) {
        self.failures.lock().watch(word, || word.read().count, queue.epoch);
    }

    /// Makes this stream also report the unreported faults in the work of `other`, which it is going to wait for.
    pub(super) fn inherit_faults(&self, other: &Self, queue: &Queue) {
        // Copies, so that the two streams' failures are never locked together.
        let theirs = other.failures.lock();
        let their_faults = theirs.kernel_faults.clone();
        let their_watched = theirs.watched.clone();
        drop(theirs);

        let mut own = self.failures.lock();
        own.kernel_faults.add_unreported(&their_faults);
        for WatchedWord { word, seen_count, .. } in &their_watched {
            // This stream passes over the faults that have been reported, and those that `other` has already noted,
            // which were copied just above.
            own.watch(word, || word.reported_count.load(SeqCst).max(*seen_count), queue.epoch);
        }
    }
}
