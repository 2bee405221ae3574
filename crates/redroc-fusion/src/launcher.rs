//! The thread that hands fused launches to HIP, so that the worker can plan the next ones meanwhile.
//!
//! HIP takes about as long over a launch as planning it does. A launch that is *posted* here is not on the stream yet,
//! so two things must first wait until all are [sent](Launcher::wait_until_sent): any other work on the stream, and
//! giving memory back to the allocator, which could release it. [`Allocation`] sees to the second.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use redroc::hip::{HipFunction, HipSlice, HipStream};
use redroc::{Error, Result};
use redroc_ops::__fused::Launch;

use crate::waiting::poll;

/// How often a wait that has grown long looks again.
const NAP: Duration = Duration::from_micros(50);
/// The most launches that are posted and not sent.
const MAX_POSTED: usize = 256;

struct Posted {
    launch: Launch,
    function: HipFunction,
    #[cfg(feature = "tracing")]
    span: tracing::Span,
}

#[derive(Debug, Default)]
struct Progress {
    unsent: AtomicUsize,
    /// HIP refuses a planned launch only once the GPU is lost. Its values already count as stored, so this is final.
    failure: OnceLock<Error>,
}

impl Progress {
    #[inline]
    fn is_all_sent(&self) -> bool {
        self.unsent.load(Ordering::Acquire) == 0
    }

    fn wait_until_sent(&self) {
        poll(|| self.is_all_sent().then_some(()));
        while !self.is_all_sent() {
            std::thread::sleep(NAP);
        }
    }
}

/// A stream, and the launches that are on their way to it.
pub(crate) struct Launcher {
    stream: Arc<HipStream>,
    progress: Arc<Progress>,
    /// The thread starts with the first launch that is posted, and ends when this is dropped. It is `None` if there was
    /// no thread to be had.
    sender: OnceLock<Option<SyncSender<Posted>>>,
    /// Whether launches are posted. Otherwise their own thread makes them.
    pub posts: bool,
}

impl Launcher {
    pub fn new(stream: Arc<HipStream>) -> Self {
        Self { stream, progress: Arc::default(), sender: OnceLock::new(), posts: false }
    }

    /// New memory, which a launch must write before anything reads it.
    pub fn alloc(&self, bytes: usize) -> Result<Allocation> {
        // SAFETY: the memory is for a launch to write, or for a buffer whose owner has promised to write it first.
        let slice = unsafe { self.stream.alloc(bytes) }?;
        Ok(Allocation { slice, progress: self.progress.clone() })
    }

    /// Has a launch made, after those that came before it.
    ///
    /// # Safety
    ///
    /// As for [`Launch::enqueue`]. Each tensor must lie in [`Allocation`] of this launcher.
    pub unsafe fn launch(&self, launch: Launch, function: HipFunction) -> Result<()> {
        let sender = self.posts.then(|| self.sender.get_or_init(|| self.start()));
        let Some(Some(sender)) = sender else {
            self.wait_until_sent()?;
            // SAFETY: the caller's promise.
            return unsafe { launch.enqueue(&self.stream, &function) };
        };

        self.progress.unsent.fetch_add(1, Ordering::Relaxed);
        let posted = Posted {
            launch,
            function,
            #[cfg(feature = "tracing")]
            span: tracing::Span::current(),
        };
        sender.send(posted).expect("the thread lasts as long as the sender");
        Ok(())
    }

    pub fn is_all_sent(&self) -> bool {
        self.progress.is_all_sent()
    }

    /// Returns once every posted launch is on the stream. It fails if HIP has ever refused one.
    pub fn wait_until_sent(&self) -> Result<()> {
        self.progress.wait_until_sent();
        self.progress.failure.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    #[cold]
    fn start(&self) -> Option<SyncSender<Posted>> {
        let (sender, receiver) = mpsc::sync_channel(MAX_POSTED);
        let stream = self.stream.clone();
        let progress = self.progress.clone();
        let thread = std::thread::Builder::new().name("redroc-launcher".into());
        thread.spawn(move || send_all(&receiver, &stream, &progress)).ok().map(|_| sender)
    }
}

fn send_all(receiver: &Receiver<Posted>, stream: &Arc<HipStream>, progress: &Progress) {
    while let Some(posted) = poll(|| receiver.try_recv().ok()).or_else(|| receiver.recv().ok()) {
        #[cfg(feature = "tracing")]
        let _span = posted.span.enter();
        if progress.failure.get().is_none() {
            // SAFETY: the promise of whoever posted it. `Allocation` is not given back while the launch is unsent.
            if let Err(error) = unsafe { posted.launch.enqueue(stream, &posted.function) } {
                progress.failure.get_or_init(|| error);
            }
        }
        progress.unsent.fetch_sub(1, Ordering::Release);
    }
}

/// GPU memory that posted launches may use.
#[derive(Debug)]
pub(crate) struct Allocation {
    slice: HipSlice<u8>,
    progress: Arc<Progress>,
}

impl Deref for Allocation {
    type Target = HipSlice<u8>;

    fn deref(&self) -> &HipSlice<u8> {
        &self.slice
    }
}

impl DerefMut for Allocation {
    fn deref_mut(&mut self) -> &mut HipSlice<u8> {
        &mut self.slice
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.progress.wait_until_sent();
    }
}
