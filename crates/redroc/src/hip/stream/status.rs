//! Status words, through which a kernel reports a fault that HIP knows nothing of.
//!
//! A *kernel fault* here is a Rust kernel's panic, or a failed check in a tensor kernel. The kernel writes its *fault
//! number* to a *status word* and ends the wave. Each stream and each graph has its own word. The words are host
//! memory that the GPU can reach, so neither the launch nor the later check calls HIP.
//!
//! This module owns the words and the messages. [`failures`](super::failures) decides which wait reports a fault.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use crate::hip::lock::{Mutex, Rank};
use crate::hip::memory::allocate_coherent;
use crate::hip::process::is_forked_child;
use crate::hip::{DeviceAddress, HipContext};
use crate::{Error, ErrorKind, Result};

/// The message of each fault number. Numbers start at 1, since a status word of 0 means that no kernel has failed.
static MESSAGES: Mutex<Vec<String>> = Mutex::new(Rank::FaultMessages, Vec::new());

/// Gives a new fault number, which will be reported with this message.
pub(in crate::hip) fn register_fault_message(message: String) -> u32 {
    let mut messages = MESSAGES.lock();
    messages.push(message);
    messages.len() as u32
}

/// The error for a fault number that was read from a status word.
pub(super) fn fault_error(fault_number: u32) -> Error {
    // Fault numbers start at 1.
    let message = MESSAGES.lock().get(fault_number as usize - 1).cloned();
    Error::new(ErrorKind::Fault, message.unwrap_or_else(|| "a kernel failed".into()))
}

/// One word of coherent host memory, as the host and as the GPU reach it.
#[derive(Clone, Copy)]
struct MappedWord {
    host: &'static AtomicU32,
    device: DeviceAddress,
}

/// Words of 4 bytes in a page of 4096.
const WORDS_PER_PAGE: usize = 1024;

type Page = [AtomicU32; WORDS_PER_PAGE];

/// The status words of one GPU that no stream or graph is using.
///
/// Pages of them are allocated as needed. None is ever freed, since that would wait for the whole GPU.
pub(super) struct FreeStatusWords(Mutex<Vec<MappedWord>>);

impl FreeStatusWords {
    pub fn new() -> Self {
        Self(Mutex::new(Rank::FreeStatusWords, Vec::new()))
    }

    /// Takes a word, and clears it.
    fn take(&self, context: &HipContext) -> Result<MappedWord> {
        let mut free = self.0.lock();
        loop {
            if let Some(word) = free.pop() {
                word.host.store(0, SeqCst);
                return Ok(word);
            }
            free.extend(allocate_page(context)?);
        }
    }

    fn give_back(&self, word: MappedWord) {
        self.0.lock().push(word);
    }
}

/// Allocates a page that is never freed, and gives its words.
///
/// The page comes from HIP, since pinning memory of our own with `hipHostRegister` fails on some machines.
fn allocate_page(context: &HipContext) -> Result<impl Iterator<Item = MappedWord>> {
    let host_start = std::ptr::with_exposed_provenance_mut::<Page>(allocate_coherent(context, size_of::<Page>())?);
    // SAFETY: the page is new and aligned. It is never freed, and from here on the host uses it through atomics only.
    let page: &'static Page = unsafe {
        host_start.write_bytes(0, 1);
        &*host_start
    };

    // The last argument is HIP's flags, which must be 0.
    // `get!` checks the status, and returns what the call writes through `address`.
    // SAFETY: the page is mapped host memory from HIP.
    let device_start = unsafe { get!(|address| hip::hipHostGetDevicePointer(address, host_start.cast(), 0)) }?;

    let device_addresses = (device_start.expose_provenance()..).step_by(size_of::<u32>()).map(DeviceAddress);
    Ok(page.iter().zip(device_addresses).map(|(host, device)| MappedWord { host, device }))
}

/// The faults that the host has read from one status word.
#[derive(Clone, Copy, Default)]
pub(super) struct FaultTally {
    /// How many times the word was found set. Faults between two reads count as one.
    pub count: u64,
    /// What the word held the last time.
    pub latest_number: u32,
}

/// The status word of a stream or a graph. Its owner keeps it for as long as any work may write it.
pub(super) struct StatusWord {
    word: MappedWord,
    tally: Mutex<FaultTally>,
    /// How many of the tally's faults some wait has reported. It has an `Arc` of its own so that the record of a
    /// fault can refer to it without holding the word and the context.
    pub reported_count: Arc<AtomicU64>,
    context: Arc<HipContext>,
}

impl StatusWord {
    pub fn new(context: &Arc<HipContext>) -> Result<Self> {
        Ok(Self {
            word: context.failures.free_words.take(context)?,
            tally: Mutex::new(Rank::FaultTally, FaultTally::default()),
            reported_count: Arc::default(),
            context: context.clone(),
        })
    }

    /// Where a kernel writes its fault number.
    pub fn device_address(&self) -> DeviceAddress {
        self.word.device
    }

    /// Counts and clears the fault in the word, if there is one, and gives the tally.
    pub fn read(&self) -> FaultTally {
        let mut tally = self.tally.lock();
        // The driver leaves HIP's host memory out of a forked child, where reading the word would crash.
        if !is_forked_child() && self.word.host.load(SeqCst) != 0 {
            tally.count += 1;
            tally.latest_number = self.word.host.swap(0, SeqCst);
        }
        *tally
    }
}

impl Drop for StatusWord {
    fn drop(&mut self) {
        self.context.failures.free_words.give_back(self.word);
    }
}
