//! Failures that HIP knows nothing of, kept for the next synchronisation: a callback's panic, and a
//! kernel's own check.
//!
//! A kernel that panics writes its number to the status word of its stream or graph. That is host
//! memory, so neither the launch nor the look afterwards calls HIP. A stream also watches the words
//! of the streams and graphs that its work follows, until that work is done.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use redroc_sys::hip::{hipHostRegisterMapped, hipHostRegisterPortable};

use super::{HipStream, Queue};
use crate::hip::{DeviceAddress, HipContext};
use crate::{Error, ErrorKind, Result};

/// What to say when a kernel fails. A kernel's number is the place of its message, from 1.
static MESSAGES: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub(in crate::hip) fn number_kernel(message: String) -> u32 {
    let mut messages = MESSAGES.lock();
    messages.push(message);
    messages.len() as u32
}

fn panic_of(number: u32) -> Error {
    let message = MESSAGES.lock().get(number as usize - 1).cloned();
    Error::new(ErrorKind::Fault, message.unwrap_or_else(|| "a kernel failed".into()))
}

/// A word as the host and as the GPU reach it.
type Word = (&'static AtomicU32, DeviceAddress);

/// What the streams of one GPU share.
#[derive(Default)]
pub(in crate::hip) struct StatusWords {
    /// Pages are registered as needed and never given back, since that would wait for the whole GPU.
    free: Mutex<Vec<Word>>,
    streams: Mutex<Vec<Weak<Mutex<Failures>>>>,
    /// What dropped streams left unreported.
    orphans: Mutex<Panics>,
}

impl HipContext {
    fn status_word(&self) -> Result<Word> {
        #[repr(align(4096))]
        struct Page([AtomicU32; 1024]);

        let mut free = self.status_words.free.lock();
        loop {
            if let Some(word) = free.pop() {
                word.0.store(0, SeqCst);
                return Ok(word);
            }
            let page: &Page = Box::leak(Box::new(Page([const { AtomicU32::new(0) }; _])));
            let host = page.0.as_ptr().cast_mut().cast();
            let flags = hipHostRegisterMapped | hipHostRegisterPortable;
            self.bind_to_thread()?;
            // SAFETY: the page is never freed, and the host uses it through atomics only.
            unsafe { call!(hip::hipHostRegister(host, size_of::<Page>(), flags)) }?;
            // SAFETY: the page is registered.
            let start = unsafe { get!(|address| hip::hipHostGetDevicePointer(address, host, 0)) }?.expose_provenance();
            free.extend(page.0.iter().zip((start..).step_by(size_of::<u32>()).map(DeviceAddress)));
        }
    }

    /// For a new stream.
    pub(super) fn new_failures(&self) -> Arc<Mutex<Failures>> {
        let failures = Arc::default();
        let mut streams = self.status_words.streams.lock();
        streams.retain(|stream| stream.strong_count() > 0);
        streams.push(Arc::downgrade(&failures));
        failures
    }

    /// Takes over the panics of a stream that is being dropped, and whose work is done.
    pub(super) fn adopt_panics(&self, failures: &mut Failures) {
        failures.look();
        self.status_words.orphans.lock().inherit(&std::mem::take(&mut failures.panics));
    }

    /// A kernel's panic on any of its streams, dropped ones included.
    pub(in crate::hip) fn take_panic(&self) -> Result<()> {
        let streams: Vec<_> = self.status_words.streams.lock().iter().filter_map(Weak::upgrade).collect();
        streams.iter().try_for_each(|failures| failures.lock().take_panic())?;
        let mut orphans = self.status_words.orphans.lock();
        orphans.0.retain(|panic| !panic.is_reported());
        orphans.report()
    }
}

/// The status word of a stream or a graph, which holds it while any work may write it.
pub(super) struct Status {
    word: Word,
    /// How many panics have been read from it, and the kernel of the last.
    panics: Mutex<(u64, u32)>,
    /// How many of those some wait has reported. It is shared so that a `Panic` holds no context.
    reported: Arc<AtomicU64>,
    context: Arc<HipContext>,
}

impl Status {
    fn read(&self) -> (u64, u32) {
        let mut panics = self.panics.lock();
        if self.word.0.load(SeqCst) != 0 {
            *panics = (panics.0 + 1, self.word.0.swap(0, SeqCst));
        }
        *panics
    }
}

impl Drop for Status {
    fn drop(&mut self) {
        self.context.status_words.free.lock().push(self.word);
    }
}

/// The panics that were read from one status, up to a count.
#[derive(Clone)]
struct Panic {
    kernel: u32,
    count: u64,
    /// That status's `reported`.
    reported: Arc<AtomicU64>,
}

impl Panic {
    fn is_reported(&self) -> bool {
        self.count <= self.reported.load(SeqCst)
    }
}

/// At most one for each status, in the order that they were found.
#[derive(Clone, Default)]
struct Panics(Vec<Panic>);

impl Panics {
    fn add(&mut self, new: Panic) {
        match self.0.iter_mut().find(|known| Arc::ptr_eq(&known.reported, &new.reported)) {
            None => self.0.push(new),
            Some(known) if known.count >= new.count => {}
            Some(known) if known.is_reported() => *known = new,
            Some(known) => known.count = new.count,
        }
    }

    /// Adds those that nothing has reported yet.
    fn inherit(&mut self, other: &Self) {
        other.0.iter().filter(|panic| !panic.is_reported()).for_each(|panic| self.add(panic.clone()));
    }

    /// One error, which names the first, stands for them all.
    fn report(&mut self) -> Result<()> {
        let first = self.0.first().map(|panic| panic_of(panic.kernel));
        for panic in self.0.drain(..) {
            panic.reported.fetch_max(panic.count, SeqCst);
        }
        first.map_or(Ok(()), Err)
    }
}

#[derive(Clone)]
struct Watch {
    status: Arc<Status>,
    /// How many of its panics this stream knows of.
    seen: u64,
    /// The last epoch with work that depends on it.
    epoch: u64,
}

/// What one stream has yet to report.
#[derive(Default)]
pub(super) struct Failures {
    callback: Option<Error>,
    panics: Panics,
    watches: Vec<Watch>,
}

impl Failures {
    pub fn note_callback(&mut self, error: Error) {
        self.callback.get_or_insert(error);
    }

    fn look(&mut self) {
        for watch in &mut self.watches {
            let (count, kernel) = watch.status.read();
            if std::mem::replace(&mut watch.seen, count) != count {
                self.panics.add(Panic { kernel, count, reported: watch.status.reported.clone() });
            }
        }
    }

    fn take_panic(&mut self) -> Result<()> {
        self.look();
        self.panics.report()
    }

    pub fn take(&mut self) -> Result<()> {
        self.take_panic()?;
        self.callback.take().map_or(Ok(()), Err)
    }

    /// Stops watching for the work up to an epoch, which is done.
    pub fn settle(&mut self, done: u64) {
        self.look();
        self.watches.retain(|watch| watch.epoch > done);
    }

    fn watch(&mut self, status: &Arc<Status>, seen: impl FnOnce() -> u64, epoch: u64) {
        match self.watches.iter_mut().find(|watch| Arc::ptr_eq(&watch.status, status)) {
            Some(watch) => watch.epoch = epoch,
            None => self.watches.push(Watch { status: status.clone(), seen: seen(), epoch }),
        }
    }
}

impl HipStream {
    /// The address that a kernel which is about to be enqueued may write its number to.
    pub(in crate::hip) fn status_address(&self, queue: &mut Queue) -> Result<DeviceAddress> {
        let place = queue.capture.as_mut().map_or(&mut queue.status, |capture| &mut capture.status);
        let status = match place.clone() {
            Some(status) => status,
            None => {
                let word = self.context.status_word()?;
                let context = self.context.clone();
                let status = Status { word, panics: Mutex::default(), reported: Arc::default(), context };
                place.insert(Arc::new(status)).clone()
            }
        };
        // A graph's word is watched by the streams that replay it.
        if queue.capture.is_none() {
            self.watch(&status, queue);
        }
        Ok(status.word.1)
    }

    /// Reports the panics that a word shows from now on.
    pub(super) fn watch(&self, status: &Arc<Status>, queue: &Queue) {
        self.failures.lock().watch(status, || status.read().0, queue.epoch);
    }

    /// Also reports the unreported panics in the work of another stream, which this one is going to wait for.
    pub(super) fn follow(&self, other: &Self, queue: &Queue) {
        let (panics, watches) = {
            let theirs = other.failures.lock();
            (theirs.panics.clone(), theirs.watches.clone())
        };
        let mut own = self.failures.lock();
        own.panics.inherit(&panics);
        for Watch { status, seen, .. } in &watches {
            own.watch(status, || status.reported.load(SeqCst).max(*seen), queue.epoch);
        }
    }
}
