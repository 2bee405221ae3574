//! Status words, through which a kernel reports a fault that HIP knows nothing of.
//!
//! A *kernel fault* here is a Rust kernel's panic, or a failed check in a tensor kernel. The kernel writes its *fault
//! number* to a *status word* and ends the wave. Each stream and each graph has its own word. The words are host
//! memory that the GPU can reach, so neither the launch nor the later check calls HIP.
//!
//! This module owns the words and the messages. [`failures`](super::failures) decides which wait reports a fault.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use redroc_sys::hip::{hipHostRegisterMapped, hipHostRegisterPortable};

use crate::hip::lock::{Mutex, Rank};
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

/// One word of registered host memory, as the host and as the GPU reach it.
#[derive(Clone, Copy)]
struct MappedWord {
    host: &'static AtomicU32,
    device: DeviceAddress,
}

/// Words of 4 bytes in a page of 4096.
const WORDS_PER_PAGE: usize = 1024;

#[repr(align(4096))]
struct Page([AtomicU32; WORDS_PER_PAGE]);

/// The status words of one GPU that no stream or graph is using.
///
/// Pages of them are registered as needed. None is ever unregistered, since that would wait for the whole GPU.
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
            free.extend(register_page(context)?);
        }
    }

    fn give_back(&self, word: MappedWord) {
        self.0.lock().push(word);
    }
}

/// Allocates a page that is never freed, maps it for the GPU, and gives its words.
fn register_page(context: &HipContext) -> Result<impl Iterator<Item = MappedWord>> {
    let page: &'static Page = Box::leak(Box::new(Page([const { AtomicU32::new(0) }; WORDS_PER_PAGE])));
    let host_start = page.0.as_ptr().cast_mut().cast();
    let flags = hipHostRegisterMapped | hipHostRegisterPortable;

    context.bind_to_thread()?;
    // SAFETY: the page is never freed, and the host uses it through atomics only.
    unsafe { call!(hip::hipHostRegister(host_start, size_of::<Page>(), flags)) }?;
    // The last argument is HIP's flags, which must be 0.
    // `get!` checks the status, and returns what the call writes through `address`.
    // SAFETY: the page is registered.
    let device_start = unsafe { get!(|address| hip::hipHostGetDevicePointer(address, host_start, 0)) }?;

    let device_addresses = (device_start.expose_provenance()..).step_by(size_of::<u32>()).map(DeviceAddress);
    Ok(page.0.iter().zip(device_addresses).map(|(host, device)| MappedWord { host, device }))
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
        if self.word.host.load(SeqCst) != 0 {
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
